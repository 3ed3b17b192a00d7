"""Converters from parsed JSON to the types that hints name. Each raises `MismatchError`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ._error import MismatchError

type Convert = Callable[[Any], Any]


def unchanged(value: Any) -> Any:
    return value


def _require(value: Any, kind: type, wanted: str) -> None:
    if type(value) is not kind:
        raise MismatchError(f"must be {wanted}")


def _child(convert: Convert, key: object, value: Any) -> Any:
    try:
        return convert(value)
    except MismatchError as error:
        raise error.under(key) from None


def scalar(wanted: str, kinds: Collection[type], make: Convert = unchanged) -> Convert:
    def convert(value: Any) -> Any:
        try:
            if type(value) in kinds:
                return make(value)
        except (ValueError, ArithmeticError):
            pass
        raise MismatchError(f"must be {wanted}")

    return convert


def choice(choices: Sequence[tuple[Any, Any]]) -> Convert:
    """`choices` pairs each JSON value with what it stands for."""

    def convert(value: Any) -> Any:
        for spelling, meaning in choices:
            if value == spelling and isinstance(value, bool) == isinstance(spelling, bool):
                return meaning
        raise MismatchError(f"must be one of {[spelling for spelling, _ in choices]}")

    return convert


def first_fit(options: Sequence[Convert]) -> Convert:
    def convert(value: Any) -> Any:
        errors = []
        for option in options:
            try:
                return option(value)
            except MismatchError as error:
                errors.append(error)
        # The option that got furthest is the likeliest to be the one that was meant.
        raise max(errors, key=lambda error: len(error.pointer))

    return convert


def array(item: Convert, make: Convert) -> Convert:
    def convert(value: Any) -> Any:
        _require(value, list, "an array")
        if item is unchanged:
            return make(value)
        return make([_child(item, index, each) for index, each in enumerate(value)])

    return convert


def fixed_array(items: Sequence[Convert], make: Convert) -> Convert:
    def convert(value: Any) -> Any:
        if type(value) is not list or len(value) != len(items):
            raise MismatchError(f"must be an array of {len(items)} items")
        return make([_child(item, index, value[index]) for index, item in enumerate(items)])

    return convert


def mapping(key: Convert, item: Convert) -> Convert:
    def convert(value: Any) -> Any:
        _require(value, dict, "an object")
        return {_child(key, name, name): _child(item, name, each) for name, each in value.items()}

    return convert


def record(
    fields: Mapping[str, Convert], required: Collection[str], others: Convert | None, make: Callable[..., Any]
) -> Convert:
    def convert(value: Any) -> Any:
        _require(value, dict, "an object")
        for name in required:
            if name not in value:
                raise MismatchError("is required").under(name)
        converted = {}
        for name, each in value.items():
            field = fields.get(name, others)
            if field is None:
                raise MismatchError("is not a known field").under(name)
            converted[name] = _child(field, name, each)
        try:
            return make(**converted)
        except ValueError as error:
            # This is how a dataclass's `__post_init__` rejects its fields.
            raise MismatchError(f"is not valid: {error}") from None

    return convert
