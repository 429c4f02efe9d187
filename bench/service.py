"""What the service itself costs: many clients at once, and moving tensors."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bench.race import load_request
from bench.workers import EMPTY_RPC, EMPTY_STEP, GRADWIRE, Worker
from bench.workloads import make_workload

CLIENT_COUNTS = (1, 8, 64)
# The clients share the server's cores, so how they are driven counts in the result.
DRIVERS = ("event_loop", "threads")
CROWD_TURNS = 8
TRANSFER_TURNS = 5


def summarize_crowd(turns: list[Any]) -> dict[str, float]:
    call_ms = [each for turn in turns for each in turn["call_ms"]]
    p50, p99 = np.percentile(call_ms, [50, 99])
    rate = len(call_ms) / sum(turn["seconds"] for turn in turns)
    return {"calls_per_s": rate, "p50_ms": float(p50), "p99_ms": float(p99)}


def measure_crowds(
    workers: dict[str, Worker], driver: str, seconds: float
) -> dict[int, dict[str, float]]:
    """Each client has a connection and parameters of its own, and runs `gaussian`.

    The bare rate is that of as many clients sending empty messages to a server that does nothing.
    """
    replies: dict[tuple[int, str], list[Any]] = {
        (count, name): [] for count in CLIENT_COUNTS for name in (GRADWIRE, EMPTY_STEP)
    }
    with tempfile.TemporaryDirectory() as folder:
        request = load_request("gaussian", make_workload("gaussian", "cpu"), Path(folder))
        request |= {"driver": driver, "warm_up_seconds": seconds / 4, "seconds": seconds / 2}
        for count, name in [*replies] * CROWD_TURNS:
            replies[count, name].append(workers[name].ask("crowd", clients=count, **request))
    return {
        count: summarize_crowd(replies[count, GRADWIRE])
        | {"bare_calls_per_s": summarize_crowd(replies[count, EMPTY_STEP])["calls_per_s"]}
        for count in CLIENT_COUNTS
    }


def measure_transfers(workers: dict[str, Worker], size_bytes: int) -> dict[str, dict[str, float]]:
    """In GB/s, beside streams of the same chunks to a server that keeps nothing.

    A download goes into the caller's memory, and a fresh one into memory that it must first get.
    """
    replies: dict[str, list[Any]] = {GRADWIRE: [], EMPTY_RPC: []}
    for name in [*replies] * TRANSFER_TURNS:
        replies[name].append(workers[name].ask("transfer", bytes=size_bytes))
    return {
        way: {
            name: size_bytes / statistics.median(turn[f"{way}_ms"] for turn in turns) / 1e6
            for name, turns in replies.items()
        }
        for way in ("upload", "download", "fresh_download")
    }
