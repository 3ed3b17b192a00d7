//! The one way in. Every interface, and every skill that calls a skill, comes through [`call`].

mod admit;
mod attempts;
mod cache;
mod frame;
mod nested;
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
use crate::size::{self, Excess, MAX_DEPTH};
use crate::store::Ledger;
use crate::{
    Approval, CallResult, Catalog, Error, FieldError, Host, Request, Skill, code, jobs, new_trace_id,
};

/// Deep enough for any sensible composition; each level holds a cell.
const MAX_NESTING: usize = 8;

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
    request.trace_id.get_or_insert_with(new_trace_id);
    let mut catalog = match &cause {
        Cause::Caller => host.catalog(),
        Cause::Job(resumed) => resumed.catalog.clone(),
        Cause::Parent(nested) => nested.frame.catalog.clone(),
    };
    let mut input = request.input.take();
    // A nested call or a job was approved, and journalled, with the call that led to it.
    let is_new = matches!(cause, Cause::Caller);

    let mut resolved = resolve::resolve(&catalog, &request, &input);
    let checked = async {
        if let Some(skill) = resolved.as_ref().ok().filter(|skill| skill.awaits_reflection()) {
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
            let (name, version) = resolved.map_or((resolve::name_of(&request), None), |skill| {
                (skill.name().into(), Some(skill.version().into()))
            });
            let error = if let Cause::Job(_) = cause { jobs::explain_change(error, &name) } else { error };
            return record(
                host,
                CallResult {
                    version,
                    ..CallResult::new(name, request.trace_id.unwrap_or_default(), Err(error))
                },
            );
        }
    };

    let mut frame = Arc::new(Frame::new(host.clone(), catalog, skill, loaded, request, cause));
    if frame.skill.is_planner() {
        frame = match Box::pin(resolve::plan(frame.clone(), &input)).await {
            Ok(planned) => planned,
            Err(error) => return record(host, frame.result(Err(error))),
        };
    }
    if frame.request.rehearse && (!frame.skill.writes().is_empty() || frame.skill.approval() == Approval::Ask)
    {
        return frame.result(Ok(serde_json::json!({"rehearsed": true})));
    }
    let needs_approval = is_new && frame.skill.approval() == Approval::Ask && !frame.request.approved;
    if is_new && (needs_approval || jobs::wants_record(&frame.skill, &frame.request)) {
        return jobs::submit(frame, input, identity, needs_approval).await;
    }
    perform(&frame, &input).await
}

/// The steps that follow approval.
pub(crate) async fn perform(frame: &Arc<Frame>, input: &Value) -> CallResult {
    let (started, mut tally) = (Instant::now(), Tally::default());
    let outcome = match frame.recall(input) {
        Some((outcome, attempts)) => {
            tally.usage.attempts = attempts;
            outcome
        }
        None => {
            let mut failure = None;
            let outcome = produce(frame, input, &mut tally, &mut failure).await;
            frame.end_step(&outcome, failure.as_ref(), tally.usage.attempts).await.and(outcome)
        }
    };
    frame.pass_writes_up();
    tally.usage.duration_ms = milliseconds(started.elapsed());
    tally.usage.cpu_ms = milliseconds(tally.cpu);
    record(
        &frame.host,
        CallResult { usage: tally.usage, logs: tally.logs, denied: tally.denied, ..frame.result(outcome) },
    )
}

/// `failure` gets the error with which the last attempt ended, before anything stood in for it.
async fn produce(
    frame: &Arc<Frame>,
    input: &Value,
    tally: &mut Tally,
    failure: &mut Option<Error>,
) -> Result<Value, Error> {
    let cache_key = cache::key(frame, input);
    if let Some(output) = cache_key.as_ref().and_then(|key| frame.host.0.cache.get(key)) {
        return Ok(output);
    }
    let admitted = frame.host.0.admission.admit(frame, input).await?;
    if !frame.skill.writes().is_empty() {
        Box::pin(frame.begin_step()).await?;
    }
    let executed = attempts::execute(frame, input, tally).await;
    admitted.release().await;
    let cache_key = cache_key.filter(|_| executed.is_ok() && tally.denied.is_empty());
    let output = match executed {
        Ok(output) => {
            frame.note_write(input, &output);
            output
        }
        Err(error) => {
            *failure = Some(error.clone()).filter(|_| tally.usage.attempts > 0);
            let is_in_doubt = tally.usage.attempts > 0 && frame.is_in_doubt(&error);
            let recovered = Box::pin(attempts::recover(frame, input, error, tally)).await;
            let doubt = |error: Error| Error {
                message: format!("{}; it may have taken effect", error.message),
                ..error
            };
            recovered.map_err(|error| if is_in_doubt { doubt(error) } else { error })?
        }
    };
    check_output(frame, &output)?;
    if let Some(key) = cache_key {
        frame.host.0.cache.put(key, &output, frame.skill.manifest().constraints.cache_ttl_ms);
    }
    Ok(output)
}

fn record(host: &Host, result: CallResult) -> CallResult {
    host.0.setup.on_result.iter().for_each(|on_result| on_result(&result));
    result
}

fn check_size(skill: &Skill, input: &Value) -> Result<(), Error> {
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
