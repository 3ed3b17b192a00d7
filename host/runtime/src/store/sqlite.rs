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

use super::database::{Database, Repeated, Schema};

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    pub(super) async fn open(file: Option<PathBuf>, schema: &'static Schema) -> Result<Self, String> {
        let open = move || {
            let opened = file
                .as_deref()
                .map_or_else(|| Ok(Connection::open_in_memory()?), |file| open_file(file, schema));
            let migrated = opened.and_then(|connection| migrate(connection, schema));
            migrated.map_err(|error| format!("{}: {error}", file.unwrap_or_default().display()))
        };
        let connection = tokio::task::spawn_blocking(open).await.map_err(|error| error.to_string())??;
        Ok(Self(Arc::new(connection.into())))
    }
}

fn open_file(file: &Path, schema: &Schema) -> Result<Connection, Box<dyn Error>> {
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
    connection.execute_batch(if schema.is_durable {
        "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
    } else {
        "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 16777216"
    })?;
    Ok(connection)
}

fn migrate(mut connection: Connection, schema: &Schema) -> Result<Connection, Box<dyn Error>> {
    if connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize
        == schema.migrations.len()
    {
        return Ok(connection);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version: u32 = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    for (version, migration) in schema.after(version)? {
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
    }
    transaction.commit()?;
    Ok(connection)
}

fn bind(
    statement: &mut rusqlite::Statement,
    place: impl rusqlite::BindIndex,
    param: &Value,
) -> rusqlite::Result<()> {
    match param.as_i64() {
        Some(whole) => statement.raw_bind_parameter(place, whole),
        None => statement.raw_bind_parameter(place, param.as_str()),
    }
}

fn run_all(connection: &mut Connection, statements: &[Repeated]) -> rusqlite::Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (sql, rows) in statements {
        let mut statement = transaction.prepare_cached(sql)?;
        for row in *rows {
            row.iter().enumerate().try_for_each(|(index, param)| bind(&mut statement, index + 1, param))?;
            statement.raw_execute()?;
        }
    }
    transaction.commit()
}

fn run(connection: &Connection, sql: &str, params: &[Value]) -> rusqlite::Result<Vec<Value>> {
    let mut statement = connection.prepare_cached(sql)?;
    for (number, param) in (1..).zip(params) {
        bind(&mut statement, &*format!("${number}"), param)?;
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

    async fn batch(&self, statements: &[Repeated<'_>]) -> Result<(), String> {
        run_all(&mut *self.0.lock().await, statements).map_err(|error| error.to_string())
    }

    async fn size_of_spans(&self) -> Result<u64, String> {
        let sql = "SELECT (page_count - freelist_count) * page_size AS size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.query(sql, Vec::new()).await?.first().and_then(|row| row["size"].as_u64()).unwrap_or(0))
    }
}
