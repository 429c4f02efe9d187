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

from bench import service, table
from bench.race import race
from bench.workers import EMPTIES, EMPTY_STEP, GRADWIRE, PEERS, Worker, WorkerError
from bench.workloads import MODEL_WORKLOADS, SIZES, WORKLOADS, batch_size, enters, make_workload

# Not a workload, but chosen like one.
SERVICE = "service"
# The size of the matrices and the floats of the copy that find the limits, and a transfer's bytes.
PROBES = {"tiny": (64, 2**10, 2**21), "cpu": (2048, 2**24, 2**28), "gpu": (8192, 2**28, 2**28)}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=[*WORKLOADS, SERVICE])
    add("--peers", nargs="+", choices=[*PEERS, "none"], default=PEERS)
    add("--device", choices=["cpu", "cuda"], default="cpu", help="of Gradwire and the peers")
    add("--size", choices=SIZES, help="the batch sizes (default: the device's)")
    add("--seconds", type=float, default=2.0, help="of timing, for each contender and workload")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add("--chart", type=Path, metavar="FILE", help="also draw the ratios here, as .svg or .png")
    options = parser.parse_args()
    if not 0 <= options.seconds < math.inf:
        parser.error("--seconds must be a finite number, 0 or more")
    for flag, path in ("--json", options.json), ("--chart", options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"{flag}: there is no folder {path.parent}")
    options.peers = [peer for peer in PEERS if peer in options.peers]
    if options.chart and not (options.peers and options.chart.suffix in (".svg", ".png")):
        parser.error("--chart needs a peer, and a name that ends in .svg or .png")
    has_pytorch = bool(set(options.peers) - {"jax"})
    runnable = [name for name in WORKLOADS if has_pytorch or name not in MODEL_WORKLOADS]
    options.workloads = options.workloads or [*runnable, SERVICE]
    options.size = options.size or ("gpu" if options.device == "cuda" else "cpu")
    return options


def describe(workers: dict[str, Worker], size: str) -> dict[str, Any]:
    """The limits are the best that any peer reaches."""
    facts: dict[str, Any] = {"cores": len(os.sched_getaffinity(0))}
    for name, worker in workers.items():
        # A worker that fails here is tried again, and reported, with each workload.
        with suppress(WorkerError):
            if name not in EMPTIES:
                facts[name] = worker.ask("describe")["version"]
            if name in PEERS:
                limits = worker.ask("measure_limits", size=PROBES[size][0], count=PROBES[size][1])
                facts |= {key: max(round(it, 1), facts.get(key, 0)) for key, it in limits.items()}
    return facts


def measure(
    name: str, options: argparse.Namespace, workers: dict[str, Worker], setup: dict[str, Any]
) -> dict[str, Any]:
    for worker in workers.values():
        worker.close()  # Earlier workloads would leave warm memory, and hide this one's peak.
    workload = make_workload(name, options.size)
    entrants = {who: it for who, it in workers.items() if who not in PEERS or enters(who, name)}
    results = race(name, workload, entrants, options.seconds)
    floors_ms = [results[EMPTY_STEP].warm_ms or 0]
    for work, rate in (workload.flops, "gflop_per_s"), (workload.moved_bytes, "gb_per_s"):
        floors_ms.append(work / setup[rate] / 1e6 if setup.get(rate) else 0)
    peers_ms = [it.warm_ms for who, it in results.items() if who in PEERS and it.warm_ms]
    return {
        "batch": batch_size(name, options.size),
        "fastest_peer_ms": min(peers_ms, default=None),
        "floor_ms": max(floors_ms) if "gb_per_s" in setup and not workload.model else None,
        **{who: asdict(result) for who, result in results.items()},
    }


def run(options: argparse.Namespace, workers: dict[str, Worker]) -> list[str]:
    """Returns the failures. Output follows each workload, so a run cut short keeps its figures."""
    setup = describe(workers, options.size)
    report: dict[str, Any] = {"device": options.device, "setup": setup, "workloads": {}}
    print("; ".join(f"{key}: {value}" for key, value in setup.items()))
    print(table.LEGEND, table.header(options.peers), sep="\n\n", flush=True)

    failures = []
    for name in options.workloads:
        if name == SERVICE:
            report["clients"] = {
                driver: service.measure_crowds(workers, driver, options.seconds)
                for driver in service.DRIVERS
            }
            report["transfers"] = service.measure_transfers(workers, PROBES[options.size][2])
            print("", *table.service_lines(report), sep="\n", flush=True)
        else:
            figures = report["workloads"][name] = measure(name, options, workers, setup)
            print(table.row(name, figures, options.peers), flush=True)
            errors = {who: figures.get(who, {}).get("error") for who in workers}
            failures += [f"{who} on {name}: {error}" for who, error in errors.items() if error]
        if options.json:
            options.json.write_text(json.dumps(report, indent=2) + "\n")
    if options.chart:
        from bench import chart  # Only this needs Matplotlib.

        chart.draw(report, options.chart)
    return failures


def main() -> int:
    options = parse_options()
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(name, options.device)))
            for name in (GRADWIRE, *EMPTIES, *options.peers)
        }
        failures = run(options, workers)
    for failure in failures:
        print(f"FAILED {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
