import re

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused

X = np.array([-1, 0, 2], np.float32)


def failure(call, *arguments, **options):
    with pytest.raises(gradwire.NonFiniteValueError) as caught:
        call(*arguments, check_finite=True, **options)
    return caught.value.message


def blamed(message):
    """Each line that the message blames, with what it says happens there."""
    found = re.findall(r"^line (\d+), column \d+: the (.*) here$", message, re.MULTILINE)
    return [(int(line), words) for line, words in found]


def test_the_message_has_the_result_the_place_and_the_source_line(client):
    graph = client.graph("a = x + 0.5\nb = 2 * sqrt(a)\nloss = sum(b)")
    assert failure(graph.gradient, {"x": X}).splitlines() == [
        "there is a NaN in the output 'loss'",
        "line 2, column 9: the forward pass makes a NaN here",
        "    b = 2 * sqrt(a)",
        "            ^",
    ]


NAN, INFINITY = "forward pass makes a NaN", "forward pass makes an infinity"
TURNS = "forward pass turns it into a NaN"
CASES = {
    "overflow": ("a = exp(100 * x)\nloss = sum(a)", [(1, INFINITY)]),
    "infinity to NaN": ("a = 1 / x\nb = a * x\nloss = sum(b)", [(1, INFINITY), (2, TURNS)]),
    "backward": (
        "a = abs(x)\nb = sqrt(x + 1)\nloss = sum(a + b)",
        [(2, f"backward{INFINITY[7:]}")],
    ),
    "unchosen branch": (
        "a = log(x)\nb = sqrt(1 - x)\nloss = sum(where(x > 0, a + b, 0))",
        [(2, NAN)],
    ),
    "discarded element": ("a = sqrt(x)\nb = a + log(1 - x)\nloss = b[2]", [(2, NAN)]),
    "beside a mask": (
        "m = where(x < 0, -inf, 0)\ns = exp(100 * x) + m\nloss = max(s)",
        [(2, INFINITY)],
    ),
    "through products": (
        "a = log(x)\nb = sqrt(1 - x)\nc = stack([a, b]) @ ones((3, 2))\nloss = sum(c[1])",
        [(2, NAN)],
    ),
    "through gathers": (
        "a = concatenate([log(x),\n  sqrt(1 - x)])\nloss = sum(a[array([5, 2])])",
        [(2, NAN)],
    ),
    "in a function": (
        "def f(h):\n    return log(h)\nloss = sum(checkpoint(f)(x))",
        [(2, NAN)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_line_that_made_it_is_blamed(client, case):
    text, expected = CASES[case]
    assert blamed(failure(client.graph(text).gradient, {"x": X})) == expected


def test_harmless_infinities_pass_and_change_no_result(client):
    graph = client.graph("""
p = softmax(where(x < 0, -inf, x))
loss = sum(p * where(x > 0, log(x), 0))""")
    checked, plain = (graph.gradient({"x": X}, check_finite=flag) for flag in (True, False))
    assert_tensors(checked.outputs, plain.outputs, rtol=1e-6)
    assert_tensors(checked.grads.fetch(), plain.grads.fetch(), rtol=1e-6)


def test_a_tensor_that_was_bad_already_is_named(client):
    graph, bad = client.graph("loss = sum(m.w * x)"), np.float32([1, np.nan, 1])
    good = gradwire.Binding({"w": X}, prefix="m")
    assert "the input 'x' holds a NaN already" in failure(graph.gradient, good, {"x": bad})
    message = failure(graph.gradient, gradwire.Binding({"w": bad}, prefix="m"), {"x": X})
    assert "the parameter 'm.w' holds a NaN already" in message


def test_an_output_that_overflows_its_dtype_says_so(client):
    message = failure(client.graph("y = x * x").evaluate, {"x": np.float16([300])})
    assert "rounding to float16 makes an infinity" in message


def test_a_failed_call_changes_nothing(client):
    params = client.parameters({"w": X + 1, "count": 0.0}, frozen=["count"])
    graph = client.graph("next = count + 1\nloss = sum(sqrt(w))")
    total = client.accumulator(params)
    message = failure(graph.gradient, params, into=total, updates={"count": "next"})
    assert message.startswith("there is an infinity in the gradient by 'w'")
    assert (total.fetch()["w"], params.fetch()["count"]) == (None, 0)


def test_the_seed_is_given(client):
    graph = client.graph("y = log(normal((64,)))")
    seed = re.search(r"with seed (\d+)", failure(graph.evaluate))[1]
    assert np.isnan(graph.evaluate(seed=int(seed)).outputs["y"]).any()


def test_every_kind_of_derivative_has_its_line(client):
    graph = client.graph("a = x * w + 1\nb = sqrt(a)\nloss = sum(b)")
    params, inputs = client.parameters({"w": np.float32(1)}), {"x": X}
    backward = [(2, "backward pass makes an infinity")]
    assert blamed(failure(graph.forward(params, inputs).backward)) == backward
    message = failure(graph.per_example, params, inputs, examples="x")
    assert blamed(message) == backward
    message = failure(graph.jvp, params, inputs, {"w": [1.0, 2.0]}, batched=True)
    assert blamed(message) == [(2, "derivative of the forward pass makes an infinity")]


def test_a_jacobian_refuses_the_flag(cpu_server):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "check_finite"):
        cpu_server.call("ComputeJacobian", computation={"text": "y = 1.0", "check_finite": True})
