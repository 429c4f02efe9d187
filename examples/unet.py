"""Trains a small UNet to find a disc in a noisy image, with accumulated micro-batches.

Each call also moves the batch norm's running statistics, through `updates`. The test uses those in
place of the batch's own.
"""

import argparse

import numpy as np
from numpy.typing import NDArray

import gradwire

START = """
def kernel(shape):
    return normal(shape) * sqrt(2 / prod(shape[1:]))

down, middle = kernel((4, 1, 3, 3)), kernel((8, 4, 3, 3))
up, out = kernel((8, 4, 2, 2)), kernel((1, 8, 1, 1)) / 4
scale, shift, bias = ones(4), zeros(4), zeros(1)
mu, sigma2 = zeros(4), ones(4)
"""
TRAINED = ["down", "middle", "up", "out", "scale", "shift", "bias"]
STATISTICS = {"mu": "new_mu", "sigma2": "new_sigma2"}
MODEL = """
h = conv(images, down, padding="same")
h, new_mu, new_sigma2 = batch_norm(h, mu, sigma2, scale, shift, training, return_stats=True)
skip = relu(h)
low = relu(conv(max_pool(skip, 2), middle, padding="same"))
logits = conv(concat([skip, conv_transpose(low, up, stride=2)], axis=1), out, bias)
loss = mean(softplus(logits) - masks * logits)
overlap = sum((logits > 0) & masks) / sum((logits > 0) | masks)
"""
SIZE = 12
MICRO_BATCHES = 2
MICRO_BATCH_SIZE = 4


def discs(random: np.random.Generator, count: int) -> dict[str, NDArray[np.generic]]:
    rows, columns = np.mgrid[:SIZE, :SIZE]
    row, column = random.uniform(3, SIZE - 4, (2, count, 1, 1, 1))
    masks = np.hypot(rows - row, columns - column) < 3
    images = masks + random.normal(2, 0.5, masks.shape)
    return {"images": images.astype(np.float32), "masks": masks}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=150)
steps = parser.parse_args().steps

with gradwire.connect() as client:
    params = client.parameters(START, outputs=[*TRAINED, *STATISTICS], seed=0, frozen=[*STATISTICS])
    graph = client.graph(MODEL)
    total = client.accumulator(params)
    optimizer = params.optimizer("adam", lr=0.01)
    random = np.random.default_rng(0)

    losses = []
    for _ in range(steps):
        for _ in range(MICRO_BATCHES):
            result = graph.gradient(
                params,
                discs(random, MICRO_BATCH_SIZE),
                constants={"training": True},
                updates=STATISTICS,
                into=total,
                weight=MICRO_BATCH_SIZE,
            )
            losses.append(result.outputs["loss"])
        optimizer.step(total, average=True, clear=True)

    test = graph.evaluate(
        params, discs(random, 32), constants={"training": False}, outputs="overlap"
    )
    print(f"loss from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"intersection over union on new images: {test.outputs['overlap']:.2f}")
