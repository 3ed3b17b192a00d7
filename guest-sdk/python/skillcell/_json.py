"""JSON text, for every type that a skill's hints may name."""

import base64
import dataclasses
import json
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from json import loads
from pathlib import PurePath
from typing import Any
from uuid import UUID

__all__ = ["dumps", "loads", "well_formed"]


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which would trap on their way to the host."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _simplify(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Enum():
            return value.value
        case date() | time():
            return value.isoformat()
        case Decimal() | UUID() | PurePath():
            return str(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case Mapping():
            return dict(value)
        case Iterable():
            return list(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _with_plain_keys(value: Any) -> Any:
    match value:
        case None | str() | int() | float():
            return value
        case dict():
            return {_with_plain_keys(key): _with_plain_keys(item) for key, item in value.items()}
        case list():
            return [_with_plain_keys(item) for item in value]
        case tuple():
            return tuple(_with_plain_keys(item) for item in value)
    return _with_plain_keys(_simplify(value))


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_simplify
).encode


def dumps(value: object) -> str:
    try:
        return well_formed(_encode(value))
    except TypeError as error:
        # The fast encoder has no hook for keys, such as dates and enum members.
        if not str(error).startswith("keys must be"):
            raise
    return well_formed(_encode(_with_plain_keys(value)))
