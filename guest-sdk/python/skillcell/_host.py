"""The host's functions, with every argument made safe: a wrong type would trap in the bindings."""

import json

from componentize_py_types import Err
from wit_world.imports import host, preopens

from ._error import SkillError
from ._json import well_formed

in_call = False


def require_call(what: str) -> None:
    if not in_call:
        raise RuntimeError(f"{what} works only inside the skill's function: module code runs at build time")


def call(name: str, input: str) -> str:
    require_call("calling a skill")
    try:
        return host.call(well_formed(str(name)), input)
    except Err as error:
        failure: host.Failure = error.value
    details = None if failure.details is None else json.loads(failure.details)
    raise SkillError(failure.message, code=failure.code, details=details)


def progress(done: float, total: float | None, message: str) -> None:
    require_call("progress()")
    host.progress(float(done), None if total is None else float(total), well_formed(str(message)))


def checkpoint(state: str) -> None:
    require_call("checkpoint()")
    host.checkpoint(state)


def restore() -> str | None:
    require_call("restore()")
    return host.restore()


def folders() -> list[str]:
    require_call("folders()")
    return [path for _, path in preopens.get_directories() if path != "/"]
