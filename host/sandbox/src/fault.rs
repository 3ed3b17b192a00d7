//! The ways in which loading a component, or calling it, ends without a result.

use std::io;

use serde_json::Value;
use wasmtime::component::ResourceTableError;
use wasmtime::{PoolConcurrencyLimitError, Trap};

/// A failure that a guest reported itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// The guest's code. Nothing has checked yet that it may use it.
    pub code: Option<String>,
    /// What went wrong.
    pub message: String,
    /// More about it.
    pub details: Option<Value>,
}

/// Why a cell gave no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// [`Limits::fuel`](crate::Limits::fuel) ran out.
    #[error("the skill ran out of fuel")]
    Fuel,
    /// [`Limits::cpu`](crate::Limits::cpu) ran out.
    #[error("the skill ran out of CPU time")]
    Cpu,
    /// [`Limits::memory_bytes`](crate::Limits::memory_bytes) was passed.
    #[error("the skill ran out of memory")]
    Memory,
    /// The guest held too many host resources at once.
    #[error("the skill held too many files, streams or requests open at once")]
    Handles,
    /// [`Limits::tmp_bytes`](crate::Limits::tmp_bytes) was passed.
    #[error("the skill filled /tmp")]
    TmpBytes,
    /// [`Limits::tmp_files`](crate::Limits::tmp_files) was passed.
    #[error("the skill made too many files in /tmp")]
    TmpFiles,
    /// [`Limits::write_bytes`](crate::Limits::write_bytes) was passed.
    #[error("the skill wrote too much to its folders")]
    WriteBytes,
    /// [`Limits::write_files`](crate::Limits::write_files) was passed.
    #[error("the skill made too many files in its folders")]
    WriteFiles,
    /// [`Limits::network_bytes`](crate::Limits::network_bytes) was passed.
    #[error("the skill sent or received too much over HTTP")]
    NetworkBytes,
    /// [`Limits::requests`](crate::Limits::requests) was passed.
    #[error("the skill made too many HTTP requests")]
    Requests,
    /// [`Limits::output_bytes`](crate::Limits::output_bytes) was passed.
    #[error("the skill's output is too large")]
    Output,
    /// The deadline passed.
    #[error("the skill ran out of time")]
    Timeout,
    /// The caller cancelled.
    #[error("the call was cancelled")]
    Cancelled,
    /// The guest trapped.
    #[error("the skill crashed: {0}")]
    Crashed(String),
    /// The guest reported a failure.
    #[error("{}", .0.message)]
    Failed(Failure),
    /// The input does not fit the export's WIT types.
    #[error("{0}")]
    InvalidInput(String),
    /// The guest returned something other than JSON.
    #[error("the skill's output is not JSON: {0}")]
    InvalidOutput(String),
    /// No slot was free for the cell.
    #[error("too many cells are running")]
    Overloaded,
    /// The host itself went wrong.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Fault {
    /// Sorts an error out of Wasmtime. `last_words` is the end of the guest's stderr, where every
    /// language writes the reason for a panic.
    pub(crate) fn from_trap(error: &wasmtime::Error, last_words: &str) -> Self {
        if let Some(fault) = error.downcast_ref::<Self>() {
            return fault.clone();
        }
        if error.is::<PoolConcurrencyLimitError>() {
            return Self::Overloaded;
        }
        if let Some(ResourceTableError::Full) = error.downcast_ref() {
            return Self::Handles;
        }
        match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => Self::Fuel,
            Some(Trap::StackOverflow) => Self::Crashed("stack overflow".into()),
            Some(Trap::UnreachableCodeReached) if !last_words.is_empty() => Self::Crashed(last_words.into()),
            _ => Self::Crashed(format!("{}\n{last_words}", error.root_cause()).trim_end().into()),
        }
    }
}

/// Why a component can't be used.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The bytes are no component or WASI module, or one that the engine refuses.
    #[error("{0}")]
    Invalid(String),
    /// The component needs something that the host doesn't provide.
    #[error("the component imports `{0}`, which Skillcell does not provide")]
    MissingImport(String),
    /// The compiler failed, or passed its own limits.
    #[error("compiling failed: {0}")]
    Compile(String),
    /// The engine could not start.
    #[error("the WebAssembly engine could not start: {0}")]
    Engine(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl LoadError {
    pub(crate) fn invalid(error: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{error:#}"))
    }
}
