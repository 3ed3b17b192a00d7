"""Opens a SQLite file for reading, in a cell that can neither lock it nor write beside it."""

import os
import random
import shutil
import sqlite3
import tempfile
from contextlib import suppress
from pathlib import Path
from sqlite3 import connect as _sqlite_connect
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from . import wal

# With the log applied, the copy fits the /tmp quota in sql_query.yaml.
_MAX_COPY_BYTES = 1 << 30
_ATTEMPTS = 3
# Where the header says which kind of journal the file uses.
_JOURNAL_KIND = slice(18, 20)
_WAL, _ROLLBACK = b"\2\2", b"\1\1"

CHANGING = "another program keeps changing the database; try again, or query a copy"


def _connect(*arguments: Any, **options: Any) -> sqlite3.Connection:
    connection: sqlite3.Connection = _sqlite_connect(*arguments, **options)
    # SQLite seeds its own from the clock here, so calls in the same second would draw the same numbers.
    connection.create_function("random", 0, lambda: random.getrandbits(64) - 2**63)
    connection.create_function("randomblob", 1, lambda size: random.randbytes(max(1, int(size or 0))))
    return connection


def _start(path: str, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(size)


def _side_file(path: str, size: int) -> bytes:
    return _start(path, size) if os.path.exists(path) else b""


def _in_wal_mode(path: str) -> bool:
    return _start(path, 100)[_JOURNAL_KIND] == _WAL


def version(path: str) -> object:
    """Differs after a write that could spoil a reading of the file in place. A copy is safe from those."""
    if _in_wal_mode(path):
        return None
    return _start(path, 100), os.stat(path).st_mtime_ns


def _log_generation(path: str) -> object:
    """While the log's header stays the same, every page that changes in the database is in the log."""
    return _side_file(f"{path}-wal", wal.HEADER.size) or os.stat(path).st_mtime_ns


def _flatten(path: str) -> str:
    """Copies a WAL-mode database to /tmp as an ordinary one."""
    log = f"{path}-wal"
    if os.path.getsize(path) > _MAX_COPY_BYTES:
        raise sqlite3.OperationalError(
            "the database is in WAL mode and is over 1 GiB; query a copy made with `VACUUM INTO`"
        )
    descriptor, copy = tempfile.mkstemp(".db", dir="/tmp")
    with open(descriptor, "r+b") as target:
        for _ in range(_ATTEMPTS):
            before = _log_generation(path)
            target.seek(0)
            target.truncate()
            with open(path, "rb") as source:
                shutil.copyfileobj(source, target)
            with suppress(FileNotFoundError), open(log, "rb") as frames:
                wal.replay(frames, target)
            if _log_generation(path) == before:
                target.seek(_JOURNAL_KIND.start)
                target.write(_ROLLBACK)
                return copy
    raise sqlite3.OperationalError(CHANGING)


def open_read_only(path: str, *arguments: Any, **options: Any) -> sqlite3.Connection:
    if _in_wal_mode(path):
        path = _flatten(path)
    elif any(_side_file(f"{path}-journal", 8)):
        raise sqlite3.OperationalError(
            "a write to the database is under way or was interrupted (it has a -journal file); "
            "try again, or open it once with sqlite3 to recover it"
        )
    uri = f"file:{quote(path)}?mode=ro&immutable=1"
    connection = _connect(uri, *arguments, **(options | {"uri": True}))
    connection.execute("PRAGMA temp_store = MEMORY")
    return connection


def adapt_connect() -> None:
    """Lets the user's own `sqlite3.connect` read databases in the read-only folders."""

    def connect(database: Any, *arguments: Any, **options: Any) -> Any:
        name = os.fsdecode(database)
        if options.get("uri") and name.startswith("file:"):
            name = unquote(urlsplit(name).path)
        path = Path(name).absolute()
        if name != ":memory:" and path.is_file() and not path.resolve().is_relative_to("/tmp"):
            return open_read_only(str(path.resolve()), *arguments, **options)
        return _connect(database, *arguments, **options)

    vars(sqlite3)["connect"] = connect
