//! What has to outlive a process: jobs, approvals, idempotency keys and locks.
//!
//! Every change is one SQL statement that tests and sets at once, in the dialect that SQLite and
//! PostgreSQL share, so any number of processes can use one database with no locks of their own.
//! What a process holds is its own only while its row in `runners` stays fresh.

mod database;
mod holds;
mod jobs;
mod locks;
#[cfg(feature = "postgres")]
mod postgres;
mod rollouts;
mod runs;
mod sqlite;
mod steps;
mod traces;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub(crate) use database::Location;
use database::{Database, Schema};
pub(crate) use holds::Hold;
pub use jobs::JobState;
pub(crate) use jobs::{APPROVAL_MS, Row, StoredCall};
pub(crate) use locks::SharedLock;
pub use runs::{Runs, StoredRun};
pub(crate) use steps::{Ledger, StepState};
pub use traces::{Bucket, SpanFilter};
pub(crate) use traces::{SpanRows, Traces};

use crate::{Error, new_secret_id};

/// How soon another process's approval or cancellation is noticed.
pub(crate) const POLL: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(1);
const CLEANING_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_FOLLOWERS: usize = 256;
/// A runner that has been silent for this long is taken for dead.
const LEASE_MS: i64 = 5000;

const SCHEMA: Schema = Schema {
    name: "skillcell",
    migrations: &[
        include_str!("migrations/1.sql"),
        include_str!("migrations/2.sql"),
        include_str!("migrations/3.sql"),
    ],
    is_durable: true,
};

pub(crate) struct Store {
    database: Arc<dyn Database>,
    /// How long a failure of the database may take to pass by itself.
    patience: Duration,
    /// This process's id.
    runner: String,
    /// How this host was set up.
    setup: String,
    is_worker: AtomicBool,
    /// When its heartbeat last got through, and until when it takes no other process for dead.
    health: Mutex<(i64, i64)>,
    /// Bounds the repeated calls that are waiting for a first one's result.
    pub(crate) followers: tokio::sync::Semaphore,
    /// The jobs that this process is running.
    running: Mutex<HashMap<String, CancellationToken>>,
    /// Those, and the ones that it is about to take or whose results it is storing.
    held: Mutex<HashSet<String>>,
    /// Jobs whose callers were told that they were not stored, although they may have been.
    refused: Mutex<VecDeque<String>>,
}

pub(crate) fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn failure(reason: impl std::fmt::Display) -> Error {
    Error::internal(format_args!("the database failed: {reason}"))
}

impl Store {
    pub(crate) async fn open(location: &Location, setup: String) -> Result<Arc<Self>, Error> {
        let database = location.open(&SCHEMA).await.map_err(failure)?;
        let doubt_until = database.uptime_ms().await.map_or(0, |uptime| now_ms() - uptime + LEASE_MS);
        let store = Arc::new(Self {
            database,
            patience: location.patience(),
            runner: new_secret_id(),
            setup,
            is_worker: false.into(),
            health: (now_ms(), doubt_until).into(),
            followers: tokio::sync::Semaphore::new(MAX_FOLLOWERS),
            running: Mutex::default(),
            held: Mutex::default(),
            refused: Mutex::default(),
        });
        store.beat().await?;
        store.delete_expired().await?;
        tokio::spawn(Self::stay_alive(Arc::downgrade(&store)));
        Ok(store)
    }

    async fn query<T: DeserializeOwned>(&self, sql: &'static str, params: Value) -> Result<Vec<T>, Error> {
        let Value::Array(params) = params else { return Err(failure("parameters must be a list")) };
        let rows = self.database.query(sql, params).await.map_err(|reason| match self.patience {
            Duration::ZERO => failure(reason),
            _ => Error::overloaded(failure(reason).message),
        })?;
        rows.into_iter().map(|row| serde_json::from_value(row).map_err(failure)).collect()
    }

    /// Whether the statement returned a row.
    async fn execute(&self, sql: &'static str, params: Value) -> Result<bool, Error> {
        Ok(!self.query::<serde::de::IgnoredAny>(sql, params).await?.is_empty())
    }

    /// For a statement that is safe to repeat, and without which a job can't go on: it waits out a restart of the database.
    async fn persist<T: DeserializeOwned>(&self, sql: &'static str, params: Value) -> Result<Vec<T>, Error> {
        let end = tokio::time::Instant::now() + self.patience;
        loop {
            match self.query(sql, params.clone()).await {
                Err(_) if tokio::time::Instant::now() < end => tokio::time::sleep(POLL * 2).await,
                outcome => return outcome,
            }
        }
    }

    /// For recording what has already happened: if the statement fails, it is tried again until it works.
    async fn insist(self: &Arc<Self>, sql: &'static str, params: Value, hold: Option<Hold>) {
        let Err(error) = self.execute(sql, params.clone()).await else { return };
        tracing::error!("{error}; trying again until it works");
        let store = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(store) = store.upgrade()
                && store.execute(sql, params.clone()).await.is_err()
            {
                tokio::time::sleep(HEARTBEAT).await;
            }
            drop(hold);
        });
    }

    pub(crate) async fn ping(&self) -> Result<(), Error> {
        self.execute("SELECT id FROM runners LIMIT 1", json!([])).await.map(drop)
    }

    async fn beat(&self) -> Result<(), Error> {
        let sql = "INSERT INTO runners (id, setup, is_worker, alive_until) VALUES ($1, $2, $3, $4)
            ON CONFLICT (id) DO UPDATE SET is_worker = $3, alive_until = $4";
        self.execute(
            sql,
            json!([self.runner, self.setup, i64::from(self.is_worker.load(Relaxed)), now_ms() + LEASE_MS]),
        )
        .await?;
        let ((last, doubt_until), now) = (&mut *self.health.lock(), now_ms());
        *doubt_until =
            if now - std::mem::replace(last, now) > LEASE_MS / 2 { now + LEASE_MS } else { *doubt_until };
        Ok(())
    }

    /// A runner whose lease ends before this time is dead. While this process can't reach the database, and for a
    /// while after, others may have had the same trouble, so then only those that have retired count.
    fn dead_before(&self) -> i64 {
        let ((last, doubt_until), now) = (*self.health.lock(), now_ms());
        if now - last > LEASE_MS / 2 || now < doubt_until { 0 } else { now }
    }

    /// Waits for `time`, or less if another process announces a change.
    pub(crate) async fn pause(&self, time: Duration) {
        let _ = tokio::time::timeout(time, self.database.changed()).await;
    }

    async fn stay_alive(store: Weak<Self>) {
        let mut last_beat = tokio::time::Instant::now();
        let (mut last_cleaning, mut is_failing) = (last_beat, false);
        loop {
            tokio::time::sleep(POLL).await;
            let Some(store) = store.upgrade() else { return };
            let mut round = store.notice_cancellations().await;
            if last_beat.elapsed() >= HEARTBEAT {
                last_beat = tokio::time::Instant::now();
                round = round.and(store.beat().await).and(store.adopt_strays().await);
            }
            if last_cleaning.elapsed() >= CLEANING_INTERVAL {
                last_cleaning = tokio::time::Instant::now();
                round = round.and(store.delete_expired().await);
            }
            // An outage is reported once.
            round.as_ref().err().filter(|_| !is_failing).inspect(|error| tracing::warn!("{error}"));
            is_failing = round.is_err() || is_failing && store.dead_before() == 0;
        }
    }

    /// Tells other processes whether this one takes approved jobs.
    pub(crate) async fn set_worker(&self, is_worker: bool) -> Result<(), Error> {
        self.is_worker.store(is_worker, Relaxed);
        self.beat().await
    }

    /// Whether a live process takes the jobs of hosts that are set up in this way.
    pub(crate) async fn has_worker(&self, setup: &str) -> Result<bool, Error> {
        let sql = "SELECT id FROM runners WHERE setup = $1 AND is_worker = 1 AND alive_until > $2";
        self.execute(sql, json!([setup, now_ms()])).await
    }

    /// The same, apart from this process.
    pub(crate) async fn has_other_worker(&self) -> Result<bool, Error> {
        let sql =
            "SELECT id FROM runners WHERE setup = $1 AND is_worker = 1 AND alive_until > $2 AND id <> $3";
        self.execute(sql, json!([self.setup, now_ms(), self.runner])).await
    }

    /// Gives up whatever this process still holds, without others having to wait out its lease.
    pub(crate) async fn retire(&self) -> Result<(), Error> {
        self.is_worker.store(false, Relaxed);
        self.execute("DELETE FROM runners WHERE id = $1", json!([self.runner])).await.map(drop)
    }
}
