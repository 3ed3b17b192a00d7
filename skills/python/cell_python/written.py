"""The files that a script left in /tmp, which would otherwise be gone with its cell."""

import base64
from pathlib import Path
from typing import Any

_MAX_BYTES = 4 << 20


def _content(data: bytes) -> dict[str, str]:
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def files() -> dict[str, Any]:
    """`{"files": [...]}` with each one's path and size, and its content while there is room."""
    found, room = [], _MAX_BYTES
    for path in sorted(path for path in Path("/tmp").rglob("*") if path.is_file()):
        size = path.stat().st_size
        content = _content(path.read_bytes()) if size <= room else {"lost": "over 4 MiB were written"}
        room -= size if size <= room else 0
        found.append({"path": str(path), "bytes": size, **content})
    return {"files": found} if found else {}
