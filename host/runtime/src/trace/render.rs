//! From drafts to spans: masking, hashing, and leaving out what is not to be kept.

use std::sync::Arc;

use serde_json::{Value, json};
use skillcell_sandbox::Digest;

use super::mask::{self, Mask};
use super::span::RUNNING;
use super::tracer::{Draft, Entry, Held, Origin};
use super::{Payload, Span, SpanKind};
use crate::error::clip;
use crate::{Shape, Status};

/// A larger input or output keeps only its hash.
const MAX_PAYLOAD_BYTES: usize = 256 << 10;

/// A span, and what its row needs beside it.
pub(super) struct Rendered {
    pub(super) span: Span,
    pub(super) is_root: bool,
    pub(super) was_announced: bool,
}

/// Hashes JSON without holding its text.
struct Hasher(sha2::Sha256, usize);

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        sha2::Digest::update(&mut self.0, bytes);
        self.1 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The hash of a value, which is dropped if it is too large to keep.
fn hash(value: &mut Option<Value>) -> Option<String> {
    let mut hasher = Hasher(Default::default(), 0);
    serde_json::to_writer(&mut hasher, value.as_ref()?).ok()?;
    value.take_if(|_| hasher.1 > MAX_PAYLOAD_BYTES);
    Some(hex::encode(sha2::Digest::finalize(hasher.0)))
}

fn conceal(span: &mut Span, mask: &Mask) {
    let Payload { input, output, plan, logs, tape, is_masked } = &mut span.payload;
    let values = [input, output, plan, &mut span.context_tags, &mut span.details];
    values.into_iter().flatten().for_each(|value| *is_masked |= mask.value(value));
    let said = logs
        .iter_mut()
        .map(|line| &mut line.message)
        .chain(span.denied.iter_mut().flat_map(|denial| [&mut denial.target, &mut denial.hint]));
    said.chain(&mut span.error_message)
        .chain(&mut span.error_hint)
        .chain(&mut span.hosts)
        .for_each(|text| _ = mask.text(text));
    let Some(tape) = tape else { return };
    for exchange in &mut tape.http {
        // A short value could be guessed from the hash of a body that has it.
        exchange.sent.take_if(|_| mask.has_values());
        let headers = exchange.headers.iter_mut().map(|(_, value)| value);
        [&mut exchange.request, &mut exchange.body]
            .into_iter()
            .chain(headers)
            .for_each(|text| *is_masked |= mask.text(text));
    }
    tape.files.retain(|path, _| !mask.text(&mut path.clone()));
}

fn render(Draft { head, duration_us, entry }: Draft, origin: &Origin, mask: Option<&Mask>) -> Rendered {
    let Entry { skill, step, job_id, input, result, mut tape, details, was_announced } = entry;
    let mut span = Span {
        trace_id: origin.trace_id.clone(),
        span_id: format!("{:016x}", head.id),
        parent_span_id: head.parent.map(|parent| format!("{parent:016x}")),
        kind: head.kind,
        skill_name: skill.as_ref().map(|skill| skill.name().into()),
        skill_version: skill.as_ref().map(|skill| skill.version().into()),
        step,
        caller: origin.caller.clone(),
        job_id,
        started_at_us: head.started_at_us,
        duration_ms: duration_us as f64 / 1000.0,
        context_tags: origin.context.as_ref().map(|context| json!(context)),
        details,
        ..Span::default()
    };
    if let Some(tape) = &mut tape {
        span.hosts = std::mem::take(&mut tape.hosts).into_iter().collect();
        span.folders = tape.files.keys().filter_map(|path| path.split('/').nth(1)).map(Into::into).collect();
        span.folders.dedup();
        if !tape.http.is_empty() {
            let line = |exchange: &skillcell_sandbox::Exchange| {
                let request = exchange.request.split('?').next().unwrap_or_default();
                format!(
                    "{request} → {}",
                    exchange.status.map_or_else(|| exchange.body.clone(), |status| status.to_string())
                )
            };
            span.details.get_or_insert_default()["requests"] = tape.http.iter().take(20).map(line).collect();
        }
    }
    let plan = skill.as_ref().and_then(|skill| skill.plan.clone());
    span.payload = Payload { input: input.map(Arc::unwrap_or_clone), plan, tape, ..Payload::default() };
    span.status = result.as_ref().map_or(RUNNING, |result| result.status.as_str()).into();
    if let Some(result) = result {
        if head.kind == SpanKind::Call {
            (span.skill_name, span.skill_version) = (Some(clip(result.skill, 100)), result.version);
            span.attempts = Some(result.usage.attempts).filter(|_| result.status != Status::Pending);
        }
        if result.usage.fuel > 0 {
            (span.fuel, span.cpu_ms, span.peak_memory_kb) =
                (Some(result.usage.fuel), Some(result.usage.cpu_ms), Some(result.usage.peak_memory_kb));
        }
        (span.job_id, span.denied, span.payload.output, span.payload.logs) =
            (span.job_id.or(result.job_id), result.denied, result.output, result.logs);
        if let Some(mut error) = result.error {
            // The reasons quote values, and a message leaves with every export.
            if !error.fields.is_empty() {
                let places =
                    error.fields.iter().map(|fault| if fault.field.is_empty() { "/" } else { &fault.field });
                error.message = format!("not valid at {}", Vec::from_iter(places).join(", "));
                if origin.policy.config.traces.payloads {
                    span.details.get_or_insert_default()["fields"] = json!(error.fields);
                }
            }
            (span.error_code, span.error_message, span.error_hint) =
                (Some(error.code.into()), Some(error.message), error.hint);
        }
    }
    let payload = &mut span.payload;
    if let Some(skill) = skill.filter(|skill| skill.has_sensitive_fields()) {
        let marked = |schema: Option<&Value>, value: &mut Option<Value>| {
            schema.zip(value.as_mut()).is_some_and(|(schema, value)| mask::fields(&Shape::of(schema), value))
        };
        let has_marked_output = marked(skill.output_schema(), &mut payload.output);
        payload.is_masked = marked(skill.whole_input_schema(), &mut payload.input) | has_marked_output;
        // From its seed, a password that it made could be made again.
        payload
            .tape
            .iter_mut()
            .filter(|_| has_marked_output)
            .for_each(|tape| (tape.seed, tape.salt) = (None, 0));
    }
    mask.inspect(|mask| conceal(&mut span, mask));
    (span.input_hash, span.output_hash) = (hash(&mut span.payload.input), hash(&mut span.payload.output));
    Rendered { span, is_root: head.is_root, was_announced }
}

pub(super) fn render_all(origin: &Origin, Held { drafts, known, .. }: Held, mut take: impl FnMut(Rendered)) {
    let mask = Mask::new(&known, &origin.policy.network);
    drafts.into_iter().for_each(|draft| take(render(draft, origin, mask.as_ref())));
}

/// Spans name their host's label by this.
pub(super) fn setup_hash(label: &str) -> String {
    format!("{:.12}", Digest::of(label.as_bytes()).to_string())
}
