"""Gives a daemon's skills to a LangChain agent, and tells them whose request each call serves.

The daemon needs a skill `whoami` with injected `user_id` and `session_id` properties, and a token with
`trusted_context: true`.

Usage: APP_TOKEN=... python langchain_agent.py http://127.0.0.1:7700
"""

import asyncio
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Self

from langchain.agents import create_agent
from langchain.messages import AIMessage, ToolMessage
from langchain.tools import BaseTool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import StructuredTool, ToolException
from langgraph.runtime import get_runtime
from mcp import Client
from mcp.client.oauth import BearerAuth
from mcp.types import TextContent, Tool


@dataclass
class Caller:
    user_id: str
    session_id: str


def as_tool(client: Client, skill: Tool) -> BaseTool:
    """LangChain's own MCP adapter sends no `_meta`, which is where the context goes."""

    async def call(**arguments: Any) -> str:
        meta: Any = {"skillcell/context": asdict(get_runtime(Caller).context)}
        result = await client.call_tool(skill.name, arguments, meta=meta)
        text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
        if result.is_error:
            raise ToolException(text)
        return text

    return StructuredTool(
        name=skill.name,
        description=skill.description or "",
        args_schema=skill.input_schema,
        coroutine=call,
        handle_tool_error=True,
    )


class ScriptedModel(GenericFakeChatModel):
    """Stands in for a real model, so that the example needs no API key."""

    def bind_tools(self, *_tools: Any, **_options: Any) -> Self:
        return self


def script() -> Iterator[AIMessage]:
    while True:
        yield AIMessage("", tool_calls=[{"id": "1", "name": "whoami", "args": {}}])
        yield AIMessage("Done.")


async def main(url: str) -> None:
    async with Client(f"{url}/mcp", auth=BearerAuth(os.environ["APP_TOKEN"])) as client:
        tools = [as_tool(client, skill) for skill in (await client.list_tools()).tools]
        agent = create_agent(ScriptedModel(messages=script()), tools, context_schema=Caller)
        for caller in Caller("kim", "s-1"), Caller("ada", "s-2"):
            state = await agent.ainvoke(
                {"messages": [{"role": "user", "content": "Who am I?"}]}, context=caller
            )
            print(*(message.text for message in state["messages"] if isinstance(message, ToolMessage)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
