// Runs the bundle's top level in StarlingMonkey, and makes a component of the snapshot.

import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { SDK } from "./bundle.mjs";
import { BuildError } from "./error.mjs";

/** @import { LineTable } from "./bundle.mjs" */
/** @import { Tools } from "./tools.mjs" */

// The generated bindings measure each outgoing string in an interpreted loop, which takes seconds
// for a few megabytes. In a script, the later of two declarations wins.
const NATIVE_ENCODER = `
function _utf8AllocateAndEncode(text, realloc, memory) {
  if (typeof text !== "string") throw new TypeError("expected a string, not " + typeof text);
  const bytes = TEXT_ENCODER_UTF8.encode(text);
  const ptr = bytes.length === 0 ? 1 : realloc(0, 0, 1, bytes.length);
  new Uint8Array(memory.buffer, ptr, bytes.length).set(bytes);
  return { ptr, len: bytes.length };
}`;

/** @param {Tools["splicer"]} splicer */
function useNativeEncoder(splicer) {
  const { spliceBindings } = splicer;
  splicer.spliceBindings = (...values) => {
    const spliced = spliceBindings(...values);
    return { ...spliced, jsBindings: spliced.jsBindings + NATIVE_ENCODER };
  };
}

/**
 * The engine's report of an exception at the top level, in terms of the author's files.
 * @param {Tools} tools
 * @param {string} report
 * @param {LineTable} lines
 */
async function topLevelError({ esbuild }, report, lines) {
  const [, thrown] = /^(?:\S*source\.js:\d+:\d+ |uncaught exception: )(.*)/m.exec(report) ?? [];
  if (!thrown) return new BuildError(report);
  // The runtime knows how to read a stack, but Node 20 can't import TypeScript.
  const { outputFiles } = await esbuild.build({
    entryPoints: [join(SDK, "src/traceback.ts")],
    bundle: true,
    format: "esm",
    write: false,
  });
  const { frames } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0]?.text ?? "")}`);
  return new BuildError(thrown, ...new Set(frames(report, lines)));
}

/**
 * @param {Tools} tools
 * @param {string} code
 * @param {LineTable} lines
 * @param {string} work
 * @returns {Promise<Uint8Array>}
 */
export async function makeComponent(tools, code, lines, work) {
  const witPath = join(work, "wit");
  rmSync(witPath, { recursive: true, force: true });
  cpSync(".skillcell/wit/deps", join(witPath, "deps"), { recursive: true, dereference: true });
  cpSync(".skillcell/wit/skill.wit", join(witPath, "deps/skill.wit"), { dereference: true });
  cpSync(join(SDK, "world.wit"), join(witPath, "world.wit"));

  useNativeEncoder(tools.splicer);
  // componentize-js may show its working directory to the code that it runs.
  process.chdir(witPath);
  try {
    const options = { witPath, worldName: "js", disableFeatures: ["fetch-event"] };
    return (await tools.componentize(code, options)).component;
  } catch (error) {
    throw await topLevelError(tools, error instanceof Error ? error.message : String(error), lines);
  }
}
