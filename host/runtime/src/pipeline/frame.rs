//! One call in flight, and the calls that it makes.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use skillcell_sandbox::{Budget, Denial, DenialKind, Failure, Fault, Grants, Journal, Services};
use tokio_util::task::AbortOnDropHandle;

use super::replay::Part;
use super::{Cause, Nested, absorb};
use crate::config::{Link, Service, admits};
use crate::error::clip;
use crate::graph::Undo;
use crate::registry::Loaded;
use crate::store::Ledger;
use crate::trace::Entry;
use crate::{CallResult, Catalog, Error, Host, Progress, Request, Skill, Tracer, code, is_valid_name};

pub(crate) struct Frame {
    pub(crate) host: Host,
    /// A whole call tree sees one catalogue, so what was approved is what runs.
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) skill: Arc<Skill>,
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) request: Request,
    pub(crate) tracer: Tracer,
    pub(super) part: Option<Arc<Part>>,
    pub(crate) parent: Option<Nested>,
    /// Its place among its job's steps. The job itself has the empty one.
    pub(super) path: Option<String>,
    /// Set on the outermost call, once that is a job.
    pub(crate) ledger: OnceLock<Arc<Ledger>>,
    /// The writes that it and the calls under it have finished, in order.
    pub(crate) writes: Mutex<Vec<Undo>>,
    /// For a graph, the steps that did not run because of a `when`.
    pub(crate) skipped: Mutex<Vec<String>>,
    pub(crate) deadline: Instant,
    /// The lock that it holds.
    pub(super) lock: OnceLock<String>,
    pub(super) checkpoint: Mutex<Option<String>>,
    /// The last failure of a skill that it called. It may pass that code on.
    pub(super) child_error: Mutex<Option<Error>>,
}

impl Frame {
    pub(super) fn new(
        host: Host,
        catalog: Arc<Catalog>,
        skill: Arc<Skill>,
        loaded: Arc<Loaded>,
        mut request: Request,
        cause: Cause,
        (tracer, part): (Tracer, Option<Arc<Part>>),
    ) -> Self {
        let (parent, ledger) = match cause {
            Cause::Parent(nested) => (Some(nested), OnceLock::new()),
            Cause::Job(resumed) => (None, resumed.ledger.into()),
            Cause::Caller => (None, OnceLock::new()),
        };
        let (own, path) = (
            Instant::now() + skill.quota.timeout(),
            parent.as_ref().map_or(Some(String::new()), |nested| nested.path.clone()),
        );
        let deadline = parent
            .as_ref()
            .filter(|nested| nested.undoes.is_none())
            .map_or(own, |nested| own.min(nested.frame.deadline));
        if parent.is_none() && crate::jobs::wants_record(&skill, &request) {
            // A job is cancelled by a token of its own, which must not cancel the caller's.
            request.cancel = Some(request.cancel.map(|cancel| cancel.child_token()).unwrap_or_default());
        }
        let (writes, skipped, lock, checkpoint, child_error) = Default::default();
        Self {
            host,
            catalog,
            skill,
            loaded,
            request,
            tracer,
            part,
            parent,
            path,
            ledger,
            writes,
            skipped,
            deadline,
            lock,
            checkpoint,
            child_error,
        }
    }

    /// This call and those that led to it.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |frame| frame.parent.as_ref().map(|nested| &*nested.frame))
    }

    /// Every skill that has a say in this call.
    fn links(&self) -> Vec<Link<'_>> {
        let undone = self
            .chain()
            .flat_map(|frame| frame.parent.iter().flat_map(|nested| nested.undoes.iter().flatten()));
        self.chain()
            .map(|frame| frame.skill.definition.link())
            .chain(undone.map(|(name, origin)| Link { name, origin: *origin }))
            .collect()
    }

    /// Refuses a call that would give a folder which nobody named the use of the config.
    pub(crate) fn check_named(&self) -> Result<(), Error> {
        admits(&self.links(), None, "").map_err(|reason| Error::new(code::PERMISSION_DENIED, reason))
    }

    pub(crate) fn grants(&self) -> Arc<Grants> {
        let granted = || self.skill.policy.grants(&self.skill.definition, &self.links());
        match &self.part {
            Some(part) => self.without_effects(part, granted()).into(),
            None if self.parent.is_some() => granted().into(),
            None => self.skill.own_grants().clone(),
        }
    }

    pub(crate) fn service(&self, name: &str) -> Result<&Service, Error> {
        self.skill.policy.service(name, &self.links())
    }

    /// The W3C headers for a server. Only one of the operator's own services is told the context.
    pub(crate) fn headers(&self, is_service: bool) -> http::HeaderMap {
        let parent = format!(
            "00-{}-{:016x}-01",
            self.request.trace_id.as_deref().unwrap_or_default(),
            self.tracer.id()
        );
        let encoded =
            |text: &str| percent_encoding::utf8_percent_encode(text, crate::execute::RESERVED).to_string();
        let context = self.request.context.iter().filter(|_| is_service).flat_map(|context| context.iter());
        let members = context.map(|(key, value)| {
            format!(
                "{}={}",
                encoded(key),
                value.as_str().map_or_else(|| encoded(&value.to_string()), encoded)
            )
        });
        let headers = [("traceparent", parent), ("baggage", members.collect::<Vec<_>>().join(","))]
            .into_iter()
            .filter(|(_, value)| !value.is_empty());
        headers
            .filter_map(|(name, value)| Some((http::HeaderName::from_static(name), value.try_into().ok()?)))
            .collect()
    }

    pub(crate) fn result(&self, outcome: Result<Value, Error>) -> CallResult {
        let result = CallResult::new(
            self.skill.name().into(),
            self.request.trace_id.clone().unwrap_or_default(),
            outcome,
        );
        CallResult { version: Some(self.skill.version().into()), ..result }
    }

    /// Its span as far as it is known before it runs.
    pub(crate) fn entry(&self) -> Entry {
        let job_id = self.chain().last().and_then(|root| root.ledger.get()).map(|ledger| ledger.job.clone());
        Entry {
            skill: Some(self.skill.clone()),
            step: self.path.clone().filter(|path| !path.is_empty()),
            job_id,
            details: Some(std::mem::take(&mut *self.skipped.lock()))
                .filter(|steps| !steps.is_empty())
                .map(|steps| serde_json::json!({"skipped": steps})),
            ..Entry::default()
        }
    }

    /// Waits for `work`, unless the call is cancelled or out of time first.
    pub(crate) async fn within_deadline<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let timed = async {
            tokio::time::timeout_at(self.deadline.into(), work)
                .await
                .map_err(|_| Error::from_fault(Fault::Timeout, &self.skill))
        };
        match &self.request.cancel {
            Some(cancel) => {
                cancel.run_until_cancelled(timed).await.unwrap_or_else(|| Err(Error::cancelled()))
            }
            None => timed.await,
        }
    }

    /// A skill's own `call`.
    pub(crate) async fn call_permitted(
        self: &Arc<Self>,
        skill: String,
        input: Value,
        budget: Budget,
        journal: &Journal,
    ) -> (Result<Value, Error>, Budget) {
        let name = skill.split('@').next().unwrap_or_default();
        let Some(target) = self.skill.manifest().permissions.target(&skill) else {
            let target = clip(skill.clone(), 100);
            let hint = format!(
                "add `{}` to `permissions.skills` in the manifest",
                if is_valid_name(name) { name } else { "NAME" }
            );
            let error = Error::new(
                code::PERMISSION_DENIED,
                format_args!("`{}` may not call `{target}`", self.skill.name()),
            );
            journal.deny(Denial { kind: DenialKind::Skill, target, hint: hint.clone() });
            return (Err(self.child_error.lock().insert(error.with_hint(hint)).clone()), Budget::default());
        };
        // A task of its own keeps the child off its parent's small stack, and off its CPU clock.
        let child = AbortOnDropHandle::new(tokio::spawn(self.nested(budget).call(target.into(), input)));
        let (outcome, spent) =
            absorb(child.await.unwrap_or_else(|error| self.result(Err(Error::internal(error)))), journal);
        (outcome.inspect_err(|error| *self.child_error.lock() = Some(error.clone())), spent)
    }
}

#[async_trait::async_trait]
impl Services for Frame {
    fn progress(&self, done: f64, total: Option<f64>, message: &str) {
        if let Some(on_progress) = &self.request.on_progress {
            on_progress(Progress { done, total, message: message.into() });
        }
    }

    async fn call(
        self: Arc<Self>,
        skill: String,
        input: String,
        budget: Budget,
        journal: &Journal,
    ) -> (Result<String, Failure>, Budget) {
        // Parsed JSON is many times its text, so the text is measured first.
        let too_large = input.len() as u64 > self.skill.limits.output_bytes;
        let parsed = if too_large {
            Err("it is over this skill's `output_kb`".into())
        } else {
            serde_json::from_str(&input).map_err(|error| error.to_string())
        };
        let (result, spent) = match parsed {
            Ok(input) => self.call_permitted(skill, input, budget, journal).await,
            Err(reason) => (
                Err(Error::failed(format_args!("the input for the called skill can't be used: {reason}"))),
                Budget::default(),
            ),
        };
        let failure = |error: Error| Failure {
            code: Some(error.code.into()),
            message: error.message,
            details: error.details.map(|details| *details),
        };
        (result.map(|output| output.to_string()).map_err(failure), spent)
    }

    async fn checkpoint(&self, state: String) -> Result<(), Fault> {
        *self.checkpoint.lock() = Some(state.clone());
        self.note("checkpoint", state.into()).await.map_err(|error| Fault::Internal(error.message))
    }

    fn restore(&self) -> Option<String> {
        self.checkpoint.lock().clone().or_else(|| self.noted("checkpoint")?.as_str().map(Into::into))
    }
}
