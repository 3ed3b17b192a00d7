"""Imports from memory, since a cell has no Python installation on disk."""

import marshal
import re
import zipfile
import zlib
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from . import _mounts
from ._bytecode import Modules


class Archive:
    """A finder and loader, which also serves `importlib.resources` and `importlib.metadata`."""

    def __init__(self, modules: Modules, files: dict[str, zipfile.ZipFile]) -> None:
        self._modules = modules
        self._roots = {mount: zipfile.Path(zipped) for mount, zipped in files.items()}
        # The entry module is never imported again, but tracebacks quote it.
        self._paths = {name: path for name, (path, _) in modules.items()} | {
            "skill": f"{_mounts.OWN}/skill.py"
        }

    def _file(self, path: str) -> zipfile.Path | None:
        mount, _, relative = path[1:].partition("/")
        root = self._roots.get(f"/{mount}")
        return None if root is None else root / relative

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        origin = self._paths[name]
        loader: Any = self
        spec = ModuleSpec(name, loader, origin=origin)
        spec.has_location = True
        if origin.endswith("/__init__.py"):
            spec.submodule_search_locations = [origin.removesuffix("/__init__.py")]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        exec(self.get_code(module.__spec__.name), module.__dict__)

    def get_code(self, name: str) -> CodeType:
        path, bytecode = self._modules[name]
        if bytecode is None:
            return compile(self.get_source(name) or "", path, "exec", dont_inherit=True)
        code: CodeType = marshal.loads(zlib.decompress(bytecode))
        return code

    def get_source(self, name: str) -> str | None:
        """The standard library's source is left out, to save space."""
        file = self._file(self._paths.get(name, ""))
        return decode_source(file.read_bytes()) if file is not None and file.exists() else None

    def get_data(self, path: str) -> bytes:
        file = self._file(path)
        if file is None:
            raise FileNotFoundError(path)
        return file.read_bytes()

    def get_resource_reader(self, name: str) -> SimpleNamespace | None:
        folder = self._file(self._paths.get(name, "").rpartition("/")[0])
        return None if folder is None else SimpleNamespace(files=lambda: folder)

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        from importlib.metadata import PathDistribution

        def normal(name: str) -> str:
            return re.sub(r"[-_.]+", "_", name).lower()

        wanted = getattr(context, "name", None)
        for folder in self._roots[_mounts.PACKAGES].iterdir():
            project = folder.name.partition("-")[0]
            if folder.name.endswith(".dist-info") and normal(wanted or project) == normal(project):
                yield PathDistribution(folder)
