//! Running a trace again. Calls go through the pipeline as ever, but take their replies, clocks and chance from the
//! trace, write only to scratch folders, and leave no record.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::render::render_all;
use super::tracer::{Held, Origin};
use super::{Span, SpanKind};
use crate::diff::{Change, diff};
use crate::{Error, Host, Request, code};

type Key = (Option<String>, Option<String>);

#[derive(Default)]
struct Progress {
    /// The recorded calls that nothing has been matched with yet, by skill and step.
    unused: HashMap<Key, Vec<Arc<Span>>>,
    /// For each new span's id, the recorded one that it stands for.
    matched: HashMap<String, Arc<Span>>,
    produced: Vec<Span>,
    notes: BTreeSet<String>,
}

pub(crate) struct Script {
    pub(crate) is_latest: bool,
    /// Holds what stands in for the folders that are written to.
    pub(crate) scratch: std::sync::OnceLock<Option<tempfile::TempDir>>,
    recorded: Vec<Arc<Span>>,
    progress: Mutex<Progress>,
}

impl Script {
    /// The recorded call that a new one stands for: one with the same input if there is one, or else the first.
    pub(crate) fn take(
        &self,
        span_id: u64,
        skill: &str,
        step: Option<&str>,
        input: &Value,
    ) -> Option<Arc<Span>> {
        let progress = &mut *self.progress.lock();
        let unused = progress
            .unused
            .get_mut(&(Some(skill.into()), step.map(Into::into)))
            .filter(|unused| !unused.is_empty())?;
        let span = unused
            .remove(unused.iter().position(|span| span.payload.input.as_ref() == Some(input)).unwrap_or(0));
        progress.matched.insert(format!("{span_id:016x}"), span.clone());
        Some(span)
    }

    pub(crate) fn note(&self, note: String) {
        self.progress.lock().notes.insert(note);
    }

    pub(super) fn collect(&self, origin: &Origin, tree: Held) {
        render_all(origin, tree, |rendered| self.progress.lock().produced.push(rendered.span));
    }
}

/// How one call, or a run, went this time.
#[derive(Debug, Serialize)]
pub struct Compared {
    /// Its skill; none for a run.
    pub skill: Option<String>,
    /// Its place in a workflow.
    pub step: Option<String>,
    /// The version in the trace, and the one now. Either is none if that side made no such call.
    pub versions: [Option<String>; 2],
    /// Empty if it went the same way.
    pub changes: Vec<Change>,
}

/// What a replay found.
#[derive(Debug, Serialize)]
pub struct Replayed {
    /// Whether nothing differs.
    pub is_same: bool,
    /// Each call.
    pub calls: Vec<Compared>,
    /// What could not be made as it was, such as a file that has changed.
    pub notes: Vec<String>,
}

/// A trace that is being replayed.
#[derive(Clone)]
pub struct Replay(pub(crate) Arc<Script>);

/// A model's call whose arguments could not be read. It never reaches the pipeline.
fn is_malformed(span: &Span) -> bool {
    span.kind == SpanKind::Call && span.skill_version.is_none() && span.payload.input == Some(Value::Null)
}

fn ending(span: Option<&Span>, is_whole: bool, has_hashes: bool) -> Value {
    let Some(span) = span else { return "no such call".into() };
    let [input, output] = match is_whole {
        true => [json!(span.payload.input), json!(span.payload.output)],
        false => [json!(span.input_hash), json!(span.output_hash)],
    };
    let sent = span.payload.tape.iter().flat_map(|tape| &tape.http).map(|exchange| json!({"request": exchange.request, "body_hash": exchange.sent.as_ref().filter(|_| has_hashes)}));
    json!({"input": input, "sent": Value::from_iter(sent), "status": span.status, "error_code": span.error_code, "output": output})
}

fn compare(
    before: Option<&Span>,
    after: Option<&Span>,
    made: &BTreeSet<&String>,
    notes: &mut BTreeSet<String>,
) -> Compared {
    let (sides, any) = ([before, after], after.or(before).cloned().unwrap_or_default());
    let (name, mut note) = (any.skill_name.as_deref().unwrap_or("the run"), |note| _ = notes.insert(note));
    if before.is_some_and(|span| span.payload.is_masked) {
        note(format!("{name}: a masked value is missing, so `***` was used in its place"));
    }
    if let [Some(then), Some(now)] = sides.map(|span| span?.payload.tape.as_ref()) {
        let changed = then.files.iter().filter(|(path, stamp)| {
            now.files.get(*path).is_some_and(|now| now != *stamp) && !made.contains(path)
        });
        changed.for_each(|(path, _)| note(format!("{path} has changed since the call")));
        if then.is_cut {
            note(format!("{name}: it used more replies, clock readings or files than a trace keeps"));
        }
    }
    let is_kept = |span: &&Span| {
        span.payload.input.is_some() && span.payload.output.is_some() == span.output_hash.is_some()
    };
    // A call that was refused has its input in an earlier span.
    let inputless = after.filter(|_| before.is_some_and(|span| span.input_hash.is_none()));
    let before = before.map(|span| Span {
        input_hash: inputless.map_or(span.input_hash.clone(), |after| after.input_hash.clone()),
        ..span.clone()
    });
    let (before, is_whole) = (before.as_ref(), sides.iter().flatten().all(is_kept));
    let has_hashes = sides
        .iter()
        .flatten()
        .flat_map(|span| &span.payload.tape)
        .flat_map(|tape| &tape.http)
        .all(|exchange| exchange.sent.is_some());
    let changes = diff(&ending(before, is_whole, has_hashes), &ending(after, is_whole, has_hashes), &[]);
    Compared {
        skill: any.skill_name,
        step: any.step,
        versions: sides.map(|span| span?.skill_version.clone()),
        changes,
    }
}

impl Replay {
    /// With `is_latest`, calls go to the versions that they would go to now, and not to those in the trace.
    pub fn new(spans: Vec<Span>, is_latest: bool) -> Self {
        let (recorded, mut progress) = (Vec::from_iter(spans.into_iter().map(Arc::new)), Progress::default());
        // Of a job that was resumed, the last run of each step is the one that counts.
        let (mut steps, is_step) = (BTreeSet::new(), |span: &Span| span.job_id.is_some());
        let calls = recorded
            .iter()
            .rev()
            .filter(|span| span.kind == SpanKind::Call && !span.is_open() && !is_malformed(span));
        let calls: Vec<_> =
            calls.filter(|span| !is_step(span) || steps.insert((&span.job_id, &span.step))).collect();
        for span in calls.into_iter().rev() {
            progress
                .unused
                .entry((span.skill_name.clone(), span.step.clone()))
                .or_default()
                .push(span.clone());
        }
        Self(Arc::new(Script {
            is_latest,
            scratch: Default::default(),
            progress: progress.into(),
            recorded: recorded.clone(),
        }))
    }

    /// The trace's spans.
    pub fn recorded(&self) -> impl Iterator<Item = &Span> {
        self.0.recorded.iter().map(|span| &**span)
    }

    /// The request that makes a recorded span's call, or starts its run, again.
    pub fn request(&self, span: &Span) -> Result<Request, Error> {
        let missing = || {
            let reason = "the trace does not have the input: it was over 256 KiB, the call never ran, or the config has `traces: {payloads: false}`";
            Error::new(code::NOT_FOUND, reason)
        };
        // A job that was refused has its input in the span of when it was made.
        let earlier = self.recorded().find(|earlier| {
            span.input_hash.is_none()
                && span.job_id.is_some()
                && earlier.job_id == span.job_id
                && earlier.step.is_none()
        });
        let span = earlier.unwrap_or(span);
        let is_anonymous =
            span.payload.plan.is_some() && span.skill_name.as_deref() == Some(crate::registry::PLAN);
        Ok(Request {
            plan: span.payload.plan.clone().filter(|_| is_anonymous),
            context: span.context_tags.as_ref().and_then(Value::as_object).cloned().map(Arc::new),
            replay: Some(self.clone()),
            trace_id: Some(span.trace_id.clone()),
            ..Request::new(
                span.skill_name.clone().filter(|_| !is_anonymous).unwrap_or_default(),
                span.payload.input.clone().ok_or_else(missing)?,
            )
        })
    }

    /// Makes each of the trace's outermost calls again. An agent run is for skillcell-agent to replay.
    pub async fn calls(&self, host: &Host) -> Result<(), Error> {
        let ids: BTreeSet<_> = self.recorded().map(|span| &span.span_id).collect();
        let mut roots: Vec<_> = self.0.progress.lock().unused.values().flatten().cloned().collect();
        roots.retain(|span| {
            span.step.is_none() && span.parent_span_id.as_ref().is_none_or(|parent| !ids.contains(parent))
        });
        roots.sort_by_key(|span| span.started_at_us);
        for root in roots {
            host.request(self.request(&root)?).await;
        }
        Ok(())
    }

    /// Compares what has been made again with the trace.
    pub fn finish(self) -> Result<Replayed, Error> {
        let Progress { unused, matched, mut produced, mut notes } =
            std::mem::take(&mut *self.0.progress.lock());
        if produced.is_empty() {
            return Err(Error::new(
                code::NOT_FOUND,
                "nothing in the trace has ended, so there is nothing to replay",
            ));
        }
        produced.sort_by_key(|span| span.started_at_us);
        let last_run = self.recorded().filter(|span| span.kind == SpanKind::Run).last();
        let before = |span: &Span| {
            if span.kind == SpanKind::Run { last_run } else { matched.get(&span.span_id).map(|span| &**span) }
        };
        // A file that the trace itself made is made anew, and so is never as it was.
        let files = self.recorded().flat_map(|span| &span.payload.tape).flat_map(|tape| &tape.files);
        let missing = BTreeSet::from_iter(files.filter(|(_, stamp)| stamp.is_empty()).map(|(path, _)| path));
        let still_missing = produced
            .iter()
            .flat_map(|span| &span.payload.tape)
            .flat_map(|tape| &tape.files)
            .filter(|(_, stamp)| stamp.is_empty());
        let own = &missing & &BTreeSet::from_iter(still_missing.map(|(path, _)| path));
        let made = produced.iter().filter(|span| span.kind != SpanKind::Model && !is_malformed(span));
        let mut calls: Vec<_> =
            made.map(|span| compare(before(span), Some(span), &own, &mut notes)).collect();
        calls.extend(unused.values().flatten().map(|span| compare(Some(span), None, &own, &mut notes)));
        Ok(Replayed {
            is_same: calls.iter().all(|call| call.changes.is_empty()),
            calls,
            notes: notes.into_iter().collect(),
        })
    }
}
