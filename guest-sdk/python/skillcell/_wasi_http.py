"""One request through wasi:http.

A handle has to be dropped before the one that it came from, which the `with` blocks ensure.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.error import URLError

from componentize_py_types import Err, Ok
from wit_world.imports import monotonic_clock, outgoing_handler, poll, streams
from wit_world.imports import wasi_http_types as types

from . import _host

_READ_BYTES = 64 << 10


class Request(NamedTuple):
    method: str
    scheme: str
    authority: str
    target: str
    headers: list[tuple[str, bytes]]
    body: bytes


class TransportError(URLError, ConnectionError):
    """No response came. urllib's callers expect a URLError, and other clients a ConnectionError."""

    def __str__(self) -> str:
        return str(self.reason)


def _reason(code: object) -> str:
    if isinstance(code, types.ErrorCode_InternalError) and code.value:
        return code.value
    if isinstance(code, types.ErrorCode_HttpRequestDenied):
        return "the HTTP request was denied: this skill is not permitted to make it"
    if code is None or isinstance(code, types.HeaderError_InvalidSyntax):
        return "the request's method, URL or headers are not valid"
    return re.sub(r"(?<=.)(?=[A-Z])", " ", type(code).__name__.rpartition("_")[2]).lower()


def _wait(event: poll.Pollable, timeout: float | None) -> None:
    with event:
        if timeout is None:
            event.block()
            return
        with monotonic_clock.subscribe_duration(int(max(0, min(timeout, 1e9)) * 1e9)) as deadline:
            if 0 not in poll.poll([event, deadline]):
                raise TimeoutError("timed out")


def _outgoing(request: Request) -> types.OutgoingRequest:
    fields = types.Fields()
    for name, value in request.headers:
        try:
            fields.append(name, value)
        except Err as error:
            # The host writes `host`, `connection` and the like itself.
            if not isinstance(error.value, types.HeaderError_Forbidden):
                raise
    outgoing = types.OutgoingRequest(fields)
    outgoing.set_method(types.Method_Other(request.method))
    outgoing.set_scheme(types.Scheme_Https() if request.scheme == "https" else types.Scheme_Http())
    outgoing.set_authority(request.authority)
    outgoing.set_path_with_query(request.target)
    return outgoing


def _write_body(body: types.OutgoingBody, content: bytes) -> None:
    with body.write() as stream:
        sent = 0
        while sent < len(content):
            _wait(stream.subscribe(), None)
            permit = stream.check_write()
            stream.write(content[sent : sent + permit])
            sent += permit
    types.OutgoingBody.finish(body, None)


def send(request: Request, timeout: float | None) -> types.IncomingResponse:
    _host.require_call("HTTP")
    try:
        outgoing = _outgoing(request)
        body = outgoing.body()
        with outgoing_handler.handle(outgoing, None) as future:
            try:
                _write_body(body, request.body)
            except Err as error:
                # When the host stops reading, the response says why.
                if not isinstance(
                    error.value, streams.StreamError_Closed | streams.StreamError_LastOperationFailed
                ):
                    raise
            _wait(future.subscribe(), timeout)
            result = future.get()
    except Err as error:
        raise TransportError(_reason(error.value)) from None
    assert isinstance(result, Ok)
    if isinstance(result.value, Ok):
        return result.value.value
    raise TransportError(_reason(result.value.value))


def read_body(response: types.IncomingResponse, timeout: float | None) -> Iterator[bytes]:
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                if piece := stream.read(_READ_BYTES):
                    yield piece
                else:
                    _wait(stream.subscribe(), timeout)
        except Err as error:
            if isinstance(error.value, streams.StreamError_LastOperationFailed):
                code = types.http_error_code(error.value.value)
                raise TransportError(_reason(code) if code else error.value.value.to_debug_string()) from None
