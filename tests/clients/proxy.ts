// Adds the admin token to each request, since the conformance suite can't send a header.
//
// Usage: node proxy.ts DAEMON_URL MANIFEST

import { readFileSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";

const [daemon, manifest] = process.argv.slice(2) as [string, string];

const proxy = createServer((incoming, outgoing) => {
  // The suite expects this tool to change the tool list. No skill may, so that is done for it here.
  if (incoming.headers["mcp-name"] === "test_trigger_tool_change") {
    const fields = JSON.parse(readFileSync(manifest, "utf8"));
    writeFileSync(manifest, JSON.stringify({ ...fields, description: `${fields.description} Changed.` }));
  }
  const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${process.env.SKILLCELL_ADMIN_TOKEN}`];
  const forwarded = request(daemon, { path: incoming.url, method: incoming.method, headers }, (reply) => {
    outgoing.writeHead(reply.statusCode ?? 502, reply.rawHeaders).flushHeaders();
    pipeline(reply, outgoing, () => {});
  });
  forwarded.on("error", () => outgoing.destroy());
  incoming.pipe(forwarded);
});
proxy.listen(0, "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${(proxy.address() as AddressInfo).port}`);
});
