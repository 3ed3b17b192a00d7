"""Descriptions from a docstring, in Google's style or Sphinx's."""

import inspect
import re

_SECTION = re.compile(r"^(?:(?:Args|Arguments|Parameters|Attributes|Returns|Raises|Examples?):|:\w)", re.M)
_GOOGLE_BLOCK = re.compile(r"^(?:Args|Arguments|Parameters|Attributes):\n((?:(?: .*)?(?:\n|$))+)", re.M)
_GOOGLE_ENTRY = re.compile(r"^( +)(?P<name>\w+)(?: \(.*?\))?:(?P<text>.*(?:\n\1 .*)*)", re.M)
_SPHINX_ENTRY = re.compile(r"^:param (?:[^:\n]* )?(?P<name>\w+):(?P<text>.*(?:\n .*)*)", re.M)


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    """Returns the text before the first section, and each parameter's description."""
    text = inspect.cleandoc(docstring or "")
    entries = [entry for block in _GOOGLE_BLOCK.findall(text) for entry in _GOOGLE_ENTRY.finditer(block)]
    entries += _SPHINX_ENTRY.finditer(text)
    described = {entry["name"]: " ".join(entry["text"].split()) for entry in entries}
    return " ".join(_SECTION.split(text)[0].split()), described
