"""Several daemons on one PostgreSQL database."""

import copy
import json
import signal
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

import pytest
import trustme

from consul_agent import Consul, consul_agent
from ledger_server import Ledger, json_server
from nginx_proxy import nginx_proxy
from postgres_server import Postgres, postgres_server
from support import (
    LOOPBACK,
    PATIENCE_SECONDS,
    Daemon,
    Json,
    Site,
    closed_port,
    error,
    fetch,
    output,
    wait_for,
)

ASYNC = {"Prefer": "respond-async"}
STEPS = ("reserve", "charge")
# Longer than a replica's lease.
TAKEOVER_SECONDS = 6


class Fleet:
    """Replicas and commands that share a config and a database, but no home."""

    def __init__(self, site: Site, postgres: Postgres, stack: ExitStack) -> None:
        self.site, self.stack = site, stack
        self.database = postgres.create()
        stack.callback(postgres.sql, f"DROP DATABASE {self.database} WITH (FORCE)")
        self.ledger = Ledger()
        self.ledger_url = stack.enter_context(json_server(self.ledger.answer))
        self.flags = ("--config", str(site.home / "config.yaml"))
        site.env |= {"SKILLCELL_TOKEN": uuid.uuid4().hex, "DATABASE_URL": postgres.url(self.database)}
        site.configure(
            database={"env": "DATABASE_URL"},
            network={"allow": [self.ledger_url.removeprefix("http://")]},
            approvals=dict.fromkeys((*STEPS, "place_order"), "allow"),
        )
        patient = {"timeout_ms": PATIENCE_SECONDS * 1000}
        for name in (*STEPS, "refund"):
            self.add_write(name, constraints=patient)
        given = {"order": "{{ input.order }}"}
        steps = [
            {"id": "reserve", "skill": "reserve", "input": given},
            {"id": "charge", "skill": "charge", "input": given, "uses": "reserve"},
        ]
        site.add_skill("place_order", {"type": "workflow", "steps": steps}, constraints=patient)
        self.add_read("echo", "1.0.0")

    def add_write(self, name: str, **fields: Any) -> None:
        self.site.add_skill(name, {"type": "http", "endpoint": f"{self.ledger_url}/{name}"}, **fields)

    def add_read(self, name: str, version: str) -> None:
        """A skill that needs no compiling, as its one step is always skipped."""
        step = {"id": "never", "skill": "look_up", "when": "input.never is true"}
        self.site.add_skill("look_up", {"type": "http", "method": "GET", "endpoint": self.ledger_url})
        self.site.add_skill(
            name, {"type": "workflow", "steps": [step], "output": {"ok": True}}, version=version
        )
        (self.site.skills / f"{name}.yaml").rename(self.site.skills / f"{name}-{version}.yaml")

    def machine(self) -> Site:
        machine = copy.copy(self.site)
        machine.env = self.site.env | {
            "SKILLCELL_HOME": str(self.site.folder / f"home-{uuid.uuid4().hex[:8]}")
        }
        return machine

    def start(self, count: int) -> list[Daemon]:
        """Starts them all at once."""
        with ThreadPoolExecutor(count) as pool:
            starting = [self.machine().serve(*self.flags) for _ in range(count)]
            return list(pool.map(self.stack.enter_context, starting))

    def kill(self, replica: Daemon) -> None:
        replica.process.kill()
        self.stack.enter_context(closed_port(urlsplit(replica.url).port or 0))

    def command(self, *arguments: str) -> Any:
        return self.machine().json(*arguments, *self.flags, "--no-standard-skills")

    def wait_for_writes(self, in_flight: int) -> None:
        wait_for(lambda: self.ledger.unanswered >= in_flight, f"{in_flight} writes in flight")


@pytest.fixture(scope="module")
def postgres() -> Iterator[Postgres]:
    with postgres_server() as server:
        yield server


@pytest.fixture
def fleet(site: Site, postgres: Postgres, stack: ExitStack) -> Fleet:
    return Fleet(site, postgres, stack)


def ended(daemon: Daemon, path: str) -> Json:
    """The result of a job or a run, once it has one."""

    def result() -> Json | None:
        found = daemon.request("GET", path)
        return None if found["status"] == "pending" else found

    return wait_for(result, f"the end of {path}")


def job_result(daemon: Daemon, pending: Json) -> Json:
    return ended(daemon, f"/v1/jobs/{pending['job_id']}")


def probe(daemon: Daemon, path: str = "/readyz") -> int:
    return fetch("GET", daemon.url + path)[0]


def test_no_job_is_lost_and_no_write_is_repeated(
    fleet: Fleet, postgres: Postgres, capsys: pytest.CaptureFixture[str]
) -> None:
    orders, ledger = range(2000), fleet.ledger
    replicas = fleet.start(3)
    url = fleet.stack.enter_context(nginx_proxy(fleet.site.folder, [replica.url for replica in replicas]))
    proxy = Daemon(replicas[1].process, url, replicas[1].token)
    jobs: dict[int, Json] = {}
    refusals: list[int] = []

    def submit(order: int) -> None:
        """Sends an order, always with the same key, until it is accepted."""
        headers = ASYNC | {"Authorization": f"Bearer {proxy.token}", "Idempotency-Key": f"order-{order}"}

        def accepted() -> Json | None:
            status, text = fetch(
                "POST", f"{url}/v1/skills/place_order/call", {"input": {"order": order}}, headers
            )
            if status in (502, 503):
                refusals.append(status)
                time.sleep(0.2)
                return None
            assert status in (200, 202, 409), text
            return json.loads(text)

        jobs[order] = wait_for(accepted, f"order {order} to be accepted")

    began = time.monotonic()
    clients = ThreadPoolExecutor(8)
    fleet.stack.callback(clients.shutdown, cancel_futures=True)
    submitted = clients.map(submit, orders)
    wait_for(lambda: len(jobs) >= 500, "a quarter of the orders")
    with ledger.stalled():
        fleet.wait_for_writes(30)
        fleet.kill(replicas[0])
    wait_for(lambda: len(jobs) >= 1200, "most of the orders")
    with ExitStack() as outage:
        with ledger.stalled():
            fleet.wait_for_writes(30)
            outage.enter_context(postgres.away())
        time.sleep(2)
    list(submitted)
    results = list(clients.map(lambda order: job_result(proxy, jobs[order]), orders))

    outcomes = Counter(result.get("error", {}).get("code", "success") for result in results)
    repeated = [write for write, count in ledger.writes.items() if count > 1]
    with capsys.disabled():
        print(
            f"\n{len(jobs)} workflows in {time.monotonic() - began:.0f} s: {dict(outcomes)}; "
            f"{ledger.writes.total()} writes, {len(repeated)} repeated; refusals: {dict(Counter(refusals))}"
        )
    assert not repeated
    assert len({job["job_id"] for job in jobs.values()}) == len(orders)
    assert postgres.sql("SELECT count(*) FROM jobs", fleet.database) == str(len(orders))
    assert 503 in refusals
    in_doubt = [order for order in orders if results[order]["status"] != "success"]
    assert in_doubt
    for order in in_doubt:
        step = error(results[order], "SYS_OUTCOME_UNKNOWN")["details"]["step"]
        # What an operator does: look at the ledger, and say what happened.
        finding = {"assume": {"order": order}} if ledger.writes[step, order] else {"rerun": True}
        proxy.request("POST", f"/v1/jobs/{jobs[order]['job_id']}/resume", finding)
        output(job_result(proxy, jobs[order]))
    assert ledger.writes == {(step, order): 1 for step in STEPS for order in orders}


def test_an_approval_is_given_anywhere_and_used_once(fleet: Fleet) -> None:
    first, *others = fleet.start(3)
    raced, by_command, denied = (first.call("refund", {"order": order}) for order in range(3))
    assert raced["waiting_for"] == "approval"
    assert others[0].call("refund", {"order": 0})["job_id"] == raced["job_id"]
    fleet.kill(first)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda other: other.request("POST", f"/v1/jobs/{raced['job_id']}/approve"), others * 4))
    assert output(job_result(others[0], raced)) == {"order": 0}
    assert output(fleet.command("approve", by_command["job_id"])) == {"order": 1}
    others[0].request("POST", f"/v1/jobs/{denied['job_id']}/deny")
    error(others[1].request("POST", f"/v1/jobs/{denied['job_id']}/approve"), "SKILL_APPROVAL_DENIED")
    assert fleet.ledger.writes == {("refund", 0): 1, ("refund", 1): 1}


def test_racing_requests_for_one_approval_make_one_job(fleet: Fleet) -> None:
    replicas = fleet.start(2)
    with ThreadPoolExecutor(8) as pool:
        for order in range(20):
            calls = [pool.submit(replica.call, "refund", {"order": order}) for replica in replicas * 4]
            assert len({call.result()["job_id"] for call in calls}) == 1


def test_an_idempotency_key_holds_across_replicas(fleet: Fleet) -> None:
    replicas = fleet.start(2)
    with ThreadPoolExecutor(8) as pool:
        for order in range(10):
            key = {"Idempotency-Key": f"order-{order}"}
            calls = [pool.submit(replica.call, "charge", {"order": order}, **key) for replica in replicas * 4]
            assert [output(call.result()) for call in calls] == [{"order": order}] * 8
    error(replicas[1].call("charge", {"order": 99}, **key), "SKILL_INVALID_INPUT")
    assert fleet.ledger.writes == {("charge", order): 1 for order in range(10)}


def test_a_lock_holds_across_replicas_until_its_holder_dies(fleet: Fleet) -> None:
    fleet.add_write("charge", side_effects={"writes": True, "lock": "{{ input.account }}"})
    holder, other = fleet.start(2)
    with fleet.ledger.stalled():
        held = holder.call("charge", {"order": 1, "account": "a"}, **ASYNC)
        fleet.wait_for_writes(1)
        behind = other.call("charge", {"order": 2, "account": "a"}, **ASYNC)
        other.call("charge", {"order": 3, "account": "b"}, **ASYNC)
        fleet.wait_for_writes(2)
        time.sleep(0.5)
        assert ("charge", 2) not in fleet.ledger.writes
        fleet.kill(holder)
    output(job_result(other, behind))
    error(job_result(other, held), "SYS_OUTCOME_UNKNOWN")
    assert set(fleet.ledger.writes.values()) == {1}


def test_a_replica_that_was_taken_for_dead_makes_no_further_write(fleet: Fleet) -> None:
    frozen, other = fleet.start(2)
    with fleet.ledger.stalled():
        job = frozen.call("place_order", {"order": 1}, **ASYNC)
        fleet.wait_for_writes(1)
        frozen.process.popen.send_signal(signal.SIGSTOP)
    error(job_result(other, job), "SYS_OUTCOME_UNKNOWN")
    other.request("POST", f"/v1/jobs/{job['job_id']}/resume", {"assume": {"order": 1}})
    output(job_result(other, job))
    frozen.process.popen.send_signal(signal.SIGCONT)
    output(frozen.call("place_order", {"order": 2}))
    output(job_result(frozen, job))
    assert fleet.ledger.writes == {(step, order): 1 for step in STEPS for order in (1, 2)}


def test_a_job_is_cancelled_from_another_replica(fleet: Fleet) -> None:
    first, second = fleet.start(2)
    with fleet.ledger.stalled():
        job = first.call("charge", {"order": 1}, **ASYNC)
        fleet.wait_for_writes(1)
        second.request("POST", f"/v1/jobs/{job['job_id']}/cancel")
        error(job_result(second, job), "SKILL_CANCELLED")


def test_a_trace_is_read_anywhere(fleet: Fleet) -> None:
    first, second = fleet.start(2)
    # PostgreSQL's text can't hold a NUL.
    trace = first.call("place_order", {"order": 1, "note": "a\0b"})["trace_id"]

    def skills() -> set[str]:
        spans = second.request("GET", f"/v1/traces/{trace}").get("spans", [])
        return {span["skill_name"] for span in spans}

    wait_for(lambda: skills() >= {"place_order", *STEPS}, "the spans")
    assert trace in json.dumps(fleet.command("trace", "list"))


def test_a_rollout_reaches_every_replica(fleet: Fleet) -> None:
    fleet.add_read("echo", "1.1.0")
    replicas = fleet.start(2)

    def wait_for_versions(*versions: str) -> None:
        for replica in replicas:
            wait_for(
                lambda replica=replica: {replica.call("echo")["version"] for _ in range(30)} == set(versions),
                f"versions {versions}",
            )

    fleet.command("rollout", "start", "echo@1.1.0", "--canary", "50")
    wait_for_versions("1.0.0", "1.1.0")
    assert all("1.1.0" in json.dumps(replica.request("GET", "/v1/rollouts")) for replica in replicas)
    fleet.command("rollout", "rollback", "echo")
    wait_for_versions("1.0.0")
    fleet.command("rollout", "start", "echo@1.1.0", "--canary", "50")
    fleet.command("rollout", "promote", "echo")
    wait_for_versions("1.1.0")


def test_an_agent_run_goes_on_elsewhere_and_only_once(fleet: Fleet) -> None:
    turns: list[Json] = []

    def model(_: str, request: Json) -> Json:
        turns.append(request)
        function = {"name": "refund", "arguments": json.dumps({"order": 7})}
        call = {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
        said = {"content": "Refunded."} if request["messages"][-1]["role"] == "tool" else call
        return {"choices": [{"message": {"role": "assistant"} | said, "finish_reason": "stop"}]}

    fleet.site.configure(
        model={"base_url": fleet.stack.enter_context(json_server(model)), "name": "scripted"}
    )
    first, second, third = fleet.start(3)
    run = first.request("POST", "/v1/runs", {"request": "Refund order 7."})
    assert run["status"] == "pending", run
    fleet.kill(first)
    second.request("POST", f"/v1/jobs/{run['job_id']}/approve")
    result = ended(third, f"/v1/runs/{run['run_id']}")
    assert result["status"] == "success", result
    assert "Refunded." in json.dumps(result)
    assert (len(turns), fleet.ledger.writes) == (2, {("refund", 7): 1})


def test_an_outage_refuses_writes_and_loses_nothing(fleet: Fleet, postgres: Postgres) -> None:
    replicas = fleet.start(2)
    with ExitStack() as outage:
        with fleet.ledger.stalled():
            jobs = [replica.call("place_order", {"order": n}, **ASYNC) for n, replica in enumerate(replicas)]
            fleet.wait_for_writes(2)
            outage.enter_context(postgres.away())
        for replica in replicas:
            assert (probe(replica), probe(replica, "/healthz")) == (503, 200)
            error(replica.call("charge", {"order": 9}), "SYS_OVERLOADED")
            output(replica.call("echo"))
        # Both leases lapse, yet neither replica may take the other for dead afterwards.
        time.sleep(TAKEOVER_SECONDS)
        assert fleet.ledger.writes == {("reserve", 0): 1, ("reserve", 1): 1}
    for order, replica in enumerate(replicas):
        wait_for(lambda replica=replica: probe(replica) == 200, "readiness")
        output(job_result(replica, jobs[order]))
        output(replica.call("place_order", {"order": order + 2}))
    assert fleet.ledger.writes == {(step, order): 1 for step in STEPS for order in range(4)}
    assert all(postgres.password not in replica.process.log.read_text() for replica in replicas)


def test_a_job_is_not_stranded_when_the_answer_to_its_commit_is_lost(
    fleet: Fleet, postgres: Postgres
) -> None:
    [replica] = fleet.start(1)
    output(replica.call("place_order", {"order": 1}))
    key = {"Idempotency-Key": "order-2"} | ASYNC
    with ThreadPoolExecutor(1) as pool, postgres.losing_the_answer_to("INSERT INTO jobs"):
        pool.submit(replica.call, "place_order", {"order": 2}, **key)
    wait_for(lambda: probe(replica) == 200, "readiness")
    output(job_result(replica, replica.call("place_order", {"order": 2}, **key)))
    assert fleet.ledger.writes == {(step, order): 1 for step in STEPS for order in (1, 2)}


def test_a_job_is_not_stranded_when_the_answer_to_its_claim_is_lost(fleet: Fleet, postgres: Postgres) -> None:
    [replica] = fleet.start(1)
    job = replica.call("refund", {"order": 1})
    with postgres.losing_the_answer_to("UPDATE jobs SET state = 'running'"):
        postgres.sql("SET synchronous_commit = local; UPDATE jobs SET state = 'queued'", fleet.database)
    wait_for(lambda: probe(replica) == 200, "readiness")
    output(job_result(replica, job))
    assert fleet.ledger.writes == {("refund", 1): 1}


def test_a_claim_that_failed_does_not_requeue_a_later_one(fleet: Fleet, postgres: Postgres) -> None:
    [replica] = fleet.start(1)
    job = replica.call("refund", {"order": 1})
    postgres.delay(fleet.database, "UPDATE OF runner ON jobs", PATIENCE_SECONDS)
    with fleet.ledger.stalled():
        replica.request("POST", f"/v1/jobs/{job['job_id']}/approve", Prefer="respond-async")
        postgres.wait_for_delay()
        postgres.stop()
        postgres.start()
        wait_for(
            lambda: replica.request("GET", f"/v1/jobs/{job['job_id']}") and fleet.ledger.writes, "the write"
        )
        # Whatever the replica tries again, it has tried by then.
        time.sleep(2)
    output(job_result(replica, job))
    assert fleet.ledger.writes == {("refund", 1): 1}


def test_a_step_that_commits_after_the_takeover_does_not_strand_its_job(
    fleet: Fleet, postgres: Postgres
) -> None:
    dying, other = fleet.start(2)
    postgres.delay(fleet.database, "INSERT ON steps", TAKEOVER_SECONDS + 1)
    job = dying.call("place_order", {"order": 1}, **ASYNC)
    postgres.wait_for_delay()
    fleet.kill(dying)
    error(job_result(other, job), "SYS_OUTCOME_UNKNOWN")


def test_a_database_that_takes_no_writes_fails_readiness(fleet: Fleet, postgres: Postgres) -> None:
    """After a failover, the URL may lead to a standby."""
    [replica] = fleet.start(1)
    postgres.sql(f"ALTER DATABASE {fleet.database} SET default_transaction_read_only = on")
    postgres.stop()
    postgres.start()
    wait_for(lambda: "read-only" in replica.call("charge", {"order": 1})["error"]["message"], "a refusal")
    # Each connection that the restart broke fails one probe by itself.
    wait_for(lambda: {probe(replica) for _ in range(20)} == {503}, "readiness to fail")


def test_a_call_that_times_out_while_taking_a_lock_leaves_it_free(fleet: Fleet, postgres: Postgres) -> None:
    locked = {"writes": True, "lock": "the account"}
    fleet.add_write("reserve", side_effects=locked, constraints={"timeout_ms": 300})
    fleet.add_write("charge", side_effects=locked, constraints={"timeout_ms": 5000})
    [replica] = fleet.start(1)
    postgres.delay(fleet.database, "INSERT ON locks", 1)
    error(replica.call("reserve", {"order": 1}), "SKILL_TIMEOUT")
    output(replica.call("charge", {"order": 1}))


def test_a_command_just_after_an_outage_takes_no_replica_for_dead(fleet: Fleet, postgres: Postgres) -> None:
    [replica] = fleet.start(1)
    with fleet.ledger.stalled():
        job = replica.call("place_order", {"order": 1}, **ASYNC)
        fleet.wait_for_writes(1)
        with postgres.away():
            time.sleep(TAKEOVER_SECONDS)
            # So that the command is the first to reach the database.
            replica.process.popen.send_signal(signal.SIGSTOP)
        fleet.command("jobs")
        replica.process.popen.send_signal(signal.SIGCONT)
        time.sleep(1.5)
    output(job_result(replica, job))


def test_a_job_is_left_to_a_replica_that_has_its_skill(fleet: Fleet) -> None:
    """In a rolling update, the old replicas lack the new skills."""
    [old] = fleet.start(1)
    fleet.add_write("gift")
    manifest = (fleet.site.skills / "gift.yaml").rename(fleet.site.folder / "gift.yaml")
    machine = fleet.machine()
    machine.json("add", manifest, "--yes", *fleet.flags)
    new = fleet.stack.enter_context(machine.serve(*fleet.flags))
    job = new.call("gift", {"order": 1})
    old.request("POST", f"/v1/jobs/{job['job_id']}/approve")
    output(job_result(new, job))


def test_replicas_that_start_at_once_migrate_once(fleet: Fleet) -> None:
    for order, replica in enumerate(fleet.start(4)):
        assert probe(replica) == 200
        output(replica.call("charge", {"order": order}))
    assert not list(fleet.site.folder.glob("*/skillcell.db"))


def test_the_url_can_be_in_the_config_or_a_file(fleet: Fleet) -> None:
    job = fleet.command("call", "refund")["job_id"]
    url = fleet.site.env.pop("DATABASE_URL")
    (fleet.site.home / "url").write_text(url + "\n")
    for database in (url, {"file": "url"}):
        fleet.site.configure(database=database)
        assert job in json.dumps(fleet.command("jobs"))


@pytest.mark.parametrize(("sslmode", "encrypted"), [("disable", "f"), ("prefer", "t"), ("require", "t")])
def test_sslmode_decides_on_tls(fleet: Fleet, postgres: Postgres, sslmode: str, encrypted: str) -> None:
    fleet.site.env["DATABASE_URL"] = postgres.url(fleet.database, sslmode)
    fleet.site.trust(postgres.authority)
    [replica] = fleet.start(1)
    output(replica.call("charge", {"order": 1}))
    connections = f"pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = '{fleet.database}'"
    assert postgres.sql(f"SELECT DISTINCT ssl FROM {connections}") == encrypted


def refusal(fleet: Fleet, url: str) -> str:
    """What a command prints when it can't use this database."""
    fleet.site.env["DATABASE_URL"] = url
    done = fleet.machine().run("jobs", *fleet.flags)
    assert done.returncode in (1, 2), done
    return done.stdout + done.stderr


def test_require_checks_the_authority_and_the_name(fleet: Fleet, postgres: Postgres) -> None:
    url = postgres.url(fleet.database, "require")
    fleet.site.trust(trustme.CA())
    assert "certificate" in refusal(fleet, url)
    fleet.site.trust(postgres.authority)
    misnamed = url.replace(LOOPBACK, "localhost") + f"&hostaddr={LOOPBACK}"
    assert "certificate" in refusal(fleet, misnamed)


def test_require_refuses_a_server_without_tls(fleet: Fleet, postgres: Postgres) -> None:
    postgres.stop()
    postgres.start(tls=False)
    fleet.stack.callback(postgres.start)
    fleet.stack.callback(postgres.stop)
    assert "TLS" in refusal(fleet, postgres.url(fleet.database, "require"))


def test_the_password_is_never_printed(fleet: Fleet, postgres: Postgres) -> None:
    url = postgres.url(fleet.database)
    dead = fleet.stack.enter_context(closed_port())
    fleet.site.env["SKILLCELL_LOG"] = "trace"
    printed = []
    for given in (
        url,
        url.replace("@", "-wrong@"),
        url.replace(f":{postgres.port}/", f":{dead}/"),
        url.replace(f":{postgres.port}/", ":port/"),
        url.replace("postgres://", "mysql://"),
        url.replace("disable", "sometimes"),
    ):
        fleet.site.env["DATABASE_URL"] = given
        for database in (given, {"env": "DATABASE_URL"}):
            fleet.site.configure(database=database)
            printed += [fleet.machine().run(command, *fleet.flags) for command in ("jobs", "doctor")]
    # An error's excerpt of the config shows the lines around it.
    fleet.site.config = {"database": url}
    fleet.site.configure(misspelt=True)
    printed.append(fleet.machine().run("jobs", *fleet.flags))
    fleet.site.config = {}
    fleet.site.configure(database=url)
    [replica] = fleet.start(1)
    texts = [done.stdout + done.stderr for done in printed] + [replica.process.log.read_text()]
    assert [line for text in texts for line in text.splitlines() if postgres.password in line] == []


def instances(consul: Consul, name: str) -> list[Json]:
    status, text = fetch(
        "GET", f"{consul.url}/v1/health/service/{name}", None, {"X-Consul-Token": consul.token}
    )
    assert status == 200, text
    return json.loads(text)


def test_replicas_register_in_consul(fleet: Fleet, postgres: Postgres) -> None:
    consul = fleet.stack.enter_context(consul_agent(fleet.site.folder, private=True))
    fleet.site.env["CONSUL_TOKEN"] = consul.token
    settings = {"url": consul.url, "name": "skills", "tags": ["eu"], "token_env": "CONSUL_TOKEN"}
    fleet.site.configure(server={"consul": settings})
    leaving, staying = fleet.start(2)

    def wait_for_health(expected: dict[str, str]) -> None:
        def health() -> dict[str, str]:
            return {
                f"http://{found['Service']['Address']}:{found['Service']['Port']}": check["Status"]
                for found in instances(consul, "skills")
                for check in found["Checks"]
                if check["ServiceID"] and found["Service"]["Tags"] == ["eu"]
            }

        wait_for(lambda: health() == expected, f"{expected} in Consul")

    wait_for_health({leaving.url: "passing", staying.url: "passing"})
    leaving.process.popen.terminate()
    assert leaving.process.popen.wait(PATIENCE_SECONDS) == 0
    wait_for_health({staying.url: "passing"})
    with postgres.away():
        wait_for_health({staying.url: "critical"})
    assert consul.token not in staying.process.log.read_text()


def test_a_replica_serves_while_consul_is_away(fleet: Fleet, dead_url: str) -> None:
    fleet.site.configure(server={"consul": {"url": dead_url}})
    [replica] = fleet.start(1)
    replica.process.wait_for_log("Consul")
    output(replica.call("charge", {"order": 1}))
