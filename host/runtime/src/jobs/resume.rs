//! Going on with a job that failed, or whose process died.

use std::time::Duration;

use serde_json::Value;

use crate::pipeline::Ended;
use crate::store::StepState;
use crate::{CallResult, Error, Host, JobState, Status, code};

/// What to do about a write that may or may not have taken effect.
#[derive(Clone, Debug, Default)]
pub enum InDoubt {
    /// Go no further.
    #[default]
    Stop,
    /// It did not, so make it again.
    Rerun,
    /// It did, with this output.
    Assume(Value),
}

impl Host {
    /// Goes on with a job from its stored steps and checkpoints, on the versions that it started with.
    /// No finished write is made again. The result is `pending` if that takes longer than `patience`.
    pub async fn resume(&self, id: &str, in_doubt: InDoubt, patience: Duration) -> Result<CallResult, Error> {
        let (store, before) = (self.0.store().await?, self.row(id).await?);
        if before.state != JobState::Done {
            self.check_runnable(&before).await?;
            let result = self.wait_for_job(id, patience).await?.result;
            let may_be_in_doubt = result.error.as_ref().is_some_and(|error| {
                error.code == code::OUTCOME_UNKNOWN || error.code == code::COMPENSATION_FAILED
            });
            if !may_be_in_doubt
                || store.ledger(&before).await?.in_doubt().next().is_none()
                    && before.call().is_none_or(|call| !call.is_one_write)
            {
                return Ok(result);
            }
        }
        let job = self.row(id).await?;
        let (ended, ledger) = (job.outcome(), store.ledger(&job).await?);
        let refuse = |message: String, hint: &str| {
            Err(Error::new(code::INVALID_INPUT, message).with_hint(hint.to_owned()))
        };
        let Some(call) = job.call() else {
            let nothing = || {
                refuse(
                    format!("job {id} has ended, and has no step or checkpoint to go on from"),
                    "make the call again",
                )
            };
            return if ended.status == Status::Success || before.state != JobState::Done {
                Ok(ended)
            } else {
                nothing()
            };
        };
        let mut doubtful: Vec<_> = ledger.in_doubt().collect();
        doubtful.extend(call.is_one_write.then_some(&*job.skill));
        let verdict = match (in_doubt, &doubtful[..]) {
            (_, []) => None,
            (InDoubt::Rerun, _) => Some((StepState::Failed, Value::Null)),
            (InDoubt::Assume(output), [_]) if !call.is_one_write => {
                Some((StepState::Done, Ended::vouched(output)))
            }
            (InDoubt::Assume(_), _) => {
                return refuse(
                    format!("one output can't stand for: {}", doubtful.join(", ")),
                    "it can for one step of a workflow",
                );
            }
            (InDoubt::Stop, _) => {
                let hint = format!(
                    "if it did not, run `skillcell resume {id} --rerun`; if it did, `skillcell resume {id} --assume OUTPUT`"
                );
                let message = format!(
                    "outcome unknown: check whether `{}` took effect",
                    doubtful.join("`, `").replace("!undo", "'s compensation, attempt ")
                );
                return Ok(job.ended_by(Error::new(code::OUTCOME_UNKNOWN, message).with_hint(hint)));
            }
        };
        self.check_runnable(&job).await?;
        store.reopen(&job, verdict).await?;
        Ok(self.wait_for_job(id, patience).await?.result)
    }
}
