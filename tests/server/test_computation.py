"""What a computing call takes: bindings, constants, seeds, targets, updates and destinations."""

import numpy as np
import pytest

from gradwire import Binding
from tests.harness import assert_tensors, refused


def test_a_prefix_binds_a_second_set_of_the_same_names(client):
    online, target = client.parameters({"w": [3.0, 4.0]}), client.parameters({"w": [1.0, 1.0]})
    graph = client.graph("loss = sum((w - target.w) ** 2)")
    result = graph.gradient(online, Binding(target, prefix="target"))
    assert_tensors(result.outputs | result.grads.fetch(), {"loss": 13, "w": [4, 6]})


def test_both_uses_of_a_set_bound_twice_add_to_its_gradient(client):
    params = client.parameters({"w": 3.0})
    result = client.graph("loss = w * again.w").gradient([params, Binding(params, "again")])
    assert_tensors(result.grads.fetch(), {"w": 6})


def test_an_overridden_parameter_is_absent(client):
    params = client.parameters({"a": 2.0, "b": 3.0})
    result = client.graph("loss = a * b").gradient(params, Binding({"b": 10.0}, overrides=True))
    assert_tensors(result.outputs | result.grads.fetch(), {"loss": 20, "a": 10, "b": None})


def test_one_pass_serves_several_sets_each_with_its_own_accumulator(client):
    actor, critic = client.parameters({"a": 2.0}), client.parameters({"c": 3.0})
    total, graph = client.accumulator(critic), client.graph("loss = a * c")
    result = graph.gradient([actor, critic], into=[None, total], weight=[None, 10])
    assert result.grad_sets[1] is total
    assert_tensors(result.grads.fetch() | total.fetch(), {"a": 3, "c": 20})
    assert (result.grads.weight, total.weight) == (1, 10)


def test_frozen_integer_unasked_and_unreached_parameters_are_absent(client):
    tensors = {"asked": 1.0, "frozen": 2.0, "integer": 3, "unasked": 4.0, "unreached": 5.0}
    params = client.parameters(tensors, frozen=["frozen"])
    graph = client.graph("loss = asked * frozen * integer * unasked")
    grads = graph.gradient(params, wrt=["asked", "frozen", "unreached"]).grads
    assert_tensors(grads.fetch(), dict.fromkeys(tensors) | {"asked": 24})


def test_unfreezing_changes_the_next_call(client):
    params = client.parameters({"a": 2.0, "b": 3.0}, frozen=["b"])
    graph = client.graph("loss = a * b")
    assert_tensors(graph.gradient(params).grads.fetch(), {"a": 3, "b": None})
    params.unfreeze()
    assert_tensors(graph.gradient(params).grads.fetch(), {"a": 3, "b": 2})


def test_gradients_by_inputs_come_back_apart_and_unweighted(client):
    params, graph = client.parameters({"w": [1.0, 2.0]}), client.graph("loss = sum(w * x)")
    result = graph.gradient(params, {"x": [3.0, 4.0], "y": 0.0}, wrt=[params, "x", "y"], weight=2)
    assert_tensors(result.input_grads, {"x": [1, 2], "y": None})
    assert_tensors(result.grads.fetch(), {"w": [6, 8]})


def test_the_gradient_by_an_integer_is_refused(client):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", r"\Wn\W.*int64"):
        client.graph("loss = 0.5 * n").gradient(None, {"n": 3}, wrt="n")


def test_a_larger_output_needs_a_cotangent(client):
    params, graph = client.parameters({"w": [1.0, 2.0]}), client.graph("y = w * w")
    assert_tensors(graph.gradient(params, cotangent=[1.0, 10.0]).grads.fetch(), {"w": [2, 40]})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "cotangent"):
        graph.gradient(params)


def test_each_value_of_the_constants_gets_its_own_plan(client):
    graph = client.graph("""
        y = x
        for _ in range(steps):
            y = y * rate
        if negate:
            y = -y
    """)
    for steps, rate, negate, y in [(2, 0.5, False, 2), (3, 0.5, True, -1), (3, 2, True, -64)]:
        constants = {"steps": steps, "rate": rate, "negate": negate}
        result = graph.evaluate({"x": 8.0}, outputs="y", constants=constants)
        assert_tensors(result.outputs, {"y": y})


def test_a_seed_repeats_a_call_and_a_missing_one_is_drawn(client):
    graph = client.graph("a = normal((100,))\nb = normal((100,))")
    first, second = graph.evaluate(outputs=["a", "b"]), graph.evaluate(outputs=["a", "b"])
    assert first.seed != second.seed
    assert not np.any(first.outputs["a"] == second.outputs["a"])
    assert not np.any(first.outputs["a"] == first.outputs["b"])
    again = graph.evaluate(outputs=["a", "b"], seed=first.seed)
    assert_tensors(again.outputs, first.outputs, rtol=0)


def test_the_backward_pass_sees_the_forward_passes_random_numbers(client):
    text = "noise = uniform((50,))\nloss = sum(w * noise)"
    result = client.gradient(text, {"w": np.ones(50, np.float32)}, outputs="noise")
    assert_tensors(result.grads, {"w": result.outputs["noise"]}, rtol=0)


def test_a_seeded_graph_makes_the_same_parameters_again(client):
    text = "scale = 0.5\nw = scale * normal((n, 10))\nb = zeros(10)"
    options = {"outputs": ["w", "b"], "constants": {"n": 100}}
    first = client.parameters(text, **options)
    again = client.parameters(client.graph(text), seed=first.seed, **options)
    assert first.names == ("w", "b")
    assert_tensors(again.fetch(), first.fetch(), rtol=0)
    assert first.fetch()["w"].std() == pytest.approx(0.5, abs=0.1)


def test_a_deterministic_scatter_gives_the_same_bits(client):
    random = np.random.default_rng(3)
    inputs = {"i": random.integers(0, 4, 3000), "x": random.normal(size=3000).astype(np.float32)}
    params = client.parameters({"w": np.zeros(4, np.float32)})
    graph = client.graph("loss = sum(w[i] * x)")
    first, *others = (graph.gradient(params, inputs, deterministic=True).grads for _ in range(4))
    assert_tensors(first.fetch(), {"w": np.bincount(inputs["i"], inputs["x"])}, atol=1e-3)
    for other in others:
        assert_tensors(other.fetch(), first.fetch(), rtol=0)


def test_an_update_overwrites_a_frozen_tensor_and_keeps_the_version(client):
    params = client.parameters({"w": 1.0, "running": 8.0}, frozen=["running"])
    graph = client.graph("moved = (net.running + mean(x)) / 2\nloss = net.w * net.running")
    result = graph.gradient(
        Binding(params, "net"), {"x": [1.0, 3.0]}, updates={"net.running": "moved"}
    )
    assert_tensors(result.grads.fetch(), {"w": 8, "running": None})
    assert_tensors(params.fetch(), {"w": 1, "running": 5})
    assert params.version == 0


def test_an_update_of_a_trainable_tensor_is_refused(client):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "frozen"):
        client.graph("y = 2 * w").evaluate(client.parameters({"w": 1.0}), updates={"w": "y"})


def test_kept_outputs_are_another_calls_inputs(client):
    graph = client.graph("h = 2 * x\ntotal = sum(h)")
    first = graph.evaluate({"x": [1.0, 2.0]}, outputs="total", keep="h")
    assert_tensors(first.outputs, {"total": 6})
    assert_tensors(client.graph("y = h + 1").evaluate(first.kept).outputs, {"y": [3, 5]})


def test_a_kept_output_does_not_follow_the_parameter_that_it_equals(client):
    params = client.parameters({"w": [1.0, 2.0]})
    result = client.graph("before = w\nloss = sum(w)").gradient(params, keep="before")
    params.optimizer("sgd", lr=1).step(result.grads)
    assert_tensors(result.kept.fetch() | params.fetch(), {"before": [1, 2], "w": [0, 1]})


def test_inline_and_dropped_results_leave_no_handle(server, client):
    a, b = client.parameters({"a": 2.0, "idle": 0.0}), client.parameters({"b": 3.0})
    handle_count = client.info().handle_count
    reply = server.call(
        "ComputeGradient",
        computation={
            "text": "loss = a * b",
            "parameters": [{"parameters": a.handle}, {"parameters": b.handle}],
        },
        targets=[
            {"parameters": a.handle, "destination": "DESTINATION_INLINE"},
            {"parameters": b.handle, "destination": "DESTINATION_DROP"},
        ],
        outputs=[{"name": "loss", "destination": "DESTINATION_DROP"}],
    )
    inline, dropped = reply["results"]
    assert inline["tensors"][0]["tensor"]["doubles"] == [3]
    assert inline["tensors"][1] == {"name": "idle"}
    assert "tensors" not in dropped
    assert not reply.get("outputs")
    assert client.info().handle_count == handle_count


def test_random_numbers_are_the_same_on_both_devices(client, cpu_client):
    text = "y = stack([normal(5000), uniform(5000), dropout(ones(5000), 0.3)])"
    here, there = (each.graph(text).evaluate(seed=1).outputs["y"] for each in (client, cpu_client))
    np.testing.assert_array_equal(here, there)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_narrow_uniform_stays_below_one(client, dtype):
    graph = client.graph(f"y = float32(max(uniform(20000, {dtype})))")
    assert 0.99 < graph.evaluate(seed=0).outputs["y"] < 1
