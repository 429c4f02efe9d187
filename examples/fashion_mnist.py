"""Trains a Fashion-MNIST classifier through a Gradwire server, with accumulated micro-batches.

The images go to the device once. After that a call carries only the row numbers of its micro-batch,
and no parameter or gradient ever comes back.
"""

import argparse
import gzip
import math
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gradwire

MODEL = """
x = reshape(images[rows], (-1, 784)) / 255 - 0.3
logits = relu(x @ w1 + b1) @ w2 + b2
loss = cross_entropy(logits, labels[rows])
accuracy = mean(argmax(logits, axis=1) == labels[rows])
"""
HIDDEN_UNITS = 256
BATCH_SIZE = 256
MICRO_BATCHES = 2
PEAK_LEARNING_RATE = 3e-3
REPORTS = 10

Rows = NDArray[np.int64]


def read_idx(path: Path) -> NDArray[np.uint8]:
    content = gzip.decompress(path.read_bytes())
    rank = content[3]
    shape = np.frombuffer(content, ">u4", count=rank, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def load_split(folder: Path, split: str, limit: int | None) -> dict[str, NDArray[np.uint8]]:
    return {
        "images": read_idx(folder / f"{split}-images-idx3-ubyte.gz")[:limit],
        "labels": read_idx(folder / f"{split}-labels-idx1-ubyte.gz")[:limit],
    }


def initial_values(random: np.random.Generator) -> dict[str, NDArray[np.float32]]:
    values = {}
    for layer, (fan_in, fan_out) in enumerate([(784, HIDDEN_UNITS), (HIDDEN_UNITS, 10)], start=1):
        values[f"w{layer}"] = random.normal(0, fan_in**-0.5, (fan_in, fan_out)).astype(np.float32)
        values[f"b{layer}"] = np.zeros(fan_out, np.float32)
    return values


def shuffled_batches(count: int, random: np.random.Generator) -> Iterator[Rows]:
    while True:
        yield from np.array_split(random.permutation(count), math.ceil(count / BATCH_SIZE))


def show_progress(fraction: float, text: str, *, keep: bool) -> None:
    """On a terminal, a line that isn't kept is overwritten. A log gets only the kept ones."""
    line = f"[{'#' * round(20 * fraction):.<20}] {text}"
    if sys.stdout.isatty():
        print(f"\r{line}\033[K", end="\n" if keep else "", flush=True)
    elif keep:
        print(line, flush=True)


def train(client: Any, options: argparse.Namespace) -> float:
    """Returns the test accuracy. The client may be a Client or a Group."""
    train_split = load_split(options.data, "train", options.images)
    test_split = load_split(options.data, "t10k", options.images)
    train_count, test_rows = len(train_split["labels"]), np.arange(len(test_split["labels"]))
    print(f"Training on {train_count:,} images, on the server's {client.info().device}")

    random = np.random.default_rng(0)
    train_set, test_set = client.parameters(train_split), client.parameters(test_split)
    params = client.parameters(initial_values(random))
    graph = client.graph(MODEL)
    total = client.accumulator(params)
    optimizer = params.optimizer("adamw")

    start, steps, losses, accuracy = time.monotonic(), options.steps, [], 0.0
    for step, batch in enumerate(islice(shuffled_batches(train_count, random), steps), start=1):
        for rows in np.array_split(batch, MICRO_BATCHES):
            result = graph.gradient(
                params, [train_set, {"rows": rows}], into=total, weight=len(rows)
            )
            losses.append(result.outputs["loss"])
        rate = PEAK_LEARNING_RATE * (1 - (step - 1) / steps)
        optimizer.step(total, average=True, clear=True, lr=rate)

        status = f"step {step:4}/{steps}  {time.monotonic() - start:5.1f} s"
        status += f"  loss {np.mean(losses):.3f}"
        reporting = step == steps or step % math.ceil(steps / REPORTS) == 0
        if reporting:
            test = graph.evaluate([params, test_set], {"rows": test_rows}, outputs="accuracy")
            accuracy, losses = float(test.outputs["accuracy"]), []
            status += f"  test accuracy {accuracy:.1%}"
        show_progress(step / steps, status, keep=reporting)

    print(f"Test accuracy {accuracy:.2%} after {time.monotonic() - start:.1f} s of training")
    return accuracy


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--server", help="HOST:PORT, or a group's with commas (default: $GRADWIRE_SERVER)")
    add("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="the data's folder")
    add("--steps", type=positive, default=1000, help="optimizer steps (default: 1000)")
    add("--images", type=positive, help="use only this many images of each split")
    add("--target", type=float, default=0.85, help="fail below this accuracy (default: 0.85)")
    options = parser.parse_args()

    connect = gradwire.connect_group if "," in (options.server or "") else gradwire.connect
    try:
        with connect(options.server) as client:
            accuracy = train(client, options)
    except FileNotFoundError as error:
        sys.exit(f"error: {error.filename} is missing. On Debian, install dataset-fashion-mnist")
    except gradwire.Error as error:
        sys.exit(f"error: {error}")
    if accuracy < options.target:
        sys.exit(f"error: the accuracy is below the target of {options.target:.0%}")


if __name__ == "__main__":
    main()
