//! MCP over streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use skillcell::Error;
use tokio_util::sync::CancellationToken;

use super::Handler;
use crate::Server;

/// Only revisions before 2026-07-28 have sessions.
const MAX_SESSIONS: usize = 4096;
/// A person's client can be idle for long, and many do not recover from a session that has ended.
const SESSION_IDLE_TIME: Duration = Duration::from_secs(3600);

pub(crate) struct Http {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
}

impl Http {
    pub(crate) fn new(server: Arc<Server>, end_streams: CancellationToken) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE_TIME);
        let sessions = Arc::new(sessions);
        // Every route has already had its Host, Origin and size checked, against the live config.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(end_streams);
        Self {
            service: StreamableHttpService::new(
                move || Ok(Handler::new(server.clone(), None)),
                sessions.clone(),
                config,
            ),
            sessions,
        }
    }

    pub(crate) async fn handle(&self, request: Request) -> Result<Response, Error> {
        let headers = request.headers();
        let is_stateless = headers.get("mcp-method").is_some_and(|method| method != "initialize");
        if !is_stateless
            && !headers.contains_key("mcp-session-id")
            && self.sessions.sessions.read().await.len() >= MAX_SESSIONS
        {
            return Err(Error::overloaded("too many MCP sessions are open"));
        }
        Ok(self.service.handle(request).await.map(Body::new))
    }
}
