//! The `runs` table: agent runs that wait for an approval, and the results of those that did.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::jobs::RETENTION_MS;
use super::now_ms;
use crate::{Caller, Context, Error, Host, Request};

#[derive(Serialize, Deserialize)]
struct Parked {
    caller: Caller,
    has_token: bool,
    context: Option<Arc<Context>>,
    state: Value,
}

/// A stored run. The host does not look inside its state or its result.
#[derive(Clone, Debug, Deserialize)]
pub struct StoredRun {
    /// Its id.
    pub id: String,
    /// The caller's name.
    pub owner: String,
    /// The [label](crate::Builder::label) of the host that made it.
    #[serde(rename = "setup")]
    pub label: String,
    /// The job that it waits for.
    pub job_id: Option<String>,
    /// Its last result, as JSON.
    pub result: String,
    /// 1 if its process died after it had gone on.
    #[serde(default)]
    pub is_lost: i64,
    state: Option<String>,
}

/// Keeps agent runs across restarts. A run is held by one process at a time.
pub struct Runs<'a>(&'a Host);

impl Host {
    /// The stored agent runs.
    pub fn runs(&self) -> Runs<'_> {
        Runs(self)
    }
}

impl Runs<'_> {
    /// Stores a run that waits for `job_id`. This process holds it until [`Self::release`], or until it dies.
    pub async fn park(
        &self,
        id: &str,
        job_id: &str,
        template: &Request,
        state: Value,
        result: Value,
    ) -> Result<(), Error> {
        let (store, caller) = (self.0.0.store().await?, template.caller.clone());
        let has_token = self.0.catalog().config().tokens.contains_key(&caller.name);
        let parked = json!(Parked { caller, has_token, context: template.context.clone(), state });
        let sql = "INSERT INTO runs (id, owner, setup, job_id, state, runner, result, expires_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (id) DO UPDATE SET job_id = $4, state = $5, runner = $6, result = $7, expires_at = $8";
        let (parked, result, expires) = (parked.to_string(), result.to_string(), now_ms() + RETENTION_MS);
        let params =
            json!([id, template.caller.name, store.setup, job_id, parked, store.runner, result, expires]);
        store.execute(sql, params).await.map(drop)
    }

    /// Marks a held run as gone on, so that no other process takes it from its stored state.
    pub async fn proceed(&self, id: &str, result: Value) -> Result<(), Error> {
        let store = self.0.0.store().await?;
        let sql = "UPDATE runs SET job_id = NULL, state = NULL, result = $3 WHERE id = $1 AND runner = $2 RETURNING id";
        let is_ours = store.execute(sql, json!([id, store.runner, result.to_string()])).await?;
        is_ours.then_some(()).ok_or_else(|| Error::internal("another process has taken this run over"))
    }

    /// Lets go of a held run, with its result so far.
    pub async fn release(&self, id: &str, result: Value) -> Result<(), Error> {
        let store = self.0.0.store().await?;
        let sql = "UPDATE runs SET runner = NULL, result = $3 WHERE id = $1 AND runner = $2";
        store.insist(sql, json!([id, store.runner, result.to_string()]), None).await;
        Ok(())
    }

    /// The run with this id, or the one that waits for the job with this id.
    pub async fn find(&self, id: &str) -> Result<Option<StoredRun>, Error> {
        let sql = "SELECT *, CASE WHEN job_id IS NULL AND runner IS NOT NULL
              AND runner NOT IN (SELECT id FROM runners WHERE alive_until > $2) THEN 1 ELSE 0 END AS is_lost
            FROM runs WHERE id = $1 OR job_id = $1";
        let store = self.0.0.store().await?;
        Ok(store.query(sql, json!([id, store.dead_before()])).await?.pop())
    }

    /// The ids of this host's runs whose jobs have ended, and that nobody holds.
    pub async fn ready(&self) -> Result<Vec<String>, Error> {
        let sql = "SELECT runs.id FROM runs JOIN jobs ON jobs.id = runs.job_id
            WHERE runs.job_id IS NOT NULL AND jobs.state = 'done' AND runs.setup = $1
              AND (runs.runner IS NULL OR runs.runner NOT IN (SELECT id FROM runners WHERE alive_until > $2))";
        let store = self.0.0.store().await?;
        let rows = store.query::<Value>(sql, json!([store.setup, store.dead_before()])).await?;
        Ok(rows.iter().filter_map(|row| row["id"].as_str().map(Into::into)).collect())
    }

    /// Takes a waiting run, unless a live process holds it. Returns its state, and its caller as a template.
    pub async fn claim(&self, id: &str) -> Result<Option<(Value, Request)>, Error> {
        let sql = "UPDATE runs SET runner = $2 WHERE id = $1 AND job_id IS NOT NULL AND setup = $3
              AND (runner IS NULL OR runner NOT IN (SELECT id FROM runners WHERE alive_until > $4))
            RETURNING *";
        let store = self.0.0.store().await?;
        let claimed = store
            .query::<StoredRun>(sql, json!([id, store.runner, store.setup, store.dead_before()]))
            .await?
            .pop();
        let Some(state) = claimed.and_then(|run| run.state) else { return Ok(None) };
        let Parked { caller, has_token, context, state } =
            serde_json::from_str(&state).map_err(Error::internal)?;
        Ok(Some((
            state,
            Request { caller: self.0.0.current_scope(caller, has_token), context, ..Request::default() },
        )))
    }
}
