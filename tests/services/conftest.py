from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from grpc_server import GrpcServer, compile_protos, grpc_server
from http_server import HttpServer, http_server
from support import LOOPBACK, Site, closed_port


@pytest.fixture(scope="session")
def cache(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Compiled code, which every home shares."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def site(tmp_path: Path, cache: Path) -> Site:
    return Site(tmp_path, cache)


@pytest.fixture
def stack() -> Iterator[ExitStack]:
    """Holds what must end with the test."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def dead_url(stack: ExitStack) -> str:
    return f"http://{LOOPBACK}:{stack.enter_context(closed_port())}"


@pytest.fixture(scope="session")
def descriptors(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return compile_protos(tmp_path_factory.mktemp("protos") / "shop.pb")


@pytest.fixture
def start_grpc(stack: ExitStack, descriptors: Path) -> Callable[..., GrpcServer]:
    def start(**options: Any) -> GrpcServer:
        return stack.enter_context(grpc_server(descriptors, **options))

    return start


@pytest.fixture
def start_http(stack: ExitStack) -> Callable[..., HttpServer]:
    def start(**options: Any) -> HttpServer:
        return stack.enter_context(http_server(**options))

    return start
