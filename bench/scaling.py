"""What ten times as much of each thing costs, and what 5,000 batch sizes leave behind."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

import gradwire
from bench.calls import load_call
from bench.table import format_number, format_row
from bench.workers import Server, memory_bytes
from bench.workloads import broadcast, mlp

MIB = 2**20
WARM_CALLS = 9
TURNS = 5
COLUMNS = ("first", "replanned", "warm", "MiB")
LEGEND = """\
In ms: a new server's first call, a first call in memory that it has used before, and a warm call.
Then the server's peak memory."""

Call = Callable[[], object]


def elements(client: gradwire.Client, count: int) -> Call:
    return load_call(client, broadcast(np.random.default_rng(0), max(count // 1024, 1)))


def nodes(client: gradwire.Client, count: int) -> Call:
    params = client.parameters({"w": np.ones(64, np.float32)})
    text = f"x = w\nfor i in range({count // 2}):\n    x = tanh(x + w)\nloss = sum(x)"
    graph = client.graph(text)
    return lambda: graph.gradient(params)


def parameters(client: gradwire.Client, count: int) -> Call:
    params = client.parameters({f"p{i}": np.ones(256, np.float32) for i in range(count)})
    grads, optimizer = params.unflatten(params.flatten()), params.optimizer("adamw")
    return lambda: optimizer.step(grads, clip_norm=1)


def handles(client: gradwire.Client, count: int) -> Call:
    """Its first call makes them all."""
    params, graph = client.parameters({"w": np.ones(4)}), client.graph("loss = sum(w * w)")
    live: list[object] = []

    def call() -> object:
        live.extend(graph.gradient(params).grads for _ in range(count - len(live)))
        return graph.gradient(params)

    return call


THINGS = {elements: 2**23, nodes: 10_000, parameters: 1000, handles: 2000}


@contextmanager
def fresh_server(device: str) -> Iterator[tuple[gradwire.Client, Callable[[], float]]]:
    """With how far its peak memory has risen since it started, in MiB."""
    with closing(Server(device)) as server, gradwire.connect(server.address()) as client:
        client.gradient("loss = sum(tanh(w))", {"w": np.ones(4, np.float32)})
        idle_bytes = memory_bytes(server.pid, "VmRSS")
        yield client, lambda: (memory_bytes(server.pid, "VmHWM") - idle_bytes) / MIB


def time_ms(call: Call) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def costs(load: Callable[[gradwire.Client, int], Call], count: int, device: str) -> list[float]:
    with fresh_server(device) as (client, peak_mib):
        call = load(client, count)
        first_ms = time_ms(call)
        warm_ms, mib = statistics.median(time_ms(call) for _ in range(WARM_CALLS)), peak_mib()
        del call
        # A few less need a plan of their own, but fit in the memory that the server has touched.
        return [first_ms, time_ms(load(client, count - count // 1000)), warm_ms, mib]


def many_batch_sizes(count: int, device: str) -> None:
    workload = mlp(np.random.default_rng(0), count)
    # Narrow, so that the plans take longer than the runs.
    narrow = {name: it[tuple(slice(10) for _ in it.shape)] for name, it in workload.params.items()}
    with fresh_server(device) as (client, peak_mib):
        params, graph = client.parameters(narrow), client.graph(workload.text)
        x, y = workload.inputs["x"][:, :10], workload.inputs["y"]
        for batch in range(1, count + 1):
            graph.gradient(params, {"x": x[:batch], "y": y[:batch]})
        print(f"After {count} batch sizes, the server's peak memory rose by {peak_mib():.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench scaling", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--tiny", action="store_true", help="at a thousandth of the sizes")
    options = parser.parse_args()
    divisor = 1000 if options.tiny else 1
    print(LEGEND, format_row("", ["count", *COLUMNS]), sep="\n")
    for load, usual_count in THINGS.items():
        count = usual_count // divisor
        turns = [
            [costs(load, size, options.device) for size in (count, 10 * count)]
            for _ in range(1 if options.tiny else TURNS)
        ]
        few, many = (np.median(costs_of_size, axis=0) for costs_of_size in zip(*turns, strict=True))
        ratios = [more / less if less else None for less, more in zip(few, many, strict=True)]
        for name, label, figures in (
            (load.__name__, count, few),
            ("", 10 * count, many),
            ("", "ratio", ratios),
        ):
            print(format_row(name, [str(label), *map(format_number, figures)]), flush=True)
    many_batch_sizes(5000 // divisor, options.device)


if __name__ == "__main__":
    main()
