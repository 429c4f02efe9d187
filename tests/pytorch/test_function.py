"""A remote graph inside local autograd."""

import numpy as np
import pytest

from tests.harness import assert_tensors, refused

torch = pytest.importorskip("torch")
Function = pytest.importorskip("gradwire.torch").Function

TEXT = "h = tanh(x @ w); best = argmax(h, axis=1); y = h * s"
W = np.array([[0.5, -1.0], [2.0, 0.25], [-0.75, 1.0]])


@pytest.fixture
def params(cpu_client):
    return cpu_client.parameters({"w": W})


@pytest.fixture
def graph(cpu_client):
    return cpu_client.graph(TEXT)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def test_gradients_agree_with_differences(graph, params):
    function = Function(graph, params, inputs=["x", "s"], outputs=["h", "y"])
    assert repr(function) == "<gradwire.torch.Function (x, s) -> h, y>"
    assert torch.autograd.gradcheck(function, (leaf(2, 3), leaf()))


# The larger one's tensors go in chunks.
@pytest.mark.parametrize("rows", [4, 300_000])
def test_both_sides_get_their_gradients(cpu_client, graph, params, rows):
    total = cpu_client.accumulator(params)
    function = Function(graph, params, outputs=["y", "best", "h"], into=total)
    x, s, w = leaf(rows, 3), leaf(), torch.tensor(W, requires_grad=True)
    y, best, h = function(x=x.sin(), s=s)
    (y.square().mean() + h.mean()).backward()

    local = torch.tanh(x.sin() @ w)
    expected = torch.autograd.grad((local * s).square().mean() + local.mean(), [x, s, w])
    torch.testing.assert_close([x.grad, s.grad, best], [*expected[:2], local.argmax(1)])
    assert_tensors(total.fetch(), {"w": expected[2].numpy()}, rtol=1e-9)
    assert total.weight == 1


def test_the_server_trains_on_a_local_loss_of_plain_data(cpu_client, graph, params):
    total = cpu_client.accumulator(params)
    Function(graph, params, into=total)(x=np.eye(3), s=2.0).sum().backward()
    assert_tensors(total.fetch(), {"w": 2 / np.cosh(W) ** 2})


def test_bfloat16_goes_both_ways(cpu_client):
    x = torch.tensor([1.5, -2], dtype=torch.bfloat16, requires_grad=True)
    y = Function(cpu_client.graph("y = x * x"))(x=x)
    y.sum().backward()
    torch.testing.assert_close([y, x.grad], [x * x, 2 * x])


def test_a_tape_lasts_as_long_as_autograd_needs_it(cpu_client, graph, params):
    def handle_count():
        graph.evaluate(params, {"x": np.eye(3), "s": 1.0})  # It releases what was dropped.
        return cpu_client.info().handle_count

    function, x, idle = Function(graph, params), leaf(2, 3), handle_count()
    with torch.no_grad():
        untracked = function(x=x, s=1.0)
    assert (untracked.requires_grad, handle_count()) == (False, idle)
    loss = function(x=x, s=1.0).sum()
    loss.backward(retain_graph=True)
    assert handle_count() == idle + 1
    loss.backward()
    assert handle_count() == idle


def test_mistakes_are_named(graph, params):
    function, x = Function(graph, params, inputs="x"), leaf(2, 3)
    with pytest.raises(TypeError, match="names for 1 positional"):
        function(x, 1.0)
    with pytest.raises(TypeError, match="'x' is given twice"):
        function(x, x=x)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "create_graph"):
        torch.autograd.grad(function(x, s=1.0).sum(), x, create_graph=True)
