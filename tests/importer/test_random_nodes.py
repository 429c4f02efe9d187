"""Single nodes with operands and attributes drawn at random, most of them wrong."""

import os
import random

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

import gradwire
from tests.importer.models import OPERATORS, model_of, node

NODES_FOR_EACH_OPERATOR = int(os.environ.get("GRADWIRE_TEST_RANDOM_NODES", "20"))
INTEGERS = [0, 0, 1, 1, 1, 2, 2, 3, -1, -1, -2, 2**31, 2**40, 2**63 - 1, -(2**63)]
REALS = [0.0, 0.5, 1.0, 2.0, -1.0, 1e-30, 1e30, np.inf, np.nan]
WORDS = [
    *("SAME_UPPER", "SAME_LOWER", "VALID", "reflect", "wrap", "linear", "cubic", "CRD", "mul"),
    *("mean", "max", "none", "bidirectional", "tf_crop_and_resize", "not_larger", "ij,jk", "Tanh"),
]
DTYPES = ["float32"] * 6 + ["int64"] * 2 + ["float64", "float16", "int32", "uint8", "bool"]


def draw_operand(draw, formal, like):
    """Half are like the first, or else nearly no node would get past its first check."""
    types = sorted(formal.types)
    if all("int" in each for each in types) and draw.random() < 0.8:
        shape = draw.choice([(), (1,), (2,), (like.ndim,), (2 * like.ndim,), like.shape])
        return np.array(draw.choices(INTEGERS, k=int(np.prod(shape))), "int64").reshape(shape)
    shape = draw.choice([like.shape, like.shape, like.shape[1:2], (like.ndim,), (), (2,)])
    dtype = like.dtype if draw.random() < 0.8 else draw.choice(DTYPES)
    pool = REALS if np.dtype(dtype).kind == "f" else [0, 1, 2]
    with np.errstate(over="ignore"):
        return np.array(draw.choices(pool, k=int(np.prod(shape)))).astype(dtype).reshape(shape)


def draw_attribute(draw, kind, rank):
    count = max(draw.choice([1, 2, rank, rank - 2, rank - 2, 2 * rank - 4]), 1)
    return {
        AttributeProto.INT: draw.choice(INTEGERS),
        AttributeProto.INTS: draw.choices(draw.choice([INTEGERS, [1, 2]]), k=count),
        AttributeProto.FLOAT: draw.choice(REALS),
        AttributeProto.FLOATS: draw.choices(REALS, k=count),
        AttributeProto.STRING: draw.choice(WORDS),
        AttributeProto.STRINGS: draw.choices(WORDS, k=count),
        AttributeProto.TENSOR: numpy_helper.from_array(np.ones(count - 1, draw.choice(DTYPES))),
    }.get(kind, 0)


def draw_model(draw, name):
    opset = draw.choice([each for each in (11, 13, 18, 29) if onnx.defs.has(name, each)])
    schema = onnx.defs.get_schema(name, opset)
    first = np.ones(draw.choices([0, 1, 2, 2, 3, 4], k=draw.randrange(6)), draw.choice(DTYPES))
    operands = [first, *(draw_operand(draw, formal, first) for formal in schema.inputs[1:])]
    operands = operands[: draw.randint(schema.min_input, len(schema.inputs))]
    inputs = {f"x{i}": operand for i, operand in enumerate(operands)}
    attributes = {
        key: draw_attribute(draw, attribute.type, first.ndim)
        for key, attribute in sorted(schema.attributes.items())
        if attribute.required or key == "kernel_shape" or draw.random() < 0.25
    }
    outputs = [f"y{i}" for i in range(draw.randint(1, min(schema.max_output, 3)))]
    only = node(name, list(inputs), outputs, **attributes)
    return model_of([only], inputs, outputs, opset=opset), inputs, outputs


def test_each_is_planned_or_refused_for_a_reason_of_its_own(cpu_client):
    draw = random.Random(1)
    expected = {"INVALID_MODEL", "UNSUPPORTED_MODEL", "INVALID_GRAPH", "LIMIT_EXCEEDED"}
    planned = 0
    faults = []
    for name in OPERATORS * NODES_FOR_EACH_OPERATOR:
        model, inputs, outputs = draw_model(draw, name)
        try:
            graph, _ = cpu_client.import_onnx(model)
            graph.explain(None, inputs, outputs=outputs, backward=False)
            planned += 1
        except gradwire.Error as error:
            if error.reason not in expected:
                faults.append(f"{error}\n{onnx.printer.to_text(model.graph.node[0])}\n{inputs}")
                assert error.reason == "SERVER_FAULT", faults[-1]
    assert not faults, "\n\n".join(faults)
    assert planned > len(OPERATORS) * NODES_FOR_EACH_OPERATOR / 3
