//! Why a call failed.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillcell_sandbox::Fault;

use crate::Skill;

/// The host's own error codes. A skill may declare more.
#[allow(missing_docs, reason = "docs/results.md describes each")]
pub mod code {
    pub const NOT_FOUND: &str = "SKILL_NOT_FOUND";
    pub const LOAD_FAILED: &str = "SKILL_LOAD_FAILED";
    pub const INVALID_INPUT: &str = "SKILL_INVALID_INPUT";
    pub const INVALID_OUTPUT: &str = "SKILL_INVALID_OUTPUT";
    pub const FUEL_EXHAUSTED: &str = "SKILL_FUEL_EXHAUSTED";
    pub const CPU_LIMIT: &str = "SKILL_CPU_LIMIT";
    pub const MEMORY_LIMIT: &str = "SKILL_MEMORY_LIMIT";
    pub const DISK_LIMIT: &str = "SKILL_DISK_LIMIT";
    pub const NETWORK_LIMIT: &str = "SKILL_NETWORK_LIMIT";
    pub const OUTPUT_LIMIT: &str = "SKILL_OUTPUT_LIMIT";
    pub const TIMEOUT: &str = "SKILL_TIMEOUT";
    pub const CANCELLED: &str = "SKILL_CANCELLED";
    pub const CRASHED: &str = "SKILL_CRASHED";
    pub const FAILED: &str = "SKILL_FAILED";
    pub const PERMISSION_DENIED: &str = "SKILL_PERMISSION_DENIED";
    pub const APPROVAL_DENIED: &str = "SKILL_APPROVAL_DENIED";
    pub const APPROVAL_PENDING: &str = "SKILL_APPROVAL_PENDING";
    pub const LOOP_DETECTED: &str = "SKILL_LOOP_DETECTED";
    pub const INVALID_PLAN: &str = "SKILL_INVALID_PLAN";
    pub const COMPENSATION_FAILED: &str = "SKILL_COMPENSATION_FAILED";
    pub const STEP_LIMIT: &str = "SKILL_STEP_LIMIT";
    pub const TOKEN_LIMIT: &str = "SKILL_TOKEN_LIMIT";
    pub const UNAVAILABLE: &str = "INFRA_UNAVAILABLE";
    pub const UPSTREAM_TIMEOUT: &str = "INFRA_TIMEOUT";
    pub const RATE_LIMITED: &str = "INFRA_RATE_LIMITED";
    pub const OVERLOADED: &str = "SYS_OVERLOADED";
    pub const INTERNAL: &str = "SYS_INTERNAL";
    pub const OUTCOME_UNKNOWN: &str = "SYS_OUTCOME_UNKNOWN";

    /// The codes that any skill may raise without declaring them.
    pub(crate) const OPEN_TO_SKILLS: [&str; 5] =
        [FAILED, INVALID_INPUT, UNAVAILABLE, UPSTREAM_TIMEOUT, RATE_LIMITED];
}

/// Room for a long traceback.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// A failed call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    /// What sort of failure it is, such as `SKILL_INVALID_INPUT`.
    pub code: Cow<'static, str>,
    /// What went wrong.
    pub message: String,
    /// What would fix it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The fields that failed validation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldError>,
    /// Whatever else the skill reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<Value>>,
    /// How long to wait before trying again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u32>,
    /// Whether a skill chose the code, so that it has yet to be checked against the manifest.
    #[serde(skip)]
    pub(crate) is_skills_own: bool,
    /// Whether no connection was made, so that the server has seen nothing.
    #[serde(skip)]
    pub(crate) is_unsent: bool,
    /// Whether the exchange broke off, so that the server may have acted.
    #[serde(skip)]
    pub(crate) is_cut_off: bool,
}

/// One field that failed validation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FieldError {
    /// A JSON Pointer to it.
    pub field: String,
    /// What is wrong with it.
    pub reason: String,
}

/// Shortens `text` to about `bytes`, on a character boundary.
pub(crate) fn clip(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
    text
}

/// The words of the innermost error, which are the ones that say what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

impl Error {
    /// An error with one of the [`code`]s, or one that the skill declares.
    pub fn new(code: impl Into<Cow<'static, str>>, message: impl fmt::Display) -> Self {
        let message = clip(message.to_string(), MAX_MESSAGE_BYTES);
        let (hint, fields, details, retry_after_ms, is_skills_own, is_unsent, is_cut_off) =
            Default::default();
        Self {
            code: code.into(),
            message,
            hint,
            fields,
            details,
            retry_after_ms,
            is_skills_own,
            is_unsent,
            is_cut_off,
        }
    }

    /// A `SKILL_FAILED`.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(code::FAILED, message)
    }

    /// Adds what would fix it.
    pub fn with_hint(mut self, hint: impl Into<Option<String>>) -> Self {
        self.hint = hint.into();
        self
    }

    /// A `SYS_OVERLOADED`.
    pub fn overloaded(message: impl fmt::Display) -> Self {
        Self { retry_after_ms: Some(1000), ..Self::new(code::OVERLOADED, message) }
    }

    /// A `SYS_INTERNAL`.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(code::INTERNAL, message)
    }

    pub(crate) fn from_fault(fault: Fault, skill: &Skill) -> Self {
        let limit = |code, key| Self::new(code, &fault).with_hint(skill.how_to_raise(key));
        match fault {
            Fault::Fuel => limit(code::FUEL_EXHAUSTED, "fuel"),
            Fault::Cpu => limit(code::CPU_LIMIT, "cpu_ms"),
            Fault::Memory => limit(code::MEMORY_LIMIT, "memory_kb"),
            Fault::TmpBytes => limit(code::DISK_LIMIT, "tmp_kb"),
            Fault::TmpFiles => limit(code::DISK_LIMIT, "tmp_files"),
            Fault::WriteBytes => limit(code::DISK_LIMIT, "write_kb"),
            Fault::WriteFiles => limit(code::DISK_LIMIT, "write_files"),
            Fault::NetworkBytes => limit(code::NETWORK_LIMIT, "network_kb"),
            Fault::Requests => limit(code::NETWORK_LIMIT, "requests"),
            Fault::Output => limit(code::OUTPUT_LIMIT, "output_kb"),
            Fault::Timeout => limit(code::TIMEOUT, "timeout_ms"),
            Fault::Handles => Self::new(code::MEMORY_LIMIT, fault),
            Fault::Cancelled => Self::cancelled(),
            Fault::Crashed(_) => Self::new(code::CRASHED, fault),
            Fault::InvalidInput(_) => Self::new(code::INVALID_INPUT, fault),
            Fault::InvalidOutput(_) => Self::new(code::INVALID_OUTPUT, fault),
            Fault::Overloaded => Self::overloaded(fault),
            Fault::Internal(_) => Self::internal(fault),
            Fault::Failed(failure) => {
                let code = failure.code.map_or(code::FAILED.into(), |code| Cow::from(clip(code, 100)));
                Self {
                    details: failure.details.map(Box::new),
                    is_skills_own: true,
                    ..Self::new(code, failure.message)
                }
            }
        }
    }

    /// A `SKILL_CANCELLED`.
    pub fn cancelled() -> Self {
        Self::new(code::CANCELLED, Fault::Cancelled)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for Error {}
