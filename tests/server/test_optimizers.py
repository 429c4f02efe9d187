"""The optimizers against their formulas in NumPy."""

import numpy as np
import pytest

from tests.harness import assert_tensors, refused


def sgd(p, g, state, step, lr=1e-3, momentum=0, nesterov=False, weight_decay=0):
    g = g + weight_decay * p
    velocity = state["velocity"] = momentum * state.get("velocity", 0) + g
    return p - lr * (g + momentum * velocity if nesterov else velocity)


def adamw(p, g, state, step, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
    m = state["m"] = betas[0] * state.get("m", 0) + (1 - betas[0]) * g
    v = state["v"] = betas[1] * state.get("v", 0) + (1 - betas[1]) * g * g
    direction = m / (1 - betas[0] ** step) / (np.sqrt(v / (1 - betas[1] ** step)) + eps)
    return p * (1 - lr * weight_decay) - lr * direction


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        (sgd, {}),
        (sgd, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
        (sgd, {"lr": 0.1, "momentum": 0.5, "nesterov": True}),
        (adamw, {}),
        (adamw, {"lr": 0.1, "betas": (0.5, 0.75), "eps": 0.01, "weight_decay": 0}),
    ],
)
def test_steps_follow_the_formula(client, rule, settings, dtype, tolerance):
    random = np.random.default_rng(2)
    p = random.normal(size=67).astype(dtype)
    params, graph = client.parameters({"p": p}), client.graph("loss = sum(x * sin(p))")
    optimizer, state, p = params.optimizer(rule.__name__, **settings), {}, p.astype(float)
    for step in range(1, 11):
        x = random.normal(size=67).astype(dtype)
        assert optimizer.step(graph.gradient(params, {"x": x}).grads).version == step
        p = rule(p, x * np.cos(p), state, step, **settings)
    assert_tensors(params.fetch(), {"p": p}, tolerance, tolerance)


def test_a_step_averages_clears_and_takes_its_own_rate(client):
    params, graph = client.parameters({"w": 0.0}), client.graph("loss = mean(w * x)")
    total, optimizer = client.accumulator(params), params.optimizer("sgd", lr=100)
    for x in ([2.0], [4.0, 6.0, 8.0]):
        graph.gradient(params, {"x": x}, into=total, weight=len(x))
    optimizer.step(total, average=True, clear=True, lr=0.5)
    assert_tensors(params.fetch(), {"w": -2.5})
    assert (total.weight, total.fetch()) == (0, {"w": None})


def test_an_absent_gradient_leaves_a_parameter_alone_and_a_zero_one_does_not(client):
    params = client.parameters({"absent": 1.0, "zero": 1.0})
    optimizer = params.optimizer("sgd", lr=0.1, momentum=0.9)
    for text in ("loss = absent + zero", "loss = 0 * zero"):
        optimizer.step(client.graph(text).gradient(params).grads)
    assert_tensors(params.fetch(), {"absent": 0.9, "zero": 0.81})


def test_each_parameter_has_its_own_step_count(client):
    params = client.parameters({"early": 1.0, "late": 1.0})
    optimizer = params.optimizer("adamw", lr=0.1)
    for text in ("loss = 2 * early", "loss = 2 * early", "loss = 2 * late"):
        optimizer.step(client.graph(text).gradient(params).grads)
    assert_tensors(params.fetch("late"), {"late": adamw(1.0, 2.0, {}, 1, lr=0.1)})


def test_a_parameter_frozen_after_its_gradient_is_left_alone(client):
    params = client.parameters({"a": 1.0, "b": 1.0})
    grads = client.graph("loss = a + b").gradient(params).grads
    params.freeze("b")
    params.optimizer("sgd", lr=1).step(grads)
    assert_tensors(params.fetch(), {"a": 0, "b": 1})


def test_steps_too_small_for_float16_still_add_up(client):
    params = client.parameters({"w": np.float16(1)})
    grads = client.graph("loss = 1 * w").gradient(params).grads
    optimizer = params.optimizer("sgd", lr=2**-13)
    for _ in range(8):
        optimizer.step(grads)
    np.testing.assert_array_equal(params.fetch()["w"], np.float16(1 - 2**-10), strict=True)


@pytest.mark.parametrize(
    ("rule", "settings", "cause"),
    [
        ("sgd", {"lr": -1}, "learning.rate"),
        ("sgd", {"nesterov": True}, "momentum"),
        ("adamw", {"betas": (0.9, 1)}, "beta2"),
        ("adamw", {"eps": np.nan}, "epsilon"),
    ],
)
def test_a_bad_setting_is_named(cpu_client, rule, settings, cause):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", cause):
        cpu_client.parameters({"w": 1.0}).optimizer(rule, **settings)
