"""Calls in the background. A step that waits for its weight stands for a long call."""

import asyncio
import concurrent.futures

import numpy as np
import pytest

import gradwire
from tests.harness import PATIENCE_SECONDS, assert_tensors, refused, wait_until


@pytest.fixture
def training(cpu_client):
    params = cpu_client.parameters({"w": [1.0, 2.0]})
    return params, cpu_client.accumulator(params), params.optimizer("sgd", lr=1)


def test_the_loop_runs_while_a_call_waits(cpu_server):
    async def train():
        async with gradwire.connect_async(cpu_server.address) as client:
            params = await client.submit(client.parameters, {"w": [1.0, 2.0]})
            graph = await client.submit(client.graph, "loss = sum(w * x)")
            total = await client.submit(client.accumulator, params)
            optimizer = await client.submit(params.optimizer, "sgd", lr=1)

            async def contribute(x):
                await asyncio.sleep(0.05)
                await client.submit(graph.gradient, params, {"x": x}, into=total)

            # The step ends only if the loop goes on to run the other two.
            step = client.submit(optimizer.step, total, min_weight=2)
            await asyncio.gather(step, contribute([1.0, 0.0]), contribute([0.0, 3.0]))
            return client, await client.submit(params.fetch)

    client, values = asyncio.run(asyncio.wait_for(train(), PATIENCE_SECONDS))
    assert_tensors(values, {"w": [0, -1]})
    with refused("FAILED_PRECONDITION", "", "closed"):
        client.submit(client.info)


def test_futures_work_with_the_standard_library(cpu_client):
    large = np.arange(2**21, dtype=np.float32)  # It goes in chunks, both ways.
    good = cpu_client.submit(lambda: cpu_client.parameters({"x": large}).fetch())
    bad = cpu_client.submit(cpu_client.open, "nothing")
    assert not concurrent.futures.wait([good, bad], PATIENCE_SECONDS).not_done
    assert_tensors(good.result(), {"x": large})
    assert isinstance(bad.exception(), gradwire.NameNotFoundError)
    assert repr(good) == "<gradwire.Future of {'x': <float32[2097152]>}>"
    assert repr(bad).startswith("<gradwire.Future failed: NOT_FOUND")


def test_a_timeout_cancels_the_call_on_the_server(cpu_server, cpu_client, training):
    params, total, optimizer = training
    cancelled = 'gradwire_calls_total{code="CANCELLED",method="StepOptimizer"}'
    before = cpu_server.metrics().get(cancelled, 0)

    async def step():
        await asyncio.wait_for(cpu_client.submit(optimizer.step, total, min_weight=1), 1)

    with pytest.raises(TimeoutError):
        asyncio.run(step())
    wait_until(lambda: cpu_server.metrics().get(cancelled, 0) > before)
    total.add({"w": [1.0, 1.0]})
    assert (params.version, total.weight) == (0, 1)


def test_a_cancelled_function_makes_no_further_call(cpu_client, training):
    _, total, _ = training
    started, go_on = concurrent.futures.Future(), concurrent.futures.Future()

    def add():
        started.set_result(None)
        go_on.result(PATIENCE_SECONDS)
        total.add({"w": [1.0, 1.0]})

    future = cpu_client.submit(add)
    started.result(PATIENCE_SECONDS)
    assert repr(future) == "<gradwire.Future pending>"
    assert future.cancel()
    go_on.set_result(None)
    assert concurrent.futures.wait([future], PATIENCE_SECONDS).done
    assert (total.count, repr(future)) == (0, "<gradwire.Future cancelled>")


def test_closing_the_client_ends_its_calls(cpu_client, training):
    _, total, optimizer = training
    future = cpu_client.submit(optimizer.step, total, min_weight=1)
    cpu_client.close()
    assert isinstance(future.exception(PATIENCE_SECONDS), gradwire.Error)
