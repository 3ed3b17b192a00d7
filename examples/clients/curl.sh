#!/bin/sh
# Calls a daemon over REST, approves a write, and makes one MCP call. The daemon needs a `workspace` folder.
#
# Usage: SKILLCELL_TOKEN=... SKILLCELL_ADMIN_TOKEN=... ./curl.sh http://127.0.0.1:7700
set -eu
url=$1

post() {
    token=$1 path=$2
    shift 2
    curl --silent --show-error --fail-with-body --request POST --oauth2-bearer "$token" \
        --header 'Content-Type: application/json' "$@" "$url$path"
}

post "$SKILLCELL_TOKEN" /v1/skills/json_query/call --data '{"input": {"data": [3, 1, 2], "query": "max(@)"}}' |
    jq -c '{status, output}'

# A write is a pending job until an operator approves it.
job=$(post "$SKILLCELL_TOKEN" /v1/skills/write_file/call \
    --data '{"input": {"path": "/workspace/hello.txt", "content": "hello"}}' | jq -r .job_id)
post "$SKILLCELL_ADMIN_TOKEN" "/v1/jobs/$job/approve" | jq -c '{status, bytes: .output.bytes_written}'

# MCP 2026-07-28 has no handshake, so one request is enough. The answer is a stream of events.
post "$SKILLCELL_TOKEN" /mcp \
    --header 'Accept: application/json, text/event-stream' \
    --header 'MCP-Protocol-Version: 2026-07-28' --header 'Mcp-Method: tools/call' --header 'Mcp-Name: json_query' \
    --data '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
        "name": "json_query", "arguments": {"data": [3, 1, 2], "query": "sort(@)"},
        "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
                  "io.modelcontextprotocol/clientCapabilities": {}}}}' |
    sed -n 's/^data: //p' | jq -c .result.structuredContent
