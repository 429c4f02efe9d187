"""Accumulation and arithmetic of gradient sets."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.harness import assert_tensors, refused


@pytest.fixture
def params(client):
    return client.parameters({"a": [1.0, 1.0], "b": [1.0, 1.0], "unused": 1.0})


@pytest.fixture
def gradient_of(client, params):
    """Makes a set that has the given entries, and no others."""
    graph = client.graph("loss = sum(a * for_a) + sum(b * for_b)")

    def make(a=None, b=None, **options):
        wrt = [name for name, value in (("a", a), ("b", b)) if value is not None]
        inputs = {"for_a": a or [0.0, 0.0], "for_b": b or [0.0, 0.0]}
        return graph.gradient(params, inputs, wrt=wrt, **options).grads

    return make


def entries(a=None, b=None):
    return {"a": a, "b": b, "unused": None}


def test_unequal_micro_batches_give_the_full_batch(client):
    random = np.random.default_rng(1)
    w, x, y = random.normal(size=3), random.normal(size=(37, 3)), random.normal(size=37)
    params, graph = client.parameters({"w": w}), client.graph("loss = mean((x @ w - y) ** 2)")
    total = client.accumulator(params)
    for rows in np.split(np.arange(37), [1, 8, 8]):  # One is empty, and its mean is NaN.
        graph.gradient(params, {"x": x[rows], "y": y[rows]}, into=total, weight=len(rows))

    assert (total.weight, total.count) == (37, 3)
    assert_tensors(total.fetch(), {"w": 2 * x.T @ (x @ w - y)})
    assert_tensors(total.mean().fetch(), {"w": 2 * x.T @ (x @ w - y) / 37})


def test_the_weight_can_be_an_output(client):
    params = client.parameters({"w": 1.0})
    graph = client.graph("tokens = sum(x > 0)\nloss = sum(where(x > 0, w * x, 0)) / tokens")
    total = client.accumulator(params)
    for x in ([2.0, -1.0, -1.0], [-1.0, -1.0, -1.0], [4.0, 6.0, 8.0]):
        graph.gradient(params, {"x": x}, into=total, weight="tokens")
    assert (total.weight, total.count) == (4, 2)
    assert_tensors(total.mean().fetch(), {"w": 5})


def test_concurrent_contributions_each_count_once(client):
    params, graph = client.parameters({"w": np.zeros(100)}), client.graph("loss = sum(w * x)")
    total = client.accumulator(params)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda x: graph.gradient(params, {"x": x}, into=total), np.arange(200.0)))
    assert (total.weight, total.count) == (200, 200)
    assert_tensors(total.fetch(), {"w": np.full(100, sum(range(200)))}, rtol=0)


def test_a_call_beside_a_stepping_optimizer_sees_one_version(client):
    params = client.parameters({"a": np.zeros(500), "b": np.zeros(500)})
    graph, optimizer = client.graph("loss = -sum(a + b)"), params.optimizer("sgd", lr=1)
    ones = graph.gradient(params).grads
    with ThreadPoolExecutor(4) as pool:
        steps = pool.submit(lambda: [optimizer.step(ones) for _ in range(50)])
        for result in pool.map(lambda _: graph.evaluate(params), range(150)):
            assert result.outputs["loss"] == -1000 * result.versions[0]
        steps.result()


def test_a_new_accumulator_is_all_absent(client, params):
    total = client.accumulator(params)
    assert (total.weight, total.count, total.fetch()) == (0, 0, entries())


def test_clearing_makes_every_entry_absent(gradient_of):
    grads = gradient_of(a=[1, 2])
    grads.clear()
    assert (grads.weight, grads.count, grads.fetch()) == (0, 0, entries())


def test_absent_reads_as_zero_unless_absent_in_every_operand(gradient_of):
    total = gradient_of(a=[1, 2]) + gradient_of(a=[3, 4], b=[5, 6])
    assert_tensors(total.fetch(), entries(a=[4, 6], b=[5, 6]))


def test_a_sum_adds_the_weights_and_scaling_keeps_them(gradient_of):
    total = 10 * (gradient_of(a=[1, 2], weight=3) + gradient_of(a=[5, 6]))
    assert total.weight == 4
    assert total.mean().weight == 1
    assert_tensors(total.mean().fetch(), entries(a=[20, 30]))


def test_a_difference_has_no_weight_and_no_mean(gradient_of):
    difference = gradient_of(a=[1, 2]) - gradient_of(b=[5, 6])
    assert_tensors(difference.fetch(), entries(a=[1, 2], b=[-5, -6]))
    assert difference.weight is None
    with refused("FAILED_PRECONDITION", "NO_WEIGHT", "weight"):
        difference.mean()


def test_equal_gradients_each_change_once_in_place(client, params):
    grads = client.graph("loss = sum((a + b) * c)").gradient(params, {"c": [1.0, 2.0]}).grads
    grads *= 3
    grads += grads
    assert_tensors(grads.fetch(), entries(a=[6, 12], b=[6, 12]))


def test_a_gradient_set_outlives_its_parameters_handle(params, gradient_of):
    grads = gradient_of(a=[1, 2])
    params.release()
    assert_tensors((grads + grads).fetch(), entries(a=[2, 4]))


def test_gradients_of_half_precision_parameters_accumulate_in_float32(client):
    params, graph = client.parameters({"w": np.float16(1)}), client.graph("loss = w * x")
    total = client.accumulator(params)
    for x in (2048, 1):  # Their sum is no float16.
        graph.gradient(params, {"x": np.float16(x)}, into=total)
    np.testing.assert_array_equal(total.fetch()["w"], np.float32(2049), strict=True)
