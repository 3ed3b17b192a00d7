"""Docker's registry on loopback, the tools that work with it, and skills to put in it."""

import base64
import json
import os
import select
import shutil
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import trustme
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

from support import GUESTS, LOOPBACK, PATIENCE_SECONDS, Json, Process, Site, closed_port, fetch, running

WASM_CONFIG = "application/vnd.wasm.config.v0+json"
WASM_LAYER = "application/wasm"
MANIFEST_LAYER = "application/vnd.skillcell.manifest.v1+yaml"

USER, PASSWORD = "kim", "open-sesame"
PASSWORD_BCRYPT = "$2b$04$6AC7EiiaYD9uaofxPY/mEuEohoh5w9UCoKOyE7EOoWh9uKeqrYqCq"


def basic(password: str = PASSWORD) -> str:
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


def tool(*command: str | Path, folder: Path) -> str:
    """What oras or cosign prints. Their proxy is a closed port, so they can reach only loopback."""
    with closed_port() as port:
        proxy = f"http://{LOOPBACK}:{port}"
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
        env["COSIGN_PASSWORD"] = ""
        done = subprocess.run(
            command, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
    assert done.returncode == 0, done.stderr
    return done.stdout


def oras_push(reference: str, folder: Path, *arguments: str) -> str:
    """Pushes files of `folder`, each given as `FILE[:MEDIA_TYPE]`, and returns the digest."""
    printed = tool("oras", "push", "--plain-http", "--format", "json", reference, *arguments, folder=folder)
    return json.loads(printed)["digest"]


class Signer:
    """A cosign key pair, used with no transparency log and none of Sigstore's services."""

    OFFLINE = ("--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false")

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.public_key = folder / "cosign.pub"
        tool("cosign", "generate-key-pair", folder=folder)

    def sign(self, reference: str, bundle: bool = True) -> None:
        tool("cosign", "sign", *self.OFFLINE, f"--new-bundle-format={bundle}", reference, folder=self.folder)

    def attest(self, reference: str) -> None:
        """Signs a statement about the artifact, which is not a signature of it."""
        (self.folder / "scan.json").write_text('{"verdict": "unsafe"}')
        claim = ("--predicate", "scan.json", "--type", "https://example.com/scan/v1")
        tool("cosign", "attest", *self.OFFLINE, *claim, reference, folder=self.folder)


@dataclass
class Registry:
    process: Process
    address: str
    storage: Path

    def blob_file(self, digest: str) -> Path:
        """Where it keeps a layer or manifest, which it serves without checking."""
        name = digest.removeprefix("sha256:")
        return self.storage / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"


def read(reference: str, kind: str = "manifests") -> Json:
    """The manifest, or JSON blob, at `HOST/REPOSITORY@TAG_OR_DIGEST`."""
    host, path = reference.split("/", 1)
    accept = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json"
    status, text = fetch(
        "GET", f"http://{host}/v2/{path.replace('@', f'/{kind}/')}", None, {"Accept": accept}
    )
    assert status == 200, text
    return json.loads(text)


@contextmanager
def oci_registry(
    folder: Path, auth: Json | None = None, certificate: trustme.LeafCert | None = None
) -> Iterator[Registry]:
    storage = folder / "storage"
    config: Json = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(storage)}},
        "http": {"addr": f"{LOOPBACK}:0"},
    }
    if auth:
        config["auth"] = auth
    if certificate:
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        config["http"]["tls"] = dict.fromkeys(("certificate", "key"), str(folder / "tls.pem"))
    file = folder / "registry.json"
    file.write_text(json.dumps(config))
    with running(["docker-registry", "serve", file], folder / "registry.log") as process:
        yield Registry(process, process.wait_for_log(r"listening on ([\d.]+:\d+)")[1], storage)


@contextmanager
def serving(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def password_auth(folder: Path) -> Iterator[Json]:
    """The `auth` of a registry that wants the password with each request."""
    (folder / "htpasswd").write_text(f"{USER}:{PASSWORD_BCRYPT}\n")
    yield {"htpasswd": {"realm": "skills", "path": str(folder / "htpasswd")}}


@contextmanager
def token_auth(folder: Path) -> Iterator[Json]:
    """The `auth` of a registry that, like the public ones, wants a token that the password buys."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "issuer.pem")
    issuer = authority.issue_cert("issuer.test")
    key = serialization.load_pem_private_key(issuer.private_key_pem.bytes(), None)
    chain = [base64.b64encode(ssl.PEM_cert_to_DER_cert(issuer.cert_chain_pems[0].bytes().decode())).decode()]

    def encode(data: bytes) -> bytes:
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    def token(scopes: list[str]) -> str:
        asked = (scope.split(":") for scope in scopes)
        access = [{"type": kind, "name": name, "actions": verbs.split(",")} for kind, name, verbs in asked]
        claims = {"iss": "tests", "aud": "skills", "exp": int(time.time()) + 300, "access": access}
        header = {"typ": "JWT", "alg": "ES256", "x5c": chain}
        signed = b".".join(encode(json.dumps(part).encode()) for part in (header, claims))
        r, s = decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        return (signed + b"." + encode(r.to_bytes(32) + s.to_bytes(32))).decode()

    class Issuer(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers["Authorization"] != f"Basic {basic()}":
                self.send_error(401)
                return
            self.send_response(200)
            self.end_headers()
            scopes = parse_qs(urlsplit(self.path).query).get("scope", [])
            self.wfile.write(json.dumps({"token": token(scopes)}).encode())

    with serving(Issuer) as url:
        trust = {"issuer": "tests", "rootcertbundle": str(folder / "issuer.pem")}
        yield {"token": {"realm": f"{url}/token", "service": "skills"} | trust}


@contextmanager
def proxy_to(registry: Registry) -> Iterator[str]:
    """The URL of a proxy that takes every request to this registry, whatever host it names."""

    class Proxy(BaseHTTPRequestHandler):
        rbufsize = 0

        def relay(self, first: bytes) -> None:
            with socket.create_connection((LOOPBACK, int(registry.address.split(":")[1]))) as upstream:
                upstream.sendall(first)
                other = {self.connection: upstream, upstream: self.connection}
                while True:
                    for side in select.select(list(other), [], [])[0]:
                        if not (data := side.recv(1 << 16)):
                            return
                        other[side].sendall(data)

        def do_CONNECT(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.relay(b"")

        def do_GET(self) -> None:
            headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
            self.relay(f"{self.requestline}\r\n{headers}\r\n".encode())

        do_HEAD = do_POST = do_PUT = do_PATCH = do_GET

    with serving(Proxy) as url:
        yield url


def write_skill(folder: Path, version: str = "1.0.0", guest: str | None = "probe", **fields: Any) -> Path:
    """A skill's own folder. The skill is `greet`, unless `fields` names it."""
    folder.mkdir(parents=True, exist_ok=True)
    manifest = {"name": "greet", "version": version, "description": "Use to greet someone."} | fields
    (folder / "skill.yaml").write_text(json.dumps(manifest, indent=2))
    if guest:
        shutil.copy(GUESTS / f"{guest}.wasm", folder / "skill.wasm")
    return folder


def answering(value: Any) -> Json:
    """The manifest keys that make the probe return `value` to an empty input."""
    properties = {"op": {"default": "return"}, "value": {"default": value}}
    return {"input_schema": {"type": "object", "properties": properties}}


def succeeds(site: Site, *arguments: str | Path) -> str:
    """All that a command printed."""
    done = site.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def fails(site: Site, *arguments: str | Path) -> str:
    """All that a command printed."""
    done = site.run(*arguments)
    assert done.returncode in (1, 2), (done.returncode, done.stdout, done.stderr)
    return done.stdout + done.stderr
