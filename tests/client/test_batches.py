"""The batch and the stream: ordinary calls, in order, with fewer round trips."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused


@pytest.fixture
def client(proxied_client):
    return proxied_client


@pytest.fixture(params=["batch", "stream"])
def pipeline(request, client):
    return getattr(client, request.param)


@pytest.fixture
def params(client):
    return client.parameters({"w": [1.0, 2.0]})


@pytest.fixture
def graph(client):
    return client.graph("loss = sum(w[i])")


@pytest.fixture
def total(client, params):
    return client.accumulator(params)


def train_from_nothing(client):
    actor, critic = client.parameters({"a": [1.0, 2.0]}), client.parameters({"c": 3.0})
    hidden = client.graph("h = 2 * x").evaluate({"x": [1.0, 10.0]}, keep="h").kept
    result = client.graph("loss = sum(a * h) * c").gradient([actor, critic], hidden)
    by_actor, by_critic = result.grad_sets
    step = actor.optimizer("sgd", lr=0.5).step(by_actor + by_actor)
    critic -= by_critic
    return result, step, actor, critic


def test_later_calls_use_what_earlier_ones_make(client, pipeline):
    with pipeline():
        result, step, actor, critic = train_from_nothing(client)
    assert (result.outputs, step.version) == ({"loss": 126}, 1)
    assert_tensors(actor.fetch() | critic.fetch(), {"a": [-5, -58], "c": -39})
    assert result.grads.stats == result.stats


def test_a_batch_that_ends_in_a_read_is_one_round_trip(client, calls):
    with client.batch():
        *_, critic = train_from_nothing(client)
        assert critic.norm() == 39
    assert calls("RunBatch") == 1


def test_reading_a_value_waits_for_it_and_the_rest_goes_on(pipeline, params, graph):
    with pipeline():
        first = graph.gradient(params, {"i": [0]})
        assert first.outputs == {"loss": 1}
        both = first.grads + graph.gradient(params, {"i": [1, 1]}).grads
    assert_tensors(both.fetch(), {"w": [1, 2]})


def test_the_first_failure_ends_it_and_says_what_was_done(pipeline, params, graph, total):
    results = []
    with pytest.raises(gradwire.Error) as caught, pipeline() as steps:
        for index in (0, 1, 2, 0):
            results.append(graph.gradient(params, {"i": [index]}, into=total))
    assert (caught.value.reason, steps.steps_done) == ("INDEX_OUT_OF_RANGE", 2)
    assert "step 3" in caught.value.__notes__[0]
    assert results[1].outputs == {"loss": 2}
    with pytest.raises(gradwire.Error):
        _ = results[2].outputs
    assert_tensors(total.fetch(), {"w": [1, 1]})


def test_a_steps_error_keeps_its_type(pipeline, params, total):
    with pytest.raises(gradwire.EmptyGradientsError), pipeline():
        params.optimizer("sgd").step(total)


def test_a_failure_that_is_caught_inside_still_stops_later_calls(pipeline, params, graph, total):
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "7"), pipeline():
        with pytest.raises(gradwire.Error):
            graph.gradient(params, {"i": [7]}).grads.norm()
        graph.gradient(params, {"i": [0]}, into=total)
    assert total.count == 0


def test_an_exception_in_a_batch_discards_what_was_not_sent(client, params, graph, total):
    with pytest.raises(ZeroDivisionError), client.batch():
        graph.gradient(params, {"i": [0]}, into=total)
        copy = params.clone()
        assert repr(copy) == "<gradwire.Parameters pending>"
        raise ZeroDivisionError
    assert (total.count, repr(copy)) == (0, "<gradwire.Parameters never made>")


def test_an_exception_in_a_stream_lets_what_was_sent_finish(client, params, graph, total):
    with pytest.raises(ZeroDivisionError), client.stream() as steps:
        graph.gradient(params, {"i": [0]}, into=total)
        raise ZeroDivisionError
    assert total.count == steps.steps_done == 1


def test_what_is_dropped_inside_is_released_afterwards(client, pipeline, params, graph, total):
    handle_count = client.info().handle_count
    with pipeline():
        for _ in range(50):
            total += 2 * graph.gradient(params, {"i": [0]}).grads
    assert_tensors(total.fetch(), {"w": [100, 0]})
    assert client.info().handle_count == handle_count


def test_a_dropped_handle_lives_until_the_step_that_uses_it(client, params, graph, total):
    grads = graph.gradient(params, {"i": [0]}).grads
    with client.batch(), ThreadPoolExecutor(1) as other_thread:
        total += grads
        del grads
        assert other_thread.submit(total.fetch).result() == {"w": None}
    assert_tensors(total.fetch(), {"w": [1, 0]})


def test_another_thread_can_use_what_a_step_makes(pipeline, params):
    with pipeline(), ThreadPoolExecutor(1) as other_thread:
        assert_tensors(other_thread.submit((2 * params).fetch).result(), {"w": [2, 4]})


@pytest.mark.parametrize("after_bytes", [0, 500, 2000])
def test_a_lost_reply_repeats_no_step(proxy, pipeline, params, graph, total, after_bytes):
    proxy.lose_reply(after_bytes)
    with pipeline():
        for _ in range(30):
            total += 2 * graph.gradient(params, {"i": [0]}).grads
    assert proxy.cuts["reply"] == 1
    assert_tensors(total.fetch(), {"w": [60, 0]})


def test_a_batch_repeated_under_its_id_happens_once(client, params, graph, total):
    for _ in range(2):
        with client.batch(request_id="a whole batch"):
            total += graph.gradient(params, {"i": [0]}).grads
            graph.gradient(params, {"i": [1]}, into=total)
    assert_tensors(total.fetch(), {"w": [1, 1]})


def test_a_batch_too_long_for_one_call_is_split(client, calls, params):
    with client.batch() as steps:
        copy = params.clone()
        for _ in range(10_000):
            copy.freeze()
    assert (steps.steps_done, calls("RunBatch")) == (10_001, 2)


def test_large_tensors_pass_through(client, pipeline):
    x = np.arange(10.0**6)
    with pipeline():
        result = client.graph("y = x + 1").evaluate({"x": x})
        assert_tensors((2 * client.parameters({"x": x})).fetch(), {"x": 2 * x})
    assert_tensors(result.outputs, {"y": x + 1})


def test_a_name_that_looks_like_a_reference_stays_a_name(client, pipeline, params):
    with pipeline():
        params.clone()
        assert client.parameters({"$s0": 1.0}).fetch("$s0") == {"$s0": 1}


def test_they_do_not_nest(client, pipeline):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "already"), pipeline(), client.batch():
        pass
