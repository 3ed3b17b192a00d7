//! What a run tells of itself, the same through every interface.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell::{CallResult, Error, Job, Status};

use crate::{Candidate, Tokens};

/// A call that a model made.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CallRecord {
    /// `r1`, `r2` and so on. `read_result` takes it.
    pub id: String,
    /// The arguments, as the model gave them.
    pub input: Value,
    /// How it went.
    #[serde(flatten)]
    pub result: CallResult,
}

/// What a run used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunUsage {
    /// The model's turns.
    pub steps: u32,
    /// Its tokens, with those of summaries.
    #[serde(flatten)]
    pub tokens: Tokens,
    /// Wall-clock time, without that of waiting for approvals.
    pub duration_ms: u64,
}

/// How a run stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    /// `pending` while it waits for an approval.
    pub status: Status,
    /// The model's last words, on success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
    /// The answer's numbers that are in no result and not in the request.
    pub unverified: Vec<String>,
    /// The calls that it rests on, in order.
    pub calls: Vec<CallRecord>,
    /// Why it gave no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The job whose approval it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// Its id.
    pub run_id: String,
    /// The trace that it shares with its calls.
    pub trace_id: String,
    /// What it used.
    pub usage: RunUsage,
}

/// One thing that has happened in a run.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[allow(missing_docs, reason = "docs/agent.md describes each")]
pub enum Event<'a> {
    Started { run_id: &'a str, trace_id: &'a str, skills: &'a [Candidate] },
    Text { text: &'a str },
    Call { id: &'a str, skill: &'a str, input: &'a Value },
    Approval { job: &'a Job },
    Result(&'a CallRecord),
    Summarised,
    Done(&'a RunResult),
}

/// Watches a run, and decides on its writes.
#[async_trait::async_trait]
pub trait Observer: Send + Sync {
    /// Something has happened.
    fn event(&self, _event: Event) {}

    /// Whether a write may go ahead. With no answer the run is stored, and ends as `pending`.
    async fn approve(&self, _job: &Job) -> Option<bool> {
        None
    }
}

impl Observer for () {}
