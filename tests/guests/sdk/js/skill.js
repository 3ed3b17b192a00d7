// The shared SDK suite's guest, with the synchronous file functions.

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { call, progress, SkillError } from "skillcell";

const MIB = 1 << 20;

/** @type {Record<string, (input: any) => unknown>} */
const operations = {
  echo: ({ value }) => ({ value }),
  raise() {
    throw new Error("boom");
  },
  refuse() {
    throw new SkillError("BUSI_REFUSED", "no", { why: "test" });
  },
  log() {
    console.info("noted");
    console.log("printed");
    progress(1, 2, "half");
    return {};
  },
  call: ({ skill, input }) => ({ output: call(skill, input) }),
  write({ path, text }) {
    writeFileSync(path, text);
    return {};
  },
  read: ({ path }) => ({ text: readFileSync(path, "utf8") }),
  async fetch({ url, method, body }) {
    const response = await fetch(url, { method, body });
    return { status: response.status, body: await response.text() };
  },
  random: () => ({ value: Math.random() }),
  spin() {
    for (;;);
  },
  hog() {
    for (const kept = []; ; ) kept.push(new Uint8Array(MIB).fill(1));
  },
  sleep: () => new Promise((resolve) => setTimeout(resolve, 3_600_000)),
  fill() {
    for (const block = new Uint8Array(MIB); ; ) appendFileSync("/tmp/fill", block);
  },
  flood: () => ({ value: "x".repeat(17 * MIB) }),
};

/** @param {{op: string, [name: string]: unknown}} input */
export default function run(input) {
  const operation = operations[input.op];
  if (!operation) throw new Error(`unknown op ${input.op}`);
  return operation(input);
}
