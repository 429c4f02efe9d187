"""What is timed: mostly a loss, and its gradient by every parameter.

A new workload is a function here, a row in WORKLOADS, and a function in each module of peers/.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

SIZES = ("tiny", "cpu", "gpu")
# Rounding switches a ReLU whose input is near 0. One in 2^18 moves a gradient by 3e-3.
RELU_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Workload:
    text: str
    params: Tensors
    inputs: Tensors
    # The least work of a call, as far as matmuls and memory go.
    flops: float = 0
    moved_bytes: float = 0
    # How far two right answers may be apart: each tensor's error norm over its norm.
    tolerance: float = 1e-4
    # Or "algebra" over the two groups of tensors, or "jacobian".
    kind: str = "gradient"
    # An ONNX file, which comes before the text and holds the parameters.
    model: bytes = b""


def normal(random: Generator, *shape: int, scale: float = 1.0) -> NDArray[Any]:
    return random.standard_normal(shape, dtype=np.float32) * np.float32(scale)


def weight(random: Generator, inputs: int, outputs: int) -> NDArray[Any]:
    return normal(random, inputs, outputs, scale=inputs**-0.5)


def gaussian(random: Generator, batch: int) -> Workload:
    return Workload(
        f"loss = sum(z @ w + b + repeat((s * s + 1e-8)[None, :], {batch}, axis=0))",
        params={"w": weight(random, 2, 3), "b": normal(random, 3), "s": normal(random, 3)},
        inputs={"z": normal(random, batch, 2)},
    )


def flat(random: Generator, batch: int) -> Workload:
    return Workload(
        "h = tanh(x @ reshape(p[0:10], (1, 10)) + p[10:20])\n"
        "h = tanh(h @ reshape(p[20:120], (10, 10)) + p[120:130])\n"
        "loss = sum(tanh(h @ reshape(p[130:290], (10, 16)) + p[290:306]))",
        params={"p": normal(random, 306, scale=0.3)},
        inputs={"x": normal(random, batch, 1)},
    )


def broadcast(random: Generator, batch: int) -> Workload:
    return Workload(
        f"v = repeat((softplus(s) + 1e-3)[None, :], {batch}, axis=0)\n"
        "loss = mean((x - tanh(m)) ** 2 / v + log(v))",
        params={"m": normal(random, batch, 1024), "s": normal(random, 1024)},
        inputs={"x": normal(random, batch, 1024)},
        moved_bytes=3 * batch * 1024 * 4,
    )


def policy(random: Generator, batch: int) -> Workload:
    return Workload(
        f"loss = -mean(log_softmax(logits, axis=-1)[arange({batch}), action] * advantage)",
        params={"logits": normal(random, batch, 1024)},
        inputs={"action": random.integers(0, 1024, batch), "advantage": normal(random, batch)},
        moved_bytes=2 * batch * 1024 * 4,
    )


def embedding(random: Generator, batch: int) -> Workload:
    rows = min(200_000, 400 * batch)
    return Workload(
        "loss = mean((mean(table[ids], axis=1) @ w - y) ** 2)",
        params={"table": normal(random, rows, 128), "w": weight(random, 128, 1)},
        inputs={"ids": random.integers(0, rows, (batch, 32)), "y": normal(random, batch, 1)},
        moved_bytes=2 * batch * 32 * 128 * 4,
    )


def mlp(random: Generator, batch: int) -> Workload:
    params = {}
    for layer, (inputs, outputs) in enumerate([(784, 1024), (1024, 1024), (1024, 10)], start=1):
        params[f"w{layer}"] = weight(random, inputs, outputs)
        params[f"b{layer}"] = normal(random, outputs)
    return Workload(
        "h = relu(relu(x @ w1 + b1) @ w2 + b2)\nloss = cross_entropy(h @ w3 + b3, y)",
        params=params,
        inputs={"x": normal(random, batch, 784), "y": random.integers(0, 10, batch)},
        flops=2 * batch * 1024 * (2 * 784 + 3 * 1024 + 3 * 10),
        tolerance=RELU_TOLERANCE,
    )


def transformer(random: Generator, batch: int) -> Workload:
    shapes = {"wqkv": (256, 768), "wo": (256, 256), "w1": (256, 1024), "w2": (1024, 256)}
    params = {name: normal(random, 256) for name in ("g1", "c1", "g2", "c2")}
    return Workload(
        f"t = reshape(layer_norm(x, g1, c1) @ wqkv, ({batch}, 128, 3, 4, 64))\n"
        "t = transpose(t, (2, 0, 3, 1, 4))\n"
        "a = attention(t[0], t[1], t[2], causal=True)\n"
        f"h = x + reshape(transpose(a, (0, 2, 1, 3)), ({batch}, 128, 256)) @ wo\n"
        "loss = mean((h + gelu(layer_norm(h, g2, c2) @ w1) @ w2) ** 2)",
        params=params | {name: weight(random, *shape) for name, shape in shapes.items()},
        inputs={"x": normal(random, batch, 128, 256)},
        flops=6 * batch * 128 * 256 * (768 + 256 + 2 * 1024 + 2 * 128),
    )


def unet(random: Generator, batch: int) -> Workload:
    return Workload(
        "skip = relu(conv(x, k1, padding=1))\n"
        "low = relu(conv(max_pool(skip, 2), k2, padding=1))\n"
        "up = repeat(repeat(low, 2, axis=2), 2, axis=3)\n"
        "h = relu(conv(concat([skip, up], axis=1), k3, padding=1))\n"
        "loss = mean((conv(h, k4) - y) ** 2)",
        params={
            "k1": normal(random, 32, 3, 3, 3, scale=0.2),
            "k2": normal(random, 64, 32, 3, 3, scale=0.06),
            "k3": normal(random, 32, 96, 3, 3, scale=0.03),
            "k4": normal(random, 1, 32, 1, 1, scale=0.2),
        },
        inputs={"x": normal(random, batch, 3, 64, 64), "y": normal(random, batch, 1, 64, 64)},
        flops=2 * batch * 64 * 64 * 32 * (9 * (2 * 3 + 3 * 64 / 4 + 3 * 96) + 3),
        tolerance=RELU_TOLERANCE,
    )


def algebra(random: Generator, batch: int) -> Workload:
    shapes = [(512, 512), (512,), (512,), (512,)] * batch
    a, b = ({f"p{i}": normal(random, *shape) for i, shape in enumerate(shapes)} for _ in range(2))
    return Workload(
        "m = 0.75 * a + 0.25 * b\nresult = m * minimum(1, 1 / global_norm(m))",
        params=a,
        inputs=b,
        moved_bytes=5 * sum(tensor.nbytes for tensor in a.values()),
        kind="algebra",
    )


def jacobian(random: Generator, batch: int) -> Workload:
    return Workload(
        "d = roll(u, 1, axis=1) + roll(u, -1, axis=1) + roll(u, 1, axis=2) + roll(u, -1, axis=2)\n"
        "r = u[0] ** 2 * u[1]\n"
        "f = 10 * (d - 4 * u) + stack([1 + r - 4.4 * u[0], 3.4 * u[0] - r])",
        params={"u": normal(random, 2, batch, batch)},
        inputs={},
        kind="jacobian",
    )


def from_pytorch(name: str, tolerance: float) -> Callable[[Generator, int], Workload]:
    def make(random: Generator, batch: int) -> Workload:
        from bench.models import MODELS  # Only these need PyTorch here.

        text, inputs, model = MODELS[name].export(random, batch)
        return Workload(text, {}, inputs, model=model, tolerance=tolerance)

    return make


# With the batch at each of SIZES. The first two measure a call's overhead, so they stay small.
WORKLOADS: dict[str, tuple[Callable[[Generator, int], Workload], tuple[int, int, int]]] = {
    "gaussian": (gaussian, (10, 10, 10)),
    "flat": (flat, (100, 100, 100)),
    "broadcast": (broadcast, (8, 4096, 65536)),
    "policy": (policy, (8, 4096, 65536)),
    "embedding": (embedding, (2, 512, 65536)),
    "mlp": (mlp, (2, 256, 16384)),
    "transformer": (transformer, (1, 8, 512)),
    "unet": (unet, (1, 8, 256)),
    "algebra": (algebra, (1, 50, 500)),
    "jacobian": (jacobian, (4, 48, 48)),
    "colored": (jacobian, (4, 48, 48)),
    "resnet18": (from_pytorch("resnet18", RELU_TOLERANCE), (2, 4, 128)),
    "distilgpt2": (from_pytorch("distilgpt2", Workload.tolerance), (2, 4, 128)),
}
# These need timm and transformers, and have no version for JAX.
MODEL_WORKLOADS = ("resnet18", "distilgpt2")


def enters(peer: str, name: str) -> bool:
    """`colored` is `jacobian` against a peer that uses its sparsity too, which only JAX can."""
    return name not in MODEL_WORKLOADS if peer == "jax" else name != "colored"


def batch_size(name: str, size: str) -> int:
    return WORKLOADS[name][1][SIZES.index(size)]


def make_workload(name: str, size: str) -> Workload:
    return WORKLOADS[name][0](np.random.default_rng(0), batch_size(name, size))
