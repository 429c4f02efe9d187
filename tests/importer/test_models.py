"""An imported model on the server: its parameters, its loss, its shapes and its functions."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper, numpy_helper

import gradwire
from tests.harness import assert_tensors, refused
from tests.importer.models import floats, function, ints, linear, model_of, node

X = floats(4, 3)
TARGET = floats(4, 2)
SQUARED_ERROR = "loss = sum((y - target) ** 2)"


def test_initializers_are_parameters_and_a_loss_can_follow(client):
    graph, params = client.import_onnx(linear(), then=SQUARED_ERROR)
    assert (graph.inputs, graph.variables) == (("x",), ("y", "loss"))
    w, b = params.fetch().values()
    for rows in (4, 1):
        result = graph.gradient(params, {"x": X[:rows], "target": TARGET[:rows]})
        slopes = 2 * (X @ w + b - TARGET)[:rows]
        assert_tensors(result.grads.fetch(), {"w": X[:rows].T @ slopes, "b": slopes.sum(0)}, 1e-5)


def test_a_model_and_its_loss_fuse_like_the_same_text(cpu_client):
    graph, params = cpu_client.import_onnx(linear(), then=SQUARED_ERROR)
    text = cpu_client.graph("y = x @ w + b\n" + SQUARED_ERROR)
    inputs = {"x": X, "target": TARGET}
    launches = [each.gradient(params, inputs).stats.launches for each in (graph, text)]
    assert launches[0] == launches[1]


def test_predicting_needs_no_labels_and_a_tape_can_add_the_loss_later(cpu_client):
    graph, params = cpu_client.import_onnx(linear(), then=SQUARED_ERROR)
    w, b = params.fetch().values()
    assert_tensors(graph.evaluate(params, {"x": X}, outputs=["y"]).outputs, {"y": X @ w + b}, 1e-5)
    inputs = {"x": X, "target": TARGET}
    tape = graph.forward(params, inputs, outputs=["y"])
    wanted = graph.gradient(params, inputs).grads.fetch()
    assert_tensors(tape.backward(output="loss").grads.fetch(), wanted, 1e-6)


def test_the_text_reaches_any_name_and_can_replace_an_output(cpu_client):
    nodes = [node("Mul", ["in/0", "layer.0.weight"], ["out:0"]), node("Neg", ["in/0"], ["y"])]
    model = model_of(nodes, {"in/0": X}, ["out:0", "y"], {"layer.0.weight": np.float32(2)})
    graph, params = cpu_client.import_onnx(
        model, then="y = y + param('out:0') * param('layer.0.weight')"
    )
    outputs = graph.evaluate(params, {"in/0": X}, outputs=["out:0", "y"]).outputs
    assert_tensors(outputs, {"out:0": 2 * X, "y": 3 * X}, 1e-6)


def flattening_model():
    """Arithmetic on shapes, as exporters write x.reshape(len(x), -1) / sqrt(len(x))."""
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first"], ["rows"]),
        node("Concat", ["rows", "rest"], ["flat_shape"], axis=0),
        node("Reshape", ["x", "flat_shape"], ["flat"]),
        node("CastLike", ["rows", "x"], ["count"]),
        node("Sqrt", ["count"], ["root"]),
        node("Div", ["flat", "root"], ["y"]),
    ]
    return model_of(nodes, {"x": floats(1, 1, 1)}, ["y"], {"first": ints(0), "rest": ints(-1)})


@pytest.mark.parametrize("shape", [(4, 2, 3), (9, 1, 5)])
def test_arithmetic_on_shapes_follows_each_call_and_launches_nothing(client, shape):
    graph, params = client.import_onnx(flattening_model())
    x = floats(*shape)
    result = graph.evaluate(params, {"x": x})
    assert_tensors(result.outputs, {"y": x.reshape(len(x), -1) / np.sqrt(len(x))}, 1e-6)
    assert result.stats.launches == 1


def reshaping_model():
    return model_of([node("Reshape", ["x", "shape"], ["y"])], {"x": X, "shape": ints(1)}, ["y"])


def test_an_input_that_decides_a_shape_is_part_of_the_plan(cpu_client):
    graph, _ = cpu_client.import_onnx(reshaping_model(), then="loss = sum(y[0] ** 2)")
    for shape in ((2, 6), (6, 2), (2, 6)):
        inputs = {"shape": ints(*shape)}
        assert graph.evaluate({"x": X}, inputs, outputs=["y"]).outputs["y"].shape == shape
        gradient = graph.forward({"x": X}, inputs).backward().grads.fetch()["x"]
        assert np.count_nonzero(gradient) == shape[1]
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "'shape' decides a shape.*inline"):
        graph.evaluate(cpu_client.parameters({"shape": ints(2, 6)}), {"x": X}, outputs=["y"])


def test_a_float_that_decides_a_shape_keeps_its_gradient(cpu_client):
    one = np.float32(1)
    model = model_of(
        [node("Range", ["a", "b", "step"], ["y"])], {"a": one, "b": one, "step": one}, ["y"]
    )
    graph, _ = cpu_client.import_onnx(model, then="loss = sum(y)")
    result = graph.gradient(None, {"a": one, "b": 3 * one, "step": one / 2}, wrt=["a", "step"])
    assert_tensors(result.input_grads, {"a": 4, "step": 6})


def test_inputs_are_converted_where_nothing_can_be_lost(cpu_client):
    graph, params = cpu_client.import_onnx(linear())
    wanted = graph.evaluate(params, {"x": X}).outputs["y"]
    found = graph.evaluate(params, {"x": X.astype("float64")}).outputs["y"]
    assert found.dtype == "float32"
    np.testing.assert_array_equal(found, wanted)
    graph, _ = cpu_client.import_onnx(reshaping_model())
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "takes 'shape' as int64.*gives float64"):
        graph.evaluate(None, {"x": X, "shape": np.float64([2, 6])})


def test_a_call_that_does_not_fit_the_model_is_told_why(cpu_client):
    graph, params = cpu_client.import_onnx(linear())
    for bound, inputs, message in [
        (params, {"X": X}, "doesn't bind the model's input 'x'; did you mean 'X'"),
        (None, {"x": X}, "doesn't bind the model's initializer 'w'"),
        (params, {"x": X.T}, r"'x' has shape \('batch', 3\), but the call gives \(3, 4\)"),
        ({"w": X, "b": X[0]}, {"x": X}, r"'w' has shape \(3, 2\), but the call gives \(4, 3\)"),
    ]:
        with refused("INVALID_ARGUMENT", "INVALID_GRAPH", message):
            graph.evaluate(bound, inputs)


def test_errors_name_the_node(client):
    nodes = [node("Gather", ["x", "i"], ["rows"], "lookup"), node("Log", ["rows"], ["logs"]),
             node("Add", ["logs", "z"], ["y"], "total")]  # fmt: skip
    graph, _ = client.import_onnx(model_of(nodes, {"x": X, "i": ints(0), "z": X[0]}, ["y"]))
    inputs = {"x": -np.abs(X), "i": ints(1), "z": X[0]}
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "Gather node 'lookup'"):
        graph.evaluate(None, inputs | {"i": ints(4)})
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", r"Add node 'total'.*float32\(2,\)"):
        graph.evaluate(None, inputs | {"z": X[0, :2]})
    with refused("FAILED_PRECONDITION", "NON_FINITE_VALUE", "Log node that makes 'logs'.*a NaN"):
        graph.evaluate(None, inputs, check_finite=True)


def test_functions_nest_with_overloads_defaults_and_omitted_operands(cpu_client):
    leaky = node("LeakyRelu", ["a"], ["r"])
    leaky.attribute.append(
        helper.make_attribute_ref("alpha", AttributeProto.FLOAT, ref_attr_name="slope")
    )
    default = helper.make_attribute("slope", 0.5)
    functions = [
        function("Leaky", ["a"], ["r"], [leaky], attribute_protos=[default]),
        function("Leaky", ["a"], ["r"], [node("Neg", ["a"], ["r"])], overload="negated"),
        function("Block", ["a", "low"], ["r"], [
            node("Leaky", ["a"], ["t"], domain="local"),
            node("Leaky", ["t"], ["u"], domain="local", slope=0.25),
            node("Clip", ["u", "low"], ["r"]),
        ]),
    ]  # fmt: skip
    nodes = [
        node("Block", ["x"], ["t"], domain="local"),
        node("Leaky", ["t"], ["y"], domain="local", overload="negated"),
    ]
    graph, _ = cpu_client.import_onnx(model_of(nodes, {"x": X}, ["y"], functions=functions))
    assert_tensors(graph.evaluate(None, {"x": X}).outputs, {"y": -np.where(X > 0, X, X / 8)})


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_serves_parameters_constants_and_shapes(client, tmp_path, one_file):
    w, shift = floats(6, 2), floats(2)
    nodes = [
        node("Constant", [], ["shift"], value=numpy_helper.from_array(shift, "shift")),
        node("Reshape", ["x", "shape"], ["flat"]),
        node("Gemm", ["flat", "w", "shift"], ["y"]),
    ]
    model = model_of(nodes, {"x": X}, ["y"], {"w": w, "shape": ints(-1, 6)})
    onnx.save(
        model,
        tmp_path / "model.onnx",
        save_as_external_data=True,
        size_threshold=0,
        convert_attribute=True,
        all_tensors_to_one_file=one_file,
        location="data",
    )
    graph, params = client.import_onnx(tmp_path / "model.onnx")
    assert_tensors(params.fetch(), {"w": w, "shape": ints(-1, 6)})
    wanted = X.reshape(-1, 6) @ w + shift
    assert_tensors(graph.evaluate(params, {"x": X}).outputs, {"y": wanted}, 1e-5)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16", "float64"])
def test_typed_values_read_as_raw_bytes_do(cpu_client, dtype):
    values = np.array([0, 1, 200]).astype(dtype)
    model = model_of([node("Identity", ["w"], ["y"])], {}, ["y"])
    data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", data_type, [3], values.tolist()))
    graph, params = cpu_client.import_onnx(model)
    found = graph.evaluate(params).outputs["y"]
    assert (found.dtype, found.tolist()) == (values.dtype, values.tolist())


def test_what_pytorch_marks_as_no_parameter_is_not_trained(cpu_client):
    names = ["weight", "buffer", "transposed", "mask", "number", "fused_bias"]
    values = {name: np.float32(1) if name == "number" else floats(3) for name in names}
    model = model_of([node("Sum", names, ["y"])], {}, ["y"], values)
    model.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="p_weight: PARAMETER target='weight'\np_fc: PARAMETER target='fc.weight'\n"
        "b_buffer: BUFFER target='buffer' persistent=True",
    )
    for name, sources in {"transposed": "['fc.weight']", "mask": "['full', 'buffer']"}.items():
        model.graph.value_info.add(name=name).metadata_props.add(
            key="pkg.onnxscript.optimizer.folded_from", value=sources
        )
    graph, params = cpu_client.import_onnx(model, then="loss = sum(y)")
    gradients = graph.gradient(params).grads.fetch()
    trained = [name for name in names if gradients[name] is not None]
    assert trained == ["weight", "transposed", "fused_bias"]


def test_an_import_with_a_taken_name_leaves_nothing_and_a_repeat_gives_the_first(cpu_client):
    options = {"name": "imported", "graph_name": "imported graph", "request_id": "import"}
    graph, params = cpu_client.import_onnx(linear(), **options)
    again = cpu_client.import_onnx(linear(), **options)
    assert [each.handle for each in again] == [graph.handle, params.handle]
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED", "import"):
        cpu_client.import_onnx(linear(doc_string="another"), **options)
    with refused("ALREADY_EXISTS", "NAME_TAKEN", "'imported'"):
        cpu_client.import_onnx(linear(), name="imported", graph_name="left behind")
    with pytest.raises(gradwire.Error, match="left behind"):
        cpu_client.open("left behind")
    graph.release()
    params.release()
