"""BatchNormalization and Dropout under the call's `training` constant."""

import numpy as np
import pytest

import gradwire
from tests.flaky_proxy import FlakyProxy
from tests.harness import assert_tensors, refused
from tests.importer.models import floats, model_of, node

X = 3 * floats(5, 2, 3) + 1
TRAINING = {"training": True}
STATISTICS = ["mean", "var"]
FRESH = {
    "scale": np.float32([1, 1]),
    "bias": np.float32([0, 0]),
    "mean": np.float32([0, 0]),
    "var": np.float32([1, 1]),
}


def batch_norm(x="x", y="y", operands=tuple(FRESH), **attributes):
    return node("BatchNormalization", [x, *operands], [y], momentum=0.75, **attributes)


def import_batch_norm(client, nodes=None, initializers=FRESH, **fields):
    model = model_of(nodes or [batch_norm()], {"x": X}, ["y"], initializers, **fields)
    return client.import_onnx(model, then="loss = sum(y ** 3)")


def normalized(x):
    return (x - x.mean((0, 2), keepdims=True)) / np.sqrt(x.var((0, 2), keepdims=True) + 1e-5)


def moved(x, old=FRESH, ddof=0):
    return {
        "mean": 0.75 * old["mean"] + 0.25 * x.mean((0, 2)),
        "var": 0.75 * old["var"] + 0.25 * x.var((0, 2), ddof=ddof),
    }


@pytest.mark.parametrize(("producer", "ddof"), [("", 0), ("pytorch", 1)])
def test_training_uses_the_batch_and_moves_the_statistics(client, producer, ddof):
    graph, params = import_batch_norm(client, producer_name=producer)
    result = graph.gradient(params, {"x": X}, outputs=["y"], constants=TRAINING)
    np.testing.assert_allclose(result.outputs["y"], normalized(X), atol=1e-5)
    assert_tensors(params.fetch(STATISTICS), moved(X, ddof=ddof), 1e-5)
    assert params.version == 0

    mean, var = params.fetch(STATISTICS).values()
    y = graph.evaluate(params, {"x": X}, outputs=["y"]).outputs["y"]
    np.testing.assert_allclose(y, (X - mean[:, None]) / np.sqrt(var[:, None] + 1e-5), atol=1e-5)
    assert_tensors(params.fetch(STATISTICS), {"mean": mean, "var": var})


def test_the_constant_overrides_the_mode_that_was_exported(cpu_client):
    graph, params = import_batch_norm(cpu_client, [batch_norm(training_mode=1)])
    for constants, wanted in [({}, normalized(X)), ({"training": False}, X)]:
        y = graph.evaluate(params, {"x": X}, outputs=["y"], constants=constants).outputs["y"]
        np.testing.assert_allclose(y, wanted, atol=1e-4)
    assert_tensors(params.fetch(), FRESH)


def test_training_as_an_input_is_refused(cpu_client):
    graph, params = import_batch_norm(cpu_client)
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "give it as a constant"):
        graph.gradient(params, {"x": X, "training": True})


@pytest.mark.parametrize("then", ["sum(y ** 3)", "z = y ** 3\nsum(z)", "loss.gw"])
def test_a_loss_without_a_name_is_refused(cpu_client, then):
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "write `loss = "):
        cpu_client.import_onnx(model_of([batch_norm()], {"x": X}, ["y"], FRESH), then=then)


def test_a_size_that_is_named_by_digits_is_fixed(cpu_client):
    model = model_of([node("Relu", ["x"], ["y"])], {"x": X}, ["y"])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "77"
    graph, params = cpu_client.import_onnx(model)
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "77"):
        graph.evaluate(params, {"x": X})


def test_a_layer_that_runs_twice_moves_its_statistics_twice(cpu_client):
    graph, params = import_batch_norm(cpu_client, [batch_norm(y="h"), batch_norm(x="h")])
    graph.evaluate(params, {"x": X}, constants=TRAINING)
    assert_tensors(params.fetch(STATISTICS), moved(normalized(X), moved(X)), 1e-5)


def test_only_its_own_name_unfreezes_a_statistic(cpu_client):
    graph, params = import_batch_norm(cpu_client)

    def trained():
        gradients = graph.gradient(params, {"x": X}).grads.fetch()
        return [name for name, gradient in gradients.items() if gradient is not None]

    params.freeze()
    params.unfreeze()
    params.unfreeze("*")
    assert trained() == ["scale", "bias"]
    params.unfreeze("mean")
    assert trained() == ["scale", "bias", "mean"]
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "'mean' is trainable"):
        graph.gradient(params, {"x": X}, constants=TRAINING)


def test_statistics_that_an_exporter_merged_come_apart(cpu_client):
    copies = [node("Identity", ["bias"], ["mean"]), node("Identity", ["scale"], ["var"])]
    kept = {name: FRESH[name] for name in ("scale", "bias")}
    graph, params = import_batch_norm(cpu_client, [*copies, batch_norm()], kept)
    graph.evaluate(params, {"x": X}, constants=TRAINING)
    assert_tensors(params.fetch(), kept | moved(X), 1e-5)

    merged = [batch_norm(operands=["scale", "bias", "bias", "scale"])]
    graph, params = import_batch_norm(cpu_client, merged, kept)
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "cannot train.*without merging"):
        graph.evaluate(params, {"x": X}, constants=TRAINING)


def test_only_a_forward_pass_that_succeeds_moves_them(cpu_client):
    graph, params = import_batch_norm(cpu_client)
    graph.explain(params, {"x": X}, constants=TRAINING)
    graph.check(params, {"x": X}, constants=TRAINING)
    with refused("FAILED_PRECONDITION", "NON_FINITE_VALUE", "NaN"):
        graph.evaluate(params, {"x": X * np.nan}, constants=TRAINING, check_finite=True)
    assert_tensors(params.fetch(), FRESH)
    graph.forward(params, {"x": X}, constants=TRAINING).backward()
    assert_tensors(params.fetch(STATISTICS), moved(X), 1e-5)


def test_a_retry_after_a_lost_reply_moves_them_once(cpu_server):
    with FlakyProxy(cpu_server) as proxy, gradwire.connect(proxy.address) as client:
        graph, params = import_batch_norm(client)
        proxy.lose_reply()
        graph.evaluate(params, {"x": X}, constants=TRAINING)
        assert proxy.cuts["reply"] == 1
        assert_tensors(params.fetch(STATISTICS), moved(X), 1e-5)


@pytest.mark.parametrize("opset", [11, 22])
def test_dropout_follows_the_constant_and_the_seed(client, opset):
    if opset < 12:
        dropout, ratio = node("Dropout", ["x"], ["y", "mask"], ratio=0.25), {}
    else:
        dropout, ratio = node("Dropout", ["x", "p"], ["y", "mask"]), {"p": np.float32(0.25)}
    x = floats(40, 100)
    model = model_of([dropout], {"x": x}, ["y", "mask"], ratio, opset=opset)
    graph, params = client.import_onnx(model)

    def run(**options):
        return graph.evaluate(params, {"x": x}, outputs=["y", "mask"], **options).outputs

    assert_tensors(run(), {"y": x, "mask": np.ones(x.shape, bool)})
    y, mask = run(constants=TRAINING, seed=1).values()
    assert 0.72 < mask.mean() < 0.78
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
    np.testing.assert_array_equal(run(constants=TRAINING, seed=1)["mask"], mask)
    assert (run(constants=TRAINING, seed=2)["mask"] != mask).any()
