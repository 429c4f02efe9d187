"""A call whose reply is lost is sent again, and happens once."""

import numpy as np
import pytest

import gradwire
from gradwire._retry import RequestIds
from gradwire.v1 import retry_pb2
from tests.harness import PATIENCE_SECONDS, Server, assert_tensors, refused

CALLS = [
    "client.parameters({'v': 1.0})",
    "client.parameters('v = normal(3)')",
    "client.graph('y = 1')",
    "client.accumulator(params)",
    "client.gradients(params, {'w': [1.0, 1.0]})",
    "graph.gradient(params, {'x': 1.0})",
    "graph.gradient(params, {'x': 1.0}, into=total)",
    "graph.evaluate(params, {'x': 1.0}, keep='loss')",
    "graph.evaluate(params, {'x': 1.0}, updates={'calls': 'next_calls'})",
    "total.add({'w': [1.0, 1.0]})",
    "total.add(total)",
    "total.mean()",
    "params.clone()",
    "params.assign([4.0, 5.0, 6.0])",
    "params.unflatten([4.0, 5.0, 6.0])",
    "params.optimizer('adam')",
    "client.combine('2 * p', p=params, into=params)",
    "optimizer.step(total, clear=True)",
    "optimizer.state()",
]


def make_model(client):
    params = client.parameters({"w": [1.0, 2.0], "calls": 0.0}, frozen="calls")
    graph = client.graph("loss = sum(w * x)\nnext_calls = calls + 1")
    total = graph.gradient(params, {"x": 3.0}).grads
    optimizer = params.optimizer("sgd", lr=1)
    return {
        "client": client,
        "params": params,
        "graph": graph,
        "total": total,
        "optimizer": optimizer,
    }


def effects(client, perform):
    """What `perform` does to a new model."""
    model = make_model(client)
    params, total = model["params"], model["total"]
    params.fetch()  # Releases what was dropped.
    handle_count = client.info().handle_count
    result = perform(model)
    values = [params.flatten().tolist(), params.version, total.flatten().tolist(), total.weight]
    return values, client.info().handle_count - handle_count, type(result)


@pytest.mark.parametrize("call", CALLS)
def test_a_call_whose_reply_is_lost_happens_once(proxy, proxied_client, call):
    def with_a_lost_reply(model):
        proxy.lose_reply()
        result = eval(call, model)
        assert proxy.cuts["reply"] == 1
        return result

    expected = effects(proxied_client, lambda model: eval(call, dict(model)))
    assert effects(proxied_client, lambda model: with_a_lost_reply(dict(model))) == expected


@pytest.mark.parametrize("call", CALLS)
def test_a_call_repeated_under_its_id_happens_once(cpu_client, call):
    with_id = call[:-1] + ("" if call.endswith("()") else ", ") + "request_id=id)"

    def twice(model):
        first = eval(with_id, model | {"id": call})
        eval(with_id, model | {"id": call})
        return first

    assert effects(cpu_client, twice) == effects(cpu_client, lambda model: eval(call, dict(model)))


def test_a_repeats_handle_outlives_the_first(cpu_client):
    first = cpu_client.parameters({"w": 1.0}, request_id="outlives")
    second = cpu_client.parameters({"w": 1.0}, request_id="outlives")
    del first
    assert second.fetch() == second.fetch() == {"w": 1}


def test_an_id_cannot_serve_other_work(cpu_client):
    cpu_client.graph("y = 1", request_id="taken")
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED", "id"):
        cpu_client.graph("y = 2", request_id="taken")


def test_a_call_with_large_inputs_can_be_repeated_under_its_id(cpu_client):
    params, graph = cpu_client.parameters({"w": 1.0}), cpu_client.graph("loss = sum(w * x)")
    total = cpu_client.accumulator(params)
    for _ in range(2):
        graph.gradient(params, {"x": np.ones(10**6)}, into=total, request_id="large inputs")
    assert_tensors(total.fetch(), {"w": 10**6})


def test_reads_are_retried_too(proxy, proxied_client):
    params = proxied_client.parameters({"w": [3.0, 4.0]})
    for read, expected in ((params.norm, 5), (lambda: params.version, 0)):
        proxy.lose_reply()
        assert read() == expected
    assert proxy.cuts["reply"] == 2


def test_without_retries_a_lost_reply_is_unavailable(proxy):
    with gradwire.connect(proxy.address, retry_seconds=0) as client:
        proxy.lose_reply()
        with refused("UNAVAILABLE", "", proxy.address):
            client.graph("y = 1")


def test_retries_end_when_the_server_stays_away():
    with Server.on("cpu") as server:
        client = server.connect(retry_seconds=0.1)
    with client, refused("UNAVAILABLE", "", "no answer"):
        client.graph("y = 1")


def test_a_call_that_meets_a_restarted_server_does_not_run(proxy, proxied_client):
    with Server.on("cpu") as restarted:
        proxy.move_to(restarted)
        proxy.lose_reply()
        with pytest.raises(gradwire.OutcomeUnknownError):
            proxied_client.graph("y = 1")
        with refused("NOT_FOUND", "LEASE_NOT_FOUND", ""):
            proxied_client.graph("y = 1")
        proxied_client.close()


def test_a_repeated_id_keeps_its_first_epoch_and_time():
    ids, first, fresh, repeat = RequestIds(), *(retry_pb2.RequestId() for _ in range(3))
    ids.set_clock(retry_pb2.ServerClock(epoch="old", now={"seconds": 1000}))
    ids.stamp(first, "mine")
    ids.set_clock(retry_pb2.ServerClock(epoch="new", now={"seconds": 5000}))
    ids.stamp(fresh)
    ids.stamp(repeat, "mine")
    assert repeat == first
    assert (first.epoch, fresh.epoch) == ("old", "new")
    assert (
        1000
        <= first.issue_time.seconds
        < 1000 + PATIENCE_SECONDS
        < 5000
        <= fresh.issue_time.seconds
    )
