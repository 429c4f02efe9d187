"""What is timed: a loss, and its gradient by every parameter.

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


@dataclass(frozen=True)
class Workload:
    text: str
    params: Tensors
    inputs: Tensors
    # How far two right answers may be apart: each tensor's error norm over its norm.
    tolerance: float = 1e-4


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
    )


def policy(random: Generator, batch: int) -> Workload:
    return Workload(
        f"loss = -mean(log_softmax(logits, axis=-1)[arange({batch}), action] * advantage)",
        params={"logits": normal(random, batch, 1024)},
        inputs={"action": random.integers(0, 1024, batch), "advantage": normal(random, batch)},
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
        # Rounding switches a ReLU whose input is near 0. One in 2^18 moves a gradient by 3e-3.
        tolerance=1e-2,
    )


# With the batch at each of SIZES. The first two measure a call's overhead, so they stay small.
WORKLOADS: dict[str, tuple[Callable[[Generator, int], Workload], tuple[int, int, int]]] = {
    "gaussian": (gaussian, (10, 10, 10)),
    "flat": (flat, (100, 100, 100)),
    "broadcast": (broadcast, (8, 4096, 65536)),
    "policy": (policy, (8, 4096, 65536)),
    "mlp": (mlp, (2, 256, 16384)),
}


def batch_size(name: str, size: str) -> int:
    return WORKLOADS[name][1][SIZES.index(size)]


def make_workload(name: str, size: str) -> Workload:
    return WORKLOADS[name][0](np.random.default_rng(0), batch_size(name, size))
