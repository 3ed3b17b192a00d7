//! The keys for running it: `server`, `traces`, `database` and `registry`.

use std::path::PathBuf;

use serde::Deserialize;

/// The `server.consul` key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/operations.md is the reference")]
pub struct ConsulConfig {
    pub url: String,
    pub name: Option<String>,
    pub address: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub token_env: Option<String>,
}

/// The `database` key: a URL, or where to read one.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/operations.md is the reference")]
pub struct DatabaseConfig {
    pub url: Option<String>,
    pub env: Option<String>,
    pub file: Option<PathBuf>,
}

impl From<String> for DatabaseConfig {
    fn from(url: String) -> Self {
        Self { url: Some(url), ..Self::default() }
    }
}

/// The URL may have a password in it.
impl std::fmt::Debug for DatabaseConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DatabaseConfig").finish_non_exhaustive()
    }
}

/// The `registry` key.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/sharing.md is the reference")]
pub struct RegistryConfig {
    pub public_key: Option<PathBuf>,
    pub plain_http: Vec<String>,
    pub keep_replaced_days: f64,
}

impl Default for RegistryConfig {
    fn default() -> Self {
        Self { public_key: None, plain_http: Vec::new(), keep_replaced_days: 30.0 }
    }
}

/// The `server` key.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/config.md is the reference")]
pub struct ServerConfig {
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub max_body_kb: u32,
    pub background_after_ms: u64,
    pub max_listed_tools: usize,
    pub consul: Option<ConsulConfig>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        let (allowed_hosts, allowed_origins) = Default::default();
        // A body has room for the largest default input; a call turns into a job before proxies give up.
        Self {
            allowed_hosts,
            allowed_origins,
            max_body_kb: 17 << 10,
            background_after_ms: 45_000,
            max_listed_tools: 64,
            consul: None,
        }
    }
}

/// The `traces` key.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/traces.md is the reference")]
pub struct TracesConfig {
    pub enabled: bool,
    pub payloads: bool,
    pub retention_days: f64,
    pub max_mb: std::num::NonZeroU32,
}

impl Default for TracesConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            payloads: true,
            retention_days: 14.0,
            max_mb: std::num::NonZeroU32::MIN.saturating_add(2047),
        }
    }
}

impl TracesConfig {
    pub(crate) fn retention(&self) -> std::time::Duration {
        std::time::Duration::try_from_secs_f64(self.retention_days * 86_400.0)
            .unwrap_or(std::time::Duration::MAX)
    }

    pub(crate) fn max_bytes(&self) -> u64 {
        u64::from(self.max_mb.get()) << 20
    }
}
