"""Comparisons with PyTorch."""

import math
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

import gradwire

TOLERANCE = 1e-3

Gradients = Mapping[str, np.ndarray]


class Report:
    def __init__(self) -> None:
        self.count = 0
        self.failures = 0

    def holds(self, claim: str, passed: bool) -> None:
        self.count += 1
        self.failures += not passed
        print(f"  {'ok    ' if passed else 'FAILED'} {claim}", flush=True)

    def note(self, text: str) -> None:
        print(f"{'':9}{text}", flush=True)

    def error(self, what: str, error: float) -> None:
        self.holds(f"{what}: {error:.1e} (limit {TOLERANCE:.0e})", error <= TOLERANCE)


def relative_error(found: Any, expected: Any) -> float:
    """In norm. It is infinite where `found` is absent, of another shape, or not finite."""
    wanted = torch.as_tensor(expected).detach().double().numpy()
    if found is None or np.shape(found) != wanted.shape or not np.isfinite(found).all():
        return math.inf
    distance = float(np.linalg.norm(found - wanted))
    return distance and distance / max(float(np.linalg.norm(wanted)), math.ulp(0))


def gradients_in_pytorch(module: torch.nn.Module, loss: torch.Tensor) -> Gradients:
    parameters = dict(module.named_parameters())
    grads = torch.autograd.grad(loss, list(parameters.values()))
    return {name: grad.numpy() for name, grad in zip(parameters, grads, strict=True)}


def fetch_gradients(result: gradwire.GradientResult, module: torch.nn.Module) -> Gradients:
    """Those that are present. An exporter may give a tied weight any of its names."""
    first_names = {id(tensor): name for name, tensor in module.named_parameters()}
    aliases = {
        name: first_names.get(id(it)) for name, it in module.state_dict(keep_vars=True).items()
    }
    present = {name: grad for name, grad in result.grads.fetch().items() if grad is not None}
    return {aliases.get(name) or name: grad for name, grad in present.items()}


def worst_error(found: Gradients, expected: Gradients) -> float:
    if found.keys() != expected.keys():
        return math.inf
    return max(relative_error(found[name], expected[name]) for name in expected)


def import_plain_export(
    client: gradwire.Client,
    module: torch.nn.Module,
    example: Mapping[str, Any],
    then: str,
    **options: Any,
) -> tuple[gradwire.Graph, gradwire.Parameters]:
    """Goes by `torch.onnx.export` and a file, without gradwire.torch."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            module,
            (),
            path,
            kwargs=dict(example),
            output_names=["logits"],
            verbose=False,
            **options,
        )
        return client.import_onnx(path, then=then)
