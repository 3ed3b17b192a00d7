//! The HTTP routes.

mod calls;
mod console;
mod guard;
mod jobs;
mod openapi;
mod reply;
mod rollouts;
mod runs;
mod traces;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use serde_json::json;
use skillcell::{Error, code};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use guard::Bearer;
pub(crate) use reply::join_trace;
use reply::{Refusal, Reply, json_reply};

use crate::{Metrics, Server, Tokens, mcp};

pub(crate) struct Daemon {
    server: Arc<Server>,
    tokens: Tokens,
    metrics: Arc<Metrics>,
    mcp: mcp::Http,
}

type Shared = State<Arc<Daemon>>;

/// Every route, behind the checks on `Host` and `Origin`.
#[derive(Clone)]
pub(crate) struct App(Arc<Server>, Router);

impl App {
    pub(crate) fn new(
        server: Arc<Server>,
        tokens: Tokens,
        metrics: Arc<Metrics>,
        end_streams: CancellationToken,
    ) -> Self {
        let daemon = Daemon {
            mcp: mcp::Http::new(server.clone(), end_streams),
            server: server.clone(),
            tokens,
            metrics,
        };
        let router = Router::new()
            .route("/v1/skills", get(calls::list))
            .route("/v1/skills/{name}", get(calls::show))
            .route("/v1/skills/{name}/call", post(calls::call))
            .route("/v1/search", post(calls::search))
            .route("/v1/plans", post(calls::plan))
            .route("/v1/jobs/{id}/resume", post(jobs::resume))
            .route("/v1/runs", post(runs::start))
            .route("/v1/runs/{id}", get(runs::show))
            .route("/v1/jobs", get(jobs::list))
            .route("/v1/jobs/{id}", get(jobs::show))
            .route("/v1/jobs/{id}/approve", post(jobs::approve))
            .route("/v1/jobs/{id}/deny", post(jobs::deny))
            .route("/v1/jobs/{id}/cancel", post(jobs::cancel))
            .route("/v1/traces", get(traces::list))
            .route("/v1/traces/{id}", get(traces::show))
            .route("/v1/rollouts", get(rollouts::list).post(rollouts::start))
            .route("/v1/rollouts/{name}/promote", post(rollouts::promote))
            .route("/v1/rollouts/{name}/rollback", post(rollouts::roll_back))
            .route("/v1/stats", get(traces::stats))
            .route("/", get(async || console::file("index.html").await))
            .route("/console/{name}", get(async |guard::Segment(name)| console::file(&name).await))
            .route("/mcp", any(serve_mcp))
            .route("/healthz", get(async || json_reply(StatusCode::OK, &json!({"status": "ok"}))))
            .route("/readyz", get(ready))
            .route("/metrics", get(render_metrics))
            .route("/openapi.json", get(openapi::document))
            .method_not_allowed_fallback(async || {
                Refusal::with(
                    StatusCode::METHOD_NOT_ALLOWED,
                    code::INVALID_INPUT,
                    "this route takes another method",
                )
            })
            .fallback(async || {
                Refusal::from(Error::new(code::NOT_FOUND, "there is no such route; /openapi.json lists them"))
            });
        Self(server, router.with_state(Arc::new(daemon)))
    }
}

impl hyper::service::Service<Request<hyper::body::Incoming>> for App {
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn call(&self, request: Request<hyper::body::Incoming>) -> Self::Future {
        let checked = guard::check_site(&request, self.0.host.catalog().config());
        let routed = checked.map(|other_site| (other_site, self.1.clone().call(request.map(Body::new))));
        Box::pin(async move {
            Ok(match routed {
                Ok((other_site, routed)) => guard::share_with(other_site, routed.await?),
                Err(answer) => *answer,
            })
        })
    }
}

async fn ready(State(daemon): Shared) -> Reply {
    if daemon.server.stop.is_cancelled() {
        return Err(Error::overloaded("the daemon is shutting down").into());
    }
    // The reason may hold a path, and this route needs no token.
    daemon
        .server
        .host
        .ping()
        .await
        .inspect_err(|error| tracing::warn!("{error}"))
        .map_err(|_| Error::overloaded("the database does not answer, or is full"))?;
    Ok(json_reply(StatusCode::OK, &json!({"status": "ready"})))
}

async fn render_metrics(State(daemon): Shared, Bearer(identity): Bearer) -> Reply {
    if identity.caller.skills.is_some() {
        return Err(Error::new(
            code::PERMISSION_DENIED,
            "metrics name every skill, so they need a token with no `skills` list",
        )
        .into());
    }
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], daemon.metrics.render(&daemon.server.host)).into_response())
}

async fn serve_mcp(State(daemon): Shared, Bearer(identity): Bearer, request: Request) -> Reply {
    let (mut head, body) = request.into_parts();
    head.extensions.insert(identity.clone());
    let body = guard::read_body(&daemon, &head.headers, body).await?;
    Ok(daemon.mcp.handle(&identity.caller.name, Request::from_parts(head, body.into())).await?)
}
