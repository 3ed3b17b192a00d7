//! `/v1/rollouts`, for the admin.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde_json::json;

use super::guard::{Bearer, Segment, read_json};
use super::jobs::require_admin;
use super::{Reply, Shared, json_reply};

pub(super) async fn list(State(daemon): Shared, Bearer(identity): Bearer) -> Reply {
    require_admin(&identity)?;
    Ok(json_reply(StatusCode::OK, &json!({"rollouts": daemon.server.host.rollouts().await?})))
}

pub(super) async fn start(State(daemon): Shared, Bearer(identity): Bearer, http: Request) -> Reply {
    require_admin(&identity)?;
    let (head, body) = http.into_parts();
    let start = read_json(&daemon, &head.headers, body).await?;
    Ok(json_reply(StatusCode::OK, &daemon.server.host.start_rollout(&start).await?))
}

pub(super) async fn promote(
    State(daemon): Shared,
    Bearer(identity): Bearer,
    Segment(name): Segment,
) -> Reply {
    require_admin(&identity)?;
    Ok(json_reply(StatusCode::OK, &daemon.server.host.promote(&name).await?))
}

pub(super) async fn roll_back(
    State(daemon): Shared,
    Bearer(identity): Bearer,
    Segment(name): Segment,
) -> Reply {
    require_admin(&identity)?;
    Ok(json_reply(StatusCode::OK, &daemon.server.host.roll_back(&name).await?))
}
