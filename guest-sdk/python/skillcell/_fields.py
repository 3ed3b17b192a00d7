"""The named fields of a function, dataclass or TypedDict, in one form."""

import dataclasses
import inspect
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

from ._error import DefinitionError

NO_DEFAULT: Any = dataclasses.MISSING


class Field(NamedTuple):
    name: str
    hint: Any
    required: bool
    default: Any = NO_DEFAULT


def hints_of(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except NameError as error:
        raise DefinitionError(f"the type hints of `{owner.__name__}` can't be read: {error}") from None


def of_function(function: Callable[..., Any]) -> tuple[list[Field], Any]:
    """Returns the parameters, and the hint of `**kwargs` or None if there is no such parameter."""
    hints, fields, others = hints_of(function), [], None
    for name, parameter in inspect.signature(function).parameters.items():
        hint = hints.get(name, Any)
        if parameter.kind is parameter.VAR_KEYWORD:
            others = hint
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise DefinitionError(f"`{name}` must be a parameter that can be passed by keyword")
        elif parameter.default is parameter.empty:
            fields.append(Field(name, hint, True))
        else:
            fields.append(Field(name, hint, False, parameter.default))
    return fields, others


def of_dataclass(kind: Any, *, output: bool) -> list[Field]:
    hints, fields = hints_of(kind), dataclasses.fields(kind)
    if output:
        return [Field(field.name, hints[field.name], True) for field in fields]
    return [
        Field(
            field.name, hints[field.name], field.default is field.default_factory is NO_DEFAULT, field.default
        )
        for field in fields
        if field.init
    ]


def of_typed_dict(kind: Any) -> list[Field]:
    def is_required(name: str, hint: Any) -> bool:
        # `__required_keys__` misses these markers under `from __future__ import annotations`.
        marker: object = typing.get_origin(hint)
        if marker is typing.Annotated:
            return is_required(name, typing.get_args(hint)[0])
        return marker is typing.Required or (
            marker is not typing.NotRequired and name in kind.__required_keys__
        )

    return [Field(name, hint, is_required(name, hint)) for name, hint in hints_of(kind).items()]
