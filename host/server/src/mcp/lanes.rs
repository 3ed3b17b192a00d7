//! Which thread a call over stdio runs on.

use std::collections::HashSet;

use parking_lot::Mutex;
use skillcell::{CallResult, Error, Host, Request, code};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

/// About what it costs to move a call to another thread and its result back.
const HANDOVER_MS: f64 = 0.06;

/// Runs a skill on the caller's thread, unless its last call was long enough to be worth another core.
pub(super) struct Lanes {
    workers: Handle,
    slow: Mutex<HashSet<String>>,
}

impl Lanes {
    /// The workers are those of the current runtime.
    pub(super) fn new() -> Self {
        Self { workers: Handle::current(), slow: Mutex::default() }
    }

    pub(super) async fn run(&self, host: &Host, request: Request) -> CallResult {
        let was_slow = self.slow.lock().contains(&request.skill);
        let result = if was_slow {
            let (host, name) = (host.clone(), request.skill.clone());
            let task = AbortOnDropHandle::new(self.workers.spawn(async move { host.request(request).await }));
            task.await.unwrap_or_else(|error| {
                CallResult::new(name, skillcell::new_trace_id(), Err(Error::new(code::INTERNAL, error)))
            })
        } else {
            host.request(request).await
        };
        match (was_slow, result.usage.cpu_ms > HANDOVER_MS) {
            (false, true) => _ = self.slow.lock().insert(result.skill.clone()),
            (true, false) => _ = self.slow.lock().remove(&result.skill),
            _ => {}
        }
        result
    }
}
