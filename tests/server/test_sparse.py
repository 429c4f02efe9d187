"""Gradients that are sparse by rows."""

import numpy as np
import pytest

from gradwire import SparseRows
from tests.harness import Server, assert_tensors, refused

ROWS = 20_000
TABLE_BYTES = ROWS * 4 * 8


@pytest.fixture
def table():
    return np.arange(ROWS * 4.0).reshape(ROWS, 4)


@pytest.fixture
def params(client, table):
    return client.parameters({"table": table})


@pytest.fixture
def gradient_at(client, params):
    """Each use of a row adds [1, 1, 1, 1] to it."""
    graph = client.graph("loss = sum(table[ids])")
    return lambda ids, **options: graph.gradient(params, {"ids": ids}, **options).grads


def reserved_bytes(server):
    """What the pool has taken, which also shows what a call used and gave back."""
    return int(server.call("GetServerInfo")["device"]["memory_reserved_bytes"])


def rows_of(grads):
    """The first value in each row, of an entry that must be sparse."""
    entry = grads.fetch(sparse=True)["table"]
    assert isinstance(entry, SparseRows)
    return dict(zip(entry.rows.tolist(), entry.values[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "sum(table[ids])",
        "sum(table[ids, :])",
        "sum(table[ids][:, 0])",
        "sum(table[ids[None, :]])",
        "sum(table[ids[:1]]) + sum(table[ids[1:]])",
        "sum(take(table, ids, axis=0))",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_gather_gives_just_its_rows(client, text, dtype):
    params = client.parameters({"table": np.zeros((ROWS, 4), dtype)})
    grads = client.graph(f"loss = {text}").gradient(params, {"ids": [7, -1, 7]}).grads
    assert rows_of(grads) == {7: 2, ROWS - 1: 1}


def test_it_stays_sparse_through_accumulation_and_linear_algebra(client, params, gradient_at):
    total = client.accumulator(params)
    gradient_at([3, 9], into=total, weight=2)
    gradient_at([9, 9, 1], into=total, deterministic=True)
    total += -4 * gradient_at([5])
    assert rows_of(total) == {1: 1, 3: 2, 5: -4, 9: 4}
    assert rows_of(total.mean()) == {1: 0.25, 3: 0.5, 5: -1, 9: 1}
    assert rows_of(total.clip_norm(total.norm() / 2)) == {1: 0.5, 3: 1, 5: -2, 9: 2}


def test_many_additions_agree_with_numpy_and_mostly_copy_nothing(client, params):
    random, expected = np.random.default_rng(6), np.zeros((ROWS, 4))
    total, launches = client.accumulator(params), []
    for size in [8] * 60 + [0, 1, 300, 0, 9000, 9000, 9000]:
        rows, values = random.integers(ROWS, size=size), random.normal(size=(size, 4))
        np.add.at(expected, rows, values)
        total.add({"table": SparseRows(rows, values)})
        launches.append(total.stats.launches)
        if len(launches) % 9 == 0:
            assert total.norm() == pytest.approx(np.linalg.norm(expected), rel=1e-12)
            assert list(rows_of(total)) == list(np.flatnonzero(expected[:, 0]))
    assert launches[:60].count(0) >= 15
    assert_tensors(total.fetch(), {"table": expected}, 0, 1e-12)


@pytest.mark.parametrize(
    ("text", "value"),
    [("clip(g, -1, 1)", 1), ("g ** 3", 8), ("sin(g)", np.sin(2)), ("median(g, 2 * g, -g)", 2)],
)
def test_what_keeps_zeros_keeps_it_sparse(client, gradient_at, text, value):
    assert rows_of(client.combine(text, g=gradient_at([4, 4]))) == {4: pytest.approx(value)}


def test_clipping_keeps_it_sparse_only_around_zero(gradient_at):
    grads = gradient_at([4, 4])
    assert rows_of(grads.clip(0.5)) == {4: 0.5}
    assert list(grads.clip(1, 3).fetch()["table"][3:5, 0]) == [1, 2]


def test_the_gram_matrix_of_many_takes_only_their_rows(client, gradient_at):
    sets = [gradient_at([i, i + 1]) for i in range(9)]
    expected = 8 * np.eye(9) + 4 * np.eye(9, k=1) + 4 * np.eye(9, k=-1)
    np.testing.assert_array_equal(client.gram(sets), expected)


def test_the_number_of_distinct_rows_compiles_nothing(params, gradient_at):
    optimizer = params.optimizer("sgd")
    *_, last = (optimizer.step(gradient_at(ids)) for ids in (np.arange(20), np.zeros(20, int)))
    assert last.stats.compile_seconds == 0


def test_repeated_rows_add_up_before_anything_nonlinear(gradient_at):
    grads = gradient_at([2, 2, 2])
    assert (grads.norm(), rows_of(grads * grads)) == (6, {2: 9})


def test_it_turns_dense_where_it_must(client, params, table, gradient_at):
    grads, dense = gradient_at([1, 1]), np.zeros((ROWS, 4))
    dense[1] = 2
    assert_tensors((grads + 1).fetch(sparse=True), {"table": dense + 1})
    assert_tensors((grads + params).fetch(sparse=True), {"table": dense + table})
    client.graph("loss = sum(table)").gradient(params, into=grads)
    gradient_at([1], into=grads)
    assert_tensors(grads.fetch(sparse=True), {"table": 1.5 * dense + 1})


def test_an_empty_batch_has_no_rows(gradient_at):
    grads = gradient_at(np.zeros(0, int))
    assert (rows_of(grads + grads), grads.norm()) == ({}, 0)


def test_training_takes_no_memory_of_the_tables_size(device):
    with Server.on(device) as server, server.connect() as client:
        params = client.parameters(f"table = zeros(({ROWS}, 4), float64)")
        graph, total = client.graph("loss = sum(table[ids])"), client.accumulator(params)
        optimizer = params.optimizer("sgd", lr=1)
        before = reserved_bytes(server)
        for ids in ([1, 2], [2, 3]):
            graph.gradient(params, {"ids": ids}, into=total)
        assert (2 * total + total).norm() == pytest.approx(3 * np.sqrt(24))
        optimizer.step(total, average=True, clip_norm=100, non_finite="refuse")
        assert reserved_bytes(server) - before < TABLE_BYTES / 2
        assert list(params.fetch()["table"][:5, 0]) == [0, -0.5, -1, -0.5, 0]


def test_a_refused_step_writes_no_row(client, params, table):
    grads = client.gradients(params, {"table": SparseRows([1, 2], [[1.0] * 4, [np.nan] * 4])})
    with refused("FAILED_PRECONDITION", "NON_FINITE_GRADIENT", "4 of"):
        params.optimizer("sgd", lr=1).step(grads, non_finite="refuse")
    assert params.fetch()["table"].tobytes() == table.tobytes()


@pytest.mark.parametrize(
    ("rule", "settings", "dtype"),
    [
        ("sgd", {}, "float64"),
        ("sgd", {}, "float16"),
        ("sgd", {"momentum": 0.9}, "float64"),
        ("sgd", {"weight_decay": 0.1}, "float64"),
        ("adamw", {}, "float64"),
    ],
)
def test_a_step_is_the_same_as_with_the_dense_gradient(client, rule, settings, dtype):
    sparse = client.parameters({"table": np.ones((1100, 2), dtype)})
    dense = client.parameters(sparse.fetch())
    optimizers = [each.optimizer(rule, lr=0.25, **settings) for each in (sparse, dense)]
    for rows in ([4, 4, 1099], [0, 4, 5]):
        grads = client.gradients(sparse, {"table": SparseRows(rows, np.ones((3, 2)))})
        optimizers[0].step(grads)
        optimizers[1].step(client.gradients(dense, grads.fetch()))
    assert_tensors(sparse.fetch(), dense.fetch())
