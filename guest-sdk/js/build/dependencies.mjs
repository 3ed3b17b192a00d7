import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { BuildError } from "./error.mjs";

/** Installs what the skill's package.json lists, beside it, where editors look too. */
export function installDependencies() {
  if (!existsSync("package.json")) return;
  // Install scripts would run outside the sandbox, and only native packages need them.
  const command = "npm install --ignore-scripts --no-audit --no-fund --prefer-offline --loglevel=error";
  const { status, stderr } = spawnSync(command, { shell: true, encoding: "utf8" });
  if (status !== 0) throw new BuildError("package.json: its dependencies could not be installed", stderr.trim());
}
