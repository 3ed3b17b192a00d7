//! What a call returns, the same through every interface.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell_sandbox::{Denial, LogLine};

use crate::{Error, code};

/// How a call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It has an output.
    Success,
    /// It has an error.
    Error,
    /// It passed its deadline.
    Timeout,
    /// It was cancelled.
    Cancelled,
    /// It has a job id, and waits for approval or runs in the background.
    Pending,
}

impl Status {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Pending => "pending",
        }
    }
}

/// What a pending call is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Waiting {
    /// Someone's yes or no.
    Approval,
    /// Its own end.
    Completion,
}

/// What a call used, over all attempts and with the skills that it called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// Wall-clock time.
    pub duration_ms: f64,
    /// Measured CPU time in cells.
    pub cpu_ms: f64,
    /// Instructions.
    pub fuel: u64,
    /// The most memory that its cell held.
    pub peak_memory_kb: u64,
    /// How often it ran: 0 for a cached result, and over 1 after retries.
    pub attempts: u32,
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// The result of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallResult {
    /// How it stands.
    pub status: Status,
    /// The output, on success.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[schemars(with = "Value")]
    pub output: Option<Value>,
    /// The error, unless it succeeded or is pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The job that holds this call, if it can be looked up later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// What it is waiting for, while pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<Waiting>,
    /// The W3C trace id that it shares with every call it made.
    pub trace_id: String,
    /// The skill's name.
    pub skill: String,
    /// The version that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// What it used.
    pub usage: Usage,
    /// What it logged and printed.
    pub logs: Vec<LogLine>,
    /// What it was refused, even if it coped.
    pub denied: Vec<Denial>,
}

/// An output of `null` is still an output.
pub(crate) fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl CallResult {
    /// A result with no usage, logs or denials.
    pub fn new(skill: String, trace_id: String, outcome: Result<Value, Error>) -> Self {
        let status = match outcome.as_ref().map_err(|error| &*error.code) {
            Ok(_) => Status::Success,
            Err(code::TIMEOUT) => Status::Timeout,
            Err(code::CANCELLED) => Status::Cancelled,
            Err(_) => Status::Error,
        };
        let (output, error) = outcome.map_or_else(|error| (None, Some(error)), |output| (Some(output), None));
        let (job_id, waiting_for, version, usage, logs, denied) = Default::default();
        Self { status, output, error, job_id, waiting_for, trace_id, skill, version, usage, logs, denied }
    }

    /// The output, or the error. A pending call becomes a `SKILL_APPROVAL_PENDING`, with its `job_id`
    /// in the details.
    pub fn into_result(self) -> Result<Value, Error> {
        self.output.ok_or_else(|| {
            self.error.unwrap_or_else(|| Error {
                details: Some(serde_json::json!({"job_id": self.job_id}).into()),
                hint: Some(
                    "call `Host::approve` with the job id, or make the request with `Request::approved`"
                        .into(),
                ),
                ..Error::new(code::APPROVAL_PENDING, format_args!("`{}` is pending", self.skill))
            })
        })
    }
}
