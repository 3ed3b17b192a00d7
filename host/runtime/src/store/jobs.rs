//! The `jobs` table. A job moves `waiting → queued → running → done`, and each move has one winner.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Store, now_ms};
use crate::{CallResult, Caller, Context, Error};

const DAY_MS: i64 = 24 * 3600 * 1000;
pub(crate) const APPROVAL_MS: i64 = DAY_MS;
/// How long a result, and so its idempotency key, is kept.
pub(super) const RETENTION_MS: i64 = 7 * DAY_MS;
/// Nobody reviews more than this, and each holds its input.
pub(crate) const MAX_WAITING_PER_CALLER: i64 = 1000;

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JobState {
    /// It needs approval.
    Waiting,
    /// It is approved, and a worker will take it.
    Queued,
    /// A process is running it.
    Running,
    /// It has its result.
    Done,
}

/// What it takes to make the call again.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredCall {
    pub(crate) input: Value,
    pub(crate) context: Option<Arc<Context>>,
    pub(crate) caller: Caller,
    /// Whether the caller is one of the config's tokens.
    pub(crate) has_token: bool,
    /// Why it counts as writing.
    pub(crate) writes: Vec<String>,
    /// The plan, and whether the job's skill is the planner that wrote it.
    #[serde(default)]
    pub(crate) plan: Option<(Value, bool)>,
    /// The span under which it was made.
    #[serde(default)]
    pub(crate) parent_span: Option<u64>,
    /// The names and versions that it can reach.
    #[serde(default)]
    pub(crate) pins: Option<Vec<(String, String)>>,
    /// Whether to run it again would be to repeat a write, as it has no steps and is not idempotent.
    #[serde(default)]
    pub(crate) is_one_write: bool,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Row {
    pub(crate) id: String,
    pub(crate) owner: String,
    pub(crate) skill: String,
    pub(crate) version: String,
    pub(crate) digest: String,
    pub(crate) call_hash: String,
    pub(crate) call: Option<String>,
    pub(crate) setup: String,
    pub(crate) trace_id: String,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) state: JobState,
    pub(crate) repeatable: i64,
    pub(crate) runs: i64,
    pub(crate) cancelled: i64,
    pub(crate) result: Option<String>,
    pub(crate) callback: Option<String>,
    pub(crate) callback_tries: i64,
    pub(crate) created_at: i64,
    pub(crate) expires_at: i64,
}

impl Store {
    async fn one(&self, sql: &'static str, params: Value) -> Result<Option<Row>, Error> {
        Ok(self.query(sql, params).await?.pop())
    }

    /// Adds a job that is `waiting`, or `running` here. Returns the earlier job that stands for it,
    /// if there is one: with the same idempotency key, or waiting for the same approval.
    pub(crate) async fn insert(&self, job: &Row) -> Result<Option<Row>, Error> {
        let insert = "INSERT INTO jobs (id, owner, skill, version, digest, call_hash, call, setup, trace_id, idempotency_key,
                state, repeatable, runner, runs, callback, created_at, expires_at)
            SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17
            WHERE $11 <> 'waiting' OR (SELECT count(*) FROM jobs WHERE state = 'waiting' AND owner = $2) < $18
            ON CONFLICT DO NOTHING RETURNING id";
        let by_key = "SELECT * FROM jobs WHERE owner = $1 AND idempotency_key = $2";
        let runner = (job.state == JobState::Running).then_some(&self.runner);
        // The earlier job may move on between the two statements.
        for _ in 0..3 {
            let params = json!([
                job.id,
                job.owner,
                job.skill,
                job.version,
                job.digest,
                job.call_hash,
                job.call,
                job.setup,
                job.trace_id,
                job.idempotency_key,
                job.state,
                job.repeatable,
                runner,
                job.runs,
                job.callback,
                job.created_at,
                job.expires_at,
                MAX_WAITING_PER_CALLER
            ]);
            // With a key, the caller's next try finds the job, so it has to run after all.
            let inserted = self.execute(insert, params).await;
            if inserted.inspect_err(|_| {
                if job.idempotency_key.is_none() {
                    self.refuse(&job.id)
                }
            })? {
                return Ok(None);
            }
            let earlier = match &job.idempotency_key {
                Some(key) => self.one(by_key, json!([job.owner, key])).await?,
                None => self.waiting_twin(job).await?,
            };
            if earlier.is_some() {
                return Ok(earlier);
            }
        }
        Err(Error::overloaded(format_args!(
            "{MAX_WAITING_PER_CALLER} calls of this caller are already waiting for approval"
        )))
    }

    pub(crate) async fn job(&self, id: &str) -> Result<Option<Row>, Error> {
        self.one("SELECT * FROM jobs WHERE id = $1", json!([id])).await
    }

    /// Unfinished jobs first, then the newest.
    pub(crate) async fn jobs(&self, owner: Option<&str>, limit: u32) -> Result<Vec<Row>, Error> {
        let sql = "SELECT * FROM jobs WHERE id IN (SELECT id FROM jobs WHERE $1 IS NULL OR owner = $1
            ORDER BY state = 'done', created_at DESC LIMIT $2) ORDER BY state = 'done', created_at DESC";
        self.query(sql, json!([owner, limit])).await
    }

    pub(crate) async fn approve(&self, id: &str) -> Result<bool, Error> {
        let sql = "UPDATE jobs SET state = 'queued', expires_at = $3 WHERE id = $1 AND state = 'waiting' AND expires_at > $2 RETURNING id";
        let is_approved = self.execute(sql, json!([id, now_ms(), now_ms() + APPROVAL_MS])).await?;
        self.database.announce().await;
        Ok(is_approved)
    }

    pub(crate) async fn queued(&self) -> Result<Vec<Row>, Error> {
        self.query(
            "SELECT * FROM jobs WHERE state = 'queued' AND setup = $1 ORDER BY created_at LIMIT 64",
            json!([self.setup]),
        )
        .await
    }

    /// Takes a queued job for this process.
    pub(crate) async fn claim(&self, id: &str) -> Result<Option<Row>, Error> {
        let sql = "UPDATE jobs SET state = 'running', runner = $2, runs = runs + 1 WHERE id = $1 AND state = 'queued' RETURNING *";
        self.one(sql, json!([id, self.runner])).await
    }

    /// Ends a job that no live process is running, if it still stands as `job` says.
    pub(crate) async fn close(&self, job: &Row, result: &CallResult) -> Result<bool, Error> {
        let sql = "UPDATE jobs SET state = 'done', result = $4, expires_at = $6,
              call = CASE WHEN state = 'running' AND repeatable = 1 OR EXISTS (SELECT 1 FROM steps WHERE job_id = $1) THEN call END,
                callback_at = CASE WHEN callback IS NULL THEN NULL ELSE $5 END
            WHERE id = $1 AND state = $2 AND runs = $3 RETURNING id";
        self.execute(
            sql,
            json!([
                job.id,
                job.state,
                job.runs,
                json!(result).to_string(),
                now_ms(),
                now_ms() + RETENTION_MS
            ]),
        )
        .await
    }

    /// Stores the result of a job that this process ran. It also replaces an "outcome unknown" that
    /// another process wrote while this one was merely slow.
    /// One that failed keeps its input if it has steps to go on from.
    pub(crate) async fn finish(self: &Arc<Self>, id: &str, result: &CallResult, hold: super::Hold) {
        let sql = "UPDATE jobs SET state = 'done', result = $3, expires_at = $5,
              call = CASE WHEN $6 = 0 AND EXISTS (SELECT 1 FROM steps WHERE job_id = $1) THEN call END,
              callback_at = CASE WHEN callback IS NULL THEN NULL ELSE $4 END
            WHERE id = $1 AND runner = $2";
        let succeeded = result.error.is_none();
        self.insist(
            sql,
            json!([
                id,
                self.runner,
                json!(result).to_string(),
                now_ms(),
                now_ms() + RETENTION_MS,
                i64::from(succeeded)
            ]),
            Some(hold),
        )
        .await;
        if succeeded {
            let sql = "DELETE FROM steps WHERE job_id = $1 AND EXISTS (SELECT 1 FROM jobs WHERE id = $1 AND call IS NULL)";
            // What this leaves is deleted within the hour.
            let _ = self.execute(sql, json!([id])).await;
        }
    }

    /// The job that waits for approval of the same call as `job`.
    pub(crate) async fn waiting_twin(&self, job: &Row) -> Result<Option<Row>, Error> {
        let sql = "SELECT * FROM jobs
            WHERE owner = $1 AND digest = $2 AND call_hash = $3 AND state = 'waiting' AND idempotency_key IS NULL";
        self.one(sql, json!([job.owner, job.digest, job.call_hash])).await
    }

    pub(crate) async fn release_key(self: &Arc<Self>, id: &str) {
        self.insist("UPDATE jobs SET idempotency_key = NULL WHERE id = $1", json!([id]), None).await;
    }

    /// Jobs that have waited too long, and jobs whose runner has died.
    pub(crate) async fn stranded(&self) -> Result<Vec<Row>, Error> {
        let sql = "SELECT * FROM jobs WHERE state IN ('waiting', 'queued') AND expires_at <= $1 UNION ALL
            SELECT * FROM jobs WHERE state = 'running' AND runner <> $2 AND runner NOT IN (SELECT id FROM runners WHERE alive_until > $3)";
        self.query(sql, json!([now_ms(), self.runner, self.dead_before()])).await
    }

    pub(crate) async fn requeue(&self, job: &Row) -> Result<(), Error> {
        let sql = "UPDATE jobs SET state = 'queued', expires_at = $3 WHERE id = $1 AND state = 'running' AND runs = $2";
        self.execute(sql, json!([job.id, job.runs, now_ms() + APPROVAL_MS])).await.map(drop)
    }

    pub(super) async fn delete_expired(&self) -> Result<(), Error> {
        self.execute("DELETE FROM jobs WHERE state = 'done' AND expires_at <= $1", json!([now_ms()])).await?;
        self.execute("DELETE FROM runs WHERE expires_at <= $1", json!([now_ms()])).await?;
        self.execute(
            "DELETE FROM steps WHERE job_id NOT IN (SELECT id FROM jobs WHERE call IS NOT NULL)",
            json!([]),
        )
        .await?;
        self.execute("DELETE FROM runners WHERE alive_until < $1", json!([now_ms() - DAY_MS])).await.map(drop)
    }

    /// Takes the callbacks that are due, and sets when each is tried again: after 5 s, 20 s, 45 s…
    pub(crate) async fn claim_callbacks(&self) -> Result<Vec<Row>, Error> {
        let sql = "UPDATE jobs SET callback_tries = callback_tries + 1, callback_at = $1 + 5000 * (callback_tries + 1) * (callback_tries + 1)
            WHERE callback_at <= $1 AND id IN (SELECT id FROM jobs WHERE callback_at <= $1 AND setup = $2 LIMIT 16) RETURNING *";
        // An update takes the write lock even when it changes nothing.
        if !self.execute("SELECT id FROM jobs WHERE callback_at <= $1 LIMIT 1", json!([now_ms()])).await? {
            return Ok(Vec::new());
        }
        self.query(sql, json!([now_ms(), self.setup])).await
    }

    pub(crate) async fn end_callback(&self, id: &str) -> Result<(), Error> {
        self.execute("UPDATE jobs SET callback_at = NULL WHERE id = $1", json!([id])).await.map(drop)
    }

    /// Lets [`Self::cancel`], in any process, reach a job that runs here; `None` once it has ended.
    pub(crate) fn track(&self, id: &str, cancel: Option<CancellationToken>) {
        match cancel {
            Some(cancel) => self.running.lock().insert(id.into(), cancel),
            None => self.running.lock().remove(id),
        };
    }

    pub(crate) async fn cancel(&self, id: &str) -> Result<(), Error> {
        self.execute("UPDATE jobs SET cancelled = 1 WHERE id = $1 AND state <> 'done'", json!([id])).await?;
        self.notice_cancellations().await
    }

    pub(super) async fn notice_cancellations(&self) -> Result<(), Error> {
        if self.running.lock().is_empty() {
            return Ok(());
        }
        let sql = "SELECT id FROM jobs WHERE state = 'running' AND runner = $1 AND cancelled = 1";
        for row in self.query::<Value>(sql, json!([self.runner])).await? {
            self.running.lock().get(row["id"].as_str().unwrap_or_default()).inspect(|cancel| cancel.cancel());
        }
        Ok(())
    }
}
