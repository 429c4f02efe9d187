"""Compose's own parser reads the files. No container runs: scripts/check-images does that."""

import json
import shutil
import stat
from pathlib import Path

import pytest
import yaml

import gradwire
from tests.deploy.support import DEPLOY, compute_and_save, connect, output_of, tool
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
    variables = {
        name: str(on_host(service, value)) if value.startswith("/") else value
        for name, value in service["environment"].items()
    }
    with Server(*LOOPBACK_FLAGS, f"--state-dir={tmp_path}/state", **variables) as server:
        with connect(server, secrets, server_name="gradwire.test") as client:
            compute_and_save(client)
        (secrets / "token").write_text("0" * 64)
        with pytest.raises(gradwire.Error) as refusal:
            connect(server, secrets).graph("loss = x")
        assert refusal.value.code.name == "UNAUTHENTICATED"


def test_secrets_are_private_and_never_replaced(secrets):
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o700
    token = (secrets / "token").read_text()
    assert run(DEPLOY / "make-secrets", secrets).returncode != 0
    assert (secrets / "token").read_text() == token
