"""The Helm chart, against a real API server."""

import copy
import json
import re
import subprocess
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from kube_apiserver import Kubernetes, helm, kube_apiserver
from oci_registry import Signer, answering, basic, oci_registry, password_auth, write_skill
from postgres_server import postgres_server
from support import LOOPBACK, PATIENCE_SECONDS, SKILLCELL, Daemon, Json, Site, error, output, running

CHECKOUT = Path(__file__).parents[2]
CHART = CHECKOUT / "deploy/chart"
DIGEST = "sha256:" + "ab" * 32
REQUIRED = {"image": {"repository": "registry.example.com/skillcell"}, "secretName": "skillcell"}
EVERYTHING = {
    "image": {"repository": "registry.example.com/skillcell", "digest": DIGEST, "pullSecrets": ["images"]},
    "secretName": "skillcell",
    "skills": [f"registry.example.com/pay@{DIGEST}", f"registry.example.com:5000/ship:1.0.0@{DIGEST}"],
    "registry": {"loginSecretName": "skills-login", "publicKey": "a key\nof two lines\n"},
    "caCertificates": "a certificate\nof two lines\n",
    "config": {"approvals": {"pay": "allow"}, "limits": {"memory_kb": 1048576}},
    "args": ["--no-standard-skills"],
    "env": [{"name": "MAIL_TOKEN", "valueFrom": {"secretKeyRef": {"name": "mail", "key": "token"}}}],
    "volumes": [{"name": "reports", "persistentVolumeClaim": {"claimName": "reports"}}],
    "volumeMounts": [{"name": "reports", "mountPath": "/reports"}],
    "podAnnotations": {"team": "shop"},
    "podLabels": {"team": "shop"},
    "nodeSelector": {"kubernetes.io/arch": "amd64"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
}
GROUPS = {
    "configmaps": "api/v1",
    "services": "api/v1",
    "deployments": "apis/apps/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "networkpolicies": "apis/networking.k8s.io/v1",
    "poddisruptionbudgets": "apis/policy/v1",
}


class Release:
    """The chart, installed in a namespace of its own that enforces the restricted level."""

    def __init__(self, cluster: Kubernetes, values: Json) -> None:
        self.cluster = cluster
        self.namespace = cluster.restricted_namespace()
        done = helm(
            cluster.folder, "install", "skillcell", CHART, "--namespace", self.namespace, values=values
        )
        # The server's warnings, about pod security among other things, would be on stderr.
        assert (done.returncode, done.stderr) == (0, "")
        self.objects = {
            kind: item
            for kind, group in GROUPS.items()
            for item in cluster.json(f"/{group}/namespaces/{self.namespace}/{kind}")["items"]
        }
        self.template = self.objects["deployments"]["spec"]["template"]
        self.pod = self.template["spec"]

    def create_pod(self, spec: Json) -> tuple[int, str]:
        """The level is enforced on pods alone: a Deployment that breaks it is accepted."""
        pod = {"metadata": self.template["metadata"] | {"generateName": "skillcell-"}, "spec": spec}
        return self.cluster.send(f"/api/v1/namespaces/{self.namespace}/pods?fieldValidation=Strict", pod)


class Node:
    """Runs a pod's containers as plain processes, with folders for its volumes."""

    def __init__(self, release: Release, folder: Path, secrets: dict[str, dict[str, str]]) -> None:
        self.folder, self.secrets = folder, secrets
        containers = release.pod["containers"] + release.pod["initContainers"]
        mounts = {mount["mountPath"]: mount["name"] for each in containers for mount in each["volumeMounts"]}
        self.paths = {path: str(folder / name) for path, name in mounts.items()}
        for volume in release.pod["volumes"]:
            files = release.objects["configmaps"]["data"] if "configMap" in volume else {}
            if secret := volume.get("secret"):
                files = {item["path"]: secrets[secret["secretName"]][item["key"]] for item in secret["items"]}
            (folder / volume["name"] / "..data").mkdir(parents=True)
            # A kubelet's files are links, too.
            for name, text in files.items():
                (folder / volume["name"] / "..data" / name).write_text(self.localised(text))
                (folder / volume["name"] / name).symlink_to(f"..data/{name}")

    def localised(self, text: str) -> str:
        places = self.paths | {"0.0.0.0:7700": f"{LOOPBACK}:0"}
        return re.sub("|".join(map(re.escape, places)), lambda found: places[found[0]], text)

    def process(self, container: Json) -> tuple[list[str], Json]:
        """The command, and the options for `Popen`."""
        env = {}
        for entry in container["env"]:
            source = entry.get("valueFrom", {}).get("secretKeyRef")
            env[entry["name"]] = (
                self.secrets[source["name"]][source["key"]] if source else self.localised(entry["value"])
            )
        return [SKILLCELL, *map(self.localised, container["args"])], {"env": env, "cwd": self.folder}

    def run(self, container: Json) -> subprocess.CompletedProcess[str]:
        command, options = self.process(container)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kubernetes]:
    with kube_apiserver(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def release(cluster: Kubernetes) -> Release:
    return Release(cluster, EVERYTHING)


def test_its_pod_is_admitted_at_the_restricted_level(release: Release) -> None:
    assert release.objects.keys() == GROUPS.keys()
    status, text = release.create_pod(release.pod)
    assert status == 201, text


def test_the_required_values_are_enough(cluster: Kubernetes) -> None:
    release = Release(cluster, REQUIRED)
    assert release.objects.keys() == GROUPS.keys()
    assert release.create_pod(release.pod)[0] == 201
    version = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert release.pod["containers"][0]["image"] == f"registry.example.com/skillcell:{version}"


def test_the_manuals_values_are_accepted(cluster: Kubernetes) -> None:
    manual = (CHECKOUT / "docs/operations.md").read_text()
    [example] = re.findall(r"```yaml values.yaml\n(.*?)```", manual, re.DOTALL)
    file = cluster.folder / "manual.yaml"
    file.write_text(example)
    namespace = cluster.restricted_namespace()
    done = helm(cluster.folder, "install", "skillcell", CHART, "-n", namespace, "--values", file, values={})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("containers", "loosened", "reason"),
    [
        ("containers", {"runAsUser": 0}, "runAsUser=0"),
        ("containers", {"allowPrivilegeEscalation": True}, "allowPrivilegeEscalation != false"),
        ("containers", {"seccompProfile": {"type": "Unconfined"}}, "seccompProfile"),
        ("initContainers", {"capabilities": {}}, "unrestricted capabilities"),
    ],
)
def test_a_loosened_pod_is_refused(release: Release, containers: str, loosened: Json, reason: str) -> None:
    pod = copy.deepcopy(release.pod)
    pod[containers][0]["securityContext"] |= loosened
    status, text = release.create_pod(pod)
    assert status == 403
    assert "violates PodSecurity" in text
    assert reason in text


def test_it_holds_what_the_level_does_not_ask_for(release: Release) -> None:
    [daemon] = release.pod["containers"]
    for container in [daemon, *release.pod["initContainers"]]:
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["image"] == f"registry.example.com/skillcell@{DIGEST}"
    assert not release.pod["automountServiceAccountToken"]
    assert daemon["livenessProbe"]["httpGet"]["path"] == "/healthz"
    assert daemon["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert (
        release.pod["terminationGracePeriodSeconds"] > daemon["lifecycle"]["preStop"]["sleep"]["seconds"] + 25
    )


def test_each_container_gets_only_its_own_secrets(release: Release) -> None:
    def secrets(container: Json) -> set[str]:
        variables = {entry["name"] for entry in container["env"] if "valueFrom" in entry}
        return variables | {mount["name"] for mount in container["volumeMounts"]} & {"registry-login"}

    daemons = {"SKILLCELL_TOKEN", "SKILLCELL_ADMIN_TOKEN", "DATABASE_URL", "MAIL_TOKEN"}
    assert [secrets(container) for container in release.pod["containers"]] == [daemons]
    assert [secrets(container) for container in release.pod["initContainers"]] == [{"registry-login"}] * 2


def test_everything_selects_the_pods(release: Release) -> None:
    specs = {kind: item.get("spec") for kind, item in release.objects.items()}
    for selector in (
        specs["services"]["selector"],
        specs["poddisruptionbudgets"]["selector"]["matchLabels"],
        specs["networkpolicies"]["podSelector"]["matchLabels"],
    ):
        assert selector
        assert selector.items() <= release.template["metadata"]["labels"].items()
    target = specs["horizontalpodautoscalers"]["scaleTargetRef"]
    assert target["name"] == release.objects["deployments"]["metadata"]["name"]


def test_the_pods_commands_add_signed_skills_and_serve_them(
    cluster: Kubernetes, site: Site, stack: ExitStack
) -> None:
    postgres = stack.enter_context(postgres_server())
    registry = stack.enter_context(oci_registry(site.folder, stack.enter_context(password_auth(site.folder))))
    login = json.dumps({"auths": {registry.address: {"auth": basic()}}})
    (site.folder / ".docker").mkdir()
    (site.folder / ".docker/config.json").write_text(login)
    site.env["DOCKER_CONFIG"] = str(site.folder / ".docker")
    write_skill(site.skills / "greet", **answering("hello"))
    site.add_skill("welcome", {"type": "workflow", "steps": [{"id": "greet", "skill": "greet"}]})
    repositories = {name: f"{registry.address}/{name}" for name in ("greet", "welcome")}
    skills = [f"{place}@{site.json('push', name, place)['digest']}" for name, place in repositories.items()]
    signer = Signer(site.folder)
    values = {
        "skills": skills,
        "registry": {"loginSecretName": "login", "publicKey": signer.public_key.read_text()},
        "caCertificates": postgres.authority.cert_pem.bytes().decode(),
        "config": {"approvals": {"welcome": "allow"}, "server": {"allowed_hosts": ["skills.example.com"]}},
        "args": ["--no-standard-skills"],
    }
    release = Release(cluster, REQUIRED | values)
    url = postgres.url(postgres.create(), "require")
    secret = {"token": uuid.uuid4().hex, "admin-token": uuid.uuid4().hex, "database-url": url}
    node = Node(release, site.folder / "node", {"skillcell": secret, "login": {".dockerconfigjson": login}})

    assert "sign" in node.run(release.pod["initContainers"][0]).stderr
    for skill, container in zip(skills, release.pod["initContainers"], strict=True):
        signer.sign(skill)
        # A pod that is restarted runs its init containers again, on the same volumes.
        for done in (node.run(container), node.run(container)):
            assert done.returncode == 0, done.stderr

    command, options = node.process(release.pod["containers"][0])
    process = stack.enter_context(running(command, site.folder / "pod.log", **options))
    daemon = Daemon(process, process.wait_for_log(r"listening on (\S+)\n")[1], secret["token"])
    service = f"skillcell.{release.namespace}"
    for host in ("skillcell", service, f"{service}.svc.cluster.local", "skills.example.com"):
        assert output(daemon.call("welcome", Host=f"{host}:7700", **{"Idempotency-Key": host})) == "hello"
    error(daemon.call("welcome", Host="other.example.com"), "SKILL_PERMISSION_DENIED")


def test_parts_can_be_left_out(cluster: Kubernetes) -> None:
    off = {part: {"enabled": False} for part in ("autoscaling", "disruptionBudget", "networkPolicy")}
    release = Release(cluster, REQUIRED | off | {"replicas": 5})
    assert release.objects.keys() == {"configmaps", "services", "deployments"}
    assert release.objects["deployments"]["spec"]["replicas"] == 5


def test_a_policy_with_no_peers_lets_nobody_in(cluster: Kubernetes) -> None:
    release = Release(cluster, REQUIRED | {"networkPolicy": {"from": [], "egress": []}})
    policy = release.objects["networkpolicies"]["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert "ingress" not in policy
    assert {port["port"] for rule in policy["egress"] for port in rule["ports"]} == {53}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"secretName": "skillcell"}, "/image/repository"),
        ({"image": REQUIRED["image"]}, "/secretName"),
        (REQUIRED | {"skills": ["registry.example.com/pay:1.0.0"]}, "/skills/0"),
        (REQUIRED | {"skills": [f"registry.example.com/pay@{DIGEST[:-1]}"]}, "/skills/0"),
        (REQUIRED | {"config": {"database": "postgres://shop:secret@db/shop"}}, "/config/database"),
        (REQUIRED | {"replicaCount": 3}, "replicaCount"),
    ],
)
def test_wrong_values_fail_the_render(tmp_path: Path, values: Json, named: str) -> None:
    done = helm(tmp_path, "template", CHART, values=values)
    assert done.returncode != 0
    assert named in done.stderr


def test_it_passes_helms_lint(tmp_path: Path) -> None:
    done = helm(tmp_path, "lint", "--strict", CHART, values=EVERYTHING)
    assert done.returncode == 0, done.stdout
