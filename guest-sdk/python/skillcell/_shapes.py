"""Reads a type hint into its JSON Schema and its converter, together so that they can't disagree."""

import dataclasses
import types
import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any

from . import _convert, _docstring, _fields, _json, _scalars
from ._error import DefinitionError
from ._fields import NO_DEFAULT, Field
from ._scalars import Schema, Shape

_WRAPPERS = (typing.Required, typing.NotRequired, typing.Final, getattr(typing, "ReadOnly", typing.Final))
_ARRAYS: dict[object, type] = {
    **dict.fromkeys(
        [list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable, abc.Iterator], list
    ),
    **{set: set, abc.Set: set, frozenset: frozenset, tuple: tuple},
}
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
# In a union, any number fits float and any string fits str, so narrower types get the first try.
_TRIED_LAST = {str: 1, float: 1, type(None): 2}
_SUPPORTED = "use JSON's types, dates, Decimal, UUID, Path, bytes, Literal, Enum, a dataclass or a TypedDict"


class Shapes:
    """The shapes within one schema."""

    def __init__(self, *, output: bool) -> None:
        self._output = output
        self._scalars = _scalars.OUTPUT if output else _scalars.INPUT
        self._unfinished: set[object] = set()
        self._finished: dict[object, Shape] = {}
        self._recursive: dict[object, str] = {}

    def whole(self, shape: Shape) -> Schema:
        """The schema of `shape`, with the definitions that recursive types refer to."""
        definitions = {name: self._finished[hint].schema for hint, name in self._recursive.items()}
        return shape.schema | ({"$defs": definitions} if definitions else {})

    def of(self, hint: Any) -> Shape:
        hint = type(None) if hint is None else hint
        origin: Any = typing.get_origin(hint) or hint
        arguments = typing.get_args(hint)
        if hint is Any or hint is object:
            return Shape({}, _convert.unchanged)
        if origin is typing.Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin in _WRAPPERS:
            return self.of(arguments[0])
        if isinstance(hint, typing.NewType):
            return self.of(hint.__supertype__)
        if origin in (typing.Union, types.UnionType):
            return self._union(arguments)
        if origin is typing.Literal:
            return self._choice(arguments)
        if origin in self._scalars:
            return self._scalars[origin]
        if origin is tuple and arguments and arguments[-1] is not ...:
            return self._tuple(arguments, tuple)
        if origin in _ARRAYS:
            item = self.of(arguments[0] if arguments else Any)
            return Shape(
                {"type": "array", "items": item.schema}, _convert.array(item.convert, _ARRAYS[origin])
            )
        if origin in _MAPPINGS:
            return self._mapping(*arguments)
        return self._named(hint)

    def record(
        self, fields: list[Field], doc: str | None, make: Callable[..., Any], others: Any = None
    ) -> Shape:
        """An object with these fields, and any further ones if `others` is their hint."""
        summary, described = _docstring.parse(doc)
        shapes = {field.name: self._field(field, described.get(field.name)) for field in fields}
        required = [field.name for field in fields if field.required]
        rest = None if others is None else self.of(others)
        schema: Schema = {"type": "object", **({"description": summary} if summary else {})}
        schema["properties"] = {name: shape.schema for name, shape in shapes.items()}
        if required:
            schema["required"] = required
        if not self._output:
            schema["additionalProperties"] = (rest.schema or True) if rest else False
        converters = {name: shape.convert for name, shape in shapes.items()}
        return Shape(schema, _convert.record(converters, required, rest.convert if rest else None, make))

    def _field(self, field: Field, description: str | None) -> Shape:
        try:
            schema, convert = self.of(field.hint)
        except DefinitionError as error:
            raise DefinitionError(f"`{field.name}`: {error}") from None
        schema = schema | ({"description": description} if description else {})
        if field.default is not NO_DEFAULT and field.default is not None:
            # The host fills defaults in, so one is listed only if it would come back the same.
            with suppress(TypeError, ValueError):
                default = _json.loads(_json.dumps(field.default))
                is_naive = getattr(field.default, "tzinfo", True) is None
                if (
                    not is_naive
                    and not self._unfinished & self._recursive.keys()
                    and convert(default) == field.default
                ):
                    schema["default"] = default
        return Shape(schema, convert)

    def _annotated(self, hint: Any, notes: tuple[Any, ...]) -> Shape:
        schema, convert = self.of(hint)
        for note in notes:
            if isinstance(note, str | dict):
                schema = schema | (note if isinstance(note, dict) else {"description": note})
        return Shape(schema, convert)

    def _union(self, hints: tuple[Any, ...]) -> Shape:
        shapes = [
            self.of(hint)
            for hint in sorted(
                hints, key=lambda hint: _TRIED_LAST.get(hint, 0) if isinstance(hint, type) else 0
            )
        ]
        schemas = [shape.schema for shape in shapes]
        convert = _convert.first_fit([shape.convert for shape in shapes])
        # Where a list of types says the same as `anyOf`, it reads better and gives clearer errors.
        kinds = [schema.get("type") for schema in schemas]
        if all(isinstance(kind, str) for kind in kinds):
            if all(len(schema) == 1 for schema in schemas):
                return Shape({"type": list(dict.fromkeys(kinds))}, convert)
            if schemas[1:] == [{"type": "null"}] and "const" not in schemas[0]:
                choices = {"enum": [*schemas[0]["enum"], None]} if "enum" in schemas[0] else {}
                return Shape(schemas[0] | {"type": kinds} | choices, convert)
        return Shape({"anyOf": schemas}, convert)

    def _choice(self, members: abc.Iterable[Any]) -> Shape:
        choices = [(_json.loads(_json.dumps(member)), member) for member in members]
        kinds = {_JSON_TYPES.get(type(spelling)) for spelling, _ in choices}
        schema: Schema = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
        return Shape(schema | {"enum": [spelling for spelling, _ in choices]}, _convert.choice(choices))

    def _tuple(self, hints: abc.Iterable[Any], make: _convert.Convert) -> Shape:
        items = [self.of(hint) for hint in hints]
        schema = {"type": "array", "prefixItems": [item.schema for item in items]}
        size = {"minItems": len(items), "maxItems": len(items)}
        return Shape({**schema, **size}, _convert.fixed_array([item.convert for item in items], make))

    def _mapping(self, key_hint: Any = Any, item_hint: Any = Any) -> Shape:
        key, item = self.of(key_hint), self.of(item_hint)
        schema: Schema = {"type": "object", **({"additionalProperties": item.schema} if item.schema else {})}
        if key.schema.get("type") in ("integer", "number"):
            number = _convert.scalar("a number", [str], lambda name: key.convert(_json.loads(name)))
            return Shape(schema, _convert.mapping(number, item.convert))
        if key.schema.get("type") == "string" and len(key.schema) > 1:
            schema["propertyNames"] = key.schema
        return Shape(schema, _convert.mapping(key.convert, item.convert))

    def _named(self, hint: Any) -> Shape:
        """A class or an alias, which may contain itself."""
        if hint in self._unfinished:
            name = self._recursive.setdefault(hint, f"{hint.__name__}{len(self._recursive) or ''}")
            return Shape({"$ref": f"#/$defs/{name}"}, lambda value: self._finished[hint].convert(value))
        if hint not in self._finished:
            self._unfinished.add(hint)
            self._finished[hint] = self._define(hint)
            self._unfinished.remove(hint)
        return self._finished[hint]

    def _define(self, hint: Any) -> Shape:
        if isinstance(hint, typing.TypeAliasType):
            return self.of(hint.__value__)
        if isinstance(hint, type):
            if issubclass(hint, Enum):
                return self._choice(hint)
            if issubclass(hint, tuple) and hasattr(hint, "_fields"):
                hints = _fields.hints_of(hint)
                return self._tuple(
                    [hints.get(name, Any) for name in hint._fields], lambda items: hint(*items)
                )
            if typing.is_typeddict(hint):
                return self.record(_fields.of_typed_dict(hint), hint.__doc__, dict)
            if dataclasses.is_dataclass(hint):
                # A dataclass with no docstring gets its signature as one.
                doc = None if (hint.__doc__ or "").startswith(f"{hint.__name__}(") else hint.__doc__
                return self.record(_fields.of_dataclass(hint, output=self._output), doc, hint)
        raise DefinitionError(f"the type {getattr(hint, '__name__', hint)} has no JSON form; {_SUPPORTED}")
