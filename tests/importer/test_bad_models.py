"""Files that are broken, unsupported or too large, and streams that break the protocol."""

import random

import grpc
import numpy as np
import pytest
from onnx import TensorProto, helper

import gradwire
from gradwire._errors import from_rpc
from gradwire.v1.onnx_pb2 import ImportOnnxHeader, ImportOnnxRequest, ImportOnnxResponse
from tests.harness import PATIENCE_SECONDS, ROOT, SERVICE, refused
from tests.importer.models import floats, function, ints, linear, model_of, node

X = floats(4, 3)


def invalid_model(pattern):
    return refused("INVALID_ARGUMENT", "INVALID_MODEL", pattern)


def test_all_that_is_unsupported_is_in_one_error(cpu_client):
    nodes = [
        node("NonZero", ["x"], ["a"]),
        node("Block", ["x"], ["b"], domain="local"),
        node("Gelu", ["x"], ["c"], domain="com.microsoft"),
        node("Gelu", ["x"], ["d"]),
        node("Cast", ["x"], ["e"], to=TensorProto.INT8),
        node("Relu", ["x"], ["y"], slope=1.0),
    ]
    block = function("Block", ["a"], ["r"], [node("Det", ["a"], ["r"])])
    model = model_of(nodes, {"x": X}, ["y"], {"w": np.uint16(1)}, opset=17, functions=[block])
    wanted = (
        "operators 'Det', 'Gelu' before opset 20, 'NonZero', 'com.microsoft.Gelu'; "
        "the types int8, uint16; the attribute 'slope' of Relu"
    )
    with refused("UNIMPLEMENTED", "UNSUPPORTED_MODEL", wanted):
        cpu_client.import_onnx(model)
    with refused("UNIMPLEMENTED", "UNSUPPORTED_MODEL", "opset 99"):
        cpu_client.import_onnx(linear(opset=99))


def test_a_file_cut_at_any_byte_is_refused(cpu_client):
    model = linear()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for size in range(len(whole)):
        with invalid_model("empty|cut short|no graph|no opset"):
            cpu_client.import_onnx(whole[:size])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
    ],
)
def test_another_kind_of_file_is_named(cpu_client, contents, message):
    with invalid_model(message):
        cpu_client.import_onnx(contents)


def externalize(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)


DAMAGE = {
    "'w' is float32.3, 2, 5., which takes 120 bytes": lambda g: g.initializer[0].dims.append(5),
    "'w'.*negative": lambda g: g.initializer[0].dims.append(-1),
    "6 elements, but the file holds 0": lambda g: g.initializer[0].ClearField("raw_data"),
    "two values are named 'w'": lambda g: g.initializer.append(g.initializer[0]),
    "reads 'xw', which is no input": lambda g: g.node.reverse(),
    "MatMul node 'product' lacks its input 2": lambda g: g.node[0].input.pop(),
    "has 3 inputs, more than 2": lambda g: g.node[0].input.append("b"),
    "no node makes the output 'y'": lambda g: g.node.pop(),
    "has no output": lambda g: g.output.pop(),
    "'/etc/x', which is not a path inside": lambda g: externalize(
        g.initializer[0], location="/etc/x"
    ),
    "'a/../../b', which is not": lambda g: externalize(g.initializer[0], location="a\\..\\../b"),
    "needs 24 bytes, but its external data has 8": lambda g: externalize(
        g.initializer[0], location="w", length="8"
    ),
    "external offset '-1'": lambda g: externalize(g.initializer[0], location="w", offset="-1"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_an_inconsistent_model_is_refused(cpu_client, message):
    model = linear()
    DAMAGE[message](model.graph)
    with invalid_model(message):
        cpu_client.import_onnx(model)


def test_a_mistake_in_the_text_has_its_place(cpu_client):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "line 1, column"):
        cpu_client.import_onnx(linear(), then="loss = sum(y")


def test_functions_that_never_end_or_grow_too_large_are_refused(cpu_client):
    def model(functions):
        call = node("F0", ["x"], ["y"], domain="local")
        return model_of([call], {"x": X}, ["y"], functions=functions)

    def twice(name, callee, domain="local"):
        calls = [node(callee, [a], [r], domain=domain) for a, r in ("at", "tr")]
        return function(name, ["a"], ["r"], calls)

    with invalid_model("'F0' calls itself"):
        cpu_client.import_onnx(model([twice("F0", "F0")]))
    doubling = [twice(f"F{i}", f"F{i + 1}") for i in range(40)]
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "functions written out"):
        cpu_client.import_onnx(model([*doubling, twice("F40", "Relu", "")]))


def test_a_small_file_cannot_ask_for_much_memory_or_time(cpu_client):
    empty_functions = b"\xca\x01\x00" * 5_000_000
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "so many parts"):
        cpu_client.import_onnx(linear().SerializeToString() + empty_functions)
    nodes = [
        node("ConstantOfShape", ["size"], ["ones"], value=helper.make_tensor("", 7, [1], [1])),
        node("ReduceMax", ["ones"], ["shape"]),
        node("Expand", ["x", "shape"], ["y"]),
    ]
    graph, params = cpu_client.import_onnx(model_of(nodes, {"x": X}, ["y"], {"size": ints(2**39)}))
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "ConstantOfShape"):
        graph.evaluate(params, {"x": X})


def test_damaged_bytes_never_make_a_fault_of_the_server(cpu_client):
    whole = (ROOT / "tests" / "data" / "onnx" / "resnet-torchscript.onnx").read_bytes()
    draw = random.Random(1)
    outcomes = set()
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole) // 2)] = draw.choice([0, 1, 2, 3, 7, 127])
        try:
            graph, params = cpu_client.import_onnx(bytes(damaged))
            graph.explain(params, {graph.inputs[0]: floats(2, 3, 8, 8)}, backward=False)
            outcomes.add("OK")
        except gradwire.Error as error:
            outcomes.add(error.reason)
    assert outcomes == {"OK", "INVALID_MODEL", "UNSUPPORTED_MODEL", "INVALID_GRAPH"}


def converse(server, *parts):
    """Sends everything at once and then reads, as grpcurl does."""
    requests = [
        ImportOnnxRequest(chunk=part) if isinstance(part, bytes) else ImportOnnxRequest(header=part)
        for part in parts
    ]
    call = server.channel.stream_stream(
        f"/{SERVICE.full_name}/ImportOnnx",
        ImportOnnxRequest.SerializeToString,
        ImportOnnxResponse.FromString,
    )
    try:
        return list(call(iter(requests), timeout=PATIENCE_SECONDS))
    except grpc.RpcError as error:
        raise from_rpc(error, server.address) from None


def test_a_stream_must_carry_just_the_bytes_that_it_owes(cpu_server):
    model = linear()
    w = model.graph.initializer[0].raw_data
    externalize(model.graph.initializer[0], location="sub/w", offset="64")
    file = model.SerializeToString()
    header = ImportOnnxHeader(model_size_bytes=len(file))

    wanted, made = converse(cpu_server, header, file[:9], b"", file[9:], w[:5], w[5:])
    assert [(r.location, r.offset_bytes, r.size_bytes) for r in wanted.wanted.ranges] == [
        ("sub/w", 64, 24)
    ]
    cpu_server.call("Release", handles=[made.model.graph, made.model.parameters])
    for parts, reason, message in [
        ([file], "INVALID_REQUEST", "starts with a header"),
        ([header, header], "INVALID_REQUEST", "each message is a chunk"),
        ([header, file[:9]], "INVALID_REQUEST", "ended after 9 of the"),
        ([header, file + w], "INVALID_REQUEST", "more than the model's"),
        ([header, file, w[:5]], "INVALID_TENSOR", "after 5 of the 24 bytes of 'w'"),
        ([header, file, w + w], "INVALID_TENSOR", "more bytes"),
    ]:
        with refused("INVALID_ARGUMENT", reason, message):
            converse(cpu_server, *parts)
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "use external data"):
        converse(cpu_server, ImportOnnxHeader(model_size_bytes=2**31))
