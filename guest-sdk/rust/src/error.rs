//! How a skill fails.

use std::fmt::Display;

use serde_json::Value;

use crate::bindings::Failure;

/// What a skill returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call. `?` turns any other error into one, with its causes.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    /// A code that the manifest declares, or `SKILL_FAILED`.
    pub code: String,
    /// What went wrong.
    pub message: String,
    /// More about it.
    pub details: Option<Value>,
}

impl Error {
    /// A failure with a code that the manifest declares under `error_codes`.
    pub fn new(code: &str, message: impl Display) -> Self {
        Self { code: code.into(), message: message.to_string(), details: None }
    }

    /// A `SKILL_FAILED`.
    pub fn failed(message: impl Display) -> Self {
        Self::new("SKILL_FAILED", message)
    }

    /// A `SKILL_INVALID_INPUT`, for what a schema can't check. A model takes it as a cue to correct its arguments.
    pub fn invalid_input(message: impl Display) -> Self {
        Self::new("SKILL_INVALID_INPUT", message)
    }

    /// Adds details.
    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    pub(crate) fn from_failure(Failure { code, message, details }: Failure) -> Self {
        Self { code, message, details: details.and_then(|json| serde_json::from_str(&json).ok()) }
    }

    pub(crate) fn into_failure(self) -> Failure {
        Failure {
            code: self.code,
            message: self.message,
            details: self.details.map(|details| details.to_string()),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        Self::failed(causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}")))
    }
}
