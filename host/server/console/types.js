// What the daemon's routes give. This module has only types, so browsers never load it.

/** @typedef {"success" | "error" | "timeout" | "cancelled" | "pending" | "running"} Status */
/** @typedef {{level: string, message: string}} Log */
/** @typedef {{kind: string, target: string, hint?: string | null}} Denial */
/** @typedef {{name?: string, file?: string, line?: number, message: string}} Problem */
/** @typedef {{name: string, score: number, source: string, matched: string[]}} Candidate */

/**
 * @typedef {object} Schema
 * @property {string | string[]} [type]
 * @property {string} [$ref]
 * @property {string} [description]
 * @property {string} [format]
 * @property {string} [pattern]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {unknown} [default]
 * @property {unknown[]} [enum]
 * @property {Schema[]} [anyOf]
 * @property {Schema[]} [oneOf]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 * @property {boolean} [injected]
 * @property {boolean} [sensitive]
 */

/**
 * @typedef {object} Step
 * @property {string} id
 * @property {string} skill
 * @property {string[]} uses
 * @property {string | null} when
 * @property {string | null} for_each
 * @property {boolean} writes
 * @property {string | null} undone_by
 */

/**
 * @typedef {object} Skill
 * @property {string} name
 * @property {string} version
 * @property {string} description
 * @property {string | null} category
 * @property {string[]} tags
 * @property {string} type
 * @property {string} origin
 * @property {boolean} writes
 * @property {boolean} idempotent
 * @property {"ask" | "allow" | "deny"} approval
 * @property {{network: string[], dirs: Record<string, string>, skills: string[]}} permissions
 * @property {string | null} service
 * @property {Record<string, number>} limits
 * @property {{code: string, description?: string | null}[]} error_codes
 * @property {Schema | null} input_schema
 * @property {Schema | null} output_schema
 * @property {Step[]} [steps]
 */

/** @typedef {{skills: Skill[], errors: Problem[]}} Catalogue */

/**
 * @typedef {object} Fault
 * @property {string} code
 * @property {string} message
 * @property {string | null} [hint]
 * @property {{field: string, reason: string}[]} [fields]
 * @property {unknown} [details]
 */

/**
 * @typedef {object} Result
 * @property {Status} status
 * @property {string} trace_id
 * @property {string} [skill] Absent if the request got no further than the server.
 * @property {string} [version]
 * @property {unknown} [output]
 * @property {Fault} [error]
 * @property {string} [job_id]
 * @property {"approval" | "completion"} [waiting_for]
 * @property {{duration_ms: number, fuel: number, peak_memory_kb: number}} [usage]
 * @property {Log[]} [logs]
 * @property {Denial[]} [denied]
 */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {"waiting" | "queued" | "running" | "done"} state
 * @property {string} caller
 * @property {string} created_at
 * @property {unknown} [input]
 * @property {Record<string, unknown>} [context]
 * @property {string[]} [writes]
 * @property {unknown} [plan]
 * @property {Result} result
 */

/**
 * @typedef {object} Details
 * @property {{name: string, score: number, skill_source: string}[]} [candidates]
 * @property {unknown[]} [unverified]
 * @property {string} [provider]
 * @property {string} [model]
 * @property {number} [input_tokens]
 * @property {number} [output_tokens]
 */

/**
 * @typedef {object} Span
 * @property {string} trace_id
 * @property {string} span_id
 * @property {string | null} parent_span_id
 * @property {"call" | "run" | "model"} kind
 * @property {string | null} skill_name
 * @property {string | null} skill_version
 * @property {string | null} step
 * @property {string} caller
 * @property {string | null} job_id
 * @property {number} started_at_us
 * @property {number} duration_ms
 * @property {Status} status
 * @property {string | null} error_code
 * @property {string | null} error_message
 * @property {string | null} error_hint
 * @property {string | null} input_hash
 * @property {string | null} output_hash
 * @property {Record<string, unknown> | null} context_tags
 * @property {number} fuel
 * @property {number} cpu_ms
 * @property {number} peak_memory_kb
 * @property {number} attempts
 * @property {string[]} [hosts]
 * @property {string[]} [folders]
 * @property {Log[]} [logs]
 * @property {Denial[]} [denied]
 * @property {unknown} [input]
 * @property {unknown} [output]
 * @property {Details | null} [details]
 */

/** @typedef {{at_ms: number, calls: number, errors: number, p50_ms: number | null, p99_ms: number | null}} Bucket */
/** @typedef {{bucket_ms: number, buckets: Bucket[]}} Stats */

/**
 * @typedef {object} Rollout
 * @property {string} skill
 * @property {string} version
 * @property {string | null} baseline
 * @property {"canary" | "shadow"} mode
 * @property {number} percent
 * @property {"running" | "paused" | "promoted" | "rolled_back"} state
 * @property {string | null} reason
 * @property {string[]} ignore
 * @property {number} started_at_ms
 * @property {{version: string, calls: number, errors: number, mean_ms: number | null}[]} versions
 * @property {number} compared
 * @property {number} selected
 * @property {{at_ms: number, trace_id: string, changes: {path: string, before?: unknown, after?: unknown}[]}[]} differences
 * @property {{at_ms: number, request: string, rank: number}[]} selections
 */

/**
 * A visit to `#/PAGE/ARGUMENT?QUERY`.
 * @typedef {object} Route
 * @property {string} argument
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborted when the visit ends.
 */

// oxlint-disable-next-line require-module-specifiers -- this keeps the types out of the global scope
export {};
