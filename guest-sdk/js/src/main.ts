// The component's exports.

// The globals come first: the author's modules may capture them while they load.
import "./globals.ts";
import * as author from "skillcell:author";
import type { Failure } from "skillcell:skill/host@0.1.0";
import { enterCall, isError } from "./cell.ts";
import { inspect } from "./console.ts";
import { SkillError } from "./index.ts";
import { parse, stringify } from "./json.ts";
import { settle } from "./loop.ts";
import { traceback } from "./traceback.ts";

const { default: skill, schemas: written } = { ...author };
if (typeof skill !== "function") throw new TypeError("the default export must be the skill's function");

// The engine compiles a regular expression, and sets a builtin up, on first use. This puts both in the snapshot.
for (const sample of ['{"text": "plain", "n": 1}', '{"text": "世界", "n": 1}']) stringify(parse(sample));

function failure(error: unknown): Failure {
  if (!isError(error)) return { code: "SKILL_FAILED", message: inspect(error) };
  const own = error instanceof SkillError ? error : undefined;
  return {
    code: String(own?.code ?? "SKILL_FAILED"),
    message: String(error.message || error.name),
    details: stringify(own?.details ?? { traceback: traceback(error) }),
  };
}

function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

export async function run(input: string): Promise<string> {
  enterCall();
  try {
    const output = skill(parse(input, SKILLCELL_BUILD.schemas.input, SKILLCELL_BUILD.bigints));
    return stringify(isPromise(output) ? await settle(output) : output);
  } catch (error) {
    // The bindings make an `err` of a thrown record, and a trap of a thrown Error.
    try {
      return Promise.reject(failure(error));
    } catch (unwritable) {
      return Promise.reject(failure(unwritable));
    }
  }
}

export function schemas(): string {
  return stringify({ ...SKILLCELL_BUILD.schemas, ...written });
}
