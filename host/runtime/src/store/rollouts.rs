//! The tables of rollouts.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Location, SCHEMA, Store, failure, now_ms};
use crate::rollout::{Counts, Rollout};
use crate::{Error, new_secret_id};

/// Of a trial's events, so many of the newest are kept.
const MAX_EVENTS: i64 = 100;
const ALL: &str = "SELECT revision, rollout FROM rollouts ORDER BY skill";

#[derive(Deserialize)]
struct Row {
    revision: String,
    rollout: String,
}

fn parse(rows: Vec<Value>) -> Result<Vec<Rollout>, Error> {
    let one = |row| {
        let Row { revision, rollout } = serde_json::from_value(row)?;
        Ok::<_, serde_json::Error>(Rollout { revision, ..serde_json::from_str(&rollout)? })
    };
    rows.into_iter().map(|row| one(row).map_err(failure)).collect()
}

impl Location {
    /// For a host that may never need its store: this makes no file, and writes nothing.
    pub(crate) async fn peek_rollouts(&self) -> Result<Vec<Rollout>, Error> {
        if !self.may_have(&SCHEMA) {
            return Ok(Vec::new());
        }
        parse(self.open(&SCHEMA).await.map_err(failure)?.query(ALL, Vec::new()).await.map_err(failure)?)
    }
}

impl Store {
    pub(crate) async fn rollouts(&self) -> Result<Vec<Rollout>, Error> {
        parse(self.query(ALL, json!([])).await?)
    }

    /// Returns false if the rollout has been changed since it was read.
    pub(crate) async fn save_rollout(
        &self,
        rollout: &Rollout,
        replaced_trial: Option<&str>,
    ) -> Result<bool, Error> {
        let sql = "INSERT INTO rollouts (skill, revision, rollout) VALUES ($1, $2, $3)
            ON CONFLICT (skill) DO UPDATE SET revision = $2, rollout = $3 WHERE rollouts.revision = $4 RETURNING skill";
        let is_saved = self
            .execute(
                sql,
                json!([rollout.skill, new_secret_id(), json!(rollout).to_string(), rollout.revision]),
            )
            .await?;
        if let Some(trial) = replaced_trial.filter(|_| is_saved) {
            self.execute("DELETE FROM rollout_counts WHERE trial = $1", json!([trial])).await?;
            self.execute("DELETE FROM rollout_events WHERE trial = $1", json!([trial])).await?;
        }
        self.database.announce().await;
        Ok(is_saved)
    }

    pub(crate) async fn add_counts(&self, trial: &str, counts: &Counts) -> Result<(), Error> {
        let sql = "INSERT INTO rollout_counts (trial, version, calls, errors, micros, compared) VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (trial, version) DO UPDATE SET calls = rollout_counts.calls + $3, errors = rollout_counts.errors + $4,
              micros = rollout_counts.micros + $5, compared = rollout_counts.compared + $6";
        self.execute(
            sql,
            json!([trial, counts.version, counts.calls, counts.errors, counts.micros, counts.compared]),
        )
        .await
        .map(drop)
    }

    pub(crate) async fn counts(&self, trial: &str) -> Result<Vec<Counts>, Error> {
        self.query("SELECT * FROM rollout_counts WHERE trial = $1", json!([trial])).await
    }

    pub(crate) async fn add_events(&self, trial: &str, events: &[Value]) -> Result<(), Error> {
        for event in events {
            let params = json!([trial, event["at_ms"].as_i64().unwrap_or_else(now_ms), event.to_string()]);
            self.execute("INSERT INTO rollout_events (trial, at, event) VALUES ($1, $2, $3)", params).await?;
        }
        let sql = "DELETE FROM rollout_events WHERE trial = $1
            AND at < (SELECT at FROM rollout_events WHERE trial = $1 ORDER BY at DESC LIMIT 1 OFFSET $2)";
        self.execute(sql, json!([trial, MAX_EVENTS])).await.map(drop)
    }

    /// The newest first.
    pub(crate) async fn events(&self, trial: &str) -> Result<Vec<Value>, Error> {
        let sql = "SELECT event FROM rollout_events WHERE trial = $1 ORDER BY at DESC LIMIT $2";
        let rows = self.query::<Value>(sql, json!([trial, MAX_EVENTS])).await?;
        Ok(rows.iter().filter_map(|row| row["event"].as_str()?.parse().ok()).collect())
    }
}
