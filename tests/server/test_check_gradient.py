import numpy as np
import pytest

import gradwire
from tests.harness import refused

RANDOM = np.random.default_rng(0)
W, X = RANDOM.normal(size=(4, 3)), RANDOM.normal(size=(5, 4))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_right_gradient_passes_in_any_dtype(client, dtype):
    graph = client.graph("""
h = dropout(relu(x @ w + b), 0.25).astype(float32)
loss = cross_entropy(h, labels)""")
    params = client.parameters({"w": W.astype(dtype), "b": W[0].astype(dtype), "unread": 1.0})
    check = graph.check(params, {"x": X.astype(dtype), "labels": [0, 2, 1, 1, 0]}, seed=3)
    assert check.passed
    assert list(check.errors) == ["w", "b"]
    assert max(check.errors.values()) < 1e-7
    assert max(check.uncertainties.values()) < 1e-4
    assert check.seed == 3


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ("hook(w, lambda g: 2 * g)", 0.5),
        ("hook(w, lambda g: 1.001 * g)", 0.001),
        ("stop_gradient(w)", 1),
        ("(w + stop_gradient(w))", 0.5),
    ],
)
def test_a_wrong_gradient_fails_under_its_name(client, wrong, error):
    check = client.graph(f"loss = sum(tanh(x @ {wrong}))").check({"w": W, "x": X})
    assert not check
    assert check.failed == ["w"]
    # An error is what lies beyond the uncertainty.
    assert check.errors["w"] + check.uncertainties["w"] == pytest.approx(error, rel=0.002)


def test_one_wrong_element_of_many_fails(cpu_client):
    graph = cpu_client.graph("loss = sum(sin(hook(w, lambda g: where(arange(10000) == 7, 0, g))))")
    assert not graph.check({"w": np.ones(10000, np.float32)})
    assert graph.check({"w": np.ones(10000, np.float32)}, tolerance=0.1)


@pytest.mark.parametrize(
    "loss", ["sum(abs(w))", "sum(relu(w))", "sum(w ** 2)", "sum(w ** 3)", "sum(softmax(w))"]
)
def test_kinks_and_flat_points_are_no_failure(cpu_client, loss):
    assert cpu_client.graph(f"loss = {loss}").check({"w": np.zeros(3)})


def test_a_nan_fails_and_a_smaller_step_avoids_it(cpu_client):
    graph = cpu_client.graph("loss = sum(log(w))")
    check = graph.check({"w": [1e-8]})
    assert check.failed == ["w"]
    assert np.isnan(check.errors["w"])
    assert graph.check({"w": [1e-8]}, step=1e-14)


def test_inputs_cotangents_and_sets_bound_twice(client):
    params = client.parameters({"w": W})
    graph = client.graph("y = sin(x @ w) * (x @ again.w)[array([4, 4, 0, 1, 2])]")
    inputs = [{"x": X}, gradwire.Binding(params, prefix="again")]
    check = graph.check(params, inputs, wrt=[params, "x"], cotangent=X @ W)
    assert (check.passed, list(check.errors)) == (True, ["x", "w"])


def test_a_check_changes_nothing(cpu_server, cpu_client):
    params = cpu_client.parameters({"w": 1.0})
    total = cpu_client.accumulator(params)
    call = {
        "computation": {"text": "loss = w * w", "parameters": [{"parameters": params.handle}]},
        "targets": [{"parameters": params.handle, "into": total.handle}],
    }
    assert cpu_server.call("CheckGradient", compute_gradient=call)["passed"]
    assert total.fetch()["w"] is None


def test_mistakes_are_refused(cpu_server, cpu_client):
    graph = cpu_client.graph("loss = sum(x)")
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "reads no tensor"):
        graph.check({"w": W}, {"x": X})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "the step must be"):
        graph.check({"x": X}, step=-1)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "give a cotangent"):
        cpu_client.graph("y = 2 * x").check({"x": X})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "nothing to check"):
        cpu_server.call("CheckGradient")
