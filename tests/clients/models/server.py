"""What the protocols share: the script, the HTTP server and the rules for schemas."""

import json
import re
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from email.message import Message
from enum import Enum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self

Json = dict[str, Any]

# Every reply costs the same. The input includes the cached tokens, and the output those of reasoning.
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS, REASONING_TOKENS = 120, 70, 30, 11
THOUGHT = "Pondering in private…"
TROUBLE = "The service is overloaded"
HOLD_SECONDS = 5


class Point(Enum):
    """A place in a stream, at which a script may hold or break it."""

    IN_TEXT = auto()
    IN_CALL = auto()
    AFTER_CALLS = auto()


# A string is an event's data as it is.
Event = Json | str | Point


@dataclass
class Call:
    name: str
    arguments: Json


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    # With an error event, a body that ends properly, or a connection that drops.
    breaks: Literal["error", "end", "drop"] | None = None
    # Stops for the limit on output tokens, within the last call.
    out_of_tokens: bool = False
    at: Point = Point.IN_CALL
    hold_until: threading.Event | None = None
    # Replaces the events that the fields above would give.
    events: list[Event] | None = None


@dataclass
class Failure(Exception):
    """An HTTP error, from the script or from a broken rule."""

    status: int
    message: str
    headers: dict[str, str] = field(default_factory=dict)
    param: str | None = None

    def __str__(self) -> str:
        return self.message


@dataclass
class Request:
    path: str
    headers: Message
    body: Json
    at: float = field(default_factory=time.time)


def require(holds: object, message: str, status: int = 400, param: str | None = None) -> None:
    if not holds:
        raise Failure(status, message, param=param)


def require_keys(value: Json, required: str, optional: str = "") -> None:
    for key in required.split():
        require(key in value, f"Missing required parameter: '{key}'.", param=key)
    for key in value:
        require(key in f"{required} {optional}".split(), f"Unknown parameter: '{key}'.", param=key)


def require_names(names: list[str], pattern: str) -> None:
    for name in names:
        require(re.fullmatch(pattern, name), f"Tool name '{name}' does not match '^{pattern}$'.")
    require(len(set(names)) == len(names), "Tool names must be unique.")


def subschemas(schema: Any) -> Iterator[Json]:
    """A schema and those within it. A property that is named like a keyword is not taken for one."""
    if not isinstance(schema, dict):
        return
    yield schema
    within = [schema.get(key) for key in ("items", "additionalProperties", "not", "if", "then", "else")]
    for key in ("properties", "patternProperties", "$defs", "definitions"):
        within += schema.get(key, {}).values()
    for key in ("oneOf", "anyOf", "allOf", "prefixItems"):
        within += schema.get(key, [])
    for inner in within:
        yield from subschemas(inner)


def require_object(schema: Json, not_at_root: str = "") -> None:
    require(schema.get("type") == "object", "A tool's schema must have type 'object'.")
    for key in not_at_root.split():
        require(key not in schema, f"A tool's schema must not have '{key}' at the top level.")
    for reference in (inner["$ref"] for inner in subschemas(schema) if "$ref" in inner):
        target: Any = schema
        for key in reference.split("/")[1:]:
            require(isinstance(target, list) or key in target, f"Undefined reference: {reference}")
            target = target[int(key) if isinstance(target, list) else key]


def require_openai_schema(schema: Json) -> None:
    require_object(schema, "oneOf anyOf allOf enum not")
    for inner in subschemas(schema):
        types = inner.get("type", [])
        require("object" not in types or "properties" in inner, "Object schema missing properties.")
        require("array" not in types or "items" in inner, "Array schema missing items.")


def openai_error(failure: Failure) -> Json:
    kind = {429: "rate_limit_error"}.get(failure.status, "invalid_request_error")
    kind = "server_error" if failure.status >= 500 else kind
    return {"error": {"message": failure.message, "type": kind, "param": failure.param, "code": None}}


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


def fresh(prefix: str) -> str:
    return prefix + uuid.uuid4().hex


def pieces(data: bytes) -> Iterator[bytes]:
    """Splits within every character of several bytes, every CRLF and every field name."""
    cuts = [found.start() + 1 for found in re.finditer(rb"[\xc0-\xff]|\r\n|data:", data)]
    return (data[start:end] for start, end in pairwise([0, *cuts, len(data)]))


class Server(ABC):
    provider: ClassVar[str]
    # Where the key is looked for if the config does not say.
    key_variable: ClassVar[str | None] = None
    endpoint: ClassVar[str]
    version: ClassVar[str] = "v1"
    names_events: ClassVar[bool] = False

    def __init__(self, model: str = "test-model") -> None:
        self.model = model
        self.key = fresh("key-")
        self.script: list[Reply | Failure] = []
        self.requests: list[Request] = []
        # Why requests were refused, other than by the script.
        self.refusals: list[str] = []
        self.held_in_vain = False

    @abstractmethod
    def check(self, request: Request) -> None:
        """Raises a `Failure` for what the real service refuses."""

    @abstractmethod
    def events(self, reply: Reply, body: Json) -> Iterator[Event]: ...

    @abstractmethod
    def error(self, failure: Failure) -> Json: ...

    def error_event(self) -> Json:
        return self.error(Failure(503, TROUBLE))

    @abstractmethod
    def tools(self, body: Json) -> dict[str, Json]:
        """The schema of each tool in a request."""

    @abstractmethod
    def results(self, body: Json) -> list[Json]:
        """The tool results in a request, in order."""

    def __enter__(self) -> Self:
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), lambda *given: Handler(self, *given))
        self.url = f"http://127.0.0.1:{self.http.server_port}/{self.version}"
        threading.Thread(target=self.http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.http.shutdown()
        self.http.server_close()

    def answer(self, request: Request) -> Reply | Failure:
        self.requests.append(request)
        try:
            path = f"/{self.version}/{self.endpoint.format(model=self.model)}"
            require(request.path == path, f"No route {request.path}", 404)
            require(request.headers.get_content_type() == "application/json", "The body must be JSON.")
            self.check(request)
            require(self.script, "The script has no more replies.")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self.refusals.append(f"Malformed request: {error!r}")
            return Failure(400, self.refusals[-1])
        except Failure as failure:
            self.refusals.append(failure.message)
            return failure
        return self.script.pop(0)

    def frame(self, event: Json | str, number: int) -> bytes:
        """One event, in each of the spellings that the SSE standard allows by turns."""
        lines = [": keep-alive", ""] if number % 3 == 0 else []
        if self.names_events and isinstance(event, dict):
            lines.append(f"event: {event['type']}")
        data = event if isinstance(event, str) else dumps(event)
        lines.append(f"data:{data}" if number % 4 == 3 else f"data: {data}")
        return "".join(line + ("\n" if number % 2 else "\r\n") for line in [*lines, ""]).encode()

    def stream(self, reply: Reply, body: Json) -> Iterator[bytes]:
        events: Iterable[Event] = self.events(reply, body) if reply.events is None else reply.events
        for number, event in enumerate(events):
            if not isinstance(event, Point):
                yield self.frame(event, number)
            elif event is reply.at and reply.hold_until:
                self.held_in_vain = not reply.hold_until.wait(HOLD_SECONDS)
            elif event is reply.at and reply.breaks:
                if reply.breaks == "error":
                    yield self.frame(self.error_event(), number)
                return


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, model: Server, *given: Any) -> None:
        self.model = model
        super().__init__(*given)

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            # A client may hang up once it has seen the last event.
            return

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.model.answer(Request(self.path, self.headers, body))
        if isinstance(answer, Failure):
            self.begin(answer.status, {"Content-Type": "application/json"} | answer.headers)
            self.chunk(dumps(self.model.error(answer)).encode())
        else:
            self.begin(200, {"Content-Type": "text/event-stream; charset=utf-8"})
            for frame in self.model.stream(answer, body):
                for piece in pieces(frame):
                    self.chunk(piece)
            if answer.breaks == "drop":
                self.close_connection = True
                return
        self.chunk(b"")

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, format: str, *args: Any) -> None:
        pass
