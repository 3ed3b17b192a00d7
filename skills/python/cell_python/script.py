"""Runs a script of an Agent Skill, whose folder is /skill."""

from collections.abc import Sequence
from os.path import normpath
from pathlib import Path
from typing import Any

from skillcell import SkillError

from . import program

_FOLDER = Path("/skill")


def run(script: str, args: Sequence[str] = (), stdin: str = "") -> dict[str, Any]:
    path = Path(normpath(_FOLDER / script))
    if not path.is_relative_to(_FOLDER):
        raise SkillError(f"{script} is not in the skill's folder", code="SKILL_INVALID_INPUT")
    if path.suffix != ".py":
        raise SkillError(f"{script} can't be run: the sandbox has no shell, and runs only Python scripts")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SkillError(f"{script} can't be read: {error.strerror}") from None

    def execute(namespace: dict[str, Any]) -> None:
        namespace["__file__"] = str(path)
        exec(compile(source, path, "exec"), namespace)

    # With the skill's folder there too, `from scripts import helper` works.
    folders = [str(path.parent), str(_FOLDER)]
    return program.run(execute, argv=[str(path), *map(str, args)], path=folders, stdin=stdin)[0]
