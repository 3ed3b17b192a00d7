"""sql_query: one read-only statement on a SQLite file in /workspace."""

import base64
import math
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from skillcell import SkillError

from .database import CHANGING, open_read_only, version

_WORKSPACE = Path("/workspace")
# Even if every character has to be escaped, the result stays under the default output limit.
_MAX_CHARACTERS = 2 << 20
_READ_ONLY = "the database is read-only: only a statement that reads, such as SELECT, can be run"
_READING_PRAGMAS = {
    *("foreign_key_check", "foreign_key_list", "index_info", "index_list", "index_xinfo", "integrity_check"),
    *("quick_check", "table_info", "table_list", "table_xinfo"),
}
_READING_PRAGMAS_IF_BARE = {
    *("application_id", "collation_list", "compile_options", "data_version", "database_list", "encoding"),
    *("freelist_count", "function_list", "page_count", "page_size", "schema_version", "user_version"),
}
_NOT_READING = {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}


def _authorise(action: int, name: str | None, argument: str | None, *_: str | None) -> int:
    """Refuses what `query_only` lets through."""
    allowed = action not in _NOT_READING
    if action == sqlite3.SQLITE_PRAGMA:
        pragma = (name or "").lower()
        allowed = pragma in _READING_PRAGMAS or (pragma in _READING_PRAGMAS_IF_BARE and argument is None)
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _cell(value: object) -> object:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _select(path: str, query: str, params: Sequence[Any], max_rows: int) -> dict[str, Any]:
    with closing(open_read_only(path, isolation_level=None)) as connection:
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(_authorise)
        cursor = connection.execute(query, params)
        columns = [column[0] for column in cursor.description or ()]
        rows: list[list[object]] = []
        size = 0
        for row in cursor:
            size += sum(len(value) + 3 if isinstance(value, str | bytes) else 4 for value in row)
            if len(rows) == max_rows or size > _MAX_CHARACTERS:
                return {"columns": columns, "rows": rows, "truncated": True}
            rows.append([_cell(value) for value in row])
        return {"columns": columns, "rows": rows, "truncated": False}


def run(database: str, query: str, params: Sequence[Any] = (), max_rows: int = 200) -> dict[str, Any]:
    named = Path(os.path.normpath(_WORKSPACE / database))
    if not named.is_relative_to(_WORKSPACE):
        raise SkillError(f"{database} is not in /workspace", code="SKILL_INVALID_INPUT")
    try:
        # The -wal file lies beside the real file, not beside a link to it.
        path = os.path.realpath(named) if named.is_file() else str(named)
        before = version(path)
        result = _select(path, query, params, max_rows)
        if version(path) != before:
            raise sqlite3.OperationalError(CHANGING)
    except OSError as error:
        raise SkillError(
            f"{database} can't be read: {error.strerror}", details={"database": database}
        ) from None
    except (sqlite3.Error, OverflowError) as error:
        is_write = getattr(error, "sqlite_errorcode", 0) & 0xFF in (
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_AUTH,
        )
        raise SkillError(_READ_ONLY if is_write else str(error), details={"database": database}) from None
    return result
