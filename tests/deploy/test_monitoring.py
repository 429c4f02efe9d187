"""The alerts and the dashboard, against promtool and a real Prometheus."""

import json
import re
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
import yaml

import gradwire
from tests.deploy.support import DEPLOY, compute_and_save, output_of, tool
from tests.group.cluster import Cluster
from tests.harness import DEVICES, wait_until

CONFIG = DEPLOY / "prometheus" / "prometheus.yml"
ALERTS = DEPLOY / "prometheus" / "alerts.yml"
CASES = Path(__file__).with_name("alerts_test.yml")
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
SELECTOR = re.compile(r"gradwire_\w+(?:\{[^}]*\})?")


def fetch(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url) as reply:
        return reply.read().decode()


@contextmanager
def prometheus(target, folder):
    """Runs with the shipped settings, but for the target and the pace. Yields its API."""
    config = yaml.safe_load(CONFIG.read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / CONFIG.name).write_text(yaml.safe_dump(config))
    shutil.copy(ALERTS, folder)
    with socket.create_server(("127.0.0.1", 0)) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"

    def ask(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        return json.loads(fetch(url))["data"]

    def is_ready():
        assert process.poll() is None, "Prometheus stopped"
        try:
            return fetch(f"http://{address}/-/ready")
        except OSError:
            return False

    command = [tool("prometheus"), f"--config.file={CONFIG.name}", "--storage.tsdb.path=data"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            wait_until(is_ready)
            yield ask
        finally:
            process.kill()


def work(client):
    compute_and_save(client)
    with pytest.raises(gradwire.Error):
        client.graph("loss = (")
    client.open("model").broadcast()
    client.open("model").release()


@pytest.mark.parametrize("config", [CONFIG, CONFIG.with_name("group.yml")], ids=["one", "group"])
def test_promtool_accepts_the_settings_and_the_rules(config):
    assert f"{len(RULES)} rules found" in output_of(tool("promtool"), "check", "config", config)


def test_each_alert_fires_when_it_should_and_not_otherwise():
    output_of(tool("promtool"), "test", "rules", CASES)
    groups = yaml.safe_load(CASES.read_text())["tests"]
    cases = [case for group in groups for case in group["alert_rule_test"]]
    names = {rule["alert"] for rule in RULES}
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == names
    assert {case["alertname"] for case in cases if not case["exp_alerts"]} == names


def test_prometheus_scrapes_all_that_the_dashboard_and_the_alerts_use(tmp_path):
    device = DEVICES[-1]
    flags = [f"--state-dir={tmp_path}/state", "--tenant-memory-limit=1GiB"]
    with (
        Cluster(1, *flags, device=device) as cluster,
        prometheus((server := cluster.servers[0]).metrics_address, tmp_path) as ask,
        server.connect() as client,
    ):

        def query(expression):
            expression = expression.replace("$instance", server.metrics_address)
            return ask("query", query=expression.replace("$__rate_interval", "5m"))["result"]

        # A rate needs two scrapes, with work between them.
        work(client)
        wait_until(lambda: query('gradwire_calls_total{code="INVALID_ARGUMENT"} == 1'))
        work(client)
        wait_until(lambda: query('gradwire_calls_total{code="INVALID_ARGUMENT"} == 2'))

        page = fetch(f"http://{server.metrics_address}/metrics")
        lint = [tool("promtool"), "check", "metrics"]
        subprocess.run(lint, input=page, text=True, check=True)

        expressions = [each["expr"] for panel in PANELS for each in panel.get("targets", [])]
        # A code has a series only once a call has ended with it.
        selectors = [each for rule in RULES for each in SELECTOR.findall(rule["expr"])]
        expressions += [re.sub(r"code=~?\"[^\"]*\"", 'code="OK"', each) for each in selectors]
        empty = {each for each in expressions if not query(each)}
        assert empty == {each for each in expressions if "_gpu_" in each and device == "cpu"}

        assert query('up{job="gradwire"} == 1')

        def rules():
            return [rule for group in ask("rules")["groups"] for rule in group["rules"]]

        wait_until(lambda: all(rule["health"] != "unknown" for rule in rules()))
        assert [rule["health"] for rule in rules()] == ["ok"] * len(RULES)


def test_the_alerts_name_real_status_codes():
    named = re.findall(r"code=~?\"([^\"]*)\"", ALERTS.read_text())
    assert set("|".join(named).split("|")) <= set(grpc.StatusCode.__members__)
