// Stack traces in terms of the author's files. The build uses this too, for errors at the top level.

import { inCall } from "./cell.ts";

export interface LineTable {
  /** The author's files and their dependencies. The SDK's are null, which hides their frames. */
  files: (string | null)[];
  /** For each line of the bundle, "column,file,line" triples in order of column, joined by ";". */
  spans: string[];
}

const FRAME = /^\s*(.*?)@(?:.*\/)?source\.js:(\d+):(\d+)$/;
const MAX_FRAMES = 30;
const MAX_CAUSES = 4;

/** The frames of an engine's stack trace that lie in the author's code. */
export function frames(stack: string, { files, spans }: LineTable): string[] {
  const found: string[] = [];
  for (const frame of stack.split("\n")) {
    const [, caller = "", bundleLine, bundleColumn] = FRAME.exec(frame) ?? [];
    const triples = spans[Number(bundleLine) - 1]?.split(";").map((span) => span.split(",").map(Number));
    const [, file = -1, line] = triples?.findLast(([column = 0]) => column < Number(bundleColumn)) ?? [];
    if (!files[file]) continue;
    // The engine marks resumed frames with `async*` and closures with `/<`; the bundler names anonymous defaults.
    const name = caller.replace(/^.*\*|\/?<|^skill_default/g, "");
    found.push(name ? `    at ${name} (${files[file]}:${line})` : `    at ${files[file]}:${line}`);
    if (found.length === MAX_FRAMES) break;
  }
  return found;
}

export function traceback(error: Error, causes = 0): string {
  const lines = [String(error), ...(inCall ? frames(String(error.stack), SKILLCELL_BUILD.lines) : [])];
  if (error.cause instanceof Error && causes < MAX_CAUSES) {
    lines.push(`Caused by ${traceback(error.cause, causes + 1)}`);
  }
  return lines.join("\n");
}
