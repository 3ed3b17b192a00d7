//! Sends spans to an OpenTelemetry collector. They arrive as `tracing` events that have their own ids and times.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId};
use opentelemetry::{InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SpanData, SpanProcessor};
use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{self, Layer};

/// About a second of calls at full rate.
const MAX_QUEUED_SPANS: usize = 65_536;

#[derive(Clone)]
pub struct Exporter(Arc<BatchSpanProcessor>);

impl Exporter {
    /// One if OpenTelemetry's usual variables name a collector.
    pub fn from_environment() -> Result<Option<Self>> {
        let setting = |name: &str| {
            ["TRACES_", ""].iter().find_map(|signal| {
                std::env::var(format!("OTEL_EXPORTER_OTLP_{signal}{name}"))
                    .ok()
                    .filter(|value| !value.is_empty())
            })
        };
        if setting("ENDPOINT").is_none() {
            return Ok(None);
        }
        if setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            crate::print::note(
                "warning: no spans are exported, as OTEL_EXPORTER_OTLP_PROTOCOL is not http/protobuf",
            );
            return Ok(None);
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .build()
            .context("the OTLP exporter can't be set up")?;
        let batches = BatchConfigBuilder::default()
            .with_max_queue_size(MAX_QUEUED_SPANS)
            .with_scheduled_delay(Duration::from_secs(1));
        let mut processor = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build();
        let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "skillcell".into());
        processor.set_resource(&Resource::builder().with_service_name(service).build());
        Ok(Some(Self(processor.into())))
    }

    /// Sends what is left.
    pub fn finish(&self) {
        if let Err(error) = self.0.shutdown_with_timeout(Duration::from_secs(3)) {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

#[derive(Default)]
struct Fields(Vec<KeyValue>);

impl Visit for Fields {
    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.push(KeyValue::new(field.name(), value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.push(KeyValue::new(field.name(), value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push(KeyValue::new(field.name(), value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Fields {
    fn take(&mut self, name: &str) -> Option<Value> {
        self.0.iter().position(|field| field.key.as_str() == name).map(|index| self.0.remove(index).value)
    }

    fn into_span(mut self) -> Option<SpanData> {
        let (Value::I64(start), Value::F64(duration)) =
            (self.take("started_at_us")?, self.take("duration_ms")?)
        else {
            return None;
        };
        let mut text = |name| self.take(name).map(|value| value.to_string());
        let (trace, span) =
            (TraceId::from_hex(&text("trace_id")?).ok()?, SpanId::from_hex(&text("span_id")?).ok()?);
        let (name, start_time) =
            (text("otel.name")?, SystemTime::UNIX_EPOCH + Duration::from_micros(start.try_into().ok()?));
        Some(SpanData {
            span_context: SpanContext::new(trace, span, TraceFlags::SAMPLED, false, Default::default()),
            parent_span_id: text("parent_span_id")
                .and_then(|parent| SpanId::from_hex(&parent).ok())
                .unwrap_or(SpanId::INVALID),
            parent_span_is_remote: false,
            span_kind: if name.starts_with("chat") { SpanKind::Client } else { SpanKind::Internal },
            name: name.into(),
            start_time,
            end_time: start_time + Duration::from_secs_f64(duration / 1000.0),
            status: text("otel.status_description").map_or(Status::Unset, Status::error),
            attributes: self.0,
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            instrumentation_scope: InstrumentationScope::builder("skillcell")
                .with_version(env!("CARGO_PKG_VERSION"))
                .build(),
        })
    }
}

impl<S: tracing::Subscriber> Layer<S> for Exporter {
    fn on_event(&self, event: &tracing::Event<'_>, _: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        fields.into_span().into_iter().for_each(|span| self.0.on_end(span));
    }
}
