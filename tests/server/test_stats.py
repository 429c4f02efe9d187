"""No hidden traffic: the counts that a reply carries are true, and don't grow with size."""

import json

import numpy as np
import pytest

from tests.harness import HAS_CUDA, LOOPBACK_FLAGS, REAL_GPU, WITH_CUDA, Server

MODEL = """
def huber(d):
    return where(abs(d) < 1, 0.5 * d * d, abs(d) - 0.5)

q = relu(x @ w + repeat(b[None, :], len(x), axis=0))
loss = mean(huber(q[arange(len(x)), action] - 1))
"""


def counts(stats):
    return {name: getattr(stats, name) for name in ("launches", "transfers", "host_waits")}


def training_calls(client, size):
    """Each kind of call that computes, as a function that returns its statistics."""
    params = client.parameters({"w": np.ones((4, size), "f"), "b": np.zeros(size, "f")})
    inputs = {"x": np.ones((size, 4), "f"), "action": np.arange(size)}
    graph, optimizer = client.graph(MODEL), params.optimizer("adamw")
    total = graph.gradient(params, inputs).grads
    return {
        "evaluate": lambda: graph.evaluate(params, inputs).stats,
        "gradient": lambda: graph.gradient(params, inputs).stats,
        "accumulate": lambda: graph.gradient(params, inputs, into=total).stats,
        "add": lambda: (total + total).stats,
        "scale": lambda: (2 * total).stats,
        "mean": lambda: total.mean().stats,
        "step": lambda: optimizer.step(total, average=True).stats,
    }


def test_the_counts_do_not_grow_with_size(client):
    medium, large = training_calls(client, 100), training_calls(client, 700)
    for name in medium:
        assert counts(large[name]()) == counts(medium[name]()), name


def set_calls(client, count):
    """The calls on whole sets, for so many parameters of assorted shapes."""
    shapes = [(3,), (5, 4), (), (1,), (70,)]
    params = client.parameters({f"p{i}": np.ones(shapes[i % 5], "f") for i in range(count)})
    g = params.unflatten(params.flatten())
    optimizer = params.optimizer("adamw")
    return {
        "add": lambda: g + g,
        "normalize": lambda: client.combine("g / norm(g) + 0.01 * p", g=g, p=params),
        "clip": lambda: g.clip_norm(1),
        "dot": lambda: g.dot(params),
        "statistics": g.statistics,
        "gram": lambda: client.gram(g, params),
        "flatten": g.flatten,
        "step": lambda: optimizer.step(g, average=True, clip_norm=1, non_finite="refuse"),
    }


def test_the_counts_are_the_same_for_ten_and_for_a_thousand_parameters(client):
    def counts_of(call):
        call()
        return counts(client.last_stats)

    few, many = set_calls(client, 10), set_calls(client, 1000)
    for name in few:
        found = counts_of(many[name])
        assert found == counts_of(few[name]), name
        assert found["host_waits"] <= 1 <= found["launches"], name


def test_a_warm_call_compiles_nothing_and_waits_at_most_once(server, client):
    for name, call in training_calls(client, 10).items():
        *_, stats = (call() for _ in range(2))
        assert stats.compile_seconds == 0, name
        assert stats.compute_seconds > 0, name
        assert stats.launches >= 1, name
        assert stats.host_waits <= 1, name
        assert stats.device == server.device


def test_a_chain_of_elementwise_operations_with_a_users_function_is_one_launch(client):
    graph = client.graph("""
        def bend(v):
            return tanh(v) * 0.5 + v * v

        y = bend(bend(bend(bend(bend(x)))))
    """)
    stats = graph.evaluate({"x": np.zeros(1001, np.float32)}).stats
    assert stats.launches == 1
    assert stats.compile_seconds > 0


@pytest.mark.skipif(REAL_GPU or not HAS_CUDA, reason="needs the CUDA simulator")
def test_the_counts_are_the_simulators_own():
    wrapper = [*WITH_CUDA, "env", "LD_PRELOAD=libcounter_probe.so.1"]
    with Server("--device=cuda", *LOOPBACK_FLAGS, wrapper=wrapper) as server:

        def simulators_counts():
            print(file=server.process.stdin, flush=True)
            return json.loads(server.read_line())

        with server.connect() as client:
            for name, call in training_calls(client, 33).items():
                for attempt in range(3):  # Cold, captured as a CUDA graph, and replayed.
                    before, reported, after = simulators_counts(), call(), simulators_counts()
                    seen = {key: after[key] - before[key] for key in after}
                    assert counts(reported) == seen, (name, attempt)
