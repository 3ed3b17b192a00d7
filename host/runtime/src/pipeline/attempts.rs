//! Executing a call: its retries, the code that its failure gets, and what stands in for a failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillcell_sandbox::{Budget, Denial, Fault, Journal, LogLevel, LogLine};

use super::{Frame, Nested, absorb};
use crate::execute::Attempt;
use crate::manifest::{Backoff, Retry};
use crate::{Error, Usage, code};

const MAX_PAUSE: Duration = Duration::from_secs(30);

/// What a call's attempts add up to.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) usage: Usage,
    pub(super) cpu: Duration,
    pub(super) logs: Vec<LogLine>,
    pub(super) denied: Vec<Denial>,
    /// The last attempt's.
    pub(super) tape: Option<Box<skillcell_sandbox::Tape>>,
    /// The error with which the last attempt ended, before anything stood in for it.
    pub(super) failure: Option<Error>,
    pub(super) was_announced: bool,
}

impl Tally {
    /// What the next cell may spend: the skill's own quota, within what a parent has left.
    fn budget(&self, frame: &Frame) -> Budget {
        let own = frame.skill.budget();
        frame.parent.as_ref().map_or(own, |Nested { budget: left, .. }| Budget {
            fuel: own.fuel.min(left.fuel.saturating_sub(self.usage.fuel)),
            cpu: own.cpu.min(left.cpu.saturating_sub(self.cpu)),
        })
    }

    fn add(&mut self, logs: Vec<LogLine>, denied: Vec<Denial>) {
        self.logs.extend(logs);
        for denial in denied {
            if !self.denied.contains(&denial) {
                self.denied.push(denial);
            }
        }
    }
}

pub(super) async fn execute(frame: &Arc<Frame>, input: &Value, tally: &mut Tally) -> Result<Value, Error> {
    loop {
        // A graph sees to this itself, as it may have writes from before a crash to undo.
        if frame.request.cancel.as_ref().is_some_and(|cancel| cancel.is_cancelled())
            && frame.skill.definition.graph().is_none()
        {
            return Err(Error::cancelled());
        }
        let (journal, Budget { fuel, cpu }) = (frame.journal(), tally.budget(frame));
        let limits = skillcell_sandbox::Limits { fuel, cpu, ..frame.skill.limits };
        let (result, used) =
            frame.loaded.execute.execute(input, Attempt { frame, limits, journal: &journal }).await;
        let report = journal.finish();
        let result = result.map_err(|error| classify(frame, error, report.limit_met, report.denied.last()));
        tally.usage.attempts += 1;
        tally.usage.fuel = tally.usage.fuel.saturating_add(used.fuel);
        tally.usage.peak_memory_kb = tally.usage.peak_memory_kb.max(used.peak_memory_bytes >> 10);
        tally.cpu += used.cpu;
        tally.add(report.logs, report.denied);
        let has_tape = report.tape.salt != 0 || !report.tape.http.is_empty();
        tally.tape = (has_tape && frame.tracer.is_on()).then(|| report.tape.into());
        let Err(error) = &result else { return result };
        let retry = frame.skill.manifest().constraints.retry;
        let may_retry = error.code.starts_with("INFRA_")
            && frame.skill.is_idempotent()
            && frame.part.is_none()
            && tally.usage.attempts < retry.max_attempts;
        let asked = Duration::from_millis(error.retry_after_ms.unwrap_or(0).into());
        let pause = pause(retry, tally.usage.attempts).max(asked);
        if !may_retry || Instant::now() + pause >= frame.deadline {
            return result;
        }
        let message = format!(
            "attempt {} failed, and the next is in {} ms: {error}",
            tally.usage.attempts,
            pause.as_millis()
        );
        tally.logs.push(LogLine { level: LogLevel::Warn, message });
        frame.within_deadline(tokio::time::sleep(pause)).await?;
    }
}

/// Up to a quarter is added by chance, so that callers who failed together do not return together.
fn pause(retry: Retry, failures: u32) -> Duration {
    let factor = match retry.backoff {
        Backoff::Exponential => 1 << (failures - 1),
        Backoff::Linear => failures,
        Backoff::Fixed => 1,
        Backoff::None => 0,
    };
    (Duration::from_millis(retry.delay_ms.into()) * factor)
        .mul_f64(1.0 + fastrand::f64() / 4.0)
        .min(MAX_PAUSE)
}

/// Holds a skill to the codes that it may use, and names the cause of a failure that has none.
fn classify(frame: &Frame, mut error: Error, limit_met: Option<Fault>, denial: Option<&Denial>) -> Error {
    let child = frame.child_error.lock().take().filter(|child| child.code == error.code);
    let is_skills_own = std::mem::take(&mut error.is_skills_own);
    if let Some(child) = child {
        error.hint = error.hint.or(child.hint);
    } else if is_skills_own
        && !code::OPEN_TO_SKILLS.contains(&&*error.code)
        && !frame.skill.manifest().error_codes.iter().any(|declared| declared.code == error.code)
    {
        let hint = (!error.code.starts_with("SYS_"))
            .then(|| format!("declare `{}` under `error_codes` in the manifest", error.code));
        error = Error {
            details: error.details,
            ..Error::failed(format_args!("{}: {}", error.code, error.message)).with_hint(hint)
        };
    }
    // A step's failure has been explained already, and another step's denial is not its cause.
    if error.code != code::FAILED && error.code != code::CRASHED || frame.skill.definition.graph().is_some() {
        return error;
    }
    let cause = match (limit_met, denial) {
        (Some(limit), _) => Error::from_fault(limit, &frame.skill),
        (None, Some(denial)) => {
            Error::new(code::PERMISSION_DENIED, format_args!("{} was denied", denial.target))
                .with_hint(denial.hint.clone())
        }
        (None, None) => return error,
    };
    let message = if error.message.starts_with(&cause.message) {
        error.message
    } else {
        format!(
            "{}:{}{}",
            cause.message,
            if error.message.contains('\n') { '\n' } else { ' ' },
            error.message
        )
    };
    Error { message, details: error.details, ..cause }
}

/// Applies the `on_error` or `fallback` that the manifest declares for `error`.
pub(super) async fn recover(
    frame: &Arc<Frame>,
    input: &Value,
    error: Error,
    tally: &mut Tally,
) -> Result<Value, Error> {
    let declared = frame.skill.manifest().error_codes.iter().find(|declared| declared.code == error.code);
    let Some(declared) =
        declared.filter(|declared| declared.fallback.is_some() || declared.on_error.is_some())
    else {
        return Err(error);
    };
    let stand_in = declared.on_error.as_ref().map_or("the fallback".into(), |handler| format!("`{handler}`"));
    tally
        .logs
        .push(LogLine { level: LogLevel::Warn, message: format!("{stand_in} stands in after {error}") });
    let Some(handler) = &declared.on_error else { return Ok(declared.fallback.clone().unwrap_or_default()) };
    let (nested, journal) =
        (Nested { path: frame.path_of("on_error"), ..frame.nested(tally.budget(frame)) }, Journal::default());
    let (outcome, spent) = absorb(nested.call(handler.clone(), input.clone()).await, &journal);
    (tally.usage.fuel, tally.cpu) = (tally.usage.fuel.saturating_add(spent.fuel), tally.cpu + spent.cpu);
    let report = journal.finish();
    tally.add(report.logs, report.denied);
    outcome.map_err(|second| Error {
        message: format!("{stand_in} failed too, after {}: {}", error.code, second.message),
        ..second
    })
}
