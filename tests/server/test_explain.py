import re

import numpy as np
import pytest

from tests.harness import refused
from tests.server.stubs import holdings

LAYER = "h = tanh(x @ w + b)\nloss = sum((h - t) ** 2)"


def shaped(*shape):
    return np.broadcast_to(np.float32(0), shape)


def assert_is_dot(dot):
    first, *lines, last = dot.splitlines()
    assert (first, last) == ("digraph plan {", "}")
    label = r'label="(?:[^"\\]|\\["\\n])*"'
    statement = rf"  ({label}|labelloc=t|\w+ -> \w+|\w+ \[(shape=\w+, )?{label}\]);"
    assert [line for line in lines if not re.fullmatch(statement, line)] == []


@pytest.fixture
def layer(client):
    params = client.parameters({"w": shaped(6, 5), "b": shaped(5)})
    return client.graph(LAYER), params, {"x": shaped(7, 6), "t": shaped(7, 5)}


def test_the_steps_show_what_was_fused(layer):
    graph, params, inputs = layer
    plan = graph.explain(params, inputs, backward=False)
    product, kernel = plan.steps
    assert (product.title, product.operations) == ("matmul (7, 6) @ (6, 5)", {})
    assert {"add", "tanh", "subtract"} <= kernel.operations.keys()
    assert re.search(r"2\. kernel.*reads .*parameter 'b'", plan.text, re.DOTALL)
    assert "writes output 'loss' (4 bytes)" in str(plan)


def test_the_steps_are_the_launches_of_the_call(cpu_client):
    graph, params = cpu_client.graph(LAYER), {"w": shaped(6, 5), "b": shaped(5)}
    inputs = {"x": shaped(7, 6), "t": shaped(7, 5)}
    plan = graph.explain(params, inputs)
    assert plan.step_count == len(plan.steps) == graph.gradient(params, inputs).stats.launches
    assert "gradient by 'w'" in plan.text


def test_a_call_far_beyond_memory_is_explained_and_nothing_is_held(server, layer):
    graph, params, _ = layer
    before, rows = holdings(server), 2**30
    plan = graph.explain(params, {"x": shaped(rows, 6), "t": shaped(rows, 5)}, backward=False)
    assert plan.temporary_bytes == pytest.approx(rows * 5 * 4, abs=1024)
    assert plan.peak_bytes == plan.temporary_bytes + rows * (6 + 5) * 4 + 4
    assert holdings(server) == before


def test_checkpoints_show_in_the_peak(client):
    graph = client.graph("""
def block(h):
    for i in range(7): h = tanh(h @ w)
    return h
h = x
for i in range(7): h = checkpoint(block)(h) if saves else block(h)
loss = sum(h)""")
    whole, saving = (
        graph.explain({"w": shaped(8, 8)}, {"x": shaped(4096, 8)}, constants={"saves": saves})
        for saves in (False, True)
    )
    assert saving.peak_bytes * 2.5 < whole.peak_bytes
    assert saving.step_count > whole.step_count


def test_the_picture_joins_the_steps(layer):
    graph, params, inputs = layer
    dot = graph.explain(params, inputs).dot
    assert_is_dot(dot)
    assert re.search(r"step1 -> (buffer\d+);.*\1 -> step2;", dot, re.DOTALL)


def test_a_name_stays_text_in_the_picture(cpu_server, cpu_client):
    name = '"];\n&lt;\\N'
    params = cpu_client.parameters({name: np.zeros(2)}, frozen=[name])
    computation = {
        "text": "y = 2 * x",
        "parameters": [{"parameters": params.handle}],
        "inputs": [{"name": "x", "tensor": {"dtype": "DTYPE_FLOAT64", "shape": [2]}}],
    }
    update = {"parameters": params.handle, "name": name, "output": "y"}
    reply = cpu_server.call("Explain", evaluate={"computation": computation, "updates": [update]})
    assert_is_dot(reply["dot"])
    assert "&amp;lt;" in reply["dot"]


def test_a_long_plan_is_cut_to_fit_a_default_client(cpu_server):
    tensor = {"dtype": "DTYPE_FLOAT32", "shape": [4, 4]}
    computation = {
        "text": "h = x\nfor i in range(3000): h = tanh(h @ x)",
        "inputs": [{"name": "x", "tensor": tensor}],
    }
    request = {"computation": computation, "outputs": [{"name": "h"}]}
    reply = cpu_server.call("Explain", evaluate=request)
    assert (int(reply["step_count"]), len(reply["steps"])) == (6000, 2000)
    assert reply["text"].endswith("and 4000 more steps\n")
    assert_is_dot(reply["dot"])


def test_mistakes_are_those_of_the_call(server, layer):
    graph, params, inputs = layer
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "line 1"):
        graph.explain(params, inputs | {"x": shaped(7, 3)})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "nothing to explain"):
        server.call("Explain")
    computation = {"text": "y = x", "inputs": [{"name": "x", "tensor": {"shape": [2]}}]}
    with refused("INVALID_ARGUMENT", "INVALID_TENSOR", "no dtype"):
        server.call("Explain", evaluate={"computation": computation})
