//! The store's database in PostgreSQL.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::database::{Database, Repeated, Schema};

type Failure = Box<dyn Error + Send + Sync>;

const CONNECTIONS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A server that has gone without a word would otherwise hold a call for many minutes.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(15);

/// How to reach the server.
#[derive(Clone)]
pub(crate) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Server {
    pub(super) fn new(url: &str, ca_file: Option<&std::path::Path>) -> Result<Self, String> {
        let open = || -> Result<_, Failure> {
            let mut config: Config = url.replace("sslmode=verify-full", "sslmode=require").parse()?;
            config
                .application_name("skillcell")
                .connect_timeout(CONNECT_TIMEOUT)
                .keepalives_idle(STATEMENT_TIMEOUT);
            let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
            let builder = rustls::ClientConfig::builder_with_provider(provider.clone())
                .with_safe_default_protocol_versions()?;
            let builder = if config.get_ssl_mode() == SslMode::Disable {
                builder.with_root_certificates(rustls::RootCertStore::empty())
            } else {
                let roots = ca_file
                    .map(CertificateDer::pem_file_iter)
                    .transpose()?
                    .into_iter()
                    .flatten()
                    .collect::<Result<Vec<_>, _>>()?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(
                    rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider)?,
                ))
            };
            Ok(Self { config, tls: MakeRustlsConnect::new(builder.with_no_client_auth()) })
        };
        open().map_err(describe)
    }

    /// Wakes `changes` on each notice, for as long as the task lives.
    async fn listen(self, changes: Arc<Notify>) {
        loop {
            if let Ok((client, mut connection)) = self.config.connect(self.tls.clone()).await {
                let hear = async {
                    while let Some(Ok(message)) =
                        std::future::poll_fn(|context| connection.poll_message(context)).await
                    {
                        if let AsyncMessage::Notification(_) = message {
                            changes.notify_waiters();
                        }
                    }
                };
                let _ = tokio::join!(hear, client.batch_execute("LISTEN skillcell"));
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

pub(super) struct Postgres {
    server: Server,
    pool: Pool,
    changes: Arc<Notify>,
    listener: std::sync::OnceLock<AbortOnDropHandle<()>>,
}

fn describe(error: Failure) -> String {
    let reason = crate::root_cause(&*error);
    let advice = if reason.contains("certificate") {
        "; name its CA in `network.ca_file`, or add `sslmode=disable` to the URL"
    } else {
        ""
    };
    format!("PostgreSQL: {reason}{advice}")
}

/// Every parameter is a whole number or a text, which can't hold a NUL.
fn typed(params: &[Value]) -> (Vec<Type>, Vec<Box<dyn ToSql + Send + Sync>>) {
    let one = |param: &Value| match param.as_i64() {
        Some(whole) => (Type::INT8, Box::new(whole) as Box<dyn ToSql + Send + Sync>),
        None => (Type::TEXT, Box::new(param.as_str().map(|text| text.replace('\0', "\u{fffd}"))) as _),
    };
    params.iter().map(one).unzip()
}

fn object(row: &Row) -> Result<Value, tokio_postgres::Error> {
    let cell = |(index, column): (usize, &tokio_postgres::Column)| {
        let value = match *column.type_() {
            Type::INT8 => Value::from(row.try_get::<_, Option<i64>>(index)?),
            Type::INT4 => row.try_get::<_, Option<i32>>(index)?.into(),
            _ => row.try_get::<_, Option<String>>(index)?.into(),
        };
        Ok((column.name().to_owned(), value))
    };
    row.columns().iter().enumerate().map(cell).collect()
}

async fn run(
    client: &impl deadpool_postgres::GenericClient,
    sql: &str,
    params: &[Value],
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let (types, values) = typed(params);
    let statement = client.prepare_typed_cached(sql, &types).await?;
    client
        .query(&statement, &Vec::from_iter(values.iter().map(|value| &**value as &(dyn ToSql + Sync))))
        .await
}

impl Postgres {
    pub(super) async fn open(server: &Server, schema: &Schema) -> Result<Self, String> {
        let open = async {
            let manager = Manager::new(server.config.clone(), server.tls.clone());
            let pool = Pool::builder(manager)
                .max_size(CONNECTIONS)
                .runtime(Runtime::Tokio1)
                .create_timeout(Some(CONNECT_TIMEOUT))
                .build()?;
            let mut client = pool.get().await?;
            let transaction = client.transaction().await?;
            // Replicas that start together take turns.
            let setup = "SET LOCAL client_min_messages = warning; SELECT pg_advisory_xact_lock(hashtext('skillcell'));
                CREATE TABLE IF NOT EXISTS formats (name TEXT PRIMARY KEY, version BIGINT NOT NULL)";
            transaction.batch_execute(setup).await?;
            let found =
                transaction.query_opt("SELECT version FROM formats WHERE name = $1", &[&schema.name]).await?;
            for (version, migration) in schema.after(found.map_or(0, |row| row.get::<_, i64>(0) as u32))? {
                transaction.batch_execute(migration).await?;
                let sql = "INSERT INTO formats (name, version) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET version = $2";
                transaction.execute(sql, &[&schema.name, &i64::from(version)]).await?;
            }
            transaction.commit().await?;
            Ok(Self { server: server.clone(), pool, changes: Arc::default(), listener: Default::default() })
        };
        open.await.map_err(describe)
    }

    /// A connection that has let a statement time out is not used again.
    async fn with_client<T>(
        &self,
        work: impl AsyncFnOnce(&mut deadpool_postgres::Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, String> {
        let deadline = tokio::time::Instant::now() + STATEMENT_TIMEOUT;
        let late = || describe("it did not answer in time".into());
        let mut client = tokio::time::timeout_at(deadline, self.pool.get())
            .await
            .map_err(|_| late())?
            .map_err(|error| describe(error.into()))?;
        let Ok(done) = tokio::time::timeout_at(deadline, work(&mut client)).await else {
            drop(deadpool_postgres::Client::take(client));
            return Err(late());
        };
        done.map_err(|error| describe(error.into()))
    }
}

#[async_trait::async_trait]
impl Database for Postgres {
    async fn query(&self, sql: &'static str, params: Vec<Value>) -> Result<Vec<Value>, String> {
        self.with_client(async move |client| run(client, sql, &params).await?.iter().map(object).collect())
            .await
    }

    async fn batch(&self, statements: &[Repeated<'_>]) -> Result<(), String> {
        let all = Vec::from_iter(
            statements.iter().flat_map(|(sql, rows)| rows.iter().map(|row| (sql.to_string(), row.clone()))),
        );
        let work = async move |client: &mut deadpool_postgres::Client| {
            let transaction = client.transaction().await?;
            // The first of each statement prepares it, and the rest are sent without waiting for answers.
            for same in all.chunk_by(|a, b| a.0 == b.0) {
                run(&transaction, &same[0].0, &same[0].1).await?;
                let mut rest = Vec::new();
                for (sql, row) in &same[1..] {
                    rest.push(run(&transaction, sql, row));
                }
                futures_util::future::try_join_all(rest).await?;
            }
            transaction.commit().await
        };
        self.with_client(work).await
    }

    /// The table's own size would not shrink until it is vacuumed.
    async fn size_of_spans(&self) -> Result<u64, String> {
        // A large table is judged by a sample of its pages.
        let sql = "WITH share AS (SELECT least(100, 100 * 50e6 / greatest(pg_relation_size('spans'), 1)) AS percent)
            SELECT CAST(sum(pg_column_size(span) + coalesce(pg_column_size(payload), 0) + 250) * 100 / (SELECT percent FROM share) AS BIGINT) AS size
            FROM spans TABLESAMPLE SYSTEM ((SELECT percent FROM share))";
        Ok(self.query(sql, Vec::new()).await?.first().and_then(|row| row["size"].as_u64()).unwrap_or(0))
    }

    async fn uptime_ms(&self) -> Option<i64> {
        let sql =
            "SELECT CAST(extract(epoch FROM now() - pg_postmaster_start_time()) * 1000 AS BIGINT) AS uptime";
        self.query(sql, Vec::new()).await.ok()?.first()?["uptime"].as_i64()
    }

    async fn announce(&self) {
        // Whoever misses it finds out by asking.
        let _ = self.query("NOTIFY skillcell", Vec::new()).await;
    }

    async fn changed(&self) {
        self.listener.get_or_init(|| {
            AbortOnDropHandle::new(tokio::spawn(self.server.clone().listen(self.changes.clone())))
        });
        self.changes.notified().await;
    }
}
