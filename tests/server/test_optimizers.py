"""The update rules, their settings and their state."""

import json

import numpy as np
import pytest

from gradwire import Rule
from tests.harness import ROOT, assert_tensors, refused

PYTORCH = json.loads((ROOT / "tests/data/optimizers.json").read_text())


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
@pytest.mark.parametrize("run", PYTORCH["runs"], ids=lambda run: run["rule"])
def test_a_hundred_steps_follow_pytorch(client, run, dtype, tolerance):
    params = client.parameters({name: np.array(x, dtype) for name, x in PYTORCH["start"].items()})
    graph = client.graph("loss = sum(w ** 4 / 8 + tilt * w) + sum(b * b + 3 * b)")
    optimizer = params.optimizer(run["rule"], **run["settings"])
    for step in range(100):
        inputs, wrt = {"tilt": np.array(step % 7 - 2, dtype)}, ["w", "b"] if step % 3 == 2 else "w"
        assert optimizer.step(graph.gradient(params, inputs, wrt=wrt).grads).version == step + 1
    assert_tensors(params.fetch(), run["end"], tolerance, tolerance)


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


@pytest.mark.parametrize("rule", ["adam", "adamw", "rmsprop"])
def test_float16_with_a_zero_gradient_stays_finite(client, rule):
    params = client.parameters({"w": np.ones(3, "float16")})
    optimizer = params.optimizer(rule)
    optimizer.step(client.gradients(params, {"w": np.zeros(3)}))
    assert_tensors(params.fetch(), {"w": [1, 1, 1]})
    assert {value.dtype.name for value in optimizer.state().fetch().values()} == {
        "int64",
        "float32",
    }


@pytest.mark.parametrize("rule", ["sgd", "adam", "adamw", "rmsprop"])
def test_an_infinite_parameter_stays_so(client, rule):
    params = client.parameters({"logit": -np.inf})
    params.optimizer(rule).step(client.gradients(params, {"logit": 0.0}))
    assert params.fetch()["logit"] == -np.inf


def test_a_custom_rule_has_state_settings_and_steps(client):
    params = client.parameters({"w": [1.0, 1.0], "late": 0.0})
    rule = Rule("m = decay * m + g\np -= lr / step * m", state="m")
    optimizer = params.optimizer(rule, lr=1, decay=0.5)
    optimizer.step(client.gradients(params, {"w": [2.0, 4.0]}))
    optimizer.step(client.gradients(params, {"w": [1.0, 0.0], "late": 3.0}), lr=2)
    assert_tensors(params.fetch(), {"w": [-3, -5], "late": -6})


def test_a_custom_rule_may_reduce_over_a_parameter_and_over_the_set(client):
    params = client.parameters({"a": [3.0, 4.0], "b": [12.0]})
    optimizer = params.optimizer(Rule("p = p - g * norm(p) / global_norm(g)"))
    optimizer.step(client.gradients(params, {"a": [3.0, 0.0], "b": [4.0]}))
    assert_tensors(params.fetch(), {"a": [0, 4], "b": [2.4]})


def test_groups_have_their_own_settings_and_a_step_overrides_them(client):
    params = client.parameters({"l.bias": 0.0, "l.weight": 0.0, "other": 0.0})
    groups = [{"names": "*.bias", "lr": 2}, {"names": "l.*", "momentum": 0.5}]
    optimizer = params.optimizer("sgd", lr=1, groups=groups)
    ones = params.unflatten(np.ones(3))
    optimizer.step(ones)
    assert_tensors(params.fetch(), {"l.bias": -2, "l.weight": -1, "other": -1})
    step = optimizer.step(ones, lr=10, group_settings={0: {"lr": 100, "weight_decay": 0.25}})
    assert_tensors(params.fetch(), {"l.bias": -52, "l.weight": -16, "other": -11})
    assert step.stats.compile_seconds == 0


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_new_optimizer_goes_on_from_a_saved_state(client, dtype):
    params = client.parameters({"w": np.array([1, -2], dtype), "count": 3})
    graph, optimizer = client.graph("loss = sum(w ** 4)"), params.optimizer("adam", lr=0.01)
    for _ in range(3):
        optimizer.step(graph.gradient(params).grads)
    saved, restored = optimizer.state().fetch(), client.parameters(params.fetch())
    master = ["w.master"] if dtype == "float16" else []
    assert list(saved) == ["w.step", "w.exp_avg", "w.exp_avg_sq", *master]

    successor = restored.optimizer("adam", lr=0.01)
    successor.load_state(saved)
    optimizer.step(graph.gradient(params).grads)
    successor.step(graph.gradient(restored).grads)
    assert_tensors(successor.state().fetch(), optimizer.state().fetch(), rtol=0)
    assert_tensors(restored.fetch(), params.fetch(), rtol=0)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"w.velocity": [0.0]}, "no state named 'w.velocity'.*exp_avg"),
        ({"w.exp_avg": [0.0, 0.0]}, r"must be float64\(1,\)"),
        ({"w.step": -1}, "step count of 'w'"),
    ],
)
def test_a_bad_state_changes_nothing(cpu_client, state, cause):
    optimizer = cpu_client.parameters({"w": [1.0]}).optimizer("adam")
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", cause):
        optimizer.load_state({"w.exp_avg_sq": [5.0], **state})
    assert optimizer.state().fetch()["w.exp_avg_sq"] == 0


@pytest.mark.parametrize(
    ("rule", "settings", "cause"),
    [
        ("lion", {}, "'lion'.*sgd, adam, adamw, rmsprop"),
        ("sgd", {"lr": -1}, "lr must be at least 0"),
        ("sgd", {"learning_rate": 1}, "no setting 'learning_rate'; it has 'lr'"),
        ("sgd", {"nesterov": True}, "momentum"),
        ("adamw", {"betas": (0.9, 1)}, "beta2"),
        ("adamw", {"eps": np.nan}, "'eps' must be finite"),
        ("adam", {"groups": [{"names": "b*", "lr": 1}]}, "'b\\*' matches no"),
        ("adam", {"groups": [{"names": "w", "amsgrad": 2}]}, "amsgrad must be 0 or 1"),
        (Rule("p = p - g", state="g"), {}, "'g' is taken"),
    ],
)
def test_a_bad_setting_is_named(cpu_client, rule, settings, cause):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", cause):
        cpu_client.parameters({"w": 1.0}).optimizer(rule, **settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("q = p - g", "must assign"), ("p = p - lr * g", "'lr'"), ("p = sum(g)", "shape")],
)
def test_a_custom_rules_mistake_is_found_at_once(cpu_client, text, cause):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", cause):
        cpu_client.parameters({"w": [1.0, 2.0]}).optimizer(Rule(text))
