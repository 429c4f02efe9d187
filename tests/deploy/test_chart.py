"""Helm renders the chart, and Kubernetes' schemas check it. No cluster runs it."""

import json
import re
import socket

import grpc
import kubernetes_validate
import pytest
import yaml

from tests.deploy.support import DEPLOY, compute_and_save, connect, output_of, tool
from tests.harness import PATIENCE_SECONDS, ROOT, Server, run

CHART = DEPLOY / "helm" / "gradwire"
POD_INDEX = "apps.kubernetes.io/pod-index"
IMAGE = ["image.repository=gradwire"]
SECURE = [*IMAGE, "tls.secretName=certificate", "tokens.secretName=tenants"]
BARE = [*IMAGE, "allowInsecure=true", "gpu.enabled=false", "persistence.enabled=false"]
EVERYTHING = [
    *SECURE,
    "tls.clientCaSecretName=authority",
    "group.size=3,group.caSecretName=issuer",
    "gpu.runtimeClassName=nvidia",
    "persistence.storageClassName=fast",
    "resources.limits.memory=8Gi",
    "tolerations[0].operator=Exists",
    "image.pullSecrets[0].name=registry",
    "monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true",
    "monitoring.labels.release=prometheus",
]


def helm(verb, settings, *options):
    return [tool("helm"), verb, CHART, *(f"--set={each}" for each in settings), *options]


def render(settings, *options):
    return list(yaml.safe_load_all(output_of(*helm("template", settings, *options))))


def of_kind(kind, objects):
    return [each for each in objects if each["kind"] == kind]


def pod_of(objects):
    (stateful_set,) = of_kind("StatefulSet", objects)
    return stateful_set["spec"]["template"]


def client_services(objects):
    """The pod that each leads to."""
    return {
        each["metadata"]["name"]: each["spec"]["selector"][POD_INDEX]
        for each in of_kind("Service", objects)
        if "clusterIP" not in each["spec"]
    }


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.mark.parametrize("settings", [SECURE, BARE, EVERYTHING], ids=["secure", "bare", "all"])
def test_the_chart_passes_helm_and_the_schemas(settings):
    output_of(*helm("lint", settings, "--strict"))
    objects = render(settings)
    for each in objects:
        # The Prometheus Operator's kinds have no schema there.
        if each["apiVersion"] != "monitoring.coreos.com/v1":
            kubernetes_validate.validate(each, "1.37", strict=True)

    spec = of_kind("StatefulSet", objects)[0]["spec"]
    pod = spec["template"]["spec"]
    volumes = [each["name"] for each in pod.get("volumes", [])]
    volumes += [each["metadata"]["name"] for each in spec.get("volumeClaimTemplates", [])]
    assert sorted(each["name"] for each in pod["containers"][0]["volumeMounts"]) == sorted(volumes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (IMAGE, "allowInsecure"),
        ([*IMAGE, "tls.secretName=certificate"], "allowInsecure"),
        ([*IMAGE, "tokens.secretName=tenants"], "allowInsecure"),
        ([*BARE, "tls.clientCaSecretName=authority"], "needs tls.secretName"),
        ([*BARE, "group.caSecretName=issuer"], "needs tls.secretName"),
        ([*SECURE, "group.size=0"], "size"),
        (["allowInsecure=true"], "image.repository"),
        ([*SECURE, "persistence.enable=false"], "enable"),
    ],
)
def test_unsafe_or_misspelt_values_are_refused(settings, message):
    finished = run(*helm("template", settings))
    assert finished.returncode != 0
    assert message in finished.stderr


def test_the_gpu_joins_the_other_resources(everything):
    (container,) = pod_of(everything)["spec"]["containers"]
    assert container["resources"]["limits"] == {"nvidia.com/gpu": 1, "memory": "8Gi"}
    assert "--device=cuda" in container["args"]


def test_the_image_has_the_version_of_the_project(everything):
    (version,) = re.findall(r"gradwire VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert pod_of(everything)["spec"]["containers"][0]["image"] == f"gradwire:{version}-gpu"


def test_the_service_monitor_leads_to_the_metrics_port(everything):
    (monitor,) = (each["spec"] for each in of_kind("ServiceMonitor", everything))
    (service,) = (
        each
        for each in of_kind("Service", everything)
        if monitor["selector"]["matchLabels"].items() <= each["metadata"]["labels"].items()
    )
    assert service["metadata"]["labels"][monitor["jobLabel"]] == "gradwire"
    pod = pod_of(everything)
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()

    (container,) = pod["spec"]["containers"]
    targets = {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}
    numbers = {port["name"]: port["containerPort"] for port in container["ports"]}
    number = numbers[targets[monitor["endpoints"][0]["port"]]]
    assert f"--metrics-listen=0.0.0.0:{number}" in container["args"]


def test_a_lone_server_has_no_peers_and_one_service_for_clients():
    objects = render(SECURE)
    assert "--peers" not in " ".join(pod_of(objects)["spec"]["containers"][0]["args"])
    assert list(client_services(objects)) == ["release-name-gradwire"]
    assert of_kind("NetworkPolicy", objects) == []


def test_each_rank_has_its_own_name_number_and_service(everything):
    (spec,) = (each["spec"] for each in of_kind("StatefulSet", everything))
    (container,) = spec["template"]["spec"]["containers"]
    pods = [f"release-name-gradwire-{rank}" for rank in range(spec["replicas"])]
    assert len(pods) == 3
    peers = ",".join(f"{pod}.{spec['serviceName']}.default.svc:50051" for pod in pods)
    assert f"--peers={peers}" in container["args"]
    services = {each["metadata"]["name"]: each["spec"] for each in of_kind("Service", everything)}
    assert services[spec["serviceName"]]["clusterIP"] == "None"

    (variable,) = container["env"]
    assert variable["name"] == "GRADWIRE_RANK"
    assert variable["valueFrom"]["fieldRef"]["fieldPath"] == f"metadata.labels['{POD_INDEX}']"
    assert client_services(everything) == {pod: str(rank) for rank, pod in enumerate(pods)}


def test_others_reach_only_the_three_ports_of_a_group(everything):
    (policy,) = (each["spec"] for each in of_kind("NetworkPolicy", everything))
    (own,) = (each["spec"]["selector"] for each in of_kind("StatefulSet", everything))
    (container,) = pod_of(everything)["spec"]["containers"]
    assert policy["podSelector"] == own
    assert policy["ingress"] == [
        {"from": [{"podSelector": own}]},
        {"ports": [{"port": port["name"]} for port in container["ports"]]},
    ]


def test_the_alerts_and_the_dashboard_are_the_tested_ones(everything):
    (rule,) = of_kind("PrometheusRule", everything)
    assert rule["spec"] == yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())
    (config_map,) = of_kind("ConfigMap", everything)
    dashboard = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
    assert json.loads(config_map["data"]["gradwire.json"]) == dashboard


def test_a_server_runs_with_the_arguments_and_answers_the_probes(secrets, tmp_path):
    # From a file, a number reaches the template as a float.
    (tmp_path / "values.yaml").write_text("flags: {max-handles: 1000000, memory-limit: 1GiB}")
    objects = render([*SECURE, "gpu.enabled=false"], f"--values={tmp_path}/values.yaml")
    (container,) = pod_of(objects)["spec"]["containers"]
    assert {"--max-handles=1000000", "--memory-limit=1GiB"} <= set(container["args"])
    (probed,) = {
        container[f"{kind}Probe"]["grpc"]["port"] for kind in ("startup", "readiness", "liveness")
    }
    with socket.create_server(("127.0.0.1", 0)) as holder:
        health = f"127.0.0.1:{holder.getsockname()[1]}"

    (tmp_path / "volume").mkdir()
    arguments = "\n".join(container["args"]).replace(f"0.0.0.0:{probed}", health)
    arguments = re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", arguments)
    for mount in container["volumeMounts"]:
        folder = tmp_path / "volume" if mount["name"] == "state" else secrets / "server"
        arguments = arguments.replace(f"={mount['mountPath']}/", f"={folder}/")

    with Server(*arguments.splitlines()) as server, grpc.insecure_channel(health) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"", timeout=PATIENCE_SECONDS) == b"\x08\x01"  # status: SERVING
        with connect(server, secrets) as client:
            compute_and_save(client)
