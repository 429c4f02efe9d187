"""Tensors on the wire."""

import base64

import numpy as np
import pytest

from tests.harness import refused

NUMPY_DTYPES = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
SHAPES = [(), (0,), (3, 0, 2), (5, 7), (2, 1, 2, 1, 2, 1, 2, 1)]


def random_bits(shape, dtype):
    """Any bit pattern, so NaN payloads and subnormal numbers too."""
    size_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    limit = 2 if dtype == "bool" else 256
    octets = np.random.default_rng(4).integers(0, limit, size_bytes, np.uint8)
    return octets.view(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_parameters_come_back_bit_for_bit(client, dtype):
    sent = {str(shape): random_bits(shape, dtype) for shape in SHAPES}
    for name, found in client.parameters(sent).fetch().items():
        assert (found.dtype, found.shape) == (dtype, sent[name].shape)
        assert found.tobytes() == sent[name].tobytes()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_an_input_keeps_its_dtype_through_a_kernel(client, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    found = client.graph("y = x.T").evaluate({"x": x}).outputs["y"]
    np.testing.assert_array_equal(found, x.T, strict=True)


def test_bfloat16_comes_back_bit_for_bit(server):
    data = base64.b64encode(random_bits((5, 7), "uint16").tobytes()).decode()
    tensor = {"dtype": "DTYPE_BFLOAT16", "shape": ["5", "7"], "data": data}
    handle = server.call("CreateParameters", tensors=[{"name": "x", "tensor": tensor}])[
        "parameters"
    ]
    reply = server.call(
        "ReadParameters", parameters=handle, format={"encoding": "ENCODING_BYTES"}, release=[handle]
    )
    assert reply["tensors"][0]["tensor"] == tensor | {"layout": "LAYOUT_ROW_MAJOR"}


def test_a_json_client_gets_a_gradient_in_one_call(server):
    reply = server.call(
        "ComputeGradient",
        computation={
            "text": "loss = sum(w * x)",
            "inputs": [
                {"name": "w", "tensor": {"shape": [2], "floats": [1, 2]}},
                {"name": "x", "tensor": {"shape": [2], "ints": [3, 4]}},
            ],
        },
        input_gradients=[{"name": "w"}],
    )
    assert reply["outputs"]["tensors"][0]["tensor"]["floats"] == [11]
    assert reply["input_gradients"]["tensors"][0]["tensor"]["floats"] == [3, 4]


def test_column_major_goes_in_and_comes_out(server):
    x = np.arange(24.0).reshape(2, 3, 4)
    layout = {"layout": "LAYOUT_COLUMN_MAJOR"}
    tensor = {"shape": list(x.shape), "doubles": x.ravel("F").tolist(), **layout}
    computation = {"text": "y = x[1]", "inputs": [{"name": "x", "tensor": tensor}]}
    for reply_format, order in (({}, "C"), (layout, "F")):
        reply = server.call("Evaluate", computation=computation, format=reply_format)
        assert reply["outputs"]["tensors"][0]["tensor"]["doubles"] == x[1].ravel(order).tolist()


def test_a_reply_beyond_the_default_limit_is_refused_but_the_client_lifts_it(server, client):
    x = np.arange(3_000_000, dtype=np.float32)
    params = client.parameters({"x": x})
    with refused("RESOURCE_EXHAUSTED", "REPLY_TOO_LARGE", "max_bytes"):
        server.call("ReadParameters", parameters=params.handle)
    np.testing.assert_array_equal(params.fetch()["x"], x)
