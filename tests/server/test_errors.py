"""A bad call gets the right code, names its cause and changes nothing. The next one works."""

import base64
import gc
from types import SimpleNamespace

import numpy as np
import pytest

from tests.harness import SERVICE, assert_tensors, refused

TEXT = "loss = sum(w[i] * x)\nnext_calls = calls + 1"
GOOD = {"i": [0, 2], "x": [1.0, 10.0]}


@pytest.fixture
def model(client):
    """A model in mid-training. After the test it must be as it was, and still work."""
    params = client.parameters({"w": [1.0, 2.0, 3.0], "calls": 0.0}, frozen=["calls"])
    graph, total = client.graph(TEXT), client.accumulator(params)
    optimizer = params.optimizer("sgd", lr=1)

    def accumulate(inputs, **options):
        graph.gradient(params, inputs, into=total, updates={"calls": "next_calls"}, **options)

    accumulate(GOOD)
    handle_count = client.info().handle_count
    yield SimpleNamespace(
        params=params, graph=graph, total=total, optimizer=optimizer, accumulate=accumulate
    )

    gc.collect()  # A caught error's traceback holds the test's own handles.
    assert (params.version, total.weight, total.count) == (0, 1, 1)
    assert_tensors(params.fetch(), {"w": [1, 2, 3], "calls": 1}, rtol=0)
    assert_tensors(total.fetch(), {"w": [1, 0, 10], "calls": None}, rtol=0)
    assert client.info().handle_count == handle_count
    accumulate(GOOD)
    optimizer.step(total)
    assert_tensors(params.fetch(), {"w": [-1, 2, -17], "calls": 2}, rtol=0)


def test_bad_syntax_shows_the_line(client, model):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", r"line 2, column 12.*loss = a \+ \* b"):
        client.graph("a = 1\nloss = a + * b")


def test_wrong_shapes_are_both_named(model):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", r"[(\[]2,?[)\]].*[(\[]5,?[)\]]"):
        model.accumulate(GOOD | {"x": np.ones(5)})


def test_an_unbound_name_is_named(model):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", r"\Wx\W"):
        model.accumulate({"i": [0, 2]})


def test_an_unknown_output_is_named(model):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "lose"):
        model.accumulate(GOOD, output="lose")


@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_out_of_range_in_the_last_row_is_named(model, index):
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", f"{index}"):
        model.accumulate({"i": [0] * 999 + [index], "x": np.ones(1000)})


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_refused(model, weight):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "weight"):
        model.accumulate(GOOD, weight=weight)


def test_a_name_bound_twice_is_named(model):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", r"\Ww\W"):
        model.accumulate(GOOD | {"w": np.ones(3)})


def test_a_gradient_by_integers_alone_is_refused(client, model):
    integers, message = {"w": [1, 2, 3], "calls": 0}, r"\Ww\W.*int64"
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", message):
        client.gradient(TEXT, integers, GOOD)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", message):
        model.graph.gradient(integers, GOOD)


def raw(byte_count):
    return base64.b64encode(bytes(byte_count)).decode()


MALFORMED_TENSORS = {
    "too few bytes": ({"dtype": "DTYPE_FLOAT32", "shape": [2], "data": raw(7)}, "8 bytes.*7"),
    "too many bytes": ({"dtype": "DTYPE_FLOAT32", "shape": [2], "data": raw(12)}, "8 bytes.*12"),
    "too few values": ({"shape": [2], "floats": [1]}, "2 values.*1"),
    "size wraps to 0": ({"dtype": "DTYPE_UINT8", "shape": [2**32, 2**32]}, str(2**32)),
    "bytes wrap to 8": ({"dtype": "DTYPE_INT64", "shape": [2**61 + 1], "data": raw(8)}, "elements"),
    "negative size": ({"shape": [-1, -2], "floats": [1, 2]}, "-1"),
    "rank 9": ({"shape": [1] * 9, "floats": [1]}, "rank"),
    "no dtype": ({"shape": [2], "data": raw(8)}, "dtype"),
    "unknown dtype": ({"dtype": 99, "shape": [2], "data": raw(8)}, "99"),
    "two payloads": ({"shape": [1], "floats": [1], "ints": [1]}, "floats.*ints"),
    "value beyond its dtype": ({"dtype": "DTYPE_UINT8", "ints": [256]}, "256"),
}


@pytest.mark.parametrize("kind", MALFORMED_TENSORS)
def test_a_malformed_tensor_is_named(server, model, kind):
    tensor, cause = MALFORMED_TENSORS[kind]
    indices = {"name": "i", "tensor": {"shape": [2], "ints": [0, 2]}}
    with refused("INVALID_ARGUMENT", "INVALID_TENSOR", rf"\Wx\W.*{cause}"):
        server.call(
            "ComputeGradient",
            computation={
                "graph": model.graph.handle,
                "parameters": [{"parameters": model.params.handle}],
                "inputs": [indices, {"name": "x", "tensor": tensor}],
            },
            targets=[{"parameters": model.params.handle, "into": model.total.handle}],
            release=[model.graph.handle],
        )
    with refused("INVALID_ARGUMENT", "INVALID_TENSOR", rf"\Wx\W.*{cause}"):
        server.call("CreateParameters", tensors=[indices, {"name": "x", "tensor": tensor}])


def test_a_size_that_overflows_inside_a_graph_is_refused(client, model):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", str(2**32)):
        client.gradient("loss = sum(w * ones((2**32, 2**32)))", {"w": 1.0})


def test_a_result_larger_than_memory_is_refused(client, model):
    with refused("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY", "memory"):
        client.parameters("w = ones((2**20, 2**19), dtype=float64)")


def test_a_dead_handle_of_each_kind_is_not_found(client, model):
    params, graph = client.parameters({"v": 1.0}), client.graph(TEXT)
    total, optimizer = client.accumulator(model.params), model.params.optimizer("sgd")
    for handle in (params, graph, total, optimizer):
        handle.release()
    for call in (
        params.fetch,
        total.mean,
        lambda: model.accumulate([GOOD, params]),
        lambda: graph.gradient(model.params, GOOD, into=model.total),
        lambda: model.total + total,
        lambda: model.optimizer.step(total),
        lambda: optimizer.step(model.total, clear=True),
    ):
        with refused("NOT_FOUND", "HANDLE_NOT_FOUND", "released"):
            call()


def test_a_handle_of_the_wrong_kind_is_refused(model):
    with refused("INVALID_ARGUMENT", "WRONG_HANDLE_KIND", "graph"):
        model.optimizer.step(model.graph)


def test_gradients_of_other_parameters_are_refused_though_the_names_match(client, model):
    twin = client.parameters(model.params.fetch(), frozen=["calls"])
    foreign = model.graph.gradient(twin, GOOD).grads
    for call in (
        lambda: model.total + foreign,
        lambda: model.optimizer.step(foreign),
        lambda: model.graph.gradient(twin, GOOD, into=model.total),
    ):
        with refused("INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "parameter"):
            call()


def test_stepping_on_an_empty_accumulator_is_refused(client, model):
    with refused("FAILED_PRECONDITION", "EMPTY_GRADIENTS", "empty|no contributions"):
        model.optimizer.step(client.accumulator(model.params), average=True)


@pytest.mark.parametrize(
    "method", [each.name for each in SERVICE.methods if not each.client_streaming]
)
def test_bytes_that_are_no_message_do_no_harm(server, model, method):
    # gRPC itself parses a download's request.
    expected = (
        ("INTERNAL", "", "")
        if method == "Download"
        else ("INVALID_ARGUMENT", "INVALID_REQUEST", f"no valid {method}Request")
    )
    with refused(*expected):
        server.call_with_bytes(f"/{SERVICE.full_name}/{method}", b"\xff" * 16)


def test_bytes_that_are_no_message_end_a_stream(server, model):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "header"):
        server.call_with_bytes(f"/{SERVICE.full_name}/Upload", b"\xff" * 16)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "no valid RunStreamRequest"):
        server.call_with_bytes(f"/{SERVICE.full_name}/RunStream", b"\xff" * 16)
