"""Jacobian-vector and Hessian-vector products."""

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused
from tests.server.stubs import holdings, scalars

NETWORK = """
h = tanh(x @ w + b)
f = softmax(h * table[rows])
best = argmax(f, axis=1)
loss = sum(f * f) + sum(max(h, axis=0) * b[::-1])
"""
RANDOM = np.random.default_rng(1)
PARAMS = {
    "w": RANDOM.normal(size=(3, 4)),
    "b": RANDOM.normal(size=4),
    "table": RANDOM.normal(size=(6, 4)),
}
INPUTS = {"x": RANDOM.normal(size=(5, 3)), "rows": np.array([0, 2, 2, 5, 1])}


def directions(*batch):
    random = np.random.default_rng(2)
    floats = PARAMS | {"x": INPUTS["x"]}
    return {name: random.normal(size=(*batch, *value.shape)) for name, value in floats.items()}


def moved(tensors, tangents, step):
    return {name: value + step * tangents.get(name, 0) for name, value in tensors.items()}


def central_difference(function, tangents, step=1e-6):
    ahead, behind = (
        function(moved(PARAMS, tangents, by), INPUTS | moved({"x": INPUTS["x"]}, tangents, by))
        for by in (step, -step)
    )
    return {name: (ahead[name] - behind[name]) / (2 * step) for name in ahead}


def test_a_jvp_is_the_slope_of_the_outputs(client):
    graph, tangents = client.graph(NETWORK), directions()
    result = graph.jvp(PARAMS, INPUTS, tangents, output="f", outputs=["loss", "best"])
    slopes = central_difference(
        lambda *tensors: graph.evaluate(*tensors, outputs=["f", "loss"]).outputs, tangents
    )
    assert_tensors(result.tangents, slopes | {"best": None}, atol=1e-8)
    assert result.tangent is result.tangents["f"]
    values = graph.evaluate(PARAMS, INPUTS, outputs=["f", "loss", "best"]).outputs
    assert_tensors(result.outputs, values)


def test_an_hvp_is_the_slope_of_the_gradients(client):
    graph, tangents, wrt = client.graph(NETWORK), directions(), [*PARAMS, "x"]

    def gradients(params, inputs):
        result = graph.gradient(params, inputs, wrt=wrt)
        return result.grads.fetch() | result.input_grads

    result = graph.hvp(PARAMS, INPUTS, tangents, wrt=wrt)
    found = result.grads.fetch() | result.input_grads
    assert_tensors(found, central_difference(gradients, tangents), atol=1e-8)


def test_a_batch_of_directions_equals_a_loop(client):
    params, graph, batch = client.parameters(PARAMS), client.graph(NETWORK), directions(3)
    jvp = graph.jvp(params, INPUTS, batch, output="f", batched=True)
    hvp = graph.hvp(params, INPUTS, batch, wrt=[params, "x"], batched=True)
    assert jvp.outputs["f"].shape == (5, 4) and hvp.outputs["loss"].shape == ()
    for i in range(3):
        tangents = {name: value[i] for name, value in batch.items()}
        one = graph.jvp(params, INPUTS, tangents, output="f")
        assert_tensors({"f": jvp.tangent[i]}, one.tangents, atol=1e-14)
        one = graph.hvp(params, INPUTS, tangents, wrt=[params, "x"])
        found = {name: value[i] for name, value in (hvp.grads | hvp.input_grads).items()}
        assert_tensors(found, one.grads.fetch() | one.input_grads, atol=1e-14)


@pytest.mark.parametrize("call", ["jvp", "hvp"])
def test_the_cost_does_not_depend_on_the_number_of_directions(client, call):
    params, compute = client.parameters(PARAMS), getattr(client.graph(NETWORK), call)
    few, many = (compute(params, INPUTS, directions(n), batched=True).stats for n in (2, 13))
    assert (few.launches, few.transfers) == (many.launches, many.transfers)


def test_a_batch_may_be_empty(client):
    graph = client.graph(NETWORK)
    result = graph.jvp(PARAMS, INPUTS, directions(0), output="f", batched=True)
    assert result.tangent.shape == (0, 5, 4)
    assert graph.hvp(PARAMS, INPUTS, directions(0), batched=True).grads["w"].shape == (0, 3, 4)


def test_tangents_may_be_sets(client):
    params, graph = client.parameters(PARAMS), client.graph(NETWORK)
    gradients = graph.gradient(params, INPUTS, wrt=["b", "table"]).grads
    assert graph.jvp(params, INPUTS, gradients).tangent == pytest.approx(gradients.norm() ** 2)
    for on_device in (gradients, params):
        expected = graph.hvp(params, INPUTS, on_device.fetch() | {"x": INPUTS["x"]}).grads.fetch()
        found = graph.hvp(params, INPUTS, [on_device, {"x": INPUTS["x"]}]).grads.fetch()
        assert_tensors(found, expected, atol=1e-14)


def test_products_and_tangents_may_be_sparse_rows(client):
    params = client.parameters({"table": np.arange(4096.0)})
    graph, inputs = client.graph("loss = sum(table[rows] ** 2)"), {"rows": [7, 3, 7]}
    product = graph.hvp(params, inputs, params).grads
    found = product.fetch(sparse=True)["table"]
    assert (found.rows.tolist(), found.values.tolist()) == ([3, 7], [6, 28])
    assert graph.jvp(params, inputs, product).tangent == 6**2 + 28**2


def test_a_tangent_follows_a_prefix(client):
    online, target = client.parameters({"w": 2.0}), client.parameters({"w": 3.0})
    graph, both = (
        client.graph("loss = w * target.w ** 2"),
        [online, gradwire.Binding(target, "target")],
    )
    assert graph.jvp(both, None, {"target": online}).tangent == 2 * (2 * 2 * 3)
    products = graph.hvp(both, None, {"target.w": [1, 2]}, batched=True).grads
    assert_tensors(products, {"w": [6, 12], "target.w": [4, 8]})


def test_what_the_direction_does_not_move_has_a_zero_derivative(client):
    params = client.parameters({"w": [1.0, 2.0], "v": 3.0, "unused": 1.0})
    graph = client.graph("y = w * w\nloss = sum(y) + v")
    assert_tensors(graph.jvp(params, None, {"v": 1}, output="y").tangents, {"y": [0, 0]})
    products = graph.hvp(params, None, {"w": [1, 0]}).grads.fetch()
    assert_tensors(products, {"w": [2, 0], "v": 0, "unused": None})


def test_an_hvp_takes_a_cotangent_and_an_accumulator(client):
    params, graph = client.parameters({"w": [1.0, 2.0]}), client.graph("y = w ** 3")
    total = client.accumulator(params)
    for _ in range(2):
        graph.hvp(params, None, {"w": [1, 10]}, cotangent=[1, -1], into=total, weight=2)
    assert_tensors(total.fetch(), {"w": [4 * 6, 4 * -120]})
    assert total.weight == 4


def test_kept_tangents_go_on_through_another_graph(client):
    first = client.graph("h = w ** 2").jvp({"w": [1.0, 3.0]}, None, {"w": [1, 2]}, keep="h")
    second = client.graph("y = h ** 2").jvp(first.kept, None, first.kept_tangents)
    assert_tensors(second.tangents, {"y": [4 * 1, 4 * 27 * 2]})


def test_the_derivatives_of_float16_are_float32(client):
    params, graph = {"w": np.float16([1, 2])}, client.graph("y = w ** 3\nloss = sum(y)")
    tangents = {"w": np.float16([1, 30000])}
    jvp = graph.jvp(params, None, tangents, output="y").tangent
    hvp = graph.hvp(params, None, tangents).grads.fetch()["w"]
    assert jvp.dtype == hvp.dtype == np.float32
    assert jvp.tolist() == [3, 360000] and hvp.tolist() == [6, 360000]


def test_all_directions_see_one_dropout_mask(client):
    graph, w = client.graph("y = dropout(w, 0.5)"), np.ones(64)
    result = graph.jvp({"w": w}, None, {"w": [w, 3 * w]}, batched=True, seed=5)
    y = result.outputs["y"]
    assert set(y) == {0, 2}
    assert_tensors(result.tangents, {"y": [y, 3 * y]})


@pytest.mark.parametrize("call", ["jvp", "hvp"])
@pytest.mark.parametrize(
    ("tangents", "batched", "message"),
    [
        ({}, False, "no tangent"),
        ({"b": None}, False, "no tangent"),
        ({"c": 1}, False, "tangent of 'c', but the call binds no tensor"),
        ({"rows": np.ones(5)}, False, "'rows' is int64"),
        ({"b": np.ones(5)}, False, r"'b' must have shape \(4,\), but has \(5,\)"),
        ({"b": np.ones((2, 4))}, False, r"'b' must have shape \(4,\)"),
        ({"b": 1}, True, "with the batch first"),
        ({"b": np.ones((2, 4)), "w": np.ones((3, 3, 4))}, True, r"'w' must have shape \(2, 3, 4\)"),
    ],
)
def test_a_wrong_direction_is_refused(server, client, call, tangents, batched, message):
    params, compute = client.parameters(PARAMS), getattr(client.graph(NETWORK), call)
    before = holdings(server)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", message):
        compute(params, INPUTS, tangents, batched=batched)
    assert holdings(server) == before


def test_a_tensor_has_one_tangent(client):
    params, graph = client.parameters({"w": 1.0}), client.graph("y = w")
    for first in (params, {"w": 1}):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "'w' has two tangents"):
            graph.jvp(params, None, [first, {"w": 1}])


def test_a_batch_cannot_pass_the_highest_rank(client):
    graph = client.graph("y = reshape(w, (1, 1, 1, 1, 1, 1, 1, 1))")
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "highest rank is 8"):
        graph.jvp({"w": 1.0}, None, {"w": [1, 2]}, batched=True)


def test_a_batch_of_products_is_no_gradient_set(server, model):
    parameters, _ = model
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "ask for the targets inline"):
        server.call(
            "ComputeGradient",
            computation={"text": "loss = w * w", "parameters": [{"parameters": parameters}]},
            targets=[{"parameters": parameters}],
            direction={"tensors": scalars(w=1), "batched": True},
        )


def test_a_tangent_is_not_sparse(server):
    tangent = scalars(w=1)[0] | {"rows": {"shape": [1], "ints": [0]}}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "'w' has rows"):
        server.call(
            "Evaluate",
            computation={"text": "y = w", "inputs": scalars(w=1)},
            direction={"tensors": [tangent]},
        )
