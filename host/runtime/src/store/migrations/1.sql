-- Times are milliseconds since 1970.

CREATE TABLE runners (
    id TEXT PRIMARY KEY,
    setup TEXT NOT NULL,
    is_worker INTEGER NOT NULL,
    alive_until BIGINT NOT NULL
);

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    skill TEXT NOT NULL,
    version TEXT NOT NULL,
    -- Of the skill and all that it can reach.
    digest TEXT NOT NULL,
    -- Of the skill's name, the input and the context.
    call_hash TEXT NOT NULL,
    -- The input, context and caller, as JSON. Erased when the job ends.
    call TEXT,
    setup TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    idempotency_key TEXT,
    -- waiting, queued, running or done.
    state TEXT NOT NULL,
    -- Whether it may run again after a crash.
    repeatable INTEGER NOT NULL,
    runner TEXT,
    runs INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0,
    result TEXT,
    callback TEXT,
    callback_tries INTEGER NOT NULL DEFAULT 0,
    callback_at BIGINT,
    created_at BIGINT NOT NULL,
    -- When an approval lapses, or a finished job is deleted.
    expires_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE UNIQUE INDEX jobs_asked_once ON jobs (owner, digest, call_hash) WHERE state = 'waiting' AND idempotency_key IS NULL;
CREATE INDEX jobs_by_state ON jobs (state, expires_at);
CREATE INDEX jobs_by_callback ON jobs (callback_at) WHERE callback_at IS NOT NULL;

CREATE TABLE locks (
    name TEXT PRIMARY KEY,
    runner TEXT NOT NULL,
    holder TEXT NOT NULL
);
