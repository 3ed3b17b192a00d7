"""A scratch installation of Skillcell, and the processes and ports around it."""

import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import trustme

SKILLCELL = os.environ["SKILLCELL"]
GUESTS = Path(os.environ["GUESTS"])
LOOPBACK = "127.0.0.1"
# Only a failing test waits this long.
PATIENCE_SECONDS = 60

T = TypeVar("T")
Json = dict[str, Any]


def wait_for(check: Callable[[], T | None], what: str) -> T:
    """The first true value that `check` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


@contextmanager
def closed_port(port: int = 0) -> Iterator[int]:
    """A port that refuses connections. It is held, so that no other process can answer there."""
    with socket.socket() as held:
        # A port that a stopped server has just left still has its closing connections.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, port != 0)
        held.bind((LOOPBACK, port))
        yield held.getsockname()[1]


def free_ports(count: int) -> list[int]:
    """Different ports, for a server that can't be given port 0."""
    with ExitStack() as held:
        return [held.enter_context(closed_port()) for _ in range(count)]


def fetch(method: str, url: str, body: Any = None, headers: dict[str, str] | None = None) -> tuple[int, str]:
    """The status and text of the response, whatever the status. `body` is sent as JSON."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = direct.open(request, timeout=PATIENCE_SECONDS)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


@dataclass
class Process:
    popen: subprocess.Popen[bytes]
    log: Path

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def found() -> re.Match[str] | None:
            assert self.popen.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return wait_for(found, f"{pattern!r} in {self.log}")

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


@contextmanager
def running(command: Sequence[str | Path], log: Path, **options: Any) -> Iterator[Process]:
    """Runs a server until the block ends. `options` go to `Popen`."""
    with log.open("w") as output:
        process = Process(subprocess.Popen(command, stdout=output, stderr=output, **options), log)
    try:
        yield process
    finally:
        process.popen.terminate()
        try:
            process.popen.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()


@dataclass
class Daemon:
    process: Process
    url: str
    token: str

    def request(self, method: str, path: str, body: Any = None, **headers: str) -> Json:
        """The JSON that the admin gets."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        return json.loads(fetch(method, self.url + path, body, headers)[1])

    def call(self, skill: str, given: Any = None, context: Json | None = None, **headers: str) -> Json:
        body = {"input": {} if given is None else given, "context": context or {}}
        return self.request("POST", f"/v1/skills/{skill}/call", body, **headers)


class Site:
    """A working directory with a home, a config and a skills folder that the config names."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = folder
        self.home = folder / "home"
        self.skills = folder / "named-skills"
        self.home.mkdir()
        self.skills.mkdir()
        (self.home / "cache").symlink_to(cache)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SKILLCELL_")}
        self.env = inherited | {"SKILLCELL_HOME": str(self.home), "SKILLCELL_ADMIN_TOKEN": uuid.uuid4().hex}
        self.config: Json = {}
        self.configure(skills=[str(self.skills)])

    def configure(self, **keys: Any) -> None:
        """Sets top-level keys of the config."""
        self.config |= keys
        # A daemon that is watching must not read half a file.
        draft = self.home / "config.draft"
        draft.write_text(json.dumps(self.config, indent=2))
        draft.replace(self.home / "config.yaml")

    def trust(self, authority: trustme.CA) -> None:
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        self.configure(network=self.config.get("network", {}) | {"ca_file": str(self.folder / "ca.pem")})

    def add_skill(self, name: str, implementation: Json, **fields: Any) -> None:
        manifest = {"name": name, "description": f"The test skill {name}.", "implementation": implementation}
        (self.skills / f"{name}.yaml").write_text(json.dumps(manifest | fields, indent=2))

    def run(self, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [SKILLCELL, *arguments],
            input=stdin,
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def json(self, *arguments: str | Path, stdin: str = "") -> Any:
        """What a command prints with `--json`, whatever its exit code."""
        done = self.run(*arguments, "--json", stdin=stdin)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def call(self, skill: str, given: Any = None, *flags: str) -> Json:
        return self.json("call", skill, "-", *flags, stdin=json.dumps({} if given is None else given))

    @contextmanager
    def serve(self, *flags: str) -> Iterator[Daemon]:
        # A daemon compiles its skills ahead of use, and the standard ones would take most of a test's time.
        command = [SKILLCELL, "serve", "--listen", f"{LOOPBACK}:0", "--no-standard-skills", *flags]
        log = self.folder / f"daemon-{uuid.uuid4().hex[:8]}.log"
        with running(command, log, cwd=self.folder, env=self.env) as process:
            url = process.wait_for_log(r"listening on (\S+)\n")[1]
            yield Daemon(process, url, self.env["SKILLCELL_ADMIN_TOKEN"])


def output(result: Json) -> Any:
    """The output of a call that must have succeeded."""
    assert result["status"] == "success", result
    return result["output"]


def error(result: Json, *codes: str) -> Json:
    """The error of a call that must have failed with one of these codes."""
    assert result.get("error", {}).get("code") in codes, result
    return result["error"]
