"""A forward pass that is kept, and backward passes from it."""

import re

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused
from tests.server.stubs import holdings, scalars

NETWORK = """
unused = exp(x)
h = x
for i in range(4):
    h = tanh(h @ w + table[rows])
best = argmax(h, axis=1)
loss = sum(h * h)
"""
RANDOM = np.random.default_rng(1)
PARAMS = {"w": RANDOM.normal(size=(4, 4)), "table": RANDOM.normal(size=(6, 4))}
INPUTS = {"x": RANDOM.normal(size=(5, 4)), "rows": np.array([0, 2, 2, 5, 1])}
COTANGENT = RANDOM.normal(size=(5, 4))


def all_gradients(result):
    return result.grads.fetch() | result.input_grads


def test_each_backward_pass_gives_what_a_whole_call_does(client):
    params, graph = client.parameters(PARAMS), client.graph(NETWORK)
    outputs, wrt = ["h", "best", "loss"], [params, "x"]
    tape = graph.forward(params, INPUTS, outputs=outputs)
    assert_tensors(tape.outputs, graph.evaluate(params, INPUTS, outputs=outputs).outputs)
    for output, cotangent in [("h", COTANGENT), ("loss", None), ("h", -2 * COTANGENT)]:
        found = tape.backward(cotangent, output=output, wrt=wrt)
        expected = graph.gradient(params, INPUTS, output=output, cotangent=cotangent, wrt=wrt)
        assert_tensors(all_gradients(found), all_gradients(expected), atol=1e-14)
        assert found.outputs == {}


def test_the_default_output_is_the_first(client):
    tape = client.graph("y = 3 * w\nloss = w * w").forward({"w": 1.0}, outputs=["y", "loss"])
    assert_tensors(tape.backward().grads.fetch(), {"w": 3})


def test_a_variable_that_was_no_output_can_be_differentiated_too(client):
    tape = client.graph(NETWORK).forward(PARAMS, INPUTS)
    found = tape.backward(COTANGENT, output="unused", wrt="x").input_grads
    assert_tensors(found, {"x": COTANGENT * np.exp(INPUTS["x"])})


def test_backward_does_not_repeat_the_forward_pass(client):
    params, graph = client.parameters(PARAMS), client.graph(NETWORK)
    tape = graph.forward(params, INPUTS, outputs="h")
    whole = graph.gradient(params, INPUTS, output="h", cotangent=COTANGENT, wrt="w")
    layers = 4  # Each has at least its own product.
    assert tape.backward(COTANGENT, wrt="w").stats.launches <= whole.stats.launches - layers


def test_a_tape_outlives_steps_and_reports_the_version_that_it_saw(client):
    params, graph = client.parameters(PARAMS), client.graph(NETWORK)
    optimizer = params.optimizer("sgd", lr=0.5)
    optimizer.step(graph.gradient(params, INPUTS).grads)
    expected, values = graph.gradient(params, INPUTS).grads.fetch(), params.fetch()
    tape = graph.forward(params, INPUTS)
    optimizer.step(tape.backward().grads)
    params *= 2
    params.freeze("w")

    result = tape.backward()
    assert_tensors(result.grads.fetch(), expected, atol=1e-14)
    assert tape.versions == result.versions == (1,) and result.grads.versions == (1, 1)
    assert_tensors(params.fetch("w"), {"w": 2 * (values["w"] - 0.5 * expected["w"])}, atol=1e-14)
    with pytest.raises(gradwire.StaleGradientError):
        tape.backward(into=client.accumulator(params, max_staleness=1))


def test_a_tape_keeps_the_frozen_values_from_before_its_updates(client):
    params = client.parameters({"w": 1.0, "s": 2.0}, frozen="s")
    tape = client.graph("next = s + 1\nloss = w * s").forward(params, updates={"s": "next"})
    assert params.fetch()["s"] == 3
    assert_tensors(tape.backward().grads.fetch(), {"w": 2, "s": None})


@pytest.mark.parametrize("text", ["y = dropout(w, 0.5)", "y = checkpoint(f)(w)"])
def test_backward_repeats_the_dropout_mask(client, text):
    graph = client.graph(f"def f(v):\n    return dropout(v, 0.5)\n{text}")
    tape = graph.forward({"w": np.ones(64)})
    assert set(tape.outputs["y"]) == {0, 2} and tape.seed is not None
    for _ in range(2):
        assert_tensors(tape.backward(np.ones(64)).grads.fetch(), {"w": tape.outputs["y"]})


def test_backward_adds_to_an_accumulator(client):
    params = client.parameters({"w": [1.0, 2.0]})
    total, graph = client.accumulator(params), client.graph("n = sum(x)\ny = w * w * x")
    tape = graph.forward(params, {"x": [1.0, 4.0]}, outputs="y")
    tape.backward([1, 0], into=total, weight=3)
    tape.backward([0, 1], into=total, weight="n")
    assert_tensors(total.fetch(), {"w": [3 * 2, 5 * 16]})
    assert total.weight == 8


def test_tapes_of_one_graph_are_apart(client):
    params, graph = client.parameters({"w": 0.5}), client.graph("loss = exp(w * x) * k")
    cases = [(1.0, 1), (2.0, 1), (2.0, 3)]
    tapes = [graph.forward(params, {"x": x}, constants={"k": k}) for x, k in cases]
    graph.release()
    for tape, (x, k) in zip(tapes, cases, strict=True):
        assert_tensors(tape.backward().grads.fetch(), {"w": k * x * np.exp(0.5 * x)})


def test_float16_has_the_same_gradient_from_a_tape(client):
    params = client.parameters({name: np.float16(value) for name, value in PARAMS.items()})
    graph, inputs = client.graph(NETWORK), INPUTS | {"x": np.float16(INPUTS["x"])}
    found = graph.forward(params, inputs).backward().grads.fetch()
    assert found["w"].dtype == np.float32
    assert_tensors(found, graph.gradient(params, inputs).grads.fetch(), rtol=1e-5, atol=1e-6)


def test_release_frees_the_memory(server, client):
    params, graph = client.parameters(PARAMS), client.graph(NETWORK)
    before = holdings(server)
    tape = graph.forward(params, INPUTS)
    size_bytes = int(re.fullmatch(r"<gradwire.Tape of loss, keeping (\d+) bytes>", repr(tape))[1])
    assert holdings(server)[1] - before[1] >= size_bytes >= 4 * INPUTS["x"].nbytes
    tape.release()
    assert holdings(server) == before
    with refused("NOT_FOUND", "HANDLE_NOT_FOUND", "tape"):
        tape.backward()


@pytest.mark.parametrize("by", ["keep_grads", "gradient set"])
def test_two_graphs_chain_on_the_device(client, by):
    body, head = client.parameters(PARAMS), client.parameters({"v": np.arange(4.0)})
    head_text = "score = sum(sin(h @ v) * loss)"
    tape = client.graph(NETWORK).forward(body, INPUTS, keep=["h", "loss"])
    if by == "keep_grads":
        result = client.graph(head_text).gradient(
            head, tape.kept, output="score", keep_grads=["h", "loss"]
        )
        cotangents = result.kept_grads
    else:
        tape.kept.unfreeze()
        result = client.graph(head_text).gradient([head, tape.kept], output="score")
        cotangents = result.grad_sets[1]
    total = client.accumulator(body)
    for output in ("h", "loss"):
        tape.backward(cotangents, output=output, into=total)

    whole = client.graph(NETWORK + head_text).gradient([body, head], INPUTS, output="score")
    assert_tensors(total.fetch(), whole.grads.fetch(), atol=1e-12)
    assert_tensors(result.grads.fetch(), whole.grad_sets[1].fetch(), atol=1e-12)


def test_a_kept_gradient_feeds_another_graph(client):
    tape = client.graph("loss = sum(x ** 2)").forward(None, {"x": [3.0, 4.0], "unused": 1.0})
    kept = tape.backward(keep_grads="x").kept_grads
    assert client.graph("size = norm(x)").evaluate(kept).outputs["size"] == 10
    assert tape.backward(keep_grads="unused").kept_grads is None


def test_a_bad_index_leaves_no_tape(server, client):
    params, graph = client.parameters(PARAMS), client.graph(NETWORK)
    before = holdings(server)
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "index"):
        graph.forward(params, INPUTS | {"rows": np.array([0, 1, 2, 3, 6])})
    assert holdings(server) == before


def test_a_wrong_backward_pass_is_refused(client):
    params = client.parameters(PARAMS)
    tape = client.graph(NETWORK).forward(params, INPUTS, outputs=["h", "best"])
    for arguments, message in [
        ({}, "give a cotangent"),
        ({"cotangent": np.ones(4)}, r"cotangent has shape \(4,\)"),
        ({"cotangent": params}, "named 'h', or only one, but it has 2"),
        ({"cotangent": client.accumulator(params)}, "but it has 0"),
        ({"cotangent": np.ones(5), "output": "best"}, "'best': it is int64"),
        ({"cotangent": COTANGENT, "keep_grads": "z"}, "binds no tensor of that name"),
        ({"cotangent": COTANGENT, "wrt": client.parameters({"w": 1.0})}, "doesn't bind"),
    ]:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", message):
            tape.backward(**arguments)


@pytest.fixture
def tape(server, model, lease):
    computation = {"text": "loss = w ** 3", "parameters": [{"parameters": model[0]}]}
    owned = {"lifetime": {"lease": lease}}
    return server.call("Evaluate", computation=computation, record_tape=True, **owned)["tape"]


def test_a_tape_serves_for_directions(server, model, tape):
    along = {"computation": {"tape": tape}, "direction": {"tensors": scalars(w=2)}}
    jvp = server.call("Evaluate", **along)["tangents"]
    inline = {"parameters": model[0], "destination": "DESTINATION_INLINE"}
    hvp = server.call("ComputeGradient", targets=[inline], **along)["results"][0]
    assert [each["tensors"][0]["tensor"]["floats"] for each in (jvp, hvp)] == [[6], [12]]


def test_a_call_on_a_tape_brings_nothing_else(server, model, tape):
    for more in ({"inputs": scalars(x=1)}, {"seed": 1}, {"deterministic": True}):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "give nothing else"):
            server.call("Evaluate", computation={"tape": tape} | more)
    update = {"parameters": model[0], "name": "w", "output": "loss"}
    for more in ({"record_tape": True}, {"updates": [update]}):
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "cannot record another"):
            server.call("Evaluate", computation={"tape": tape}, **more)


def test_a_tape_has_no_name(server):
    computation = {"text": "y = x", "inputs": scalars(x=1)}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "a tape cannot have a name"):
        server.call("Evaluate", computation=computation, record_tape=True, lifetime={"name": "t"})
