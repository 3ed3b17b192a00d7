//! The `spans` table. With SQLite it has a file of its own, which is not synced on each write.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Database, Location, Schema, now_ms};
use crate::{Error, Host, Span, code};

pub(super) const SCHEMA: Schema =
    Schema { name: "traces", migrations: &[include_str!("migrations/traces-1.sql")], is_durable: false };
const MAX_LISTED: u32 = 10_000;
const BUCKETS: i64 = 60;

fn failure(reason: String) -> Error {
    Error::internal(format_args!("traces can't be stored or read: {reason}"))
}

/// Spans that are ready to be stored.
#[derive(Default)]
pub(crate) struct SpanRows {
    rows: Vec<Vec<Value>>,
    /// The writes among them whose `running` rows they replace.
    replaced: Vec<Vec<Value>>,
}

impl SpanRows {
    pub(crate) fn add(&mut self, mut span: Span, is_root: bool, was_announced: bool, keeps_payload: bool) {
        let payload = std::mem::take(&mut span.payload);
        let text = |json: serde_json::Result<String>| json.map_or(Value::Null, Value::String);
        let (whole, payload) = (
            text(serde_json::to_string(&span)),
            keeps_payload.then(|| text(serde_json::to_string(&payload))),
        );
        self.replaced.extend(was_announced.then(|| vec![json!(span.trace_id), json!(span.span_id)]));
        self.rows.push(vec![
            span.trace_id.into(),
            span.span_id.into(),
            span.started_at_us.into(),
            span.caller.into(),
            span.skill_name.into(),
            span.status.into(),
            span.error_code.into(),
            i64::from(is_root).into(),
            (((span.duration_ms * 1000.0).max(1.0).log2() * 4.0) as i64).into(),
            whole,
            payload.into(),
        ]);
    }
}

pub(crate) struct Traces {
    location: Location,
    /// The recorder has a connection of its own, so that a long search does not hold it up.
    reader: OnceCell<Arc<dyn Database>>,
}

pub(crate) struct TraceWriter(Arc<dyn Database>);

impl Traces {
    pub(crate) fn new(location: Location) -> Self {
        Self { location, reader: OnceCell::new() }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.location, Location::Memory)
    }

    pub(crate) fn patience(&self) -> Duration {
        self.location.patience()
    }

    async fn reader(&self) -> Result<&Arc<dyn Database>, Error> {
        self.reader.get_or_try_init(|| self.location.open(&SCHEMA)).await.map_err(failure)
    }

    pub(crate) async fn writer(&self, setup: &str, label: &str) -> Result<TraceWriter, Error> {
        let database = if self.is_in_memory() {
            self.reader().await?.clone()
        } else {
            self.location.open(&SCHEMA).await.map_err(failure)?
        };
        let sql = "INSERT INTO setups (hash, label) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        database.query(sql, vec![setup.into(), label.into()]).await.map_err(failure)?;
        Ok(TraceWriter(database))
    }
}

impl TraceWriter {
    pub(crate) async fn store(&self, spans: &SpanRows) -> Result<(), Error> {
        let insert = "INSERT INTO spans (trace_id, span_id, started_at, owner, skill, status, code, is_root, band, span, payload)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
        let replace = "DELETE FROM spans WHERE trace_id = $1 AND span_id = $2 AND status = 'running'";
        self.0.batch(&[(insert, &spans.rows), (replace, &spans.replaced)]).await.map_err(failure)
    }

    /// Deletes the spans that are too old, and then the oldest until the rest takes nine tenths of `max_bytes`.
    pub(crate) async fn trim(&self, retention: Duration, max_bytes: u64) -> Result<(), Error> {
        let mut cutoff =
            (now_ms() * 1000).saturating_sub(retention.as_micros().try_into().unwrap_or(i64::MAX));
        // In pieces, so that other processes get their turns to write.
        let delete = "DELETE FROM spans WHERE started_at IN (SELECT started_at FROM spans WHERE started_at < $1 ORDER BY started_at LIMIT 2000) RETURNING 1 AS one";
        let nth = "SELECT started_at FROM spans ORDER BY started_at LIMIT 1 OFFSET (SELECT count(*) * $1 / 100 FROM spans)";
        let trimming = async {
            loop {
                while !self.0.query(delete, vec![cutoff.into()]).await?.is_empty() {}
                let size = self.0.size_of_spans().await?;
                let excess = size.saturating_sub(max_bytes / 10 * 9);
                let share = (excess * 100 / size.max(1)).clamp(2, 90);
                let oldest =
                    if excess > 0 { self.0.query(nth, vec![share.into()]).await?.pop() } else { None };
                let Some(next) = oldest.and_then(|row| row["started_at"].as_i64()) else { return Ok(()) };
                cutoff = next + 1;
            }
        };
        trimming.await.map_err(failure)
    }
}

/// Which spans to list. Unless a skill or a code is asked for, only the outermost ones count.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpanFilter {
    /// A skill's name.
    pub skill: Option<String>,
    /// A status, or `failed` for any with an error.
    pub status: Option<String>,
    /// An error code.
    pub code: Option<String>,
    /// A caller's name; empty for the operator.
    pub caller: Option<String>,
    /// None that started before this time, in ms since 1970.
    pub since_ms: Option<i64>,
    /// Only those that started before this time, in µs since 1970.
    pub before_us: Option<i64>,
    /// How many at most; 50 by default, and up to 10,000.
    pub limit: Option<u32>,
    /// Inner spans too.
    #[serde(default)]
    pub all: bool,
}

/// The calls that started in one stretch of time.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Bucket {
    pub at_ms: i64,
    pub calls: u64,
    pub errors: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

fn span_of(row: Value) -> Result<Span, Error> {
    let mut span: Span =
        serde_json::from_str(row["span"].as_str().unwrap_or_default()).map_err(Error::internal)?;
    span.payload = row["payload"]
        .as_str()
        .map(serde_json::from_str)
        .transpose()
        .map_err(Error::internal)?
        .unwrap_or_default();
    Ok(span)
}

impl Host {
    async fn read_traces(&self, sql: &'static str, params: Value) -> Result<Vec<Value>, Error> {
        let Value::Array(params) = params else { return Ok(Vec::new()) };
        // What is already stored can be read even while nothing more can be.
        if self.0.recorder.failure().is_none() {
            let _ = self.0.recorder.flush().await;
        }
        self.0.recorder.traces.reader().await?.query(sql, params).await.map_err(failure)
    }

    /// The spans of one trace in the order of their start: all of them, or those of the caller with this name.
    pub async fn trace(&self, id: &str, caller: Option<&str>) -> Result<Vec<Span>, Error> {
        let sql = "SELECT span, payload FROM spans WHERE trace_id = $1 AND (CAST($2 AS TEXT) IS NULL OR owner = $2)";
        let rows = self.read_traces(sql, json!([id.trim().to_lowercase(), caller])).await?;
        let mut spans = rows.into_iter().map(span_of).collect::<Result<Vec<_>, _>>()?;
        spans.sort_by_key(|span| span.started_at_us);
        let missing = || {
            Error::new(
                code::NOT_FOUND,
                format_args!("there is no trace `{}`", crate::error::clip(id.into(), 100)),
            )
        };
        if spans.is_empty() { Err(missing()) } else { Ok(spans) }
    }

    /// Spans without their payloads, newest first.
    pub async fn spans(&self, filter: &SpanFilter) -> Result<Vec<Span>, Error> {
        let SpanFilter { skill, status, code, caller, since_ms, before_us, limit, all } = filter;
        let statuses = ["success", "error", "timeout", "cancelled", "pending", "running", "failed"];
        if let Some(status) = status.as_ref().filter(|status| !statuses.contains(&status.as_str())) {
            return Err(Error::new(
                code::INVALID_INPUT,
                format_args!("`{status}` is none of: {}", statuses.join(", ")),
            ));
        }
        let sql = "SELECT span FROM spans WHERE started_at >= $1 AND started_at < $2 AND is_root >= $3
              AND (CAST($4 AS TEXT) IS NULL OR skill = $4) AND (CAST($5 AS TEXT) IS NULL OR status = $5 OR $5 = 'failed' AND code IS NOT NULL)
              AND (CAST($6 AS TEXT) IS NULL OR code = $6) AND (CAST($7 AS TEXT) IS NULL OR owner = $7)
            ORDER BY started_at DESC LIMIT $8";
        let (since, only_roots) =
            (since_ms.unwrap_or(0).saturating_mul(1000), !all && skill.is_none() && code.is_none());
        let params = json!([
            since,
            before_us.unwrap_or(i64::MAX),
            i64::from(only_roots),
            skill,
            status,
            code,
            caller,
            limit.unwrap_or(50).min(MAX_LISTED)
        ]);
        self.read_traces(sql, params).await?.into_iter().map(span_of).collect()
    }

    /// The label of the host that made a span.
    pub async fn label_of(&self, span: &Span) -> Result<Option<String>, Error> {
        let rows = self.read_traces("SELECT label FROM setups WHERE hash = $1", json!([span.setup])).await?;
        Ok(rows.first().and_then(|row| row["label"].as_str()).map(Into::into))
    }

    /// The last `minutes` in sixty buckets: of the outermost calls and runs, or of all calls of one skill. Durations are within 10%.
    pub async fn stats(&self, minutes: u32, skill: Option<&str>) -> Result<Vec<Bucket>, Error> {
        let width = i64::from(minutes.max(1)) * 60_000 / BUCKETS;
        let start = (now_ms() / width + 1 - BUCKETS) * width;
        let sql = "SELECT (started_at - $1) / $2 AS bucket, band, count(*) AS calls, count(code) AS errors FROM spans
            WHERE started_at >= $1 AND status NOT IN ('running', 'pending') AND (CAST($3 AS TEXT) IS NULL AND is_root = 1 OR skill = $3)
            GROUP BY 1, 2 ORDER BY 1, 2";
        let rows = self.read_traces(sql, json!([start * 1000, width * 1000, skill])).await?;
        let bucket = |number: i64| {
            let bands = || rows.iter().filter(|row| row["bucket"] == number);
            let [calls, errors] =
                ["calls", "errors"].map(|key| bands().filter_map(|row| row[key].as_u64()).sum::<u64>());
            let percentile = |percent: u64| {
                let mut seen = 0;
                let band = bands().find(|row| {
                    seen += row["calls"].as_u64().unwrap_or(0);
                    seen * 100 >= calls * percent
                });
                Some((((band?["band"].as_f64()? + 0.5) / 4.0).exp2()).round() / 1000.0)
            };
            Bucket {
                at_ms: start + number * width,
                calls,
                errors,
                p50_ms: percentile(50),
                p99_ms: percentile(99),
            }
        };
        Ok((0..BUCKETS).map(bucket).collect())
    }
}
