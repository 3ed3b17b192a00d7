"""The hints that stand for one JSON string, number, boolean or null."""

from base64 import b64decode
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from ._convert import Convert, scalar

type Schema = dict[str, Any]


class Shape(NamedTuple):
    """What a hint means: its schema, and how a JSON value becomes that type."""

    schema: Schema
    convert: Convert


def _whole(number: float) -> int:
    if number != int(number):
        raise ValueError(number)
    return int(number)


def _text(wanted: str, make: Convert, **keywords: str) -> Shape:
    return Shape({"type": "string", **keywords}, scalar(wanted, [str], make))


INPUT: dict[object, Shape] = {
    type(None): Shape({"type": "null"}, scalar("null", [type(None)])),
    bool: Shape({"type": "boolean"}, scalar("true or false", [bool])),
    int: Shape({"type": "integer"}, scalar("an integer", [int, float], _whole)),
    float: Shape({"type": "number"}, scalar("a number", [int, float], float)),
    str: Shape({"type": "string"}, scalar("a string", [str])),
    bytes: _text("base64 text", partial(b64decode, validate=True), contentEncoding="base64"),
    date: _text("a date", date.fromisoformat, format="date"),
    datetime: _text("a date and time", lambda text: datetime.fromisoformat(text.upper()), format="date-time"),
    # The format `time` would demand an offset from UTC.
    time: _text("a time of day", time.fromisoformat, pattern=r"^\d\d:\d\d"),
    UUID: _text("a UUID", UUID, format="uuid"),
    Path: _text("a path", Path),
    Decimal: Shape(
        {"type": ["string", "number"], "pattern": r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"},
        scalar("a decimal number", [str, int, float], lambda number: Decimal(str(number))),
    ),
}

# A datetime with no time zone would fail the format `date-time`.
OUTPUT = INPUT | {datetime: INPUT[str], Decimal: INPUT[str]}
