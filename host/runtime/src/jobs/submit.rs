//! Recording a call, and running it so that its result is recorded too.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use skillcell_sandbox::Digest;
use tokio_util::sync::CancellationToken;

use crate::pipeline::{Frame, perform};
use crate::store::{APPROVAL_MS, Hold, Ledger, Row, Store, StoredCall, now_ms};
use crate::{Approval, CallResult, Error, JobState, Request, Skill, code, new_secret_id};

const MAX_KEY_BYTES: usize = 255;

/// Whether the call is, or may become, a job.
pub(crate) fn wants_record(skill: &Skill, request: &Request) -> bool {
    !skill.writes().is_empty() || can_be_collected(request) || request.background_after.is_some()
}

/// Whether its result is wanted even if the caller has gone.
fn can_be_collected(request: &Request) -> bool {
    request.idempotency_key.is_some() || request.callback.is_some()
}

pub(crate) async fn submit(
    frame: Arc<Frame>,
    input: Arc<Value>,
    identity: String,
    needs_approval: bool,
) -> CallResult {
    let request = &frame.request;
    let mut work = Box::pin({
        let (frame, input) = (frame.clone(), input.clone());
        async move { perform(&frame, input).await }
    });
    let mut patience = request.background_after;
    let may_start_unrecorded =
        !needs_approval && frame.skill.writes().is_empty() && !can_be_collected(request);
    if let Some(wait) = patience.filter(|wait| may_start_unrecorded && !wait.is_zero()) {
        // Most calls end in time, and never touch the store.
        tokio::select! {
            biased;
            result = &mut work => return result,
            () = async { tokio::time::sleep(wait).await } => patience = Some(Duration::ZERO),
        }
    }
    let recorded = async {
        check_options(&frame)?;
        record(&frame, describe(&frame, &input, identity, needs_approval, patience), patience, work).await
    };
    let result = Box::pin(recorded).await.unwrap_or_else(|error| frame.result(Err(error)));
    // A call that has started as a job records itself when it ends.
    if frame.ledger.get().is_some() {
        return result;
    }
    if result.job_id.is_some() && result.waiting_for != Some(crate::Waiting::Approval) {
        // A repeat has the span of the call that it repeats.
        frame.tracer.discard();
        return result;
    }
    frame.conclude(input, result)
}

/// Stores `job`, and unless it has to wait or is a repeat, finishes `work` as that job.
async fn record(
    frame: &Arc<Frame>,
    job: Row,
    patience: Option<Duration>,
    work: impl Future<Output = CallResult> + Send + 'static,
) -> Result<CallResult, Error> {
    let request = &frame.request;
    let (pending, cancel) = (job.outcome(), request.cancel.clone().unwrap_or_default());
    let (recorded, is_recorded) = tokio::sync::oneshot::channel();
    let store = frame.host.0.store().await?;
    // In a task of its own, so that a job that is recorded gets its result even if the caller goes.
    let mut task = frame.host.0.tasks.spawn({
        let (store, cancel, is_approved, frame) =
            (store.clone(), cancel.clone(), request.approved, frame.clone());
        async move {
            let hold = store.hold(&job.id).ok_or_else(|| Error::internal("two jobs have one id"))?;
            if let Some(earlier) = store.insert(&job).await? {
                return Ok(Err((earlier, job.call_hash)));
            } else if job.state == JobState::Waiting {
                return Ok(Ok(job.outcome()));
            }
            // Making a pending call again with its approval is one write, not two.
            if is_approved && let Ok(Some(twin)) = store.waiting_twin(&job).await {
                let replaced = Error::new(
                    code::CANCELLED,
                    format_args!("the same call was approved and run as job {}", job.id),
                );
                let _ = frame.host.close(&twin, replaced).await;
            }
            let ledger = frame.ledger.get_or_init(|| store.new_ledger(&job).into());
            let _ = recorded.send(());
            Ok::<_, Error>(Ok(run(&store, &job, (ledger, hold), cancel, work).await))
        }
    });
    // A caller who merely goes away does not cut a write in half.
    let abandon =
        (frame.skill.writes().is_empty() && !can_be_collected(request)).then(|| cancel.drop_guard());
    let detached = async {
        match (is_recorded.await, patience) {
            (Ok(()), Some(wait)) => tokio::time::sleep(wait).await,
            _ => std::future::pending().await,
        }
    };
    let ran = tokio::select! {
        joined = &mut task => joined.map_err(Error::internal)??,
        () = detached => Ok(pending),
    };
    abandon.map(|guard| guard.disarm());
    match ran {
        Ok(result) => Ok(result),
        Err((earlier, call_hash)) => follow(frame, store, earlier, &call_hash).await,
    }
}

/// What makes two calls the same. It is taken from the input as it was sent, which a new default in
/// the schema does not change.
pub(crate) fn identity(skill: &Skill, request: &Request, input: &Value) -> String {
    if skill.approval() != Approval::Ask && request.idempotency_key.is_none() {
        return String::new();
    }
    let dirs: Vec<_> = skill
        .manifest()
        .permissions
        .dirs
        .keys()
        .map(|name| format!("{:?}", skill.policy.dir_path(name)))
        .collect();
    let mut parts = json!([skill.name(), input, request.context, request.callback, dirs]);
    if let (Some(parts), Some(plan)) = (parts.as_array_mut(), &request.plan) {
        parts.push(plan.clone());
    }
    parts.sort_all_objects();
    Digest::of(parts.to_string().as_bytes()).to_string()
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

fn describe(
    frame: &Frame,
    input: &Value,
    call_hash: String,
    needs_approval: bool,
    patience: Option<Duration>,
) -> Row {
    let (skill, request) = (&frame.skill, &frame.request);
    let is_graph = skill.definition.graph().is_some();
    let steps = frame.catalog.steps_of(skill).into_iter().filter(|step| step["writes"] == true).map(|step| {
        let text = |key: &str| step[key].as_str().map(str::to_owned);
        let undo = text("undone_by")
            .map_or(String::new(), |undo| format!(", undone by {undo} if a later step fails"));
        format!(
            "step `{}` ({}) writes{undo}",
            text("id").unwrap_or_default(),
            text("skill").unwrap_or_default()
        )
    });
    let call = StoredCall {
        plan: skill.plan.clone().map(|plan| (plan, skill.planner.is_some())),
        pins: Some(frame.catalog.pins(skill, frame.tracer.trace_id())),
        parent_span: frame.tracer.parent_id(),
        is_one_write: !is_graph && !skill.is_idempotent(),
        input: input.clone(),
        context: request.context.clone(),
        caller: request.caller.clone(),
        has_token: frame.catalog.config().tokens.contains_key(&request.caller.name),
        writes: steps.chain(skill.writes().iter().cloned()).collect(),
    };
    // After a crash, nobody is waiting for a call that was made in the foreground. A workflow must not be left half done.
    let is_awaited = needs_approval || can_be_collected(request) || patience.is_some();
    Row {
        id: new_secret_id()[..20].into(),
        owner: request.caller.name.clone(),
        skill: skill.name().into(),
        version: skill.version().into(),
        digest: skill.digest().to_string(),
        call_hash,
        call: serde_json::to_string(&call).ok(),
        setup: frame.host.0.setup.label.clone(),
        trace_id: request.trace_id.clone().unwrap_or_default(),
        idempotency_key: request.idempotency_key.clone(),
        state: if needs_approval { JobState::Waiting } else { JobState::Running },
        repeatable: (is_graph || skill.is_idempotent() && is_awaited).into(),
        runs: (!needs_approval).into(),
        cancelled: 0,
        result: None,
        callback: request.callback.clone(),
        callback_tries: 0,
        created_at: now_ms(),
        expires_at: now_ms() + APPROVAL_MS,
    }
}

/// Gives a repeated call the result of the job that stands for it.
async fn follow(frame: &Frame, store: &Store, earlier: Row, call_hash: &str) -> Result<CallResult, Error> {
    if earlier.call_hash != call_hash {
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
    let Ok(_place) = store.followers.try_acquire() else { return Ok(earlier.outcome()) };
    Ok(frame.host.wait_for_job(&earlier.id, patience).await?.result)
}

/// Runs a job that this process holds, and stores its result.
pub(super) async fn run(
    store: &Arc<Store>,
    job: &Row,
    (ledger, hold): (&Ledger, Hold),
    cancel: CancellationToken,
    work: impl Future<Output = CallResult>,
) -> CallResult {
    store.track(&job.id, Some(cancel));
    let result = CallResult { job_id: Some(job.id.clone()), ..work.await };
    store.track(&job.id, None);
    if ledger.is_lost() {
        return job.outcome();
    }
    // A call that never started must not use up its key, or the retry that it asks for would be pointless.
    let was_kept_out =
        result.error.as_ref().is_some_and(|error| [code::OVERLOADED, code::TIMEOUT].contains(&&*error.code));
    if was_kept_out && result.usage.attempts == 0 && job.idempotency_key.is_some() {
        store.release_key(&job.id).await;
    }
    store.finish(&job.id, &result, hold).await;
    result
}
