"""run_python: runs code, and returns the value of its last expression as a notebook does."""

import ast
import json
import linecache
from typing import Any

from . import program

_FILE = "<code>"


def _exact(digits: str) -> int | str:
    """JSON readers round integers beyond 64 bits, so those become text."""
    return int(digits) if -(2**63) <= int(digits) < 2**64 else digits


def _json_form(value: object) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=repr), parse_int=_exact)
    except (TypeError, ValueError, RecursionError):
        return repr(value)


def run(code: str) -> dict[str, Any]:
    def evaluate(namespace: dict[str, Any]) -> Any:
        linecache.cache[_FILE] = (len(code), None, [f"{line}\n" for line in code.split("\n")], _FILE)
        module = ast.parse(code, _FILE)
        last = module.body[-1] if module.body else None
        if not isinstance(last, ast.Expr):
            return exec(compile(module, _FILE, "exec"), namespace)
        module.body.pop()
        # Both are compiled first, so that nothing runs if either is invalid.
        statements, expression = (
            compile(module, _FILE, "exec"),
            compile(ast.Expression(last.value), _FILE, "eval"),
        )
        exec(statements, namespace)
        return _json_form(eval(expression, namespace))

    output, result = program.run(evaluate, argv=["-c"], path=[""])
    return output | {"result": result}
