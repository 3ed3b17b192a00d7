//! `/v1/jobs`.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use serde_json::json;
use skillcell::{CallResult, Error, InDoubt, Job, code};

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

pub(super) fn require_admin(identity: &Identity) -> Result<(), Error> {
    identity
        .is_admin
        .then_some(())
        .ok_or_else(|| Error::new(code::PERMISSION_DENIED, "this needs the admin token"))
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

/// What an operator has found out about a write whose outcome is unknown.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ResumeBody {
    /// It did not take effect.
    #[serde(default)]
    rerun: bool,
    /// It did, with this output.
    assume: Option<serde_json::Value>,
}

pub(super) async fn resume(
    State(daemon): Shared,
    Bearer(identity): Bearer,
    Segment(id): Segment,
    http: axum::extract::Request,
) -> Reply {
    require_admin(&identity)?;
    let (head, body) = http.into_parts();
    let in_doubt = match super::guard::read_json(&daemon, &head.headers, body).await? {
        ResumeBody { rerun: true, assume: Some(_) } => {
            return Err(Error::new(code::INVALID_INPUT, "give `rerun` or `assume`, not both").into());
        }
        ResumeBody { rerun: true, .. } => InDoubt::Rerun,
        ResumeBody { assume, .. } => assume.map_or(InDoubt::Stop, InDoubt::Assume),
    };
    Ok(result_reply(
        &daemon.server.host.resume(&id, in_doubt, super::calls::patience(&daemon, &head.headers)).await?,
    ))
}
