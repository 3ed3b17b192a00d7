//! The store's database in SQLite.

use std::error::Error;
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, TransactionBehavior};
use serde_json::Value;
use tokio::sync::Mutex;

use super::Database;

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    pub(super) async fn open(file: Option<PathBuf>, migrations: &'static [&str]) -> Result<Self, String> {
        let open = move || {
            let opened = file.as_deref().map_or_else(|| Ok(Connection::open_in_memory()?), open_file);
            let migrated = opened.and_then(|connection| migrate(connection, migrations));
            migrated.map_err(|error| format!("{}: {error}", file.unwrap_or_default().display()))
        };
        let connection = tokio::task::spawn_blocking(open).await.map_err(|error| error.to_string())??;
        Ok(Self(Arc::new(connection.into())))
    }
}

fn open_file(file: &Path) -> Result<Connection, Box<dyn Error>> {
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file))?;
    // It holds inputs. SQLite gives its side files the same mode. An existing file is not opened
    // here, since closing it would drop the locks of this process's other connections.
    let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // This switch does not wait for another process that is making it too.
    for _ in 0..100 {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(20))
            }
            _ => break,
        }
    }
    // A write's journal entry must be on disk before the write starts, and an erased input must be gone.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")?;
    Ok(connection)
}

fn migrate(mut connection: Connection, migrations: &[&str]) -> Result<Connection, Box<dyn Error>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let pending = migrations
        .get(version as usize..)
        .ok_or_else(|| format!("its format, {version}, is from a newer Skillcell"))?;
    for (version, migration) in (version + 1..).zip(pending) {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    transaction.commit()?;
    Ok(connection)
}

fn run(connection: &Connection, sql: &str, params: &[Value]) -> rusqlite::Result<Vec<Value>> {
    let mut statement = connection.prepare_cached(sql)?;
    for (number, param) in (1..).zip(params) {
        let name = format!("${number}");
        match param.as_i64() {
            Some(whole) => statement.raw_bind_parameter(&*name, whole)?,
            None => statement.raw_bind_parameter(&*name, param.as_str())?,
        }
    }
    let names: Vec<String> = statement.column_names().map(Into::into).collect();
    let object = |row: &rusqlite::Row| {
        let cell = |(index, name): (usize, &String)| match row.get_ref(index)? {
            ValueRef::Integer(whole) => Ok((name.clone(), Value::from(whole))),
            _ => Ok((name.clone(), row.get::<_, Option<String>>(index)?.into())),
        };
        names.iter().enumerate().map(cell).collect()
    };
    statement.raw_query().mapped(object).collect()
}

#[async_trait::async_trait]
impl Database for Sqlite {
    async fn query(&self, sql: &'static str, params: Vec<Value>) -> Result<Vec<Value>, String> {
        let connection = self.0.clone().lock_owned().await;
        let rows = tokio::task::spawn_blocking(move || {
            run(&connection, sql, &params).map_err(|error| error.to_string())
        });
        rows.await.map_err(|error| error.to_string())?
    }
}
