"""check_images.py REPOSITORY SIMULATOR: runs the images REPOSITORY:cpu and :gpu with buildah."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import gradwire

ROOT = Path(__file__).resolve().parents[2]
# It only turns a hang into a failure.
PATIENCE_SECONDS = 300

# Under chroot isolation a container has the host's network.
LOOPBACK = {"GRADWIRE_LISTEN": "127.0.0.1:0", "GRADWIRE_METRICS_LISTEN": "127.0.0.1:0"}
SECURE = {
    "GRADWIRE_TLS_CERT": "/etc/gradwire/tls.crt",
    "GRADWIRE_TLS_KEY": "/etc/gradwire/tls.key",
    "GRADWIRE_TOKEN_FILE": "/etc/gradwire/tokens",
}
WEIGHTS = np.random.default_rng(1).normal(size=(17, 5), scale=0.3).astype(np.float32)


def buildah(*arguments: str) -> str:
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


def expect(claim: str, holds: bool, evidence: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}\n{evidence}")
    print(f"  ok: {claim}", flush=True)


def innermost(pid: int) -> int:
    """The container's own process. buildah would answer a SIGTERM by killing it."""
    while True:
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for each in lists for child in each.read_text().split()]
        if not children:
            return pid
        pid = int(children[0])


class Container:
    """Its state volume outlives each command, as it does a restart under Docker."""

    def __init__(self, image: str, secrets: Path, simulator: Path) -> None:
        self.name = buildah("from", "--pull-never", image)
        self.config = json.loads(buildah("inspect", "--type=image", image))["Docker"]["config"]
        self.secrets = secrets
        self.mounts = [f"{secrets}/server:/etc/gradwire:ro", f"{simulator}:/simulator:ro"]

    def command(self, arguments: list[str], variables: dict[str, str]) -> list[str]:
        options = [f"--volume={mount}" for mount in self.mounts]
        options += [f"--env={name}={value}" for name, value in variables.items()]
        return ["buildah", "run", "--cap-drop=all", *options, self.name, "--", *arguments]

    def run(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command = self.command(list(arguments), variables)
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
        )

    def is_healthy(self, metrics_address: str) -> bool:
        _, *probe = self.config["Healthcheck"]["Test"]
        return self.run(*probe, GRADWIRE_METRICS_LISTEN=metrics_address).returncode == 0

    @contextmanager
    def serving(self, device: str, **variables: str) -> Iterator[gradwire.Client]:
        command = self.command(self.config["Entrypoint"], LOOPBACK | SECURE | variables)
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                assert process.stdout
                ready, _, _ = select.select([process.stdout], [], [], PATIENCE_SECONDS)
                line = process.stdout.readline() if ready else ""
                fields = dict(re.findall(r"(\w+)=(\S+)", line))
                expect(f"it serves on {device}", fields.get("device") == device, line)
                expect("the health check passes", self.is_healthy(fields["metrics"]))
                tls = gradwire.Tls(ca_file=self.secrets / "server" / "tls.crt")
                token = (self.secrets / "token").read_text().strip()
                with gradwire.connect(fields["grpc"], token=token, tls=tls) as client:
                    yield client
            finally:
                if process.poll() is None:
                    os.kill(innermost(process.pid), signal.SIGTERM)
                code = process.wait(PATIENCE_SECONDS)
        expect("SIGTERM stops it with code 0", code == 0, code)
        expect("the health check then fails", not self.is_healthy(fields["metrics"]))


def check_gradient(client: gradwire.Client, parameters: gradwire.Parameters) -> None:
    x = np.random.default_rng(2).normal(size=(33, len(WEIGHTS))).astype(np.float32)
    y = np.tanh(x.astype(np.float64) @ WEIGHTS)
    result = client.graph("loss = sum(tanh(x @ w))").gradient(parameters, {"x": x})
    found = result.grads.fetch()["w"]
    matches = found is not None and np.allclose(found, x.T @ (1 - y * y), rtol=1e-4, atol=1e-4)
    expect("a gradient, over TLS and with a token, matches NumPy's", matches, found)


def check_on_cpu(container: Container) -> None:
    user = container.run("id", "--user").stdout.strip()
    expect("it does not run as root", user.isdigit() and user != "0", user)
    command = container.run("gradwire", "--help")
    expect("the command runs", command.returncode == 0, command.stderr)
    bare = container.run(*container.config["Entrypoint"])
    expect("it does not start unprotected", "--allow-insecure" in bare.stderr, bare.stderr)

    with container.serving("cpu") as client:
        check_gradient(client, client.parameters({"w": WEIGHTS}, name="model"))
    print(" after a restart, with the parameters that SIGTERM saved in the volume")
    with container.serving("cpu") as client:
        check_gradient(client, client.open("model"))


def check_on_simulator(container: Container) -> None:
    # The simulator stands in for these, so this is all that can be asked of the image's own.
    loaded = container.run("true", LD_PRELOAD="libcublas.so.13 libnccl.so.2", LD_BIND_NOW="1")
    expect("cuBLAS and NCCL load", (loaded.returncode, loaded.stderr) == (0, ""), loaded.stderr)

    own_path = dict(entry.split("=", 1) for entry in container.config["Env"])["LD_LIBRARY_PATH"]
    # The cache starts empty, and the only real NVRTC in the container is the image's.
    cache = "/tmp/nvrtc_cache"
    with container.serving(
        "cuda:0", LD_LIBRARY_PATH=f"/simulator:{own_path}", GRADWIRE_SIM_CACHE_DIR=cache
    ) as client:
        check_gradient(client, client.open("model"))
    expect("the image's NVRTC compiled the kernels", container.run("ls", cache).stdout != "")


def main(repository: str, simulator: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        secrets = Path(folder, "secrets")
        subprocess.run([ROOT / "deploy" / "make-secrets", secrets], check=True)
        for target in ("cpu", "gpu"):
            container = Container(f"{repository}:{target}", secrets, simulator)
            try:
                print(f"The {target} image, on the CPU")
                check_on_cpu(container)
                if target == "gpu":
                    print("The gpu image, on the simulated GPU")
                    check_on_simulator(container)
            finally:
                buildah("rm", container.name)
    print("All passed")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
