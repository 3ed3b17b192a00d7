//! A call that a canary takes, and the same call of the old version beside it.

use std::sync::Arc;

use serde_json::json;

use super::Rollout;
use crate::pipeline::{self, Cause, Nested};
use crate::{Approval, CallResult, Catalog, Host, Request, Skill, code, new_trace_id};

pub(crate) struct Canary {
    rollout: Rollout,
    old: Arc<Skill>,
    new: Arc<Skill>,
}

impl Canary {
    /// The canary that takes `request`, if one does. A call that pins a version is left alone.
    pub(crate) fn of(catalog: &Catalog, request: &mut Request) -> Option<Self> {
        let rollout = catalog.rollout(&request.skill).filter(|_| request.replay.is_none())?;
        let trace_id = match &request.tracer {
            Some(tracer) if tracer.script().is_some() => return None,
            Some(tracer) => tracer.trace_id(),
            None => request.trace_id.get_or_insert_with(new_trace_id),
        };
        let versions = catalog.versions(&rollout.skill);
        let new = versions.iter().find(|skill| skill.version() == rollout.version)?.clone();
        let is_taken = rollout.takes(request.idempotency_key.as_deref().unwrap_or(trace_id));
        is_taken.then(|| Self { rollout: rollout.clone(), old: versions[0].clone(), new })
    }

    pub(crate) fn call(
        self,
        host: &Host,
        request: Request,
        cause: Cause,
    ) -> futures_util::future::BoxFuture<'_, CallResult> {
        Box::pin(self.run(host, request, cause))
    }

    async fn run(self, host: &Host, mut request: Request, cause: Cause) -> CallResult {
        let pinned = |skill: &Skill| format!("{}@{}", skill.name(), skill.version());
        let is_harmless = |skill: &Arc<Skill>| {
            skill.writes().is_empty() && skill.approval() == Approval::Allow && !skill.is_planner()
        };
        request.skill = pinned(&self.new);
        if !is_harmless(&self.old) || !is_harmless(&self.new) || Arc::ptr_eq(&self.old, &self.new) {
            let is_fit = self.old_takes(host, &request).await;
            let result = pipeline::enter(host, request, cause).await;
            if is_fit && is_refused(&result) {
                self.pause(host, format!("it refuses input that {} takes", self.old.version())).await;
            }
            return result;
        }
        // The twin is nobody's job, and no step of one.
        let Request { context, caller, cancel, trace_id, parent_span, tracer, .. } = request.clone();
        let twin = Request {
            context,
            caller,
            cancel,
            trace_id,
            parent_span,
            tracer,
            ..Request::new(pinned(&self.old), request.input.clone())
        };
        let twin_cause = if let Cause::Parent(nested) = &cause {
            Cause::Parent(Nested { path: None, ..nested.clone() })
        } else {
            Cause::Caller
        };
        let (sender, answer) = tokio::sync::oneshot::channel();
        let shared = host.clone();
        // The caller does not wait for it.
        host.0.comparisons.spawn(async move {
            let old = Box::pin(pipeline::enter(&shared, twin, twin_cause)).await;
            if let Ok(new) = answer.await {
                self.compare(&shared, old, new).await;
            }
        });
        let result = pipeline::enter(host, request, cause).await;
        let _ = sender.send(result.clone());
        result
    }

    /// A failure is left to the error rate, unless the new schema refuses what the old version took.
    async fn compare(&self, host: &Host, old: CallResult, new: CallResult) {
        let refusal = is_refused(&new).then(|| json!(code::INVALID_INPUT));
        let (Some(before), Some(after)) = (old.output, new.output.or(refusal)) else { return };
        let mut changes = crate::diff::diff(&before, &after, &self.rollout.ignore);
        let is_private = self.old.has_sensitive_fields()
            || self.new.has_sensitive_fields()
            || !self.new.policy.config.traces.payloads;
        changes
            .iter_mut()
            .filter(|_| is_private)
            .for_each(|change| (change.before, change.after) = (Some("***".into()), Some("***".into())));
        let event = changes
            .first()
            .map(|_| json!({"at_ms": crate::store::now_ms(), "trace_id": new.trace_id, "changes": changes}));
        host.0.watch.note_comparison(&self.rollout, event);
        if let Some(first) = changes.first() {
            let place = if first.path.is_empty() { String::new() } else { format!(" at {}", first.path) };
            self.pause(host, format!("the output changed{place}")).await;
        }
    }

    /// Whether the old version's schema takes the input, which can be known without running it.
    async fn old_takes(&self, host: &Host, request: &Request) -> bool {
        let Ok(loaded) = self.old.definition.load(&host.0.loader).await else { return false };
        if pipeline::check_size(&self.old, &request.input).is_err() {
            return false;
        }
        loaded.input.as_ref().is_none_or(|schema| {
            let (mut input, trace_id) =
                (request.input.clone(), request.trace_id.as_deref().unwrap_or_default());
            schema.inject(&mut input, request.context.as_deref(), trace_id).is_ok()
                && schema.admit(&mut input).is_ok()
        })
    }

    async fn pause(&self, host: &Host, reason: String) {
        let stored = host.store_rollout_figures().await;
        if let Err(error) = host.pause_rollout(&self.rollout, reason).await.and(stored) {
            tracing::warn!("{error}");
        }
    }
}

fn is_refused(result: &CallResult) -> bool {
    result.usage.attempts == 0 && result.error.as_ref().is_some_and(|error| error.code == code::INVALID_INPUT)
}
