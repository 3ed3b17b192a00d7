-- Agent runs that have had to wait for an approval.
CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  owner TEXT NOT NULL,
  setup TEXT NOT NULL,
  -- The job that it waits for, and what it takes to go on. Both are erased once it does.
  job_id TEXT,
  state TEXT,
  -- The process that holds it.
  runner TEXT,
  result TEXT NOT NULL,
  expires_at BIGINT NOT NULL
);
CREATE INDEX runs_by_job ON runs (job_id) WHERE job_id IS NOT NULL;

-- The steps and checkpoints of unfinished and failed jobs.
CREATE TABLE steps (
  job_id TEXT NOT NULL,
  -- Its place in the call tree.
  path TEXT NOT NULL,
  -- started, done, failed, unsure or note.
  state TEXT NOT NULL,
  value TEXT,
  PRIMARY KEY (job_id, path)
);
