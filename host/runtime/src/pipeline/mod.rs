//! The one way in. Every interface, and every skill that calls a skill, comes through [`call`].

mod admit;
mod attempts;
mod cache;
mod frame;
mod nested;
mod replay;
mod resolve;
mod steps;

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use skillcell_sandbox::Fault;

pub(crate) use admit::{Admission, Gate, Gates};
use attempts::Tally;
pub(crate) use cache::ResultCache;
pub(crate) use frame::Frame;
pub(crate) use nested::{Nested, absorb};
pub(crate) use steps::{Ended, outcome_unknown};

use crate::result::milliseconds;
use crate::rollout::Canary;
use crate::size::{self, Excess, MAX_DEPTH};
use crate::store::Ledger;
use crate::trace::Entry;
use crate::{
    Approval, CallResult, Catalog, Error, FieldError, Host, Request, Skill, SpanKind, Tracer, code, jobs,
};

/// Deep enough for any sensible composition; each level holds a cell.
pub(crate) const MAX_NESTING: usize = 8;

const MAX_REFUSED_BYTES: u64 = 1 << 20;

/// How a call came about.
pub(crate) enum Cause {
    Caller,
    /// A job that was approved or resumed.
    Job(Resumed),
    /// Another call.
    Parent(Nested),
}

pub(crate) struct Resumed {
    /// The digest of the skill as it was, and a catalogue of the versions that it could reach.
    pub(crate) digest: String,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) ledger: Arc<Ledger>,
}

pub(crate) async fn call(host: &Host, mut request: Request, cause: Cause) -> CallResult {
    let canary = match &cause {
        Cause::Caller => Canary::of(&host.0.catalog.read(), &mut request),
        Cause::Parent(nested) => Canary::of(&nested.frame.catalog, &mut request),
        Cause::Job(_) => None,
    };
    match canary {
        Some(canary) => canary.call(host, request, cause).await,
        None => enter(host, request, cause).await,
    }
}

/// The call, once any canary has had its say in the version.
pub(crate) async fn enter(host: &Host, mut request: Request, cause: Cause) -> CallResult {
    let mut catalog = match &cause {
        Cause::Caller => host.catalog(),
        Cause::Job(resumed) => resumed.catalog.clone(),
        Cause::Parent(nested) => nested.frame.catalog.clone(),
    };
    let tracer = Tracer::of(host, &catalog.policy, &request, SpanKind::Call);
    request.trace_id = Some(tracer.trace_id().into());
    let step = if let Cause::Parent(nested) = &cause { nested.path.as_deref() } else { None };
    let part = replay::cast(&tracer, &catalog, &mut request, step);
    let mut input = request.input.take();
    // A nested call or a job was approved, and journalled, with the call that led to it.
    let is_new = matches!(cause, Cause::Caller);

    let mut resolved = resolve::resolve(&catalog, &request, &input);
    let checked = async {
        if is_new {
            host.0.recorder.wait_for_room().await.inspect_err(|_| tracer.discard())?;
        }
        if let Some(skill) =
            resolved.as_ref().ok().filter(|skill| skill.awaits_reflection() && part.is_none())
        {
            Box::pin(host.reflect(skill)).await?;
            if is_new {
                catalog = host.catalog();
                resolved = resolve::resolve(&catalog, &request, &input);
            }
        }
        let skill = resolved.clone()?;
        let loaded = resolve::load(host, &catalog, &skill, &request.caller).await?;
        check_size(&skill, &input)?;
        let identity = if is_new { jobs::identity(&skill, &request, &input) } else { String::new() };
        if let Some(schema) = &loaded.input {
            schema.inject(
                &mut input,
                request.context.as_deref(),
                request.trace_id.as_deref().unwrap_or_default(),
            )?;
            schema.admit(&mut input)?;
        }
        authorise(&skill, &cause)?;
        Ok((skill, loaded, identity))
    };
    let (skill, loaded, identity) = match checked.await {
        Ok(checked) => checked,
        Err(error) => {
            let skill = resolved.ok();
            let (name, version) = skill.as_ref().map_or((resolve::name_of(&request), None), |skill| {
                (skill.name().into(), Some(skill.version().into()))
            });
            let error = if let Cause::Job(_) = cause { jobs::explain_change(error, &name) } else { error };
            skill.iter().for_each(|skill| tracer.learn(skill, Some(&input), None, true));
            // Without its skill's schemas, nothing says which parts of an input to mask.
            let is_kept = skill.as_ref().is_some_and(|skill| {
                skill.has_schemas()
                    && (skill.definition.graph().is_none() || !skill.reaches_sensitive_fields())
            });
            let input = (is_kept && size::fits(&input, MAX_REFUSED_BYTES)).then(|| input.into());
            let result = CallResult {
                version,
                ..CallResult::new(name, request.trace_id.unwrap_or_default(), Err(error))
            };
            return record(
                host,
                &tracer,
                Entry { skill, step: step.map(Into::into), input, ..Entry::default() },
                result,
            );
        }
    };
    tracer.learn(&skill, Some(&input), None, false);

    let input = Arc::new(input);
    let mut frame =
        Arc::new(Frame::new(host.clone(), catalog, skill, loaded, request, cause, (tracer, part)));
    if frame.skill.is_planner() {
        frame = match Box::pin(resolve::plan(frame.clone(), &input)).await {
            Ok(planned) => planned,
            Err(error) => return frame.conclude(input, frame.result(Err(error))),
        };
    }
    crate::graph::foresee(&frame, &frame.skill, &input, 0);
    if frame.request.rehearse && (!frame.skill.writes().is_empty() || frame.skill.approval() == Approval::Ask)
    {
        return frame.conclude(input, frame.result(Ok(serde_json::json!({"rehearsed": true}))));
    }
    let needs_approval = is_new && frame.skill.approval() == Approval::Ask && !frame.request.approved;
    if is_new && frame.part.is_none() && (needs_approval || jobs::wants_record(&frame.skill, &frame.request))
    {
        return jobs::submit(frame, input, identity, needs_approval).await;
    }
    perform(&frame, input).await
}

/// The steps that follow approval.
pub(crate) async fn perform(frame: &Arc<Frame>, input: Arc<Value>) -> CallResult {
    let (started, mut tally) = (Instant::now(), Tally::default());
    let outcome = match frame.recall(&input) {
        Some((outcome, attempts)) => {
            tally.usage.attempts = attempts;
            frame.tracer.discard();
            outcome
        }
        None => {
            let outcome = produce(frame, &input, &mut tally).await;
            frame.end_step(&outcome, tally.failure.as_ref(), tally.usage.attempts).await.and(outcome)
        }
    };
    frame.pass_writes_up();
    frame.tracer.learn(&frame.skill, None, outcome.as_ref().ok(), false);
    tally.usage.duration_ms = milliseconds(started.elapsed());
    tally.usage.cpu_ms = milliseconds(tally.cpu);
    let entry =
        Entry { input: Some(input), tape: tally.tape, was_announced: tally.was_announced, ..frame.entry() };
    record(
        &frame.host,
        &frame.tracer,
        entry,
        CallResult { usage: tally.usage, logs: tally.logs, denied: tally.denied, ..frame.result(outcome) },
    )
}

async fn produce(frame: &Arc<Frame>, input: &Arc<Value>, tally: &mut Tally) -> Result<Value, Error> {
    let cache_key = cache::key(frame, input);
    if let Some(output) = cache_key.as_ref().and_then(|key| frame.host.0.cache.get(key)) {
        return Ok(output);
    }
    let admitted = frame.host.0.admission.admit(frame, input).await?;
    if !frame.skill.writes().is_empty() && frame.part.is_none() {
        tally.was_announced = true;
        Box::pin(async {
            frame.tracer.announce(Entry { input: Some(input.clone()), ..frame.entry() }).await?;
            frame.begin_step().await
        })
        .await?;
    }
    let executed = match frame.stand_in() {
        Some(recorded) => recorded,
        None => attempts::execute(frame, input, tally).await,
    };
    admitted.release().await;
    let cache_key = cache_key.filter(|_| executed.is_ok() && tally.denied.is_empty());
    let output = match executed {
        Ok(output) => {
            frame.note_write(input, &output);
            frame.tracer.learn(&frame.skill, None, Some(&output), false);
            output
        }
        Err(error) => {
            tally.failure = Some(error.clone()).filter(|_| tally.usage.attempts > 0);
            tally.failure.iter().for_each(|error| frame.note_doubt(error));
            Box::pin(attempts::recover(frame, input, error, tally)).await?
        }
    };
    check_output(frame, &output)?;
    if let Some(key) = cache_key {
        frame.host.0.cache.put(key, &output, frame.skill.manifest().constraints.cache_ttl_ms);
    }
    Ok(output)
}

/// The last step of every call.
pub(crate) fn record(host: &Host, tracer: &Tracer, entry: Entry, result: CallResult) -> CallResult {
    if result.status != crate::Status::Pending && tracer.script().is_none() {
        host.0.setup.on_result.iter().for_each(|on_result| on_result(&result));
        host.count_for_rollout(&result);
    }
    tracer.record(Entry { result: tracer.is_on().then(|| result.clone()), ..entry });
    result
}

impl Frame {
    /// Records a call that ends without running.
    pub(crate) fn conclude(&self, input: Arc<Value>, result: CallResult) -> CallResult {
        record(&self.host, &self.tracer, Entry { input: Some(input), ..self.entry() }, result)
    }
}

pub(crate) fn check_size(skill: &Skill, input: &Value) -> Result<(), Error> {
    let limit = skill.quota.input_bytes();
    size::check(input, limit).map_err(|excess| match excess {
        Excess::Size => Error::new(
            code::INVALID_INPUT,
            format_args!("the input is over the limit of {} KiB", limit >> 10),
        )
        .with_hint(skill.how_to_raise("input_kb")),
        Excess::Depth => {
            Error::new(code::INVALID_INPUT, format_args!("the input is nested over {MAX_DEPTH} levels deep"))
        }
    })
}

fn check_allowed(skill: &Skill) -> Result<(), Error> {
    let name = skill.name();
    let denial = || {
        Error::new(code::APPROVAL_DENIED, format_args!("the config denies `{name}`"))
            .with_hint(format!("set `approvals: {{{name}: ask}}` in the config"))
    };
    if skill.approval() == Approval::Deny { Err(denial()) } else { Ok(()) }
}

fn authorise(skill: &Skill, cause: &Cause) -> Result<(), Error> {
    check_allowed(skill)?;
    match cause {
        Cause::Job(resumed) if resumed.digest != skill.digest().to_string() => {
            Err(jobs::changed(skill.name()))
        }
        Cause::Parent(nested) if nested.frame.chain().count() >= MAX_NESTING => Err(Error::new(
            code::LOOP_DETECTED,
            format_args!("skills call skills over {MAX_NESTING} levels deep at `{}`", skill.name()),
        )),
        _ => Ok(()),
    }
}

pub(crate) fn check_output(frame: &Frame, output: &Value) -> Result<(), Error> {
    size::check(output, frame.skill.limits.output_bytes).map_err(|excess| match excess {
        Excess::Size => Error::from_fault(Fault::Output, &frame.skill),
        Excess::Depth => {
            Error::new(code::OUTPUT_LIMIT, format_args!("the output is nested over {MAX_DEPTH} levels deep"))
        }
    })?;
    frame.loaded.output.as_ref().map_or(Ok(()), |schema| schema.check_output(output))?;
    let mut required = frame.skill.manifest().non_null_fields.iter();
    let Some(null) = required.find(|field| field.split('.').fold(output, |value, key| &value[key]).is_null())
    else {
        return Ok(());
    };
    Err(Error {
        fields: vec![FieldError {
            field: format!("/{}", null.replace('.', "/")),
            reason: "it is missing or null".into(),
        }],
        ..Error::new(code::INVALID_OUTPUT, format_args!("the output's `{null}` is missing or null"))
    })
}
