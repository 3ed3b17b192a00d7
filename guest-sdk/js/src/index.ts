// What `import ... from "skillcell"` gives a skill.

import * as host from "skillcell:skill/host@0.1.0";
import { payloadOf, requireCall } from "./cell.ts";
import { parse, stringify } from "./json.ts";

/** A failure with a code that the manifest declares. `call` throws one when the other skill fails. */
export class SkillError extends Error {
  override name = "SkillError";
  readonly code: string;
  /** Any JSON value. Without it, the caller gets the traceback. */
  readonly details: unknown;

  constructor(code: string, message: string, details?: unknown) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

/** Calls a skill named in `permissions.skills` and returns its output. */
export function call<Output = unknown>(skill: string, input: unknown = {}): Output {
  requireCall("call");
  try {
    return parse(host.call(skill, stringify(input))) as Output;
  } catch (error) {
    const { code, message, details } = payloadOf<host.Failure>(error);
    throw new SkillError(code, message, details === undefined ? undefined : parse(details));
  }
}

/** Tells the caller how far the call has come. */
export function progress(done: number, total?: number, message = ""): void {
  requireCall("progress");
  host.progress(done, total, message);
}

/** Saves a JSON value for a later attempt at this call. */
export function checkpoint(state: unknown): void {
  requireCall("checkpoint");
  host.checkpoint(stringify(state));
}

/** The value that an earlier attempt at this call saved, if there was one. */
export function restore<State = unknown>(): State | undefined {
  requireCall("restore");
  const state = host.restore();
  return state === undefined ? undefined : (parse(state) as State);
}
