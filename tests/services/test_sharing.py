"""`push`, `add` and `remove`, with Docker's registry, oras and cosign."""

import json
import os
import pty
import re
import shutil
import subprocess
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import trustme

from oci_registry import (
    MANIFEST_LAYER,
    PASSWORD,
    USER,
    WASM_CONFIG,
    WASM_LAYER,
    Registry,
    Signer,
    answering,
    basic,
    fails,
    oci_registry,
    oras_push,
    password_auth,
    proxy_to,
    read,
    succeeds,
    token_auth,
    tool,
    write_skill,
)
from support import GUESTS, SKILLCELL, Json, Site, error, output, wait_for

TITLE = "org.opencontainers.image.title"
LAYERS = (f"skill.wasm:{WASM_LAYER}", f"skill.yaml:{MANIFEST_LAYER}")
ORDERS = "https://shop.example.com/orders/*"
both_formats = pytest.mark.parametrize("bundle", [True, False], ids=["bundle", "sig-tag"])


@pytest.fixture(scope="module")
def registry(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Registry]:
    with oci_registry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture(scope="module")
def signer(tmp_path_factory: pytest.TempPathFactory) -> Signer:
    return Signer(tmp_path_factory.mktemp("signer"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory: pytest.TempPathFactory) -> Signer:
    return Signer(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(autouse=True)
def docker(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Docker's config folder, so that no test reads the user's logins."""
    folder = tmp_path / "docker"
    folder.mkdir()
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    return folder


@dataclass
class Author:
    """Another installation, which publishes the skill `greet`."""

    site: Site
    repository: str

    def write(self, version: str = "1.0.0", **fields: Any) -> Path:
        return write_skill(self.site.skills / f"greet-{version}", version, **answering(version) | fields)

    def publish(self, version: str = "1.0.0", **fields: Any) -> str:
        """Pushes a version that returns its own number, and gives its reference by digest."""
        self.write(version, **fields)
        return f"{self.repository}@{self.site.json('push', f'greet@{version}', self.repository)['digest']}"


@pytest.fixture
def author(tmp_path: Path, cache: Path, registry: Registry) -> Author:
    (tmp_path / "author").mkdir()
    return Author(Site(tmp_path / "author", cache), f"{registry.address}/{uuid.uuid4().hex}/greet")


def installed(site: Site) -> list[str]:
    return sorted(str(path) for path in (site.home / "skills").rglob("*") if path.is_file())


def lock(site: Site) -> str:
    file = site.home / "skills.lock"
    return file.read_text() if file.exists() else ""


def refused(site: Site, source: str | Path, cause: str) -> None:
    before = installed(site), lock(site)
    printed = fails(site, "add", source, "--yes")
    assert re.search(cause, printed.replace(str(site.folder), ""), re.IGNORECASE), printed
    assert (installed(site), lock(site)) == before


def needs_consent(site: Site, source: str | Path) -> str:
    before = installed(site), lock(site)
    done = site.run("add", source)
    assert done.returncode == 3, done.stdout + done.stderr
    assert (installed(site), lock(site)) == before
    return done.stdout + done.stderr


def test_a_skill_is_pushed_signed_added_canaried_paused_and_rolled_back(
    site: Site, author: Author, signer: Signer
) -> None:
    site.configure(registry={"public_key": str(signer.public_key)})
    for version in ("1.0.0", "1.1.0"):
        signer.sign(author.publish(version))
    succeeds(site, "add", f"{author.repository}:1.0.0", "--yes")
    with site.serve() as daemon:
        succeeds(site, "add", f"{author.repository}:1.1.0", "--hold")
        wait_for(lambda: daemon.call("greet@1.1.0")["status"] == "success", "the new version")
        assert output(daemon.call("greet")) == "1.0.0"

        def state() -> str:
            daemon.call("greet")
            return site.json("rollout", "status", "greet")["rollouts"][0]["state"]

        succeeds(site, "rollout", "start", "greet@1.1.0", "--canary", "50")
        wait_for(lambda: state() == "paused", "the pause")
        succeeds(site, "rollout", "rollback", "greet")
        assert state() == "rolled_back"
        assert {output(daemon.call("greet")) for _ in range(20)} == {"1.0.0"}


def test_push_uses_the_wasm_artifact_layout_which_oras_pulls(site: Site, author: Author) -> None:
    folder = author.write("1.2.0")
    pushed = author.site.json("push", "greet", author.repository)
    assert pushed["reference"] == f"{author.repository}:1.2.0"
    assert (
        tool("oras", "resolve", "--plain-http", pushed["reference"], folder=folder).strip()
        == pushed["digest"]
    )

    manifest = read(f"{author.repository}@1.2.0")
    layers = manifest["layers"]
    assert tuple(f"{layer['annotations'][TITLE]}:{layer['mediaType']}" for layer in layers) == LAYERS
    assert manifest["config"]["mediaType"] == WASM_CONFIG
    config = read(f"{author.repository}@{manifest['config']['digest']}", "blobs")
    assert (config["architecture"], config["os"]) == ("wasm", "wasip2")
    assert config["layerDigests"] == [layer["digest"] for layer in layers]

    tool("oras", "pull", "--plain-http", pushed["reference"], "--output", "pulled", folder=site.folder)
    assert (site.folder / "pulled/skill.wasm").read_bytes() == (folder / "skill.wasm").read_bytes()
    assert output(site.call("greet", {}, "--skills", "pulled")) == "1.2.0"


def test_pushing_the_same_skill_again_keeps_its_digest(author: Author) -> None:
    assert author.publish() == author.publish()


def test_a_version_with_build_metadata_gets_a_valid_tag(site: Site, author: Author) -> None:
    author.write("1.0.0-rc.1+build.5")
    succeeds(site, "add", author.site.json("push", "greet", author.repository)["reference"], "--yes")
    assert output(site.call("greet")) == "1.0.0-rc.1+build.5"


@pytest.mark.parametrize("implementation", [{"type": "wasm"}, {"type": "wasm", "file": "lib/code.wasm"}])
def test_a_lone_manifest_travels_with_its_component(site: Site, author: Author, implementation: Json) -> None:
    (author.site.skills / "lib").mkdir()
    shutil.copy(GUESTS / "probe.wasm", author.site.skills / implementation.get("file", "greet.wasm"))
    author.site.add_skill("greet", implementation, **answering("hello"))
    succeeds(author.site, "push", "greet", f"{author.repository}:stable")
    succeeds(site, "add", f"{author.repository}:stable", "--yes")
    assert output(site.call("greet")) == "hello"


def test_one_function_of_a_bare_component_can_be_pushed(site: Site, author: Author) -> None:
    shutil.copy(GUESTS / "typed.wasm", author.site.skills)
    succeeds(site, "add", author.site.json("push", "typed_divide", author.repository)["reference"], "--yes")
    # It has no manifest, so its repository names it.
    assert output(site.call("greet_divide", {"a": 6, "b": 3})) == 2


def test_a_skill_with_no_component_is_one_layer(site: Site, author: Author) -> None:
    steps = [{"id": "pick", "skill": "json_query", "input": {"data": {"a": 1}, "query": "a"}}]
    pinned = author.publish(guest=None, implementation={"type": "workflow", "steps": steps})
    assert [layer["mediaType"] for layer in read(pinned)["layers"]] == [MANIFEST_LAYER]
    assert "json_query" in needs_consent(site, pinned)
    succeeds(site, "add", pinned, "--yes")
    assert site.json("show", "greet")["version"] == "1.0.0"


@pytest.mark.parametrize(
    "layers",
    [LAYERS, LAYERS[::-1], ("skill.yaml", "skill.wasm"), ("notes.txt:text/plain", *LAYERS)],
    ids=["in-order", "reversed", "by-title", "with-another"],
)
def test_what_oras_pushes_is_added(site: Site, author: Author, layers: tuple[str, ...]) -> None:
    folder = author.write()
    (folder / "notes.txt").write_text("Notes.")
    digest = oras_push(f"{author.repository}:1", folder, *layers)
    succeeds(site, "add", f"{author.repository}:1", "--yes")
    assert output(site.call("greet")) == "1.0.0"
    assert digest in json.dumps(json.loads(lock(site)))


@pytest.mark.parametrize("tag", ["0.3.1", "latest"])
def test_a_plain_component_is_named_after_its_repository(site: Site, author: Author, tag: str) -> None:
    shutil.copy(GUESTS / "word_count.wasm", author.site.folder / "anything.wasm")
    reference = f"{author.repository}/count-words:{tag}"
    oras_push(reference, author.site.folder, f"anything.wasm:{WASM_LAYER}")
    succeeds(site, "add", reference, "--yes")
    assert output(site.call("count-words", {"text": "a b c"})) == {"words": 3}


def test_a_plain_component_with_several_functions_gives_a_skill_for_each(site: Site, author: Author) -> None:
    shutil.copy(GUESTS / "typed.wasm", author.site.folder)
    oras_push(f"{author.repository}/math:1.0.0", author.site.folder, f"typed.wasm:{WASM_LAYER}")
    succeeds(site, "add", f"{author.repository}/math:1.0.0", "--yes")
    assert output(site.call("math_divide", {"a": 6, "b": 3})) == 2


def test_a_plain_component_can_be_upgraded(site: Site, author: Author) -> None:
    for tag, guest in {"1.0.0": "word_count", "1.1.0": "probe"}.items():
        shutil.copy(GUESTS / f"{guest}.wasm", author.site.folder / "code.wasm")
        oras_push(f"{author.repository}:{tag}", author.site.folder, f"code.wasm:{WASM_LAYER}")
        succeeds(site, "add", f"{author.repository}:{tag}", "--yes")
    assert output(site.call("greet", {"op": "return", "value": 7})) == 7


@pytest.mark.parametrize("part", ["", "skill.yaml"], ids=["folder", "manifest"])
def test_a_local_skill_is_copied(site: Site, author: Author, part: str) -> None:
    folder = author.write()
    succeeds(site, "add", folder / part, "--yes")
    shutil.rmtree(folder)
    assert output(site.call("greet")) == "1.0.0"


def test_a_local_component_is_named_after_its_file(site: Site) -> None:
    succeeds(site, "add", GUESTS / "word_count.wasm", "--yes")
    assert output(site.call("word_count", {"text": "a b"})) == {"words": 2}


@pytest.mark.parametrize("part", ["skill.wasm", "skill.yaml", "manifest"])
def test_a_flipped_byte_is_refused(site: Site, author: Author, tmp_path: Path, part: str) -> None:
    with oci_registry(tmp_path) as damaged:
        author.repository = f"{damaged.address}/greet"
        pinned = author.publish()
        digests = {layer["annotations"][TITLE]: layer["digest"] for layer in read(pinned)["layers"]}
        file = damaged.blob_file(digests.get(part, pinned.split("@")[1]))
        # Each of the three stays valid, so that only its digest shows the change.
        word = {"skill.wasm": b"boom", "skill.yaml": b"someone", "manifest": b"opencontainers"}[part]
        assert word in file.read_bytes()
        file.write_bytes(file.read_bytes().replace(word, word.capitalize(), 1))
        refused(site, pinned, "digest")


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("skill.wasm", "not a component", "wasm|component"),
        ("skill.yaml", "name: greet\ndescription: Greets.\npermisions: {}", "permisions"),
        ("skill.yaml", "name: ../greet\ndescription: Greets.", "name"),
    ],
)
def test_a_broken_skill_is_refused(site: Site, author: Author, file: str, content: str, cause: str) -> None:
    folder = author.write()
    (folder / file).write_text(content)
    oras_push(f"{author.repository}:1", folder, *LAYERS)
    refused(site, f"{author.repository}:1", cause)


def test_a_components_path_cannot_leave_the_skill(site: Site, author: Author) -> None:
    folder = author.write(implementation={"type": "wasm", "file": "../../outside.wasm"})
    oras_push(f"{author.repository}:1", folder, *LAYERS)
    site.run("add", f"{author.repository}:1", "--yes")
    assert not list(site.folder.rglob("outside.wasm"))


def test_failures_give_their_cause(site: Site, author: Author, dead_url: str) -> None:
    folder = author.write()
    (folder / "notes.txt").write_text("Notes.")
    oras_push(f"{author.repository}:notes", folder, "notes.txt:text/plain")
    oras_push(f"{author.repository}:half", folder, LAYERS[1])
    refused(site, f"{author.repository}:notes", "neither a component")
    refused(site, f"{author.repository}:half", "wasm|component")
    refused(site, f"{author.repository}:9.9.9", "unknown|not found|no such")
    refused(site, f"{dead_url.removeprefix('http://')}/greet:1", "refused")
    assert "absent" in fails(author.site, "push", "absent", author.repository)
    assert "absent" in fails(site, "remove", "absent")


def test_add_shows_the_permissions_and_wants_consent(site: Site, author: Author) -> None:
    network = [{"url": ORDERS, "methods": ["DELETE"], "secret": "shop_token"}]
    pinned = author.publish(
        permissions={"network": network, "dirs": {"notes": "write"}, "skills": ["http_get"]}
    )
    printed = needs_consent(site, pinned)
    for asked in ("shop.example.com/orders/*", "DELETE", "shop_token", "notes", "write", "http_get", "--yes"):
        assert asked in printed
    error(site.call("greet"), "SKILL_NOT_FOUND")


@pytest.mark.parametrize(("answer", "added"), [(b"y\n", True), (b"n\n", False), (b"\n", False)])
def test_a_terminal_is_asked(site: Site, author: Author, answer: bytes, added: bool) -> None:
    keyboard, terminal = pty.openpty()
    command = [SKILLCELL, "add", author.write()]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=site.env) as done:
        os.close(terminal)
        # What is typed before the question is dropped.
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(keyboard, 4096)
        os.write(keyboard, answer)
    os.close(keyboard)
    assert (done.returncode == 0, bool(installed(site))) == (added, added)


def test_an_upgrade_needs_consent_only_if_it_asks_for_more(site: Site, author: Author) -> None:
    asked = {"network": [ORDERS], "dirs": {"notes": "read"}}
    succeeds(site, "add", author.publish("1.0.0", permissions=asked), "--yes")
    succeeds(site, "add", author.publish("1.1.0", permissions=asked))
    for more in (
        {"network": [ORDERS, "https://mail.example.com"]},
        {"network": ["https://shop.example.com/*"]},
        {"network": [{"url": ORDERS, "methods": ["GET", "POST"]}]},
        {"network": [{"url": ORDERS, "secret": "shop_token"}]},
        {"dirs": {"notes": "write"}},
        {"skills": ["http_get"]},
    ):
        oras_push(f"{author.repository}:next", author.write("1.2.0", permissions=asked | more), *LAYERS)
        needs_consent(site, f"{author.repository}:next")
    succeeds(site, "add", author.publish("1.2.0", permissions={"network": [ORDERS]}))
    assert site.json("show", "greet")["version"] == "1.2.0"


@pytest.mark.parametrize(
    "more",
    [
        {"guest": None, "implementation": {"type": "http", "endpoint": "https://mail.example.com/send"}},
        {"guest": None, "implementation": {"type": "http", "service": "mail", "endpoint": "/send"}},
        {"guest": None, "implementation": {"type": "grpc", "service": "mail", "method": "Send"}},
        {"guest": None, "implementation": {"type": "workflow", "steps": [{"id": "a", "skill": "http_get"}]}},
        {"error_codes": [{"code": "BUSI_REFUSED", "description": "No.", "on_error": "http_get"}]},
        {"side_effects": {"writes": True, "compensate_on_failure": "http_get"}},
    ],
    ids=["endpoint", "service", "grpc", "step", "handler", "compensation"],
)
def test_what_a_skill_reaches_outside_its_permissions_counts_too(
    site: Site, author: Author, more: Json
) -> None:
    succeeds(site, "add", author.publish("1.0.0"), "--yes")
    oras_push(
        f"{author.repository}:1.1.0",
        author.write("1.1.0", **more),
        *LAYERS[0 if "guest" not in more else 1 :],
    )
    assert re.search("mail|http_get", needs_consent(site, f"{author.repository}:1.1.0"))


def test_the_same_name_from_another_repository_needs_consent(site: Site, author: Author) -> None:
    succeeds(site, "add", author.publish("1.0.0"), "--yes")
    author.repository += "-fork"
    needs_consent(site, author.publish("1.1.0"))


def test_a_version_cannot_change(site: Site, author: Author) -> None:
    pinned = author.publish()
    succeeds(site, "add", pinned, "--yes")
    succeeds(site, "add", pinned)
    author.publish(description="Use to greet someone else.")
    refused(site, f"{author.repository}:1.0.0", r"1\.0\.0")


def test_the_lock_restores_by_digest_after_the_tag_has_moved(site: Site, author: Author) -> None:
    author.publish()
    succeeds(site, "add", f"{author.repository}:1.0.0", "--yes")
    author.publish(**answering("moved"))
    pinned = lock(site)
    shutil.rmtree(site.home / "skills")
    succeeds(site, "add")
    assert output(site.call("greet")) == "1.0.0"
    assert lock(site) == pinned


def test_adds_at_once_all_reach_the_lock(site: Site) -> None:
    folders = [write_skill(site.folder / f"skill{n}", name=f"skill{n}") for n in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda folder: succeeds(site, "add", folder, "--yes"), folders))
    assert all(folder.name in lock(site) for folder in folders)


def test_a_daemon_follows_add_and_remove(site: Site, author: Author) -> None:
    with site.serve() as daemon:
        for version in ("1.0.0", "1.1.0"):
            succeeds(site, "add", author.publish(version), "--yes")
        wait_for(lambda: daemon.call("greet").get("output") == "1.1.0", "the upgrade")
        succeeds(site, "remove", "greet@1.1.0")
        wait_for(lambda: daemon.call("greet").get("output") == "1.0.0", "the older version")
        succeeds(site, "remove", "greet")
        wait_for(lambda: daemon.call("greet")["status"] == "error", "the removal")
        assert daemon.request("GET", "/v1/skills")["errors"] == []
    assert not installed(site)
    assert "greet" not in lock(site)


def test_hold_works_after_the_promoted_version_is_removed(site: Site, author: Author) -> None:
    succeeds(site, "add", author.write("1.0.0"), "--yes")
    succeeds(site, "add", author.write("1.1.0"), "--yes", "--hold")
    succeeds(site, "remove", "greet@1.0.0")
    assert output(site.call("greet")) == "1.1.0"
    succeeds(site, "add", author.write("1.2.0"), "--yes", "--hold")
    assert output(site.call("greet")) == "1.1.0"


def test_removing_a_version_leaves_a_plain_component_of_that_name(site: Site, author: Author) -> None:
    succeeds(site, "add", GUESTS / "word_count.wasm", "--yes")
    succeeds(site, "add", author.write("1.1.0", name="word_count"), "--yes")
    succeeds(site, "remove", "word_count@1.1.0")
    assert output(site.call("word_count", {"text": "a b"})) == {"words": 2}


@pytest.mark.parametrize(
    ("auth", "store"), [(password_auth, "auths"), (token_auth, "credHelpers"), (token_auth, "credsStore")]
)
def test_dockers_logins_are_used(
    site: Site,
    author: Author,
    stack: ExitStack,
    docker: Path,
    auth: Callable[[Path], AbstractContextManager[Json]],
    store: str,
) -> None:
    address = stack.enter_context(oci_registry(docker, stack.enter_context(auth(docker)))).address
    author.repository = f"{address}/team/greet"
    for each in (site, author.site):
        each.env["PATH"] += f"{os.pathsep}{docker}"

    def log_in(password: str) -> None:
        helper = docker / "docker-credential-test"
        helper.write_text(
            f"#!/bin/sh\ncat >/dev/null\necho '{json.dumps({'Username': USER, 'Secret': password})}'"
        )
        helper.chmod(0o755)
        stores = {"auths": {address: {"auth": basic(password)}}, "credHelpers": {address: "test"}}
        (docker / "config.json").write_text(json.dumps({store: stores.get(store, "test")}))

    author.write()
    assert re.search("log ?in|auth", fails(author.site, "push", "greet", author.repository), re.IGNORECASE)
    log_in(PASSWORD)
    pinned = author.publish()
    log_in("guess")
    refused(site, pinned, "log ?in|auth")
    log_in(PASSWORD)
    assert PASSWORD not in succeeds(site, "add", pinned, "--yes") + lock(site)


def test_a_remote_registry_is_reached_by_the_proxy_over_tls(
    site: Site, author: Author, stack: ExitStack
) -> None:
    authority = trustme.CA()
    remote = stack.enter_context(oci_registry(site.folder, certificate=authority.issue_cert("registry.test")))
    proxy = stack.enter_context(proxy_to(remote))
    for each in (site, author.site):
        each.configure(network={"proxy": proxy})
    author.site.trust(authority)
    author.repository = "registry.test/greet"
    pinned = author.publish()
    refused(site, pinned, "certificate")
    site.trust(authority)
    succeeds(site, "add", pinned, "--yes")


def test_plain_http_must_be_listed(site: Site, author: Author, registry: Registry, stack: ExitStack) -> None:
    site.configure(network={"proxy": stack.enter_context(proxy_to(registry))})
    pinned = author.publish().replace(registry.address, "registry.test:5000")
    refused(site, pinned, "registry.test")
    site.configure(registry={"plain_http": ["registry.test:5000"]})
    succeeds(site, "add", pinned, "--yes")


@both_formats
def test_only_the_configured_keys_signature_will_do(
    site: Site, author: Author, signer: Signer, stranger: Signer, bundle: bool
) -> None:
    site.configure(registry={"public_key": str(signer.public_key)})
    pinned = author.publish()
    refused(site, pinned, "sign")
    stranger.sign(pinned, bundle)
    refused(site, pinned, "sign")
    signer.sign(pinned, bundle)
    succeeds(site, "add", f"{author.repository}:1.0.0", "--yes")


@both_formats
def test_another_versions_signature_is_refused(
    site: Site, author: Author, signer: Signer, bundle: bool
) -> None:
    site.configure(registry={"public_key": str(signer.public_key)})
    signed, unsigned = author.publish("1.0.0"), author.publish("1.1.0")
    signer.sign(signed, bundle)
    old, new = (f"sha256-{pinned[-64:]}{'' if bundle else '.sig'}" for pinned in (signed, unsigned))
    tool("oras", "tag", "--plain-http", f"{author.repository}:{old}", new, folder=site.folder)
    refused(site, unsigned, "sign")


def test_an_attestation_is_not_a_signature(site: Site, author: Author, signer: Signer) -> None:
    site.configure(registry={"public_key": str(signer.public_key)})
    pinned = author.publish()
    signer.attest(pinned)
    refused(site, pinned, "sign")
    signer.sign(pinned)
    succeeds(site, "add", pinned, "--yes")


def test_a_key_also_guards_local_sources_and_the_lock(site: Site, author: Author, signer: Signer) -> None:
    succeeds(site, "add", author.publish(), "--yes")
    shutil.rmtree(site.home / "skills")
    site.configure(registry={"public_key": str(signer.public_key)})
    refused(site, author.write("1.1.0"), "sign")
    assert "sign" in fails(site, "add", "--yes")
    assert not installed(site)


def test_a_key_that_cannot_be_read_refuses_everything(site: Site, author: Author) -> None:
    site.configure(registry={"public_key": "absent.pub"})
    refused(site, author.publish(), r"absent\.pub")


def test_a_replaced_major_stays_callable_for_a_time(site: Site, author: Author) -> None:
    for version in ("1.0.0", "2.0.0", "2.1.0"):
        succeeds(site, "add", author.publish(version), "--yes")
    assert output(site.call("greet")) == "2.1.0"
    assert output(site.call("greet@1")) == "1.0.0"
    site.configure(registry={"keep_replaced_days": 0})
    error(site.call("greet@1"), "SKILL_NOT_FOUND")
    assert output(site.call("greet@2.0.0")) == "2.0.0"


def test_a_major_that_is_still_serving_does_not_expire(site: Site, author: Author) -> None:
    site.configure(registry={"keep_replaced_days": 0})
    succeeds(site, "add", author.publish("1.0.0"), "--yes")
    succeeds(site, "add", author.publish("2.0.0"), "--hold")
    assert output(site.call("greet")) == "1.0.0"


def test_removing_the_new_major_brings_the_old_one_back(site: Site, author: Author) -> None:
    site.configure(registry={"keep_replaced_days": 0})
    for version in ("1.0.0", "2.0.0"):
        succeeds(site, "add", author.publish(version), "--yes")
    succeeds(site, "remove", "greet@2")
    assert output(site.call("greet")) == "1.0.0"
