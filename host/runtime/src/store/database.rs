//! What the store needs of a database.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::sqlite::Sqlite;
use crate::{Config, DatabaseConfig, Home, Problem};

/// A set of tables.
pub(super) struct Schema {
    pub(super) name: &'static str,
    /// One step per format version. A released step never changes.
    pub(super) migrations: &'static [&'static str],
    /// Whether each change has to outlast a power cut.
    pub(super) is_durable: bool,
}

impl Schema {
    /// The steps that a database of format `version` lacks, each with the version that it leads to.
    pub(super) fn after(
        &self,
        version: u32,
    ) -> Result<impl Iterator<Item = (u32, &'static str)> + use<>, String> {
        let pending = self
            .migrations
            .get(version as usize..)
            .ok_or_else(|| format!("its format, {version}, is from a newer Skillcell"))?;
        Ok((version + 1..).zip(pending.iter().copied()))
    }
}

/// A statement, and the parameters of each time that it runs.
pub(super) type Repeated<'a> = (&'static str, &'a [Vec<Value>]);

#[async_trait::async_trait]
pub(super) trait Database: Send + Sync {
    /// Runs one statement, with `$1`, `$2`… bound to `params`. Each row is an object.
    async fn query(&self, sql: &'static str, params: Vec<Value>) -> Result<Vec<Value>, String>;

    /// Runs statements in one transaction. It may block, so it is only for the recorder's own thread. Parameters
    /// have to come in the order of their numbers.
    async fn batch(&self, statements: &[Repeated<'_>]) -> Result<(), String>;

    /// The bytes that the spans take.
    async fn size_of_spans(&self) -> Result<u64, String>;

    /// How long ago its server started, if it has one.
    async fn uptime_ms(&self) -> Option<i64> {
        None
    }

    /// Tells other processes that something has changed which they may be waiting for.
    async fn announce(&self) {}

    /// Returns on such news, if the database can bring any.
    async fn changed(&self) {
        std::future::pending().await
    }
}

/// Where a host keeps its records.
#[derive(Clone)]
pub(crate) enum Location {
    Memory,
    Folder(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<super::postgres::Server>),
}

impl Location {
    pub(crate) fn new(config: &Config, home: Option<&Home>) -> Result<Self, Problem> {
        let open = || {
            let url = match &config.database {
                DatabaseConfig { url: None, env: None, file: None } => {
                    return Ok(home.map_or(Self::Memory, |home| Self::Folder(home.data.clone())));
                }
                DatabaseConfig { url: Some(url), env: None, file: None } => url.clone(),
                DatabaseConfig { url: None, env, file } => {
                    crate::read_secret(env.as_deref(), file.as_deref())?
                }
                _ => return Err("give one of `url`, `env` and `file`".into()),
            };
            if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
                return Err(
                    "the database is a URL that starts with postgres://; leave it out for SQLite".to_owned()
                );
            }
            #[cfg(feature = "postgres")]
            return super::postgres::Server::new(&url, config.network.ca_file.as_deref())
                .map(|server| Self::Postgres(server.into()));
            #[cfg(not(feature = "postgres"))]
            Err("this program was built without Skillcell's feature `postgres`".into())
        };
        open().map_err(|reason| config.source.problem_at("/database", reason))
    }

    fn file(folder: &Path, schema: &Schema) -> PathBuf {
        folder.join(schema.name).with_extension("db")
    }

    /// Whether there can be anything in these tables before this process opens them.
    pub(super) fn may_have(&self, schema: &Schema) -> bool {
        if let Self::Folder(folder) = self { Self::file(folder, schema).exists() } else { self.is_remote() }
    }

    fn is_remote(&self) -> bool {
        !matches!(self, Self::Memory | Self::Folder(_))
    }

    pub(super) async fn open(&self, schema: &'static Schema) -> Result<Arc<dyn Database>, String> {
        Ok(match self {
            Self::Memory => Arc::new(Sqlite::open(None, schema).await?),
            Self::Folder(folder) => Arc::new(Sqlite::open(Some(Self::file(folder, schema)), schema).await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => Arc::new(super::postgres::Postgres::open(server, schema).await?),
        })
    }

    /// How long a failure may take to pass by itself, as when a server restarts.
    pub(super) fn patience(&self) -> Duration {
        Duration::from_secs(if self.is_remote() { 60 } else { 0 })
    }
}
