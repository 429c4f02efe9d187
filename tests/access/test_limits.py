"""What one tenant can take of a shared server, and what a fault or a deadline ends."""

import contextlib
import queue
import resource
from pathlib import Path

import numpy as np
import pytest

import gradwire
from gradwire.v1.derivatives_pb2 import EvaluateRequest
from gradwire.v1.optimizer_pb2 import StepOptimizerRequest
from tests.access.tenants import TOKENS
from tests.harness import (
    HAS_CUDA,
    LOOPBACK_FLAGS,
    PATIENCE_SECONDS,
    REAL_GPU,
    SERVICE,
    WITH_CUDA,
    Server,
    refused,
    wait_until,
)

MIB = 2**20
# Hours of matmuls, in a plan that is made in a moment.
ENDLESS = "x = w\nfor i in range(20000):\n    x = tanh(x @ w)\nloss = sum(x)"


def mebibytes(count):
    return {"w": np.ones(count * MIB, "uint8")}


def test_a_tenants_memory_limit_fails_its_own_calls_alone(device, token_file):
    with (
        Server.on(device, f"--token-file={token_file}", "--tenant-memory-limit=16MiB") as server,
        server.connect(token=TOKENS["red"]) as red,
        server.connect(token=TOKENS["blue"]) as blue,
    ):

        def used_bytes():
            return server.metrics()['gradwire_tenant_memory_used_bytes{tenant="red"}']

        held = red.parameters(mebibytes(12))
        over = "over the tenant's memory limit of 16777216 bytes"
        with refused("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY", over):
            red.parameters(mebibytes(8))
        with refused("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY", over):
            red.graph("y = sum(outer(x, x) @ outer(x, x))").evaluate(None, {"x": np.ones(1024)})
        assert used_bytes() == 12 * MIB
        assert blue.parameters(mebibytes(12)).names == ("w",)
        held.release()
        assert used_bytes() == 0
        assert red.parameters(mebibytes(8)).names == ("w",)


def test_handles_and_calls_are_limited_for_each_tenant(token_file):
    flags = [f"--token-file={token_file}", "--max-handles=3", "--max-calls=2"]
    with (
        Server.on("cpu", *flags) as server,
        server.connect(token=TOKENS["red"]) as red,
        server.connect(token=TOKENS["blue"]) as blue,
    ):
        graphs = [red.graph("y = 1"), red.graph("y = 2"), red.graph("y = 0")]
        with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "limit of 3 handles"):
            red.graph("y = 3")

        unsent = queue.SimpleQueue()
        start = server.channel.stream_stream(f"/{SERVICE.full_name}/RunStream")
        headers = [("authorization", f"Bearer {TOKENS['red']}")]
        streams = [start(iter(unsent.get, None), metadata=headers) for _ in range(2)]
        try:
            wait_until(lambda: server.metrics()["gradwire_running_calls"] == 2)
            with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "limit of 2 calls"):
                graphs[0].evaluate(None)
            with server.connect(token=TOKENS["red"]) as another:  # At both limits.
                assert another.info().device == "cpu"
            graphs.pop().release()
            assert blue.graph("y = 3").evaluate(None).outputs == {"y": 3}
        finally:
            for _ in streams:
                unsent.put(None)
        assert [list(stream) for stream in streams] == [[], []]
        assert graphs[0].evaluate(None).outputs == {"y": 1}


def test_a_deadline_ends_a_run_and_the_calls_queued_behind_it_and_changes_nothing():
    with Server.on("cpu", "--threads=2") as server, server.connect() as client:
        params = client.parameters({"w": np.eye(2048, dtype="float32")}, name="model")
        total = client.accumulator(params, name="total")
        with gradwire.connect(server.address, timeout_seconds=1, retry_seconds=0) as hasty:
            graph, own = hasty.graph(ENDLESS), hasty.open("model")
            calls = [hasty.submit(graph.evaluate, own) for _ in range(3)]
            for call in calls:
                assert call.exception().code.name == "DEADLINE_EXCEEDED"
            with contextlib.suppress(gradwire.Error):
                graph.gradient(own, into=hasty.open("total"))
        wait_until(lambda: server.metrics()["gradwire_running_calls"] == 0)
        assert server.metrics()['gradwire_calls_total{code="CANCELLED",method="Evaluate"}'] == 3
        assert total.fetch() == {"w": None}


def test_long_calls_block_no_health_check_keep_alive_or_small_call():
    with Server.on("cpu", "--threads=2") as server, server.connect(lease_seconds=1) as client:
        params = client.parameters({"w": np.eye(2048, dtype="float32")}, name="model")
        leased = client.graph("y = 2")
        computation = {"text": ENDLESS, "parameters": [{"parameters": params.handle}]}
        payload = EvaluateRequest(computation=computation).SerializeToString()
        start = server.channel.unary_unary(f"/{SERVICE.full_name}/Evaluate")
        calls = [start.future(payload) for _ in range(20)]
        try:
            wait_until(lambda: server.metrics()["gradwire_running_calls"] >= len(calls))
            keep_alives = 'gradwire_calls_total{code="OK",method="KeepLeaseAlive"}'
            goal = server.metrics()[keep_alives] + 5  # Longer than the lease.
            wait_until(lambda: server.metrics()[keep_alives] >= goal)
            assert server.call_with_bytes("/grpc.health.v1.Health/Check", b"") == b"\x08\x01"
            assert leased.evaluate(None).outputs == {"y": 2}
            assert not any(call.done() for call in calls)
        finally:
            for call in calls:
                call.cancel()


@contextlib.contextmanager
def waiting_steps(server, client, count, before=lambda: None):
    """Steps that wait for gradients, of a method that has just been quick."""
    params = client.parameters({"w": [1.0]})
    sgd, grads = params.optimizer("sgd", lr=0.1), client.gradients(params, {"w": [1.0]})
    for _ in range(50):
        sgd.step(grads)
    request = StepOptimizerRequest(optimizer=sgd.handle, gradients=grads.handle, min_weight=1e9)
    start = server.channel.unary_unary(f"/{SERVICE.full_name}/StepOptimizer")
    server.call("GetServerInfo")
    before()
    calls = [start.future(request.SerializeToString()) for _ in range(count)]
    try:
        yield calls
    finally:
        for call in calls:
            call.cancel()


def test_calls_that_wait_unexpectedly_each_get_a_thread():
    with (
        Server.on("cpu") as server,
        server.connect() as client,
        waiting_steps(server, client, 300) as calls,
    ):
        wait_until(lambda: server.metrics()["gradwire_running_calls"] >= len(calls))
        assert server.call_with_bytes("/grpc.health.v1.Health/Check", b"") == b"\x08\x01"
        assert client.graph("y = 2").evaluate(None).outputs == {"y": 2}
        assert not any(call.done() for call in calls)


def test_a_server_that_gets_no_more_threads_refuses_calls_and_still_answers():
    # With stacks this large, a limit on addresses stops new threads and nothing else.
    server = Server("--device=cpu", *LOOPBACK_FLAGS, wrapper=["prlimit", f"--stack={512 * MIB}"])

    def limit_addresses():
        pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[0])
        room = pages * resource.getpagesize() + 256 * MIB
        resource.prlimit(server.process.pid, resource.RLIMIT_AS, (room, room))

    with server.process, server.channel, contextlib.ExitStack() as stack:
        stack.callback(server.process.kill)
        client = stack.enter_context(server.connect())
        calls = stack.enter_context(waiting_steps(server, client, 100, before=limit_addresses))
        wait_until(lambda: any(call.done() for call in calls))
        refusal = next(call for call in calls if call.done())
        assert refusal.code().name == "RESOURCE_EXHAUSTED"
        assert "no more threads" in refusal.details()
        assert client.info().version


@pytest.mark.parametrize("shape", ["(2**40,)", "(2**20, 2**20)", "(2**38, 4)"])
def test_a_deadline_ends_one_kernel_that_would_take_hours(shape):
    text = f"loss = sum(max(sin(w * arange(2**40).reshape({shape})), axis=-1))"
    with Server.on("cpu", "--threads=2") as server:
        with gradwire.connect(server.address, timeout_seconds=0.5, retry_seconds=0) as hasty:
            call = hasty.submit(hasty.graph(text).evaluate, None, {"w": 0.5})
            assert call.exception().code.name == "DEADLINE_EXCEEDED"
        wait_until(lambda: server.metrics()["gradwire_running_calls"] == 0)


def test_a_deadline_ends_a_sparse_step_with_a_long_transform():
    text = "r = g * sum(sin(total(g) * arange(2**40)))"
    with Server.on("cpu") as server, server.connect() as client:
        params = client.parameters({"w": np.ones((1000, 4))}, name="model")
        client.gradients(params, {"w": gradwire.SparseRows([1], [[1.0] * 4])}, name="g")
        params.optimizer("sgd", lr=1, name="sgd")
        with gradwire.connect(server.address, timeout_seconds=1, retry_seconds=0) as hasty:
            call = hasty.submit(hasty.open("sgd").step, hasty.open("g"), transform=text)
            assert call.exception().code.name == "DEADLINE_EXCEEDED"
        wait_until(lambda: server.metrics()["gradwire_running_calls"] == 0)
        assert params.version == 0


@pytest.mark.parametrize("is_stopping", [False, True])
def test_a_revoked_token_ends_its_running_call(shared_server, token_file, is_stopping):
    with shared_server.connect(token=TOKENS["red"]) as red:
        call = red.submit(red.graph(ENDLESS).evaluate, red.parameters({"w": np.eye(2048)}))
        wait_until(lambda: shared_server.metrics()["gradwire_running_calls"] == 1)
        if is_stopping:
            shared_server.process.terminate()
            wait_until(lambda: "stopping" in shared_server.log())
        token_file.write_text("")
        assert call.exception().code.name == "UNAUTHENTICATED"
        if is_stopping:
            assert shared_server.process.wait(PATIENCE_SECONDS) == 0


def test_a_quiet_server_gives_its_spare_memory_back(device):
    with Server.on(device, "--idle-timeout=0.5") as server, server.connect() as client:
        params = client.parameters({"w": np.ones(1000)})
        graph = client.graph("loss = sum(w * w)")
        for _ in range(2):  # A replayed plan must not count on the blocks that it had.
            client.parameters(mebibytes(3)).release()
            for _ in range(3):
                assert graph.gradient(params).grads.fetch()["w"].tolist() == [2] * 1000
            wait_until(lambda: server.metrics()["gradwire_device_memory_reserved_bytes"] < MIB)


def test_metrics_add_up_what_calls_report(device):
    with Server.on(device) as server, server.connect() as client:
        params = client.parameters({"w": np.ones(1000)})
        graph = client.graph("loss = sum(log(w * x))")
        before = server.metrics()
        result = graph.gradient(params, {"x": np.ones(1000)})
        after = server.metrics()
        grown = {name: after[name] - before[name] for name in before}
        assert grown["gradwire_launches_total"] == result.stats.launches > 0
        assert grown["gradwire_transfers_total"] == result.stats.transfers
        assert 8000 < grown['gradwire_moved_bytes_total{direction="in"}'] < 9000
        for kind in ("queue", "compile", "compute"):
            assert grown[f"gradwire_{kind}_seconds_count"] == 1
        assert grown["gradwire_compute_seconds_sum"] == pytest.approx(result.stats.compute_seconds)
        if not REAL_GPU:
            assert after.get("gradwire_gpu_utilization_ratio") == (
                0.25 if device == "cuda" else None
            )

        with pytest.raises(gradwire.NonFiniteGradientError):
            params.optimizer("sgd", lr=1).step(result.grads * np.nan, non_finite="refuse")
        assert server.metrics()['gradwire_refused_gradients_total{reason="non_finite"}'] == 1


@pytest.mark.skipif(REAL_GPU or not HAS_CUDA, reason="only the simulator can lose its device")
def test_a_fatal_cuda_error_turns_health_off_and_ends_the_process():
    server = Server(
        "--device=cuda",
        *LOOPBACK_FLAGS,
        wrapper=WITH_CUDA,
        GRADWIRE_SIM_LOSE_DEVICE_AT_LAUNCH="100",
    )
    with server.process, server.channel, server.connect(retry_seconds=0) as client:
        health = server.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(health) == b"\x08\x01"
        graph = client.graph("y = x + 1")
        with refused("INTERNAL", "SERVER_FAULT", "CUDA failed"):
            for _ in range(100):
                graph.evaluate(None, {"x": 1.0})
        assert next(health) == b"\x08\x02"
        assert server.process.wait() == 3
    assert "the device is lost" in server.log()
