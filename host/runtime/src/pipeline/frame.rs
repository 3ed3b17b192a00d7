//! One call in flight, and the calls that it makes.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use skillcell_sandbox::{Budget, Denial, DenialKind, Failure, Fault, Grants, Journal, Services};
use tokio_util::task::AbortOnDropHandle;

use super::Cause;
use crate::error::clip;
use crate::registry::Loaded;
use crate::{CallResult, Catalog, Error, Host, Progress, Request, Skill, code, is_valid_name};

pub(crate) struct Frame {
    pub(crate) host: Host,
    /// A whole call tree sees one catalogue, so what was approved is what runs.
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) skill: Arc<Skill>,
    pub(crate) loaded: Arc<Loaded>,
    pub(crate) request: Request,
    pub(crate) parent: Option<(Arc<Frame>, Budget)>,
    pub(crate) deadline: Instant,
    /// The lock that it holds.
    pub(super) lock: OnceLock<String>,
    checkpoint: Mutex<Option<String>>,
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
    ) -> Self {
        let parent = if let Cause::Parent(parent, budget) = cause { Some((parent, budget)) } else { None };
        let own = Instant::now() + skill.quota.timeout();
        let deadline = parent.as_ref().map_or(own, |(parent, _)| own.min(parent.deadline));
        if parent.is_none() && crate::jobs::wants_record(&skill, &request) {
            // A job is cancelled by a token of its own, which must not cancel the caller's.
            request.cancel = Some(request.cancel.map(|cancel| cancel.child_token()).unwrap_or_default());
        }
        let (lock, checkpoint, child_error) = Default::default();
        Self { host, catalog, skill, loaded, request, parent, deadline, lock, checkpoint, child_error }
    }

    /// This call and those that led to it.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |frame| frame.parent.as_ref().map(|(parent, _)| &**parent))
    }

    /// Refuses a call that would give a folder which nobody named the use of the config.
    pub(crate) fn check_named(&self) -> Result<(), Error> {
        let Some(stranger) = self.chain().find(|frame| frame.skill.origin() == crate::Origin::Unnamed) else {
            return Ok(());
        };
        let message = format!(
            "`{}` is in a folder that nobody named, so it gets nothing from the config",
            stranger.skill.name()
        );
        Err(Error::new(code::PERMISSION_DENIED, message).with_hint("pass `--skills ./skills`".to_owned()))
    }

    pub(crate) fn grants(&self) -> Arc<Grants> {
        if self.parent.is_none() {
            return self.skill.own_grants().clone();
        }
        let chain: Vec<_> = self.chain().map(|frame| frame.skill.definition.link()).collect();
        self.skill.policy.grants(&self.skill.definition, &chain).into()
    }

    pub(crate) fn result(&self, outcome: Result<Value, Error>) -> CallResult {
        let result = CallResult::new(
            self.skill.name().into(),
            self.request.trace_id.clone().unwrap_or_default(),
            outcome,
        );
        CallResult { version: Some(self.skill.version().into()), ..result }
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

    /// Calls a skill on this one's behalf, with its caller, context, deadline and budget.
    pub(super) fn call_child(
        self: &Arc<Self>,
        skill: String,
        input: Value,
        budget: Budget,
    ) -> BoxFuture<'static, CallResult> {
        let Request { context, caller, cancel, trace_id, .. } = self.request.clone();
        let request = Request { context, caller, cancel, trace_id, ..Request::new(skill, input) };
        let (host, parent) = (self.host.clone(), self.clone());
        // A task of its own keeps the child off its parent's small stack, and off its CPU clock.
        let child = AbortOnDropHandle::new(tokio::spawn(async move {
            super::call(&host, request, Cause::Parent(parent, budget)).await
        }));
        let parent = self.clone();
        child
            .map(move |joined| joined.unwrap_or_else(|error| parent.result(Err(Error::internal(error)))))
            .boxed()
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
        let mut permitted = self.skill.manifest().permissions.skills.iter();
        // A permission that pins a version decides which one runs.
        let Some(target) = permitted
            .find(|entry| entry.split('@').next() == Some(name))
            .map(|entry| if entry == name { &skill } else { entry })
        else {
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
        let mut result = self.call_child(target.clone(), input, budget).await;
        for line in result.logs.drain(..) {
            journal.log(line.level, &format!("{}: {}", result.skill, line.message));
        }
        result.denied.drain(..).for_each(|denial| journal.deny(denial));
        let spent =
            Budget { fuel: result.usage.fuel, cpu: Duration::from_secs_f64(result.usage.cpu_ms / 1000.0) };
        (result.into_result().inspect_err(|error| *self.child_error.lock() = Some(error.clone())), spent)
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

    fn checkpoint(&self, state: String) {
        *self.checkpoint.lock() = Some(state);
    }

    fn restore(&self) -> Option<String> {
        self.checkpoint.lock().clone()
    }
}
