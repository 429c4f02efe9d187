"""Times a call of the Python client beside the same in PyTorch, in this process."""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike

import gradwire
from bench.race import difference
from bench.workers import Server

TURNS = 5
TURN_SECONDS = 0.2


@dataclass(frozen=True)
class Contest:
    """After one call of each, the two answers must agree."""

    name: str
    ours: Callable[[], object]
    theirs: Callable[[], object]
    answers: Callable[[], tuple[ArrayLike, ArrayLike]]


def times_ms(call: Callable[[], object], device: str) -> Iterator[float]:
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        call()
        if device == "cuda":
            torch.cuda.synchronize()
        yield 1e3 * (time.perf_counter() - start)


def race(contest: Contest, client: gradwire.Client, device: str) -> bool:
    """Prints a row. Returns whether the two agreed after one call each."""
    contest.ours()
    contest.theirs()
    found, expected = ({"": np.asarray(answer, np.float64)} for answer in contest.answers())
    if (error := difference(found, expected)) > 1e-4:
        print(f"FAILED {contest.name}: the answers differ by {error:.2g}")
        return False
    ours, theirs, compute = [], [], []
    for _ in range(TURNS):
        theirs += list(times_ms(contest.theirs, device))
        ours += list(times_ms(contest.ours, device))
        stats = client.last_stats
        compute.append(1e3 * stats.compute_seconds if stats else math.nan)
    ours_ms, theirs_ms, compute_ms = map(statistics.median, (ours, theirs, compute))
    figures = f"{ours_ms:9.3g} {theirs_ms:9.3g} {ours_ms / theirs_ms:9.2f} {compute_ms:9.3g}"
    print(f"{contest.name:44} {figures}", flush=True)
    return True


def run(
    name: str, description: str, contests: Callable[[gradwire.Client, str], Iterable[Contest]]
) -> int:
    """The whole of `scripts/bench NAME`. Returns its exit status."""
    parser = argparse.ArgumentParser(f"scripts/bench {name}", description=description)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    print(f"PyTorch {torch.__version__}. Medians in milliseconds.")
    print(f"{'':44} {'gradwire':>9} {'pytorch':>9} {'ratio':>9} {'compute':>9}")
    with closing(Server(device)) as server, gradwire.connect(server.address()) as client:
        agreed = [race(contest, client, device) for contest in contests(client, device)]
    return 0 if all(agreed) else 1
