"""The norms of single examples' gradients, and their clipped and noised sum."""

import numpy as np
import pytest

from tests.harness import assert_tensors, refused
from tests.server.stubs import holdings, scalars

CLASSIFIER = """
h = tanh(mean(table[tokens], axis=1) + x @ w + b)
loss = cross_entropy(h * scale, labels)
"""


def model(dtype=np.float64):
    random = np.random.default_rng(1)
    shapes = {"table": (7, 4), "w": (3, 4), "b": 4, "scale": (), "unused": 2}
    return {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


def examples(count, dtype=np.float64):
    random = np.random.default_rng(2)
    return {
        "tokens": random.integers(0, 7, (count, 3)),
        "x": random.normal(size=(count, 3)).astype(dtype),
        "labels": random.integers(0, 4, count),
    }


def one_by_one(graph, params, inputs):
    for i in range(len(inputs["x"])):
        yield graph.gradient(params, {name: value[i : i + 1] for name, value in inputs.items()})


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float16, 1e-5)])
def test_norms_and_the_clipped_sum_equal_a_loop(client, dtype, tolerance):
    params, graph = client.parameters(model(dtype)), client.graph(CLASSIFIER)
    inputs = examples(6, dtype)
    loop = list(one_by_one(graph, params, inputs))
    norms = [each.grads.norm() for each in loop]
    limit = np.median(norms)

    result = graph.per_example(params, inputs, clip_norm=limit)
    assert result.norms.dtype == np.float64
    np.testing.assert_allclose(result.norms, norms, tolerance)
    assert_tensors(result.outputs, {"loss": [each.outputs["loss"] for each in loop]}, tolerance)
    expected = sum(each.grads.clip_norm(limit) for each in loop).fetch()
    assert expected["unused"] is None
    assert_tensors(result.grads.fetch(), expected, tolerance, tolerance)


def test_the_mean_without_a_limit_is_the_gradient_of_the_batch(client):
    params, graph, inputs = client.parameters(model()), client.graph(CLASSIFIER), examples(7)
    total = client.accumulator(params)
    for part in (slice(0, 2), slice(2, 2), slice(2, 3), slice(3, 7)):
        some = {name: value[part] for name, value in inputs.items()}
        result = graph.per_example(params, some, into=total, weight=2)
        assert result.norms.shape == result.outputs["loss"].shape == (len(some["x"]),)
    assert total.weight == 2 * 7
    assert_tensors(total.mean().fetch(), graph.gradient(params, inputs).grads.fetch(), atol=1e-14)


def test_no_examples_add_nothing(client):
    result = client.graph(CLASSIFIER).per_example(model(), examples(0), clip_norm=1, noise_std=1)
    assert result.grads.weight == 0
    assert_tensors(result.grads.fetch(), dict.fromkeys(model()))


def test_the_cost_does_not_depend_on_the_number_of_examples(client):
    params, graph = client.parameters(model()), client.graph(CLASSIFIER)
    few, many = (
        graph.per_example(params, examples(count), clip_norm=1, noise_std=1).stats
        for count in (5, 19)
    )
    assert (few.launches, few.transfers) == (many.launches, many.transfers)


def test_one_norm_covers_all_the_sets_and_only_what_is_chosen(client):
    first, second = client.parameters({"a": 1.0, "c": 1.0}), client.parameters({"b": 1.0})
    graph = client.graph("loss = sum(k * x * (3 * a + 4 * b + c))")
    data = client.parameters({"x": [1.0, 0.0, 4.0]})
    result = graph.per_example(
        [first, second], [data, {"k": 2.0}], examples="x", wrt=["a", "b"], clip_norm=20
    )
    assert result.norms.tolist() == [10, 0, 40]
    assert_tensors(result.grad_sets[0].fetch(), {"a": 6 + 12, "c": None})
    assert_tensors(result.grad_sets[1].fetch(), {"b": 8 + 16})


def test_a_limit_of_zero_leaves_zeros(client):
    result = client.graph("loss = sum(w * x)").per_example({"w": 1.0}, {"x": [0, 2.0]}, clip_norm=0)
    assert_tensors(result.grads.fetch(), {"w": 0})


def test_each_example_has_its_own_dropout_mask(client):
    graph = client.graph("y = dropout(w * x, 0.5)\nloss = sum(y)")
    result = graph.per_example({"w": np.ones(64)}, {"x": np.ones((5, 64))}, outputs="y", seed=3)
    masks = result.outputs["y"][:, 0]
    assert len({mask.tobytes() for mask in masks}) == 5
    np.testing.assert_allclose(result.norms, np.linalg.norm(masks, axis=1))
    assert_tensors(result.grads.fetch(), {"w": masks.sum(axis=0)})


def noise(client, count=2, **options):
    graph = client.graph("loss = sum(x) * sum(a + b)")
    params = {"a": np.ones(2000), "b": np.ones(2000)}
    result = graph.per_example(params, {"x": np.zeros(count)}, noise_std=3, **options)
    return result.seed, result.grads.fetch()


def test_noise_is_normal_and_added_once(client):
    _, found = noise(client, seed=1)
    # Four standard errors.
    for values in found.values():
        assert abs(values.mean()) < 4 * 3 / 2000**0.5 and abs(values.std() - 3) < 4 * 3 / 4000**0.5
    assert abs(np.corrcoef(found["a"], found["b"])[0, 1]) < 4 / 2000**0.5
    assert_tensors(noise(client, count=9, seed=1)[1], found, rtol=0)


def test_noise_follows_the_seed_on_every_device(client, cpu_client):
    seed, found = noise(client)
    assert_tensors(noise(cpu_client, seed=seed)[1], found, atol=1e-12)
    assert not np.any(noise(client, seed=seed + 1)[1]["a"] == found["a"])


def test_a_bad_index_in_one_example_changes_nothing(server, client):
    params, graph, inputs = client.parameters(model()), client.graph(CLASSIFIER), examples(4)
    total = client.accumulator(params)
    # One past the end, which in the examples' gradients together is the next example's first row.
    inputs["tokens"][1, 2] = 7
    before = holdings(server)
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "index"):
        graph.per_example(params, inputs, into=total)
    assert total.count == 0 and holdings(server) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"examples": []}, "names no tensor of examples"),
        ({"examples": "z"}, "names 'z', but the call binds no tensor"),
        ({"examples": ["x", "x"]}, "'x' is listed twice"),
        ({"examples": "k"}, r"'k' has shape \(\)"),
        ({"examples": ["x", "short"]}, r"'short' has shape \(1,\) beside 2 examples"),
        ({"examples": "w"}, "'w' holds examples, so it must be frozen"),
        ({"clip_norm": -1}, "clip_norm"),
        ({"clip_norm": np.inf}, "clip_norm"),
        ({"noise_std": np.nan}, "noise_std"),
        ({"output": "y"}, "reduce it to one element"),
        ({"wrt": "x"}, "cannot go with"),
        ({"weight": "loss"}, "cannot go with"),
        ({"updates": {"s": "loss"}}, "cannot go with"),
    ],
)
def test_a_wrong_request_is_refused(client, options, message):
    params = client.parameters({"w": [1.0, 2.0], "s": 1.0}, frozen="s")
    graph = client.graph("y = w * x\nloss = sum(y)")
    inputs = {"x": [1.0, 2.0], "short": [1.0], "k": 1.0}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", message):
        graph.per_example(params, inputs, **{"examples": "x"} | options)


def test_it_takes_no_direction_cotangent_or_tape(server, client):
    params = client.parameters({"w": 1.0})
    tape = client.graph("loss = w").forward(params)
    request = {
        "computation": {"text": "loss = w", "parameters": [{"parameters": params.handle}]},
        "targets": [{"parameters": params.handle}],
        "per_example": {"inputs": ["x"]},
    }
    for more in (
        {"direction": {"tensors": scalars(w=1)}},
        {"cotangent": {"floats": [1]}},
        {"computation": {"tape": tape.handle}},
    ):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "cannot go with"):
            server.call("ComputeGradient", **request | more)
