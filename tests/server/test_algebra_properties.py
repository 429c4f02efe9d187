"""The algebra against NumPy, over random mixes of absent, dense and sparse entries."""

import numpy as np
import pytest

from gradwire import SparseRows
from tests.harness import assert_tensors

SHAPES = {"table": (40, 3), "vector": (67,), "short": (3, 2), "scalar": (), "empty": (0, 2)}
# Each is also NumPy's.
ELEMENTWISE = [
    "a + b + c",
    "2.5 * a - b / 4",
    "a * b + c",
    "a + 0.5 * p",
    "p - a",
    "maximum(a, b) - abs(c)",
    "where(a > 0, b, c)",
    "exp(a) * b",
    "tanh(a + b) * k",
    "clip(a, -0.5, 0.5) + minimum(b, 0)",
    "maximum(a, -abs(k)) + minimum(b, k) * sin(c)",
    "where(a < 0, 1, b) + where(0 < abs(k), c, 2)",
    "a - sum(a) + sum(exp(b))",
]


def random_entry(random, shape):
    """An entry to upload, and the same as an array."""
    kind = random.choice(["absent", "dense", "sparse", "sparse"])
    if kind == "absent":
        return None, None
    if kind == "dense" or not shape or not shape[0]:
        values = random.normal(size=shape)
        return values, values
    rows = random.integers(min(shape[0], random.choice([4, 100])), size=random.integers(7))
    values, dense = random.normal(size=(len(rows), *shape[1:])), np.zeros(shape)
    np.add.at(dense, rows, values)
    return SparseRows(rows, values), dense


class Mix:
    """Three random gradient sets and their parameters, both on the server and here."""

    def __init__(self, client, seed):
        random = np.random.default_rng(seed)
        self.arrays = {"p": {name: random.normal(size=shape) for name, shape in SHAPES.items()}}
        self.sets = {"p": client.parameters(self.arrays["p"])}
        for operand in "abc":
            pairs = {name: random_entry(random, shape) for name, shape in SHAPES.items()}
            self.arrays[operand] = {name: dense for name, (_, dense) in pairs.items()}
            entries = {name: entry for name, (entry, _) in pairs.items()}
            self.sets[operand] = client.gradients(self.sets["p"], entries)

    def dense(self, operand, name):
        value = self.arrays[operand][name]
        return np.zeros(SHAPES[name]) if value is None else value

    def flat(self, operand):
        return np.concatenate([np.ravel(self.dense(operand, name)) for name in SHAPES])

    def evaluate(self, text, name):
        if all(self.arrays[operand][name] is None for operand in "abc"):
            return None
        return eval(text, dict(vars(np)), {x: self.dense(x, name) for x in "abcp"} | {"k": -1.5})


@pytest.fixture
def rounds(device):
    """Each mix compiles kernels of its own, which is slow for the simulated GPU."""
    return 12 if device == "cpu" else 1


@pytest.mark.parametrize("index", range(len(ELEMENTWISE)), ids=ELEMENTWISE)
def test_combine_is_numpys(client, rounds, index):
    for seed in range(100 * index, 100 * index + rounds):
        mix, text = Mix(client, seed), ELEMENTWISE[index]
        into = mix.sets["a"] if seed % 3 == 0 else None
        found = client.combine(text, **mix.sets, k=-1.5, into=into).fetch()
        assert_tensors(found, {name: mix.evaluate(text, name) for name in SHAPES}, 1e-12, 1e-12)


def test_measures_are_numpys(client, rounds):
    text = """
norm_a = global_norm(a); dot_ab = dot(a, b); dot_ap = dot(a, p); total_c = total(c)
top = global_max(abs(b - c)); products = gram(a, b, c)
"""
    for seed in range(2 * rounds):
        mix = Mix(client, seed)
        a, b, c, p = (mix.flat(operand) for operand in "abcp")
        expected = {
            "norm_a": np.linalg.norm(a),
            "dot_ab": a @ b,
            "dot_ap": a @ p,
            "total_c": c.sum(),
            "top": abs(b - c).max(),
            "products": np.array([a, b, c]) @ np.array([a, b, c]).T,
        }
        found = client.measure(text, outputs=list(expected), **mix.sets)
        assert_tensors({name: np.array(x) for name, x in found.items()}, expected, 1e-12, 1e-12)
        np.testing.assert_allclose(mix.sets["a"].flatten(), a, 0, 1e-14)


def test_statistics_count_the_rows_that_a_sparse_entry_leaves_out(client, rounds):
    for seed in range(2 * rounds):
        mix = Mix(client, seed)
        found = mix.sets["a"].statistics()
        assert list(found) == [name for name, x in mix.arrays["a"].items() if x is not None]
        for name in found.keys() - {"empty"}:
            x = mix.arrays["a"][name]
            expected = [np.sqrt((x * x).sum()), x.mean(), x.std(), x.min(), x.max(), 0]
            np.testing.assert_allclose(list(found[name].values()), expected, 1e-12, 1e-12)
