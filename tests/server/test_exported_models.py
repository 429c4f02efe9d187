"""Models from PyTorch's two exporters, against what PyTorch computed. See tests/data/onnx."""

import numpy as np
import pytest

from tests.harness import ROOT

FOLDER = ROOT / "tests" / "data" / "onnx"
LOSSES = {
    "resnet": "loss = cross_entropy(logits, labels)",
    "gpt2": "loss = cross_entropy(logits[:, :-1], input_ids[:, 1:])",
}
TRAINING, EVALUATING = {"training": True}, {"training": False}

pytestmark = pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])


def recorded(model, case, group):
    prefix = f"{case}/{group}/"
    with np.load(FOLDER / f"{model}.npz") as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def import_model(client, model, exporter):
    return client.import_onnx(FOLDER / f"{model}-{exporter}.onnx", then=LOSSES[model])


def assert_close(found, expected):
    for name, value in expected.items():
        assert found[name].shape == value.shape, name
        assert np.linalg.norm(found[name] - value) <= 1e-4 * np.linalg.norm(value), name


@pytest.mark.parametrize(
    ("model", "case"),
    [("resnet", "eval"), ("resnet", "train"), ("gpt2", "short"), ("gpt2", "long")],
)
def test_the_loss_and_every_gradient_are_pytorchs(client, exporter, model, case):
    graph, params = import_model(client, model, exporter)
    constants = TRAINING if case == "train" else EVALUATING
    inputs = recorded(model, case, "inputs")
    result = graph.gradient(params, inputs, outputs=["logits"], constants=constants)
    assert_close(result.outputs, recorded(model, case, "outputs"))

    grads = {name: grad for name, grad in result.grads.fetch().items() if grad is not None}
    expected = recorded(model, case, "grads")
    if model == "gpt2":  # The tied weight is one parameter, under either name.
        del expected["transformer.wte.weight" if exporter == "dynamo" else "lm_head.weight"]
    assert grads.keys() == expected.keys()
    assert_close(grads, expected)


def test_running_statistics_move_only_in_training(client, exporter):
    graph, params = import_model(client, "resnet", exporter)
    inputs, expected = recorded("resnet", "train", "inputs"), recorded("resnet", "train", "buffers")
    assert (graph.inputs, graph.variables, len(expected)) == (("images",), ("logits", "loss"), 10)
    before = params.fetch()
    graph.evaluate(params, inputs, constants=EVALUATING)
    np.testing.assert_equal(params.fetch(), before)
    graph.gradient(params, inputs, constants=TRAINING)
    assert_close(params.fetch(), before | expected)


def test_dropout_follows_the_call_and_its_seed(client, exporter):
    graph, params = import_model(client, "gpt2", exporter)
    inputs = recorded("gpt2", "short", "inputs")
    first, again, other = (
        graph.evaluate(params, inputs, constants=TRAINING, seed=seed).outputs["loss"]
        for seed in (1, 1, 2)
    )
    assert first == again != other
