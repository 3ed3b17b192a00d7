"""Google's streamGenerateContent, with a Gemini 3 model."""

import json
from collections.abc import Iterator

from . import server
from .server import Event, Failure, Json, Point, Reply, Request, require, require_keys

OPTIONAL = "systemInstruction tools toolConfig generationConfig safetySettings"
GENERATION = "maxOutputTokens temperature topP topK seed stopSequences thinkingConfig"
STATUSES = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def of_kind(kind: str, content: Json) -> list[Json]:
    return [part[kind] for part in content["parts"] if kind in part]


def check_parts(content: Json) -> None:
    require_keys(content, "parts", "role")
    require(content["parts"], "contents.parts must not be empty.")
    for part in content["parts"]:
        require_keys(part, "", "text thought thoughtSignature functionCall functionResponse")
        kinds = part.keys() & {"text", "functionCall", "functionResponse"}
        require(len(kinds) == 1, "Required oneof field 'data' must have one initialized field.")
    for call in of_kind("functionCall", content):
        require_keys(call, "name", "args id")
    for result in of_kind("functionResponse", content):
        require_keys(result, "name response", "id")
        require(isinstance(result["response"], dict), "Invalid value at 'function_response.response'.")


class Gemini(server.Server):
    provider = "gemini"
    key_variable = "GEMINI_API_KEY"
    endpoint = "models/{model}:streamGenerateContent?alt=sse"
    version = "v1beta"
    # Some models give their calls no id. The order of the results then tells them apart.
    gives_ids = True

    def __init__(self, model: str = "gemini-3-test") -> None:
        super().__init__(model)
        # Each reply's calls, by the signature on the first of them.
        self.signed: dict[str, list[Json]] = {}

    def check(self, request: Request) -> None:
        body = request.body
        require(request.headers["x-goog-api-key"] == self.key, "API key not valid.")
        require_keys(body, "contents", OPTIONAL)
        require_keys(body.get("generationConfig", {}), "", GENERATION)
        if "systemInstruction" in body:
            check_parts(body["systemInstruction"])
        names = []
        for tool in body.get("tools", []):
            require(tool["functionDeclarations"], "Required one_of 'tool_type' must have one field.")
            for function in tool["functionDeclarations"]:
                # `parameters` takes only a part of OpenAPI's schemas.
                require_keys(function, "name parametersJsonSchema", "description")
                server.require_object(function["parametersJsonSchema"])
                for inner in server.subschemas(function["parametersJsonSchema"]):
                    require("$schema" not in inner, 'Unknown name "$schema": Cannot find field.')
                    require("array" not in inner.get("type", []) or "items" in inner, "items: missing field.")
                names.append(function["name"])
        server.require_names(names, "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
        self.check_contents(body["contents"])

    def check_contents(self, contents: list[Json]) -> None:
        calls: list[Json] = []
        for content in contents:
            check_parts(content)
            require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
            results = of_kind("functionResponse", content)
            require(
                [(it["name"], it.get("id")) for it in results]
                == [(it["name"], it.get("id")) for it in calls],
                "The function response parts must match the function call parts of the turn before.",
            )
            calls = of_kind("functionCall", content)
            if calls:
                first = next(part for part in content["parts"] if "functionCall" in part)
                require("thoughtSignature" in first, "Function call is missing a thought_signature.")
                require(self.signed.get(first["thoughtSignature"]) == calls, "Corrupted thought signature.")
        require(contents[-1]["role"] == "user", "The request must end with a user turn.")

    def events(self, reply: Reply, body: Json) -> Iterator[Event]:
        def chunk(part: Json, **fields: str) -> Json:
            candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **fields}
            # Every chunk has the counts so far, and thoughts are counted apart from the answer.
            usage = {
                "promptTokenCount": server.INPUT_TOKENS,
                "cachedContentTokenCount": server.CACHED_TOKENS,
                "candidatesTokenCount": server.OUTPUT_TOKENS - server.REASONING_TOKENS if fields else 1,
                "thoughtsTokenCount": server.REASONING_TOKENS,
            }
            return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.model}

        yield chunk({"text": server.THOUGHT, "thought": True})
        if reply.text:
            first, second = server.halves(reply.text)
            yield from (chunk({"text": first}), Point.IN_TEXT, chunk({"text": second}))
        signature = server.fresh("Ciq0")
        calls = self.signed[signature] = []
        # A call comes whole or not at all.
        for call in reply.calls[:-1] if reply.out_of_tokens else reply.calls:
            yield Point.IN_CALL
            sent: Json = {"name": call.name}
            sent |= {"args": call.arguments} if call.arguments else {}
            sent |= {"id": server.fresh("")} if self.gives_ids else {}
            yield chunk({"functionCall": sent} | ({} if calls else {"thoughtSignature": signature}))
            calls.append(sent)
        yield Point.AFTER_CALLS
        last = {"text": ""} | ({} if calls else {"thoughtSignature": signature})
        yield chunk(last, finishReason="MAX_TOKENS" if reply.out_of_tokens else "STOP")

    def error(self, failure: Failure) -> Json:
        status = STATUSES.get(failure.status, "INTERNAL")
        return {"error": {"code": failure.status, "message": failure.message, "status": status}}

    def tools(self, body: Json) -> dict[str, Json]:
        functions = [function for tool in body["tools"] for function in tool["functionDeclarations"]]
        return {function["name"]: function["parametersJsonSchema"] for function in functions}

    def results(self, body: Json) -> list[Json]:
        found = [
            it["response"] for content in body["contents"] for it in of_kind("functionResponse", content)
        ]
        return [it if "status" in it else unwrap(it) for it in found]


def unwrap(response: Json) -> Json:
    """A result that is under one key, such as `output`."""
    (inner,) = response.values()
    result: Json = json.loads(inner) if isinstance(inner, str) else inner
    return result
