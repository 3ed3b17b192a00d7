"""OpenAI's Responses, for an account that stores nothing."""

import json
from collections.abc import Iterator
from typing import Any

from . import server
from .server import Event, Failure, Json, Point, Reply, Request, require, require_keys

OPTIONAL = """instructions tools tool_choice parallel_tool_calls store include reasoning max_output_tokens
    temperature top_p text truncation metadata prompt_cache_key"""
ENCRYPTED = "reasoning.encrypted_content"
NOT_SUPPORTED = "Encrypted content is not supported with this model."
WITHOUT_REASONING = ("gpt-4.1", "a-deployment")
# The required and the optional keys of each kind of input item.
ITEMS = {
    "message": ("role content", "type id status phase"),
    "reasoning": ("type id summary", "encrypted_content content status"),
    "function_call": ("type call_id name arguments", "id status"),
    "function_call_output": ("type call_id output", "id status"),
}


def check_item(item: Json) -> None:
    require_keys(item, *ITEMS[item.get("type", "message")])
    if "role" in item and not isinstance(item["content"], str):
        wanted = "output_text" if item["role"] == "assistant" else "input_text"
        require(all(part["type"] == wanted for part in item["content"]), f"Supported values are: '{wanted}'.")
    for key in ("arguments", "output"):
        require(isinstance(item.get(key, ""), str), f"Invalid type for '{key}': expected a string.")


class Responses(server.Server):
    provider = "openai"
    key_variable = "OPENAI_API_KEY"
    endpoint = "responses"
    names_events = True

    def __init__(self, model: str = "gpt-5.4") -> None:
        super().__init__(model)
        self.outputs: list[list[Json]] = []

    def check(self, request: Request) -> None:
        body = request.body
        require(request.headers["Authorization"] == f"Bearer {self.key}", "Incorrect API key provided.", 401)
        require_keys(body, "model input stream", OPTIONAL)
        require(body["model"] == self.model, "The model does not exist.", 404)
        require(body["stream"] is True, "This server only streams.")
        require(body.get("store") is False, "Store must be set to false", param="store")
        require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': the minimum is 16.")
        if self.model in WITHOUT_REASONING:
            require(ENCRYPTED not in body.get("include", []), NOT_SUPPORTED, param="include")
            require("reasoning" not in body, "Unsupported parameter: 'reasoning'.", param="reasoning")
        for tool in body.get("tools", []):
            require_keys(tool, "type name parameters", "description strict")
            # Left out, it is on: the model must then fill in every optional property.
            require(tool.get("strict") is False, "In strict mode, 'required' must list every property.")
            server.require_openai_schema(tool["parameters"])
        server.require_names([tool["name"] for tool in body.get("tools", [])], "[a-zA-Z0-9_-]{1,64}")
        self.check_input(body["input"])

    def check_input(self, items: list[Json]) -> None:
        for item in items:
            check_item(item)
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        answered = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
        require(set(calls) <= set(answered), "No tool output found for a function call.")
        require(set(answered) <= set(calls), "No tool call found for a function call output.")
        ids = [item.get("id") for item in items]
        for output in self.outputs:
            if output[0]["type"] != "reasoning":
                continue
            reasoning, *rest = output
            if reasoning["id"] not in ids:
                replayed = any(item["id"] in ids or item.get("call_id") in calls for item in rest)
                require(not replayed, "An item was provided without its required 'reasoning' item.")
                continue
            at = ids.index(reasoning["id"])
            sealed = items[at].get("encrypted_content")
            require(sealed, "Item not found. Items are not persisted when `store` is set to false.", 404)
            require(sealed == reasoning["encrypted_content"], "The encrypted content could not be verified.")
            followed = rest and ids[at + 1 : at + 2] == [rest[0]["id"]]
            require(followed, "A 'reasoning' item was provided without its required following item.")

    def events(self, reply: Reply, body: Json) -> Iterator[Event]:
        for number, event in enumerate(self.unnumbered(reply, body)):
            yield event | {"sequence_number": number} if isinstance(event, dict) else event

    def unnumbered(self, reply: Reply, body: Json) -> Iterator[Event]:
        output: list[Json] = []

        def event(kind: str, **fields: Any) -> Json:
            return {"type": f"response.{kind}", "output_index": len(output), **fields}

        def done(item: Json) -> Iterator[Json]:
            yield event("output_item.done", item=item)
            output.append(item)

        response = {"id": server.fresh("resp_"), "object": "response", "model": self.model, "error": None}
        opened: Json = response | {"status": "in_progress", "output": [], "usage": None}
        yield {"type": "response.created", "response": opened}
        if self.model not in WITHOUT_REASONING:
            item: Json = {"type": "reasoning", "id": server.fresh("rs_"), "summary": []}
            sealed = server.fresh("gAAAA") if ENCRYPTED in body.get("include", []) else None
            # Only the finished item has all of it.
            yield event("output_item.added", item=item | {"encrypted_content": sealed and sealed[:8]})
            yield event("reasoning_summary_text.delta", item_id=item["id"], delta=server.THOUGHT)
            summary = [{"type": "summary_text", "text": server.THOUGHT}]
            yield from done(item | {"summary": summary, "encrypted_content": sealed})
        yield {"type": "keepalive"}
        if reply.text:
            item = {"type": "message", "id": server.fresh("msg_"), "role": "assistant"}
            part = {"type": "output_text", "text": reply.text, "annotations": []}
            place = {"item_id": item["id"], "content_index": 0}
            first, second = server.halves(reply.text)
            yield event("output_item.added", item=item | {"status": "in_progress", "content": []})
            yield event("content_part.added", part=part | {"text": ""}, **place)
            yield from (event("output_text.delta", delta=first, **place), Point.IN_TEXT)
            yield event("output_text.delta", delta=second, **place)
            yield event("output_text.done", text=reply.text, **place)
            yield event("content_part.done", part=part, **place)
            yield from done(item | {"status": "completed", "content": [part]})
        for call in reply.calls:
            item = {"type": "function_call", "id": server.fresh("fc_"), "name": call.name}
            item["call_id"] = server.fresh("call_")
            first, second = server.halves(server.dumps(call.arguments))
            yield event("output_item.added", item=item | {"status": "in_progress", "arguments": ""})
            yield event("function_call_arguments.delta", item_id=item["id"], delta=first)
            yield Point.IN_CALL
            if reply.out_of_tokens and call is reply.calls[-1]:
                yield from done(item | {"status": "incomplete", "arguments": first})
                break
            yield event("function_call_arguments.delta", item_id=item["id"], delta=second)
            yield event("function_call_arguments.done", item_id=item["id"], arguments=first + second)
            yield from done(item | {"status": "completed", "arguments": first + second})
        yield Point.AFTER_CALLS
        if output:
            self.outputs.append(output)
        usage = {
            "input_tokens": server.INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": server.CACHED_TOKENS},
            "output_tokens": server.OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": server.REASONING_TOKENS},
            "total_tokens": server.INPUT_TOKENS + server.OUTPUT_TOKENS,
        }
        status = "incomplete" if reply.out_of_tokens else "completed"
        details = {"reason": "max_output_tokens"} if reply.out_of_tokens else None
        ended = response | {"status": status, "incomplete_details": details, "output": output, "usage": usage}
        yield {"type": f"response.{status}", "response": ended}

    def error(self, failure: Failure) -> Json:
        return server.openai_error(failure)

    def error_event(self) -> Json:
        return {"type": "error", "code": "server_error", "message": server.TROUBLE, "param": None}

    def tools(self, body: Json) -> dict[str, Json]:
        return {tool["name"]: tool["parameters"] for tool in body["tools"]}

    def results(self, body: Json) -> list[Json]:
        return [json.loads(item["output"]) for item in body["input"] if "output" in item]
