"""Makes the small models in this folder, and records what PyTorch computes for them.

    build/torch-venv/bin/python tests/data/onnx/export_models.py

`scripts/real-models` makes that environment. The models come straight from PyTorch's two exporters,
not through gradwire.torch. MODEL.npz has, for each case, `CASE/inputs/NAME`, `CASE/outputs/NAME`,
`CASE/grads/NAME` and, after a pass in training mode, `CASE/buffers/NAME`.
"""

import copy
from pathlib import Path

import numpy as np
import onnx
import onnxscript.optimizer
import torch
import transformers
from torch import nn
from torch.nn.functional import cross_entropy

FOLDER = Path(__file__).parent
VOCABULARY = 23


class Block(nn.Module):
    def __init__(self, channels, out_channels, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(channels, out_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels, momentum=0.25)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.shortcut = (
            nn.Conv2d(channels, out_channels, 1, stride) if stride > 1 else nn.Identity()
        )

    def forward(self, x):
        return torch.relu(self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.shortcut(x))


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 5, 2, 2, bias=False)
        self.bn = nn.BatchNorm2d(4)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.blocks = nn.Sequential(Block(4, 4, 1), Block(4, 6, 2))
        self.fc = nn.Linear(6, 5)

    def forward(self, images):
        features = self.blocks(self.pool(self.bn(self.conv(images)).relu()))
        return self.fc(nn.functional.adaptive_avg_pool2d(features, 1).flatten(1))


class Gpt2(transformers.GPT2LMHeadModel):
    def forward(self, input_ids):
        mask = torch.ones_like(input_ids)  # With none, the older exporter meets torch.diff.
        return super().forward(input_ids, attention_mask=mask, use_cache=False).logits


def randomized(model):
    """Ones and zeros would hide mistakes, and the older exporter merges equal tensors."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.add_(0.3 * (torch.rand_like if "running" in name else torch.randn_like)(tensor))
    return model


def export(model, name, input_name, example, axes):
    """Both leave Dropout out in evaluation mode, and only the older one marks batch norm's mode."""
    options = {"input_names": [input_name], "output_names": ["logits"]}
    torch.onnx.export(
        model.train(),  # Not a copy: tracing moves the running statistics, in the file too.
        (example,),
        FOLDER / f"{name}-torchscript.onnx",
        dynamo=False,
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
        dynamic_axes={input_name: axes},
        opset_version=17,
        **options,
    )
    program = torch.onnx.export(
        copy.deepcopy(model).train(),
        (example,),
        optimize=False,
        dynamic_shapes=(dict.fromkeys(axes, torch.export.Dim.DYNAMIC),),
        **options,
    )
    if name == "gpt2":
        # Optimizing, as the exporter does by default, removes its sequence operators. The limit
        # spares these weights, as the default one does a real model's. ResNet would lose its
        # batch norms.
        onnxscript.optimizer.optimize(program.model, input_size_limit=7)
    # Most of the file would be notes on the intermediate values, and on where their code is.
    graph = program.model.graph
    for node in graph:
        node.metadata_props.clear()
        for value in set(node.outputs) - set(graph.outputs):
            value.metadata_props.clear()
            value.type = value.shape = None
    graph.metadata_props.clear()
    # One of the four has external data.
    program.save(FOLDER / f"{name}-dynamo.onnx", external_data=name == "resnet")
    for exporter in ("torchscript", "dynamo"):
        onnx.checker.check_model(FOLDER / f"{name}-{exporter}.onnx")


def record(model, inputs, loss_of, training):
    model = copy.deepcopy(model).train(training)
    logits = model(next(iter(inputs.values())))
    (loss := loss_of(logits, **inputs)).backward()
    groups = {
        "inputs": inputs,
        "outputs": {"logits": logits, "loss": loss},
        # An exporter may give a tied weight either of its names.
        "grads": {name: it.grad for name, it in model.named_parameters(remove_duplicate=False)},
        "buffers": {name: it for name, it in model.named_buffers() if training and it.ndim},
    }
    return {
        f"{group}/{name}": tensor.detach().numpy()
        for group, tensors in groups.items()
        for name, tensor in tensors.items()
    }


def save(name, cases):
    arrays = {f"{case}/{key}": it for case, found in cases.items() for key, it in found.items()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def make_resnet():
    def case(shape, training):
        inputs = {"images": torch.randn(shape), "labels": torch.randint(5, shape[:1])}
        return record(model, inputs, lambda y, images, labels: cross_entropy(y, labels), training)

    model = randomized(ResNet())
    export(model, "resnet", "images", torch.randn(2, 3, 32, 32), {0: "n", 2: "height", 3: "width"})
    save("resnet", {"eval": case((1, 3, 12, 15), False), "train": case((3, 3, 16, 16), True)})


def make_gpt2():
    def loss_of(logits, input_ids):
        return cross_entropy(logits[:, :-1].flatten(0, 1), input_ids[:, 1:].flatten())

    def case(shape):
        return record(model, {"input_ids": torch.randint(VOCABULARY, shape)}, loss_of, False)

    sizes = {"vocab_size": VOCABULARY, "n_positions": 12, "n_embd": 8, "n_layer": 1, "n_head": 2}
    model = randomized(Gpt2(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)))
    assert model.lm_head.weight is model.transformer.wte.weight
    export(model, "gpt2", "input_ids", torch.randint(VOCABULARY, (2, 5)), {0: "n", 1: "length"})
    save("gpt2", {"short": case((1, 4)), "long": case((3, 9))})


if __name__ == "__main__":
    torch.manual_seed(0)
    make_resnet()
    make_gpt2()
