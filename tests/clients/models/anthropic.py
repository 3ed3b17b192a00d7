"""Anthropic's Messages, with a model that always thinks."""

import json
import re
from collections.abc import Iterator
from typing import Any

from . import server
from .server import Event, Failure, Json, Point, Reply, Request, require, require_keys

OPTIONAL = """system tools tool_choice thinking output_config cache_control metadata stop_sequences
    temperature top_p top_k"""
# The required and the optional keys of each kind of block.
BLOCKS = {
    "text": ("type text", "citations cache_control"),
    "thinking": ("type thinking signature", ""),
    "redacted_thinking": ("type data", ""),
    "tool_use": ("type id name input", "caller cache_control"),
    "tool_result": ("type tool_use_id", "content is_error cache_control"),
}
VERSIONS = ("2023-06-01", "2026-10-21")
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def blocks(content: str | list[Json]) -> list[Json]:
    """Content in its long form, without the cache marks, which may move from request to request."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in content]


def of_type(kind: str, message: Json) -> list[Json]:
    return [block for block in blocks(message["content"]) if block["type"] == kind]


def prefix(body: Json, length: int) -> Json:
    """What a thinking block is bound to."""
    messages = [(message["role"], blocks(message["content"])) for message in body["messages"][:length]]
    return {
        "system": blocks(body.get("system", [])),
        "tools": blocks(body.get("tools", [])),
        "history": messages,
    }


def check_messages(messages: list[Json]) -> None:
    require(messages and messages[-1]["role"] == "user", "The conversation must end with a user message.")
    unanswered: list[str] = []
    for message in messages:
        require_keys(message, "role content")
        require(message["role"] in ("user", "assistant"), "Use the top-level `system` parameter.")
        require(message["content"], "All messages must have non-empty content.")
        content = blocks(message["content"])
        for block in content:
            require_keys(block, *BLOCKS[block["type"]])
            require(block.get("text", "some").strip(), "Text content blocks must be non-empty.")
            require(isinstance(block.get("input", {}), dict), "tool_use.input: Input should be an object.")
        leading = [block.get("tool_use_id", "") for block in content[: len(unanswered)]]
        require(sorted(leading) == sorted(unanswered), "`tool_use` ids were found without `tool_result`.")
        require(len(of_type("tool_result", message)) == len(unanswered), "Unexpected `tool_use_id`.")
        unanswered = [block["id"] for block in of_type("tool_use", message)]


class Anthropic(server.Server):
    provider = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    endpoint = "messages"
    names_events = True

    def __init__(self, model: str = "claude-test") -> None:
        super().__init__(model)
        # Each finished reply's prefix and content.
        self.turns: list[tuple[Json, list[Json]]] = []

    def check(self, request: Request) -> None:
        body = request.body
        bearer = request.headers["Authorization"] == f"Bearer {self.key}"
        require(bearer or request.headers["x-api-key"] == self.key, "invalid x-api-key", 401)
        require(request.headers["anthropic-version"] in VERSIONS, "anthropic-version: header is required")
        require_keys(body, "model messages max_tokens stream", OPTIONAL)
        require(body["model"] == self.model, f"model: {body['model']}", 404)
        require(body["stream"] is True, "This server only streams.")
        budget = body.get("thinking", {}).get("budget_tokens", 0)
        require(body["max_tokens"] > budget, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        require(json.dumps(body).count('"cache_control":') <= 4, "At most 4 blocks may have cache_control.")
        for tool in body.get("tools", []):
            require_keys(tool, "name input_schema", "description type strict cache_control")
            server.require_object(tool["input_schema"], "oneOf anyOf allOf")
            for key in tool["input_schema"].get("properties", {}):
                require(re.fullmatch("[a-zA-Z0-9_.-]{1,64}", key), f"Property key '{key}' is not allowed.")
        server.require_names([tool["name"] for tool in body.get("tools", [])], "[a-zA-Z0-9_-]{1,128}")
        check_messages(body["messages"])
        for number, message in enumerate(body["messages"]):
            if message["role"] == "assistant":
                self.check_binding(prefix(body, number), blocks(message["content"]))

    def check_binding(self, now: Json, content: list[Json]) -> None:
        bound = [then for then, sent in self.turns if sent == content]
        require(bound, "`thinking` or `redacted_thinking` blocks must remain as they were in the response.")
        for part, value in now.items():
            require(value == bound[0][part], f"Invalid `signature` in `thinking` block: `{part}` differs.")

    def events(self, reply: Reply, body: Json) -> Iterator[Event]:
        content: list[Json] = []

        def delta(kind: str, **fields: Any) -> Json:
            change = {"type": f"{kind}_delta", **fields}
            return {"type": "content_block_delta", "index": len(content), "delta": change}

        def block(start: Json, changes: list[Event], **finished: Any) -> Iterator[Event]:
            yield {"type": "content_block_start", "index": len(content), "content_block": start}
            yield from changes
            yield {"type": "content_block_stop", "index": len(content)}
            content.append(start | finished)

        usage = {
            # Unlike the others, Anthropic leaves cached tokens out of this count.
            "input_tokens": server.INPUT_TOKENS - server.CACHED_TOKENS,
            "cache_creation_input_tokens": 20,
            "cache_read_input_tokens": server.CACHED_TOKENS - 20,
            "output_tokens": 1,
        }
        message = {"id": server.fresh("msg_"), "type": "message", "role": "assistant", "model": self.model}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        yield {"type": "ping"}
        # A thought that is not displayed is an empty block with a signature.
        for thought in (server.THOUGHT, ""):
            signature = server.fresh("Eq")
            changes: list[Event] = [
                delta("thinking", thinking=half) for half in server.halves(thought) if half
            ]
            changes.append(delta("signature", signature=signature))
            start: Json = {"type": "thinking", "thinking": "", "signature": ""}
            yield from block(start, changes, thinking=thought, signature=signature)
        yield from block({"type": "redacted_thinking", "data": server.fresh("Em")}, [])
        yield {"type": "an_event_of_a_later_version"}
        if reply.text:
            first, second = server.halves(reply.text)
            changes = [delta("text", text=first), Point.IN_TEXT, delta("text", text=second)]
            yield from block({"type": "text", "text": ""}, changes, text=reply.text)
        for call in reply.calls:
            # A call without arguments streams only the empty string.
            first, second = server.halves(server.dumps(call.arguments) if call.arguments else "")
            cut = reply.out_of_tokens and call is reply.calls[-1]
            changes = [delta("input_json", partial_json=text) for text in ("", first, "" if cut else second)]
            changes.insert(2, Point.IN_CALL)
            start = {"type": "tool_use", "id": server.fresh("toolu_"), "name": call.name, "input": {}}
            yield from block(start, changes, input={} if cut else call.arguments)
        yield Point.AFTER_CALLS
        self.turns.append((prefix(body, len(body["messages"])), content))
        reason = "max_tokens" if reply.out_of_tokens else "tool_use" if reply.calls else "end_turn"
        # These counts are totals, and a null leaves the earlier one standing.
        total = {"input_tokens": None, "cache_read_input_tokens": None, "output_tokens": server.OUTPUT_TOKENS}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": total}
        yield {"type": "message_stop"}

    def error(self, failure: Failure) -> Json:
        kind = "overloaded_error" if failure.status > 500 else ERRORS.get(failure.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}

    def tools(self, body: Json) -> dict[str, Json]:
        return {tool["name"]: tool["input_schema"] for tool in body["tools"]}

    def results(self, body: Json) -> list[Json]:
        found = [block for message in body["messages"] for block in of_type("tool_result", message)]
        return [json.loads(blocks(block["content"])[0]["text"]) for block in found]
