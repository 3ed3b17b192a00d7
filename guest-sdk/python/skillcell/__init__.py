"""Write a Skillcell skill as one Python function.

This module can be imported by any Python, so that a skill's function can be unit-tested. The
functions that talk to the host work only in a cell.
"""

from collections.abc import Callable
from typing import Any

from . import _json
from ._error import SkillError

__all__ = ["SkillError", "call", "checkpoint", "folders", "progress", "restore", "skill"]

_marked: list[Callable[..., Any]] = []


def skill[F: Callable[..., Any]](function: F) -> F:
    """Marks the function that is the skill. Its type hints and docstring give the schemas."""
    _marked.append(function)
    return function


def call(name: str, input: object = None, /, **fields: object) -> Any:
    """Calls a skill in `permissions.skills`, with one value or with keywords. Raises its `SkillError`."""
    from . import _host

    if input is not None and fields:
        raise TypeError("give the input as one value or as keywords, not both")
    return _json.loads(_host.call(name, _json.dumps(fields if input is None else input)))


def progress(done: float, total: float | None = None, message: str = "") -> None:
    """Tells the caller how far this call has come."""
    from . import _host

    _host.progress(done, total, message)


def checkpoint(state: object) -> None:
    """Saves state, as JSON, for a later attempt at this call."""
    from . import _host

    _host.checkpoint(_json.dumps(state))


def restore() -> Any:
    """The state that an earlier attempt at this call saved, or None."""
    from . import _host

    state = _host.restore()
    return None if state is None else _json.loads(state)


def folders() -> list[str]:
    """The folders that this call has, such as `/tmp` and `/workspace`."""
    from . import _host

    return _host.folders()
