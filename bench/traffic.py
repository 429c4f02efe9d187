"""Counts each workload's launches and memory traffic. The counts need no real GPU."""

import argparse
from contextlib import closing

import gradwire
from bench.calls import load_call
from bench.table import format_number, format_row
from bench.workers import Server
from bench.workloads import MODEL_WORKLOADS, SIZES, WORKLOADS, Workload, batch_size, make_workload


def least_bytes(workload: Workload) -> float:
    """Unless the workload knows better: each tensor read once, and each gradient written once."""
    tensors = [*workload.inputs.values(), *workload.params.values(), *workload.params.values()]
    # A model's file is all but wholly its parameters.
    return workload.moved_bytes or sum(it.nbytes for it in tensors) + 2 * len(workload.model)


def main() -> None:
    names = [name for name in WORKLOADS if name != "colored"]
    usual = [name for name in names if name not in MODEL_WORKLOADS]
    parser = argparse.ArgumentParser("scripts/bench traffic", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=names, default=usual)
    options = parser.parse_args()
    with closing(Server(options.device)) as server, gradwire.connect(server.address()) as client:
        print(f"Counted on {client.info().device_description}")
        print(format_row("workload", ["batch", "launches", "waits", "MB", "least MB", "ratio"]))
        for name in options.workloads:
            workload = make_workload(name, options.size)
            call = load_call(client, workload)
            call()  # A first call also uploads constants, or finds a Jacobian's pattern.
            stats = call()
            least = least_bytes(workload)
            counts = [batch_size(name, options.size), stats.launches, stats.host_waits]
            sizes = [stats.moved_bytes / 1e6, least / 1e6, stats.moved_bytes / least]
            print(format_row(name, [*map(str, counts), *map(format_number, sizes)]), flush=True)


if __name__ == "__main__":
    main()
