//! Skillcell's skills over REST and MCP. Both only translate: every call goes through [`skillcell::Host`].

mod auth;
mod listen;
mod mcp;
mod metrics;
mod rate;
mod rest;

use std::sync::Arc;

use parking_lot::Mutex;
use skillcell::{Host, Request};
use skillcell_agent::Selector;
use tokio_util::sync::CancellationToken;

pub use auth::Tokens;
pub use metrics::Metrics;

/// The codes of failures that happen before a request reaches the pipeline.
pub mod code {
    /// The bearer token is missing or unknown.
    pub const UNAUTHORIZED: &str = "SYS_UNAUTHORIZED";
    /// The token has used up its `calls_per_minute`.
    pub const RATE_LIMITED: &str = "SYS_RATE_LIMITED";
}

/// Serves one host.
pub struct Server {
    host: Host,
    /// What the operator said of every call: its context, and whether writes are approved.
    template: Request,
    selector: Mutex<Option<Arc<Selector>>>,
    stop: CancellationToken,
}

impl Server {
    /// Every call starts as a copy of `template`. Cancelling `stop` shuts the server down gracefully.
    pub fn new(host: Host, template: Request, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self { host, template, selector: Mutex::default(), stop })
    }

    /// The index of the current catalogue, made on first use.
    fn selector(&self) -> Arc<Selector> {
        let (catalog, mut selector) = (self.host.catalog(), self.selector.lock());
        selector.take_if(|selector| !selector.is_of(&catalog));
        selector.get_or_insert_with(|| Selector::new(catalog).into()).clone()
    }
}
