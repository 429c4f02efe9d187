"""What the client's values look like at a prompt."""

import inspect
import re

import numpy as np

import gradwire


def test_no_public_class_has_the_default_repr():
    classes = [it for name in gradwire.__all__ if inspect.isclass(it := getattr(gradwire, name))]
    assert gradwire.Pipeline in classes
    assert [it for it in classes if it.__repr__ is object.__repr__] == []


def test_a_result_is_one_line_with_small_values_in_full(cpu_client):
    params = cpu_client.parameters({"w": np.ones((50, 40), np.float32)})
    graph = cpu_client.graph("h = 2 * w; first = h[0, :2]; loss = sum(h) + 0.5")
    assert repr(params) == "<gradwire.Parameters version 0, 2,000 elements: w float32[50, 40]>"
    values, stats = repr(graph.gradient(params, outputs=["h", "first"])).split(", stats=")
    assert values == (
        "GradientResult(outputs={'loss': 4000.5, 'h': <float32[50, 40]>, 'first': [2., 2.]}, "
        "grad_sets=[<gradwire.GradientSet weight 1, count 1: w>], versions=(0,)"
    )
    assert re.fullmatch(r"<gradwire.Stats on cpu: launches \d+, .*compute [\d.]+ ms.*>\)", stats)


def test_arguments_show_shapes_rather_than_elements():
    table = np.zeros((2, 100))
    binding = gradwire.Binding({"w": table}, prefix="target")
    assert repr(binding) == "Binding({'w': <float64[2, 100]>}, prefix='target')"
    rows = gradwire.SparseRows([4, 7], table)
    assert repr(rows) == "SparseRows(rows=[4, 7], values=<float64[2, 100]>)"


def test_showing_a_batch_does_not_send_it(cpu_client):
    with cpu_client.batch() as batch:
        cpu_client.parameters({"w": 1.0})
        assert repr(batch) == "<gradwire.Batch: 0 done, 1 unanswered>"
    assert repr(batch) == "<gradwire.Batch: 1 done, 0 unanswered>"
