"""Servers that answer JSON posts: any function, and a ledger that counts the writes that reach it."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from support import LOOPBACK, PATIENCE_SECONDS, Json


@contextmanager
def json_server(answer: Callable[[str, Json], Json]) -> Iterator[str]:
    """The URL of a server that gives `answer` each request's path and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            # Tests kill clients in the middle of a request.
            with suppress(ConnectionError, json.JSONDecodeError):
                body = json.dumps(answer(self.path, json.loads(sent))).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}"
        finally:
            server.shutdown()


class Ledger:
    """A write counts from when it arrives, whether or not its answer does."""

    def __init__(self) -> None:
        self.writes: Counter[tuple[str, int]] = Counter()
        self.unanswered = 0
        self.lock = threading.Lock()
        self.answering = threading.Event()
        self.answering.set()

    def answer(self, path: str, body: Json) -> Json:
        with self.lock:
            self.writes[path.removeprefix("/"), body["order"]] += 1
            self.unanswered += 1
        self.answering.wait(PATIENCE_SECONDS)
        with self.lock:
            self.unanswered -= 1
        return body

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Keeps writes in flight until the block ends."""
        self.answering.clear()
        try:
            yield
        finally:
            self.answering.set()
