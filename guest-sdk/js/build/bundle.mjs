// The author's code, its dependencies and the runtime, as one module.

import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { BuildError } from "./error.mjs";

/** @import { BuildFailure, Message, Plugin } from "esbuild" */
/** @import { Tools } from "./tools.mjs" */

/** @typedef {{files: (string | null)[], spans: string[]}} LineTable See src/traceback.ts. */

export const SDK = fileURLToPath(new URL("..", import.meta.url));
export const BASE_CONFIG = join(SDK, "tsconfig.skill.json");

/**
 * The modules that the SDK provides. The type checker's list is the only one.
 * @type {Map<string, string>}
 */
export const PROVIDED = new Map(
  Object.entries(JSON.parse(readFileSync(BASE_CONFIG, "utf8")).compilerOptions.paths).map(
    ([name, [file]]) => [name, join(SDK, file)],
  ),
);

/** @param {Message} message */
function describe({ text, location }) {
  const [, missing = ""] = /^Could not resolve "(.*)"/.exec(text) ?? [];
  let problem = text;
  if (isBuiltin(missing)) {
    problem = `a cell has no "${missing}"; of Node's modules it has only fs, fs/promises and path`;
  } else if (/^[@\w]/.test(missing)) {
    problem += "; list it under `dependencies` in the skill's package.json";
  }
  if (!location) return problem;
  return `${location.file}:${location.line}:${location.column + 1}: ${problem}`;
}

/**
 * Keeps of a source map only the places where the file or line changes.
 * @param {Tools} tools
 * @param {{sources: string[], mappings: string}} map
 * @returns {LineTable}
 */
function lineTable({ decodeMappings }, { sources, mappings }) {
  const files = sources.map(decodeURIComponent).map((file) => (resolve(file).startsWith(SDK) ? null : file));
  const spans = decodeMappings(mappings).map((segments) =>
    segments
      .filter(([, file, line], index) => file !== segments[index - 1]?.[1] || line !== segments[index - 1]?.[2])
      .filter(([, file = -1]) => files[file])
      .map(([column, file, line = 0]) => `${column},${file},${line + 1}`)
      .join(";"),
  );
  return { files, spans };
}

/**
 * @param {Tools} tools
 * @param {string} entry
 * @returns {Promise<{code: string, lines: LineTable}>}
 */
export async function bundle(tools, entry) {
  const modules = new Map([...PROVIDED, ["skillcell:author", resolve(entry)]]);
  /** @type {Plugin} */
  const provide = {
    name: "skillcell",
    setup(build) {
      build.onResolve({ filter: /^\w/ }, ({ path }) => (modules.has(path) ? { path: modules.get(path) } : null));
    },
  };
  const { outputFiles } = await tools.esbuild
    .build({
      entryPoints: [join(SDK, "src/main.ts")],
      outfile: "source.js",
      write: false,
      bundle: true,
      format: "esm",
      target: "es2024",
      // The engine has the web's APIs and no DOM, like a worker.
      platform: "browser",
      conditions: ["worker", "module"],
      define: { "process.env.NODE_ENV": '"production"', global: "globalThis" },
      external: ["wasi:*", "skillcell:skill/*"],
      plugins: [provide],
      sourcemap: "external",
      sourcesContent: false,
      logLevel: "silent",
    })
    .catch((/** @type {BuildFailure} */ failure) => {
      throw failure.errors ? new BuildError(...failure.errors.map(describe)) : failure;
    });
  const text = (/** @type {string} */ ending) => outputFiles.find(({ path }) => path.endsWith(ending))?.text ?? "";
  return { code: text(".js"), lines: lineTable(tools, JSON.parse(text(".map"))) };
}
