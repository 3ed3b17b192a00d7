//! Undoing a failed graph's finished writes, last first.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillcell_sandbox::Journal;

use crate::pipeline::{Frame, Nested};
use crate::{Error, Origin, code};

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// A finished write.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Undo {
    /// Whether it was cut off, so that it may or may not have happened.
    pub(crate) is_in_doubt: bool,
    /// The step's place in the call tree.
    pub(crate) path: String,
    /// The skill that undoes it, with its input. Without one, the write is kept.
    pub(crate) call: Option<(String, Value)>,
    /// The skills between the graph and that one. A grant has to hold for them too.
    pub(crate) via: Vec<(String, Origin)>,
}

async fn undo(
    frame: &Arc<Frame>,
    write: &Undo,
    (skill, input): &(String, Value),
    journal: &Journal,
) -> Result<(), Error> {
    let is_repeatable =
        frame.catalog.resolve(skill, &frame.request.caller).is_ok_and(|skill| skill.is_idempotent());
    let path_of = |attempt| format!("{}!undo{attempt}", write.path);
    let mut attempt = (1..=ATTEMPTS).rfind(|attempt| frame.has_record(&path_of(*attempt))).unwrap_or(1);
    loop {
        let path = Some(path_of(attempt));
        let nested = Nested { path, undoes: Some(write.via.clone()), ..frame.nested(frame.skill.budget()) };
        let result = nested.call(skill.clone(), input.clone()).await;
        let has_started = result.usage.attempts > 0;
        let Err(error) = crate::pipeline::absorb(result, journal).0 else { return Ok(()) };
        let may_pass =
            error.code.starts_with("INFRA_") || [code::OVERLOADED, code::TIMEOUT].contains(&&*error.code);
        if attempt == ATTEMPTS || !may_pass || has_started && !is_repeatable {
            return Err(error);
        }
        tokio::time::sleep(FIRST_PAUSE * 3u32.pow(attempt - 1)).await;
        attempt += 1;
    }
}

#[derive(Serialize, Deserialize)]
struct NotUndone {
    step: String,
    skill: String,
    error: Error,
}

/// What became of a failed graph's writes, and of those of the failed graphs inside it.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Fates {
    undone: Vec<String>,
    kept: Vec<String>,
    in_doubt: Vec<String>,
    not_undone: Vec<NotUndone>,
}

/// The `details` of a graph's error.
#[derive(Serialize, Deserialize)]
struct Report {
    /// The error before anything was undone.
    cause: Error,
    #[serde(flatten)]
    fates: Fates,
}

impl Fates {
    /// Takes over what an inner graph's error says of its writes, and returns its cause.
    pub(super) fn absorb(&mut self, error: Error) -> Error {
        let Some(Report { cause, fates }) =
            error.details.as_deref().and_then(|details| Report::deserialize(details).ok())
        else {
            return error;
        };
        self.undone.extend(fates.undone);
        self.kept.extend(fates.kept);
        self.in_doubt.extend(fates.in_doubt);
        self.not_undone.extend(fates.not_undone);
        cause
    }

    fn explain(self, cause: Error) -> Error {
        let list = |steps: &[String]| {
            format!(
                "{}{}",
                steps[..steps.len().min(10)].join(", "),
                if steps.len() > 10 { ", …" } else { "" }
            )
        };
        let mut error = cause.clone();
        for (label, steps) in
            [("undone", &self.undone), ("kept", &self.kept), ("may have taken effect", &self.in_doubt)]
                .into_iter()
                .filter(|(_, steps)| !steps.is_empty())
        {
            error.message += &format!("; {label}: {}", list(steps));
        }
        if let Some(NotUndone { skill, error: first, .. }) = self.not_undone.first() {
            let steps = list(&Vec::from_iter(self.not_undone.iter().map(|write| write.step.clone())));
            let message = format!(
                "{}; NOT undone: {steps}, as `{skill}` failed with {}: {}",
                error.message, first.code, first.message
            );
            let code = if cause.code == code::OUTCOME_UNKNOWN {
                code::OUTCOME_UNKNOWN
            } else {
                code::COMPENSATION_FAILED
            };
            error = Error::new(code, message)
                .with_hint("`skillcell resume` with the job's id tries the compensations again".to_owned());
        }
        let step = cause.details.as_ref().map(|details| details["step"].clone());
        let mut details = json!(Report { cause, fates: self });
        details["step"] = step.unwrap_or_default();
        Error { details: Some(details.into()), ..error }
    }

    /// Runs the compensations, and adds to `cause` what became of each write.
    pub(super) async fn roll_back(
        mut self,
        frame: &Arc<Frame>,
        mut cause: Error,
        journal: &Journal,
    ) -> Error {
        let writes = std::mem::take(&mut *frame.writes.lock());
        // A crash is no failure of the workflow: once an operator has said how the write went, it can go on.
        let mut may_undo =
            cause.code != code::OUTCOME_UNKNOWN && writes.iter().any(|write| write.call.is_some());
        if may_undo && let Err(failure) = frame.note("failure", json!(cause)).await {
            cause.message += &format!("; nothing could be undone, as {}", failure.message);
            may_undo = false;
        }
        for write in writes.iter().rev() {
            let step = write.path.trim_start_matches('/').to_owned();
            match write.call.as_ref().filter(|_| may_undo) {
                None if write.is_in_doubt => self.in_doubt.push(step),
                None => self.kept.push(step),
                Some(call) => match undo(frame, write, call, journal).await {
                    Ok(()) => self.undone.push(step),
                    Err(error) => self.not_undone.push(NotUndone { step, skill: call.0.clone(), error }),
                },
            }
        }
        self.explain(cause)
    }
}
