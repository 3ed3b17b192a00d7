"""The README and docs/: their links lead somewhere, their commands exist, and their examples run."""

import functools
import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import PATIENCE_SECONDS, SKILLCELL, Site

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# What marks an example that is not run here, and why.
NOT_RUN = {
    "scripts/test": "it runs these tests",
    "cargo install": "it builds the binary",
    "skillcell new": "tests/all/sdks.rs does so in each language",
    "skillcell resume JOB": "it needs a job that failed",
    "skillcell run": "it needs a model",
    "clickhouse-client": "it needs a ClickHouse server",
}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


def fences(page: Path, label: str) -> list[str]:
    return [body for found, body in FENCE.findall(page.read_text()) if found == label]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """Its headings, as GitHub names them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and anchor of each relative link."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def command_lines(script: str) -> Iterator[list[str]]:
    """The arguments of each `skillcell` that the script starts."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        command: list[str] = []
        for word in [*words, ";"]:
            if word.strip(words.punctuation_chars) or not word:
                command.append(word)
                continue
            if command[:1] == ["skillcell"]:
                yield command[1:]
            command = []


@functools.cache
def offered(*command: str) -> tuple[set[str], set[str]]:
    """The subcommands and flags that a command's help lists."""
    text = subprocess.check_output([SKILLCELL, *command, "--help"], text=True)
    listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
    flags = re.findall(r"^ {2,6}(?:(-\w)(?:, )?)?(--[\w-]+)?", text, re.MULTILINE)
    return set(re.findall(r"^  (\S+)", listed, re.MULTILINE)), {flag for pair in flags for flag in pair}


def unknown_words(arguments: list[str]) -> list[str]:
    command: list[str] = []
    while subcommands := offered(*command)[0]:
        word = arguments[len(command)]
        if word not in subcommands:
            return [word]
        command.append(word)
    flags = [word.partition("=")[0] for word in arguments if re.match(r"--?[a-z]", word)]
    return [flag for flag in flags if flag not in offered(*command)[1]]


@every_page
def test_links_lead_somewhere(page: Path) -> None:
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_readme_links_to_every_page() -> None:
    linked = {target for target, _ in links(CHECKOUT / "README.md")}
    assert set(CHECKOUT.glob("docs/**/*.md")) - linked == set()


@every_page
def test_commands_and_flags_exist(page: Path) -> None:
    for script in fences(page, "sh"):
        for arguments in command_lines(script):
            assert unknown_words(arguments) == [], arguments


def test_a_wrong_command_or_flag_is_noticed() -> None:
    script = "a=$(skillcell trace lst | jq -r .) && skillcell call x '{}' \\\n --jsn -y  # skillcell nothing"
    assert [unknown_words(arguments) for arguments in command_lines(script)] == [["lst"], ["--jsn"]]


class Reader:
    """Somebody with an empty home, who pastes a page's examples into a shell."""

    def __init__(self, site: Site) -> None:
        (site.home / "config.yaml").unlink()
        self.folder, programs = site.folder / "work", site.folder / "bin"
        self.folder.mkdir()
        programs.mkdir()
        (programs / "skillcell").symlink_to(SKILLCELL)
        self.env = site.env | {"PATH": f"{programs}:{site.env['PATH']}", "TMPDIR": str(site.folder)}

    def save(self, path: str, text: str) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def follow(self, page: Path, *exit_codes: int) -> list[str]:
        """Runs each example, which must end with the next of `exit_codes`. Returns what each printed."""
        scripts = [script for script in fences(page, "sh") if not any(mark in script for mark in NOT_RUN)]
        printed = []
        for script, code in zip(scripts, exit_codes, strict=True):
            done = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", script],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=PATIENCE_SECONDS,
            )
            assert done.returncode == code, script + done.stdout + done.stderr
            printed.append(done.stderr if code else done.stdout)
        return printed


@pytest.fixture
def reader(site: Site) -> Reader:
    return Reader(site)


def test_the_readmes_examples(reader: Reader) -> None:
    page = CHECKOUT / "README.md"
    shutil.copy(page, reader.folder)
    called, entry = reader.follow(page, 0, 0)
    assert f'"bytes": {page.stat().st_size}' in called
    assert "read_file_stats@" in called
    assert json.loads(entry)["mcpServers"]["skillcell"]["args"][0] == "mcp"


def test_the_workflow_examples(reader: Reader) -> None:
    page = CHECKOUT / "docs/workflows.md"
    reader.save("skills/count_lines/skill.yaml", fences(page, "yaml skill.yaml")[0])
    reader.save("a.txt", "one\ntwo\n")
    reader.save("b.txt", "three\n")
    shutil.copytree(CHECKOUT / "examples/order", reader.folder / "examples/order")
    counted, failure = reader.follow(page, 0, 1)
    assert json.loads(counted) == {"lines": 3}
    assert (reader.folder / "total.log").read_text() == "3 lines\n"
    assert "couriers.txt does not exist; undone: pay" in failure
    assert {file.name for file in reader.folder.parent.glob("tmp.*/*")} == {"A1.paid", "A1.refunded"}


def test_the_plan_example(reader: Reader) -> None:
    page = CHECKOUT / "docs/plans.md"
    [plan] = fences(page, "json plan.json")
    reader.save("plan.json", plan)
    [counted] = reader.follow(page, 0)
    assert json.loads(counted)["lines"] == plan.count("\n")


def test_the_trace_example(reader: Reader) -> None:
    [printed] = reader.follow(CHECKOUT / "docs/traces.md", 0)
    assert "Asia/Tokyo" in printed
    assert "1 the same, 0 different" in printed


def test_the_search_example(reader: Reader) -> None:
    [found] = reader.follow(CHECKOUT / "docs/search.md", 0)
    assert len(found.splitlines()) == 3
    assert "read_file_stats" in found
