// Calls a daemon from the official MCP TypeScript SDK, over streamable HTTP.
//
// Usage: SKILLCELL_TOKEN=... node typescript_http.ts http://127.0.0.1:7700

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const transport = new StreamableHTTPClientTransport(new URL("/mcp", process.argv[2]), {
  authProvider: { token: async () => process.env.SKILLCELL_TOKEN },
});
// Without this option, the SDK speaks only the revisions before 2026-07-28.
const client = new Client({ name: "example", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });
await client.connect(transport);

const { tools } = await client.listTools();
console.log("read-only:", tools.find((tool) => tool.name === "json_query")?.annotations?.readOnlyHint);

const data = [
  { name: "Kim", age: 41 },
  { name: "Ada", age: 29 },
];
const found = await client.callTool({ name: "json_query", arguments: { data, query: "[?age > `30`].name" } });
console.log("found:", JSON.stringify(found.structuredContent));

// A failed call is a result, which a model can read and correct.
const failed = await client.callTool({ name: "json_query", arguments: { data } });
const [block] = failed.content;
if (failed.isError && block?.type === "text") {
  console.log("failed:", JSON.parse(block.text).error.code);
}

await client.close();
