//! A call, and who makes it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

/// Values for a schema's `injected` properties, such as `user_id`. No model can set them.
pub type Context = Map<String, Value>;

/// Hears a skill's `progress`.
pub type OnProgress = Arc<dyn Fn(Progress) + Send + Sync>;

/// How far a call has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// The amount done.
    pub done: f64,
    /// The amount in all, if known.
    pub total: Option<f64>,
    /// The skill's own words.
    pub message: String,
}

/// Who calls. Jobs, cached results and idempotency keys belong to their caller. The default is the
/// operator, who may call every skill.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// Its name; empty for the operator.
    pub name: String,
    /// The only skills that it may call, also by way of other skills.
    pub skills: Option<Arc<[String]>>,
}

impl Caller {
    /// Whether `skill` is open to it.
    pub fn may_call(&self, skill: &str) -> bool {
        self.skills.as_ref().is_none_or(|skills| skills.iter().any(|name| name == skill))
    }
}

/// One call, with everything that can be said about it.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// `NAME`, `NAME@1` or `NAME@1.9.0`.
    pub skill: String,
    /// A plan to run in place of a skill, with `input` for its `{name}`s.
    pub plan: Option<Value>,
    /// The arguments.
    pub input: Value,
    /// Passed unchanged to nested calls.
    pub context: Option<Arc<Context>>,
    /// Who calls.
    pub caller: Caller,
    /// Whether a write is approved in advance. The config's `deny` still wins.
    pub approved: bool,
    /// Makes a writing call stop once its input has been checked, with the output `{"rehearsed": true}`.
    pub rehearse: bool,
    /// Ends the call with a `cancelled` result. Dropping its future ends it too, unless it writes.
    pub cancel: Option<CancellationToken>,
    /// Hears the skill's progress.
    pub on_progress: Option<OnProgress>,
    /// Makes a repeat of this call return the first one's result.
    pub idempotency_key: Option<String>,
    /// Returns `pending` after this long, and lets the call go on as a job.
    pub background_after: Option<Duration>,
    /// A URL on the config's `callbacks` list, to which a worker posts the result.
    pub callback: Option<String>,
    /// The trace to join: 32 hex digits.
    pub trace_id: Option<String>,
    /// The span in that trace, of another process, under which the call goes.
    pub parent_span: Option<u64>,
    /// The open span of this process under which it goes, in place of those two.
    pub tracer: Option<crate::Tracer>,
    /// Set by [`Replay::request`](crate::Replay::request).
    pub(crate) replay: Option<crate::Replay>,
}

impl Request {
    /// A call by the operator.
    pub fn new(skill: impl Into<String>, input: Value) -> Self {
        Self { skill: skill.into(), input, ..Self::default() }
    }

    /// A plan, run by the operator.
    pub fn plan(plan: Value, input: Value) -> Self {
        Self { plan: Some(plan), input, ..Self::default() }
    }

    /// Approves the call in advance, should it write.
    pub fn approved(mut self) -> Self {
        self.approved = true;
        self
    }

    /// Adds a value to the context.
    pub fn with_context(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        Arc::make_mut(self.context.get_or_insert_default()).insert(key.into(), value.into());
        self
    }
}

/// A new W3C trace id. It starts with the time, so that the index of traces grows at its end.
pub fn new_trace_id() -> String {
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    hex::encode((now << 80 | fastrand::u128(1..1 << 80)).to_be_bytes())
}

/// 128 bits that nobody can guess, in hex.
///
/// # Panics
/// If the operating system has no randomness to give.
pub fn new_secret_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    hex::encode(bytes)
}
