"""A grpcio server for protos/shop.proto, which records its calls and answers as a test tells it to."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import grpc
import trustme
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.reflection import ReflectionServicer
from grpc_tools import protoc

from support import LOOPBACK

PROTOS = Path(__file__).parent / "protos"
SERVICES = ("shop.v1.Orders", "shop.v1.Stock")


def compile_protos(target: Path, imports: bool = True) -> Path:
    """Writes a FileDescriptorSet."""
    well_known = resources.files("grpc_tools") / "_proto"
    flags = [f"-I{PROTOS}", f"-I{well_known}", f"--descriptor_set_out={target}"]
    assert protoc.main(["protoc", *flags, *["--include_imports"] * imports, "shop.proto"]) == 0
    return target


@dataclass
class Call:
    method: str
    request: Any
    headers: dict[str, str]
    seconds_left: float


@dataclass
class GrpcServer:
    server: grpc.Server
    port: int = 0
    calls: list[Call] = field(default_factory=list)
    # The version of each reflection stream that was opened.
    reflections: list[str] = field(default_factory=list)
    # Gets the reply, to fill in, and the call's context. The reply starts as the request, if of its type.
    answer: Callable[[Any, grpc.ServicerContext], Any] = lambda reply, context: None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def fail(self, status: str, message: str = "it went wrong") -> None:
        self.answer = lambda _, context: context.abort(grpc.StatusCode[status], message)

    def hang_up(self) -> None:
        """Makes it stop in the middle of its next call."""

        def stop(*_: Any) -> None:
            self.server.stop(None)
            time.sleep(0.1)

        self.answer = stop

    def stop(self) -> None:
        self.server.stop(None).wait()

    def handler(self, method: MethodDescriptor) -> grpc.RpcMethodHandler:
        request_type, reply_type = GetMessageClass(method.input_type), GetMessageClass(method.output_type)

        def handle(request: Any, context: grpc.ServicerContext) -> Any:
            headers = dict(context.invocation_metadata())
            self.calls.append(Call(method.full_name, request, headers, context.time_remaining()))
            reply = reply_type()
            if reply_type is request_type:
                reply.CopyFrom(request)
            self.answer(reply, context)
            return reply

        return grpc.unary_unary_rpc_method_handler(
            handle, request_type.FromString, reply_type.SerializeToString
        )

    def reflect(self, version: str, pool: DescriptorPool) -> None:
        """grpcio has only v1alpha, but v1 is the same protocol under another name."""
        name = f"grpc.reflection.{version}.ServerReflection"
        servicer = ReflectionServicer([*SERVICES, name], pool)

        def handle(requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
            self.reflections.append(version)
            return servicer.ServerReflectionInfo(requests, context)

        handler = grpc.stream_stream_rpc_method_handler(
            handle,
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )
        self.add(name, {"ServerReflectionInfo": handler})

    def add(self, service: str, handlers: dict[str, grpc.RpcMethodHandler]) -> None:
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])


@contextmanager
def grpc_server(
    descriptors: Path,
    reflection: Sequence[str] = ("v1alpha",),
    certificate: trustme.LeafCert | None = None,
    port: int = 0,
) -> Iterator[GrpcServer]:
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString(descriptors.read_bytes()).file:
        pool.Add(file)
    with ThreadPoolExecutor(8) as threads:
        shop = GrpcServer(grpc.server(threads, options=[("grpc.so_reuseport", 0)]))
        for name in SERVICES:
            shop.add(name, {each.name: shop.handler(each) for each in pool.FindServiceByName(name).methods})
        for version in reflection:
            shop.reflect(version, pool)
        if certificate:
            pair = (certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())
            shop.port = shop.server.add_secure_port(f"{LOOPBACK}:{port}", grpc.ssl_server_credentials([pair]))
        else:
            shop.port = shop.server.add_insecure_port(f"{LOOPBACK}:{port}")
        shop.server.start()
        try:
            yield shop
        finally:
            shop.stop()
