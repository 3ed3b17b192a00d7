-- Which version of a skill serves, and which is being tried.
CREATE TABLE rollouts (
  skill TEXT PRIMARY KEY,
  -- Changes with each change, which holds only if this is still what its maker read.
  revision TEXT NOT NULL,
  rollout TEXT NOT NULL
);

CREATE TABLE rollout_counts (
  trial TEXT NOT NULL,
  version TEXT NOT NULL,
  calls BIGINT NOT NULL,
  errors BIGINT NOT NULL,
  micros BIGINT NOT NULL,
  compared BIGINT NOT NULL,
  PRIMARY KEY (trial, version)
);

-- A canary's differences, or the requests that would have selected a shadow.
CREATE TABLE rollout_events (
  trial TEXT NOT NULL,
  at BIGINT NOT NULL,
  event TEXT NOT NULL
);
CREATE INDEX rollout_events_by_trial ON rollout_events (trial, at);
