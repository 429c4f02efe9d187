"""Times an all-reduce between servers on this host, beside torch.distributed on the same floats."""

import argparse
import multiprocessing
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from multiprocessing.connection import Connection

import numpy as np
import torch
import torch.distributed as distributed

import gradwire
from bench.table import format_number, format_row
from bench.workers import Server

TURNS = 5
CALLS_PER_TURN = 5
# A gradient set has many tensors. PyTorch is given one, which is its fastest case.
TENSOR_COUNT = 50

# Reduces once more. Gives the milliseconds that it took, and if asked, the mean of rank 0's floats.
Reduce = Callable[[bool], tuple[float, float]]


def serve_torch(pipe: Connection, rank: int, size: int, count: int, device: str, url: str) -> None:
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, init_method=url, rank=rank, world_size=size)
    floats = torch.full((count,), rank + 1.0, device=f"cuda:{rank}" if device == "cuda" else device)
    while True:
        checks = pipe.recv()
        distributed.all_reduce(floats)
        floats[0].item()  # Waits for a GPU.
        pipe.send(floats.mean(dtype=torch.float64).item() if checks else 0)


@contextmanager
def torch_ranks(size: int, count: int, device: str) -> Iterator[Reduce]:
    processes = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        url = f"file://{stack.enter_context(tempfile.TemporaryDirectory())}/store"
        pipes = []
        for rank in range(size):
            ours, theirs = processes.Pipe()
            arguments = (theirs, rank, size, count, device, url)
            (process := processes.Process(target=serve_torch, args=arguments)).start()
            stack.callback(process.kill)
            theirs.close()
            pipes.append(ours)

        def reduce(checks: bool) -> tuple[float, float]:
            start = time.perf_counter()
            for pipe in pipes:
                pipe.send(checks)
            means = [pipe.recv() for pipe in pipes]
            return 1e3 * (time.perf_counter() - start), means[0]

        yield reduce


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in held]


@contextmanager
def gradwire_ranks(size: int, count: int, device: str, bfloat16: bool) -> Iterator[Reduce]:
    addresses = free_addresses(size)
    with ExitStack() as stack:
        sets = []
        for rank, address in enumerate(addresses):
            own = f"cuda:{rank}" if device == "cuda" else device
            flags = [f"--peers={','.join(addresses)}", f"--rank={rank}"]
            server = stack.enter_context(closing(Server(own, *flags, listen=address)))
            client = stack.enter_context(gradwire.connect(server.address()))
            floats = np.full(count // TENSOR_COUNT, rank + 1, np.float32)
            arrays = {f"p{i}": floats for i in range(TENSOR_COUNT)}
            sets.append(client.gradients(client.parameters(arrays), arrays))
        threads = stack.enter_context(ThreadPoolExecutor(size))

        def reduce(checks: bool) -> tuple[float, float]:
            start = time.perf_counter()
            # A new id each time, or the servers would take it for a repeat and add nothing.
            list(
                threads.map(
                    lambda it: it.all_reduce(bfloat16=bfloat16, collective=str(start)), sets
                )
            )
            took_ms = 1e3 * (time.perf_counter() - start)
            return took_ms, float(np.array([*sets[0].fetch().values()]).mean()) if checks else 0

        yield reduce


def race(size: int, count: int, device: str) -> bool:
    """Prints a row. Returns whether the sums were right."""
    with (
        gradwire_ranks(size, count, device, bfloat16=False) as ours,
        torch_ranks(size, count, device) as theirs,
        gradwire_ranks(size, count, device, bfloat16=True) as narrow,
    ):
        times_ms: dict[Reduce, list[float]] = {ours: [], theirs: [], narrow: []}
        if set(sums := [reduce(True)[1] for reduce in times_ms]) != {size * (size + 1) / 2}:
            print(f"FAILED on {size} ranks: the sums are {sums}")
            return False
        for reduce in [*times_ms] * TURNS:
            times_ms[reduce] += [reduce(False)[0] for _ in range(CALLS_PER_TURN)]
    ours_ms, theirs_ms, narrow_ms = map(statistics.median, times_ms.values())
    figures = [4 * count / 1e6, ours_ms, theirs_ms, ours_ms / theirs_ms, narrow_ms]
    print(format_row(str(size), list(map(format_number, figures))), flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench group", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 4])
    parser.add_argument("--megabytes", nargs="+", type=float, default=[0.01, 100])
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}. Medians in milliseconds.")
    print(format_row("ranks", ["MB", "gradwire", "pytorch", "ratio", "bfloat16"]))
    counts = [TENSOR_COUNT * max(round(it * 1e6 / 4 / TENSOR_COUNT), 1) for it in options.megabytes]
    right = [race(size, count, options.device) for size in options.ranks for count in counts]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
