"""A Consul agent in development mode, on loopback."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import LOOPBACK, Process, fetch, free_ports, running


@dataclass
class Consul:
    process: Process
    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def put(self, path: str, body: Any) -> None:
        status, text = fetch("PUT", f"{self.url}/v1/{path}", body, {"X-Consul-Token": self.token})
        assert status == 200, text

    def register(
        self, name: str, port: int, health: str = "passing", tags: Sequence[str] = (), address: str = LOOPBACK
    ) -> None:
        """Adds or changes an instance. The catalog, unlike the agent's API, shows that at once."""
        instance = f"{name}-{port}"
        service = {"ID": instance, "Service": name, "Address": address, "Port": port, "Tags": tags}
        check = {"CheckID": instance, "Name": instance, "ServiceID": instance, "Status": health}
        node = {"Node": "shop", "Address": LOOPBACK}
        self.put("catalog/register", node | {"Service": service, "Check": check})


@contextmanager
def consul_agent(folder: Path, private: bool = False) -> Iterator[Consul]:
    """A `private` agent shows its services only to a request with its token."""
    http, server, serf_lan = free_ports(3)
    token = str(uuid.uuid4())
    unused = dict.fromkeys(("dns", "https", "grpc", "serf_wan"), -1)
    config: dict[str, Any] = {
        "node_name": "agent",
        "bind_addr": LOOPBACK,
        "client_addr": LOOPBACK,
        "ports": {"http": http, "server": server, "serf_lan": serf_lan} | unused,
        "connect": {"enabled": False},
        "disable_update_check": True,
        "disable_anonymous_signature": True,
    }
    if private:
        tokens = {"master": token, "agent": token}
        config["acl"] = {"enabled": True, "default_policy": "deny", "tokens": tokens}
    file = folder / "consul.json"
    file.write_text(json.dumps(config))
    with running(["consul", "agent", "-dev", "-config-file", file], folder / "consul.log") as process:
        process.wait_for_log("Synced node info")
        yield Consul(process, http, token if private else "")
