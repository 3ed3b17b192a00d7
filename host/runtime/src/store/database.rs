//! What the store needs of a database.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::sqlite::Sqlite;

/// A set of tables.
pub(super) struct Schema {
    pub(super) name: &'static str,
    /// One step per format version. A released step never changes.
    pub(super) migrations: &'static [&'static str],
    /// Whether each change has to outlast a power cut.
    pub(super) is_durable: bool,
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
}

/// Where a host keeps its records.
#[derive(Clone)]
pub(crate) enum Location {
    Memory,
    Folder(PathBuf),
}

impl Location {
    pub(super) async fn open(&self, schema: &'static Schema) -> Result<Arc<dyn Database>, String> {
        Ok(match self {
            Self::Memory => Arc::new(Sqlite::open(None, schema).await?),
            Self::Folder(folder) => {
                Arc::new(Sqlite::open(Some(folder.join(schema.name).with_extension("db")), schema).await?)
            }
        })
    }

    /// How long a failure may take to pass by itself.
    pub(super) fn patience(&self) -> Duration {
        Duration::ZERO
    }
}
