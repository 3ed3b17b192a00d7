"""Says plainly what a cell does not have, where Python's own errors would be obscure."""

import os
import socket
import subprocess
import threading
from collections.abc import Callable
from typing import NoReturn

_LIMITS = "The sandbox has only the Python standard library: no shell, no pip and no native packages."
_NO_SHELL = f"other programs can't be run. {_LIMITS} Do the work in Python."
_NO_THREADS = f"there are no threads. {_LIMITS} Do the work in a plain loop."
_NO_SOCKETS = f"there are no sockets. {_LIMITS} For HTTP, use urllib.request."
_NO_PROCESSES = "There are no other processes either, so do the work in a plain loop."
_INSTEAD = {
    **dict.fromkeys(["requests", "httpx", "aiohttp", "urllib3"], "For HTTP, use urllib.request."),
    **dict.fromkeys(["numpy", "pandas", "scipy"], "Use csv, math, statistics or sqlite3 instead."),
    **dict.fromkeys(["_multiprocessing", "_posixshmem", "_posixsubprocess"], _NO_PROCESSES),
    **dict.fromkeys(["ssl", "_ssl"], "urllib.request reaches https addresses without ssl."),
    **dict.fromkeys(["_bz2", "_lzma", "_zstd"], "Of the compression formats, gzip and zip work."),
}


def _refusal(kind: type[Exception], message: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise kind(message)

    return refuse


def _missing_from_os(name: str) -> NoReturn:
    """These stay missing, because the standard library takes having them to mean that they work."""
    if name.startswith(("system", "fork", "exec", "spawn", "posix_spawn", "pipe")):
        # With no name, Python suggests no similar one.
        raise AttributeError(f"os.{name}: {_NO_SHELL}", name="")
    raise AttributeError(f"module 'os' has no attribute {name!r}")


def install() -> None:
    """The host is what enforces these limits. This only words them."""
    vars(os)["__getattr__"] = _missing_from_os
    lookups = ("create_connection", "getaddrinfo", "gethostbyname", "socketpair")
    for owner, names, kind, message in (
        (subprocess.Popen, ["__init__"], OSError, _NO_SHELL),
        (threading.Thread, ["start"], RuntimeError, _NO_THREADS),
        (socket, lookups, OSError, _NO_SOCKETS),
        (socket.socket, ["__init__"], OSError, _NO_SOCKETS),
    ):
        for name in names:
            setattr(owner, name, _refusal(kind, message))


def missing_module(error: BaseException | None) -> str:
    """An explanation if a missing module led to `error`, as when a script catches that and exits."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, ModuleNotFoundError):
            name = error.name or "that module"
            return f"`{name}` is not available. {_LIMITS} {_INSTEAD.get(name, '')}".rstrip()
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return ""
