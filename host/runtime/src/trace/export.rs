//! Spans as `tracing` events, with OpenTelemetry's attribute names and no payloads.

use super::{Span, SpanKind};

/// The target of one `TRACE` event for each span that has ended.
pub const SPAN_TARGET: &str = "skillcell::span";

pub(super) fn emit(span: &Span) {
    if span.status == super::span::RUNNING || !tracing::enabled!(target: SPAN_TARGET, tracing::Level::TRACE) {
        return;
    }
    let detail = |key: &str| span.details.as_ref().and_then(|details| details.get(key));
    let (model, skill) = (detail("model").and_then(|model| model.as_str()), span.skill_name.as_deref());
    let (operation, subject) = match span.kind {
        SpanKind::Call => ("execute_tool", skill),
        SpanKind::Run => ("invoke_agent", None),
        SpanKind::Model => ("chat", model),
    };
    let joined = |list: &[String]| Some(list.join(",")).filter(|list| !list.is_empty());
    tracing::trace!(
        target: SPAN_TARGET,
        trace_id = span.trace_id,
        span_id = span.span_id,
        parent_span_id = span.parent_span_id,
        started_at_us = span.started_at_us,
        duration_ms = span.duration_ms,
        otel.name = format!("{operation} {}", subject.unwrap_or_default()).trim_end(),
        otel.status_description = span.error_message,
        "error.type" = span.error_code,
        gen_ai.operation.name = operation,
        gen_ai.tool.name = skill,
        gen_ai.provider.name = detail("provider").and_then(|provider| provider.as_str()),
        gen_ai.request.model = model,
        gen_ai.usage.input_tokens = detail("input_tokens").and_then(|tokens| tokens.as_i64()),
        gen_ai.usage.output_tokens = detail("output_tokens").and_then(|tokens| tokens.as_i64()),
        skillcell.status = span.status,
        skillcell.version = span.skill_version,
        skillcell.step = span.step,
        skillcell.caller = Some(&span.caller).filter(|caller| !caller.is_empty()),
        skillcell.job_id = span.job_id,
        skillcell.input_hash = span.input_hash,
        skillcell.output_hash = span.output_hash,
        skillcell.fuel = span.fuel.map(|fuel| fuel as i64),
        skillcell.peak_memory_kb = span.peak_memory_kb.map(|memory| memory as i64),
        skillcell.hosts = joined(&span.hosts),
        skillcell.folders = joined(&span.folders),
        skillcell.denials = span.denied.len() as i64,
    );
}
