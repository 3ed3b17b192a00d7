//! Running one attempt at a call: one trait, with an implementation for each type of skill.

#[cfg_attr(not(feature = "grpc"), path = "no_grpc.rs")]
mod grpc;
mod http;
mod instructions;
mod native;

use std::sync::Arc;

use serde_json::Value;
use skillcell_sandbox::{Cell, Entry, Journal, Limits, Usage};

pub(crate) use grpc::Rpc;
pub use http::retry_after;
pub(crate) use http::{Endpoint, RESERVED};
pub use instructions::Instructions;
pub use native::{Call, NativeSkill};

use crate::Error;
use crate::pipeline::Frame;

/// One run of a skill's implementation.
pub(crate) struct Attempt<'a> {
    pub(crate) frame: &'a Arc<Frame>,
    /// The skill's own, within what its parent has left.
    pub(crate) limits: Limits,
    pub(crate) journal: &'a Journal,
}

#[async_trait::async_trait]
pub(crate) trait Execute: Send + Sync {
    /// Must return by the frame's deadline, and promptly once it is cancelled.
    async fn execute(&self, input: &Value, attempt: Attempt<'_>) -> (Result<Value, Error>, Usage);
}

pub(crate) struct Wasm(pub(crate) Arc<Entry>);

#[async_trait::async_trait]
impl Execute for Wasm {
    async fn execute(
        &self,
        input: &Value,
        Attempt { frame, limits, journal }: Attempt<'_>,
    ) -> (Result<Value, Error>, Usage) {
        let cell = Cell {
            limits,
            grants: frame.grants(),
            deadline: frame.deadline,
            cancel: frame.request.cancel.clone(),
            journal: journal.clone(),
            services: Some(frame.clone()),
        };
        let outcome = cell.run(&self.0, input).await;
        (outcome.result.map_err(|fault| Error::from_fault(fault, &frame.skill)), outcome.usage)
    }
}
