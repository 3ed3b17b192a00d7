//! Which jobs this process really has in hand. A statement whose answer was lost may still have taken effect, and
//! so have left a job under this process's name that nothing here is running.

use std::sync::{Arc, Weak};

use serde_json::{Value, json};

use super::Store;
use crate::Error;

/// A statement is settled long before so many more have failed.
const MAX_REFUSED: usize = 100_000;

/// From before a job is taken until its result is stored.
pub(crate) struct Hold {
    store: Weak<Store>,
    id: String,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.store.upgrade().inspect(|store| _ = store.held.lock().remove(&self.id));
    }
}

impl Store {
    /// None if something else in this process has the job.
    pub(crate) fn hold(self: &Arc<Self>, id: &str) -> Option<Hold> {
        let is_free = self.held.lock().insert(id.into());
        is_free.then(|| Hold { store: Arc::downgrade(self), id: id.into() })
    }

    /// Notes that a job must not run, should it turn out to have been stored.
    pub(super) fn refuse(&self, id: &str) {
        let mut refused = self.refused.lock();
        refused.truncate(MAX_REFUSED);
        refused.push_front(id.into());
    }

    /// Queues each such job again, or deletes it if its caller was refused. None of them is in the middle of anything.
    pub(super) async fn adopt_strays(self: &Arc<Self>) -> Result<(), Error> {
        let sql = "SELECT id, runs FROM jobs WHERE state = 'running' AND runner = $1";
        for row in self.query::<Value>(sql, json!([self.runner])).await? {
            let Some(hold) = row["id"].as_str().and_then(|id| self.hold(id)) else { continue };
            let sql = match self.refused.lock().contains(&hold.id) {
                true => "DELETE FROM jobs WHERE id = $1 AND state = 'running' AND runner = $2 AND runs = $3",
                false => {
                    "UPDATE jobs SET state = 'queued' WHERE id = $1 AND state = 'running' AND runner = $2 AND runs = $3"
                }
            };
            self.execute(sql, json!([hold.id, self.runner, row["runs"]])).await?;
        }
        Ok(())
    }
}
