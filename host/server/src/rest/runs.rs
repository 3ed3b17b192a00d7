//! `/v1/runs`.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use skillcell::{Context, Error, Status, code};
use skillcell_agent::{Agent, Event, Observer, ProviderModel, RunResult};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::guard::{Bearer, Segment, header, read_json};
use super::reply::status_of;
use super::{Reply, Shared, join_trace, json_reply};
use crate::Server;

const POLL: Duration = Duration::from_millis(200);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunBody {
    /// What to ask.
    request: String,
    /// Values for injected properties, and the user's `time_zone`.
    context: Option<Context>,
    /// Answer with server-sent events, as `Accept: text/event-stream` also does.
    #[serde(default)]
    stream: bool,
    /// Have the model write one plan, which then runs without it.
    #[serde(default)]
    plan: bool,
}

/// A run's own limits bound what can queue up here.
struct Streamer(mpsc::UnboundedSender<sse::Event>);

impl Observer for Streamer {
    fn event(&self, event: Event) {
        let event = json!(event);
        let _ = self.0.send(
            sse::Event::default().event(event["type"].as_str().unwrap_or_default()).data(event.to_string()),
        );
    }
}

impl Server {
    fn agent(&self, template: skillcell::Request) -> Result<Agent, Error> {
        Ok(Agent::new(self.selector.clone(), ProviderModel::configured(&self.host.catalog())?)
            .with_template(template))
    }

    /// Goes on with each stored run once its approval has been decided, until the future is dropped.
    pub(crate) async fn resume_runs(&self) {
        loop {
            tokio::time::sleep(POLL).await;
            // `Host::work` reports a database that is away.
            for id in self.host.runs().ready().await.unwrap_or_default() {
                let (Ok(agent), Ok(place)) =
                    (self.agent(self.template.clone()), self.runs.clone().try_acquire_owned())
                else {
                    break;
                };
                tokio::spawn(async move {
                    drop((agent.resume(&id, &()).await.inspect_err(|error| tracing::warn!("{error}")), place))
                });
            }
        }
    }
}

fn reply(result: &RunResult) -> Response {
    match result.status {
        Status::Pending => (
            [(header::LOCATION, format!("/v1/runs/{}", result.run_id))],
            json_reply(StatusCode::ACCEPTED, result),
        )
            .into_response(),
        // Invalid arguments that end a run are the model's, and no fault of the client.
        _ if result.usage.steps > 0
            && result.error.as_ref().map(status_of) == Some(StatusCode::BAD_REQUEST) =>
        {
            json_reply(StatusCode::UNPROCESSABLE_ENTITY, result)
        }
        _ => json_reply(result.error.as_ref().map_or(StatusCode::OK, status_of), result),
    }
}

pub(super) async fn start(State(daemon): Shared, Bearer(identity): Bearer, http: Request) -> Reply {
    let (head, body) = http.into_parts();
    let RunBody { request, context, stream, plan } = read_json(&daemon, &head.headers, body).await?;
    let mut template = identity.request(&daemon.server.template, context)?;
    join_trace(&mut template, header(&head.headers, "traceparent"));
    let agent = daemon.server.agent(template).map(|agent| if plan { agent.planning() } else { agent })?;
    let place = daemon
        .server
        .runs
        .clone()
        .try_acquire_owned()
        .map_err(|_| Error::overloaded("too many runs are going on"))?;
    if !stream && !header(&head.headers, "accept").is_some_and(|accept| accept.contains("text/event-stream"))
    {
        return Ok(reply(&agent.run(&request, &()).await));
    }
    let (sender, events) = mpsc::unbounded_channel();
    // A client that goes away ends its run.
    let run = AbortOnDropHandle::new(tokio::spawn(async move {
        drop((agent.run(&request, &Streamer(sender)).await, place))
    }));
    let events = futures_util::stream::unfold((events, run), |(mut events, run)| async {
        Some((Ok::<_, Infallible>(events.recv().await?), (events, run)))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

pub(super) async fn show(State(daemon): Shared, Bearer(identity): Bearer, Segment(id): Segment) -> Reply {
    let run = daemon
        .server
        .host
        .runs()
        .find(&id)
        .await?
        .filter(|run| identity.is_admin || run.owner == identity.caller.name);
    Ok(reply(&RunResult::of(&run.ok_or_else(|| Error::new(code::NOT_FOUND, "there is no such run"))?)?))
}
