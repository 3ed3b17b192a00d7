"""Runs the user's code as a Python process would."""

import atexit
import builtins
import io
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NoReturn

from skillcell import SkillError, folders, tracebacks

from . import database, unavailable
from .capture import Capture

# The end of stderr says why a program failed. All of it is in the failure's details.
_QUOTED_CHARACTERS = 4000


def _exit(status: object = None) -> NoReturn:
    raise SystemExit(status)


def _become_main(argv: list[str], path: list[str], stdin: str) -> ModuleType:
    os.chdir("/workspace" if "/workspace" in folders() else "/tmp")
    sys.argv, sys.path[:] = argv, path
    sys.stdin = io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")
    vars(builtins).update(exit=_exit, quit=_exit)
    vars(os).update(_exit=_exit)
    logging.root.handlers.clear()
    logging.root.setLevel(logging.WARNING)
    atexit._clear()
    database.adapt_connect()
    del sys.modules["skill"]
    main = sys.modules["__main__"] = ModuleType("__main__")
    return main


def _tail(text: str) -> str:
    return text if len(text) <= _QUOTED_CHARACTERS else "..." + text[-_QUOTED_CHARACTERS:]


def _advice(error: BaseException) -> str:
    if isinstance(error, FileNotFoundError) and "/workspace" not in folders():
        return f"No folder is granted as /workspace. There is only {', '.join(sorted(folders()))}."
    return unavailable.missing_module(error)


def run(
    body: Callable[[dict[str, Any]], Any], *, argv: list[str], path: list[str], stdin: str = ""
) -> tuple[dict[str, Any], Any]:
    """Calls `body` with the globals of `__main__`. Returns what it printed and what it returned."""
    main, stdout, stderr = _become_main(argv, path, stdin), Capture(), Capture()
    vars(sys).update(
        stdout=stdout.stream, __stdout__=stdout.stream, stderr=stderr.stream, __stderr__=stderr.stream
    )
    value, error = None, None
    try:
        value = body(vars(main))
    except BaseException as raised:
        error = raised
    atexit._run_exitfuncs()
    # The code may have put buffered streams of its own around these, or closed them.
    for stream in (sys.stdout, sys.stderr, stdout.stream, stderr.stream):
        with suppress(Exception):
            stream.flush()
    output: dict[str, Any] = {"stdout": stdout.text(), "stderr": stderr.text()}
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return output, value
    status = 1
    if not isinstance(error, SystemExit):
        message = tracebacks.render(error, hide=tracebacks.is_built_in)
        output["traceback"] = message
    else:
        if isinstance(error.code, int):
            status = int(error.code)
        else:
            output["stderr"] += f"{error.code}\n"
        message = f"exited with status {status}\n{_tail(output['stderr'] or output['stdout'])}"
    raise SkillError(f"{message.rstrip()}\n{_advice(error)}".rstrip(), details=output | {"exit_code": status})
