"""Real architectures, with seeded weights so that every process has the same without a download."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from numpy.random import Generator
from torch.nn.functional import cross_entropy

import gradwire.torch
from bench.workloads import Tensors, normal


@dataclass(frozen=True)
class Model:
    create: Callable[[], Any]
    draw_inputs: Callable[[Generator, int], Tensors]
    # What the module takes of the inputs, and its loss: in PyTorch, and after its ONNX graph.
    arguments: Callable[..., dict[str, Any]]
    loss: Callable[..., Any]
    text: str

    def module(self) -> Any:
        torch.manual_seed(0)
        return self.create()

    def export(self, random: Generator, batch: int) -> tuple[str, Tensors, bytes]:
        inputs = self.draw_inputs(random, batch)
        example = self.arguments(**{name: torch.tensor(value) for name, value in inputs.items()})
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            gradwire.torch.export(self.module(), example, path, outputs="logits")
            return self.text, inputs, path.read_bytes()


MODELS = {
    # Its batch norms are training. timm would start half of their scales at 0.
    "resnet18": Model(
        lambda: timm.create_model("resnet18", zero_init_last=False).train(),
        lambda random, batch: {
            "x": normal(random, batch, 3, 224, 224),
            "y": random.integers(0, 1000, batch),
        },
        lambda x, y: {"x": x},
        lambda logits, x, y: cross_entropy(logits, y),
        "loss = cross_entropy(logits, y)",
    ),
    "distilgpt2": Model(
        lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).eval(),
        lambda random, batch: {"input_ids": random.integers(0, 50257, (batch, 64))},
        lambda input_ids: {"input_ids": input_ids, "use_cache": False},
        lambda result, input_ids: cross_entropy(
            result.logits[:, :-1].flatten(0, 1), input_ids[:, 1:].flatten()
        ),
        "loss = cross_entropy(logits[:, :-1], input_ids[:, 1:])",
    ),
}
