//! Locks that hold across processes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Store;
use crate::{Error, new_secret_id};

const RETRY: Duration = Duration::from_millis(20);

pub(crate) struct SharedLock {
    /// None once it is released.
    store: Option<Arc<Store>>,
    holder: String,
}

impl Store {
    /// Waits until the lock is free, or its holder has died.
    pub(crate) async fn lock(self: &Arc<Self>, name: &str) -> Result<SharedLock, Error> {
        let mut lock = SharedLock { store: Some(self.clone()), holder: new_secret_id() };
        let sql = "INSERT INTO locks (name, runner, holder) VALUES ($1, $2, $3)
            ON CONFLICT (name) DO UPDATE SET runner = $2, holder = $3
            WHERE locks.holder = $3 OR locks.runner NOT IN (SELECT id FROM runners WHERE alive_until > $4) RETURNING name";
        loop {
            let (store, params) = (self.clone(), json!([name, self.runner, lock.holder, self.dead_before()]));
            // If this future is dropped, the lock is released once the statement has ended, and not before.
            let attempt =
                tokio::spawn(async move { (store.persist::<serde_json::Value>(sql, params).await, lock) });
            let taken;
            (taken, lock) = attempt.await.map_err(Error::internal)?;
            if !taken?.is_empty() {
                return Ok(lock);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn unlock(self: &Arc<Self>, holder: &str) {
        self.insist("DELETE FROM locks WHERE holder = $1", json!([holder]), None).await;
    }
}

impl SharedLock {
    pub(crate) async fn release(mut self) {
        if let Some(store) = &self.store {
            store.unlock(&self.holder).await;
        }
        self.store = None;
    }
}

impl Drop for SharedLock {
    fn drop(&mut self) {
        if let (Some(store), Ok(runtime)) = (self.store.take(), tokio::runtime::Handle::try_current()) {
            let holder = std::mem::take(&mut self.holder);
            runtime.spawn(async move { store.unlock(&holder).await });
        }
    }
}
