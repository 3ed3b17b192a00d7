// `console`, into the call's logs. The engine's own would lose the levels.

import { type Level, log } from "skillcell:skill/host@0.1.0";
import { inCall } from "./cell.ts";
import { traceback } from "./traceback.ts";

const MAX_DEPTH = 4;
const MAX_ITEMS = 100;

function list<Item>(items: Item[], show: (item: Item) => string): string {
  return items.slice(0, MAX_ITEMS).map(show).join(", ") + (items.length > MAX_ITEMS ? ", …" : "");
}

function nested(value: unknown, depth: number): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return `[Function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error) return depth === 0 ? traceback(value) : String(value);
  if (value instanceof Date || value instanceof RegExp || value instanceof URL) return String(value);
  // This also ends cycles.
  if (depth === MAX_DEPTH) return "…";
  if (Array.isArray(value) || value instanceof Set) {
    return `[${list([...value], (item) => nested(item, depth + 1))}]`;
  }
  const entries = value instanceof Map || value instanceof Headers ? [...value] : Object.entries(value);
  return `{${list(entries, ([key, item]) => `${String(key)}: ${nested(item, depth + 1)}`)}}`;
}

/** Any value, as text for a person. */
export function inspect(value: unknown): string {
  return typeof value === "string" ? value : nested(value, 0);
}

function format(values: unknown[]): string {
  if (values.length > 1 && typeof values[0] === "string") {
    values[0] = values[0].replace(/%[sdifjoO%]/g, (mark) => {
      if (mark === "%%") return "%";
      return values.length > 1 ? inspect(values.splice(1, 1)[0]) : mark;
    });
  }
  return values.map(inspect).join(" ");
}

const printInBuild = console.log.bind(console);

function at(level: Level): (...values: unknown[]) => void {
  return (...values) => (inCall ? log(level, format(values)) : printInBuild(format(values)));
}

const [debug, info, warn, error] = [at("debug"), at("info"), at("warn"), at("error")];

export const logging = {
  debug,
  info,
  warn,
  error,
  log: info,
  dir: info,
  table: info,
  trace: (...values: unknown[]): void => debug(Object.assign(new Error(format(values)), { name: "Trace" })),
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) error("Assertion failed:", format(values));
  },
};
