import os
import shutil

import pytest

import gradwire
from tests.harness import ROOT, assert_tensors, run

DEPLOY = ROOT / "deploy"
TOOLS = ROOT / "build" / "deploy-tools"
PATH = os.pathsep.join([f"{TOOLS}/debian/usr/bin", f"{TOOLS}/conda/bin", os.environ["PATH"]])


def tool(name):
    if path := shutil.which(name, path=PATH):
        return path
    if name in ("helm", "docker-compose") and not (TOOLS / "conda").exists():
        pytest.skip(f"Debian 12 has no current {name}: put it, or micromamba, on PATH")
    pytest.fail(f"there is no {name}: run scripts/lib/install-deploy-tools")


def output_of(*command, **variables):
    finished = run(*command, **variables)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def connect(server, secrets, **tls):
    """With what deploy/make-secrets made."""
    return server.connect(
        token=(secrets / "token").read_text().strip(),
        tls=gradwire.Tls(ca_file=secrets / "server" / "tls.crt", **tls),
    )


def compute_and_save(client):
    parameters = client.parameters({"w": [1.0, 2.0]}, name="model")
    gradients = client.graph("loss = sum(w * w)").gradient(parameters, {}).grads
    assert_tensors(gradients.fetch(), {"w": [2.0, 4.0]})
    parameters.save()
