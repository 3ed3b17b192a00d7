//! Calls that a call makes: a skill's own, a workflow's steps, error handlers and compensations.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use skillcell_sandbox::{Budget, Journal};

use super::{Cause, Frame};
use crate::{CallResult, Error, Origin, Request};

#[derive(Clone)]
pub(crate) struct Nested {
    pub(crate) frame: Arc<Frame>,
    /// What that call has left to spend.
    pub(crate) budget: Budget,
    /// The new call's place among its job's steps.
    pub(crate) path: Option<String>,
    /// For a compensation, the skills that led to its write. It runs even past the deadline, or a cancellation.
    pub(crate) undoes: Option<Vec<(String, Origin)>>,
}

impl Frame {
    pub(crate) fn nested(self: &Arc<Self>, budget: Budget) -> Nested {
        Nested { frame: self.clone(), budget, path: None, undoes: None }
    }
}

impl Nested {
    /// Calls a skill with the frame's caller, context and deadline.
    pub(crate) fn call(self, skill: String, input: Value) -> BoxFuture<'static, CallResult> {
        let Request { context, caller, cancel, trace_id, .. } = &self.frame.request;
        let (context, caller, trace_id) = (context.clone(), caller.clone(), trace_id.clone());
        let cancel = cancel.clone().filter(|_| self.undoes.is_none());
        let request = Request {
            context,
            caller,
            cancel,
            trace_id,
            tracer: Some(self.frame.tracer.clone()),
            ..Request::new(skill, input)
        };
        let host = self.frame.host.clone();
        async move { super::call(&host, request, Cause::Parent(self)).await }.boxed()
    }
}

/// Moves a nested call's logs and denials to its parent's journal. Returns its outcome and what it spent.
pub(crate) fn absorb(mut result: CallResult, journal: &Journal) -> (Result<Value, Error>, Budget) {
    for line in result.logs.drain(..) {
        journal.log(line.level, &format!("{}: {}", result.skill, line.message));
    }
    result.denied.drain(..).for_each(|denial| journal.deny(denial));
    let spent =
        Budget { fuel: result.usage.fuel, cpu: Duration::from_secs_f64(result.usage.cpu_ms / 1000.0) };
    (result.into_result(), spent)
}
