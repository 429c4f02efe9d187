"""Numbers of sets."""

import numpy as np
import pytest

from tests.harness import assert_tensors, refused


@pytest.fixture
def params(client):
    return client.parameters({"a": np.zeros(2), "b": np.zeros((1, 1)), "c": 0.0})


@pytest.fixture
def g(client, params):
    return client.gradients(params, {"a": [3.0, -4.0], "b": [[12.0]]})


def test_several_numbers_come_from_one_call(client, g):
    text = "l1 = total(abs(g))\nl2 = global_norm(g)\nlargest = global_max(abs(g))"
    found = client.measure(text, g=g, outputs=["l1", "l2", "largest"])
    assert found == {"l1": 19, "l2": 13, "largest": 12}


def test_per_parameter_numbers_leave_out_what_is_absent(client, g):
    assert client.measure("norm(g)", g=g, per_parameter=True) == {"a": 5, "b": 12}


def test_a_number_that_differs_by_parameter_must_be_asked_for_so(client, g):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "per parameter"):
        client.measure("norm(g)", g=g, names="a")
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", r"one number.*\(2,\) for 'a'"):
        client.measure("g", g=g, per_parameter=True)


def test_beside_parameters_an_absent_gradient_counts_as_zeros(client, params, g):
    params += 1
    assert client.gram(g, params).tolist() == [[169, 11], [11, 4]]


def test_an_empty_set_measures_zero(client, params, g):
    empty = client.accumulator(params)
    assert (empty.norm(), empty.dot(g), empty.cosine(g), empty.statistics()) == (0, 0, 0, {})


def test_non_finite_values_are_counted(client, params):
    bad = client.gradients(params, {"a": [np.nan, 1.0], "b": [[-np.inf]], "c": np.inf})
    assert bad.count_non_finite() == 3
    assert (bad.norm("c"), np.isnan(bad.norm())) == (np.inf, True)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float32", 1e20), ("float32", 1e-30), ("float64", 1e200), ("float64", 1e-200)],
)
def test_a_norm_is_right_where_the_squares_are_out_of_range(client, dtype, scale):
    params = client.parameters({"w": np.zeros(2, dtype)})
    g = params.unflatten(np.array([3 * scale, 4 * scale], dtype))
    assert g.norm() == pytest.approx(5 * scale, rel=1e-6, abs=0)
    assert g.statistics()["w"]["norm"] == pytest.approx(5 * scale, rel=1e-6, abs=0)
    assert g.cosine(g) == pytest.approx(1)
    for text in ("g / global_norm(g)", "g / norm(g)"):
        assert_tensors(client.combine(text, g=g).fetch(), {"w": [0.6, 0.8]}, 1e-6)
    assert_tensors(g.clip_norm(1).fetch(), {"w": np.array([0.6, 0.8]) * min(1, 5 * scale)}, 1e-6)


@pytest.mark.parametrize("count", [1, 3, 12])
def test_the_gram_matrix_holds_every_dot_product(client, params, count):
    vectors = np.random.default_rng(5).normal(size=(count, 4))
    sets = [params.unflatten(vector) for vector in vectors]
    np.testing.assert_allclose(client.gram(sets), vectors @ vectors.T, 0, 1e-14)
