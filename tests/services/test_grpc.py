"""The `grpc` type, against grpcio."""

import base64
import json
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import grpc
import pytest
import trustme

from grpc_server import GrpcServer, compile_protos
from support import GUESTS, LOOPBACK, Json, Site, closed_port, error, output, wait_for

Start = Callable[..., GrpcServer]

SECRET = "s3cret-0f-the-sh0p"
DEFAULT_ORDER = {
    "order_id": "",
    "total_cents": 0,
    "serial": 0,
    "weight_kg": 0,
    "is_gift": False,
    "signature": "",
    "state": "STATE_UNSPECIFIED",
    "items": [],
    "stock_by_depot": {},
}


def add(site: Site, method: str, name: str = "orders", keys: Json | None = None, **fields: Any) -> None:
    site.add_skill(name, {"type": "grpc", "service": "shop", "method": method} | (keys or {}), **fields)


@pytest.fixture
def shop(site: Site, start_grpc: Start) -> GrpcServer:
    shop = start_grpc()
    site.configure(services={"shop": shop.url})
    return shop


def test_a_call_sends_the_input_and_returns_the_reply(site: Site, shop: GrpcServer) -> None:
    add(site, "ListOrders")
    shop.answer = lambda reply, _: reply.orders.add(order_id="A1", total_cents=1999)
    assert output(site.call("orders", {"customer_id": "kim", "page_size": 2, "state": "OPEN"})) == {
        "orders": [DEFAULT_ORDER | {"order_id": "A1", "total_cents": 1999}],
        "next_page_token": "",
    }
    [call] = shop.calls
    assert call.method == "shop.v1.Orders.ListOrders"
    assert (call.request.customer_id, call.request.page_size, call.request.state) == ("kim", 2, 1)


def test_every_kind_of_field_comes_back_as_it_went(site: Site, shop: GrpcServer) -> None:
    add(site, "CheckOrder")
    order = {
        "order_id": "订单 1",
        "total_cents": -(2**63),
        "serial": 2**64 - 1,
        "weight_kg": 1.5,
        "is_gift": True,
        "signature": "AP8=",
        "state": "SHIPPED",
        "items": [{"sku": "tea", "unit_count": 2**32 - 1}],
        "stock_by_depot": {"north": 2**53 + 1},
        "note": "",
        "locker": 0,
        "replaces": DEFAULT_ORDER | {"order_id": "A0"},
        "placed_at": "2027-03-01T09:00:00Z",
        "hold_for": "1.500s",
        "extra": {"wrap": True, "cards": [1, "two", None]},
        "discount_cents": 250,
    }
    assert output(site.call("orders", order)) == order
    sent = shop.calls[0].request
    assert (sent.serial, sent.signature, sent.WhichOneof("delivery")) == (2**64 - 1, b"\x00\xff", "locker")
    assert (sent.placed_at.seconds, sent.hold_for.nanos) == (1803891600, 500_000_000)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"orderId": "A1"}, {"order_id": "A1"}),
        ({"total_cents": str(2**63 - 1)}, {"total_cents": 2**63 - 1}),
        ({"state": 2}, {"state": "SHIPPED"}),
        ({"weight_kg": "NaN"}, {"weight_kg": "NaN"}),
        ({"note": None}, {}),
    ],
    ids=["camel case", "integer as text", "enum by number", "not a number", "null"],
)
def test_the_other_spellings_of_the_json_mapping_are_read(
    site: Site, shop: GrpcServer, given: Json, expected: Json
) -> None:
    add(site, "CheckOrder")
    assert output(site.call("orders", given)) == DEFAULT_ORDER | expected


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"order_idd": "A1"}, "order_idd"),
        ({"total_cents": "lots"}, "total_cents"),
        ({"state": "LOST"}, "state"),
        ({"items": [{"unit_count": -1}]}, "unit_count"),
        ({"street": "High Street", "locker": 4}, "delivery"),
    ],
    ids=["unknown field", "wrong type", "unknown enum value", "out of range", "two of a oneof"],
)
def test_bad_input_is_refused_before_it_is_sent(
    site: Site, shop: GrpcServer, given: Json, named: str
) -> None:
    add(site, "CheckOrder")
    assert named in error(site.call("orders", given), "SKILL_INVALID_INPUT")["message"]
    assert shop.calls == []


def test_show_derives_the_input_schema(site: Site, shop: GrpcServer) -> None:
    add(site, "ListOrders")
    shown = site.json("show", "orders")
    assert shown["type"] == "grpc"
    fields = shown["input_schema"]["properties"]
    assert list(fields) == ["customer_id", "page_size", "state", "tags", "after_id"]
    assert "string" in fields["customer_id"]["type"]
    assert "integer" in fields["page_size"]["type"]
    assert "integer" in fields["after_id"]["type"]
    assert {"OPEN", "SHIPPED"} <= set(fields["state"]["anyOf"][0]["enum"])
    assert "string" in fields["tags"]["items"]["type"]


def test_the_manifests_schema_wins_and_can_inject_a_field(site: Site, shop: GrpcServer) -> None:
    fields = {"customer_id": {"type": "string", "injected": True}, "page_size": {"default": 20}}
    add(site, "ListOrders", input_schema={"type": "object", "properties": fields})
    output(site.call("orders", {"customer_id": "lee"}, "--context", "customer_id=kim"))
    assert (shop.calls[0].request.customer_id, shop.calls[0].request.page_size) == ("kim", 20)


def test_a_large_message_passes_unless_it_is_over_the_quota(site: Site, shop: GrpcServer) -> None:
    add(site, "ListOrders")
    add(site, "ListOrders", "small", constraints={"quota": {"output_kb": 64}})
    # gRPC libraries stop at 4 MiB unless told otherwise.
    shop.answer = lambda reply, _: setattr(reply, "next_page_token", "x" * 5_000_000)
    assert len(output(site.call("orders"))["next_page_token"]) == 5_000_000
    error(site.call("small"), "SKILL_OUTPUT_LIMIT")


@pytest.mark.parametrize("versions", [["v1"], ["v1alpha"], ["v1", "v1alpha"]], ids="+".join)
def test_reflection_prefers_v1(site: Site, start_grpc: Start, versions: list[str]) -> None:
    shop = start_grpc(reflection=versions)
    site.configure(services={"shop": shop.url})
    add(site, "CheckOrder")
    assert output(site.call("orders", {"items": [{"sku": "tea"}]}))["items"][0]["sku"] == "tea"
    assert set(shop.reflections) == {versions[0]}


def test_a_daemon_does_not_reflect_for_each_call(site: Site, shop: GrpcServer) -> None:
    add(site, "CheckOrder")
    with site.serve() as daemon:
        output(daemon.call("orders"))
        streams = len(shop.reflections)
        for _ in range(3):
            output(daemon.call("orders"))
    assert len(shop.reflections) == streams


def test_a_descriptor_file_stands_in_for_reflection(site: Site, start_grpc: Start, descriptors: Path) -> None:
    shop = start_grpc(reflection=[])
    site.configure(services={"shop": shop.url})
    add(site, "CheckOrder")
    assert "descriptor" in json.dumps(error(site.call("orders"), "SKILL_LOAD_FAILED"))

    shutil.copy(descriptors, site.skills)
    add(site, "CheckOrder", keys={"descriptor": descriptors.name})
    assert output(site.call("orders", {"order_id": "A1"}))["order_id"] == "A1"


def test_a_descriptor_file_needs_no_server_to_be_shown(site: Site, dead_url: str, descriptors: Path) -> None:
    site.configure(services={"shop": dead_url})
    shutil.copy(descriptors, site.skills)
    add(site, "ListOrders", keys={"descriptor": descriptors.name})
    shown = site.json("show", "orders")
    assert "customer_id" in shown["input_schema"]["properties"]
    assert not shown["writes"]
    error(site.call("orders"), "INFRA_UNAVAILABLE")


@pytest.mark.parametrize("file", ["missing.pb", "text.pb", "no_imports.pb", "../outside.pb"])
def test_an_unusable_descriptor_file_is_pointed_at(site: Site, shop: GrpcServer, file: str) -> None:
    (site.skills / "text.pb").write_text('syntax = "proto3";')
    compile_protos(site.skills / "no_imports.pb", imports=False)
    compile_protos(site.folder / "outside.pb")
    add(site, "ListOrders", keys={"descriptor": file})
    lines = (site.skills / "orders.yaml").read_text().splitlines()
    [line] = (number for number, text in enumerate(lines, 1) if file in text)
    assert f"orders.yaml:{line}:" in error(site.call("orders"), "SKILL_LOAD_FAILED")["message"]


def test_a_full_name_picks_the_service(site: Site, shop: GrpcServer) -> None:
    add(site, "shop.v1.Stock/Ping")
    assert output(site.call("orders")) == {}
    assert shop.calls[0].method == "shop.v1.Stock.Ping"


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("Ping", ["shop.v1.Orders/Ping", "shop.v1.Stock/Ping"]),
        ("ListOrder", ["ListOrders"]),
        ("shop.v1.Order/ListOrders", ["shop.v1.Orders"]),
        ("WatchOrders", ["WatchOrders", "stream"]),
        ("ImportOrders", ["ImportOrders", "stream"]),
    ],
    ids=["ambiguous", "misspelt method", "misspelt service", "server stream", "client stream"],
)
def test_a_method_that_cannot_be_called_is_explained(
    site: Site, shop: GrpcServer, method: str, words: list[str]
) -> None:
    add(site, method)
    text = json.dumps(error(site.call("orders", {}, "--yes"), "SKILL_LOAD_FAILED"))
    assert all(word in text for word in words), text
    assert shop.calls == []


@pytest.mark.parametrize(
    ("method", "writes", "idempotent"),
    [("CheckOrder", False, True), ("CancelOrder", True, True), ("PlaceOrder", True, False)],
)
def test_effects_come_from_the_idempotency_level(
    site: Site, shop: GrpcServer, method: str, writes: bool, idempotent: bool
) -> None:
    add(site, method)
    assert site.call("orders")["status"] == ("pending" if writes else "success")
    assert len(shop.calls) == (0 if writes else 1)
    shown = site.json("show", "orders")
    assert (shown["writes"], shown["idempotent"]) == (writes, idempotent)


def test_a_read_only_method_can_be_cached(site: Site, shop: GrpcServer) -> None:
    add(site, "CheckOrder", constraints={"cache_ttl_ms": 60_000})
    with site.serve() as daemon:
        assert output(daemon.call("orders")) == output(daemon.call("orders"))
    assert len(shop.calls) == 1


def test_an_approved_write_is_sent_once(site: Site, shop: GrpcServer) -> None:
    add(site, "PlaceOrder")
    output(site.call("orders", {"order_id": "A1"}, "--yes"))
    output(site.json("approve", site.call("orders", {"order_id": "A2"})["job_id"]))
    assert [call.request.order_id for call in shop.calls] == ["A1", "A2"]


def test_a_manifest_cannot_make_a_write_read_only(site: Site, shop: GrpcServer) -> None:
    add(site, "PlaceOrder", side_effects=["read_only"])
    assert site.call("orders")["status"] != "success"
    assert shop.calls == []


@pytest.mark.parametrize(("method", "attempts"), [("CheckOrder", 3), ("CancelOrder", 3), ("PlaceOrder", 1)])
def test_only_a_safe_method_is_retried(site: Site, shop: GrpcServer, method: str, attempts: int) -> None:
    add(site, method, constraints={"retry": {"max_attempts": 3, "backoff": "none"}})
    shop.fail("UNAVAILABLE")
    error(site.call("orders", {}, "--yes"), "INFRA_UNAVAILABLE")
    assert len(shop.calls) == attempts


def test_a_guest_that_can_reach_a_write_needs_approval(site: Site, shop: GrpcServer) -> None:
    add(site, "PlaceOrder")
    shutil.copy(GUESTS / "probe.wasm", site.skills)
    site.add_skill("guest", {"type": "wasm", "file": "probe.wasm"}, permissions={"skills": ["orders"]})
    given = {"op": "call", "skill": "orders", "input": {"order_id": "A1"}}
    assert site.call("guest", given)["status"] == "pending"
    assert shop.calls == []

    result = site.call("guest", given, "--yes", "--context", "user_id=kim")
    output(result)
    [call] = shop.calls
    assert result["trace_id"] in call.headers["traceparent"]
    assert "user_id=kim" in call.headers["baggage"]


def test_the_timeout_is_the_servers_deadline_too(site: Site, shop: GrpcServer) -> None:
    add(site, "CheckOrder", constraints={"timeout_ms": 700})
    ended = threading.Event()
    shop.answer = lambda _, context: context.add_callback(ended.set) and ended.wait(20)
    started = time.monotonic()
    result = site.call("orders")
    error(result, "SKILL_TIMEOUT")
    assert result["status"] == "timeout"
    assert 0 < shop.calls[0].seconds_left < 0.75
    assert ended.wait(5) and time.monotonic() - started < 10


def test_cancelling_a_job_cancels_the_servers_call(site: Site, shop: GrpcServer) -> None:
    add(site, "CheckOrder")
    ended = threading.Event()
    shop.answer = lambda _, context: context.add_callback(ended.set) and ended.wait(20)
    with site.serve() as daemon:
        job = daemon.call("orders", Prefer="respond-async")["job_id"]
        wait_for(lambda: shop.calls, "the call to arrive")
        daemon.request("POST", f"/v1/jobs/{job}/cancel")
        assert ended.wait(5)


def test_every_status_has_its_code(site: Site, shop: GrpcServer) -> None:
    codes = {
        "INVALID_ARGUMENT": "SKILL_INVALID_INPUT",
        "OUT_OF_RANGE": "SKILL_INVALID_INPUT",
        "DEADLINE_EXCEEDED": "INFRA_TIMEOUT",
        "UNAVAILABLE": "INFRA_UNAVAILABLE",
        "ABORTED": "INFRA_UNAVAILABLE",
        "RESOURCE_EXHAUSTED": "INFRA_RATE_LIMITED",
        "PERMISSION_DENIED": "SKILL_PERMISSION_DENIED",
        "UNAUTHENTICATED": "SKILL_PERMISSION_DENIED",
    }
    add(site, "CheckOrder")
    message = "订单 A1 is 100% gone"
    with site.serve() as daemon:
        for status in (status.name for status in grpc.StatusCode if status != grpc.StatusCode.OK):
            shop.fail(status, message)
            failure = error(daemon.call("orders"), codes.get(status, "SKILL_FAILED"))
            assert failure["details"]["status"] == status
            assert message in failure["message"]


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        ("NOT_FOUND", "no such order", "BUSI_NOT_FOUND"),
        ("FAILED_PRECONDITION", "BUSI_SOLD_OUT: no tea is left", "BUSI_SOLD_OUT"),
        ("UNAVAILABLE", "BUSI_SOLD_OUT", "BUSI_SOLD_OUT"),
        ("NOT_FOUND", "BUSI_SOLD_OUT: no tea is left", "BUSI_SOLD_OUT"),
        ("FAILED_PRECONDITION", "BUSI_SOLD_OUT_FOR_GOOD: not declared", "SKILL_FAILED"),
        ("FAILED_PRECONDITION", "this is not BUSI_SOLD_OUT", "SKILL_FAILED"),
    ],
)
def test_a_declared_code_wins(site: Site, shop: GrpcServer, status: str, message: str, code: str) -> None:
    declared = [{"code": name, "description": "Declared"} for name in ("BUSI_NOT_FOUND", "BUSI_SOLD_OUT")]
    add(site, "CheckOrder", error_codes=declared)
    shop.fail(status, message)
    error(site.call("orders"), code)


def test_a_daemon_started_before_its_server_recovers(site: Site, start_grpc: Start) -> None:
    gone = start_grpc()
    gone.stop()
    site.configure(services={"shop": gone.url})
    add(site, "CheckOrder")
    with ExitStack() as down, site.serve() as daemon:
        down.enter_context(closed_port(gone.port))
        error(daemon.call("orders"), "INFRA_UNAVAILABLE")
        down.close()
        start_grpc(port=gone.port)
        output(daemon.call("orders"))


def test_a_write_reaches_a_server_that_has_restarted(site: Site, shop: GrpcServer, start_grpc: Start) -> None:
    add(site, "PlaceOrder")
    with site.serve("--yes") as daemon:
        output(daemon.call("orders"))
        shop.stop()
        restarted = start_grpc(port=shop.port)
        output(daemon.call("orders"))
    assert len(restarted.calls) == 1


@pytest.mark.parametrize(
    ("name", "trusted", "works"),
    [(LOOPBACK, True, True), (LOOPBACK, False, False), ("other.example", True, False)],
    ids=["trusted", "unknown authority", "wrong name"],
)
def test_tls_checks_the_certificate(
    site: Site, start_grpc: Start, name: str, trusted: bool, works: bool
) -> None:
    authority = trustme.CA()
    shop = start_grpc(certificate=authority.issue_cert(name))
    site.configure(services={"shop": f"https://{shop.address}"})
    if trusted:
        site.trust(authority)
    add(site, "CheckOrder")
    result = site.call("orders")
    if works:
        output(result)
    else:
        assert "certificate" in error(result, "INFRA_UNAVAILABLE")["message"]
        assert shop.calls == []


def grant_secret(site: Site, shop: GrpcServer, **keys: Any) -> None:
    site.env["SHOP_TOKEN"] = SECRET
    secret = {"env": "SHOP_TOKEN", "hosts": [shop.address], "skills": ["orders"]}
    site.configure(secrets={"shop_token": secret | keys})
    add(site, "CheckOrder", keys={"auth": "shop_token"})


@pytest.mark.parametrize(
    ("keys", "header", "value"),
    [({}, "authorization", f"Bearer {SECRET}"), ({"header": "X-Api-Key"}, "x-api-key", SECRET)],
    ids=["bearer", "header"],
)
def test_a_secret_is_sent(site: Site, shop: GrpcServer, keys: Json, header: str, value: str) -> None:
    grant_secret(site, shop, **keys)
    output(site.call("orders"))
    assert shop.calls[0].headers[header] == value


@pytest.mark.parametrize("keys", [{"hosts": ["other.example"]}, {"skills": ["other"]}], ids=["host", "skill"])
def test_a_secret_goes_only_where_it_is_granted(site: Site, shop: GrpcServer, keys: Json) -> None:
    grant_secret(site, shop, **keys)
    add(site, "CheckOrder", "other")
    assert error(site.call("orders"), "SKILL_PERMISSION_DENIED")["hint"]
    assert shop.calls == []


def test_an_echoed_secret_is_scrubbed(site: Site, shop: GrpcServer) -> None:
    def echo(reply: Any, _: grpc.ServicerContext) -> None:
        reply.note = f"you sent {SECRET}!"
        reply.stock_by_depot[SECRET] = 1
        reply.signature = SECRET.encode()

    grant_secret(site, shop)
    shop.answer = echo
    order = output(site.call("orders"))
    assert order["note"].startswith("you sent ") and SECRET not in json.dumps(order)
    assert SECRET.encode() not in base64.b64decode(order["signature"])

    shop.fail("UNAUTHENTICATED", f"{SECRET} has expired")
    result = site.call("orders")
    assert "has expired" in error(result, "SKILL_PERMISSION_DENIED")["message"]
    assert SECRET not in json.dumps(result)


def test_a_test_case_does_not_reach_the_server(site: Site, shop: GrpcServer) -> None:
    add(site, "PlaceOrder", test_cases=[{"name": "places", "input": {"order_id": "A1"}}])
    assert site.run("test", "orders").returncode == 1
    assert shop.calls == [] and shop.reflections == []
