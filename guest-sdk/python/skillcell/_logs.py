"""Sends `logging` records to the call's logs."""

import logging
import sys

from wit_world.imports import host

from ._json import well_formed

_LEVELS = (
    (logging.ERROR, host.Level.ERROR),
    (logging.WARNING, host.Level.WARN),
    (logging.INFO, host.Level.INFO),
)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = next((level for least, level in _LEVELS if record.levelno >= least), host.Level.DEBUG)
        try:
            host.log(level, well_formed(self.format(record)))
        except Exception:
            self.handleError(record)


def install() -> None:
    root = logging.getLogger()
    for handler in root.handlers[:]:
        # The one that `basicConfig` adds would log every line a second time.
        if isinstance(handler, logging.StreamHandler) and handler.stream in (sys.stdout, sys.stderr):
            root.removeHandler(handler)
    root.addHandler(_Handler())
