// Makes a component of the skill in the current folder: node build.mjs OUT WORK TOOLS

import { existsSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { bundle } from "./build/bundle.mjs";
import { makeComponent } from "./build/component.mjs";
import { installDependencies } from "./build/dependencies.mjs";
import { BuildError } from "./build/error.mjs";
import { loadTools } from "./build/tools.mjs";
import { readTypes } from "./build/types.mjs";

try {
  const [out, work, toolsFolder] = process.argv.slice(2).map((path) => resolve(path));
  if (!out || !work || !toolsFolder) throw new BuildError("usage: node build.mjs OUT WORK TOOLS");
  const entry = ["skill.ts", "skill.js"].find((name) => existsSync(name));
  if (!entry) throw new BuildError("there is no skill.ts or skill.js");

  const tools = await loadTools(toolsFolder);
  installDependencies();
  const { code, lines } = await bundle(tools, entry);
  const facts = JSON.stringify({ ...readTypes(tools.ts, entry), lines });
  writeFileSync(out, await makeComponent(tools, `${code}\nvar SKILLCELL_BUILD = ${facts};\n`, lines, work));
} catch (error) {
  if (!(error instanceof BuildError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
