"""The official MCP conformance suite. Every check must succeed, unless left_out.yaml names it."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from daemon import HERE, NODE_DIR, ROOT, Daemon, listening, run

LEFT_OUT: list[str] = yaml.safe_load((HERE / "left_out.yaml").read_text())


@pytest.fixture(scope="module")
def proxy(daemon: Daemon) -> Iterator[str]:
    manifest = daemon.skills / "test_trigger_tool_change.yaml"
    with listening(["node", NODE_DIR / "proxy.ts", daemon.url, manifest], daemon.folder / "proxy.log") as url:
        yield url


# With no revision, the alpha runs every scenario and extension, under 2026-07-28 where that applies.
@pytest.mark.parametrize(
    ("release", "revision"), [("stable", None), ("alpha", "2025-11-25"), ("alpha", None)]
)
def test_conformance(proxy: str, tmp_path: Path, release: str, revision: str | None) -> None:
    suite = ["node", str(NODE_DIR / f"node_modules/conformance-{release}/dist/index.js")]
    only = ["--spec-version", revision] if revision else []
    scenarios = re.findall(r"^  - (\S+)", run(*suite, "list", "--server", *only), re.MULTILINE)
    assert "tools-list" in scenarios
    # It exits with 1 for what is left out too, so its reports decide.
    command = [
        *suite,
        "server",
        "--url",
        f"{proxy}/mcp",
        "--suite",
        "all",
        "--output-dir",
        str(tmp_path),
        *only,
    ]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=False, timeout=150)

    unmet = {}
    for scenario in scenarios:
        [report] = tmp_path.glob(f"server-{scenario}-????-??-??T*/checks.json")
        checks = json.loads(report.read_text())
        assert checks, scenario
        for check in checks:
            if check["status"] not in ("SUCCESS", "INFO"):
                name = scenario if scenario in LEFT_OUT else f"{scenario}/{check['id']}"
                unmet[name] = f"{check['status']}: {check.get('errorMessage', check['description'])}"
    expected = {name for name in LEFT_OUT if name.split("/")[0] in scenarios}
    problems = [f"{name}: {why}" for name, why in unmet.items() if name not in expected]
    problems += [f"{name} passes: take it out of left_out.yaml" for name in expected - unmet.keys()]
    assert not problems, "\n".join(problems)


def test_the_docs_list_what_is_left_out() -> None:
    section = (ROOT / "docs/clients.md").read_text().partition("| Left out | Why |")[2]
    names = re.findall(r"`(.+?)`", " ".join(re.findall(r"^\|(.+?)\|", section, re.MULTILINE)))
    assert sorted(names) == sorted(LEFT_OUT)
