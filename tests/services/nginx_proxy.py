"""nginx on loopback, with the configuration that the manual gives."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from support import LOOPBACK, free_ports, running

MANUAL = Path(__file__).parents[2] / "docs/operations.md"


@contextmanager
def nginx_proxy(folder: Path, urls: Sequence[str]) -> Iterator[str]:
    """The URL of a proxy in front of these three."""
    [port] = free_ports(1)
    [example] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    addresses = [url.removeprefix("http://") for url in urls]
    example = re.sub(r"server \S+:7700", lambda _: f"server {addresses.pop()}", example)
    example, listeners = re.subn(r"listen .*;", f"listen {LOOPBACK}:{port};", example)
    assert (addresses, listeners) == ([], 1)
    spools = "".join(
        f"{kind}_temp_path spool;" for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    )
    # With no workers it never changes user, but under root it looks for a group `nobody` unless one is named.
    (folder / "nginx.conf").write_text(
        "user root; daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {}\n"
        f"http {{ access_log off; {spools}\n{example} }}"
    )
    command = ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with running(command, folder / "nginx.log") as process:
        process.wait_for_log("getrlimit")
        yield f"http://{LOOPBACK}:{port}"
