"""A folder of test skills, and the processes that serve it."""

import json
import os
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
SKILLCELL = os.environ["SKILLCELL"]
GUESTS = Path(os.environ["GUESTS"])
# Where `run` has put the TypeScript files, beside their packages.
NODE_DIR = Path(os.environ["NODE_DIR"])
TOKENS = {name: uuid.uuid4().hex for name in ("SKILLCELL_TOKEN", "SKILLCELL_ADMIN_TOKEN", "APP_TOKEN")}
ADMIN_TOKEN = TOKENS["SKILLCELL_ADMIN_TOKEN"]
START_SECONDS = 60

SKILL_MD = "---\nname: house-style\ndescription: Use when writing a report.\n---\nKeep it short.\n"


@dataclass
class Daemon:
    url: str
    folder: Path

    @property
    def skills(self) -> Path:
        return self.folder / "skills"

    @property
    def stdio_args(self) -> list[str]:
        """The arguments with which another process serves the same skills over stdio."""
        return ["mcp", "--config", str(self.folder / "config.yaml")]

    def add_skill(self) -> str:
        name = f"added_{uuid.uuid4().hex[:8]}"
        write_probe_skill(self.skills, name, {})
        return name


def write_probe_skill(skills: Path, name: str, fields: dict[str, Any]) -> None:
    manifest = {
        "name": name,
        "description": f"The test skill {name}.",
        "input_schema": {"type": "object"},
        **fields,
    }
    defaults = {key: {"default": value} for key, value in manifest.pop("given", {}).items()}
    schema = manifest["input_schema"]
    schema["properties"] = defaults | schema.get("properties", {})
    manifest["implementation"] = {"type": "wasm", "file": "probe.wasm"}
    (skills / f"{name}.yaml").write_text(json.dumps(manifest))


def write_test_skills(skills: Path) -> None:
    shutil.copy(GUESTS / "probe.wasm", skills)
    for name, fields in yaml.safe_load((HERE / "skills.yaml").read_text()).items():
        write_probe_skill(skills, name, fields)
    (skills / "house-style").mkdir()
    (skills / "house-style/SKILL.md").write_text(SKILL_MD)


@contextmanager
def listening(command: Sequence[str | Path], log: Path) -> Iterator[str]:
    """Runs a server, and gives the URL that it prints."""
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=os.environ | TOKENS, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (found := re.search(r"listening on (\S+)\n", log.read_text())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield found[1]
            assert process.poll() is None, log.read_text()
        finally:
            process.terminate()


@contextmanager
def serve(folder: Path, **config: Any) -> Iterator[Daemon]:
    """Serves `folder`/skills and the standard skills, with a workspace and no network."""
    (folder / "workspace").mkdir()
    (folder / "skills").mkdir(exist_ok=True)
    shutil.copy(GUESTS / "word_count.wasm", folder / "skills")
    config |= {"skills": ["skills"], "dirs": {"workspace": "workspace"}}
    (folder / "config.yaml").write_text(json.dumps(config))
    command = [SKILLCELL, "serve", "--listen", "127.0.0.1:0", "--config", str(folder / "config.yaml")]
    with listening(command, folder / "daemon.log") as url:
        yield Daemon(url, folder)


def run(*command: str | Path, stdin: str = "", cwd: Path | None = None, **env: str) -> str:
    """The output of a command that must succeed. It has the daemon's tokens in its environment."""
    done = subprocess.run(
        command,
        input=stdin,
        cwd=cwd,
        env=os.environ | TOKENS | env,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
