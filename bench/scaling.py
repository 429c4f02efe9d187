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
TURNS = 3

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
        return [first_ms, statistics.median(time_ms(call) for _ in range(WARM_CALLS)), peak_mib()]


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
    print("The first call and a warm one in ms, and the server's peak MiB. Then ten times as many.")
    print(format_row("", ["count", *(["first", "warm", "MiB"] * 2), *["ratio"] * 3]))
    for load, usual_count in THINGS.items():
        count = usual_count // divisor
        turns = [
            costs(load, count, options.device) + costs(load, 10 * count, options.device)
            for _ in range(1 if options.tiny else TURNS)
        ]
        figures = [statistics.median(column) for column in zip(*turns, strict=True)]
        ratios = [
            more / few if few else None for few, more in zip(figures[:3], figures[3:], strict=True)
        ]
        print(
            format_row(load.__name__, [str(count), *map(format_number, [*figures, *ratios])]),
            flush=True,
        )
    many_batch_sizes(5000 // divisor, options.device)


if __name__ == "__main__":
    main()
