"""Times operations on whole gradient sets, from the Python client, beside in-process PyTorch."""

import math
import sys
from collections.abc import Iterator

import numpy as np
import torch

import gradwire
from bench.contest import Contest, run


def transformer_shapes(width: int) -> list[tuple[int, ...]]:
    """Twelve blocks, each with four matrices and eight vectors."""
    matrices = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    return [*matrices, *((columns,) for _, columns in matrices), *[(width,)] * 4] * 12


def dense_contests(
    client: gradwire.Client, device: str, label: str, shapes: list[tuple[int, ...]]
) -> Iterator[Contest]:
    random = np.random.default_rng(0)
    arrays = {f"p{i}": random.standard_normal(shape, np.float32) for i, shape in enumerate(shapes)}
    params = client.parameters(arrays)
    grads, total = client.gradients(params, arrays), client.gradients(params, arrays)
    tensors, their_grads, their_total = (
        [torch.tensor(array, device=device) for array in arrays.values()] for _ in range(3)
    )
    for tensor, gradient in zip(tensors, their_grads, strict=True):
        tensor.grad = gradient

    def norm(each: list[torch.Tensor]) -> float:
        return float(torch.nn.utils.get_total_norm(each))

    def add() -> None:
        torch._foreach_add_(their_total, their_grads)

    optimizer, their_optimizer = params.optimizer("adamw"), torch.optim.AdamW(tensors, fused=True)

    def step() -> None:
        torch.nn.utils.clip_grad_norm_(tensors, 1)
        their_optimizer.step()

    yield Contest(
        f"norm, {label}",
        grads.norm,
        lambda: norm(their_grads),
        lambda: (grads.norm(), norm(their_grads)),
    )
    yield Contest(
        f"add, {label}", lambda: total.add(grads), add, lambda: (total.norm(), norm(their_total))
    )
    yield Contest(
        f"clipped AdamW, {label}",
        lambda: optimizer.step(grads, clip_norm=1),
        step,
        lambda: (params.norm(), norm(tensors)),
    )


def sparse_contest(client: gradwire.Client, device: str) -> Contest:
    rows, width = 1_000_000, 64
    ids = np.random.default_rng(0).integers(rows, size=4096)
    params = client.parameters(f"table = ones(({rows}, {width}))")
    graph, optimizer = client.graph("loss = sum(table[ids] ** 2)"), params.optimizer("sgd", lr=0.1)
    table = torch.ones(rows, width, device=device, requires_grad=True)
    their_optimizer = torch.optim.SGD([table], lr=0.1)

    def their_loss() -> torch.Tensor:
        on_device = torch.from_numpy(ids).to(device)
        return torch.nn.functional.embedding(on_device, table, sparse=True).square().sum()

    def train() -> None:
        their_optimizer.zero_grad()
        their_loss().backward()
        their_optimizer.step()

    return Contest(
        "gradient and SGD, 4,096 of a million rows",
        lambda: optimizer.step(graph.gradient(params, {"ids": ids}).grads),
        train,
        lambda: (float(graph.evaluate(params, {"ids": ids}).outputs["loss"]), their_loss().item()),
    )


def contests(client: gradwire.Client, device: str) -> Iterator[Contest]:
    large = transformer_shapes(1024 if device == "cuda" else 256)
    label = f"{sum(map(math.prod, large)) / 1e6:.0f}M in {len(large)} tensors"
    yield from dense_contests(client, device, label, large)
    yield from dense_contests(client, device, "1,000 tensors of 256", [(256,)] * 1000)
    yield sparse_contest(client, device)


if __name__ == "__main__":
    sys.exit(run("sets", __doc__, contests))
