//! Calls that are recorded in the store: those that write, wait for approval, carry an idempotency
//! key or go on in the background.

mod control;
mod resume;
mod submit;
mod worker;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

pub use resume::InDoubt;
pub(crate) use submit::{identity, submit, wants_record};

use crate::store::{Row, StoredCall};
use crate::{CallResult, Context, Error, JobState, Status, Waiting};

/// A recorded call.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Job {
    /// Its id.
    pub id: String,
    /// Where it stands.
    pub state: JobState,
    /// The caller's name; empty for the operator.
    pub caller: String,
    /// When it was made, in RFC 3339.
    pub created_at: String,
    /// The exact input that will run. It is erased when the job ends, unless it can be resumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// The caller's context, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Context>,
    /// Why it counts as writing, likewise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<String>,
    /// The plan that will run, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Value>,
    /// Its result, which is `pending` until it is done.
    pub result: CallResult,
    /// The [label](crate::Builder::label) of the host that made it.
    #[serde(skip)]
    pub label: String,
}

impl Row {
    fn call(&self) -> Option<StoredCall> {
        serde_json::from_str(self.call.as_ref()?).ok()
    }

    fn ended_by(&self, error: Error) -> CallResult {
        let result = CallResult::new(self.skill.clone(), self.trace_id.clone(), Err(error));
        CallResult { job_id: Some(self.id.clone()), version: Some(self.version.clone()), ..result }
    }

    fn outcome(&self) -> CallResult {
        match self.result.as_deref().filter(|_| self.state == JobState::Done) {
            Some(json) => {
                serde_json::from_str(json).unwrap_or_else(|error| self.ended_by(Error::internal(error)))
            }
            None => {
                let waiting_for = Some(if self.state == JobState::Waiting {
                    Waiting::Approval
                } else {
                    Waiting::Completion
                });
                CallResult {
                    status: Status::Pending,
                    error: None,
                    waiting_for,
                    ..self.ended_by(Error::cancelled())
                }
            }
        }
    }
}

impl From<Row> for Job {
    fn from(row: Row) -> Self {
        let (input, context, writes, plan) = row
            .call()
            .map(|call| (Some(call.input), call.context, call.writes, call.plan))
            .unwrap_or_default();
        Self {
            result: row.outcome(),
            created_at: jiff::Timestamp::from_millisecond(row.created_at).unwrap_or_default().to_string(),
            id: row.id,
            state: row.state,
            caller: row.owner,
            label: row.setup,
            context: context.map(std::sync::Arc::unwrap_or_clone),
            input,
            writes,
            plan: plan.map(|(plan, _)| plan),
        }
    }
}

pub(crate) fn changed(skill: &str) -> Error {
    let message = format!(
        "`{skill}`, a skill that it calls or one of their folders has changed since this call was made"
    );
    Error::new(crate::code::APPROVAL_DENIED, message).with_hint(
        "put the files back and resume the job; or make the call again, which repeats any write that the job has made".to_owned(),
    )
}

/// A job's skill was there when the job was made, so if it is missing now, it has changed.
pub(crate) fn explain_change(error: Error, skill: &str) -> Error {
    if [crate::code::NOT_FOUND, crate::code::INVALID_PLAN].contains(&&*error.code) {
        changed(skill)
    } else {
        error
    }
}
