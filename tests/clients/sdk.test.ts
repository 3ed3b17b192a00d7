// The official TypeScript SDK, over the transport and revision that the environment names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { test, type TestContext } from "node:test";

import {
  type CallToolResult,
  Client,
  type ClientOptions,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const env = process.env as Record<string, string>;
const { TRANSPORT, REVISION, DAEMON_URL, DAEMON_FOLDER } = env;
const isLatest = REVISION === "2026-07-28";

async function connect(t: TestContext, options: ClientOptions = {}): Promise<Client> {
  const revision: ClientOptions = isLatest
    ? { versionNegotiation: { mode: "auto" } }
    : { supportedProtocolVersions: [REVISION!] };
  const client = new Client({ name: "test", version: "1.0.0" }, { ...revision, ...options });
  const args = ["mcp", "--config", `${DAEMON_FOLDER}/config.yaml`];
  const authProvider = { token: async () => env.SKILLCELL_ADMIN_TOKEN };
  await client.connect(
    TRANSPORT === "stdio"
      ? new StdioClientTransport({ command: env.SKILLCELL!, args, env })
      : new StreamableHTTPClientTransport(new URL("/mcp", DAEMON_URL), { authProvider }),
  );
  t.after(() => client.close());
  assert.equal(client.getNegotiatedProtocolVersion(), REVISION);
  // From now on the SDK checks results against their tools' output schemas.
  await client.listTools();
  return client;
}

function text({ content: [block] }: CallToolResult): string {
  assert(block?.type === "text");
  return block.text;
}

function errorCode(result: CallToolResult): string {
  assert(result.isError);
  return JSON.parse(text(result)).error.code;
}

test("a structured result", async (t) => {
  const result = await (await connect(t)).callTool({ name: "word_count", arguments: { text: "a b c" } });
  assert.deepEqual(result.structuredContent, { words: 3 });
  assert.deepEqual(JSON.parse(text(result)), { words: 3 });
});

test("the SDK has no complaint about the tools' schemas", async (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  await (await connect(t)).callTool({ name: "word_count", arguments: { text: "" } });
  assert.equal(warn.mock.calls[0]?.arguments.join(" "), undefined);
});

test("results that are not objects", async (t) => {
  const client = await connect(t);
  const outputs = {
    a_string: "plain text",
    a_typed_string: "plain text",
    an_array: [1, 2],
    a_typed_array: [1, 2],
    a_null: null,
  };
  for (const [name, output] of Object.entries(outputs)) {
    const result = await client.callTool({ name });
    assert([output, JSON.stringify(output)].includes(text(result)), text(result));
    if (isLatest) assert.deepEqual(result.structuredContent, name === "a_string" ? undefined : output);
  }
});

test("errors", async (t) => {
  const client = await connect(t);
  assert.equal(errorCode(await client.callTool({ name: "word_count" })), "SKILL_INVALID_INPUT");
  assert.equal(errorCode(await client.callTool({ name: "test_error_handling" })), "BUSI_REFUSED");
  await assert.rejects(client.callTool({ name: "no_such_skill" }), { code: -32602 });
});

test("an image", async (t) => {
  const [image] = (await (await connect(t)).callTool({ name: "test_image_content" })).content;
  assert(image?.type === "image");
  assert.equal(Buffer.from(image.data, "base64").toString("latin1", 1, 4), "PNG");
});

test("progress", async (t) => {
  const [client, reports] = [await connect(t), [] as number[]];
  await client.callTool(
    { name: "test_tool_with_progress" },
    { onprogress: (report) => reports.push(report.progress) },
  );
  assert.deepEqual(reports, [0, 50, 100]);
});

test("cancelling ends the cell", async (t) => {
  const [client, abort] = [await connect(t), new AbortController()];
  await assert.rejects(
    client.callTool({ name: "one_at_a_time" }, { signal: abort.signal, onprogress: () => abort.abort() }),
  );
  assert(abort.signal.aborted);
  const next = await client.callTool({ name: "one_at_a_time", arguments: { steps: [] } }, { timeout: 2000 });
  assert(!next.isError);
});

test("a changed file is announced", async (t) => {
  const client = await connect(t);
  const [file, description] = [`${DAEMON_FOLDER}/skills/a_null.yaml`, randomUUID()];
  const announced = new Promise<void>((resolve) => {
    client.setNotificationHandler("notifications/tools/list_changed", async () => {
      if ((await client.listTools()).tools.some((tool) => tool.description === description)) resolve();
    });
  });
  if (isLatest) await client.listen({ toolsListChanged: true });
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), description }));
  await announced;
});

for (const action of ["accept", "decline"] as const) {
  test(`approval: ${action}`, async (t) => {
    const client = await connect(t, { capabilities: { elicitation: { form: {} } } });
    client.setRequestHandler("elicitation/create", async () => ({ action }));
    const path = `/workspace/${randomUUID()}.txt`;
    const result = await client.callTool({ name: "write_file", arguments: { path, content: "once" } });
    assert.equal(existsSync(DAEMON_FOLDER + path), action === "accept");
    if (action === "decline") assert.equal(errorCode(result), "SKILL_APPROVAL_DENIED");
  });
}

// The tasks extension came with 2026-07-28.
if (isLatest) {
  test("a long call is a task", async (t) => {
    const tasks = new TasksClientExtension();
    await connect(t, { extensions: [tasks] });
    const steps = [{ op: "sleep", ms: 1000 }];
    const long = await tasks.callTool({ name: "one_at_a_time", arguments: { steps } });
    assert(long.kind === "task");
    const ended = await tasks.waitFor(long.task.taskId, { pollIntervalMs: 100 });
    assert(ended.status === "completed");
    assert.deepEqual(ended.result.structuredContent, {});
  });

  test("cancelling a task ends the cell", async (t) => {
    const tasks = new TasksClientExtension();
    await connect(t, { extensions: [tasks] });
    const endless = await tasks.callTool({ name: "one_at_a_time" });
    assert(endless.kind === "task");
    await tasks.cancel(endless.task.taskId);
    assert.equal((await tasks.waitFor(endless.task.taskId)).status, "cancelled");
    const next = await tasks.callTool({ name: "one_at_a_time", arguments: { steps: [] } });
    if (next.kind === "task") assert.equal((await tasks.waitFor(next.task.taskId)).status, "completed");
  });

  test("a task waits for an operator's approval", async (t) => {
    const tasks = new TasksClientExtension();
    await connect(t, { extensions: [tasks] });
    const write = await tasks.callTool({ name: "test_elicitation" });
    assert(write.kind === "task");
    execFileSync(env.SKILLCELL!, ["approve", write.task.taskId, "--config", `${DAEMON_FOLDER}/config.yaml`]);
    const ended = await tasks.waitFor(write.task.taskId);
    assert(ended.status === "completed");
    assert.deepEqual(ended.result.structuredContent, { done: true });
  });
} else {
  test("a client that offers tasks under an older revision gets a plain result", async (t) => {
    const client = await connect(t, {
      capabilities: { extensions: { "io.modelcontextprotocol/tasks": {} } },
    });
    assert.deepEqual((await client.callTool({ name: "slow_compute" })).structuredContent, {});
  });
}
