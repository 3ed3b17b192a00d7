//! `/v1/traces` and `/v1/stats`.

use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use skillcell::{Error, SpanFilter, code};

use super::guard::{Bearer, Segment};
use super::{Reply, Shared, json_reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Period {
    /// How far back; 60 by default.
    minutes: Option<std::num::NonZeroU32>,
    /// Only this skill's calls.
    skill: Option<String>,
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Error> {
    Query::try_from_uri(uri)
        .map(|query| query.0)
        .map_err(|refusal| Error::new(code::INVALID_INPUT, refusal.body_text()))
}

pub(super) async fn list(State(daemon): Shared, Bearer(identity): Bearer, uri: Uri) -> Reply {
    let mut filter: SpanFilter = query(&uri)?;
    if !identity.is_admin {
        filter.caller = Some(identity.caller.name.clone());
    }
    Ok(json_reply(StatusCode::OK, &json!({"spans": daemon.server.host.spans(&filter).await?})))
}

pub(super) async fn show(State(daemon): Shared, Bearer(identity): Bearer, Segment(id): Segment) -> Reply {
    let mut spans =
        daemon.server.host.trace(&id, (!identity.is_admin).then_some(&identity.caller.name)).await?;
    // What a skill was answered, and what it passed to others, may be more than it tells its caller.
    let inner: std::collections::HashSet<_> = spans
        .iter()
        .filter(|span| span.kind == skillcell::SpanKind::Call)
        .map(|span| span.span_id.clone())
        .collect();
    for span in &mut spans {
        span.payload.tape = None;
        if !identity.is_admin && span.parent_span_id.as_ref().is_some_and(|parent| inner.contains(parent)) {
            span.payload = Default::default();
        }
    }
    Ok(json_reply(StatusCode::OK, &json!({"spans": spans})))
}

pub(super) async fn stats(State(daemon): Shared, Bearer(identity): Bearer, uri: Uri) -> Reply {
    super::jobs::require_admin(&identity)?;
    let Period { minutes, skill } = query(&uri)?;
    let buckets = daemon.server.host.stats(minutes.map_or(60, Into::into), skill.as_deref()).await?;
    Ok(json_reply(
        StatusCode::OK,
        &json!({"bucket_ms": buckets[1].at_ms - buckets[0].at_ms, "buckets": buckets}),
    ))
}
