CREATE TABLE spans (
  trace_id TEXT NOT NULL,
  span_id TEXT NOT NULL,
  -- Microseconds since 1970.
  started_at BIGINT NOT NULL,
  owner TEXT NOT NULL,
  skill TEXT,
  status TEXT NOT NULL,
  code TEXT,
  -- Whether it is the outermost of its process.
  is_root INTEGER NOT NULL,
  -- Its duration: four times the binary logarithm of its microseconds.
  band INTEGER NOT NULL,
  -- The span as JSON, and apart from that what it was given and gave.
  span TEXT NOT NULL,
  payload TEXT
);
CREATE INDEX spans_by_trace ON spans (trace_id);
CREATE INDEX spans_by_time ON spans (started_at);

-- The labels of the hosts that spans name by a hash.
CREATE TABLE setups (
  hash TEXT PRIMARY KEY,
  label TEXT NOT NULL
);
