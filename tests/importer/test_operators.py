"""Operators beside ONNX's reference evaluator, and their gradients beside finite differences."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.harness import refused
from tests.importer.models import OPERATORS, floats, ints, model_of, node


def reals(*shape, seed=0):
    return floats(*shape, seed=seed, dtype="float64")


@dataclass
class Case:
    """Operands of None are left out. With `expected`, the reference evaluator is not asked."""

    op: str
    operands: list
    attributes: dict = field(default_factory=dict)
    opset: int = 29
    output_count: int = 1
    expected: list | None = None

    @property
    def inputs(self):
        return {f"x{i}": np.asarray(x) for i, x in enumerate(self.operands) if x is not None}

    @property
    def outputs(self):
        return [f"y{i}" for i in range(self.output_count)]

    @property
    def model(self):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        only = node(self.op, names, self.outputs, **self.attributes)
        return model_of([only], self.inputs, self.outputs, opset=self.opset)

    def evaluate(self, client):
        graph, params = client.import_onnx(self.model)
        return list(graph.evaluate(params, self.inputs, outputs=self.outputs).outputs.values())


X = reals(3, 4)
CUBE = reals(2, 3, 4)
IMAGES = reals(2, 4, 5, 6)
REPEATS = ints(1, 0, 1, 1, -1, 0, 1)
NUMERATORS = ints(7, -7, 7, -7, 6, -(2**63))
DIVISORS = ints(2, 2, -2, -2, -3, 3)
SEQUENCES = reals(4, 2, 3)
LABELS = np.array([[0, 2, 1, 2], [1, 1, 0, 2]])


def recurrent_weights(gates, directions):
    shapes = [(gates * 2, 3), (gates * 2, 2), (gates * 4,)]
    return [reals(directions, *shape, seed=1) for shape in shapes]


CASES = [
    *(
        Case(op, [X])
        for op in (
            *("Abs", "Asinh", "Atan", "Cos", "Cosh", "Elu", "Exp", "HardSigmoid", "HardSwish"),
            *("LeakyRelu", "Mish", "Neg", "Reciprocal", "Relu", "Selu", "Sigmoid", "Sin", "Sinh"),
            *("Softplus", "Softsign", "Tan", "Tanh", "LogSoftmax", "LpNormalization", "Trilu"),
        )
    ),
    *(Case(op, [np.tanh(X) / 2]) for op in ("Acos", "Asin", "Atanh")),
    *(Case(op, [1.5 + X * X]) for op in ("Acosh", "Log", "Sqrt", "ReduceLogSum")),
    *(Case(op, [CUBE, reals(4)]) for op in ("Add", "Sub", "Mul", "Div", "PRelu", "Max", "Min")),
    *(
        Case(f"Reduce{kind}", [CUBE, ints(-1, 0)], {"keepdims": 0})
        for kind in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    ),
    Case("ReduceSumSquare", [X], {"noop_with_empty_axes": 1}, expected=[X * X]),
    Case("ReduceMean", [ints(2**40 + 1, 2**40 + 3)], {"axes": [0]}, opset=11),
    Case("Celu", [X], {"alpha": 2.0}),
    Case("Gelu", [X], {"approximate": "tanh"}),
    Case("Clip", [X, None, np.float64(0.25)]),
    Case("Clip", [X], {"min": -0.5, "max": 0.25}, opset=6),
    Case("Pow", [1 + X * X, reals(4)]),
    Case("Pow", [ints(2, 3), np.float32([0.5, 2])]),
    Case("Mod", [5 * X, reals(4)], {"fmod": 1}),
    Case("Mod", [NUMERATORS, DIVISORS], {"fmod": 1}),
    Case("Div", [NUMERATORS, DIVISORS], expected=[ints(3, -3, -3, 3, -2, -(2**63 // 3))]),
    Case("Gemm", [X, reals(5, 3), reals(5)], {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}),
    Case("Einsum", [CUBE, X], {"equation": "...ij, kj -> ...ik"}),
    Case("Softmax", [CUBE], opset=11,
         expected=[np.exp(CUBE) / np.exp(CUBE).sum((1, 2), keepdims=True)]),
    Case("Softmax", [CUBE], opset=13),
    Case("CumSum", [CUBE, np.int32(1)], {"exclusive": 1, "reverse": 1}),
    Case("TopK", [X, ints(2)], {"largest": 0}, output_count=2),
    Case("Slice", [X, ints(-1, 1), ints(-(2**63), 2**63 - 1), ints(0, 1), ints(-2, 2)]),
    Case("Slice", [X, ints(-9), ints(-9), ints(0), ints(-1)], expected=[X[:1]]),
    Case("Slice", [X], {"starts": [1], "ends": [9], "axes": [1]}, opset=9),
    Case("Split", [reals(7)], {"num_outputs": 3}, output_count=3),
    Case("Split", [X], {"split": [1, 3], "axis": -1}, opset=11, output_count=2),
    Case("Unsqueeze", [X], {"axes": [-1, 0]}, opset=11, expected=[X[None, :, :, None]]),
    Case("Pad", [X, ints(1, -1, -2, 2)], expected=[np.pad(X[:1, 1:], [(1, 0), (0, 2)])]),
    Case("Pad", [X, ints(5, 2), None, ints(-1)], {"mode": "reflect"},
         expected=[np.pad(X, [(0, 0), (5, 2)], "reflect")]),
    Case("SpaceToDepth", [reals(1, 2, 4, 6)], {"blocksize": 2, "mode": "CRD"}),
    Case("DepthToSpace", [IMAGES], {"blocksize": 2, "mode": "CRD"}),
    Case("OneHot", [ints(0, -1, 3, -4), np.int64(3), np.float64([2, 5])],
         expected=[np.float64([[5, 2, 2], [2, 2, 5], [2, 2, 2], [2, 2, 2]])]),
    Case("Gather", [CUBE, REPEATS], {"axis": 1}),
    Case("GatherElements", [X, np.array([[3, -1], [0, 0]])], {"axis": 1},
         expected=[np.array([X[0, [3, 3]], X[1, [0, 0]]])]),
    Case("GatherND", [CUBE, np.array([[[2], [-1]], [[0], [1]]])], {"batch_dims": 1}),
    *(
        Case("ScatterND", [X, REPEATS[:, None], reals(7, 4)], {"reduction": how})
        for how in ("add", "mul", "max", "min", "mean")
    ),
    Case("ScatterElements", [X, np.array([[2, 2, 0]]), reals(1, 3)],
         {"axis": 1, "reduction": "mul"}),
    Case("Conv", [IMAGES, reals(6, 2, 2, 3), reals(6)],
         {"group": 2, "pads": [0, 2, 1, 0], "strides": [2, 1], "dilations": [1, 2]}),
    Case("Conv", [CUBE, reals(2, 3, 2)], {"auto_pad": "SAME_LOWER"}),
    Case("ConvTranspose", [IMAGES, reals(4, 3, 3, 2), reals(3)],
         {"pads": [1, 0, 2, 1], "strides": [2, 3], "output_padding": [1, 2]}),
    Case("MaxPool", [IMAGES], {"kernel_shape": [3, 2], "pads": [2, 0, 1, 1], "strides": [2, 2]}),
    *(
        Case("AveragePool", [IMAGES],
             {"kernel_shape": [3, 2], "pads": [2, 1, 0, 0], "count_include_pad": counts})
        for counts in (0, 1)
    ),
    Case("GlobalMaxPool", [IMAGES]),
    Case("LayerNormalization", [CUBE, X, reals(4)], {"axis": 1}),
    Case("RMSNormalization", [CUBE, reals(4)]),
    Case("InstanceNormalization", [IMAGES, reals(4), reals(4, seed=1)]),
    Case("BatchNormalization", [IMAGES, reals(4), reals(4, seed=1), reals(4), np.exp(reals(4))]),
    Case("SoftmaxCrossEntropyLoss", [CUBE, LABELS, np.exp(reals(3))], {"ignore_index": 1},
         output_count=2),
    Case("NegativeLogLikelihoodLoss", [CUBE, LABELS], {"reduction": "none"}),
    Case("LSTM", [SEQUENCES, *recurrent_weights(4, 2), None, reals(2, 2, 2), reals(2, 2, 2, seed=1),
                  reals(2, 6)], {"hidden_size": 2, "direction": "bidirectional"}, output_count=3),
    *(
        Case("GRU", [SEQUENCES, *recurrent_weights(3, 1), None, reals(1, 2, 2)],
             {"hidden_size": 2, "linear_before_reset": order}, output_count=2)
        for order in (0, 1)
    ),
    *(
        Case("Resize", [IMAGES, None, None, ints(3, 9)],
             {"mode": mode, "coordinate_transformation_mode": transform, "axes": [2, 3]})
        for mode, transform in itertools.product(
            ("nearest", "linear"), ("pytorch_half_pixel", "align_corners", "asymmetric")
        )
    ),
    # The reference has cubic weights in float32, which holds those of these sizes exactly.
    *(
        Case("Resize", [IMAGES, None, None, ints(10, 3)],
             {"mode": "cubic", "axes": [2, 3], flag: 1})
        for flag in ("antialias", "exclude_outside")
    ),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_values_and_gradients(cpu_client, case):
    expected = case.expected or ReferenceEvaluator(case.model).run(None, case.inputs)
    for found, wanted in zip(case.evaluate(cpu_client), expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-7)
        else:
            np.testing.assert_array_equal(found, wanted)

    by = {name: x for name, x in case.inputs.items() if x.dtype == "float64"}
    if by:
        graph, _ = cpu_client.import_onnx(case.model, then="loss = sum(y0 * probe)")
        others = {name: x for name, x in case.inputs.items() if name not in by}
        check = graph.check(by, {**others, "probe": reals(*expected[0].shape, seed=2)})
        assert check.passed, check.errors
        assert "x0" in check.errors or "x0" not in by


@pytest.mark.parametrize(("op", "gates", "states"), [("LSTM", 4, 2), ("GRU", 3, 1)])
def test_a_sequence_with_a_length_is_that_sequence_alone(cpu_client, op, gates, states):
    def run(x, lengths):
        operands = [x, *recurrent_weights(gates, 2), lengths]
        case = Case(op, operands, {"direction": "bidirectional"}, output_count=1 + states)
        return case.evaluate(cpu_client)

    y, *last = run(SEQUENCES, np.int32([4, 2]))
    y_alone, *last_alone = run(SEQUENCES[:2, 1:], None)
    np.testing.assert_allclose(y[:2, :, 1:], y_alone, rtol=1e-12)
    assert not y[2:, :, 1].any()
    np.testing.assert_allclose(np.array(last)[:, :, 1:], last_alone, rtol=1e-12)


def test_an_lstm_takes_its_activations_clip_and_coupled_gates(cpu_client):
    w, r, b = recurrent_weights(4, 1)
    settings = {
        "activations": ["HardSigmoid", "Relu", "Affine"],
        "activation_alpha": [0.25, 2.0],
        "activation_beta": [0.5, -1.0],
        "clip": 0.75,
        "input_forget": 1,
    }
    first = reals(1, 2, 2)
    operands = [SEQUENCES[:1], w, r, b, None, None, first]
    _, hidden, memory = Case("LSTM", operands, settings, output_count=3).evaluate(cpu_client)

    sums = np.clip(SEQUENCES[0] @ w[0].T + b[0, :8] + b[0, 8:], -0.75, 0.75)
    gates = 0.25 * sums + 0.5
    wanted = (1 - gates[:, :2]) * first + gates[:, :2] * np.maximum(sums[:, 6:], 0)
    np.testing.assert_allclose(memory, wanted, rtol=1e-12)
    np.testing.assert_allclose(hidden, gates[:, 2:4] * (2 * wanted - 1), rtol=1e-12)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_the_indices_of_max_pool_lead_to_its_values(cpu_client, storage_order):
    settings = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "storage_order": storage_order}
    values, indices = Case("MaxPool", [IMAGES], settings, output_count=2).evaluate(cpu_client)
    stored = IMAGES.swapaxes(2, 3) if storage_order else IMAGES
    np.testing.assert_array_equal(stored.ravel()[indices], values)


def test_log_softmax_keeps_the_digits_of_a_near_certainty(cpu_client):
    (y,) = Case("LogSoftmax", [np.float32([[20, 0], [3, 3], [0, -np.inf]])]).evaluate(cpu_client)
    wanted = [[-np.exp(-20), -20], [-np.log(2), -np.log(2)], [0, -np.inf]]
    np.testing.assert_allclose(y, wanted, rtol=1e-6)


def test_group_normalization_has_a_scale_for_each_group_before_opset_21(cpu_client):
    def run(scale, opset):
        case = Case("GroupNormalization", [IMAGES, scale, -scale], {"num_groups": 2}, opset)
        return case.evaluate(cpu_client)[0]

    groups = IMAGES.reshape(2, 2, -1)
    centred = groups - groups.mean(-1, keepdims=True)
    scale = np.float64([2, 3])
    wanted = (centred / np.sqrt(groups.var(-1, keepdims=True) + 1e-5) - 1) * scale[:, None]
    np.testing.assert_allclose(run(scale, 18), wanted.reshape(IMAGES.shape), rtol=1e-9)
    np.testing.assert_allclose(run(scale.repeat(2), 21), wanted.reshape(IMAGES.shape), rtol=1e-9)


def test_align_corners_at_a_fractional_size_is_refused_unless_pytorch_wrote_it(cpu_client):
    settings = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    case = Case("Resize", [np.float64([1, 2, 3, 4]), None, np.float32([0.6])], settings)
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "versions disagree.*give the sizes"):
        case.evaluate(cpu_client)
    model = case.model
    model.producer_name = "pytorch"
    graph, params = cpu_client.import_onnx(model)
    assert graph.evaluate(params, case.inputs).outputs["y0"].tolist() == [1, 4]


def test_each_operator_in_the_manual_takes_the_attributes_of_every_opset_from_11(cpu_client):
    assert len(OPERATORS) == 125
    for opset in range(11, onnx.defs.onnx_opset_version() + 1):
        nodes = []
        for name in OPERATORS:
            if not onnx.defs.has(name, opset):
                continue
            schema = onnx.defs.get_schema(name, opset)
            lacked = {"sparse_value", "value_string", "value_strings"}
            attributes = dict.fromkeys(set(schema.attributes) - lacked, 1)
            nodes.append(node(name, ["x"] * len(schema.inputs), [name], **attributes))
        graph, _ = cpu_client.import_onnx(model_of(nodes, {"x": X}, ["Abs"], opset=opset))
        assert list(graph.inputs) == ["x"]
