"""The console, as the daemon serves it, in Chromium."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from support import GUESTS, PATIENCE_SECONDS, Daemon, Json, Site, fetch, output, wait_for

PROBE = {"file": "probe.wasm"}
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
CALLER_TOKEN = "the-token-of-a-caller"
# A double can't hold it.
ACCOUNT = 12345678901234567891
FILLERS = 300
FAN_OUT = 300

FORM_SCHEMA = {
    "type": "object",
    "required": ["op"],
    "properties": {
        "op": {"enum": ["input", "raise"]},
        "text": {"type": "string"},
        "count": {"type": "integer", "minimum": 1},
        "urgent": {"type": "boolean"},
        "list": {"type": "array"},
        "address": {"anyOf": [{"$ref": "#/$defs/address"}, {"type": "null"}]},
        "team": {"type": "string", "injected": True, "default": "none"},
    },
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
}

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def workflow(*steps: Json) -> Json:
    return {"type": "workflow", "steps": steps}


@pytest.fixture(scope="module")
def shop(tmp_path_factory: pytest.TempPathFactory, cache: Path) -> Site:
    site = Site(tmp_path_factory.mktemp("console"), cache)
    site.env["SKILLCELL_TOKEN"] = CALLER_TOKEN
    (site.folder / "workspace").mkdir()
    site.configure(dirs={"workspace": str(site.folder / "workspace")})
    shutil.copy(GUESTS / "probe.wasm", site.skills)

    site.add_skill("probe", PROBE)
    site.add_skill("mirror", PROBE, input_schema=FORM_SCHEMA)
    site.add_skill(
        "save_note",
        PROBE,
        description="Use to save a note.",
        triggers=["jot down"],
        permissions={"dirs": {"workspace": "write"}},
    )
    hostile_schema = {"properties": {HOSTILE: {"description": HOSTILE, "enum": [HOSTILE]}}}
    site.add_skill("hostile", PROBE, description=HOSTILE, tags=[HOSTILE], input_schema=hostile_schema)
    site.add_skill("broken", PROBE, **{HOSTILE: 1})
    each = {"id": "each", "skill": "probe", "for_each": "{{ input.items }}", "input": "{{ item }}"}
    first, last = ({"id": name, "skill": "probe", "input": {"op": "log"}} for name in ["first", "last"])
    site.add_skill("fan", workflow(last | {"uses": ["first", "each"]}, first, each | {"uses": "first"}))
    for number in range(FILLERS):
        site.add_skill(f"z_filler_{number:03}", workflow(first))
    for version in ["1.0.0", "1.1.0"]:
        step = {"id": "quote", "skill": "probe", "input": {"op": "echo", "value": f"{HOSTILE} {version}"}}
        site.add_skill("rate", workflow(step), version=version)
        (site.skills / "rate.yaml").rename(site.skills / f"rate-{version}.yaml")
    return site


@pytest.fixture(scope="module")
def daemon(shop: Site) -> Iterator[Daemon]:
    with shop.serve() as daemon:
        yield daemon


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        program = shutil.which(os.environ["CHROMIUM"])
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visitor(browser: Browser, daemon: Daemon) -> Iterator[Page]:
    """A new tab. An exception, a logged error or a breach of the content security policy fails its test."""
    faults: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # Chromium logs each 4xx, which is how the daemon reports a failed call or a wrong token.
        is_refusal = "a status of 4" in message.text and "/v1/" in message.location["url"]
        if message.type in ("error", "warning") and not is_refusal:
            faults.append(message.text)

    with browser.new_context(base_url=daemon.url, viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: None if sent.url.startswith(daemon.url) else faults.append(sent.url))
        page.goto("/")
        yield page
    assert faults == []


@pytest.fixture
def page(visitor: Page, daemon: Daemon) -> Page:
    sign_in(visitor, daemon.token)
    arrive(visitor, "Skills")
    return visitor


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Admin token").fill(token)
    page.keyboard.press("Enter")


def arrive(page: Page, title: str) -> None:
    expect(page.locator("main:not([inert]) h1")).to_have_text(title)


def visit(page: Page, route: str, title: str) -> None:
    page.goto(f"/#/{route}")
    arrive(page, title)


def press(page: Page, *keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def recorded(daemon: Daemon, result: Json) -> str:
    """The address of a call's trace, once its last span is stored."""
    path = f"traces/{result['trace_id']}"

    def is_whole() -> bool:
        spans = daemon.request("GET", f"/v1/{path}").get("spans", [])
        return any(span["parent_span_id"] is None and span["status"] == result["status"] for span in spans)

    wait_for(is_whole, "the trace")
    return path


def test_only_the_admin_token_signs_in_and_only_this_tab_keeps_it(visitor: Page, daemon: Daemon) -> None:
    sign_in(visitor, "wrong")
    expect(visitor.get_by_role("alert")).to_contain_text("does not know that token")
    sign_in(visitor, CALLER_TOKEN)
    expect(visitor.get_by_role("alert")).to_contain_text("admin token")
    sign_in(visitor, daemon.token)
    arrive(visitor, "Skills")

    policy = visitor.reload().headers["content-security-policy"]
    assert "default-src 'none'" in policy and "require-trusted-types-for 'script'" in policy
    arrive(visitor, "Skills")
    assert visitor.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    visitor.get_by_role("button", name="Sign out").click()
    expect(visitor.get_by_label("Admin token")).to_be_focused()
    assert visitor.evaluate("sessionStorage.length") == 0
    assert fetch("GET", f"{daemon.url}/console/missing.js")[0] == 404


def test_the_catalogue_filters_and_grows_as_it_is_scrolled(page: Page) -> None:
    rows = page.locator("tbody tr")
    expect(page.locator("details")).to_contain_text(re.compile(r"1 load error.*broken\.yaml"))
    assert rows.count() < FILLERS / 2
    shown = rows.count()
    rows.last.scroll_into_view_if_needed()
    expect(rows.nth(shown)).to_be_attached()

    page.get_by_label("Filter").fill("FILLER_299")
    expect(rows).to_have_count(1)
    page.get_by_label("Filter").fill("")
    page.get_by_label("Effects").select_option("writes")
    page.reload()
    expect(rows).to_have_text([re.compile("save_note.*writes.*write /workspace")])


def test_a_skill_is_tried_through_its_form_or_as_json(page: Page) -> None:
    page.get_by_role("link", name="mirror").click()
    arrive(page, "mirror")
    expect(page.get_by_label("team")).to_have_count(0)
    page.get_by_label("op", exact=True).select_option("input")
    page.get_by_label("text", exact=True).fill("two\nlines")
    page.get_by_label("urgent").select_option("false")
    page.get_by_label("list").fill(f"[{ACCOUNT}]")
    page.get_by_label("city").fill("Oslo")
    page.get_by_label("count").fill("0")
    page.get_by_role("button", name="Call").click()
    expect(page.get_by_label("count")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_label("count")).to_have_accessible_description(re.compile("1"))

    page.get_by_label("count").fill("3")
    press(page, "Control+Enter")
    result = region(page, "Result")
    expect(result).to_contain_text("success")
    given = {"op": "input", "text": "two\nlines", "count": 3, "urgent": False}
    given |= {"list": [ACCOUNT], "address": {"city": "Oslo"}}
    assert json.loads(result.locator("pre").inner_text()) == given | {"team": "none"}

    page.get_by_role("button", name="Edit as JSON").click()
    raw = page.get_by_label("Input as JSON")
    assert json.loads(raw.input_value()) == given
    raw.fill("{")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    raw.fill('{"op": "raise", "extra": 1}')
    page.get_by_role("button", name="Edit as a form").click()
    expect(page.get_by_role("alert")).to_contain_text("can't hold")
    page.get_by_role("button", name="Call").click()
    expect(result).to_contain_text("SKILL_CRASHED")
    result.get_by_role("link", name="Open the trace").click()
    expect(region(page, "Span")).to_contain_text("SKILL_CRASHED")


def test_a_write_is_approved_and_its_trace_is_opened(page: Page, shop: Site) -> None:
    note = shop.folder / "workspace" / "note.txt"
    given = {"op": "write", "path": "/workspace/note.txt", "text": "a\u202eb\u200b", "account": ACCOUNT}
    visit(page, "skills/save_note", "save_note")
    page.get_by_label("Input as JSON").fill(json.dumps(given))
    page.get_by_text("Context", exact=True).click()
    page.get_by_label("Context as JSON").fill('{"team": "billing"}')
    page.get_by_role("button", name="Call").click()
    page.get_by_role("link", name="Review it").click()

    job = region(page, "Job")
    for text in ["aU+202EbU+200B", "2 invisible characters", str(ACCOUNT), "billing", "counts as writing"]:
        expect(job).to_contain_text(text)
    assert "\u202e" not in job.inner_text()
    expect(page.get_by_role("navigation")).to_contain_text("Approvals1")
    press(page, "a")
    expect(job.get_by_role("button", name="Approve")).to_be_focused()
    assert not note.exists()
    press(page, "Enter")
    expect(region(page, "Result")).to_contain_text("success")
    assert note.read_text() == given["text"]

    job.get_by_role("link", name="Open the trace").click()
    arrive(page, "save_note")
    for text in ["success", "/workspace/note.txt", str(ACCOUNT)]:
        expect(region(page, "Span")).to_contain_text(text)


def test_a_plan_is_denied_and_the_next_job_does_not_take_its_place(
    page: Page, daemon: Daemon, shop: Site
) -> None:
    def submit(name: str) -> str:
        step = {"skill": "save_note", "input": {"op": "write", "path": f"/workspace/{name}"}}
        return daemon.request("POST", "/v1/plans", {"plan": [step]})["job_id"]

    first = submit("first")
    visit(page, "approvals", "Approvals")
    second = submit("second")
    expect(page.get_by_text("2 waiting")).to_be_visible()
    job = region(page, "Job")
    expect(job).to_contain_text("/workspace/first")
    job.get_by_role("button", name="Deny").click()
    expect(job).to_contain_text("SKILL_APPROVAL_DENIED")
    expect(job).to_contain_text(first)
    assert daemon.request("POST", f"/v1/jobs/{second}/cancel")["status"] == "cancelled"
    assert not (shop.folder / "workspace" / "first").exists()


def test_an_unfinished_trace_keeps_up(page: Page, daemon: Daemon) -> None:
    waiting = daemon.call("save_note", {"op": "log"})
    visit(page, recorded(daemon, waiting), "save_note")
    expect(region(page, "Span")).to_contain_text("pending")
    output(daemon.request("POST", f"/v1/jobs/{waiting['job_id']}/approve"))
    expect(region(page, "Span")).to_contain_text("noted")
    expect(page.get_by_role("tree")).to_be_focused()


def test_hostile_text_stays_text(page: Page, daemon: Daemon) -> None:
    steps = [{"op": "print", "text": HOSTILE, "count": 1}, {"op": HOSTILE}]
    failed = daemon.call("probe", {"op": "steps", "steps": steps}, {"team": HOSTILE})
    waiting = daemon.call("save_note", {HOSTILE: HOSTILE})
    for route, title in [
        ("skills?q=hostile", "Skills"),
        ("skills/hostile", "hostile"),
        ("search?q=hostile", "Search"),
        (f"approvals/{waiting['job_id']}", "Approvals"),
        (recorded(daemon, failed), "probe"),
        ("traces?skill=probe&status=error", "Traces"),
    ]:
        visit(page, route, title)
        expect(page.locator("main")).to_contain_text("<script>document.title=1</script>")
        expect(page.locator("main img, main script")).to_have_count(0)
    daemon.request("POST", f"/v1/jobs/{waiting['job_id']}/deny")


def test_a_workflow_is_a_graph_and_its_fan_out_is_folded(page: Page, daemon: Daemon) -> None:
    visit(page, "skills/fan", "fan")
    expect(page.locator(".node strong")).to_have_text(["first", "each", "last"])
    lefts = [node.bounding_box()["x"] for node in page.locator(".node").all()]
    assert lefts == sorted(set(lefts))

    items = [{"op": "log"}] * (FAN_OUT - 1) + [{"op": "raise"}]
    visit(page, "charts", "Charts")
    visit(page, recorded(daemon, daemon.call("fan", {"items": items})), "fan")
    spans, selected = page.get_by_role("treeitem"), page.get_by_role("treeitem", selected=True)
    last = f"each[{FAN_OUT - 1}]"
    expect(spans).to_contain_text(["fan", "first", f"{FAN_OUT}1 failed", last])
    expect(spans).to_have_count(4)
    expect(selected).to_contain_text(last)
    expect(region(page, "Span")).to_contain_text("boom")

    press(page, "k")
    expect(region(page, "Span")).to_contain_text("Slowest")
    press(page, "ArrowRight", "ArrowDown")
    expect(region(page, "Span")).to_contain_text("noted")
    assert 20 < spans.count() < 100
    press(page, "e")
    expect(selected).to_contain_text(last)
    expect(selected).to_be_in_viewport()
    press(page, "Home", "ArrowLeft")
    expect(spans).to_have_count(1)


def test_traces_are_filtered_paged_looked_up_and_charted(page: Page, daemon: Daemon) -> None:
    skill = "z_filler_007"
    results = [daemon.call(skill) for _ in range(55)]
    recorded(daemon, results[-1])
    rows = page.locator("tbody tr")
    visit(page, f"traces?skill={skill}&minutes=15", "Traces")
    expect(rows).to_have_count(50)
    page.get_by_role("button", name="Show older ones").click()
    expect(rows).to_have_count(55)
    page.get_by_label("Status").select_option("error")
    expect(page.get_by_text("No trace matches.")).to_be_visible()

    page.get_by_label("Open a trace").fill(f"00-{results[0]['trace_id']}-0123456789abcdef-01")
    press(page, "Enter")
    arrive(page, skill)
    expect(page.get_by_role("treeitem")).to_have_count(2)
    page.goto(f"/#/traces/{'1' * 32}")
    expect(page.get_by_role("alert")).to_contain_text("SKILL_NOT_FOUND")

    visit(page, f"charts?skill={skill}", "Charts")
    expect(page.get_by_role("definition").first).to_have_text("55")
    expect(page.get_by_role("slider")).to_have_count(3)
    page.get_by_role("slider", name="Latency").focus()
    press(page, "Home")
    expect(page.get_by_role("slider", name="Rate")).to_have_attribute(
        "aria-valuetext", re.compile("minute 0")
    )


def test_the_keyboard_reaches_every_page(page: Page) -> None:
    press(page, "?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    press(page, "Escape")
    for key, title in [("a", "Approvals"), ("t", "Traces"), ("c", "Charts"), ("s", "Skills")]:
        press(page, "g", key)
        arrive(page, title)

    press(page, "/")
    page.keyboard.type("filler_01")
    press(page, "Escape", "j", "j", "j", "k")
    expect(page.get_by_role("link", name="z_filler_011")).to_be_focused()
    expect(page.locator("tr:focus-within")).to_have_css("outline-style", "solid")
    press(page, "Enter")
    arrive(page, "z_filler_011")
    press(page, "Tab")
    expect(page.get_by_role("link", name="Its traces")).to_be_focused()

    press(page, "g", "f")
    arrive(page, "Search")
    page.keyboard.type("jot down a number")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"save_note.*\d\.\d\dtriggerjot down"))


def test_a_canary_is_started_paused_promoted_and_rolled_back(page: Page, daemon: Daemon) -> None:
    page.get_by_role("link", name="Rollouts").click()
    page.get_by_label("NAME@VERSION").fill("rate@1.1.0")
    page.get_by_label("Percent of calls").fill("50")
    press(page, "Enter")
    rollout = region(page, "rate 1.1.0")
    expect(rollout).to_contain_text("canary on 50% of calls")

    def has_paused() -> bool:
        output(daemon.call("rate"))
        return daemon.request("GET", "/v1/rollouts")["rollouts"][0]["state"] == "paused"

    wait_for(has_paused, "the canary to pause")
    expect(rollout).to_contain_text("paused")
    expect(rollout.locator(".after").first).to_contain_text("</script> 1.1.0")
    rollout.get_by_role("link").first.click()
    expect(page.get_by_role("treeitem", level=1)).to_contain_text(["rate 1.1.0", "rate 1.0.0"])
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("rate 1.1.0")
    page.go_back()

    rollout.get_by_role("button", name="Promote").click()
    press(page, "Escape")
    assert has_paused()
    rollout.get_by_role("button", name="Promote").click()
    page.get_by_role("dialog").get_by_role("button", name="Promote").click()
    expect(rollout).to_contain_text("promoted")
    assert daemon.call("rate")["version"] == "1.1.0"
    rollout.get_by_role("button", name="Roll back").click()
    page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
    expect(rollout).to_contain_text("rolled back")
    assert daemon.call("rate")["version"] == "1.0.0"
