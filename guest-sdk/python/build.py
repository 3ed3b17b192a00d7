"""Makes a component of the skill in the current folder: `python build.py OUT WORK`."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

SDK = Path(__file__).resolve().parent
WIT = Path(".skillcell/wit")
GUEST_PYTHON = "3.14"
ENTRY = "import sys\nsys.dont_write_bytecode = True\nfrom skillcell._entry import WitWorld\n"


def install_requirements(work: Path) -> Path:
    """Returns a folder with what requirements.txt lists, installing it if the list has changed."""
    packages, stamp, listing = work / "packages", work / "installed.txt", Path("requirements.txt")
    wanted = listing.read_bytes() if listing.exists() else b""
    if packages.exists() and stamp.exists() and stamp.read_bytes() == wanted:
        return packages
    stamp.unlink(missing_ok=True)
    shutil.rmtree(packages, ignore_errors=True)
    packages.mkdir()
    if wanted.strip():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        pure = ["--only-binary=:all:", "--platform=any", "--implementation=py", "--abi=none"]
        target = [f"--python-version={GUEST_PYTHON}", "--no-compile", f"--target={packages}"]
        done = subprocess.run([*pip, *pure, *target, "-r", listing], capture_output=True, text=True)
        if done.returncode:
            sys.exit(
                f"requirements.txt can't be installed:\n{done.stderr.strip()}\n"
                "A skill can use only packages that have a pure-Python (py3-none-any) wheel."
            )
    stamp.write_bytes(wanted)
    return packages


def own_files(folder: Path, in_package: bool = False) -> Iterator[Path]:
    """The author's modules, and the data files in their packages."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("__pycache__", "node_modules"):
            continue
        if path.is_file():
            if in_package or path.suffix == ".py":
                yield path
        elif path.is_dir() and (in_package or path.name.isidentifier()):
            is_package = in_package or (path / "__init__.py").exists()
            if not (path / "pyvenv.cfg").exists():
                yield from own_files(path, is_package)


def write_zip(target: Path, root: Path, files: Iterator[Path]) -> None:
    with zipfile.ZipFile(target, "w") as archive:
        for path in files:
            # A bare ZipInfo has a fixed date, so touching a file changes nothing.
            entry = zipfile.ZipInfo(path.relative_to(root).as_posix())
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def componentize(out: Path, mounts: list[Path]) -> subprocess.CompletedProcess[str]:
    command = ["componentize-py", "--quiet", "-d", str(WIT), "-d", str(SDK / "world.wit")]
    command += ["-w", "skillcell:python/python-skill", "componentize", "skillcell_entry", "-o", str(out)]
    command += [f"--python-path={mount}" for mount in mounts]
    # Without this, componentize-py goes looking for the author's other environments.
    environment = {**os.environ, "VIRTUAL_ENV": sys.prefix, "RUST_BACKTRACE": "0"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")


def main(out: Path, work: Path) -> None:
    if not Path("skill.py").is_file():
        sys.exit("there is no skill.py in this folder")
    stage = work / "stage"
    stage.mkdir(parents=True, exist_ok=True)
    packages = install_requirements(work)
    (stage / "skillcell_entry.py").write_text(ENTRY)
    write_zip(stage / "own.zip", Path(), own_files(Path()))
    write_zip(stage / "packages.zip", packages, filter(Path.is_file, sorted(packages.rglob("*"))))
    report = stage / "error.txt"
    report.unlink(missing_ok=True)
    # skillcell/_mounts.py relies on this order.
    done = componentize(out, [Path.cwd(), packages, SDK, stage])
    if done.returncode:
        sys.exit(report.read_text("utf-8").rstrip() if report.exists() else done.stderr.rstrip())


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute())
