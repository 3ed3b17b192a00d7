"""Puts the host's HTTP client under `http.client`, and so under urllib and requests.

They write to what they take for a socket. When they start to read, the request goes to the host.
"""

import http.client
import io
import socket
from collections.abc import Generator
from importlib import import_module
from typing import Any

from . import _wasi_http

# Keeps unfinished responses from the cycle collector, which would drop their handles in any order and trap.
_unfinished: set[Generator[bytes]] = set()


def _dechunk(body: bytes) -> bytes:
    source, chunks = io.BytesIO(body), []
    while size := int(source.readline().partition(b";")[0], 16):
        chunks.append(source.read(size))
        source.readline()
    return b"".join(chunks)


class _Response(io.RawIOBase):
    def __init__(self, pieces: Generator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")
        _unfinished.add(pieces)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def close(self) -> None:
        self._pieces.close()
        _unfinished.discard(self._pieces)
        super().close()


class _Channel:
    """Stands in for the socket of one exchange."""

    def __init__(self, scheme: str, authority: str, timeout: float | None) -> None:
        self._scheme, self._authority, self._timeout = scheme, authority, timeout
        self._written = io.BytesIO()

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Response(self._exchange()))

    def close(self) -> None:
        """The response lives on, as it does when a real socket is closed."""

    def _exchange(self) -> Generator[bytes]:
        head, _, body = self._written.getvalue().partition(b"\r\n\r\n")
        first, *lines = head.split(b"\r\n")
        method, target, _ = first.decode().split(" ")
        fields = (line.partition(b":") for line in lines)
        headers = [(name.decode("latin-1").lower(), value.strip()) for name, _, value in fields]
        if ("transfer-encoding", b"chunked") in headers:
            body = _dechunk(body)
        request = _wasi_http.Request(method, self._scheme, self._authority, target, headers, body)
        with _wasi_http.send(request, self._timeout) as response:
            status = response.status()
            # HTTP/1.0 makes the client read to the end and then let go of this channel.
            reply = [f"HTTP/1.0 {status} {http.client.responses.get(status, '')}".encode()]
            with response.headers() as received:
                reply += [name.encode() + b": " + value for name, value in received.entries()]
            yield b"\r\n".join(reply) + b"\r\n\r\n"
            yield from _wasi_http.read_body(response, self._timeout)


def open_channel(connection: Any) -> _Channel:
    host = f"[{connection.host}]" if ":" in connection.host else connection.host.encode("idna").decode()
    authority = host if connection.port == connection.default_port else f"{host}:{connection.port}"
    timeout = connection.timeout
    if timeout is not None and not isinstance(timeout, int | float):
        timeout = socket.getdefaulttimeout()
    return _Channel(getattr(connection, "scheme", "http"), authority, timeout)


def _connect(connection: http.client.HTTPConnection) -> None:
    connection.sock = open_channel(connection)


class HTTPSConnection(http.client.HTTPConnection):
    """The host does the TLS, so settings for it have no effect."""

    default_port = 443
    scheme = "https"

    def __init__(self, host: str, port: int | None = None, *, context: object = None, **options: Any) -> None:
        super().__init__(host, port, **options)


def install() -> None:
    client: Any = http.client
    client.HTTPConnection.connect = _connect
    client.HTTPSConnection = HTTPSConnection
    client._create_https_context = lambda version: None
    # It has to come second: it offers https only if `http.client` does when it is imported.
    import_module("urllib.request")
    import_module("encodings.idna")
