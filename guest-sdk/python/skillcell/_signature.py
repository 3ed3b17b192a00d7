"""A marked function, as JSON in and JSON out."""

import inspect
from collections.abc import Callable
from types import CoroutineType
from typing import Any

from . import _fields, _json, _mounts
from ._error import DefinitionError, MismatchError, SkillError
from ._shapes import Shapes


class Skill:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        inputs, outputs = Shapes(output=False), Shapes(output=True)
        try:
            parameters, others = _fields.of_function(function)
            arguments = inputs.record(parameters, function.__doc__, dict, others)
            schemas = {"input": inputs.whole(arguments)}
            result = outputs.of(_fields.hints_of(function).get("return", Any))
        except DefinitionError as error:
            code = inspect.unwrap(function).__code__
            place = f"{code.co_filename.removeprefix(f'{_mounts.OWN}/')}:{code.co_firstlineno}"
            raise DefinitionError(f"{place}: {error}") from None
        if result.schema:
            schemas["output"] = outputs.whole(result)
        self._convert = arguments.convert
        self.schemas = _json.dumps(schemas)

    def run(self, input: str) -> str:
        try:
            arguments = self._convert(_json.loads(input))
        except MismatchError as error:
            message = f"{error.pointer or 'the input'} {error}"
            raise SkillError(message, code="SKILL_INVALID_INPUT", details={"field": error.pointer}) from None
        result = self._function(**arguments)
        if isinstance(result, CoroutineType):
            import asyncio

            result = asyncio.run(result)
        return _json.dumps(result)
