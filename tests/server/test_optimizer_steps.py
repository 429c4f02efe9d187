"""What a step does around its rule, and what guards an accumulator that workers share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.harness import assert_tensors, refused, wait_until


@pytest.fixture
def params(client):
    return client.parameters({"w": [0.0, 0.0]})


@pytest.fixture
def sgd(params):
    return params.optimizer("sgd", lr=1)


def test_an_empty_accumulator_cannot_be_stepped_on(client, params, sgd):
    with refused("FAILED_PRECONDITION", "EMPTY_GRADIENTS", "empty"):
        sgd.step(client.accumulator(params), average=True)


def test_a_clipped_accumulator_is_still_averaged(client, params, sgd):
    total = client.gradients(params, {"w": [3.0, 4.0]}, weight=4)
    total.clip_norm(10, into=total)
    sgd.step(total, average=True)
    assert_tensors(params.fetch(), {"w": [-1.5, -2]})


def test_a_step_averages_and_then_transforms(client, params, sgd):
    total = client.gradients(params, {"w": [300.0, 400.0]}, weight=4)
    text = "size = global_norm(g / scale)\nclip_by_global_norm(g / scale, 1)"
    step = sgd.step(total, average=True, transform=text, numbers={"scale": 100}, outputs="size")
    assert step.outputs == {"size": 5}
    assert_tensors(params.fetch(), {"w": [-0.6, -0.8]})
    assert_tensors(total.fetch(), {"w": [1200, 1600]})


@pytest.mark.parametrize(
    ("values", "transform"),
    [([1.0, np.nan], None), ([1.0, np.inf], "clip(g, -1, 1)"), ([1.0, 0.0], "1 / g")],
)
def test_non_finite_gradients_are_refused_or_skipped(client, params, values, transform):
    optimizer, total = params.optimizer("adam"), client.gradients(params, {"w": values})
    with refused("FAILED_PRECONDITION", "NON_FINITE_GRADIENT", "1 of the gradients' values"):
        optimizer.step(total, transform=transform, non_finite="refuse", clear=True)
    assert total.count == 1

    step = optimizer.step(total, transform=transform, non_finite="skip", clear=True)
    assert (step.skipped, step.version, total.count) == (True, 0, 0)
    assert_tensors(params.fetch(), {"w": [0, 0]})
    assert not any(value.any() for value in optimizer.state().fetch().values())


def test_a_step_with_nothing_to_change_reports_a_norm_of_zero(client, params, sgd):
    step = sgd.step(client.gradients(params, {}), clip_norm=1, non_finite="refuse")
    assert (step.outputs, step.skipped) == ({"grad_norm": 0}, False)


def test_each_optimizer_takes_its_part_of_a_union(client, params, sgd):
    other = client.parameters({"w": 0.0})
    a, b = client.gradients(params, {"w": [3.0, 0.0]}), client.gradients(other, {"w": 4.0})
    both = client.combine("clip_by_global_norm(a + b, 1)", a=a, b=b, join="union")
    sgd.step(both)
    other.optimizer("sgd", lr=1).step(both)
    assert_tensors(params.fetch() | {"other": other.fetch()["w"]}, {"w": [-0.6, 0], "other": -0.8})


def test_a_stale_gradient_is_refused_however_it_comes(client, params, sgd):
    total = client.accumulator(params, max_staleness=1)
    old = client.graph("loss = sum(w)").gradient(params).grads
    sgd.step(old)
    total += old
    total.add({"w": [1.0, 1.0]}, version=0)
    sgd.step(old)
    with refused("FAILED_PRECONDITION", "STALE_GRADIENT", "version 0 .* at 2"):
        total += old
    with refused("FAILED_PRECONDITION", "STALE_GRADIENT", "version 0 .* at 2"):
        total.add({"w": [1.0, 1.0]}, version=0)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "needs the version"):
        total.add({"w": [1.0, 1.0]})
    total *= 2  # What is in already doesn't go stale.
    assert (total.count, total.versions) == (2, (0, 0))
    assert_tensors(total.fetch(), {"w": [4, 4]})


def test_staleness_is_not_lost_in_a_union_or_by_name(client, params, sgd):
    total, clone = client.accumulator(params, max_staleness=0), params.clone()
    old, foreign = (client.gradients(each, {"w": [1.0, 1.0]}) for each in (params, clone))
    sgd.step(old)
    both = client.combine("a + b", a=foreign, b=old, join="union")
    with refused("FAILED_PRECONDITION", "STALE_GRADIENT", "version 0"):
        client.combine("t + g", t=total, g=both, join="intersection", into=total)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "how old"):
        client.combine("t + g", t=total, g=foreign, match="name", into=total)


def test_steps_wait_for_a_weight_and_take_turns(client, params, sgd):
    total = client.accumulator(params)
    with ThreadPoolExecutor(2) as pool:
        steps = [pool.submit(sgd.step, total, min_weight=3, clear=True) for _ in range(2)]
        for version in (1, 2):
            for _ in range(3):
                total.add({"w": [1.0, 2.0]})
            wait_until(lambda version=version: params.version == version)
        assert [step.result().weight for step in steps] == [3, 3]
    assert_tensors(params.fetch(), {"w": [-6, -12]})


def test_a_wait_that_ends_short_changes_nothing(client, params, sgd):
    total = client.gradients(params, {"w": [1.0, 2.0]}, weight=2)
    with refused("DEADLINE_EXCEEDED", "WEIGHT_NOT_REACHED", "weight of 2.*reach 3"):
        sgd.step(total, min_weight=3, max_wait_seconds=0.05, clear=True)
    assert (params.version, total.weight) == (0, 2)


@pytest.mark.parametrize("rows", [8, 50_000], ids=["dense", "sparse"])
def test_a_bad_index_in_the_last_row_leaves_the_accumulator_as_it_was(client, rows):
    random = np.random.default_rng(3)
    params = client.parameters({"table": random.normal(size=(rows, 4)), "w": random.normal(size=4)})
    graph, total = client.graph("loss = sum(tanh(table[ids] @ w))"), client.accumulator(params)
    graph.gradient(params, {"ids": [1, 5, 1, 1]}, into=total)
    before = total.flatten().tobytes()
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", str(rows)):
        graph.gradient(params, {"ids": [1, 2, 3, rows]}, into=total)
    assert (total.flatten().tobytes(), total.weight) == (before, 1)
