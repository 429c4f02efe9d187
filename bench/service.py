"""What the service itself costs: many clients at once, and moving tensors."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.race import load_request
from bench.workers import EMPTY_RPC, GRADWIRE, Worker
from bench.workloads import make_workload

CLIENT_COUNTS = (1, 8, 64)
TURNS = 3


def measure_crowds(worker: Worker, seconds: float) -> dict[int, dict[str, float]]:
    """Each client has a connection and parameters of its own, and runs `gaussian`."""
    replies: dict[int, list[Any]] = {count: [] for count in CLIENT_COUNTS}
    with tempfile.TemporaryDirectory() as folder:
        request = load_request("gaussian", make_workload("gaussian", "cpu"), Path(folder))
        request |= {"warm_up_seconds": seconds / 2, "seconds": seconds}
        for count in CLIENT_COUNTS * TURNS:
            replies[count].append(worker.ask("crowd", clients=count, **request))
    figures = {}
    for count, turns in replies.items():
        call_ms = [each for turn in turns for each in turn["call_ms"]]
        p50, p99 = np.percentile(call_ms, [50, 99])
        rate = len(call_ms) / sum(turn["seconds"] for turn in turns)
        figures[count] = {"calls_per_s": rate, "p50_ms": float(p50), "p99_ms": float(p99)}
    return figures


def measure_transfers(workers: dict[str, Worker], size_bytes: int) -> dict[str, dict[str, float]]:
    """In GB/s, beside streams of the same chunks to a server that keeps nothing."""
    replies: dict[str, list[Any]] = {GRADWIRE: [], EMPTY_RPC: []}
    for name in [*replies] * (2 * TURNS - 1):
        replies[name].append(workers[name].ask("transfer", bytes=size_bytes))
    return {
        way: {
            name: size_bytes / statistics.median(turn[f"{way}_ms"] for turn in turns) / 1e6
            for name, turns in replies.items()
        }
        for way in ("upload", "download")
    }
