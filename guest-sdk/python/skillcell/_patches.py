"""Adapts libraries to a cell, whenever they are first imported."""

import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _http_client


def _urllib3(connection: Any) -> None:
    connection.HTTPConnection._new_conn = _http_client.open_channel

    class HTTPSConnection(connection.HTTPConnection):  # type: ignore[misc]
        default_port = 443
        scheme = "https"
        is_verified = True

        def __init__(self, host: str, port: int | None = None, *, timeout: Any = None, **tls: object) -> None:
            super().__init__(host, port, timeout=timeout)

    connection.HTTPSConnection = connection.VerifiedHTTPSConnection = HTTPSConnection


def _requests(adapters: Any) -> None:
    # It looks for a file of certificates. The host checks them.
    adapters.HTTPAdapter.cert_verify = lambda *arguments, **keywords: None


def _asyncio(events: Any) -> None:
    """With no threads, signals or sockets to wake it, the loop only ever waits for a timer."""
    import selectors

    class Sleeper(selectors.SelectSelector):
        def select(self, timeout: float | None = None) -> list[Any]:
            if timeout is None:
                raise RuntimeError("every task is waiting, and nothing is left that could wake one")
            time.sleep(timeout)
            return []

    loop = events.BaseSelectorEventLoop
    initialise = loop.__init__
    loop.__init__ = lambda self, selector=None: initialise(self, selector or Sleeper())
    loop._make_self_pipe = loop._close_self_pipe = loop._write_to_self = lambda self: None


def _traceback(module: Any) -> None:
    """Leaves out the carets. Placing them has the parser open `<unknown>`, which counts as a denial."""
    format_frame = module.StackSummary.format_frame_summary

    def without_carets(stack: object, frame: traceback.FrameSummary, **options: object) -> Any:
        frame.colno = None
        return format_frame(stack, frame, **options)

    module.StackSummary.format_frame_summary = without_carets


_PATCHES: dict[str, Callable[[Any], None]] = {
    "asyncio.selector_events": _asyncio,
    "requests.adapters": _requests,
    "urllib3.connection": _urllib3,
}


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _PATCHES[module.__name__](module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in _PATCHES:
            for finder in sys.meta_path:
                if finder is not self and (spec := finder.find_spec(name, path)):
                    loader: Any = _PatchingLoader(spec.loader)
                    spec.loader = loader
                    return spec
        return None


def install() -> None:
    # Otherwise urllib3 opens a socket on import, to find out.
    socket.has_ipv6 = False
    _traceback(traceback)
    sys.meta_path.insert(0, _Finder())
