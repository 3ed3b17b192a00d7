//! Noticing that a model is going round in circles.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillcell::{CallResult, Error, code};

const REPEAT_WINDOW_MS: i64 = 5000;
const FAILURE_TURNS: u32 = 3;
const MAX_FAILURES: usize = 5;
/// How often invalid arguments, or an invalid plan, go back to the model.
pub(crate) const CORRECTIONS: usize = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Breaker {
    /// Each call's hash, and when it was made.
    calls: Vec<(String, i64)>,
    /// For each skill, the turn of each failure.
    failures: BTreeMap<String, Vec<u32>>,
    /// For each skill, the turns with invalid arguments since it last took some.
    invalid: BTreeMap<String, Vec<u32>>,
}

impl Breaker {
    /// Refuses a third identical call, in a row or within five seconds.
    pub(super) fn admit(&mut self, skill: &str, input: &Value, now_ms: i64) -> Result<(), Error> {
        let mut call = json!([skill, input]);
        call.sort_all_objects();
        let hash = crate::selector::hash(&call.to_string());
        let in_a_row = self.calls.iter().rev().take_while(|(earlier, _)| *earlier == hash).count();
        let lately = self
            .calls
            .iter()
            .filter(|(earlier, at)| *earlier == hash && now_ms - at <= REPEAT_WINDOW_MS)
            .count();
        self.calls.push((hash, now_ms));
        if in_a_row.max(lately) < 2 {
            return Ok(());
        }
        Err(Error::new(
            code::LOOP_DETECTED,
            format_args!("the model called `{skill}` with the same input a third time"),
        ))
    }

    /// After a write, to read the same thing again is no repeat. To make the same write again still is.
    pub(super) fn note_change(&mut self) {
        let write = self.calls.last().map(|(hash, _)| hash.clone());
        let is_old = |(hash, _): &(String, i64)| Some(hash) != write.as_ref();
        self.calls.iter_mut().filter(|call| is_old(call)).for_each(|(_, at)| *at -= 2 * REPEAT_WINDOW_MS);
    }

    /// Counts the results of one whole turn.
    pub(super) fn judge<'a>(
        &mut self,
        turn: u32,
        results: impl Iterator<Item = &'a CallResult>,
    ) -> Result<(), Error> {
        let mut verdict = Ok(());
        for CallResult { skill, error, .. } in results {
            let invalid = self.invalid.entry(skill.clone()).or_default();
            match error {
                Some(error) if [code::INVALID_INPUT, code::INVALID_PLAN].contains(&&*error.code) => {
                    invalid.extend((invalid.last() != Some(&turn)).then_some(turn))
                }
                _ => invalid.clear(),
            }
            let Some(error) = error else { continue };
            let failures = self.failures.entry(skill.clone()).or_default();
            failures.retain(|earlier| turn - earlier < FAILURE_TURNS);
            failures.push(turn);
            if invalid.len() > CORRECTIONS {
                let message = format!(
                    "the model's arguments for `{skill}` were still invalid after two corrections: {}",
                    error.message
                );
                verdict = Err(Error::new(error.code.clone(), message));
            // Failures in one turn alone are a fan-out, which the model has yet to hear of.
            } else if failures.len() > MAX_FAILURES && failures[0] != turn {
                let message = format!(
                    "`{skill}` failed {} times within three turns, last with {error}",
                    failures.len()
                );
                verdict = Err(Error::new(code::LOOP_DETECTED, message));
            }
        }
        verdict
    }
}
