"""ResNet-18: its gradients, and then fine-tuning on Fashion-MNIST."""

import copy
import time
from pathlib import Path

import numpy as np
import timm
import torch
from torch.nn.functional import cross_entropy, interpolate

import gradwire
import gradwire.torch
from bench.real_models.checks import (
    Report,
    fetch_gradients,
    gradients_in_pytorch,
    import_plain_export,
    relative_error,
    worst_error,
)
from examples.fashion_mnist import load_split

NAME = "timm/resnet18.a1_in1k"
LOSS = "loss = cross_entropy(logits, labels)"
DATA = Path("/usr/share/datasets/fashion-mnist")
IMAGE_SIZE = 64
BATCH_SIZE = 32
STEPS_PER_PHASE = 40

Batch = dict[str, torch.Tensor]


def batches(split: str, size: int, count: int) -> list[Batch]:
    data = load_split(DATA, split, size * count)
    gray = torch.tensor(data["images"])[:, None] / 255
    images = (interpolate(gray, IMAGE_SIZE, mode="bilinear").expand(-1, 3, -1, -1) - 0.45) / 0.225
    pairs = zip(images.split(size), torch.tensor(data["labels"]).long().split(size), strict=True)
    return [{"x": x, "labels": labels} for x, labels in pairs]


def check(client: gradwire.Client, report: Report) -> None:
    model = timm.create_model(f"hf_hub:{NAME}", pretrained=True).eval()
    check_gradients(client, report, model)
    model.reset_classifier(10)
    check_training(client, report, model)


def check_gradients(client: gradwire.Client, report: Report, model: torch.nn.Module) -> None:
    example = {"x": torch.randn(2, 3, IMAGE_SIZE, IMAGE_SIZE)}
    shapes = {"x": {0: torch.export.Dim.DYNAMIC}}
    routes = {
        "gradwire.torch": gradwire.torch.send(client, model, example, outputs="logits", then=LOSS),
        # Optimizing would fold the batch norms away.
        "torch.onnx.export": import_plain_export(
            client, model, example, LOSS, dynamic_shapes=shapes, optimize=False
        ),
    }
    for route, (graph, params) in routes.items():
        reference = copy.deepcopy(model)
        for training, size in (False, 1), (False, 4), (True, 3), (True, 8):
            (batch,) = batches("t10k", size, 1)
            result = graph.gradient(params, batch, constants={"training": training})
            loss = cross_entropy(reference.train(training)(batch["x"]), batch["labels"])
            what = f"{route}, {'training' if training else 'evaluating'}, batch {size}"
            report.error(f"{what}, loss", relative_error(result.outputs["loss"], loss))
            expected = gradients_in_pytorch(reference, loss)
            error = worst_error(fetch_gradients(result, reference), expected)
            report.error(f"{what}, worst of {len(expected)} gradients", error)
        found = params.fetch("*.running_*")
        errors = [
            relative_error(found.get(k), it) for k, it in reference.named_buffers() if it.ndim
        ]
        report.error(f"{route}, worst of {len(errors)} running statistics", max(errors))


def check_training(client: gradwire.Client, report: Report, model: torch.nn.Module) -> None:
    training = batches("train", BATCH_SIZE, 2 * STEPS_PER_PHASE)
    (held_out,) = batches("t10k", 200, 1)
    model.requires_grad_(False).get_submodule("fc").requires_grad_(True)
    graph, params = gradwire.torch.send(
        client, model, training[0]["x"], outputs="logits", then=LOSS
    )
    optimizer = params.optimizer("adamw")
    weights = [name for name, _ in model.named_parameters()]

    def evaluate() -> dict[str, np.ndarray]:
        options = {"training": False}
        return graph.evaluate(
            params, held_out, outputs=["loss", "logits"], constants=options
        ).outputs

    def train(phase: str, steps: list[Batch], rate: float, trained: list[str]) -> None:
        before, first_loss, start = params.fetch(weights), evaluate()["loss"], time.perf_counter()
        for batch in steps:
            grads = graph.gradient(params, batch, constants={"training": True}).grads
            optimizer.step(grads, lr=rate)
        seconds = (time.perf_counter() - start) / len(steps)
        after, outputs = params.fetch(weights), evaluate()
        moved = [name for name in weights if not np.array_equal(before[name], after[name])]
        report.holds(f"{phase}: {len(moved)} of {len(weights)} tensors moved", moved == trained)
        accuracy = np.mean(outputs["logits"].argmax(1) == held_out["labels"].numpy())
        report.holds(
            f"{phase}: held-out loss {first_loss:.2f} -> {outputs['loss']:.2f}, "
            f"accuracy {accuracy:.0%}, {seconds:.2f} s a step",
            bool(outputs["loss"] < first_loss),
        )

    train("backbone frozen", training[:STEPS_PER_PHASE], 5e-3, ["fc.weight", "fc.bias"])
    params.unfreeze()
    train("unfrozen", training[STEPS_PER_PHASE:], 2e-4, weights)

    gradwire.torch.load(model, params)
    error = relative_error(evaluate()["logits"], model.eval()(held_out["x"]))
    report.error("held-out logits in PyTorch, after a strict load_state_dict", error)
