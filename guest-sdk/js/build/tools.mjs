// The pinned tools live in Skillcell's cache, where a plain `import` would not look.

import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

/**
 * @typedef {object} Tools
 * @property {typeof import("typescript")} ts
 * @property {typeof import("esbuild")} esbuild
 * @property {typeof import("@jridgewell/sourcemap-codec").decode} decodeMappings
 * @property {(source: string, options: object) => Promise<{component: Uint8Array}>} componentize
 * @property {{spliceBindings: (...values: unknown[]) => {jsBindings: string}}} splicer
 */

/**
 * @param {string} folder
 * @returns {Promise<Tools>}
 */
export async function loadTools(folder) {
  const require = createRequire(join(folder, "package.json"));
  const componentizeJs = pathToFileURL(join(folder, "node_modules/@bytecodealliance/componentize-js"));
  const { componentize } = await import(`${componentizeJs.href}/src/componentize.js`);
  const { splicer } = await import(`${componentizeJs.href}/lib/spidermonkey-embedding-splicer.js`);
  return {
    ts: require("typescript"),
    esbuild: require("esbuild"),
    decodeMappings: require("@jridgewell/sourcemap-codec").decode,
    componentize,
    splicer,
  };
}
