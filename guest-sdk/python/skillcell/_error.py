"""The errors that the SDK tells apart."""

from typing import Any


class SkillError(Exception):
    """A failure with a code that skill.yaml declares, and details that become JSON."""

    def __init__(self, message: str, *, code: str = "SKILL_FAILED", details: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.details = details


class DefinitionError(Exception):
    """The author's function can't be a skill. It is shown at build time, with no traceback."""


class MismatchError(ValueError):
    """A value in the input does not fit its type hint."""

    def __init__(self, reason: str, pointer: str = "") -> None:
        super().__init__(reason)
        self.pointer = pointer

    def under(self, key: object) -> "MismatchError":
        self.pointer = f"/{key}{self.pointer}"
        return self
