//! The `steps` table: how far a job has come, so that it can go on in another process.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Row, Store};
use crate::{Error, new_secret_id};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum StepState {
    /// A write that may be made again has begun.
    Started,
    /// One that may not has begun, or has ended without saying whether it took effect.
    Unsure,
    Done,
    /// It had no effect.
    Failed,
    /// A checkpoint, a plan, or the failure that is being undone.
    Note,
}

#[derive(Deserialize)]
struct StepRow {
    path: String,
    state: StepState,
    value: String,
}

/// One job's steps, as one run of it sees them.
pub(crate) struct Ledger {
    store: Arc<Store>,
    pub(crate) job: String,
    /// What earlier runs left.
    earlier: HashMap<String, (StepState, Value)>,
    is_lost: AtomicBool,
}

impl Store {
    pub(crate) fn new_ledger(self: &Arc<Self>, job: &Row) -> Ledger {
        Ledger { store: self.clone(), job: job.id.clone(), earlier: HashMap::new(), is_lost: false.into() }
    }

    pub(crate) async fn ledger(self: &Arc<Self>, job: &Row) -> Result<Ledger, Error> {
        let rows = self
            .persist::<StepRow>("SELECT path, state, value FROM steps WHERE job_id = $1", json!([job.id]))
            .await?;
        let entry = |row: StepRow| Ok((row.path, (row.state, row.value.parse().map_err(Error::internal)?)));
        Ok(Ledger {
            earlier: rows.into_iter().map(entry).collect::<Result<_, Error>>()?,
            ..self.new_ledger(job)
        })
    }

    /// Clears the way for a job that has ended to go on. `unsure` is what its steps in doubt become.
    pub(crate) async fn reopen(&self, job: &Row, unsure: Option<(StepState, Value)>) -> Result<(), Error> {
        const IF_ENDED: &str =
            "UPDATE steps SET state = $2, value = $3 WHERE job_id = $1 AND state = 'unsure'
            AND EXISTS (SELECT 1 FROM jobs WHERE id = $1 AND state = 'done')";
        if let Some((state, value)) = unsure {
            self.execute(IF_ENDED, json!([job.id, state, value.to_string()])).await?;
        }
        let sql = "DELETE FROM steps WHERE job_id = $1 AND state = 'failed' AND EXISTS (SELECT 1 FROM jobs WHERE id = $1 AND state = 'done')";
        self.execute(sql, json!([job.id])).await?;
        let sql = "UPDATE jobs SET state = 'queued', runs = 0, cancelled = 0, callback_at = NULL, callback_tries = 0
            WHERE id = $1 AND state = 'done' AND call IS NOT NULL";
        self.execute(sql, json!([job.id])).await.map(drop)
    }
}

impl Ledger {
    pub(crate) fn earlier(&self, path: &str) -> Option<&(StepState, Value)> {
        self.earlier.get(path)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.earlier.is_empty()
    }

    pub(crate) fn in_doubt(&self) -> impl Iterator<Item = &str> {
        self.earlier
            .iter()
            .filter(|(_, (state, _))| *state == StepState::Unsure)
            .map(|(path, _)| path.trim_start_matches('/'))
    }

    /// Whether another process has taken the job over, believing this one dead.
    pub(crate) fn is_lost(&self) -> bool {
        self.is_lost.load(Relaxed)
    }

    /// Records that a write is about to start. Of two processes that both try, at most one succeeds.
    pub(crate) async fn begin(&self, path: &str, state: StepState) -> Result<(), Error> {
        // The token lets a statement be sent again whose answer was lost.
        let sql = "INSERT INTO steps (job_id, path, state, value) SELECT $1, $2, $3, $4
            WHERE EXISTS (SELECT 1 FROM jobs WHERE id = $1 AND state = 'running' AND runner = $5)
            ON CONFLICT (job_id, path) DO UPDATE SET value = $4 WHERE steps.value = $4 OR steps.state = 'started' RETURNING path";
        let params = json!([self.job, path, state, json!(new_secret_id()).to_string(), self.store.runner]);
        if self.store.persist::<Value>(sql, params).await?.is_empty() {
            self.is_lost.store(true, Relaxed);
            return Err(Error::new(crate::code::OUTCOME_UNKNOWN, "another process has taken this job over"));
        }
        Ok(())
    }

    pub(crate) async fn put(&self, path: &str, state: StepState, value: &Value) -> Result<(), Error> {
        // A process that has lost the job may still tell how a write of its own ended.
        let sql = "INSERT INTO steps (job_id, path, state, value) SELECT $1, $2, $3, $4
            WHERE EXISTS (SELECT 1 FROM jobs WHERE id = $1 AND state = 'running' AND runner = $5)
              OR EXISTS (SELECT 1 FROM steps WHERE job_id = $1 AND path = $2 AND state = 'unsure')
            ON CONFLICT (job_id, path) DO UPDATE SET state = $3, value = $4";
        self.store
            .persist::<Value>(sql, json!([self.job, path, state, value.to_string(), self.store.runner]))
            .await
            .map(drop)
    }
}
