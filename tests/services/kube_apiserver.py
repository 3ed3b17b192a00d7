"""A kube-apiserver and its etcd, on loopback. There is no node and no controller, so nothing is ever run."""

import json
import os
import ssl
import subprocess
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme

from support import LOOPBACK, PATIENCE_SECONDS, Json, free_ports, running, wait_for


def helm(folder: Path, *arguments: str | Path, values: Json) -> subprocess.CompletedProcess[str]:
    """Runs Helm with `folder` as its home, so that the only cluster it can know is the test's."""
    (folder / "values.json").write_text(json.dumps(values))
    return subprocess.run(
        ["helm", *arguments, "--values", folder / "values.json"],
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


@dataclass
class Kubernetes:
    folder: Path
    url: str
    token: str

    def send(self, path: str, body: Json | None = None) -> tuple[int, str]:
        """Gets an object, or with a body creates one."""
        trust = ssl.create_default_context(cafile=self.folder / "ca.pem")
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers)
        try:
            response = urllib.request.build_opener(*handlers).open(request, timeout=PATIENCE_SECONDS)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def json(self, path: str, body: Json | None = None) -> Json:
        status, text = self.send(path, body)
        assert status in (200, 201), text
        return json.loads(text)

    def restricted_namespace(self) -> str:
        name = f"shop-{uuid.uuid4().hex[:8]}"
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.json("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        # In a whole cluster, a controller makes this.
        self.json(f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
        return name


@contextmanager
def kube_apiserver(folder: Path) -> Iterator[Kubernetes]:
    client, peer, port = free_ports(3)
    store, peers = f"http://{LOOPBACK}:{client}", f"http://{LOOPBACK}:{peer}"
    cluster = Kubernetes(folder, f"https://{LOOPBACK}:{port}", uuid.uuid4().hex)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
    (folder / "tokens.csv").write_text(f"{cluster.token},admin,admin,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": {"server": cluster.url, "certificate-authority": "ca.pem"}}],
        "users": [{"name": "test", "user": {"token": cluster.token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    etcd = f"""etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peers} --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"""
    apiserver = f"""kube-apiserver --etcd-servers={store} --bind-address={LOOPBACK} --secure-port={port}
        --advertise-address={LOOPBACK} --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24
        --tls-cert-file=tls.pem --tls-private-key-file=tls.pem --token-auth-file=tokens.csv
        --authorization-mode=RBAC --service-account-issuer={cluster.url}
        --service-account-key-file=tls.pem --service-account-signing-key-file=tls.pem"""
    with running(etcd.split(), folder / "etcd.log", cwd=folder) as process:
        process.wait_for_log("ready to serve client requests")
        with running(apiserver.split(), folder / "apiserver.log", cwd=folder) as process:
            process.wait_for_log("Serving securely")
            wait_for(lambda: cluster.send("/readyz")[0] == 200, "the API server")
            yield cluster
            process.kill()
