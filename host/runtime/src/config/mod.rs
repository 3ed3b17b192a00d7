//! The operator's config, as it is written, and the folders that Skillcell keeps things in.

mod agent;
mod home;
mod operations;
mod policy;
mod services;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize};
use skillcell_sandbox::Access;

pub use agent::{AgentConfig, Embedding, ModelConfig, Provider, SelectorConfig};
pub use home::Home;
pub use operations::{ConsulConfig, DatabaseConfig, RegistryConfig, ServerConfig, TracesConfig};
pub(crate) use policy::{Link, Policy, admits};
pub use services::ServiceConfig;
pub(crate) use services::{Instance, Service};

use crate::source::{Either, or_default};
use crate::{Problem, Quota, Source};

/// What the operator grants and decides. docs/config.md describes every key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "docs/config.md is the reference")]
pub struct Config {
    #[serde(deserialize_with = "or_default")]
    pub skills: Vec<PathBuf>,
    #[serde(deserialize_with = "long_forms::<_, String, _>")]
    pub dirs: BTreeMap<String, DirGrant>,
    #[serde(deserialize_with = "or_default")]
    pub network: NetworkConfig,
    #[serde(deserialize_with = "or_default")]
    pub limits: Quota,
    #[serde(deserialize_with = "or_default")]
    pub secrets: BTreeMap<String, SecretConfig>,
    #[serde(deserialize_with = "or_default")]
    pub approvals: BTreeMap<String, Approval>,
    /// For each skill, what `wasi:config` returns.
    #[serde(deserialize_with = "or_default")]
    pub config: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(deserialize_with = "or_default")]
    pub callbacks: Vec<String>,
    #[serde(deserialize_with = "long_forms::<_, services::Addresses, _>")]
    pub services: BTreeMap<String, ServiceConfig>,
    #[serde(deserialize_with = "or_default")]
    pub selector: SelectorConfig,
    pub model: Option<ModelConfig>,
    #[serde(deserialize_with = "or_default")]
    pub agent: AgentConfig,
    #[serde(deserialize_with = "or_default")]
    pub tokens: BTreeMap<String, TokenConfig>,
    #[serde(deserialize_with = "or_default")]
    pub server: ServerConfig,
    #[serde(deserialize_with = "or_default")]
    pub traces: TracesConfig,
    #[serde(deserialize_with = "crate::source::either::<_, String, _>")]
    pub database: DatabaseConfig,
    #[serde(deserialize_with = "or_default")]
    pub registry: RegistryConfig,
    /// The file that this came from.
    #[serde(skip)]
    pub source: Source,
}

/// A folder, and who gets it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/config.md is the reference")]
pub struct DirGrant {
    pub path: PathBuf,
    pub access: Option<Access>,
    pub skills: Option<Vec<String>>,
}

impl From<String> for DirGrant {
    fn from(path: String) -> Self {
        Self { path: path.into(), access: None, skills: None }
    }
}

fn long_forms<'de, D: Deserializer<'de>, Short: Deserialize<'de>, Long: Deserialize<'de> + From<Short>>(
    deserializer: D,
) -> Result<BTreeMap<String, Long>, D::Error> {
    let entries: BTreeMap<String, Either<Short, Long>> = or_default(deserializer)?;
    Ok(entries.into_iter().map(|(name, entry)| (name, entry.long())).collect())
}

/// The `network` key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/config.md is the reference")]
pub struct NetworkConfig {
    #[serde(deserialize_with = "or_default")]
    pub allow: Vec<String>,
    pub proxy: Option<String>,
    pub no_proxy: Vec<String>,
    pub ca_file: Option<PathBuf>,
}

/// Where a secret comes from, and where it may go.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/config.md is the reference")]
pub struct SecretConfig {
    pub env: Option<String>,
    pub file: Option<PathBuf>,
    pub hosts: Vec<String>,
    pub skills: Vec<String>,
    pub header: Option<String>,
    pub query: Option<String>,
}

/// What happens when a skill is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    /// The call waits for a yes.
    Ask,
    /// It runs.
    Allow,
    /// It is refused, whoever approves.
    Deny,
}

/// A named caller of the daemon.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "docs/config.md is the reference")]
pub struct TokenConfig {
    pub env: Option<String>,
    pub file: Option<PathBuf>,
    pub skills: Option<Vec<String>>,
    pub trusted_context: bool,
    pub approves: bool,
    pub calls_per_minute: Option<std::num::NonZeroU32>,
}

/// `path` with a leading `~` as the user's home folder.
pub fn expand_tilde(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

impl Config {
    /// Reads a config file. Relative paths in it start from its own folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Problem> {
        let path = expand_tilde(path.as_ref());
        Self::from_source(Source::read(path.clone(), std::fs::File::open(path))?)
    }

    /// Reads a config from text.
    pub fn from_yaml(text: impl Into<String>) -> Result<Self, Problem> {
        Self::from_source(Source { path: "config".into(), text: text.into() })
    }

    fn from_source(source: Source) -> Result<Self, Problem> {
        let mut config = source.parse::<Option<Self>>()?.unwrap_or_default();
        let folder = source.path.parent().unwrap_or(Path::new(""));
        let paths = (config.skills.iter_mut())
            .chain(config.dirs.values_mut().map(|grant| &mut grant.path))
            .chain(config.secrets.values_mut().flat_map(|secret| &mut secret.file))
            .chain(config.tokens.values_mut().flat_map(|token| &mut token.file))
            .chain(if let Embedding::Folder(folder) = &mut config.selector.embedding {
                Some(folder)
            } else {
                None
            })
            .chain(&mut config.database.file)
            .chain(&mut config.registry.public_key)
            .chain(&mut config.network.ca_file);
        paths.for_each(|path| *path = folder.join(expand_tilde(path)));
        let agent = &config.agent;
        let counts = [
            ("/traces/retention_days", config.traces.retention_days.ceil() as u64),
            ("/selector/top_k", config.selector.top_k as u64),
            ("/agent/max_steps", agent.max_steps.into()),
            ("/agent/max_tokens", agent.max_tokens),
            ("/agent/timeout_ms", agent.timeout_ms.into()),
        ];
        if let Some((pointer, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(source.problem_at(pointer, "this must be above 0"));
        }
        if let Some(Err(error)) = agent.time_zone.as_deref().map(jiff::tz::TimeZone::get) {
            return Err(source.problem_at("/agent/time_zone", error));
        }
        Ok(Self { source, ..config })
    }

    /// The files that hold secrets and tokens.
    pub(crate) fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secrets
            .values()
            .flat_map(|secret| &secret.file)
            .chain(self.tokens.values().flat_map(|token| &token.file))
            .chain(&self.database.file)
    }

    /// Every skill that the config names, with the JSON Pointer to that place.
    pub fn skill_names(&self) -> Vec<(String, &str)> {
        use crate::source::child;
        let keys = self
            .approvals
            .keys()
            .map(|name| ("/approvals", name))
            .chain(self.config.keys().map(|name| ("/config", name)));
        let mut names: Vec<_> = keys.map(|(section, name)| (child(section, name), name.as_str())).collect();
        let lists = (self.dirs.iter().map(|(name, grant)| (child("/dirs", name), grant.skills.as_ref())))
            .chain(self.secrets.iter().map(|(name, secret)| (child("/secrets", name), Some(&secret.skills))))
            .chain(
                self.services
                    .iter()
                    .map(|(name, service)| (child("/services", name), service.skills.as_ref())),
            )
            .chain(self.tokens.iter().map(|(name, token)| (child("/tokens", name), token.skills.as_ref())));
        for (pointer, list) in lists {
            names.extend(
                list.into_iter()
                    .flatten()
                    .enumerate()
                    .map(|(index, name)| (format!("{pointer}/skills/{index}"), name.as_str())),
            );
        }
        names
    }
}

/// Reads a value that the config gives as `env:` or `file:`. The error says why it can't be had.
pub fn read_secret(env: Option<&str>, file: Option<&Path>) -> Result<String, String> {
    let text = match (env, file) {
        (Some(name), None) => {
            std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?
        }
        (None, Some(path)) => {
            std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?
        }
        _ => return Err("give either `env` or `file`".into()),
    };
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}
