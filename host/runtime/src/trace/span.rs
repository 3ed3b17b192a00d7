//! A span, as it is stored and read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell_sandbox::{Denial, LogLine, Tape};

/// What a span is of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpanKind {
    /// A call of a skill, a workflow or a plan.
    #[default]
    Call,
    /// An agent run, from its request or an approval until it ends or waits.
    Run,
    /// One turn of a model.
    Model,
}

/// One thing that happened. docs/traces.md describes every field.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[allow(missing_docs, reason = "docs/traces.md is the reference")]
pub struct Span {
    pub trace_id: String,
    pub span_id: String,
    pub parent_span_id: Option<String>,
    pub kind: SpanKind,
    pub skill_name: Option<String>,
    pub skill_version: Option<String>,
    pub step: Option<String>,
    pub caller: String,
    pub job_id: Option<String>,
    pub started_at_us: i64,
    pub duration_ms: f64,
    pub status: String,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
    pub error_hint: Option<String>,
    pub input_hash: Option<String>,
    pub output_hash: Option<String>,
    pub context_tags: Option<Value>,
    pub fuel: Option<u64>,
    pub cpu_ms: Option<f64>,
    pub peak_memory_kb: Option<u64>,
    pub attempts: Option<u32>,
    pub hosts: Vec<String>,
    pub folders: Vec<String>,
    pub denied: Vec<Denial>,
    pub details: Option<Value>,
    pub setup: String,
    /// Absent in a list, and where the config has `payloads: false`.
    #[serde(flatten)]
    pub payload: Payload,
}

/// The part of a span that never leaves the database for an exporter.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[allow(missing_docs, reason = "docs/traces.md is the reference")]
pub struct Payload {
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "crate::result::present")]
    #[schemars(with = "Option<Value>")]
    pub input: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "crate::result::present")]
    #[schemars(with = "Option<Value>")]
    pub output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<LogLine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Value>")]
    pub tape: Option<Box<Tape>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_masked: bool,
}

impl Span {
    /// Whether it stands for something that has yet to end, or never did.
    pub fn is_open(&self) -> bool {
        self.status == "pending" || self.status == RUNNING
    }

    /// How it ended, as far as that was kept.
    pub fn outcome(&self) -> Option<Result<Value, crate::Error>> {
        let Some(code) = &self.error_code else { return self.payload.output.clone().map(Ok) };
        Some(Err(crate::Error::new(code.clone(), self.error_message.as_deref().unwrap_or_default())
            .with_hint(self.error_hint.clone())))
    }
}

/// The status of a write that has been recorded and has not ended.
pub(crate) const RUNNING: &str = "running";
