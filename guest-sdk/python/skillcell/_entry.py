"""The component's exports. Importing this module is the build: its state is what each call starts from."""

import inspect
import logging
from importlib import import_module
from pathlib import Path

import wit_world
from componentize_py_types import Err
from wit_world.imports.host import Failure

from . import _host, _json, _marked, _mounts, _snapshot, tracebacks
from ._error import DefinitionError, SkillError
from ._signature import Skill


def _load() -> Skill:
    _snapshot.prepare()
    logging.getLogger().setLevel(logging.INFO)
    import_module("skill")
    if len(_marked) != 1:
        raise DefinitionError(
            f"skill.py must mark one function with skillcell's @skill; it marks {len(_marked)}"
        )
    if inspect.iscoroutinefunction(_marked[0]):
        import_module("asyncio")
    loaded = Skill(_marked[0])
    _snapshot.seal()
    return loaded


def _explain(error: BaseException) -> str:
    if isinstance(error, DefinitionError):
        return str(error)
    text = tracebacks.render(error)
    if isinstance(error, ModuleNotFoundError):
        text += "A skill has the standard library and the pure-Python packages in its requirements.txt.\n"
    return text


def _failure(error: BaseException) -> Failure:
    code, details = (error.code, error.details) if isinstance(error, SkillError) else ("SKILL_FAILED", None)
    message = str(error)
    # The text of these is only a key or a status.
    if not message or isinstance(error, KeyError | SystemExit):
        message = f"{type(error).__name__}: {message}".removesuffix(": ")
    details = {"traceback": tracebacks.render(error)} if details is None else details
    return Failure(_json.well_formed(str(code)), _json.well_formed(message), _json.dumps(details))


try:
    _skill = _load()
except BaseException as error:
    Path(_mounts.STAGE, "error.txt").write_text(_explain(error), "utf-8", "replace")
    raise


class WitWorld(wit_world.WitWorld):
    def schemas(self) -> str:
        return _skill.schemas

    def run(self, input: str) -> str:
        _host.in_call = True
        try:
            return _skill.run(input)
        except BaseException as error:
            try:
                failure = _failure(error)
            except Exception as second:
                # Its text or its details could not be written. The traceback shows both errors.
                failure = _failure(second)
        raise Err(failure)
