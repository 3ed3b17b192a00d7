"""Starts `skillcell mcp` from the official MCP Python SDK, calls a skill and approves a write.

Usage: python python_stdio.py FOLDER
"""

import asyncio
import sys

from mcp import Client, StdioServerParameters
from mcp.client import ClientRequestContext
from mcp.types import ElicitRequestParams, ElicitResult


async def ask_user(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
    answer = await asyncio.to_thread(input, f"{params.message}\n[y/N] ")
    return ElicitResult(action="accept", content={}) if answer == "y" else ElicitResult(action="decline")


async def main(folder: str) -> None:
    server = StdioServerParameters(command="skillcell", args=["mcp", "--dir", f"workspace={folder}"])
    async with Client(server, elicitation_callback=ask_user) as client:
        note = {"path": "/workspace/note.txt"}
        written = await client.call_tool("write_file", {**note, "content": "three short words"})
        if written.is_error:
            sys.exit(f"not written: {written.content}")
        stats = await client.call_tool("read_file_stats", note)
        print("words:", stats.structured_content["words"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
