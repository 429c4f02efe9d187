"""How the client carries directions, tapes and per-example gradients."""

import numpy as np
import pytest

from tests.harness import assert_tensors, refused, wait_until

# 4.8 MB in float64, which is more than a message.
X = np.arange(600_001.0)


@pytest.fixture
def client(cpu_client):
    """After the test, nothing that the client made on the side is left."""
    handle_count = cpu_client.info().handle_count
    yield cpu_client
    cpu_client.graph("y = 1").release()
    assert cpu_client.info().handle_count == handle_count


def test_large_tangents_go_in_chunks_both_ways(client, calls):
    graph = client.graph("y = x * x\nz = 3 * x\nn = argmax(x)\nm = argmin(x)")
    tangents = {"x": np.arange(X.size)}  # Integers, which a set would not offer as tangents.
    result = graph.jvp({"x": X}, None, tangents, output="y", outputs="n", keep=["z", "m"])
    wait_until(lambda: calls("Upload") == 2 and calls("Download") == 2)
    assert_tensors(result.outputs, {"y": X * X, "n": X.size - 1})
    assert_tensors(result.tangents, {"y": 2 * X * X, "n": None})
    assert_tensors(result.kept.fetch(), {"z": 3 * X, "m": 0})
    assert_tensors(result.kept_tangents.fetch(), {"z": 3 * X})
    assert result.versions == ()


def test_inputs_and_tangents_share_a_message(client, calls):
    half = X[:300_000]
    assert client.graph("y = sum(x)").jvp({"x": half}, None, {"x": half}).tangent == half.sum()
    wait_until(lambda: calls("Upload") == 1)


def test_large_products(client):
    graph = client.graph("loss = sum(w * x * x)")
    params, ones = client.parameters({"w": X}), np.ones_like(X)
    result = graph.hvp(params, {"x": X}, {"x": ones}, wrt=[params, "x"])
    assert_tensors(result.grads.fetch() | result.input_grads, {"w": 2 * X, "x": 2 * X})
    batch = graph.hvp(params, {"x": X}, {"x": [ones, X]}, wrt=[params, "x"], batched=True)
    expected = [2 * X, 2 * X * X]
    assert_tensors(batch.grads | batch.input_grads, {"w": expected, "x": expected})


def test_a_large_tape(client, calls):
    tape = client.graph("y = w * x * z").forward({"w": 2.0}, {"x": X, "z": 1.0, "unused": 1.0})
    assert_tensors(tape.outputs, {"y": 2 * X})
    result = tape.backward(X, wrt=["w", "x", "unused"])
    wait_until(lambda: calls("Upload") == 2 and calls("Download") == 2)
    assert_tensors(result.input_grads, {"x": 2 * X, "unused": None})
    assert_tensors(result.grads.fetch(), {"w": X @ X})
    assert tape.versions == result.versions == (0,)
    mixed = tape.backward(X, wrt="x", keep_grads="z")
    assert_tensors(mixed.input_grads | mixed.kept_grads.fetch(), {"x": 2 * X, "z": 2 * X @ X})


def test_a_large_cotangent_with_no_handle(client, calls):
    result = client.gradient("y = w * ones(600001)", {"w": 1.0}, cotangent=X)
    wait_until(lambda: calls("Upload") == 1)
    assert_tensors(result.grads, {"w": X.sum()})


def test_many_examples(client):
    result = client.graph("loss = sum(w * x)").per_example({"w": 2.0}, {"x": X}, clip_norm=1)
    assert_tensors(result.outputs | {"norms": result.norms}, {"loss": 2 * X, "norms": X})
    assert_tensors(result.grads.fetch(), {"w": X.size - 1})


@pytest.mark.parametrize("pipeline", ["batch", "stream"])
def test_steps_use_one_anothers_results(client, calls, pipeline):
    with getattr(client, pipeline)():
        params, body = client.parameters({"w": [1.0, 2.0]}), client.graph("h = w * w")
        head = client.graph("loss = sum(h * h)")
        tape = body.forward(params, keep="h")
        cotangent = head.gradient(None, tape.kept, keep_grads="h").kept_grads
        gradients = tape.backward(cotangent).grads
        tape.release()
        inner = body.jvp(params, None, gradients, keep="h")
        outer = head.jvp(inner.kept, None, inner.kept_tangents)
        product = body.hvp(params, None, gradients, cotangent=cotangent)
        products = body.hvp(params, None, {"w": np.eye(2)}, cotangent=[1, 3], batched=True)
        each = client.graph("loss = sum(w * x)").per_example(params, {"x": [[3.0, 4.0]]})
    assert calls("RunBatch") == (pipeline == "batch")
    # A stream's steps count under their own methods too.
    counts = (0, 0) if pipeline == "batch" else (3, 5)
    assert (calls("Evaluate"), calls("ComputeGradient")) == counts
    wait_until(lambda: calls("RunStream") == (pipeline == "stream"))
    assert_tensors(gradients.fetch(), {"w": [4, 32]})
    assert outer.tangent == 4**2 + 32**2
    assert_tensors(product.grads.fetch(), {"w": [4 * 4, 16 * 32]})
    assert_tensors(products.grads, {"w": [[2, 0], [0, 6]]})
    assert each.norms.tolist() == [5] and tape.versions == (0,)


def test_a_lost_reply_makes_one_tape(proxied_client, proxy):
    params, graph = proxied_client.parameters({"w": 3.0}), proxied_client.graph("loss = w * w")
    handle_count = proxied_client.info().handle_count
    proxy.lose_reply()
    tape = graph.forward(params)
    assert proxied_client.info().handle_count == handle_count + 1
    assert_tensors(tape.backward().grads.fetch(), {"w": 6})


def test_mistakes_are_named(cpu_client):
    client = cpu_client
    params, graph = client.parameters({"w": [1.0]}), client.graph("n = argmax(w)\nloss = sum(w)")
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "dict of arrays or a set, but found float"):
        graph.jvp(params, None, [1.0])
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "'n' is not a float tensor"):
        _ = graph.jvp(params, None, params, output="n").tangent
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "see `kept_tangents`"):
        _ = graph.jvp(params, None, params, keep="loss").tangent
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "takes no weight"):
        graph.hvp(params, None, params, batched=True, weight=2)
    with pytest.raises(TypeError, match="unexpected keyword argument 'output'"):
        graph.forward(params, output="loss")
