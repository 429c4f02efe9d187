"""Gradients from elsewhere, and sets as flat vectors."""

import numpy as np
import pytest

from gradwire import SparseRows
from tests.harness import assert_tensors, refused


@pytest.fixture
def params(client):
    tensors = {"m": np.float32([[1, 2], [3, 4]]), "n": 9, "s": np.float16(5), "v": np.float32([6])}
    return client.parameters(tensors, frozen="v")


def test_an_upload_is_weighted_and_takes_the_gradients_type(client, params):
    total = client.gradients(params, {"s": 2.0, "v": None}, weight=3)
    total.add({"s": np.float16(1), "m": SparseRows([-1, 1], [[1.0, 2.0], [3.0, 4.0]])})
    total.add({"s": np.nan}, weight=0)
    assert (total.weight, total.count) == (4, 2)
    assert_tensors(total.fetch(), {"m": [[0, 0], [4, 6]], "n": None, "s": 7, "v": None})
    assert total.fetch()["s"].dtype == np.float32


@pytest.mark.parametrize(
    ("entries", "options", "cause"),
    [
        ({"x": 1.0}, {}, "no tensor named 'x'"),
        ({"n": 1.0}, {}, "'n' is int64"),
        ({"m": [1.0, 2.0]}, {}, r"shape \(2, 2\), but is float64\(2,\)"),
        ({"m": SparseRows([0], np.ones((2, 2)))}, {}, r"shape \(1, 2\)"),
        ({"m": SparseRows([0.5], np.ones((1, 2)))}, {}, "integer vector"),
        ({"s": SparseRows([0], [1.0])}, {}, "no rows"),
        ({}, {"weight": -1}, "weight"),
        ({}, {"version": 1}, "versions 0 to 0"),
    ],
)
def test_a_bad_upload_adds_nothing(client, params, entries, options, cause):
    total = client.accumulator(params)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", cause):
        total.add({"v": [1.0], **entries}, **options)
    assert (total.count, total.fetch()["v"]) == (0, None)


def test_a_row_out_of_range_is_named(client, params):
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "row 2 .*'m'"):
        client.gradients(params, {"m": SparseRows([2], np.ones((1, 2)))})


def test_the_vector_has_the_float_entries_in_order_and_zeros_for_absent_ones(client, params):
    np.testing.assert_array_equal(params.flatten(), np.float32([1, 2, 3, 4, 5, 6]), strict=True)
    assert list(params.flatten(["v", "s"])) == [5, 6]
    assert list(client.gradients(params, {"s": 7.0}).flatten()) == [0, 0, 0, 0, 7, 0]
    assert list(client.accumulator(params).flatten()) == [0] * 6


def test_a_vector_becomes_gradients_or_the_parameters(params):
    expected = {"m": [[0, 1], [2, 3]], "n": None, "s": 4, "v": [5]}
    assert_tensors(params.unflatten(np.arange(6.0)).fetch(), expected)
    params.assign(np.arange(6.0))
    assert_tensors(params.fetch(), expected | {"n": 9})
    assert (params.version, params.fetch()["s"].dtype) == (1, np.float16)


def test_a_vector_of_the_wrong_length_is_refused(params):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", r"shape \(6,\), but is float64\(7,\)"):
        params.assign(np.zeros(7))
