//! Making each step of a job happen once, however often the job is taken up.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Frame;
use crate::graph::Undo;
use crate::store::{Ledger, StepState};
use crate::{Error, code};

/// How a step ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ended {
    outcome: Result<Value, Error>,
    /// None if an operator vouched for the outcome, so that nothing was noted.
    writes: Option<Vec<Undo>>,
    attempts: u32,
}

impl Ended {
    pub(crate) fn vouched(output: Value) -> Value {
        json!(Self { outcome: Ok(output), writes: None, attempts: 1 })
    }
}

pub(crate) fn outcome_unknown() -> Error {
    Error::new(code::OUTCOME_UNKNOWN, "outcome unknown: the host stopped while this call was running")
        .with_hint("check whether it took effect before you make it again".to_owned())
}

/// Whether a failure is one that the skill chose, and not one that cut it off at some unknown point.
fn is_deliberate(error: &Error) -> bool {
    let chosen =
        [code::FAILED, code::INVALID_INPUT, code::PERMISSION_DENIED, code::RATE_LIMITED, code::UNAVAILABLE];
    !error.is_cut_off && (error.code.starts_with("BUSI_") || chosen.contains(&&*error.code))
}

impl Frame {
    /// The job's ledger and this call's place in it, if it has both.
    fn place(&self) -> Option<(&Arc<Ledger>, &str)> {
        Some((self.chain().last()?.ledger.get()?, self.path.as_deref()?))
    }

    /// The same, unless this call is the job itself, which has a row of its own.
    fn step(&self) -> Option<(&Arc<Ledger>, &str)> {
        self.place().filter(|_| self.parent.is_some())
    }

    /// The place of a step of this call. What a guest calls has none, as it may call something else next time.
    pub(crate) fn path_of(&self, name: &str) -> Option<String> {
        self.path.as_ref().map(|path| [path, "/", name].concat())
    }

    pub(crate) fn has_record(&self, path: &str) -> bool {
        self.place().is_some_and(|(ledger, _)| ledger.earlier(path).is_some())
    }

    /// Stores something for this same call in a later run of the job.
    pub(crate) async fn note(&self, name: &str, value: Value) -> Result<(), Error> {
        let Some((ledger, path)) = self.place() else { return Ok(()) };
        ledger.put(&format!("{path}!{name}"), StepState::Note, &value).await
    }

    pub(crate) fn noted(&self, name: &str) -> Option<Value> {
        let (ledger, path) = self.place()?;
        ledger.earlier(&format!("{path}!{name}")).map(|(_, value)| value.clone())
    }

    fn may_run_again(&self) -> bool {
        self.skill.is_idempotent() || self.skill.definition.graph().is_some()
    }

    /// How this step ended in an earlier run, and after how many attempts, if it must not run again.
    pub(super) fn recall(&self, input: &Value) -> Option<(Result<Value, Error>, u32)> {
        let (ledger, path) = self.step()?;
        let (_, value) = ledger.earlier(path).filter(|(state, _)| *state != StepState::Started)?;
        let Ok(Ended { outcome, writes, attempts }) = Ended::deserialize(value) else {
            return Some((Err(outcome_unknown()), 1));
        };
        match (writes, &outcome) {
            (None, Ok(output)) => self.note_write(input, output),
            (writes, _) => *self.writes.lock() = writes.unwrap_or_default(),
        }
        Some((outcome, attempts))
    }

    pub(super) async fn begin_step(&self) -> Result<(), Error> {
        let Some((ledger, path)) = self.step() else { return Ok(()) };
        ledger.begin(path, if self.may_run_again() { StepState::Started } else { StepState::Unsure }).await
    }

    /// Notes that this call has done what it does, so that it can be undone.
    pub(super) fn note_write(&self, input: &Value, output: &Value) {
        if self.parent.is_none() || self.skill.writes().is_empty() {
            return;
        }
        let (skill, writes) = (&self.skill, &mut *self.writes.lock());
        // A guest's call has no place of its own, so it gets a number under the nearest step.
        let nearest = || {
            self.chain()
                .find_map(|frame| frame.path_of(&format!("{}#{:08x}", skill.name(), fastrand::u32(..))))
        };
        let path = self.path.clone().or_else(nearest).unwrap_or_default();
        let has_done_nothing = skill.definition.graph().is_some() && writes.is_empty();
        if let Some(undo) =
            skill.manifest().side_effects.compensate_on_failure.as_ref().filter(|_| !has_done_nothing)
        {
            let call = Some((undo.clone(), json!({"input": input, "output": output})));
            *writes = vec![Undo { path, call, ..Undo::default() }];
        } else if skill.writes_itself() && skill.definition.graph().is_none() {
            writes.push(Undo { path, ..Undo::default() });
        }
    }

    pub(super) async fn end_step(
        &self,
        outcome: &Result<Value, Error>,
        failed: Option<&Error>,
        attempts: u32,
    ) -> Result<(), Error> {
        let Some((ledger, path)) = self.step() else { return Ok(()) };
        let writes = self.writes.lock().clone();
        let state = match failed {
            _ if outcome.is_ok() => StepState::Done,
            // A graph's steps have their own records, from which it comes to the same failure.
            _ if self.skill.definition.graph().is_some() && attempts > 0 => return Ok(()),
            None if attempts > 0 && !self.skill.writes().is_empty() => StepState::Done,
            Some(error) if !self.may_run_again() && (!is_deliberate(error) || !writes.is_empty()) => {
                StepState::Unsure
            }
            _ => StepState::Failed,
        };
        ledger
            .put(path, state, &json!(Ended { outcome: outcome.clone(), writes: Some(writes), attempts }))
            .await
    }

    /// Notes a failure that leaves it open whether this step's write took effect.
    pub(super) fn note_doubt(&self, error: &Error) {
        if let Some(path) = self.path.clone().filter(|_| {
            self.parent.is_some()
                && self.skill.writes_itself()
                && self.skill.definition.graph().is_none()
                && !is_deliberate(error)
        }) {
            self.writes.lock().push(Undo { path, is_in_doubt: true, ..Undo::default() });
        }
    }

    /// Hands its finished writes to the call that made it. What a compensation writes is never undone.
    pub(super) fn pass_writes_up(&self) {
        let Some(nested) = self.parent.as_ref().filter(|nested| nested.undoes.is_none()) else { return };
        let mut writes = std::mem::take(&mut *self.writes.lock());
        if !writes.is_empty() {
            writes
                .iter_mut()
                .for_each(|write| write.via.push((self.skill.name().into(), self.skill.origin())));
            nested.frame.writes.lock().extend(writes);
        }
    }
}
