"""Canaries, shadows, promotion and rollback, with a running daemon."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from http_server import HttpServer
from oci_registry import answering, fails, succeeds, write_skill
from support import Daemon, Json, Site, error, fetch, output, wait_for

OLD, NEW = "1.0.0", "1.1.0"
PAUSED = 'skillcell_rollout_paused{skill="greet"} 1'
# How long a command's change may take to reach a daemon.
PROMISED_SECONDS = 1


def release(site: Site, old: Any = "same", new: Any = "same", **new_fields: Any) -> None:
    """Two versions of `greet` that return these values."""
    write_skill(site.skills / "old", OLD, **answering(old))
    write_skill(site.skills / "new", NEW, **answering(new) | new_fields)


def start(daemon: Daemon, **how: Any) -> None:
    answer = daemon.request("POST", "/v1/rollouts", {"skill": f"greet@{NEW}"} | how)
    assert "error" not in answer, answer


def status(daemon: Daemon) -> Json:
    [rollout] = daemon.request("GET", "/v1/rollouts")["rollouts"]
    return rollout


def status_once(daemon: Daemon, holds: Callable[[Json], Any]) -> Json:
    return wait_for(lambda: holds(rollout := status(daemon)) and rollout, "the rollout's status")


def figures(rollout: Json) -> dict[str, tuple[int, int]]:
    return {each["version"]: (each["calls"], each["errors"]) for each in rollout["versions"]}


def metrics(daemon: Daemon) -> str:
    return fetch("GET", f"{daemon.url}/metrics", None, {"Authorization": f"Bearer {daemon.token}"})[1]


def versions(daemon: Daemon, count: int = 20) -> list[str]:
    """The version that answers each of the same `count` trace ids."""
    parents = (f"00-{number + 1:032x}-00f067aa0ba902b7-01" for number in range(count))
    return [daemon.call("greet", traceparent=parent)["version"] for parent in parents]


def soon_serves(daemon: Daemon, version: str) -> None:
    deadline = time.monotonic() + PROMISED_SECONDS
    while True:
        late = time.monotonic() > deadline
        if set(versions(daemon)) == {version}:
            return
        assert not late, f"{version} was not serving in time"


@pytest.fixture
def daemon(site: Site) -> Iterator[Daemon]:
    """Serves two versions that agree."""
    release(site)
    with site.serve() as daemon:
        yield daemon


def test_a_canary_takes_a_stable_share(daemon: Daemon) -> None:
    start(daemon, canary=25)
    first = versions(daemon, 200)
    taken = first.count(NEW)
    assert 25 <= taken <= 75
    rollout = status_once(daemon, lambda rollout: rollout["compared"] == taken)
    expected = {"skill": "greet", "version": NEW, "baseline": OLD, "mode": "canary", "percent": 25}
    assert rollout.items() >= (expected | {"state": "running", "differences": []}).items()
    assert figures(rollout)[NEW] == (taken, 0)
    assert figures(rollout)[OLD][0] >= 200 - taken
    assert all(each["mean_ms"] > 0 for each in rollout["versions"])
    assert versions(daemon, 200) == first

    start(daemon, canary=60)
    wider = versions(daemon, 200)
    assert wider.count(NEW) > taken
    assert (NEW, OLD) not in zip(first, wider, strict=True)


def test_an_idempotency_key_picks_the_version_before_the_trace_id(site: Site, daemon: Daemon) -> None:
    start(daemon, canary=50)

    def by_key(trace: int) -> list[str]:
        parent = f"00-{trace:032x}-00f067aa0ba902b7-01"
        keys = ({"Idempotency-Key": f"order-{number}"} for number in range(30))
        return [daemon.call("greet", traceparent=parent, **key)["version"] for key in keys]

    first = by_key(1)
    assert set(first) == {OLD, NEW}
    succeeds(site, "rollout", "promote", "greet")
    soon_serves(daemon, NEW)
    assert by_key(2) == first


def test_a_pin_is_not_rerouted(daemon: Daemon) -> None:
    start(daemon, canary=100)
    assert daemon.call(f"greet@{OLD}")["version"] == OLD
    daemon.request("POST", "/v1/rollouts/greet/rollback")
    assert daemon.call("greet@1")["version"] == OLD


def test_a_changed_output_pauses_and_alerts(site: Site) -> None:
    release(site, {"total": 10, "same": True}, {"total": 11, "same": True})
    with site.serve() as daemon:
        start(daemon, canary=100)
        trace_id = daemon.call("greet")["trace_id"]
        rollout = status_once(daemon, lambda rollout: rollout["state"] == "paused")
        [difference] = rollout["differences"]
        [change] = difference["changes"]
        assert (difference["trace_id"], change["before"], change["after"]) == (trace_id, 10, 11)
        assert "total" in change["path"]
        assert rollout["reason"]
        assert set(versions(daemon)) == {OLD}
        assert PAUSED in metrics(daemon)
        daemon.process.wait_for_log("(?i)error.*paused")
        assert "total" in succeeds(site, "rollout", "status")
    with site.serve() as daemon:
        assert set(versions(daemon)) == {OLD}
        assert PAUSED in metrics(daemon)
        daemon.request("POST", "/v1/rollouts/greet/rollback")
        assert PAUSED not in metrics(daemon)


def test_ignored_fields_may_change(site: Site) -> None:
    release(site, *({"total": 10, "at": n, "items": [{"id": n}]} for n in (1, 2)))
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--canary", "100", "--ignore", "at", "--ignore", "id")
    with site.serve() as daemon:
        assert set(versions(daemon, 5)) == {NEW}
        rollout = status_once(daemon, lambda rollout: rollout["compared"] == 5)
    assert (rollout["state"], rollout["ignore"], rollout["differences"]) == ("running", ["at", "id"], [])


def test_a_difference_keeps_sensitive_values_to_itself(site: Site) -> None:
    schema = {"type": "object", "properties": {"card": {"type": "string", "sensitive": True}}}
    for version, card in {OLD: "4111-old", NEW: "4111-new"}.items():
        write_skill(site.skills / version, version, output_schema=schema, **answering({"card": card}))
    with site.serve() as daemon:
        start(daemon, canary=100)
        daemon.call("greet")
        rollout = status_once(daemon, lambda rollout: rollout["state"] == "paused")
        assert "4111" not in str(rollout) + daemon.process.log.read_text()


def test_calls_from_the_command_line_take_part(site: Site) -> None:
    release(site, "old", "new")
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--canary", "100")
    site.call("greet")
    [rollout] = site.json("rollout", "status")["rollouts"]
    assert (rollout["state"], rollout["compared"], figures(rollout)[NEW]) == ("paused", 1, (1, 0))
    assert output(site.call("greet")) == "old"


def test_a_workflows_steps_take_part_unless_they_pin(site: Site) -> None:
    release(site, "old", "new")
    for name, step in {"floating": "greet", "pinned": f"greet@{OLD}"}.items():
        site.add_skill(name, {"type": "workflow", "steps": [{"id": "only", "skill": step, "input": {}}]})
    with site.serve() as daemon:
        start(daemon, canary=100)
        assert output(daemon.call("pinned")) == "old"
        output(daemon.call("floating"))
        status_once(daemon, lambda rollout: rollout["state"] == "paused")
        assert output(daemon.call("floating")) == "old"
        daemon.request("POST", "/v1/rollouts/greet/promote")
        assert (output(daemon.call("floating")), output(daemon.call("pinned"))) == ("new", "old")


def remote_versions(site: Site, server: HttpServer, new_server: HttpServer, *methods: str) -> None:
    site.configure(network={"allow": [server.address, new_server.address]})
    for version, each, method in zip((OLD, NEW), (server, new_server), methods, strict=True):
        implementation = {"type": "http", "endpoint": each.url, "method": method}
        write_skill(site.skills / version, version, guest=None, implementation=implementation)


@pytest.mark.parametrize("methods", [("POST", "POST"), ("POST", "GET"), ("GET", "POST")], ids="-".join)
def test_a_writing_skill_runs_once(
    site: Site, start_http: Callable[..., HttpServer], methods: tuple[str, str]
) -> None:
    old, new = start_http(), start_http()
    remote_versions(site, old, new, *methods)
    with site.serve("--yes") as daemon:
        start(daemon, canary=50)
        served = versions(daemon)
        counted = {version: (served.count(version), 0) for version in (OLD, NEW)}
        rollout = status_once(daemon, lambda rollout: figures(rollout) == counted)
    assert (len(old.calls), len(new.calls)) == (served.count(OLD), served.count(NEW))
    assert (rollout["state"], rollout["compared"]) == ("running", 0)
    assert new.calls


def test_an_approval_runs_the_version_that_was_asked_about(
    site: Site, start_http: Callable[..., HttpServer]
) -> None:
    old, new = start_http(), start_http()
    remote_versions(site, old, new, "POST", "POST")
    with site.serve() as daemon:
        start(daemon, canary=50)
        for _ in range(12):
            pending = daemon.call("greet")
            done = daemon.request("POST", f"/v1/jobs/{pending['job_id']}/approve")
            assert (done["status"], done["version"]) == ("success", pending["version"]), done
        assert len(old.calls) + len(new.calls) == 12
        status_once(daemon, lambda rollout: sum(each["calls"] for each in rollout["versions"]) == 12)


@pytest.mark.parametrize(("old_status", "state"), [(200, "paused"), (500, "running")])
def test_only_a_higher_error_rate_pauses(
    site: Site, start_http: Callable[..., HttpServer], old_status: int, state: str
) -> None:
    old, new = start_http(), start_http()
    old.status, new.status = old_status, 500
    remote_versions(site, old, new, "POST", "POST")
    with site.serve("--yes") as daemon:
        start(daemon, canary=50)
        versions(daemon, 40)
        rollout = status_once(daemon, lambda rollout: rollout["state"] == state)
        calls, errors = figures(rollout)[NEW]
        assert calls == errors >= 3
        assert (NEW in versions(daemon)) == (state == "running")


def test_a_shadow_is_never_offered_but_its_selections_are_recorded(site: Site) -> None:
    release(site, description="Use to translate a greeting into Klingon.")
    write_skill(site.skills / "fresh", name="forecast", description="Use for tomorrow's weather.")
    with site.serve() as daemon:
        start(daemon, shadow=True)
        start(daemon, shadow=True, skill="forecast@1.0.0")
        listed = daemon.request("GET", "/v1/skills")["skills"]
        assert [(skill["name"], skill["version"]) for skill in listed] == [("greet", OLD)]
        assert "forecast" not in str(daemon.request("GET", "/openapi.json"))
        for hidden in ("forecast", "forecast@1", f"greet@{NEW}"):
            error(daemon.call(hidden), "SKILL_NOT_FOUND")
            error(daemon.request("GET", f"/v1/skills/{hidden}"), "SKILL_NOT_FOUND")
            error(site.call(hidden), "SKILL_NOT_FOUND")
        assert daemon.call("greet@1")["version"] == OLD
        assert "forecast" not in succeeds(site, "list")

        for query in ("translate into Klingon", "weather tomorrow"):
            assert "forecast" not in str(daemon.request("POST", "/v1/search", {"query": query}))

        def selections(name: str) -> list[str]:
            [rollout] = site.json("rollout", "status", name)["rollouts"]
            return [selection["request"] for selection in rollout["selections"]]

        assert wait_for(lambda: selections("forecast"), "a selection") == ["weather tomorrow"]
        assert selections("greet") == ["translate into Klingon"]
        daemon.request("POST", "/v1/rollouts/forecast/promote")
        assert output(daemon.call("forecast", {"op": "return", "value": 1})) == 1
        assert "forecast" in str(daemon.request("POST", "/v1/search", {"query": "weather tomorrow"}))


def test_a_shadow_that_is_rolled_back_does_not_go_live(site: Site) -> None:
    write_skill(site.skills / "fresh", **answering("live"))
    succeeds(site, "rollout", "start", f"greet@{OLD}", "--shadow")
    succeeds(site, "rollout", "rollback", "greet")
    error(site.call("greet"), "SKILL_NOT_FOUND")
    write_skill(site.skills / "second", NEW, **answering("live"))
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--shadow")
    error(site.call("greet"), "SKILL_NOT_FOUND")


def test_a_rejected_version_stays_out_of_a_major_pin(site: Site) -> None:
    for version in (OLD, NEW, "2.0.0"):
        write_skill(site.skills / version, version, **answering(version))
    succeeds(site, "rollout", "promote", f"greet@{OLD}")
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--canary", "10")
    succeeds(site, "rollout", "rollback", "greet")
    succeeds(site, "rollout", "promote", "greet@2.0.0")
    assert output(site.call("greet@1")) == OLD


def test_a_writing_canary_pauses_when_it_refuses_what_the_baseline_takes(site: Site) -> None:
    writes = {"side_effects": ["write"]}
    write_skill(site.skills / "old", OLD, **answering("same") | writes)
    stricter = {"input_schema": {"type": "object", "required": ["name"]}}
    write_skill(site.skills / "new", NEW, **stricter | writes)
    with site.serve("--yes") as daemon:
        start(daemon, canary=100)
        error(daemon.call("greet", "not an object"), "SKILL_INVALID_INPUT")
        assert status(daemon)["state"] == "running"
        error(daemon.call("greet"), "SKILL_INVALID_INPUT")
        assert status(daemon)["reason"] == f"it refuses input that {OLD} takes"
        soon_serves(daemon, OLD)


def test_a_later_rollout_remembers_when_a_major_version_was_replaced(site: Site) -> None:
    for version in ("1.0.0", "2.0.0", "2.1.0"):
        write_skill(site.skills / version, version, **answering("same"))
    with site.serve() as daemon:
        succeeds(site, "rollout", "promote", "greet@1.0.0")
        assert status(daemon)["replaced_at_ms"] == {}
        succeeds(site, "rollout", "promote", "greet@2.0.0")
        replaced = status(daemon)["replaced_at_ms"]
        succeeds(site, "rollout", "start", "greet@2.1.0", "--canary", "10")
        assert status(daemon)["replaced_at_ms"] == replaced
        assert list(replaced) == ["1"]


def test_a_callers_bad_input_does_not_pause_a_canary(daemon: Daemon) -> None:
    start(daemon, canary=10)
    versions(daemon)
    for _ in range(5):
        error(daemon.call(f"greet@{NEW}", "not an object"), "SKILL_INVALID_INPUT")
    assert status(daemon)["state"] == "running"


def test_promote_and_rollback_reach_a_daemon_within_a_second(site: Site, daemon: Daemon) -> None:
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--canary", "50")
    wait_for(lambda: set(versions(daemon)) == {OLD, NEW}, "both versions")
    for command, version, state in (("promote", NEW, "promoted"), ("rollback", OLD, "rolled_back")):
        succeeds(site, "rollout", command, "greet")
        soon_serves(daemon, version)
        assert status(daemon)["state"] == state
        assert daemon.request("GET", "/v1/skills/greet")["version"] == version
        assert site.json("show", "greet")["version"] == version


def test_a_second_rollback_does_not_bring_the_bad_version_back(site: Site) -> None:
    release(site, "old", "new")
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--canary", "10")
    succeeds(site, "rollout", "rollback", "greet")
    site.run("rollout", "rollback", "greet")
    assert output(site.call("greet")) == "old"


def test_the_next_canary_is_measured_against_the_version_that_serves(site: Site) -> None:
    release(site)
    succeeds(site, "rollout", "start", f"greet@{NEW}", "--canary", "10")
    succeeds(site, "rollout", "rollback", "greet")
    write_skill(site.skills / "fixed", "1.2.0", **answering("same"))
    assert site.call("greet")["version"] == OLD
    succeeds(site, "rollout", "start", "greet@1.2.0", "--canary", "10")
    assert site.json("rollout", "status")["rollouts"][0]["baseline"] == OLD


def test_a_promoted_version_outranks_a_higher_one(site: Site) -> None:
    release(site, "old", "new")
    succeeds(site, "rollout", "promote", f"greet@{OLD}")
    assert (output(site.call("greet")), output(site.call(f"greet@{NEW}"))) == ("old", "new")
    succeeds(site, "rollout", "rollback", "greet")
    assert output(site.call("greet")) == "new"


def test_only_the_admin_sees_or_changes_rollouts(site: Site) -> None:
    release(site)
    site.env["SKILLCELL_TOKEN"] = "caller-" + "0" * 32
    caller = {"Authorization": f"Bearer {site.env['SKILLCELL_TOKEN']}"}
    with site.serve() as daemon:
        start(daemon, canary=10)
        url = f"{daemon.url}/v1/rollouts"
        assert fetch("GET", url, None, caller)[0] == 403
        for path in ("", "/greet/promote", "/greet/rollback"):
            assert fetch("POST", url + path, {"skill": f"greet@{NEW}", "canary": 100}, caller)[0] == 403
        assert (status(daemon)["state"], status(daemon)["percent"]) == ("running", 10)


def test_mistakes_are_refused(site: Site, daemon: Daemon) -> None:
    write_skill(site.skills / "lone", name="lone")
    for arguments in (
        ("start", f"greet@{NEW}"),
        ("start", f"greet@{NEW}", "--canary", "101"),
        ("start", f"greet@{NEW}", "--canary", "10", "--shadow"),
        ("start", "greet@9.0.0", "--canary", "10"),
        ("start", "lone@1.0.0", "--canary", "10"),
        ("promote", "absent"),
        ("rollback", "absent"),
    ):
        fails(site, "rollout", *arguments)
    admin = {"Authorization": f"Bearer {daemon.token}"}
    for how, expected in (
        ({}, 400),
        ({"canary": 101}, 400),
        ({"canary": 10, "shadow": True}, 400),
        ({"canary": 10, "skill": "absent@1.0.0"}, 404),
    ):
        body = {"skill": f"greet@{NEW}"} | how
        assert fetch("POST", f"{daemon.url}/v1/rollouts", body, admin)[0] == expected, how
    assert daemon.request("GET", "/v1/rollouts") == {"rollouts": []}
