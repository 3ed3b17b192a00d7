//! Skillcell's skills over REST and MCP. Both only translate: every call goes through [`skillcell::Host`].

mod auth;
mod consul;
mod listen;
mod mcp;
mod metrics;
mod rate;
mod rest;

use std::sync::Arc;

use skillcell::{Host, Request};
use skillcell_agent::Selector;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use auth::Tokens;
pub use consul::Registration;
pub use metrics::Metrics;

/// The codes of failures that happen before a request reaches the pipeline.
pub mod code {
    /// The bearer token is missing or unknown.
    pub const UNAUTHORIZED: &str = "SYS_UNAUTHORIZED";
    /// The token has used up its `calls_per_minute`.
    pub const RATE_LIMITED: &str = "SYS_RATE_LIMITED";
}

/// Each holds a conversation, and a connection to the model.
const MAX_RUNS: usize = 256;

/// Serves one host.
pub struct Server {
    host: Host,
    /// What the operator said of every call: its context, and whether writes are approved.
    template: Request,
    selector: Selector,
    /// A place for each agent run.
    runs: Arc<Semaphore>,
    stop: CancellationToken,
}

impl Server {
    /// Serves the selector's host. Every call starts as a copy of `template`. Cancelling `stop` shuts the
    /// server down gracefully.
    pub fn new(selector: Selector, template: Request, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            host: selector.host().clone(),
            template,
            selector,
            runs: Semaphore::new(MAX_RUNS).into(),
            stop,
        })
    }
}
