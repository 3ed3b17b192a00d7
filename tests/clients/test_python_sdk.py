"""The official Python SDK, over both transports and both kinds of revision."""

import asyncio
import base64
import json
import os
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, Literal

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client import ClientRequestContext, IncomingMessage
from mcp.client.oauth import BearerAuth
from mcp.client.streamable_http import streamable_http_client
from mcp.types import (
    INVALID_PARAMS,
    CallToolResult,
    ElicitRequestParams,
    ElicitResult,
    ImageContent,
    InputRequiredResult,
    TextContent,
    ToolListChangedNotification,
)

from daemon import ADMIN_TOKEN, SKILLCELL, TOKENS, Daemon, serve

pytestmark = pytest.mark.anyio

LATEST = "2026-07-28"
Connect = Callable[..., AbstractAsyncContextManager[Client]]


@pytest.fixture(params=[LATEST, "2025-11-25"])
def revision(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(params=["http", "stdio"])
def connect(request: pytest.FixtureRequest, revision: str, daemon: Daemon) -> Connect:
    @asynccontextmanager
    async def connected(**options: Any) -> AsyncIterator[Client]:
        options["mode"] = "auto" if revision == LATEST else "legacy"
        if request.param == "http":
            client = Client(f"{daemon.url}/mcp", auth=BearerAuth(ADMIN_TOKEN), **options)
        else:
            server = StdioServerParameters(command=SKILLCELL, args=daemon.stdio_args, env=dict(os.environ))
            client = Client(server, **options)
        async with asyncio.timeout(20), client:
            assert client.protocol_version == revision
            yield client

    return connected


def text(result: CallToolResult) -> str:
    [block] = result.content
    assert isinstance(block, TextContent)
    return block.text


def error_code(result: CallToolResult) -> str:
    assert result.is_error and result.structured_content is None
    return str(json.loads(text(result))["error"]["code"])


def new_note() -> dict[str, Any]:
    return {"path": f"/workspace/{uuid.uuid4().hex}.txt", "content": "once", "append": True}


def written(daemon: Daemon, note: dict[str, Any]) -> str | None:
    file = daemon.folder / note["path"].lstrip("/")
    return file.read_text() if file.exists() else None


async def test_structured_result(connect: Connect) -> None:
    async with connect() as client:
        result = await client.call_tool("word_count", {"text": "a b c"})
    assert result.structured_content == json.loads(text(result)) == {"words": 3}
    assert result.meta and result.meta["skillcell/result"]["status"] == "success"


async def test_results_that_are_not_objects(connect: Connect, revision: str) -> None:
    outputs = {
        "a_string": "plain text",
        "a_typed_string": "plain text",
        "an_array": [1, 2],
        "a_typed_array": [1, 2],
        "a_null": None,
    }
    async with connect() as client:
        for skill, output in outputs.items():
            # The SDK checks each against the tool's output schema, as its revision has it.
            result = await client.call_tool(skill)
            assert not result.is_error
            assert text(result) == output or json.loads(text(result)) == output
            if skill == "a_string":
                assert result.structured_content is None
            elif revision == LATEST:
                assert result.structured_content == output
            else:
                assert isinstance(result.structured_content, dict | None)


async def test_errors(connect: Connect) -> None:
    async with connect() as client:
        assert error_code(await client.call_tool("word_count", {})) == "SKILL_INVALID_INPUT"
        assert error_code(await client.call_tool("test_error_handling")) == "BUSI_REFUSED"
        assert error_code(await client.call_tool("a_string", {"op": "raise"})) == "SKILL_CRASHED"
        with pytest.raises(MCPError) as unknown:
            await client.call_tool("no_such_skill")
        assert unknown.value.code == INVALID_PARAMS


async def test_image(connect: Connect) -> None:
    async with connect() as client:
        [image] = (await client.call_tool("test_image_content")).content
    assert isinstance(image, ImageContent) and image.mime_type == "image/png"
    assert base64.b64decode(image.data).startswith(b"\x89PNG")


async def test_progress(connect: Connect) -> None:
    reports = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        reports.append((progress, total))

    async with connect() as client:
        await client.call_tool("test_tool_with_progress", progress_callback=note)
    assert reports == [(0, 100), (50, 100), (100, 100)]


@pytest.mark.parametrize("busy", ["sleep", "spin"])
async def test_cancelling_ends_the_cell(connect: Connect, busy: str) -> None:
    started = asyncio.Event()

    async def note(progress: float, total: float | None, message: str | None) -> None:
        started.set()

    async with connect() as client:
        steps = {"steps": [{"op": "log"}, {"op": busy}]}
        call = asyncio.create_task(client.call_tool("one_at_a_time", steps, progress_callback=note))
        await started.wait()
        call.cancel()
        async with asyncio.timeout(2):
            assert not (await client.call_tool("one_at_a_time", {"steps": []})).is_error


async def test_a_new_file_is_announced(connect: Connect, revision: str, daemon: Daemon) -> None:
    changed = asyncio.Event()

    async def note(message: IncomingMessage) -> None:
        if isinstance(message, ToolListChangedNotification):
            changed.set()

    async with connect(message_handler=note) as client:
        await client.list_tools()
        if revision == LATEST:
            async with client.listen(tools_list_changed=True) as events:
                name = daemon.add_skill()
                await anext(aiter(events))
        else:
            name = daemon.add_skill()
            await changed.wait()
        # An earlier test's file may have caused that notice.
        while name not in [tool.name for tool in (await client.list_tools()).tools]:
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("action", ["accept", "decline", "cancel"])
async def test_approval(
    connect: Connect, daemon: Daemon, action: Literal["accept", "decline", "cancel"]
) -> None:
    note, questions = new_note(), []

    async def answer(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
        questions.append((note["path"] in params.message, written(daemon, note)))
        return ElicitResult(action=action)

    async with connect(elicitation_callback=answer) as client:
        result = await client.call_tool("write_file", note)
    assert questions == [(True, None)]
    if action == "accept":
        assert not result.is_error and written(daemon, note) == "once"
    else:
        assert error_code(result) == "SKILL_APPROVAL_DENIED" and written(daemon, note) is None


async def test_a_write_is_pending_if_the_client_cannot_ask(connect: Connect, daemon: Daemon) -> None:
    note = new_note()
    async with connect() as client:
        result = await client.call_tool("write_file", note)
    assert json.loads(text(result))["status"] == "pending" and written(daemon, note) is None


async def accept(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
    return ElicitResult(action="accept")


async def test_an_ordinary_token_is_not_asked(daemon: Daemon) -> None:
    note, auth = new_note(), BearerAuth(TOKENS["SKILLCELL_TOKEN"])
    async with Client(f"{daemon.url}/mcp", auth=auth, elicitation_callback=accept) as client:
        result = await client.call_tool("write_file", note)
    assert json.loads(text(result))["status"] == "pending" and written(daemon, note) is None


async def test_an_answer_is_used_once(daemon: Daemon) -> None:
    note = new_note()
    async with Client(
        f"{daemon.url}/mcp", auth=BearerAuth(ADMIN_TOKEN), elicitation_callback=accept
    ) as client:
        asked = await client.session.call_tool("write_file", note, allow_input_required=True)
        assert isinstance(asked, InputRequiredResult) and asked.input_requests
        retry: dict[str, Any] = {
            "request_state": asked.request_state,
            "input_responses": {key: ElicitResult(action="accept") for key in asked.input_requests},
        }
        first = await client.call_tool("write_file", note, **retry)
        again = await client.call_tool("write_file", note, **retry)
        assert not first.is_error and again.structured_content == first.structured_content
    assert written(daemon, note) == "once"


async def test_a_token_sees_its_own_skills_without_their_injected_properties(daemon: Daemon) -> None:
    async with Client(f"{daemon.url}/mcp", auth=BearerAuth(TOKENS["APP_TOKEN"])) as client:
        [tool] = (await client.list_tools()).tools
    assert tool.name == "whoami" and "user_id" not in json.dumps(tool.input_schema)


async def test_a_large_catalogue_is_searched(tmp_path: Path, revision: str) -> None:
    with serve(tmp_path, server={"max_listed_tools": 2}) as daemon:
        mode = "auto" if revision == LATEST else "legacy"
        async with Client(
            f"{daemon.url}/mcp", auth=BearerAuth(ADMIN_TOKEN), mode=mode, elicitation_callback=accept
        ) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["find_skills", "call_skill"]
            assert "write_file" in text(
                await client.call_tool("find_skills", {"query": "create a text file"})
            )
            note = new_note()
            result = await client.call_tool("call_skill", {"name": "write_file", "input": note})
            assert not result.is_error and written(daemon, note) == "once", text(result)


async def test_a_session_belongs_to_its_token(daemon: Daemon) -> None:
    """Otherwise another token could answer the session's questions, and so approve its writes."""
    url, sessions = f"{daemon.url}/mcp", []

    async def note(reply: httpx2.Response) -> None:
        sessions.extend(reply.headers.get_list("mcp-session-id"))

    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    async with (
        httpx2.AsyncClient(headers=headers, event_hooks={"response": [note]}) as http,
        Client(streamable_http_client(url, http_client=http), mode="legacy") as client,
    ):
        other = {
            "Authorization": f"Bearer {TOKENS['SKILLCELL_TOKEN']}",
            "Mcp-Session-Id": sessions[0],
            "Accept": "application/json, text/event-stream",
        }
        answer = {"jsonrpc": "2.0", "id": 0, "result": {"action": "accept"}}
        statuses = [(await http.post(url, headers=other, json=answer)).status_code]
        assert not (await client.call_tool("a_string")).is_error
        statuses.append((await http.delete(url, headers=other)).status_code)
    assert set(statuses) <= {403, 404}
