"""Finding a service's addresses, choosing among them, and the headers that a call carries."""

import json
import re
import shutil
import signal
import socket
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import pytest
import trustme

from consul_agent import Consul, consul_agent
from grpc_server import GrpcServer
from http_server import HttpServer
from support import Json, Site, closed_port, error, output, wait_for

StartHttp = Callable[..., HttpServer]

# Just over the time for which an answer from Consul is used.
STALE_SECONDS = 2.1


@dataclass
class Protocol:
    """What a test needs to run over either protocol. The site has the skills `read`, `put` and `write`."""

    start: Callable[..., Any]
    make_unavailable: Callable[[Any], None]
    make_refuse: Callable[[Any], None]


def add_http_skills(site: Site) -> None:
    orders = {"type": "http", "service": "shop", "endpoint": "/orders"}
    site.add_skill("read", orders | {"method": "GET"})
    site.add_skill("put", orders, side_effects={"idempotent": True})
    site.add_skill("write", orders)


@pytest.fixture(params=["http", "grpc"])
def protocol(
    request: pytest.FixtureRequest, site: Site, start_http: StartHttp, start_grpc: Callable[..., GrpcServer]
) -> Protocol:
    if request.param == "http":
        add_http_skills(site)
        return Protocol(
            start_http,
            make_unavailable=lambda server: setattr(server, "status", 503),
            make_refuse=lambda server: setattr(server, "status", 429),
        )
    for name, method in {"read": "CheckOrder", "put": "CancelOrder", "write": "PlaceOrder"}.items():
        site.add_skill(name, {"type": "grpc", "service": "shop", "method": method})
    return Protocol(
        start_grpc,
        make_unavailable=lambda server: server.fail("UNAVAILABLE"),
        make_refuse=lambda server: server.fail("RESOURCE_EXHAUSTED"),
    )


def use(site: Site, service: Any) -> None:
    site.configure(services={"shop": service})


def counts(servers: list[Any]) -> list[int]:
    return [len(server.calls) for server in servers]


def test_an_http_endpoint_is_a_path_of_the_service(site: Site, start_http: StartHttp) -> None:
    mail = start_http()
    site.configure(services={"mail": mail.url})
    send = {"type": "http", "service": "mail", "endpoint": "/send/{{ input.id }}"}
    site.add_skill("get", send | {"method": "GET"})
    site.add_skill("post", send)
    assert output(site.call("get", {"id": "a/b c", "copy": 2})) == {"port": mail.port}
    assert site.call("post", {"id": "7"})["status"] == "pending"
    output(site.call("post", {"id": "7"}, "--yes"))
    get, post = mail.calls
    assert (get.method, get.path, get.headers["host"]) == ("GET", "/send/a%2Fb%20c?copy=2", mail.address)
    assert (post.method, post.path, json.loads(post.body)) == ("POST", "/send/7", {"id": "7"})


@pytest.mark.parametrize("endpoint", ["http://{other}/orders", "//{other}/orders", "@{other}/orders"])
def test_an_endpoint_cannot_leave_its_service(site: Site, start_http: StartHttp, endpoint: str) -> None:
    shop, other = start_http(), start_http()
    use(site, shop.url)
    keys = {"endpoint": endpoint.format(other=other.address), "method": "GET"}
    site.add_skill("read", {"type": "http", "service": "shop"} | keys)
    site.call("read")
    assert other.calls == []


def test_a_service_does_not_open_its_address_to_other_skills(site: Site, start_http: StartHttp) -> None:
    shop = start_http()
    use(site, shop.url)
    site.add_skill("direct", {"type": "http", "endpoint": shop.url, "method": "GET"})
    error(site.call("direct"), "SKILL_PERMISSION_DENIED")
    assert shop.calls == []


def test_an_unknown_service_names_its_fix(site: Site, protocol: Protocol) -> None:
    failure = error(site.call("read"), "SKILL_PERMISSION_DENIED", "SKILL_LOAD_FAILED")
    assert "services" in failure["hint"] and "shop" in failure["hint"]


def test_a_service_is_only_for_its_listed_skills(site: Site, protocol: Protocol) -> None:
    shop = protocol.start()
    use(site, {"addresses": [shop.url], "skills": ["read"]})
    output(site.call("read"))
    assert error(site.call("write", {}, "--yes"), "SKILL_PERMISSION_DENIED", "SKILL_LOAD_FAILED")["hint"]
    assert len(shop.calls) == 1


def test_a_folder_that_nobody_named_gets_no_service(site: Site, protocol: Protocol) -> None:
    shop = protocol.start()
    use(site, shop.url)
    site.configure(skills=[])
    shutil.move(site.skills, site.folder / "skills")
    error(site.call("read", {}, "--yes"), "SKILL_PERMISSION_DENIED", "SKILL_LOAD_FAILED")
    assert shop.calls == [] and getattr(shop, "reflections", []) == []
    output(site.call("read", {}, "--skills", "skills"))


@pytest.mark.parametrize(
    "service",
    [[], "ftp://{address}", "{address}", {"addresses": ["{url}"], "dns": "{url}"}, {"adresses": ["{url}"]}],
    ids=["no address", "wrong scheme", "no scheme", "two sources", "misspelt key"],
)
def test_a_malformed_service_is_a_config_error(site: Site, dead_url: str, service: Any) -> None:
    text = (
        json.dumps(service).replace("{url}", dead_url).replace("{address}", dead_url.removeprefix("http://"))
    )
    use(site, json.loads(text))
    done = site.run("list")
    assert done.returncode == 2 and "config.yaml:" in done.stderr, done


def test_calls_go_round_the_addresses(site: Site, protocol: Protocol) -> None:
    servers = [protocol.start() for _ in range(3)]
    use(site, [server.url for server in servers])
    with site.serve() as daemon:
        for rounds in (1, 2):
            for _ in servers:
                output(daemon.call("read"))
            assert counts(servers) == [rounds] * 3


def test_even_a_write_passes_over_an_address_that_is_down(
    site: Site, protocol: Protocol, dead_url: str
) -> None:
    shop = protocol.start()
    use(site, {"addresses": [dead_url, shop.url]})
    with site.serve("--yes") as daemon:
        for _ in range(4):
            output(daemon.call("write"))
    assert len(shop.calls) == 4


def test_a_service_with_every_address_down_is_unavailable(
    site: Site, protocol: Protocol, dead_url: str
) -> None:
    use(site, [dead_url, dead_url])
    error(site.call("read"), "INFRA_UNAVAILABLE")


@pytest.mark.parametrize("skill", ["read", "put"])
def test_a_safe_call_moves_on_from_an_unavailable_server(site: Site, protocol: Protocol, skill: str) -> None:
    sick, well = protocol.start(), protocol.start()
    protocol.make_unavailable(sick)
    use(site, [sick.url, well.url])
    with site.serve("--yes") as daemon:
        for _ in range(4):
            output(daemon.call(skill))
    assert sick.calls and len(well.calls) == 4


def test_each_address_is_tried_once_and_a_write_only_at_one(site: Site, protocol: Protocol) -> None:
    servers = [protocol.start() for _ in range(3)]
    for server in servers:
        protocol.make_unavailable(server)
    use(site, [server.url for server in servers])
    error(site.call("read"), "INFRA_UNAVAILABLE")
    assert counts(servers) == [1, 1, 1]
    error(site.call("write", {}, "--yes"), "INFRA_UNAVAILABLE")
    assert sum(counts(servers)) == 4


def test_another_failure_is_not_taken_elsewhere(site: Site, protocol: Protocol) -> None:
    servers = [protocol.start() for _ in range(2)]
    for server in servers:
        protocol.make_refuse(server)
    use(site, [server.url for server in servers])
    error(site.call("read"), "INFRA_RATE_LIMITED")
    assert sum(counts(servers)) == 1


@pytest.mark.parametrize(("skill", "sent"), [("read", 2), ("write", 1)])
def test_only_a_safe_call_is_repeated_when_its_server_dies(
    site: Site, protocol: Protocol, skill: str, sent: int
) -> None:
    servers = [protocol.start() for _ in range(2)]
    for server in servers:
        server.hang_up()
    use(site, [server.url for server in servers])
    error(site.call(skill, {}, "--yes"), "INFRA_UNAVAILABLE")
    assert sum(counts(servers)) == sent


def test_a_daemon_follows_a_changed_address(site: Site, protocol: Protocol) -> None:
    old, new = protocol.start(), protocol.start()
    use(site, old.url)
    with site.serve() as daemon:
        output(daemon.call("read"))
        use(site, new.url)
        wait_for(lambda: output(daemon.call("read")) and new.calls, "a call at the new address")


def test_the_trace_and_the_context_travel_as_headers(site: Site, protocol: Protocol) -> None:
    shop = protocol.start()
    use(site, shop.url)
    context = {"user_id": "kim", "locale": "中文, a=b; 100%\n"}
    trace = uuid.uuid4().hex
    with site.serve() as daemon:
        output(daemon.call("read", {}, context, traceparent=f"00-{trace}-00f067aa0ba902b7-01"))
    headers = shop.calls[0].headers
    assert re.fullmatch(f"00-{trace}-(?!0{{16}})[0-9a-f]{{16}}-0[01]", headers["traceparent"])
    members = (member.strip().split("=", 1) for member in headers["baggage"].split(","))
    assert {unquote(key): unquote(value) for key, value in members} == context
    assert ";" not in headers["baggage"]


def test_an_endpoint_that_is_no_service_gets_no_context(site: Site, start_http: StartHttp) -> None:
    web = start_http()
    site.add_skill("read", {"type": "http", "endpoint": web.url, "method": "GET"})
    result = site.call("read", {}, "--allow-net", web.address, "--context", "user_id=kim")
    assert result["trace_id"] in web.calls[0].headers["traceparent"]
    assert "baggage" not in web.calls[0].headers


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_dns_gives_every_address_of_a_name(site: Site, start_http: StartHttp, scheme: str) -> None:
    authority = trustme.CA()
    site.trust(authority)
    # The certificate has the name alone, so it fails if the address takes the name's place.
    certificate = authority.issue_cert("localhost") if scheme == "https" else None
    found = socket.getaddrinfo("localhost", None, type=socket.SOCK_STREAM)
    servers, port = [], 0
    for host in {address[0] for *_, address in found}:
        servers.append(start_http(certificate=certificate, host=host, port=port))
        port = servers[0].port
    use(site, {"dns": f"{scheme}://localhost:{port}"})
    add_http_skills(site)
    with site.serve() as daemon:
        for _ in servers:
            output(daemon.call("read"))
    assert counts(servers) == [1] * len(servers)
    assert servers[0].calls[0].headers["host"] == f"localhost:{port}"


@pytest.fixture(scope="module")
def consul(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Consul]:
    with consul_agent(tmp_path_factory.mktemp("consul")) as consul:
        yield consul


@pytest.fixture
def entry(consul: Consul) -> Json:
    """A service's config, under a name that no other test has in the shared agent."""
    return {"consul": consul.url, "name": f"shop-{uuid.uuid4().hex[:8]}"}


def test_consul_gives_the_passing_instances(
    site: Site, protocol: Protocol, consul: Consul, entry: Json
) -> None:
    servers = [protocol.start() for _ in range(4)]
    for server, health in zip(servers, ["passing", "critical", "warning", "passing"], strict=True):
        consul.register(entry["name"], server.port, health)
    use(site, entry)
    with site.serve() as daemon:
        for _ in range(4):
            output(daemon.call("read"))
    assert counts(servers) == [2, 0, 0, 2]


def test_consul_defaults_to_the_key_and_the_nodes_address(
    site: Site, start_http: StartHttp, consul: Consul
) -> None:
    shop = start_http()
    consul.register("shop", shop.port, address="")
    use(site, {"consul": consul.url})
    add_http_skills(site)
    assert output(site.call("read")) == {"port": shop.port}


def test_a_tag_narrows_the_instances(site: Site, start_http: StartHttp, consul: Consul, entry: Json) -> None:
    blue, green = start_http(), start_http()
    consul.register(entry["name"], blue.port, tags=["blue"])
    consul.register(entry["name"], green.port, tags=["green & new", "eu"])
    use(site, entry | {"tag": "green & new"})
    add_http_skills(site)
    with site.serve() as daemon:
        assert [output(daemon.call("read"))["port"] for _ in range(2)] == [green.port] * 2


def test_instances_can_have_tls(site: Site, protocol: Protocol, consul: Consul, entry: Json) -> None:
    authority = trustme.CA()
    site.trust(authority)
    shop = protocol.start(certificate=authority.issue_cert("127.0.0.1"))
    consul.register(entry["name"], shop.port)
    use(site, entry | {"scheme": "https"})
    output(site.call("read"))


def test_no_passing_instance_is_unavailable(
    site: Site, protocol: Protocol, consul: Consul, entry: Json
) -> None:
    shop = protocol.start()
    consul.register(entry["name"], shop.port, "critical")
    use(site, entry)
    assert "shop" in error(site.call("read"), "INFRA_UNAVAILABLE")["message"]
    assert shop.calls == []


def test_a_daemon_follows_changes_of_health(
    site: Site, start_http: StartHttp, consul: Consul, entry: Json
) -> None:
    old, new = start_http(), start_http()
    consul.register(entry["name"], old.port)
    use(site, entry)
    add_http_skills(site)
    with site.serve() as daemon:
        assert output(daemon.call("read")) == {"port": old.port}
        consul.register(entry["name"], new.port)
        consul.register(entry["name"], old.port, "critical")
        time.sleep(STALE_SECONDS)
        assert [output(daemon.call("read"))["port"] for _ in range(2)] == [new.port] * 2


def test_a_private_consul_needs_its_token(site: Site, start_http: StartHttp) -> None:
    shop = start_http()
    add_http_skills(site)
    with consul_agent(site.folder, private=True) as consul:
        consul.register("shop", shop.port)
        use(site, {"consul": consul.url})
        error(site.call("read"), "INFRA_UNAVAILABLE")

        use(site, {"consul": consul.url, "token_env": "SHOP_CONSUL_TOKEN"})
        site.env["SHOP_CONSUL_TOKEN"] = wrong = str(uuid.uuid4())
        result = site.call("read")
        assert "403" in error(result, "INFRA_UNAVAILABLE")["message"]
        assert wrong not in json.dumps(result)

        site.env["SHOP_CONSUL_TOKEN"] = consul.token
        output(site.call("read"))
    assert consul.token not in str(shop.calls)


@pytest.mark.parametrize("fate", ["dead", "frozen"])
def test_the_last_answer_serves_while_consul_is_away(
    site: Site, start_http: StartHttp, stack: ExitStack, fate: str
) -> None:
    shop = start_http()
    consul = stack.enter_context(consul_agent(site.folder))
    consul.register("shop", shop.port)
    use(site, {"consul": consul.url})
    orders = {"type": "http", "service": "shop", "endpoint": "/orders", "method": "GET"}
    site.add_skill("read", orders, constraints={"timeout_ms": 4000})
    with site.serve() as daemon:
        output(daemon.call("read"))
        if fate == "dead":
            consul.process.kill()
            stack.enter_context(closed_port(consul.port))
        else:
            consul.process.popen.send_signal(signal.SIGSTOP)
            stack.callback(consul.process.kill)
        time.sleep(STALE_SECONDS)
        output(daemon.call("read"))
        assert output(result := daemon.call("read")) and result["usage"]["duration_ms"] < 1000


def test_a_consul_that_never_answered_is_unavailable(site: Site, protocol: Protocol, dead_url: str) -> None:
    use(site, {"consul": dead_url})
    message = error(site.call("read"), "INFRA_UNAVAILABLE")["message"]
    assert dead_url in message and "refused" in message
