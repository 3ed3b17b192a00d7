//! Recording a call, and running it so that its result is recorded too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use skillcell_sandbox::Digest;
use tokio_util::sync::CancellationToken;

use crate::pipeline::{Frame, perform};
use crate::store::{Row, Store, StoredCall, now_ms};
use crate::{CallResult, Error, JobState, Request, Skill, code, new_secret_id};

const MAX_KEY_BYTES: usize = 255;

/// Whether the call is, or may become, a job.
pub(crate) fn wants_record(skill: &Skill, request: &Request) -> bool {
    !skill.writes().is_empty() || can_be_collected(request) || request.background_after.is_some()
}

/// Whether its result is wanted even if the caller has gone.
fn can_be_collected(request: &Request) -> bool {
    request.idempotency_key.is_some() || request.callback.is_some()
}

pub(crate) async fn submit(frame: Arc<Frame>, input: Value, needs_approval: bool) -> CallResult {
    record_and_run(&frame, input.into(), needs_approval)
        .await
        .unwrap_or_else(|error| frame.result(Err(error)))
}

async fn record_and_run(
    frame: &Arc<Frame>,
    input: Arc<Value>,
    needs_approval: bool,
) -> Result<CallResult, Error> {
    let request = &frame.request;
    check_options(frame)?;
    let mut work = Box::pin({
        let (frame, input) = (frame.clone(), input.clone());
        async move { perform(&frame, &input).await }
    });
    let mut patience = request.background_after;
    let may_start_unrecorded =
        !needs_approval && frame.skill.writes().is_empty() && !can_be_collected(request);
    if let Some(wait) = patience.filter(|wait| may_start_unrecorded && !wait.is_zero()) {
        // Most calls end in time, and never touch the store.
        tokio::select! {
            biased;
            result = &mut work => return Ok(result),
            () = async { tokio::time::sleep(wait).await } => patience = Some(Duration::ZERO),
        }
    }

    let job = describe(frame, &input, needs_approval, patience);
    let (pending, cancel) = (job.outcome(), request.cancel.clone().unwrap_or_default());
    let (recorded, is_recorded) = tokio::sync::oneshot::channel();
    let store = frame.host.0.store().await?.clone();
    // In a task of its own, so that a job that is recorded gets its result even if the caller goes.
    let mut task = frame.host.0.tasks.spawn({
        let (frame, cancel) = (frame.clone(), cancel.clone());
        async move {
            if let Some(earlier) = store.insert(&job).await? {
                return follow(&frame, &job, earlier).await;
            } else if needs_approval {
                return Ok(job.outcome());
            }
            let _ = recorded.send(());
            Ok(run(&store, &job, cancel, work).await)
        }
    });
    let abandon = (!can_be_collected(request)).then(|| cancel.drop_guard());
    let detached = async {
        match (is_recorded.await, patience) {
            (Ok(()), Some(wait)) => tokio::time::sleep(wait).await,
            _ => std::future::pending().await,
        }
    };
    let result = tokio::select! {
        joined = &mut task => joined.map_err(Error::internal)?,
        () = detached => Ok(pending),
    };
    abandon.map(|guard| guard.disarm());
    result
}

fn check_options(frame: &Frame) -> Result<(), Error> {
    let request = &frame.request;
    if request.idempotency_key.as_ref().is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        return Err(Error::new(
            code::INVALID_INPUT,
            format_args!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes"),
        ));
    }
    let Some(callback) = &request.callback else { return Ok(()) };
    let url = callback.parse().map_err(|error| {
        Error::new(code::INVALID_INPUT, format_args!("the callback is not a URL: {error}"))
    })?;
    if frame.catalog.policy.callbacks.rules.iter().any(|rule| rule.matches(&http::Method::POST, &url)) {
        return Ok(());
    }
    let hint = format!("add `callbacks: [{}]` to the config", Value::from(&url[..url::Position::AfterPath]));
    Err(Error::new(code::PERMISSION_DENIED, "the callback URL is not allowed").with_hint(hint))
}

fn describe(frame: &Frame, input: &Value, needs_approval: bool, patience: Option<Duration>) -> Row {
    let (skill, request) = (&frame.skill, &frame.request);
    let mut identity = json!([skill.name(), input, request.context, request.callback]);
    // The host injects a new trace id into each repeat of a call.
    if identity[1]["trace_id"] == json!(request.trace_id)
        && let Some(fields) = identity[1].as_object_mut()
    {
        fields.remove("trace_id");
    }
    identity.sort_all_objects();
    let call = StoredCall {
        input: input.clone(),
        context: request.context.clone(),
        caller: request.caller.clone(),
        writes: skill.writes().into(),
    };
    // After a crash, nobody is waiting for a call that was made in the foreground.
    let is_awaited = needs_approval || can_be_collected(request) || patience.is_some();
    Row {
        id: new_secret_id()[..20].into(),
        owner: request.caller.name.clone(),
        skill: skill.name().into(),
        version: skill.version().into(),
        digest: skill.digest().to_string(),
        call_hash: Digest::of(identity.to_string().as_bytes()).to_string(),
        call: serde_json::to_string(&call).ok(),
        setup: frame.host.0.setup.label.clone(),
        trace_id: request.trace_id.clone().unwrap_or_default(),
        idempotency_key: request.idempotency_key.clone(),
        state: if needs_approval { JobState::Waiting } else { JobState::Running },
        repeatable: (skill.is_idempotent() && is_awaited).into(),
        runs: (!needs_approval).into(),
        cancelled: 0,
        result: None,
        callback: request.callback.clone(),
        callback_tries: 0,
        created_at: now_ms(),
    }
}

/// Gives a repeated call the result of the job that stands for it.
async fn follow(frame: &Frame, repeat: &Row, earlier: Row) -> Result<CallResult, Error> {
    if earlier.call_hash != repeat.call_hash {
        return Err(Error::new(
            code::INVALID_INPUT,
            "this idempotency key was already used for another call",
        ));
    }
    let patience = frame
        .request
        .background_after
        .unwrap_or(Duration::MAX)
        .min(frame.deadline.saturating_duration_since(Instant::now()));
    Ok(frame.host.wait_for_job(&earlier.id, patience).await?.result)
}

/// Runs a job that this process holds, and stores its result.
pub(super) async fn run(
    store: &Store,
    job: &Row,
    cancel: CancellationToken,
    work: impl Future<Output = CallResult>,
) -> CallResult {
    store.track(&job.id, Some(cancel));
    let result = CallResult { job_id: Some(job.id.clone()), ..work.await };
    store.track(&job.id, None);
    // A call that never started must not use up its key, or the retry that it asks for would be pointless.
    let never_started = result.usage.attempts == 0
        && result.error.as_ref().is_some_and(|error| error.code == code::OVERLOADED);
    let stored = if never_started && job.idempotency_key.is_some() {
        store.release_key(&job.id).await
    } else {
        Ok(())
    };
    if let Err(error) = stored.and(store.finish(&job.id, &result).await) {
        tracing::error!("the result of job {} was not stored: {error}", job.id);
    }
    result
}
