"""Chat Completions, with the refusals of OpenAI, llama.cpp and vLLM together."""

import json
import re
from collections.abc import Iterator
from typing import Any

from . import server
from .server import Event, Failure, Json, Point, Reply, Request, require, require_keys

OPTIONAL = """tools tool_choice parallel_tool_calls stream_options max_tokens max_completion_tokens
    temperature top_p seed stop reasoning_effort response_format"""


def chunk(delta: Json, finish_reason: str | None = None) -> Json:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice], "usage": None}


def fragment(name: str | None = None, arguments: Any = None, **fields: Any) -> Json:
    """A chunk with part of a call, which has only the fields that are given."""
    function = {key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None}
    return chunk({"tool_calls": [fields | {"function": function}]})


def check_schema(schema: Json) -> None:
    server.require_openai_schema(schema)
    # llama.cpp turns each schema into a grammar, which has no escapes for classes. Given one, some builds
    # refuse the request, and others go on with no grammar for any tool.
    for pattern in (inner["pattern"] for inner in server.subschemas(schema) if "pattern" in inner):
        require(re.fullmatch(r"\^.*\$", pattern), "Pattern must start with '^' and end with '$'")
        require(not re.search(r"\\[dswDSW]", pattern), "Error parsing grammar: unknown escape")


def check_call(call: Json) -> None:
    require_keys(call, "id type function")
    require_keys(call["function"], "name arguments")
    require(call["id"] and call["type"] == "function", "A tool call needs an id and the type 'function'.")
    server.require_names([call["function"]["name"]], "[a-zA-Z0-9_-]{1,64}")
    require(isinstance(call["function"]["arguments"], str), "A call's arguments must be a string.")
    # llama.cpp and vLLM parse the history's arguments for the chat template.
    try:
        arguments = json.loads(call["function"]["arguments"])
    except ValueError:
        arguments = None
    require(isinstance(arguments, dict), "Failed to parse tool call arguments as JSON")


def check_messages(messages: list[Json]) -> None:
    unanswered: list[str] = []
    for number, message in enumerate(messages):
        if message["role"] == "tool":
            require_keys(message, "role tool_call_id content", "name")
            require(message["tool_call_id"] in unanswered, "A 'tool' message must answer a preceding call.")
            require(isinstance(message["content"], str), "A result's content must be a string.")
            unanswered.remove(message["tool_call_id"])
            continue
        require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")
        if message["role"] == "assistant":
            require_keys(message, "role", "content tool_calls reasoning_content reasoning")
            require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array.")
            calls = message.get("tool_calls", [])
            require(calls or message.get("content") is not None, "Expected 'content' or 'tool_calls'.")
            for call in calls:
                check_call(call)
            unanswered = [call["id"] for call in calls]
            require(len(set(unanswered)) == len(unanswered), "Duplicate tool call id.")
        else:
            require_keys(message, "role content")
            first = message["role"] == "system" and number == 0
            require(first or message["role"] == "user", "A system message must be at the beginning.")
    require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")


class Chat(server.Server):
    provider = "openai-compatible"
    endpoint = "chat/completions"
    needs_key = True

    def check(self, request: Request) -> None:
        body = request.body
        known = request.headers["Authorization"] == f"Bearer {self.key}"
        require(known or not self.needs_key, "Incorrect API key provided.", 401)
        require_keys(body, "model messages stream", OPTIONAL)
        require(body["model"] == self.model, "The model does not exist.", 404)
        require(body["stream"] is True, "This server only streams.")
        require(body.get("tools") != [], "Invalid 'tools': empty array.")
        for tool in body.get("tools", []):
            require_keys(tool, "type function")
            require_keys(tool["function"], "name parameters", "description strict")
            check_schema(tool["function"]["parameters"])
        names = [tool["function"]["name"] for tool in body.get("tools", [])]
        server.require_names(names, "[a-zA-Z0-9_-]{1,64}")
        require(
            not (names and self.model == "gpt-5.4" and body.get("reasoning_effort", "none") != "none"),
            f"Function tools with reasoning_effort are not supported for {self.model} in "
            "/v1/chat/completions. Please use /v1/responses instead.",
        )
        check_messages(body["messages"])

    def events(self, reply: Reply, body: Json) -> Iterator[Event]:
        # Azure opens with a chunk that has no choices.
        yield {"choices": [], "prompt_filter_results": []}
        yield chunk({"role": "assistant", "content": None})
        yield chunk({"reasoning_content": server.THOUGHT})
        if reply.text:
            first, second = server.halves(reply.text)
            yield from (chunk({"content": first}), Point.IN_TEXT, chunk({"content": second}))
        for index, call in enumerate(reply.calls):
            first, second = server.halves(server.dumps(call.arguments))
            yield fragment(call.name, "", index=index, id=server.fresh("call_"), type="function")
            yield from (fragment(arguments=first, index=index), Point.IN_CALL)
            if not (reply.out_of_tokens and call is reply.calls[-1]):
                yield fragment(arguments=second, index=index)
        yield Point.AFTER_CALLS
        yield chunk({}, "length" if reply.out_of_tokens else "tool_calls" if reply.calls else "stop")
        if body.get("stream_options", {}).get("include_usage"):
            usage = {
                "prompt_tokens": server.INPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": server.CACHED_TOKENS},
                "completion_tokens": server.OUTPUT_TOKENS,
                "completion_tokens_details": {"reasoning_tokens": server.REASONING_TOKENS},
                "total_tokens": server.INPUT_TOKENS + server.OUTPUT_TOKENS,
            }
            yield chunk({}) | {"choices": [], "usage": usage}
        yield "[DONE]"

    def error(self, failure: Failure) -> Json:
        return server.openai_error(failure)

    def tools(self, body: Json) -> dict[str, Json]:
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body["tools"]}

    def results(self, body: Json) -> list[Json]:
        return [json.loads(message["content"]) for message in body["messages"] if message["role"] == "tool"]
