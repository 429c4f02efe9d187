"""Times Gradwire beside PyTorch eager, torch.compile and JAX jit."""

import argparse
import json
import math
import os
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench import table
from bench.race import race
from bench.workers import EMPTY_RPC, GRADWIRE, PEERS, Worker, WorkerError
from bench.workloads import SIZES, WORKLOADS, batch_size, make_workload


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--peers", nargs="+", choices=[*PEERS, "none"], default=PEERS)
    add("--device", choices=["cpu", "cuda"], default="cpu", help="of Gradwire and the peers")
    add("--size", choices=SIZES, help="the batch sizes (default: the device's)")
    add("--seconds", type=float, default=2.0, help="of timing, for each contender and workload")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    options = parser.parse_args()
    if not 0 <= options.seconds < math.inf:
        parser.error("--seconds must be a finite number, 0 or more")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    options.peers = [peer for peer in PEERS if peer in options.peers]
    options.size = options.size or ("gpu" if options.device == "cuda" else "cpu")
    return options


def describe(workers: dict[str, Worker], device: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"cores": len(os.sched_getaffinity(0))}
    for name, worker in workers.items():
        # A worker that fails here is tried again, and reported, with each workload.
        with suppress(WorkerError):
            if name != EMPTY_RPC:
                facts[name] = worker.ask("describe")["version"]
            if device == "cuda" and name in ("eager", "compile") and "copy_gb_per_s" not in facts:
                facts["copy_gb_per_s"] = round(worker.ask("measure_copy")["bytes_per_second"] / 1e9)
    return facts


def run(options: argparse.Namespace, workers: dict[str, Worker]) -> list[str]:
    """Returns the failures. Output follows each workload, so a run cut short keeps its figures."""
    setup = describe(workers, options.device)
    report: dict[str, Any] = {"device": options.device, "setup": setup, "workloads": {}}
    print("; ".join(f"{key}: {value}" for key, value in setup.items()))
    print(table.LEGEND, table.header(options.peers), sep="\n\n", flush=True)

    failures = []
    for name in options.workloads:
        results = race(name, make_workload(name, options.size), workers, options.seconds)
        batch = batch_size(name, options.size)
        print(table.row(name, batch, results, options.peers), flush=True)
        failures += [f"{who} on {name}: {it.error}" for who, it in results.items() if it.error]
        figures = {who: asdict(result) for who, result in results.items()}
        report["workloads"][name] = {"batch": batch, **figures}
        if options.json:
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    return failures


def main() -> int:
    options = parse_options()
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(name, options.device)))
            for name in (GRADWIRE, EMPTY_RPC, *options.peers)
        }
        failures = run(options, workers)
    for failure in failures:
        print(f"FAILED {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
