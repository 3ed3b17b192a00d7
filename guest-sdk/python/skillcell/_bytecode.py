"""Compiles, at build time, every module that a call might import."""

import io
import marshal
import os
import sys
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

from . import _mounts

# Programs for a desktop, and packages that need native parts that the interpreter lacks.
_USELESS = {
    *("__phello__", "antigravity", "ctypes", "curses", "ensurepip", "idlelib", "pydoc_data"),
    *("site-packages", "tkinter", "turtle", "turtledemo", "venv"),
}

# A module's file, and its compressed bytecode. A folder with no `__init__.py` has none.
type Modules = dict[str, tuple[str, bytes | None]]


def _name(relative: str) -> str:
    return relative.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _compile(source: bytes, path: str) -> bytes:
    return zlib.compress(marshal.dumps(compile(source, path, "exec", dont_inherit=True)), 1)


def _standard_files() -> Iterator[str]:
    for folder, subfolders, names in os.walk(_mounts.STANDARD_LIBRARY):
        if folder == _mounts.STANDARD_LIBRARY:
            subfolders[:] = [name for name in subfolders if name not in _USELESS]
            names = [name for name in names if _name(name) not in _USELESS]
        yield from (f"{folder}/{name}" for name in names if name.endswith(".py") and name != "__main__.py")


def _standard_library() -> Modules:
    """Compiling it takes seconds, so the result is kept for the next build."""
    key = zlib.crc32(sys.version.encode() + Path(__file__).read_bytes())
    cache = Path(_mounts.STAGE, f"standard-library-{key:08x}")
    if cache.exists():
        cached: Modules = marshal.loads(cache.read_bytes())
        return cached
    modules: Modules = {}
    for path in _standard_files():
        name = _name(path.removeprefix(f"{_mounts.STANDARD_LIBRARY}/"))
        modules[name] = (path, _compile(Path(path).read_bytes(), path))
    partial = cache.with_suffix(".partial")
    partial.write_bytes(marshal.dumps(modules))
    partial.replace(cache)
    return modules


def _zipped_modules(mount: str, files: ZipFile) -> Modules:
    modules: Modules = {}
    names = set(files.namelist())
    for relative in sorted(name for name in names if name.endswith(".py")):
        for folder in Path(relative).parents[:-1]:
            modules.setdefault(_name(str(folder)), (f"{mount}/{folder}/__init__.py", None))
        path, (top, _, below) = f"{mount}/{relative}", relative.partition("/")
        try:
            modules[_name(relative)] = (path, _compile(files.read(relative), path))
        except SyntaxError:
            # Other people's packages, and folders of fixtures, may hold files that are never imported.
            if mount == _mounts.OWN and (not below or f"{top}/__init__.py" in names):
                raise
            modules[_name(relative)] = (path, None)
    return modules


def gather() -> tuple[Modules, dict[str, ZipFile]]:
    """Returns every module by name, and the files that came from each mount."""
    files = {
        mount: ZipFile(io.BytesIO(Path(_mounts.STAGE, name).read_bytes()))
        for mount, name in ((_mounts.PACKAGES, "packages.zip"), (_mounts.OWN, "own.zip"))
    }
    with warnings.catch_warnings(action="ignore"):
        packages, own = (_zipped_modules(mount, zipped) for mount, zipped in files.items())
        # As on `sys.path`, a real package wins over a mere folder of the same name.
        modules = own | packages | {name: module for name, module in own.items() if module[1]}
        modules |= _standard_library()
    # It is loaded already, and code that the skill runs may have a module of the same name.
    del modules["skill"]
    return modules, files
