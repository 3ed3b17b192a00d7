-- The table for `skillcell trace export`; docs/traces.md describes the fields.
--
--   skillcell trace export --since 2h | clickhouse-client --query 'INSERT INTO skillcell_spans FORMAT JSONEachRow'
--
-- Exports may overlap. Read with FINAL to get each span once, in its last state.
CREATE TABLE IF NOT EXISTS skillcell_spans
(
    trace_id       String,
    span_id        String,
    parent_span_id Nullable(String),
    kind           LowCardinality(String),
    skill_name     LowCardinality(Nullable(String)),
    skill_version  LowCardinality(Nullable(String)),
    step           Nullable(String),
    caller         LowCardinality(String),
    job_id         Nullable(String),
    started_at_us  Int64,
    duration_ms    Float64,
    status         LowCardinality(String),
    error_code     LowCardinality(Nullable(String)),
    error_message  Nullable(String),
    error_hint     Nullable(String),
    input_hash     Nullable(String),
    output_hash    Nullable(String),
    -- A value that is not a string is kept as JSON text.
    context_tags   Map(String, String),
    fuel           Nullable(UInt64),
    cpu_ms         Nullable(Float64),
    peak_memory_kb Nullable(UInt64),
    attempts       Nullable(UInt32),
    hosts          Array(String),
    folders        Array(String),
    denied         Array(Tuple(kind String, target String, hint String)),
    setup          LowCardinality(String),

    started_at     DateTime64(6, 'UTC') MATERIALIZED fromUnixTimestamp64Micro(started_at_us, 'UTC'),
    -- A write that is exported while it runs is replaced by its ended span, whichever is loaded first.
    has_ended      UInt8 MATERIALIZED status != 'running',

    INDEX by_trace trace_id TYPE bloom_filter GRANULARITY 1
)
ENGINE = ReplacingMergeTree(has_ended)
PARTITION BY toYYYYMM(started_at)
ORDER BY (started_at, trace_id, span_id);
