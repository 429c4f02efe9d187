"""Compose's own parser reads the files. No container runs: scripts/check-images does that."""

import json
import shutil
import stat
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

import gradwire
from tests.deploy.support import DEPLOY, compute_and_save, connect, output_of, tool
from tests.group.cluster import free_address
from tests.harness import LOOPBACK_FLAGS, Server, run


@pytest.fixture
def project(tmp_path, secrets):
    """Resolves the files of a copy of deploy/, which has the secrets."""
    skipped = shutil.ignore_patterns("secrets", "helm")
    shutil.copytree(DEPLOY, tmp_path, ignore=skipped, dirs_exist_ok=True)

    def resolve(*names):
        files = [f"--file={tmp_path / name}" for name in ("compose.yaml", *names)]
        return json.loads(output_of(tool("docker-compose"), *files, "config", "--format=json"))

    return resolve


def on_host(service, path):
    """Where a path in the container comes from."""
    (mount,) = (each for each in service["volumes"] if Path(path).is_relative_to(each["target"]))
    return Path(mount["source"], Path(path).relative_to(mount["target"]))


def variables_of(service):
    return {
        name: str(on_host(service, value)) if value.startswith("/") else value
        for name, value in service["environment"].items()
    }


def test_the_server_reserves_a_gpu_and_never_falls_back(project):
    server = project()["services"]["gradwire"]
    (device,) = server["deploy"]["resources"]["reservations"]["devices"]
    assert device == {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}
    assert (server["build"]["target"], server["environment"]["GRADWIRE_DEVICE"]) == ("gpu", "cuda")


def test_ports_are_on_loopback_and_every_mounted_file_exists(project):
    resolved = project()
    for service in resolved["services"].values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        for mount in service["volumes"]:
            assert mount["type"] == "volume" or Path(mount["source"]).exists()
    assert Path(resolved["secrets"]["grafana-password"]["file"]).read_text()


def test_grafana_is_pointed_at_the_dashboard(project):
    grafana = project()["services"]["grafana"]
    providers = on_host(grafana, "/etc/grafana/provisioning/dashboards/gradwire.yml")
    (provider,) = yaml.safe_load(providers.read_text())["providers"]
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert str(Path(home).parent) == provider["options"]["path"]
    assert json.loads(on_host(grafana, home).read_text())["title"] == "Gradwire"


def test_a_server_runs_with_the_settings_for_the_cpu(project, secrets, tmp_path):
    service = project("compose.cpu.yaml")["services"]["gradwire"]
    assert "deploy" not in service
    assert service["build"]["target"] == "cpu"
    variables = variables_of(service)
    with Server(*LOOPBACK_FLAGS, f"--state-dir={tmp_path}/state", **variables) as server:
        with connect(server, secrets, server_name="gradwire.test") as client:
            compute_and_save(client)
        (secrets / "token").write_text("0" * 64)
        with pytest.raises(gradwire.Error) as refusal:
            connect(server, secrets).graph("loss = x")
        assert refusal.value.code.name == "UNAUTHENTICATED"


def test_the_ranks_of_a_group_share_no_gpu_port_or_state_and_are_scraped(project):
    services = project("compose.group.yaml")["services"]
    peers = services["gradwire"]["environment"]["GRADWIRE_PEERS"]
    hosts = [peer.removesuffix(":50051") for peer in peers.split(",")]
    for rank, service in enumerate(map(services.get, hosts)):
        (device,) = service["deploy"]["resources"]["reservations"]["devices"]
        assert device == {"driver": "nvidia", "device_ids": [str(rank)], "capabilities": ["gpu"]}
        assert [port["published"] for port in service["ports"]] == [str(50051 + rank)]
    assert len({on_host(services[host], "/var/lib/gradwire") for host in hosts}) == 2

    config = services["prometheus"]["command"][0].removeprefix("--config.file=")
    (job,) = yaml.safe_load(on_host(services["prometheus"], config).read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"{host}:9464" for host in hosts]}]


def test_a_group_trains_with_the_settings(project, secrets):
    services = project("compose.group.yaml")["services"]
    addresses = {name: free_address() for name in ("gradwire", "gradwire-1")}
    with ExitStack() as stack:
        for name in addresses:
            variables = variables_of(services[name]) | {"GRADWIRE_DEVICE": "cpu"}
            peers = variables["GRADWIRE_PEERS"].replace(":50051", "").split(",")
            variables["GRADWIRE_PEERS"] = ",".join(map(addresses.get, peers))
            stack.enter_context(Server("--metrics-listen=127.0.0.1:0", **variables))
        token = (secrets / "token").read_text().strip()
        tls = gradwire.Tls(ca_file=secrets / "server" / "tls.crt")
        with gradwire.connect_group(list(addresses.values()), token=token, tls=tls) as group:
            params = group.parameters({"w": 1.0})
            result = group.graph("loss = mean(w * x)").gradient(params, {"x": [1.0, 5.0]})
            assert result.grads.fetch() == {"w": 3.0}


def test_secrets_are_private_and_never_replaced(secrets):
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o700
    token = (secrets / "token").read_text()
    assert run(DEPLOY / "make-secrets", secrets).returncode != 0
    assert (secrets / "token").read_text() == token
