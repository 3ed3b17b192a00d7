//! `/v1/jobs`.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;
use skillcell::{CallResult, Error, Job, code};

use super::guard::{Bearer, Segment};
use super::reply::result_reply;
use super::{Reply, Shared, json_reply};
use crate::Server;
use crate::auth::Identity;

const LISTED_JOBS: u32 = 100;

impl Server {
    /// Another caller's job looks like one that does not exist.
    pub(crate) async fn own_job(&self, identity: &Identity, id: &str) -> Result<Job, Error> {
        match self.host.job(id).await {
            Ok(job) if identity.owns(&job) => Ok(job),
            Err(error) if error.code != code::NOT_FOUND => Err(error),
            _ => Err(Error::new(code::NOT_FOUND, "there is no such job")),
        }
    }
}

fn require_admin(identity: &Identity) -> Result<(), Error> {
    identity
        .is_admin
        .then_some(())
        .ok_or_else(|| Error::new(code::PERMISSION_DENIED, "only the admin token can approve or deny"))
}

/// 200 if the job has ended as it was asked to, and 409 if it had already gone ahead.
fn ended(result: &CallResult, wanted: &str) -> axum::response::Response {
    let as_asked = result.error.as_ref().is_some_and(|error| error.code == wanted);
    json_reply(if as_asked { StatusCode::OK } else { StatusCode::CONFLICT }, result)
}

pub(super) async fn list(State(daemon): Shared, Bearer(identity): Bearer) -> Reply {
    let jobs =
        daemon.server.host.jobs((!identity.is_admin).then_some(&identity.caller.name), LISTED_JOBS).await?;
    Ok(json_reply(StatusCode::OK, &json!({"jobs": jobs})))
}

pub(super) async fn show(State(daemon): Shared, Bearer(identity): Bearer, Segment(id): Segment) -> Reply {
    Ok(result_reply(&daemon.server.own_job(&identity, &id).await?.result))
}

pub(super) async fn approve(
    State(daemon): Shared,
    Bearer(identity): Bearer,
    Segment(id): Segment,
    headers: HeaderMap,
) -> Reply {
    require_admin(&identity)?;
    Ok(result_reply(
        &daemon.server.host.approve_within(&id, super::calls::patience(&daemon, &headers)).await?,
    ))
}

pub(super) async fn deny(State(daemon): Shared, Bearer(identity): Bearer, Segment(id): Segment) -> Reply {
    require_admin(&identity)?;
    Ok(ended(&daemon.server.host.deny(&id).await?, code::APPROVAL_DENIED))
}

pub(super) async fn cancel(State(daemon): Shared, Bearer(identity): Bearer, Segment(id): Segment) -> Reply {
    daemon.server.own_job(&identity, &id).await?;
    Ok(ended(&daemon.server.host.cancel(&id).await?, code::CANCELLED))
}
