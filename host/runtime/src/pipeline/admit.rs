//! Who may start: locks, each skill's concurrency, and the host's. Every queue is bounded.
//!
//! Admission is per call tree. A nested call passes whatever one of its ancestors already holds, so
//! no parent waits for its own children to get in.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use skillcell_sandbox::{Digest, MAX_CELLS};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Frame;
use crate::registry::Definition;
use crate::store::SharedLock;
use crate::{Error, code};

/// Leaves a sixth of the pool for nested calls.
pub(crate) const HOST_CONCURRENCY: u32 = MAX_CELLS / 6 * 5;
/// Below the host's, so that one busy skill can't shut out the rest.
const SKILL_CONCURRENCY: u32 = 1024;
const QUEUE_LENGTH: usize = 256;
/// How long a call waits for a limit that no manifest set. Past it, its caller does better to go elsewhere.
const PATIENCE: Duration = Duration::from_millis(500);

/// So many at a time, with a bounded queue.
pub(crate) struct Gate {
    slots: Arc<Semaphore>,
    queue: Semaphore,
    patience: Duration,
}

impl Gate {
    fn new(slots: u32, patience: Duration) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(slots as usize)),
            queue: Semaphore::new(QUEUE_LENGTH),
            patience,
        }
    }

    async fn enter(&self, frame: &Frame, what: &str) -> Result<OwnedSemaphorePermit, Error> {
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return Ok(slot);
        }
        let busy = || Error::overloaded(format_args!("too many calls are waiting for {what}"));
        let _place = self.queue.try_acquire().map_err(|_| busy())?;
        let waiting = tokio::time::timeout(self.patience, self.slots.clone().acquire_owned());
        match Box::pin(frame.within_deadline(waiting)).await {
            Ok(slot) => slot.ok().and_then(Result::ok).ok_or_else(busy),
            Err(error) => Err(Error { message: format!("{}, waiting for {what}", error.message), ..error }),
        }
    }
}

/// Gates by key. One lives as long as anything uses it, also across a reload.
#[derive(Default)]
pub(crate) struct Gates(Mutex<HashMap<String, Weak<Gate>>>);

impl Gates {
    fn get(&self, key: String, make: impl FnOnce() -> Gate) -> Arc<Gate> {
        let mut gates = self.0.lock();
        gates.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            // Only when the map is about to grow, which keeps the sweeps linear in all.
            if gates.len() == gates.capacity() {
                gates.retain(|_, gate| gate.strong_count() > 0);
            }
            let gate = Arc::new(make());
            gates.insert(key, Arc::downgrade(&gate));
            gate
        })
    }

    pub(crate) fn of(&self, skill: &Definition) -> Arc<Gate> {
        let limit = skill.manifest.constraints.max_concurrency;
        let make = || {
            limit.map_or_else(
                || Gate::new(SKILL_CONCURRENCY, PATIENCE),
                |limit| Gate::new(limit.min(SKILL_CONCURRENCY), Duration::MAX),
            )
        };
        self.get(format!("{} {limit:?}", skill.manifest.name), make)
    }
}

pub(crate) struct Admission {
    host: Gate,
    slots: u32,
    locks: Gates,
}

/// What a running call holds.
#[derive(Default)]
pub(super) struct Admitted {
    shared_lock: Option<SharedLock>,
    slots: [Option<OwnedSemaphorePermit>; 3],
    _lock_gate: Option<Arc<Gate>>,
}

impl Admitted {
    pub(super) async fn release(mut self) {
        if let Some(lock) = self.shared_lock.take() {
            Box::pin(lock.release()).await;
        }
    }
}

impl Admission {
    pub(crate) fn new(slots: Option<u32>) -> Self {
        let slots = slots.unwrap_or(HOST_CONCURRENCY).clamp(1, HOST_CONCURRENCY);
        Self { host: Gate::new(slots, PATIENCE), slots, locks: Gates::default() }
    }

    pub(crate) fn running(&self) -> usize {
        self.slots as usize - self.host.slots.available_permits()
    }

    /// The host's slot comes last, so that a call which is only waiting holds none.
    pub(super) async fn admit(&self, frame: &Frame, input: &Value) -> Result<Admitted, Error> {
        let mut admitted = Admitted::default();
        if let Some(template) = frame.skill.definition.checked.lock.as_ref().filter(|_| frame.part.is_none())
        {
            Box::pin(self.lock(frame, template, input, &mut admitted)).await?;
        }
        let gate = &frame.skill.gate;
        if !frame.chain().skip(1).any(|ancestor| Arc::ptr_eq(&ancestor.skill.gate, gate)) {
            admitted.slots[1] = Some(gate.enter(frame, "this skill").await?);
        }
        if frame.parent.is_none() {
            admitted.slots[2] = Some(self.host.enter(frame, "the host").await?);
        }
        Ok(admitted)
    }

    async fn lock(
        &self,
        frame: &Frame,
        template: &crate::template::Template,
        input: &Value,
        admitted: &mut Admitted,
    ) -> Result<(), Error> {
        let key = template.render(&json!({"input": input, "context": frame.request.context}), str::to_owned);
        let key = key.map_err(|reason| {
            Error::new(code::INVALID_INPUT, format_args!("the lock has no key: {reason}"))
        })?;
        // The key may be private or long, and is stored.
        let key = Digest::of(key.as_bytes()).to_string();
        if frame.chain().any(|holder| holder.lock.get() == Some(&key)) {
            return Ok(());
        }
        let gate = admitted._lock_gate.insert(self.locks.get(key.clone(), || Gate::new(1, Duration::MAX)));
        admitted.slots[0] = Some(gate.enter(frame, "its lock").await?);
        if frame.host.0.is_shared() {
            admitted.shared_lock =
                Some(frame.within_deadline(frame.host.0.store().await?.lock(&key)).await??);
        }
        frame.lock.get_or_init(|| key);
        Ok(())
    }
}
