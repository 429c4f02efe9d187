"""What makes the workloads fast, as counts. No test looks at a time."""

import numpy as np
import pytest

from bench.calls import load_call
from bench.workloads import WORKLOADS
from tests.harness import Server

# The batch, and the most launches on the CPU and on CUDA.
LAUNCHES = {
    "gaussian": (10, 6, 7),
    "flat": (100, 18, 21),
    "broadcast": (128, 3, 4),
    "policy": (128, 2, 3),
    "embedding": (64, 9, 11),
    "mlp": (2, 15, 19),
    "transformer": (1, 33, 39),
    "unet": (1, 35, 52),
    "algebra": (2, 4, 6),
    "jacobian": (12, 12, 12),
}
MEMORY_BOUND = ("broadcast", "policy", "embedding", "algebra")


@pytest.fixture(scope="module")
def server(device):
    """Of its own, since other tests' leases would change its memory."""
    with Server.on(device) as running:
        yield running


@pytest.mark.parametrize("name", LAUNCHES)
def test_a_warm_call_launches_and_moves_little_and_allocates_nothing(server, client, device, name):
    batch, *most_launches = LAUNCHES[name]
    workload = WORKLOADS[name][0](np.random.default_rng(0), batch)
    call = load_call(client, workload)
    for _ in range(2):  # A call's results outlive the next one's start.
        call()
    before = server.metrics()["gradwire_device_allocations_total"]
    stats = call()
    assert server.metrics()["gradwire_device_allocations_total"] == before > 0
    assert stats.compile_seconds == 0
    assert stats.launches <= most_launches[device == "cuda"]
    assert stats.host_waits <= 1
    if name in MEMORY_BOUND:
        assert 0.95 < stats.moved_bytes / workload.moved_bytes < 1.2


@pytest.mark.parametrize(
    ("text", "floats"),
    [
        ("y = tanh(x) * 2 + x", 2 * 60_000),
        ("y = x + x[0]", 2 * 60_000),
        ("y = sum(x[:, ::3], axis=1)", 20_000 + 200),
        ("y = x @ transpose(x)", 60_000 + 200 * 200),
        ("y = x[rows] * 2", 2 * 5 * 300 + 5 * 2),
    ],
)
def test_moved_bytes_count_each_element_once(client, text, floats):
    inputs = {"x": np.ones((200, 300), "f"), "rows": np.arange(5)}
    assert client.graph(text).evaluate(None, inputs).stats.moved_bytes == 4 * floats
