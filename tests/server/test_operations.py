"""What an operator meets: flags, the choice of device, health, reflection, metrics and signals."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, wrappers_pb2

import gradwire
from tests.harness import BIN, HAS_CUDA, LOOPBACK_FLAGS, SERVICE, WITH_CUDA, Server, refused, run

SERVER = BIN / "gradwire-server"
# A machine with no driver has no GPU anyway, and a real driver shows none.
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": ""}


def length_delimited(field_number, text):
    """One short string field of a message whose schema the tests don't have."""
    return bytes([field_number << 3 | 2, len(text)]) + text.encode()


@pytest.mark.parametrize("service", ["", SERVICE.full_name])
def test_health_says_serving(server, service):
    reply = server.call_with_bytes("/grpc.health.v1.Health/Check", length_delimited(1, service))
    serving = 1
    assert wrappers_pb2.Int32Value.FromString(reply).value == serving


def test_reflection_lists_and_describes_the_service(cpu_server):
    reflect = cpu_server.channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    )
    list_services, file_containing_symbol = 7, 4
    listing, files = reflect(
        iter(
            [
                length_delimited(list_services, "*"),
                length_delimited(file_containing_symbol, SERVICE.full_name),
            ]
        )
    )
    assert SERVICE.full_name.encode() in listing
    service = descriptor_pb2.FileDescriptorProto.FromString(SERVICE.file.serialized_pb).service[0]
    assert service.SerializeToString() in files


def test_metrics_follow_calls_latency_and_memory(server, client):
    before = server.metrics()
    params = client.parameters({"w": np.ones(100_000, np.float32)})
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", ""):
        client.graph("secret text (")
    after = server.metrics()
    growth = {name: value - before.get(name, 0) for name, value in after.items()}

    assert growth['gradwire_calls_total{code="OK",method="CreateParameters"}'] == 1
    assert growth['gradwire_calls_total{code="INVALID_ARGUMENT",method="CreateGraph"}'] == 1
    assert growth['gradwire_call_duration_seconds_count{method="CreateGraph"}'] == 1
    assert growth["gradwire_device_memory_used_bytes"] >= 400_000
    assert [name for name in after if not name.startswith("gradwire_")] == []
    assert [name for name in after if "secret" in name or params.handle in name] == []


def test_variables_stand_in_for_flags():
    variables = {"GRADWIRE_LISTEN": "127.0.0.1:0", "GRADWIRE_METRICS_LISTEN": "off"}
    with Server(GRADWIRE_DEVICE="cpu", GRADWIRE_MEMORY_LIMIT="64MiB", **variables) as server:
        assert (server.device, server.metrics_address) == ("cpu", "off")
        with server.connect() as client:
            assert client.info().memory_limit_bytes == 64 * 2**20


def test_a_flag_wins_over_its_variable():
    with Server("--device=cpu", *LOOPBACK_FLAGS, GRADWIRE_DEVICE="cuda:99") as server:
        assert server.device == "cpu"


@pytest.mark.parametrize("flag", ["--device=tpu", "--threads=-1", "--idle-timeout=0", "--lisen=1"])
def test_a_bad_flag_is_named(flag):
    finished = run(SERVER, *LOOPBACK_FLAGS, flag)
    assert finished.returncode == 2
    assert flag.split("=")[0] in finished.stderr


def test_a_port_in_use_is_an_error(cpu_server):
    finished = run(SERVER, "--device=cpu", "--metrics-listen=off", f"--listen={cpu_server.address}")
    assert finished.returncode == 1
    assert cpu_server.address in finished.stderr


@pytest.mark.skipif(not HAS_CUDA, reason="this build is CPU-only")
def test_auto_takes_a_gpu_that_works():
    with Server(*LOOPBACK_FLAGS, wrapper=WITH_CUDA) as server:
        assert server.device == "cuda:0"


def test_auto_says_why_it_took_the_cpu():
    with Server(*LOOPBACK_FLAGS, **NO_GPU) as server:
        assert server.device == "cpu"
        assert "because CUDA is not usable" in server.log()


def test_cuda_never_falls_back():
    finished = run(SERVER, "--device=cuda", *LOOPBACK_FLAGS, **NO_GPU)
    assert finished.returncode == 1
    assert "CUDA is not usable" in finished.stderr


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_a_busy_server_cleanly(device, stop_signal):
    with Server.on(device) as server, server.connect() as client, ThreadPoolExecutor() as pool:
        params, graph = client.parameters({"w": np.ones(1000)}), client.graph("loss = sum(w * w)")
        assert graph.gradient(params).outputs["loss"] == 1000

        def call_until_refused():
            while True:
                assert graph.gradient(params).outputs["loss"] == 1000

        callers = [pool.submit(call_until_refused) for _ in range(3)]
        server.process.send_signal(stop_signal)
        assert server.process.wait() == 0
        for caller in callers:
            assert isinstance(caller.exception(), gradwire.Error)
            # gRPC itself cancels a call that arrives in the instant that it shuts down.
            assert caller.exception().code.name in ("UNAVAILABLE", "CANCELLED")
