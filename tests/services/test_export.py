"""What leaves Skillcell: spans for ClickHouse and for an OTLP collector, and metrics for the alert rules."""

import json
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest
import yaml
from chdb.session import Session
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from support import GUESTS, LOOPBACK, Json, Site, error, fetch, output, wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
ALERTS = DEPLOY / "alerts.yaml"
AWKWARD = "'\"\\N \\u0041\t\r\n\x00\x1b\x7f\x85\u2028 é 𝄞 {}"
PRIVATE = "private-words"
PROBE = {"type": "wasm", "file": "probe.wasm"}


class Handler(BaseHTTPRequestHandler):
    server: "Peer"

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/traces":
            self.server.exports.append((self.headers["x-key"], ExportTraceServiceRequest.FromString(sent)))
            kind, body = "application/x-protobuf", b""
        else:
            call = {"id": "1", "function": {"name": "probe", "arguments": json.dumps(echo(PRIVATE))}}
            has_called = json.loads(sent)["messages"][-1]["role"] == "tool"
            message = {"content": PRIVATE} if has_called else {"tool_calls": [call]}
            reply = {
                "choices": [{"message": message}],
                "usage": {"prompt_tokens": 11, "completion_tokens": 7},
            }
            kind, body = "application/json", json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class Peer(ThreadingHTTPServer):
    """An OTLP/HTTP receiver, and a model that calls `probe` once and then answers."""

    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}"
        self.exports: list[tuple[str | None, ExportTraceServiceRequest]] = []

    def spans(self) -> dict[str, Span]:
        scopes = [
            scope for _, sent in self.exports for group in sent.resource_spans for scope in group.scope_spans
        ]
        spans = [span for scope in scopes for span in scope.spans]
        by_id = {span.span_id.hex(): span for span in spans}
        assert len(by_id) == len(spans), "a span was sent twice"
        return by_id


@pytest.fixture
def peer() -> Iterator[Peer]:
    with Peer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def site(site: Site, peer: Peer) -> Site:
    """Has `probe`, a writing workflow whose second step is denied a file, and a model."""
    site.env = {name: value for name, value in site.env.items() if not name.startswith("OTEL_")}
    (site.skills / "probe.wasm").write_bytes((GUESTS / "probe.wasm").read_bytes())
    site.add_skill("probe", PROBE, triggers=["probe"])
    site.add_skill("writer", PROBE, side_effects=["write"])
    steps = [
        {"id": "first", "skill": "writer", "input": echo(PRIVATE)},
        {
            "id": "second",
            "skill": "probe",
            "uses": "first",
            "input": {"op": "read", "path": "{{ input.path }}"},
        },
    ]
    site.add_skill("flow", {"type": "workflow", "steps": steps})
    site.configure(approvals={"flow": "allow"}, model={"base_url": f"{peer.url}/v1", "name": "scripted"})
    return site


def echo(value: Any) -> Json:
    return {"op": "echo", "value": value}


def export(site: Site) -> str:
    done = site.run("trace", "export")
    assert done.returncode == 0, done.stderr
    return done.stdout


def parse(lines: str) -> list[Json]:
    return [json.loads(line) for line in lines.split("\n") if line]


def attributes(holder: Any) -> Json:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


class Table:
    """The table that we ship, in a ClickHouse of its own."""

    def __init__(self, session: Session, folder: Path) -> None:
        self.session, self.file = session, folder / "spans.jsonl"
        session.query((DEPLOY / "clickhouse.sql").read_text())

    def load(self, lines: str) -> None:
        self.file.write_text(lines)
        self.session.query(f"INSERT INTO skillcell_spans FROM INFILE '{self.file}' FORMAT JSONEachRow")

    def select(self, columns: str) -> list[Json]:
        query = f"SELECT {columns} FROM skillcell_spans FINAL ORDER BY started_at DESC"
        return parse(self.session.query(query, "JSONEachRow").bytes().decode())


@pytest.fixture
def table(stack: ExitStack, tmp_path: Path) -> Table:
    return Table(stack.enter_context(closing(Session(str(tmp_path / "clickhouse")))), tmp_path)


def test_clickhouse_keeps_every_field_of_an_export(site: Site, table: Table) -> None:
    assert site.json("run", "probe it")["status"] == "success"
    with site.serve() as daemon:
        path = "/" + AWKWARD.replace("\x00", "")
        error(daemon.call("flow", {"path": path}, {AWKWARD: AWKWARD}), "SKILL_PERMISSION_DENIED")
        error(daemon.call("probe", {"op": AWKWARD}), "SKILL_INVALID_INPUT")
        error(daemon.call("%00%0A%22"), "SKILL_NOT_FOUND")
        assert daemon.call("writer")["status"] == "pending"
    lines = export(site)
    table.load(lines)

    spans = parse(lines)
    assert len(spans) == 10 and PRIVATE not in lines
    assert {span["kind"] for span in spans} == {"call", "run", "model"}
    assert any(span["denied"] for span in spans)
    # An export has no details, and a ClickHouse map can't be null.
    assert [span.pop("details", None) for span in spans] == [None] * len(spans)
    assert table.select("*") == [span | {"context_tags": span["context_tags"] or {}} for span in spans]
    assert all(
        abs(row["at"] - time.time()) < 600 for row in table.select("toUnixTimestamp(started_at) AS at")
    )


def test_overlapping_exports_leave_each_span_once_in_its_last_state(site: Site, table: Table) -> None:
    site.configure(approvals={"writer": "allow"})
    context = {"count": 7, "is_new": True, "roles": ["a"], "team": {"id": 1}}
    with site.serve() as daemon:
        job = daemon.call("writer", {"op": "sleep"}, context, Prefer="respond-async")["job_id"]
        early = wait_for(lambda: export(site), "the write's span")
        daemon.request("POST", f"/v1/jobs/{job}/cancel")
    late = export(site)
    assert [span["status"] for span in parse(early + late)] == ["running", "cancelled"]

    for lines in [early, late, late, early]:
        table.load(lines)
    [row] = table.select("status, context_tags")
    assert row["status"] == "cancelled"
    assert {key: json.loads(row["context_tags"][key]) for key in context} == context


def assert_received_what_is_stored(site: Site, peer: Peer) -> None:
    stored, received = parse(export(site)), peer.spans()
    assert received.keys() == {span["span_id"] for span in stored}
    for ours in stored:
        theirs = received[ours["span_id"]]
        assert theirs.trace_id.hex() == ours["trace_id"]
        assert (theirs.parent_span_id.hex() or None) == ours["parent_span_id"]
        assert theirs.start_time_unix_nano == ours["started_at_us"] * 1000
        assert (theirs.end_time_unix_nano - theirs.start_time_unix_nano) / 1e6 == pytest.approx(
            ours["duration_ms"]
        )
        assert (theirs.status.code == Status.STATUS_CODE_ERROR) == (ours["error_code"] is not None)
        assert attributes(theirs).get("error.type") == ours["error_code"]
        assert attributes(theirs).get("skillcell.input_hash") == ours["input_hash"]
    assert not any(PRIVATE.encode() in sent.SerializeToString() for _, sent in peer.exports)


def test_a_run_reaches_the_collector_before_the_command_ends(site: Site, peer: Peer) -> None:
    site.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": peer.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-key=7"}
    assert site.json("run", f"probe {PRIVATE}")["answer"] == PRIVATE

    assert_received_what_is_stored(site, peer)
    key, sent = peer.exports[0]
    assert (key, attributes(sent.resource_spans[0].resource)["service.name"]) == ("7", "skillcell")
    named = {span.name: attributes(span) for span in peer.spans().values()}
    assert {
        name: {key: span[key] for key in span if key.startswith("gen_ai.")} for name, span in named.items()
    } == {
        "invoke_agent": {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.usage.input_tokens": 22,
            "gen_ai.usage.output_tokens": 14,
        },
        "chat scripted": {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai-compatible",
            "gen_ai.request.model": "scripted",
            "gen_ai.usage.input_tokens": 11,
            "gen_ai.usage.output_tokens": 7,
        },
        "execute_tool probe": {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "probe"},
    }


def test_a_daemon_sends_spans_as_it_goes_and_the_last_when_it_stops(site: Site, peer: Peer) -> None:
    site.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = peer.url
    trace, parent = "ab" * 16, "cd" * 8
    with site.serve() as daemon:
        failed = daemon.call("flow", {"path": "/no"}, traceparent=f"00-{trace}-{parent}-01")
        error(failed, "SKILL_PERMISSION_DENIED")
        wait_for(lambda: len(peer.spans()) == 3, "the workflow's spans")
        [root] = [span for span in peer.spans().values() if span.name == "execute_tool flow"]
        assert (root.trace_id.hex(), root.parent_span_id.hex()) == (trace, parent)
        output(daemon.call("probe", echo(PRIVATE)))

    assert len(peer.spans()) == 4
    assert_received_what_is_stored(site, peer)


@pytest.mark.parametrize("fault", ["refuses", "never answers"])
def test_a_dead_collector_holds_nothing_up_for_long(
    site: Site, stack: ExitStack, dead_url: str, fault: str
) -> None:
    output(site.call("probe", echo("compiled")))
    mute = stack.enter_context(socket.create_server((LOOPBACK, 0)))
    url = dead_url if fault == "refuses" else f"http://{LOOPBACK}:{mute.getsockname()[1]}"
    # An exporter that was waited for would take this long.
    site.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_TIMEOUT": "50000"}

    start = time.monotonic()
    with site.serve() as daemon:
        output(daemon.call("probe", echo(1)))
        assert len(daemon.request("GET", "/v1/traces")["spans"]) == 2
        daemon.process.popen.terminate()
        output(site.call("probe", echo(2)))
        assert daemon.process.popen.wait(15) == 0
    assert time.monotonic() - start < 15
    assert len(parse(export(site))) == 3


def promtool(*arguments: str | Path) -> None:
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_fires_on_the_first_event_and_on_later_ones_and_then_clears(tmp_path: Path) -> None:
    def case(series: str, values: str, firing: dict[int, str | None]) -> Json:
        """`values` has one sample a minute, and `firing` the only alert at some of the minutes."""
        checks = [
            {
                "expr": "count by (alertname) (ALERTS)",
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
            }
            for minute, alert in firing.items()
        ]
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}],
            "promql_expr_test": checks,
        }

    calls = 'skillcell_calls_total{{instance="a",skill="mail",code="{}"}}'.format
    counters = {
        "SkillcellCrashes": calls("SKILL_CRASHED"),
        "SkillcellOverloaded": calls("SYS_OVERLOADED"),
        "SkillcellCompensationFailed": calls("SKILL_COMPENSATION_FAILED"),
        "SkillcellOutcomeUnknown": calls("SYS_OUTCOME_UNKNOWN"),
        "SkillcellDenials": 'skillcell_denials_total{instance="a",skill="mail"}',
    }
    # The first event is at minute 20 and the second at 40. The daemon restarts at 60, and has a third at 63.
    values = "_x20 1x19 2x19 stale _x2 1x20"
    cases = [
        case(
            series,
            values,
            {19: None, 20: alert, 35: None, 40: alert, 55: None, 62: None, 63: alert, 80: None},
        )
        for alert, series in counters.items()
    ]
    cases += [case(calls(code), values, {20: None, 40: None}) for code in ["OK", "SKILL_INVALID_INPUT"]]
    paused = {0: None, 1: "SkillcellRolloutPaused", 2: None}
    cases.append(case('skillcell_rollout_paused{instance="a",skill="mail"}', "0 1 0", paused))
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    assert {rule["alert"] for rule in rules if "alert" in rule} == {*counters, paused[1]}

    (tmp_path / "cases.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "cases.yaml")


def test_the_rules_read_what_a_daemon_gives(site: Site) -> None:
    site.add_skill("writer", PROBE, side_effects={"writes": True, "compensate_on_failure": "probe"})
    with site.serve() as daemon:
        error(daemon.call("probe", {"op": "raise"}), "SKILL_CRASHED")
        error(daemon.call("flow", {"path": "/no"}), "SKILL_COMPENSATION_FAILED")
        _, metrics = fetch(
            "GET", f"{daemon.url}/metrics", headers={"Authorization": f"Bearer {daemon.token}"}
        )

    rules = ALERTS.read_text()
    # Only a daemon with a rollout has this one.
    names = set(re.findall(r"\bskillcell_\w+", rules)) - {"skillcell_rollout_paused"}
    assert names and names <= set(re.findall(r"^\w+", metrics, re.MULTILINE))
    for series in [
        'skillcell_calls_total{skill="probe",code="SKILL_CRASHED"}',
        'skillcell_calls_total{skill="flow",code="SKILL_COMPENSATION_FAILED"}',
        'skillcell_denials_total{skill="probe"}',
    ]:
        assert f"{series} 1\n" in metrics
    codes = (DEPLOY.parent / "docs/results.md").read_text()
    assert all(f"| `{code}` |" in codes for code in re.findall(r'code="(\w+)"', rules))
