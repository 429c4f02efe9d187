"""Times single functions and their gradients, from the Python client, beside in-process PyTorch."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import functional

import gradwire
from bench.contest import Contest, run
from bench.workloads import normal

Shape = tuple[int, ...]
Function = Callable[..., torch.Tensor]

HEADS: list[Shape] = [(2, 4, 1024, 64)] * 3
attention = functional.scaled_dot_product_attention

# An expression of x, y and z, the same in PyTorch, and their shapes.
LAYERS: list[tuple[str, Function, list[Shape]]] = [
    ("attention(x, y, z)", attention, HEADS),
    ("attention(x, y, z, causal=True)", partial(attention, is_causal=True), HEADS),
    ("conv(x, y)", functional.conv2d, [(8, 96, 56, 56), (128, 96, 1, 1)]),
    (
        "conv(x, y, stride=2)",
        partial(functional.conv2d, stride=2),
        [(16, 64, 33, 33), (128, 64, 3, 3)],
    ),
    (
        "conv(x, y, groups=8)",
        partial(functional.conv2d, groups=8),
        [(8, 128, 30, 30), (128, 16, 3, 3)],
    ),
    (
        "conv(x, y, groups=96)",
        partial(functional.conv2d, groups=96),
        [(8, 96, 58, 58), (96, 1, 3, 3)],
    ),
    (
        "conv_transpose(x, y, stride=2)",
        partial(functional.conv_transpose2d, stride=2),
        [(16, 64, 16, 16), (64, 32, 4, 4)],
    ),
    ("max_pool(x, 3, 2, 1)", lambda x: functional.max_pool2d(x, 3, 2, 1), [(8, 64, 112, 112)]),
    ("avg_pool(x, 3, 1, 1)", lambda x: functional.avg_pool2d(x, 3, 1, 1), [(8, 64, 56, 56)]),
    ("layer_norm(x, y)", lambda x, y: functional.layer_norm(x, y.shape, y), [(4096, 768), (768,)]),
    ("group_norm(x, 8, y)", lambda x, y: functional.group_norm(x, 8, y), [(32, 64, 32, 32), (64,)]),
    ("softmax(x, axis=0)", lambda x: x.softmax(0), [(1024, 4096)]),
    ("max(x, axis=1)", lambda x: x.amax(1), [(64, 256, 256)]),
    ("cumsum(x, axis=1)", lambda x: x.cumsum(1), [(1024, 2048)]),
    ("cumprod(1 + x / 100, axis=1)", lambda x: (1 + x / 100).cumprod(1), [(4096, 128)]),
    ("sort(x)[:, :100]", lambda x: x.sort().values[:, :100], [(256, 1024)]),
    ("top_k(x, 5)[0]", lambda x: x.topk(5).values, [(64, 50257)]),
    (
        "pad(x, ((0, 0), (2, 2), (2, 2)), 'reflect')",
        lambda x: functional.pad(x, [2] * 4, "reflect"),
        [(256, 96, 96)],
    ),
    (
        "roll(x, 1, 0) + roll(x, 1, 1) - 2 * x",
        lambda x: x.roll(1, 0) + x.roll(1, 1) - 2 * x,
        [(2048, 2048)],
    ),
    ("sin(1000 * x)", lambda x: (1000 * x).sin(), [(2_000_000,)]),
    ("x @ y", torch.matmul, [(100_000, 3, 3)] * 2),
]


def contest(
    client: gradwire.Client, device: str, text: str, function: Function, shapes: list[Shape]
) -> Contest:
    random = np.random.default_rng(0)
    arrays = {name: normal(random, *shape) for name, shape in zip("xyz", shapes, strict=False)}
    params, graph = client.parameters(arrays), client.graph(f"loss = mean(({text}) ** 2)")
    tensors = [torch.tensor(it, device=device, requires_grad=True) for it in arrays.values()]

    def theirs() -> tuple[torch.Tensor, ...]:
        return tuple(torch.autograd.grad(function(*tensors).square().mean(), tensors))

    def answers() -> tuple[ArrayLike, ArrayLike]:
        found = graph.gradient(params).grads.flatten()
        return found, torch.cat([it.ravel() for it in theirs()]).cpu().numpy()

    return Contest(text, lambda: graph.gradient(params), theirs, answers)


def contests(client: gradwire.Client, device: str) -> Iterator[Contest]:
    torch.backends.cudnn.allow_tf32 = False
    return (contest(client, device, *layer) for layer in LAYERS)


if __name__ == "__main__":
    sys.exit(run("layers", __doc__, contests))
