"""Builds small ONNX models."""

import re

import numpy as np
from onnx import helper, numpy_helper

from tests.harness import ROOT

MANUAL = (ROOT / "docs" / "onnx.md").read_text()
OPERATORS = re.search(r"## Operators.*?```text\n(.*?)```", MANUAL, re.DOTALL)[1].split()

node = helper.make_node


def model_of(nodes, inputs, outputs, initializers=None, *, opset=21, functions=(), **fields):
    """`inputs` has an example of each, whose sizes stay open, or a (dtype, shape)."""

    def declared(name, given):
        dtype, shape = given if isinstance(given, tuple) else (given.dtype, [None] * given.ndim)
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    graph = helper.make_graph(
        nodes,
        "graph",
        [declared(name, given) for name, given in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (initializers or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, **fields)


def function(name, inputs, outputs, nodes, *, opset=21, **fields):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, outputs, nodes, opsets, **fields)


def floats(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, "int64")


def linear(**fields):
    """y = x @ w + b, from 3 features to 2."""
    nodes = [node("MatMul", ["x", "w"], ["xw"], "product"), node("Add", ["xw", "b"], ["y"])]
    weights = {"w": floats(3, 2), "b": floats(2)}
    return model_of(nodes, {"x": ("float32", ["batch", 3])}, ["y"], weights, **fields)
