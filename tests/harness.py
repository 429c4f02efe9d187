"""Starts real servers for the Python tests, and talks to them below the client."""

import os
import re
import select
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import json_format, message_factory

import gradwire
from gradwire._errors import from_rpc
from gradwire.v1 import service_pb2

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("GRADWIRE_TEST_BIN", ROOT / "build" / "bin"))
SERVICE = service_pb2.DESCRIPTOR.services_by_name["GradwireService"]

REAL_GPU = os.environ.get("GRADWIRE_TEST_REAL_GPU") == "1"
# CMake makes this folder whenever it finds CUDA, so a simulator that wasn't built is a failure.
HAS_CUDA = REAL_GPU or (ROOT / "build" / "tests" / "cuda_sim").is_dir()
DEVICES = ["cpu", "cuda"] if HAS_CUDA else ["cpu"]
WITH_CUDA = [] if REAL_GPU else [ROOT / "scripts" / "with-cuda-sim"]

LOOPBACK_FLAGS = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
# Not a measure of speed: it only turns a hang into a failure.
PATIENCE_SECONDS = 300


def environment(**variables):
    """This process's, without the developer's own settings for Gradwire."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GRADWIRE_") or name.startswith("GRADWIRE_SIM_")
    }
    return inherited | {"GRADWIRE_KERNEL_CACHE_DIR": "off"} | variables


def run(*command, **variables):
    return subprocess.run(
        command,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


class Server:
    """A gradwire-server process. `wrapper` is the command that it runs under."""

    def __init__(self, *flags, wrapper=(), **variables):
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed by __exit__)
        self.process = subprocess.Popen(
            [*wrapper, BIN / "gradwire-server", *flags],
            env=environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        fields = dict(re.findall(r"(\w+)=(\S+)", self.read_line()))
        if "grpc" not in fields:
            self.process.kill()
            pytest.fail(f"the server did not start:\n{self.log()}")
        self.address, self.device = fields["grpc"], fields["device"]
        self.metrics_address, self.health_address = fields["metrics"], fields.get("health")
        self.channel = grpc.insecure_channel(self.address)

    @classmethod
    def on(cls, device, *flags):
        wrapper = WITH_CUDA if device == "cuda" else []
        return cls(f"--device={device}", *LOOPBACK_FLAGS, *flags, wrapper=wrapper)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()
        self.process.terminate()
        with self.process, self._log:
            try:
                assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
            finally:
                self.process.kill()

    def read_line(self):
        ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
        return self.process.stdout.readline() if ready else ""

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def connect(self, **options):
        return gradwire.connect(self.address, timeout_seconds=PATIENCE_SECONDS, **options)

    def call(self, method, **fields):
        """Calls as a generated stub with gRPC's defaults would, with JSON's values both ways."""
        descriptor = SERVICE.methods_by_name[method]
        request = message_factory.GetMessageClass(descriptor.input_type)()
        payload = json_format.ParseDict(fields, request).SerializeToString()
        reply = self.call_with_bytes(f"/{SERVICE.full_name}/{method}", payload)
        message = message_factory.GetMessageClass(descriptor.output_type).FromString(reply)
        return json_format.MessageToDict(message, preserving_proto_field_name=True)

    def call_with_bytes(self, path, payload):
        try:
            return self.channel.unary_unary(path)(payload, timeout=PATIENCE_SECONDS)
        except grpc.RpcError as error:
            raise from_rpc(error, self.address) from None

    def metrics(self):
        """Each sample's value, by its name and labels."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.metrics_address}/metrics") as reply:
            lines = reply.read().decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}


@contextmanager
def unanswered_address():
    """A loopback port that this process holds, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@contextmanager
def refused(code, reason, pattern):
    """Expects an Error with this status code's name and this reason, and a matching message."""
    with pytest.raises(gradwire.Error) as caught:
        yield
    error = caught.value
    assert (error.code.name, error.reason) == (code, reason), str(error)
    assert re.search(pattern, error.message, re.DOTALL), error.message


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def assert_tensors(found, expected, rtol=1e-12, atol=0.0):
    """Compares dicts of arrays, in which None is absent. Order and shapes count."""
    assert list(found) == list(expected)
    for name, value in expected.items():
        if value is None:
            assert found[name] is None, name
        else:
            assert found[name] is not None, f"{name} is absent"
            assert found[name].shape == np.shape(value), name
            np.testing.assert_allclose(found[name], value, rtol, atol, err_msg=name)
