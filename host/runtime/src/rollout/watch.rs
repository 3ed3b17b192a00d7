//! Counting what a rollout's versions do, and keeping this host in step with the database.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Rollout, RolloutMode, RolloutState};
use crate::{CallResult, Error, Host, Skill, code};

/// Well within the second in which a promotion has to take effect.
const INTERVAL: Duration = Duration::from_millis(250);
const MIN_ERRORS: u64 = 3;
/// Between two rounds.
const MAX_EVENTS: usize = 25;

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Counts {
    pub(crate) version: String,
    pub(crate) calls: u64,
    pub(crate) errors: u64,
    pub(crate) micros: u64,
    pub(crate) compared: u64,
}

#[derive(Default)]
struct Seen {
    counts: HashMap<String, Counts>,
    events: Vec<Value>,
}

impl Seen {
    fn of(&mut self, version: &str) -> &mut Counts {
        self.counts
            .entry(version.into())
            .or_insert_with(|| Counts { version: version.into(), ..Counts::default() })
    }
}

/// What has not been stored yet, by rollout.
#[derive(Default)]
pub(crate) struct Watch {
    seen: Mutex<HashMap<String, Seen>>,
    /// Held from reading the rollouts until they are in force, so that an older reading can't come last.
    syncing: tokio::sync::Mutex<()>,
}

impl Watch {
    fn note(&self, rollout: &Rollout, event: Option<Value>, count: impl FnOnce(&mut Seen)) {
        let mut all = self.seen.lock();
        let seen = all.entry(rollout.id.clone()).or_default();
        seen.events.extend(event.filter(|_| seen.events.len() < MAX_EVENTS));
        count(seen);
    }

    pub(super) fn note_comparison(&self, rollout: &Rollout, difference: Option<Value>) {
        self.note(rollout, difference, |seen| seen.of(&rollout.version).compared += 1);
    }
}

/// Whether the new version's error rate is over two standard errors above the old one's.
fn is_worse(new: &Counts, old: &Counts) -> bool {
    let rate = |errors: u64, calls: u64| errors as f64 / calls.max(1) as f64;
    let pooled = rate(new.errors + old.errors, new.calls + old.calls);
    // With no call of the old version to go by, it is taken to have no errors.
    let spread =
        pooled * (1.0 - pooled) * (rate(1, new.calls) + if old.calls > 0 { rate(1, old.calls) } else { 0.0 });
    new.errors >= MIN_ERRORS
        && rate(new.errors, new.calls) - rate(old.errors, old.calls) > 2.0 * spread.sqrt()
}

impl Host {
    /// Counts a call that has ended, if its skill has a canary.
    pub(crate) fn count_for_rollout(&self, result: &CallResult) {
        let catalog = self.0.catalog.read();
        let rollout =
            catalog.rollout(&result.skill).filter(|rollout| rollout.is_running(RolloutMode::Canary));
        let (Some(rollout), Some(version)) = (rollout, &result.version) else { return };
        // These say nothing about the version.
        if result.error.as_ref().is_some_and(|error| {
            [code::CANCELLED, code::APPROVAL_DENIED, code::OVERLOADED].contains(&&*error.code)
                || error.code == code::INVALID_INPUT && result.usage.attempts == 0
        }) {
            return;
        }
        self.0.watch.note(rollout, None, |seen| {
            let counts = seen.of(version);
            (counts.calls, counts.errors) =
                (counts.calls + 1, counts.errors + u64::from(result.error.is_some()));
            counts.micros += (result.usage.duration_ms * 1000.0) as u64;
        });
    }

    /// Records that a search for `request` would have had this shadow skill at `rank`, counted from 1.
    pub fn note_shadow_selection(&self, skill: &Skill, request: &str, rank: usize) {
        let catalog = self.catalog();
        let Some(rollout) = catalog.rollout(skill.name()) else { return };
        let request = catalog
            .config()
            .traces
            .payloads
            .then(|| crate::error::clip(catalog.policy.network.scrub(request), 300));
        let event = json!({"at_ms": crate::store::now_ms(), "request": request, "rank": rank});
        self.0.watch.note(rollout, Some(event), |seen| seen.of(&rollout.version).calls += 1);
    }

    /// Stores what has been counted, and pauses a canary that fails more often than the old version.
    pub(crate) async fn store_rollout_figures(&self) -> Result<(), Error> {
        let all = std::mem::take(&mut *self.0.watch.seen.lock());
        for (id, Seen { counts, events }) in all {
            let (store, catalog) = (self.0.store().await?, self.catalog());
            for counts in counts.values() {
                store.add_counts(&id, counts).await?;
            }
            if !events.is_empty() {
                store.add_events(&id, &events).await?;
            }
            let Some(rollout) = catalog
                .rollouts()
                .find(|rollout| rollout.id == id && rollout.is_running(RolloutMode::Canary))
            else {
                continue;
            };
            let totals = store.counts(&id).await?;
            let of = |version: Option<&String>| {
                totals.iter().find(|counts| Some(&counts.version) == version).cloned().unwrap_or_default()
            };
            let (new, old) = (of(Some(&rollout.version)), of(rollout.baseline.as_ref()));
            if is_worse(&new, &old) {
                let reason = format!(
                    "its error rate is higher: {} of {} calls failed, against {} of {}",
                    new.errors, new.calls, old.errors, old.calls
                );
                self.pause_rollout(rollout, reason).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn pause_rollout(&self, rollout: &Rollout, reason: String) -> Result<(), Error> {
        let paused = Rollout { state: RolloutState::Paused, reason: Some(reason.clone()), ..rollout.clone() };
        if self.0.store().await?.save_rollout(&paused, None).await? {
            tracing::error!(
                "the canary {}@{} is paused: {}",
                rollout.skill,
                rollout.version,
                reason.escape_debug()
            );
        }
        self.sync_rollouts().await
    }

    /// Puts the database's rollouts in force.
    pub(crate) async fn sync_rollouts(&self) -> Result<(), Error> {
        let _syncing = self.0.watch.syncing.lock().await;
        let rollouts = match self.0.store.get() {
            Some(store) => store.rollouts().await?,
            None => self.0.location.peek_rollouts().await?,
        };
        if !self.catalog().rollouts().eq(&rollouts) {
            self.rebind(Some(Arc::from(rollouts))).await;
        }
        Ok(())
    }

    /// Until the future is dropped.
    pub(crate) async fn follow_rollouts(&self) {
        loop {
            match self.0.store.get() {
                Some(store) => store.pause(INTERVAL).await,
                None => tokio::time::sleep(INTERVAL).await,
            }
            // While the database is away, the last rollouts stay in force. `Host::work` reports that.
            let _ = self.store_rollout_figures().await;
            let _ = self.sync_rollouts().await;
        }
    }
}
