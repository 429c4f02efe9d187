"""Eight processes contribute through a proxy that loses replies and connections. One steps."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext, suppress

import numpy as np

import gradwire
from tests.flaky_proxy import FlakyProxy
from tests.harness import PATIENCE_SECONDS

WORKERS = 8
CONTRIBUTIONS = 10_000
CLOCK_SIZE = 64

# Each element of the two clocks is the parameters' version. The other parameters add up gradients:
# `tally` how often each contribution counted, `seen` their versions, and `torn` any mix of two.
MODEL = """
clocks = concat([early_clock, late_clock])
version, spread = stop_gradient(max(clocks)), stop_gradient(max(clocks) - min(clocks))
loss = tally[number] + seen * version + torn * spread + sum(clocks)
"""
RULE = gradwire.Rule("p = p + tick + (1 - tick) * g")


def connect(address):
    return gradwire.connect(address, timeout_seconds=PATIENCE_SECONDS, retry_seconds=60)


def contribute(address, worker):
    """Returns the sum of the versions that the replies reported."""
    versions = 0
    with connect(address) as client:
        params, total = client.open("once/model"), client.open("once/total")
        graph = client.graph(MODEL)
        way = [nullcontext, nullcontext, client.batch, client.stream][worker % 4]
        for numbers in np.arange(worker, CONTRIBUTIONS, WORKERS).reshape(-1, 10):
            with way():
                results = [
                    graph.gradient(params, {"number": number}, into=total, outputs="version")
                    for number in numbers
                ]
            assert all(each.outputs["version"] == each.versions[0] for each in results)
            versions += sum(each.versions[0] for each in results)
    return versions


def step_until_done(optimizer, total, workers):
    steps, left = [], CONTRIBUTIONS
    while left > 0:
        finished = [worker.result() for worker in workers if worker.done()]
        with suppress(gradwire.WeightNotReachedError):
            step = optimizer.step(total, min_weight=min(left, 25), max_wait_seconds=1, clear=True)
            steps.append(step)
            left -= step.count
            continue
        assert len(finished) < WORKERS, f"{left} contributions were lost"
    return steps


def test_each_contribution_counts_once_and_sees_one_version(server):
    with ExitStack() as stack:
        proxy = stack.enter_context(FlakyProxy(server, rate=0.01))
        client = stack.enter_context(connect(proxy.address))
        sizes = {"early_clock": CLOCK_SIZE, "tally": CONTRIBUTIONS, "seen": (), "torn": ()}
        sizes["late_clock"] = CLOCK_SIZE
        params = client.parameters(
            {k: np.zeros(size) for k, size in sizes.items()}, name="once/model"
        )
        stack.callback(params.release)
        total = client.accumulator(params, name="once/total")
        stack.callback(total.release)
        optimizer = params.optimizer(RULE, tick=0, groups=[{"names": "*_clock", "tick": 1}])

        with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool:
            workers = [pool.submit(contribute, proxy.address, each) for each in range(WORKERS)]
            steps = step_until_done(optimizer, total, workers)
            versions = sum(worker.result() for worker in workers)

        found = params.fetch()
        np.testing.assert_array_equal(found["tally"], np.ones(CONTRIBUTIONS))
        assert (found["torn"], found["seen"]) == (0, versions)
        assert sum(step.weight for step in steps) == CONTRIBUTIONS
        assert [step.version for step in steps] == list(range(1, len(steps) + 1))
        assert (params.version, total.count) == (len(steps), 0)
        assert min(len(steps), proxy.cuts["reply"], proxy.cuts["request"]) > 20
