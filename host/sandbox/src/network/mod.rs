//! Outbound HTTP: which requests may leave, where they really go, and what rides along.

mod address;
mod body;
mod client;
mod grant;
mod hooks;
mod rule;
mod scrub;
mod secret;
mod traffic;

pub use body::ResponseBody;
pub use client::{Network, NetworkOptions, StandIn};
pub use grant::NetworkGrant;
pub(crate) use hooks::{Outbound, link};
pub use rule::{HostPattern, Rule, RuleError};
pub use secret::{Placement, Secret, SecretUse};
pub use traffic::{HttpError, Traffic};
