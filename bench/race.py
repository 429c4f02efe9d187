"""Runs one workload under every contender: first the answers are compared, then the times."""

import math
import statistics
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.tensor_files import read_tensors, write_tensors
from bench.workers import GRADWIRE, PEERS, Worker, WorkerError
from bench.workloads import Tensors, Workload

ROUNDS = 5
MIN_CALLS_PER_ROUND = 2


@dataclass
class Result:
    """One contender's, on one workload. With an error it has no warm time."""

    error: str | None = None
    first_ms: float | None = None
    # Gradwire's first call of a graph that it has not seen, in memory that it has used before.
    replanned_ms: float | None = None
    warm_ms: float | None = None
    quartiles_ms: tuple[float, float] | None = None
    calls: int = 0
    # The device's memory during the first call, beyond what the tensors took.
    peak_mib: float | None = None
    # From the first peer that gave an answer. None for that peer, and where there is none.
    difference: float | None = None
    # As Gradwire's server reports them.
    compile_ms: float | None = None
    compute_ms: float | None = None
    launches: int | None = None


def difference(actual: Tensors, expected: Tensors) -> float:
    """The largest error norm of a tensor, over its norm. Infinite for a NaN or a wrong shape."""
    worst = 0.0
    for name, wanted in expected.items():
        if name not in actual or actual[name].shape != wanted.shape:
            return math.inf
        error = float(np.linalg.norm(actual[name] - wanted))
        if not math.isfinite(error):
            return math.inf
        worst = max(worst, error / (float(np.linalg.norm(wanted)) or 1.0))
    return worst


def load_request(name: str, workload: Workload, folder: Path) -> dict[str, Any]:
    request: dict[str, Any] = {
        "name": name,
        "kind": workload.kind,
        "text": workload.text,
        "model": "",
    }
    for group, tensors in ("params", workload.params), ("inputs", workload.inputs):
        (folder / group).mkdir()
        request[group] = write_tensors(tensors, folder / group)
    if workload.model:
        request["model"] = str(folder / "model.onnx")
        Path(request["model"]).write_bytes(workload.model)
    return request


def first_answer(worker: Worker, request: dict[str, Any], result: Result) -> Tensors:
    worker.ask("load", **request)
    loaded_bytes = worker.restart_peak_memory()
    first = worker.ask("first")
    result.first_ms, result.compile_ms = first["first_ms"], first.get("compile_ms")
    result.peak_mib = (worker.peak_memory_bytes() - loaded_bytes) / 2**20
    worker.ask("time", seconds=0, min_calls=MIN_CALLS_PER_ROUND)
    with tempfile.TemporaryDirectory() as folder:
        answer = read_tensors(worker.ask("answer", folder=folder)["files"])
    if "offsets" not in answer:
        return answer
    row_sizes = np.diff(answer["offsets"])
    dense = np.zeros((len(row_sizes), len(row_sizes)), np.float32)
    dense[np.arange(len(row_sizes)).repeat(row_sizes), answer["indices"]] = answer["values"]
    return {"jacobian": dense}


def time_replanning(worker: Worker, request: dict[str, Any]) -> float:
    """Plans are cached by the text, so with a comment nothing is."""
    worker.ask("load", **request | {"text": request["text"] + "  # again"})
    return float(worker.ask("first")["first_ms"])


def load_and_check(name: str, workload: Workload, workers: dict[str, Worker]) -> dict[str, Result]:
    results = {contender: Result() for contender in workers}
    reference: tuple[str, Tensors] | None = None
    with tempfile.TemporaryDirectory() as folder:
        request = load_request(name, workload, Path(folder))
        for contender in (*(peer for peer in PEERS if peer in workers), GRADWIRE):
            result = results[contender]
            try:
                answer = first_answer(workers[contender], request, result)
                if contender == GRADWIRE:
                    result.replanned_ms = time_replanning(workers[contender], request)
            except WorkerError as error:
                result.error = str(error)
                continue
            if reference is None:
                reference = contender, answer
                continue
            result.difference = difference(answer, reference[1])
            if result.difference > workload.tolerance:
                result.error = (
                    f"its answer differs from {reference[0]}'s by {result.difference:.2g}"
                )
    return results


def race(
    name: str, workload: Workload, workers: dict[str, Worker], seconds: float
) -> dict[str, Result]:
    """Each contender is timed for `seconds`, in turns, so that a noisy spell hits all alike."""
    results = load_and_check(name, workload, workers)
    samples: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for contender in [*workers] * ROUNDS:
        if results[contender].error:
            continue
        try:
            reply = workers[contender].ask(
                "time", seconds=seconds / ROUNDS, min_calls=MIN_CALLS_PER_ROUND
            )
        except WorkerError as error:
            results[contender].error = str(error)
            samples.pop(contender, None)
            continue
        for key, values in reply.items():
            samples[contender][key] += values

    for contender, sample in samples.items():
        result = results[contender]
        low, result.warm_ms, high = statistics.quantiles(sample["call_ms"])
        result.quartiles_ms = low, high
        result.calls = len(sample["call_ms"])
        if sample["launches"]:
            result.compute_ms = statistics.median(sample["compute_ms"])
            result.launches = max(sample["launches"])
    return results
