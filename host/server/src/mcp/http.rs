//! MCP over streamable HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use skillcell::Error;
use tokio_util::sync::CancellationToken;

use super::Handler;
use crate::Server;

/// Only revisions before 2026-07-28 have sessions.
const MAX_SESSIONS_PER_CALLER: usize = 1024;
/// A person's client can be idle for long, and many do not recover from a session that has ended.
const SESSION_IDLE_TIME: Duration = Duration::from_secs(3600);

pub(crate) struct Http {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    /// Each session's caller.
    owners: Mutex<HashMap<String, String>>,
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
            owners: Mutex::default(),
        }
    }

    /// The caller's open sessions. Those that have ended are forgotten here.
    async fn count(&self, caller: &str) -> usize {
        let open = self.sessions.sessions.read().await;
        let mut owners = self.owners.lock();
        owners.retain(|id, _| open.contains_key(id.as_str()));
        owners.values().filter(|owner| *owner == caller).count()
    }

    /// A session belongs to the caller who opened it, or another token could answer its questions.
    pub(crate) async fn handle(&self, caller: &str, request: Request) -> Result<Response, Error> {
        let session = |headers: &HeaderMap| {
            headers.get("mcp-session-id").map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
        };
        let given = session(request.headers());
        if given.as_ref().is_some_and(|id| self.owners.lock().get(id).is_some_and(|owner| owner != caller)) {
            return Err(Error::new(skillcell::code::NOT_FOUND, "there is no such session"));
        } else if given.is_none()
            && request.headers().get("mcp-method").is_none_or(|method| method == "initialize")
            && self.count(caller).await >= MAX_SESSIONS_PER_CALLER
        {
            return Err(Error::overloaded("too many MCP sessions are open"));
        }
        let response = self.service.handle(request).await;
        if let Some(id) = session(response.headers()).filter(|_| given.is_none()) {
            self.owners.lock().insert(id, caller.into());
        }
        Ok(response.map(Body::new))
    }
}
