//! The one way in. Every interface, and every skill that calls a skill, comes through [`call`].

mod admit;
mod attempts;
mod cache;
mod frame;

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use skillcell_sandbox::{Budget, Fault};

pub(crate) use admit::{Admission, Gate, Gates};
use attempts::Tally;
pub(crate) use cache::ResultCache;
pub(crate) use frame::Frame;

use crate::result::milliseconds;
use crate::size::{self, Excess, MAX_DEPTH};
use crate::{Approval, CallResult, Error, FieldError, Host, Request, Skill, code, jobs, new_trace_id};

/// Deep enough for any sensible composition; each level holds a cell.
const MAX_NESTING: usize = 8;

/// How a call came about.
pub(crate) enum Cause {
    Caller,
    /// A job that was approved or resumed, for the skill with this digest.
    Job(String),
    /// A skill, with what it has left to spend.
    Parent(Arc<Frame>, Budget),
}

pub(crate) async fn call(host: &Host, mut request: Request, cause: Cause) -> CallResult {
    request.trace_id.get_or_insert_with(new_trace_id);
    let catalog = if let Cause::Parent(parent, _) = &cause { parent.catalog.clone() } else { host.catalog() };
    let mut input = request.input.take();
    // A nested call or a job was approved, and journalled, with the call that led to it.
    let is_new = matches!(cause, Cause::Caller);
    let resolved = catalog.resolve(&request.skill, &request.caller).cloned();
    let checked = async {
        let skill = resolved.clone()?;
        let loaded = skill
            .definition
            .load(&host.0.loader)
            .await
            .map_err(|problem| Error::new(code::LOAD_FAILED, problem))?;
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
            let (name, version) = resolved
                .map_or((request.skill, None), |skill| (skill.name().into(), Some(skill.version().into())));
            return record(
                host,
                CallResult {
                    version,
                    ..CallResult::new(name, request.trace_id.unwrap_or_default(), Err(error))
                },
            );
        }
    };

    if request.rehearse && !skill.writes().is_empty() {
        let result = CallResult::new(
            skill.name().into(),
            request.trace_id.unwrap_or_default(),
            Ok(serde_json::json!({"rehearsed": true})),
        );
        return CallResult { version: Some(skill.version().into()), ..result };
    }
    let needs_approval = is_new && skill.approval() == Approval::Ask && !request.approved;
    let frame = Arc::new(Frame::new(host.clone(), catalog, skill, loaded, request, cause));
    if is_new && (needs_approval || jobs::wants_record(&frame.skill, &frame.request)) {
        return jobs::submit(frame, input, identity, needs_approval).await;
    }
    perform(&frame, &input).await
}

/// The steps that follow approval.
pub(crate) async fn perform(frame: &Arc<Frame>, input: &Value) -> CallResult {
    let (started, mut tally) = (Instant::now(), Tally::default());
    let outcome = async {
        let cache_key = cache::key(frame, input);
        if let Some(output) = cache_key.as_ref().and_then(|key| frame.host.0.cache.get(key)) {
            return Ok(output);
        }
        let admitted = frame.host.0.admission.admit(frame, input).await?;
        let executed = attempts::execute(frame, input, &mut tally).await;
        admitted.release().await;
        let cache_key = cache_key.filter(|_| executed.is_ok() && tally.denied.is_empty());
        let output = match executed {
            Ok(output) => output,
            Err(error) => Box::pin(attempts::recover(frame, input, error, &mut tally)).await?,
        };
        check_output(frame, &output)?;
        if let Some(key) = cache_key {
            frame.host.0.cache.put(key, &output, frame.skill.manifest().constraints.cache_ttl_ms);
        }
        Ok(output)
    };
    let outcome = outcome.await;
    tally.usage.duration_ms = milliseconds(started.elapsed());
    tally.usage.cpu_ms = milliseconds(tally.cpu);
    record(
        &frame.host,
        CallResult { usage: tally.usage, logs: tally.logs, denied: tally.denied, ..frame.result(outcome) },
    )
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

fn authorise(skill: &Skill, cause: &Cause) -> Result<(), Error> {
    let name = skill.name();
    match cause {
        _ if skill.approval() == Approval::Deny => {
            Err(Error::new(code::APPROVAL_DENIED, format_args!("the config denies `{name}`"))
                .with_hint(format!("set `approvals: {{{name}: ask}}` in the config")))
        }
        Cause::Job(digest) if *digest != skill.digest().to_string() => Err(Error::new(
            code::APPROVAL_DENIED,
            format_args!("`{name}` or its folders have changed since this call was made"),
        )
        .with_hint("make the call again".to_owned())),
        Cause::Parent(parent, _) if parent.chain().count() >= MAX_NESTING => Err(Error::new(
            code::LOOP_DETECTED,
            format_args!("skills call skills over {MAX_NESTING} levels deep at `{name}`"),
        )),
        _ => Ok(()),
    }
}

fn check_output(frame: &Frame, output: &Value) -> Result<(), Error> {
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
