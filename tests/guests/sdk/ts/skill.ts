// The shared SDK suite's guest, with the file functions that return promises.

import { appendFile, readFile, writeFile } from "node:fs/promises";
import { call, progress, SkillError } from "skillcell";

const MIB = 1 << 20;

type Input =
  | { op: "echo"; value: unknown }
  | { op: "call"; skill: string; input: unknown }
  | { op: "write"; path: string; text: string }
  | { op: "read"; path: string }
  | { op: "fetch"; url: string; method?: string; body?: string }
  | { op: "raise" | "refuse" | "log" | "random" | "spin" | "hog" | "sleep" | "fill" | "flood" };

export default async function run(request: Input): Promise<object> {
  switch (request.op) {
    case "echo":
      return { value: request.value };
    case "raise":
      throw new Error("boom");
    case "refuse":
      throw new SkillError("BUSI_REFUSED", "no", { why: "test" });
    case "log":
      console.info("noted");
      console.log("printed");
      progress(1, 2, "half");
      return {};
    case "call":
      return { output: call(request.skill, request.input) };
    case "write":
      await writeFile(request.path, request.text);
      return {};
    case "read":
      return { text: await readFile(request.path, "utf8") };
    case "fetch": {
      const response = await fetch(request.url, { method: request.method, body: request.body });
      return { status: response.status, body: await response.text() };
    }
    case "random":
      return { value: Math.random() };
    case "spin":
      for (;;);
    case "hog":
      for (const kept: Uint8Array[] = []; ; ) kept.push(new Uint8Array(MIB).fill(1));
    case "sleep":
      return new Promise((resolve) => setTimeout(resolve, 3_600_000, {}));
    case "fill":
      for (const block = new Uint8Array(MIB); ; ) await appendFile("/tmp/fill", block);
    case "flood":
      return { value: "x".repeat(17 * MIB) };
  }
}
