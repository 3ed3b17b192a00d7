//! Spans while they are open. A call tree's spans are held until it ends, as only then is it known which values
//! to mask, and all the work on them is left to the recorder's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use serde_json::Value;
use skillcell_sandbox::Tape;

use super::mask::Known;
use super::replay::Script;
use super::{Recorder, SpanKind};
use crate::config::Policy;
use crate::{CallResult, Context, Error, Host, Request, Shape, Skill, new_trace_id, size};

/// A tree that holds more is stored in parts.
const MAX_HELD_BYTES: u64 = 8 << 20;
/// What a span takes beside its payload.
const SPAN_BYTES: u64 = 1000;

/// What is the same for all spans of a tree.
pub(super) struct Origin {
    pub(super) trace_id: String,
    pub(super) caller: String,
    pub(super) context: Option<Arc<Context>>,
    pub(super) policy: Arc<Policy>,
}

/// A span that has ended, or a write that is about to start.
pub(crate) struct Draft {
    pub(super) head: Head,
    pub(super) duration_us: u64,
    pub(super) entry: Entry,
}

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) id: u64,
    pub(super) parent: Option<u64>,
    pub(super) is_root: bool,
    pub(super) kind: SpanKind,
    pub(super) started_at_us: i64,
}

/// What happened in a span.
#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) skill: Option<Arc<Skill>>,
    pub(crate) step: Option<String>,
    pub(crate) job_id: Option<String>,
    pub(crate) input: Option<Arc<Value>>,
    /// None for a write that is about to start.
    pub(crate) result: Option<CallResult>,
    pub(crate) tape: Option<Box<Tape>>,
    pub(crate) details: Option<Value>,
    /// Whether a span with no result was stored for it.
    pub(crate) was_announced: bool,
}

#[derive(Default)]
pub(super) struct Held {
    pub(super) drafts: Vec<Draft>,
    pub(super) known: Known,
    pub(super) bytes: u64,
}

struct Tree {
    recorder: Arc<Recorder>,
    origin: Arc<Origin>,
    held: Mutex<Held>,
    script: Option<Arc<Script>>,
}

impl Tree {
    fn is_on(&self) -> bool {
        self.origin.policy.config.traces.enabled || self.script.is_some()
    }

    fn release(&self, is_last: bool) {
        let mut held = self.held.lock();
        if held.drafts.is_empty() {
            return;
        }
        let known = if is_last { std::mem::take(&mut held.known) } else { held.known.clone() };
        let part =
            Held { drafts: std::mem::take(&mut held.drafts), bytes: std::mem::take(&mut held.bytes), known };
        match &self.script {
            Some(script) => script.collect(&self.origin, part),
            None => self.recorder.push(self.origin.clone(), part),
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.release(true);
    }
}

struct Node {
    tree: Arc<Tree>,
    head: Head,
    started: Instant,
    /// The skill's, for a call that is dropped.
    name: String,
    has_ended: AtomicBool,
}

impl Node {
    fn add(&self, entry: Entry) {
        if !self.tree.is_on() {
            return;
        }
        let mut room = u64::MAX;
        let payloads =
            entry.input.as_deref().into_iter().chain(entry.result.iter().flat_map(|result| &result.output));
        payloads.for_each(|payload| _ = size::take(payload, &mut room));
        let logs = entry.result.iter().flat_map(|result| &result.logs).map(|line| line.message.len() + 50);
        let replies = entry.tape.iter().flat_map(|tape| &tape.http).map(|exchange| exchange.body.len() + 500);
        let is_last = self.head.is_root && entry.result.is_some();
        let mut held = self.tree.held.lock();
        held.bytes += u64::MAX - room + SPAN_BYTES + logs.chain(replies).sum::<usize>() as u64;
        // Most trees have one span, and a vector would make room for four.
        let more = held.drafts.len().max(1);
        if held.drafts.capacity() == held.drafts.len() {
            held.drafts.reserve_exact(more);
        }
        held.drafts.push(Draft {
            head: self.head,
            duration_us: self.started.elapsed().as_micros() as u64,
            entry,
        });
        let is_full = held.bytes > MAX_HELD_BYTES;
        drop(held);
        if is_last || is_full {
            // Another may still be open, such as a write whose caller has gone.
            self.tree.release(is_last && Arc::strong_count(&self.tree) == 1);
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if !*self.has_ended.get_mut() {
            let result =
                CallResult::new(std::mem::take(&mut self.name), String::new(), Err(Error::cancelled()));
            self.add(Entry { result: Some(result), ..Entry::default() });
        }
    }
}

/// An open span. One that is dropped without having ended is recorded as cancelled.
#[derive(Clone)]
pub struct Tracer(Arc<Node>);

impl Tracer {
    fn open(tree: Arc<Tree>, parent: Option<u64>, is_root: bool, kind: SpanKind, name: &str) -> Self {
        let started_at_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let head = Head { id: fastrand::u64(1..), parent, is_root, kind, started_at_us };
        let name = name[..name.floor_char_boundary(100)].into();
        Self(Arc::new(Node { tree, head, started: Instant::now(), name, has_ended: false.into() }))
    }

    /// The span for `request`: under its tracer, or else the first of a new tree.
    pub(crate) fn of(host: &Host, policy: &Arc<Policy>, request: &Request, kind: SpanKind) -> Self {
        if let Some(parent) = &request.tracer {
            return Self::open(parent.0.tree.clone(), Some(parent.id()), false, kind, &request.skill);
        }
        let trace_id = request.trace_id.clone().unwrap_or_else(new_trace_id);
        let origin = Origin {
            trace_id,
            caller: request.caller.name.clone(),
            context: request.context.clone(),
            policy: policy.clone(),
        };
        let script = request.replay.as_ref().map(|replay| replay.0.clone());
        let tree =
            Tree { recorder: host.0.recorder.clone(), origin: origin.into(), held: Mutex::default(), script };
        Self::open(tree.into(), request.parent_span, true, kind, &request.skill)
    }

    /// A span under this one.
    pub fn child(&self, kind: SpanKind) -> Self {
        Self::open(self.0.tree.clone(), Some(self.id()), false, kind, "")
    }

    /// Its W3C trace id.
    pub fn trace_id(&self) -> &str {
        &self.0.tree.origin.trace_id
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.head.id
    }

    pub(crate) fn parent_id(&self) -> Option<u64> {
        self.0.head.parent
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.tree.is_on()
    }

    pub(crate) fn script(&self) -> Option<&Script> {
        self.0.tree.script.as_deref()
    }

    /// Has the values that `skill` marks as sensitive in this input or output masked in the whole tree.
    pub fn learn(&self, skill: &Skill, input: Option<&Value>, output: Option<&Value>, is_unchecked: bool) {
        if !skill.has_sensitive_fields() {
            return;
        }
        let known = &mut self.0.tree.held.lock().known;
        for (schema, value) in [(skill.whole_input_schema(), input), (skill.output_schema(), output)] {
            schema
                .zip(value)
                .into_iter()
                .for_each(|(schema, value)| known.learn(&Shape::of(schema), value, is_unchecked));
        }
    }

    /// Ends a span that is not a call. Of `result`, its status, output, error and job count.
    pub fn end(&self, input: Value, result: CallResult, details: Value) {
        self.record(Entry {
            input: Some(input.into()),
            result: Some(result),
            details: Some(details).filter(|details| !details.is_null()),
            ..Entry::default()
        });
    }

    /// Ends the span, unless it has ended.
    pub(crate) fn record(&self, entry: Entry) {
        if !self.0.has_ended.swap(true, Relaxed) {
            self.0.add(entry);
        }
    }

    /// Leaves no span, as the call has one elsewhere.
    pub(crate) fn discard(&self) {
        self.0.has_ended.store(true, Relaxed);
    }

    /// Stores that a write is about to start, with all that led up to it.
    pub(crate) async fn announce(&self, entry: Entry) -> Result<(), Error> {
        self.0.add(entry);
        self.0.tree.release(false);
        let stored = self.0.tree.recorder.flush().await;
        stored.map_err(|error| Error {
            message: format!("the write was not started, as {}", error.message),
            ..error
        })
    }
}

impl Host {
    /// Opens a span for something that is not a call. Give it to calls as their [`Request::tracer`].
    pub async fn start_span(&self, request: &Request, kind: SpanKind) -> Result<Tracer, Error> {
        self.0.recorder.wait_for_room().await?;
        Ok(Tracer::of(self, &self.catalog().policy, request, kind))
    }
}
