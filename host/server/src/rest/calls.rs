//! `/v1/skills` and `/v1/search`.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use skillcell::{Context, Problem};

use super::guard::{Bearer, Segment, header, read_json};
use super::reply::result_reply;
use super::{Reply, Shared, join_trace, json_reply};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CallBody {
    /// The skill's arguments.
    #[serde(default = "no_arguments")]
    input: Value,
    /// Values for injected properties. `user_id` needs a token with `trusted_context`.
    context: Option<Context>,
    /// A URL on the config's `callbacks` list. The result is posted to it.
    callback: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PlanBody {
    /// A list of steps such as `{"skill": "orders", "input": {"id": "$0.user_id"}}`.
    #[serde(alias = "steps")]
    plan: Value,
    /// The values of its `{name}`s.
    #[serde(default = "no_arguments")]
    input: Value,
    /// As for a call.
    context: Option<Context>,
    /// As for a call.
    callback: Option<String>,
}

fn no_arguments() -> Value {
    json!({})
}

pub(super) async fn list(State(daemon): Shared, Bearer(identity): Bearer) -> Reply {
    let catalog = daemon.server.host.catalog();
    let skills: Vec<_> = catalog
        .all_versions()
        .filter(|skill| identity.caller.may_call(skill.name()))
        .map(|skill| catalog.describe(skill))
        .collect();
    let is_theirs = |problem: &&Problem| {
        identity.is_admin || problem.skill.as_ref().is_some_and(|name| identity.caller.may_call(name))
    };
    Ok(json_reply(
        StatusCode::OK,
        &json!({"skills": skills, "errors": catalog.problems().filter(is_theirs).collect::<Vec<_>>()}),
    ))
}

pub(super) async fn show(State(daemon): Shared, Bearer(identity): Bearer, Segment(name): Segment) -> Reply {
    Ok(json_reply(StatusCode::OK, &daemon.server.host.describe(&name, &identity.caller).await?.1))
}

/// How long the caller wants to wait for a result, by `Prefer` (RFC 7240) or else by the config.
pub(super) fn patience(daemon: &super::Daemon, headers: &HeaderMap) -> Duration {
    let preferences = || {
        headers
            .get_all("prefer")
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(','))
            .map(str::trim)
    };
    let wait = preferences().find_map(|preference| preference.strip_prefix("wait=")?.parse::<u32>().ok());
    (wait.map(|seconds| Duration::from_secs(seconds.into())))
        .or_else(|| {
            preferences()
                .any(|preference| preference.eq_ignore_ascii_case("respond-async"))
                .then_some(Duration::ZERO)
        })
        .unwrap_or_else(|| {
            Duration::from_millis(daemon.server.host.catalog().config().server.background_after_ms)
        })
}

pub(super) async fn call(
    State(daemon): Shared,
    Bearer(identity): Bearer,
    Segment(name): Segment,
    http: Request,
) -> Reply {
    let (head, body) = http.into_parts();
    let body = read_json(&daemon, &head.headers, body).await?;
    make(&daemon, &identity, &head.headers, (name, None), body).await
}

pub(super) async fn plan(State(daemon): Shared, Bearer(identity): Bearer, http: Request) -> Reply {
    let (head, body) = http.into_parts();
    let PlanBody { plan, input, context, callback } = read_json(&daemon, &head.headers, body).await?;
    make(
        &daemon,
        &identity,
        &head.headers,
        (String::new(), Some(plan)),
        CallBody { input, context, callback },
    )
    .await
}

async fn make(
    daemon: &super::Daemon,
    identity: &crate::auth::Identity,
    headers: &HeaderMap,
    (skill, plan): (String, Option<Value>),
    body: CallBody,
) -> Reply {
    let mut request = identity.request(&daemon.server.template, body.context)?;
    (request.skill, request.plan, request.input, request.callback) = (skill, plan, body.input, body.callback);
    request.idempotency_key =
        headers.get("idempotency-key").map(|key| key.as_bytes().escape_ascii().to_string());
    join_trace(&mut request, header(headers, "traceparent"));
    request.background_after = Some(patience(daemon, headers));
    Ok(result_reply(&daemon.server.host.request(request).await))
}

pub(super) async fn search(State(daemon): Shared, Bearer(identity): Bearer, http: Request) -> Reply {
    let (head, body) = http.into_parts();
    let search = read_json(&daemon, &head.headers, body).await?;
    let found = daemon.server.selector.search(&search, &identity.caller).await?;
    Ok(json_reply(StatusCode::OK, &json!({"skills": found})))
}
