"""Expressions of sets: what they compute, over which parameters, and with what weight."""

import numpy as np
import pytest

from gradwire import Parameters
from tests.harness import assert_tensors, refused


@pytest.fixture
def params(client):
    return client.parameters({"a": [1.0, 2.0], "b": [10.0], "steps": 7})


@pytest.fixture
def g(client, params):
    return client.gradients(params, {"a": [1.5, 2.0], "b": [6.0]}, weight=2)


@pytest.fixture
def h(client, params):
    return client.gradients(params, {"a": [1.0, 1.0]}, weight=3)


def entries(a=None, b=None):
    return {"a": a, "b": b, "steps": None}


@pytest.mark.parametrize(
    ("text", "a", "b", "weight"),
    [
        ("g + h", [6, 7], [12], 5),
        ("g + h + g", [9, 11], [24], 7),
        ("g - h", [0, 1], [12], None),
        ("0.5 * (g + h)", [3, 3.5], [6], None),
        ("g + rate * p", [3.5, 5], [17], 2),
        ("g / norm(g)", [0.6, 0.8], [1], 2),
        ("g * minimum(1, 1.3 / global_norm(g))", [0.3, 0.4], [1.2], 2),
        ("g - total(g) / weight(g)", [-6.5, -5.5], [2.5], 2),
        ("def soft(x):\n    return x / (1 + x)\nsoft(g)", [0.75, 0.8], [12 / 13], 2),
        ("g if g.size > 1 else 0 * g", [3, 4], [0], 2),
        ("weighted_mean(g, h)", [1.2, 1.4], [2.4], 1),
        ("weighted_mean(g, h, weights=[3, 1])", [3, 3.75], [9], 1),
        ("weighted_mean(g, h / 0, weights=[3, 0])", [3, 4], [12], 1),
        ("clip_by_global_norm(weighted_mean(g), 1.3)", [0.3, 0.4], [1.2], 1),
        ("g / weight(g) + rate * p", [2, 3], [11], 1),
        ("weighted_mean(g) + h", [4.5, 5], [6], None),
        ("weighted_mean(g) * global_norm(g)", [19.5, 26], [78], None),
    ],
)
def test_an_expression_gives_its_values_and_its_weight(client, params, g, h, text, a, b, weight):
    result = client.combine(text, g=g, h=h, p=params, rate=0.5)
    assert_tensors(result.fetch(), entries(a, b))
    assert result.weight == weight


def test_what_is_absent_in_every_gradient_stays_absent(client, params, h):
    assert_tensors(client.combine("h + p + 1", h=h, p=params).fetch(), entries(a=[5, 6]))


def test_a_given_weight_wins(client, g, h):
    assert_tensors(
        client.combine("g - h", g=g, h=h, weight=4).mean().fetch(), entries([0, 0.25], [3])
    )


def test_a_new_number_compiles_nothing(client, g):
    *_, last = (client.combine("g * k", g=g, k=k) for k in (2, 0.3))
    assert last.stats.compile_seconds == 0


def test_a_result_overwrites_parameters_where_there_is_a_gradient(client, params, h):
    client.combine("p - h", p=params, h=h, into=params)
    assert_tensors(params.fetch(), {"a": [-2, -1], "b": [10], "steps": 7})
    assert params.version == 1


def test_a_clone_is_other_parameters_that_match_by_name(client, params):
    target = params.clone()
    params *= 3
    with refused(
        "INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "'t' has 'a'.*'p' has another.*identity"
    ):
        client.combine("t + p", t=target, p=params)
    target.freeze()
    client.combine("0.75 * t + 0.25 * p", t=target, p=params, into=target, match="name")
    assert_tensors(target.fetch(), {"a": [1.5, 3], "b": [15], "steps": 7})


def test_parameters_alone_give_new_parameters(client, params):
    other = client.parameters({"b": np.float16([20]), "a": np.float32([3, 4])})
    mean = client.weighted_mean(params, other, weights=[1, 1], match="name")
    assert isinstance(mean, Parameters)
    assert_tensors(mean.fetch(), {"a": [2, 3], "b": [15], "steps": 7})


def test_a_change_of_parameters_can_be_stepped_on(client, params):
    change = client.accumulator(params)
    client.combine("old - new", old=params, new=params * 2, into=change, weight=1)
    params.optimizer("sgd", lr=0.5).step(change, average=True)
    assert_tensors(params.fetch(), {"a": [1.5, 3], "b": [15], "steps": 7})


def test_sixteen_bit_parameters_are_rounded_once(client):
    params = client.parameters({"w": np.float16([1000])})
    client.combine("(p + 0.2) * k - p", p=params, k=1.0001, into=params)
    np.testing.assert_array_equal(params.fetch()["w"], np.float16([0.3]), strict=True)


def test_different_parameters_join_as_asked(client, g):
    others = client.parameters({"b": [0.0], "c": [0.0]})
    k = client.gradients(others, {"b": [1.0], "c": [2.0]})

    def add(**options):
        return client.combine("g + k", g=g, k=k, **options).fetch()

    with refused("INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "'g' has 'a' of .*'k' doesn't"):
        add(match="name")
    with refused("INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "no parameter in common"):
        add(join="intersection")
    with refused(
        "INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "'c', which the set to overwrite lacks"
    ):
        add(match="name", join="union", into=g)
    assert_tensors(add(join="union"), entries([3, 4], [12]) | {"k.b": [1], "c": [2]})
    assert_tensors(add(match="name", join="union"), entries([3, 4], [13]) | {"c": [2]})
    assert_tensors(add(match="name", join="intersection"), entries(b=[13]))
    assert_tensors(add(match="name", names="b"), entries(b=[13]))


def test_equal_names_need_equal_shapes(client, params):
    other = client.parameters({"a": [1.0], "b": [1.0]})
    with refused("INVALID_ARGUMENT", "PARAMETERS_MISMATCH", r"'a' has shape \(2,\) in 'x'"):
        client.combine("x + y", x=params, y=other, match="name")


def test_a_selection_leaves_the_rest_of_the_target_alone(client, g, h):
    assert_tensors(client.combine("-g", g=g, names="b*").fetch(), entries(b=[-12]))
    client.combine("-g", g=g, names="?", into=g)
    client.combine("2 * g", g=g, names="b", into=g)
    assert_tensors(g.fetch(), entries([-3, -4], [-24]))
    assert g.weight == 2
    client.combine("g + h", g=g, h=h, names="a", into=g)
    assert g.weight is None  # It would be 5 for `a`, and 2 for `b`.


def test_patterns_freeze_fetch_and_differentiate(client):
    params = client.parameters({"l1.w": 1.0, "l1.b": 2.0, "l2.w": 3.0, "l2.n": 4})
    params.freeze("l1.*")
    params.unfreeze("*.b")
    grads = client.graph("loss = l1.w * l1.b * l2.w").gradient(params, wrt="l?.*").grads
    assert_tensors(grads.fetch(["*.w", "l1.*"]), {"l1.w": None, "l2.w": 2, "l1.b": 3})


def test_pcgrad_removes_what_opposes(client):
    random = np.random.default_rng(4)
    params, vectors = (
        client.parameters({"a": np.zeros(2), "b": np.zeros(3)}),
        random.normal(size=(9, 5)),
    )
    for count in (2, 9):
        expected = np.zeros(5)
        for i, vector in enumerate(vectors[:count]):
            projected = vector.copy()
            for other in np.delete(vectors[:count], i, axis=0):
                projected -= min(projected @ other, 0) / (other @ other) * other
            expected += projected
        found = client.pcgrad(params.unflatten(each) for each in vectors[:count])
        np.testing.assert_allclose(found.flatten(), expected, 1e-12)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 10])
def test_median_and_trimmed_mean_are_coordinate_wise(client, count):
    params = client.parameters({"w": np.zeros(200)})
    vectors = np.random.default_rng(count).normal(size=(count, 200))
    sets, trim = [params.unflatten(vector) for vector in vectors], count // 3
    np.testing.assert_allclose(client.median(sets).flatten(), np.median(vectors, axis=0), 1e-12)
    kept = np.sort(vectors, axis=0)[trim : count - trim]
    np.testing.assert_allclose(
        client.trimmed_mean(sets, trim=trim).flatten(), kept.mean(0), 0, 1e-15
    )


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_one_poisoned_set_does_not_spoil_the_median(client, poison):
    params = client.parameters({"w": np.zeros(3)})
    vectors = np.array([[1.0, 2.0, 3.0]] * 3)
    np.fill_diagonal(vectors, poison)
    assert list(client.median(params.unflatten(each) for each in vectors).flatten()) == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g +", "line 1"),
        ("g + missing", "'missing'"),
        ("sum(g)", r"shape \(\) for the parameter 'a'"),
        ("g * uniform(g.shape)", "random"),
        ("g * weight(p)", "name of a gradient set"),
        ("g * total(g) if g.size > 1 else g", "same reductions"),
        ("g * 2\ng", "never used"),
        ("trimmed_mean(g, g, trim=1)", "trim from 0 to 0"),
    ],
)
def test_a_mistake_in_the_text_is_named_and_changes_nothing(client, params, g, text, cause):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", cause):
        client.combine(text, g=g, p=params, into=g)
    assert_tensors(g.fetch(), entries([3, 4], [12]))


def test_a_mistake_is_found_even_where_every_entry_is_absent(client, params):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "'missing'"):
        client.combine("g + missing", g=client.accumulator(params))


def test_set_functions_are_refused_in_a_graph(cpu_client):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "whole sets"):
        cpu_client.graph("loss = global_norm(x)").evaluate(None, {"x": 1.0})
