"""Readies the interpreter for the author's code, and then for life without the build's folders."""

import gc
import io
import linecache
import os
import pkgutil
import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from typing import Any

import wit_world

from . import _bytecode, _http_client, _logs, _mounts, _patches
from ._archive import Archive


def prepare() -> None:
    # componentize-py imports these after the skill, when there is no path to find them on.
    for name in (
        "random",
        *(found.name for found in pkgutil.walk_packages(wit_world.__path__, "wit_world.")),
    ):
        import_module(name)
    sys.path[:] = [_mounts.STANDARD_LIBRARY, _mounts.OWN, _mounts.PACKAGES]
    os.environ.clear()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    _http_client.install()
    _patches.install()


def seal() -> None:
    archive: Any = Archive(*_bytecode.gather())
    # Any attempt to open one of the build's files would be listed as a denial.
    for module in list(sys.modules.values()):
        spec = getattr(module, "__spec__", None)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = module.__loader__ = archive
    sys.meta_path.insert(sys.meta_path.index(PathFinder), archive)
    sys.path.clear()
    sys.path_importer_cache.clear()
    linecache.clearcache()
    _logs.install()
    # A collection writes to every object that it visits, and each page written is copied for the call.
    gc.collect()
    gc.freeze()
