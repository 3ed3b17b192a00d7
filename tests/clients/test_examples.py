"""Each example prints what docs/clients.md says that it does."""

import json
import sys
from pathlib import Path

import pytest

from daemon import NODE_DIR, ROOT, TOKENS, Daemon, run

EXAMPLES = ROOT / "examples/clients"
DOCS = (ROOT / "docs/clients.md").read_text()


def assert_documented(output: str) -> None:
    assert f"```text\n{output}```" in DOCS, output


def test_python_over_stdio(tmp_path: Path, tmp_path_factory: pytest.TempPathFactory) -> None:
    # The SDK gives its server a bare environment, in which only HOME keeps it from the user's own files.
    home = tmp_path_factory.mktemp("home")
    assert_documented(
        run(sys.executable, EXAMPLES / "python_stdio.py", tmp_path, stdin="y\n", HOME=str(home))
    )
    assert (tmp_path / "note.txt").read_text() == "three short words"


def test_typescript_over_http(daemon: Daemon) -> None:
    assert_documented(run("node", NODE_DIR / "typescript_http.ts", daemon.url))


def test_curl(daemon: Daemon) -> None:
    assert_documented(run(EXAMPLES / "curl.sh", daemon.url))
    assert (daemon.folder / "workspace/hello.txt").read_text() == "hello"


@pytest.mark.parametrize("token", ["APP_TOKEN", "SKILLCELL_TOKEN"])
def test_langchain_states_the_user_only_with_a_trusted_token(daemon: Daemon, token: str) -> None:
    example = EXAMPLES / "langchain_agent.py"
    output = run(sys.executable, example, daemon.url, APP_TOKEN=TOKENS[token], LANGSMITH_TRACING="false")
    results = [json.loads(line) for line in output.splitlines()]
    if token == "APP_TOKEN":
        assert [(seen["user_id"], seen["session_id"]) for seen in results] == [("kim", "s-1"), ("ada", "s-2")]
    else:
        assert [result["error"]["code"] for result in results] == ["SKILL_PERMISSION_DENIED"] * 2
