"""Tracebacks that show the reader's own code."""

from collections.abc import Callable
from traceback import StackSummary, TracebackException

from . import _mounts

_MACHINERY = (
    *(f"{mount}/" for mount in (_mounts.SDK, _mounts.STAGE, _mounts.BINDINGS)),
    *(f"{_mounts.STANDARD_LIBRARY}/importlib/__init__.py", "<frozen importlib"),
)
_BUILT_IN = (
    *(f"{mount}/" for mount in (_mounts.STANDARD_LIBRARY, _mounts.OWN, _mounts.PACKAGES)),
    *(*_MACHINERY, "<frozen"),
)


def is_built_in(filename: str) -> bool:
    """Whether code from this file was part of the component when it was built."""
    return filename.startswith(_BUILT_IN)


def _is_machinery(filename: str) -> bool:
    return filename.startswith(_MACHINERY)


def render(error: BaseException, hide: Callable[[str], bool] = _is_machinery) -> str:
    """Formats `error` and its causes, without the frames whose file name `hide` accepts."""
    report = TracebackException.from_exception(error, lookup_lines=False)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack = StackSummary.from_list([frame for frame in part.stack if not hide(frame.filename)])
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or [])])
    text = "".join(report.format())
    for mount in (_mounts.OWN, _mounts.PACKAGES):
        text = text.replace(f'File "{mount}/', 'File "')
    return text
