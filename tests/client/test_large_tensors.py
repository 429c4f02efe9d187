"""Tensors beyond gRPC's default message size go in chunks, wherever they turn up."""

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused, wait_until

# 4.8 MB in float64, and not a whole number of chunks.
X = np.arange(600_001.0)


@pytest.fixture
def client(cpu_client):
    """After the test, nothing that the client made on the side is left."""
    handle_count = cpu_client.info().handle_count
    yield cpu_client
    cpu_client.graph("y = 1").release()
    assert cpu_client.info().handle_count == handle_count


@pytest.fixture
def transfers(calls):
    """Expects so many uploads and downloads. The server counts a stream just after its end."""

    def expect(uploads, downloads):
        wait_until(lambda: calls("Upload") >= uploads and calls("Download") >= downloads)
        assert (calls("Upload"), calls("Download")) == (uploads, downloads)

    return expect


def test_parameters_of_every_form_come_back_whole(client, transfers):
    tensors = {
        "odd": np.uint8([1, 2, 3]),
        "strided": X[:-1].reshape(1000, 600).T[::-1],
        "empty": np.zeros((0, 3), np.int32),
        "big-endian": X.astype(">f4"),
        "bfloat16": X.astype(pytest.importorskip("ml_dtypes").bfloat16),
        "broadcast": np.broadcast_to(True, (2, 5)),
        "scalar": np.float16(2),
    }
    params = client.parameters(tensors, frozen="scalar")
    found = params.fetch()
    transfers(1, 1)
    assert list(found) == list(tensors) == list(params.names)
    for name, value in tensors.items():
        assert (found[name].dtype.name, found[name].shape) == (value.dtype.name, value.shape)
        assert np.array_equal(found[name], value) and found[name].flags.writeable
    assert "scalar float16[] frozen" in repr(params)


def test_small_tensors_need_no_transfer(client, transfers):
    assert_tensors(client.parameters({"x": X[:400_000]}).fetch(), {"x": X[:400_000]})
    transfers(0, 0)


def test_inputs_and_outputs(client, transfers):
    params, graph = client.parameters({"w": 2.0}), client.graph("y = w * data.x + b")
    result = graph.evaluate(params, [gradwire.Binding({"x": X}, prefix="data"), {"b": 1.0}])
    transfers(1, 1)
    assert_tensors(result.outputs, {"y": 2 * X + 1})
    assert (result.versions, result.kept) == ((0,), None)


def test_only_what_was_asked_to_be_kept_is(client):
    graph = client.graph("y = 2 * x\nz = x[:2] + 1\nn = sum(x)")
    result = graph.evaluate({"x": X}, outputs=["n", "y"], keep="z")
    assert_tensors(result.outputs, {"n": X.sum(), "y": 2 * X})
    assert_tensors(result.kept.fetch(), {"z": [1, 2]})


def test_a_call_with_a_large_reply_accumulates_once(client):
    params, graph = client.parameters({"w": 2.0}), client.graph("y = w * x\nloss = sum(y)")
    total = client.accumulator(params)
    result = graph.gradient(params, {"x": X}, into=total, outputs="y")
    assert_tensors(result.outputs, {"loss": 2 * X.sum(), "y": 2 * X})
    assert_tensors(total.fetch(), {"w": X.sum()})


def test_gradients_by_large_and_small_inputs(client):
    params, graph = client.parameters({"w": 2.0}), client.graph("loss = sum(w * x * x) * s")
    inputs = {"x": X, "s": 0.5, "unused": X}
    result = graph.gradient(params, inputs, wrt=["unused", "x", "w", "s"], outputs="loss")
    assert_tensors(result.input_grads, {"unused": None, "x": 2 * X, "s": 2 * X @ X})
    assert_tensors(result.grads.fetch(), {"w": 0.5 * X @ X})
    assert len(result.grad_sets) == 1


def test_a_large_override_and_cotangent(client):
    params, graph = client.parameters({"x": 0.0, "w": 2.0}), client.graph("y = w * x")
    override = gradwire.Binding({"x": X}, overrides=True)
    result = graph.gradient(params, override, wrt="x", cotangent=X)
    assert_tensors(result.outputs | result.input_grads, {"y": 2 * X, "x": 2 * X})


@pytest.mark.parametrize("large", ["params", "inputs", "outputs"])
def test_the_one_call_gradient(client, large):
    w, x = (X if large == "params" else 3.0), (X if large == "inputs" else 2.0)
    text = f"y = arange({len(X)}, dtype=float64)\nloss = sum(w * x)"
    outputs = ["y"] if large == "outputs" else []
    result = client.gradient(text, {"w": w, "n": 1}, {"x": x}, outputs=outputs)
    expected = np.full(len(X), x) if large == "params" else np.sum(x)
    assert_tensors(result.grads, {"w": expected, "n": None})
    assert_tensors(result.outputs, {"loss": np.sum(w * x)} | dict.fromkeys(outputs, X))


def test_gradient_sets_in_and_out(client, transfers):
    params = client.parameters(f"w = zeros({len(X)}, dtype=float64)\nt = zeros((9, 2))\nu = 0.0")
    grads = client.gradients(
        params, {"w": X, "t": gradwire.SparseRows([7], [[1.0, 2.0]])}, weight=2
    )
    grads.add({"w": X, "u": None})
    found = grads.fetch(sparse=True)
    transfers(2, 1)
    assert (found["t"].rows.tolist(), found.pop("t").values.tolist()) == ([7], [[2, 4]])
    assert_tensors(found, {"w": 3 * X, "u": None})


def test_flat_vectors(client, transfers):
    params = client.parameters(
        f"a = zeros(1, dtype=float64)\nb = zeros({len(X) - 1}, dtype=float64)"
    )
    params.assign(X)
    np.testing.assert_array_equal((params.unflatten(-X) + 3 * params).flatten(), 2 * X)
    transfers(2, 1)


def test_a_large_name_bound_twice_is_still_an_error(cpu_client):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", r"\Wx\W"):
        cpu_client.graph("y = sum(x)").evaluate([{"x": X}, {"x": X}])


def test_a_large_named_set_is_sent_once(client, transfers):
    first = client.parameters({"x": X}, name="large", exist_ok=True)
    assert client.parameters({"x": -X}, name="large", exist_ok=True).handle == first.handle
    transfers(1, 0)
    for tensors, exist_ok in (({"x": X}, False), ({"x": X[1:]}, True)):
        with pytest.raises(gradwire.NameTakenError):
            client.parameters(tensors, name="large", exist_ok=exist_ok)
    first.release()


@pytest.mark.parametrize("loss", ["the upload", "its reply", "the download"])
def test_an_interrupted_transfer_starts_again(proxy, proxied_client, loss):
    handle_count = proxied_client.info().handle_count
    if loss == "the upload":
        proxy.cut_request(after_bytes=2_000_000)
    else:
        proxy.lose_reply(after_bytes=2_000_000 if loss == "the download" else 0)
    params = proxied_client.parameters({"x": X})
    assert_tensors(params.fetch(), {"x": X}, rtol=0)
    assert (proxy.cuts.total(), proxied_client.info().handle_count) == (1, handle_count + 1)
