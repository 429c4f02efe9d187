"""What the Python client does on its own side of the wire."""

import copy
import gc
import pickle
import socket
import sys
import threading
import time

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused, run, unanswered_address, wait_until


@pytest.fixture
def client(cpu_client):
    return cpu_client


@pytest.fixture
def params(client):
    return client.parameters({"w": [1.0, 2.0], "s": 3.0}, frozen="s")


@pytest.fixture
def graph(client):
    return client.graph("loss = sum(w * x * s)")


@pytest.fixture
def grads(graph, params):
    """The gradient by w is [3, 6]."""
    return graph.gradient(params, {"x": [1, 2]}).grads


def test_connecting_where_nothing_listens_names_the_address():
    with unanswered_address() as address, refused("UNAVAILABLE", "", f"server at {address}"):
        gradwire.connect(address)


@pytest.mark.parametrize("options", [{"token": b"secret"}, {"token": 0}, {"tls": "ca.crt"}])
def test_credentials_of_the_wrong_type_are_named(cpu_server, options):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", f"{min(options)} must be a"):
        gradwire.connect(cpu_server.address, **options)


def test_a_deadline_that_passes_is_named():
    late = refused("DEADLINE_EXCEEDED", "", "^the deadline passed")
    with socket.create_server(("127.0.0.1", 0)) as silent, late:
        gradwire.connect(f"127.0.0.1:{silent.getsockname()[1]}", connect_timeout_seconds=0.2)


def test_a_server_that_hangs_up_at_once_may_need_tls():
    def hang_up():
        with listener.accept()[0] as connection:
            connection.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up, daemon=True).start()
        with refused("UNAVAILABLE", "", "may need TLS"):
            gradwire.connect(f"127.0.0.1:{listener.getsockname()[1]}", retry_seconds=0)


def test_a_closed_client_says_so(client, params):
    client.close()
    params.release()
    with refused("FAILED_PRECONDITION", "", "closed"):
        params.fetch()


def test_the_lease_is_renewed_while_the_client_is_idle(cpu_server):
    with cpu_server.connect(lease_seconds=2) as client:
        params = client.parameters({"w": 1.0})
        time.sleep(3)
        assert params.fetch() == {"w": 1}


def test_a_client_that_is_never_closed_lives_as_long_as_its_handles(cpu_server, client):
    before = client.info()
    params = cpu_server.connect(lease_seconds=3600).parameters({"w": 1.0})
    gc.collect()
    assert params.fetch() == {"w": 1}
    del params
    wait_until(lambda: client.info() == before)


def test_leaving_python_revokes_the_lease_quietly(cpu_server, client):
    before = client.info()
    program = "import gradwire; params = gradwire.connect().parameters({'w': 1.0})"
    finished = run(sys.executable, "-c", program, GRADWIRE_SERVER=cpu_server.address)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert client.info() == before


def test_a_loop_leaks_no_handle_and_makes_no_call_to_release(cpu_server, client, graph, params):
    releases = 'gradwire_calls_total{code="OK",method="Release"}'
    handle_count, release_count = client.info().handle_count, cpu_server.metrics()[releases]
    for _ in range(50):
        (2 * graph.gradient(params, {"x": 1}).grads).mean()
    params.fetch()
    assert client.info().handle_count == handle_count
    assert cpu_server.metrics()[releases] == release_count


def test_handles_that_rode_on_a_failed_call_ride_again(client, graph, params):
    handle_count = client.info().handle_count
    client.accumulator(params)
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "x"):
        graph.evaluate(params)
    params.fetch()
    assert client.info().handle_count == handle_count


def test_a_handle_never_gets_a_second_owner(params):
    assert copy.copy(params) is params
    for duplicate in (copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match="lives on the server"):
            duplicate(params)


def test_an_error_survives_pickling(client):
    with pytest.raises(gradwire.Error) as caught:
        client.graph("(")
    assert vars(pickle.loads(pickle.dumps(caught.value))) == vars(caught.value)


MATRIX = np.arange(6.0).reshape(2, 3)
INPUTS = {
    "Fortran order": (np.asfortranarray(MATRIX), "float64"),
    "reversed strides": (MATRIX[::-1, ::2], "float64"),
    "broadcast": (np.broadcast_to(MATRIX, (2, 2, 3)), "float64"),
    "big-endian": (MATRIX.astype(">f4"), "float32"),
    "big-endian int16": (-MATRIX.astype(">i2"), "int32"),
    "uint32": (np.uint32([2**32 - 1]), "int64"),
    "uint64": (np.uint64([2**63 - 1]), "int64"),
    "nested lists": ([[1, 2], [3, 4]], "int64"),
    "empty list": ([], "float64"),
    "float": (0.1, "float64"),
    "bool": (True, "bool"),
    "NumPy scalar": (np.float16(2), "float16"),
    "buffer": (memoryview(b"\x01\x02"), "uint8"),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_an_input_of_any_form_arrives_whole(client, kind):
    value, dtype = INPUTS[kind]
    found = client.parameters({"x": value}).fetch()["x"]
    np.testing.assert_array_equal(found, np.asarray(value).astype(dtype), strict=True)
    assert found.flags.writeable


@pytest.mark.parametrize("value", [1j, "text", None, [[1], [2, 3]], 2**63, 2**80])
def test_what_is_no_tensor_is_named(client, value):
    with refused("INVALID_ARGUMENT", "INVALID_TENSOR", "'bad'"):
        client.parameters({"good": 1.0, "bad": value})


def test_bfloat16_is_that_of_ml_dtypes(client):
    x = np.array([[1.5, -3], [2.0**100, 0]], pytest.importorskip("ml_dtypes").bfloat16).T
    found = client.parameters({"x": x}).fetch()["x"]
    assert (found.dtype, found.tolist()) == (x.dtype, x.tolist())


def test_without_ml_dtypes_bfloat16_widens(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    found = client.graph("y = astype(x, bfloat16)").evaluate({"x": [1.001, -3.0]}).outputs["y"]
    np.testing.assert_array_equal(found, np.float32([1, -3]), strict=True)


@pytest.mark.parametrize(
    ("expression", "factor"),
    [
        ("g + g", 2),
        ("g - 3 * g", -2),
        ("-g", -1),
        ("g * 0.5", 0.5),
        ("g / 4", 0.25),
        ("np.float32(2) * g", 2),
        ("np.int64(2) * g", 2),
        ("np.array(2.0) * g", 2),
        ("sum([g, g, g])", 3),
        ("+g", 1),
        ("abs(-g)", 1),
    ],
)
def test_arithmetic_makes_a_new_set(grads, expression, factor):
    found = eval(expression, {"g": grads, "np": np})
    assert_tensors(found.fetch(), {"w": [3 * factor, 6 * factor], "s": None})
    assert_tensors(grads.fetch("w"), {"w": [3, 6]})


@pytest.mark.parametrize("expression", ["g + 1", "1 - g", "g * g", "g / g", "6 / g", "g ** 2"])
def test_arithmetic_is_by_element(grads, expression):
    expected = eval(expression, {"g": np.array([3.0, 6.0])})
    assert_tensors(eval(expression, {"g": grads}).fetch(), {"w": expected, "s": None})


@pytest.mark.parametrize("expression", ["g + None", "np.ones(2) * g", "g * '2'", "g @ g"])
def test_other_arithmetic_is_a_type_error(grads, expression):
    with pytest.raises(TypeError):
        eval(expression, {"g": grads, "np": np})


def test_in_place_operators_overwrite_the_set(graph, params, grads):
    result = graph.gradient(params, {"x": [1, 2]})
    alias = result.grads
    result.grads *= 10
    result.grads += grads
    result.grads -= 3 * grads
    result.grads /= 2
    assert_tensors(alias.fetch("w"), {"w": [12, 24]})


def test_the_sum_of_one_set_is_a_copy(grads):
    total = sum([grads])
    total *= 2
    assert_tensors(grads.fetch("w"), {"w": [3, 6]})


def test_an_empty_list_of_names_means_none(graph, params, grads):
    assert params.fetch([]) == grads.fetch([]) == {}
    params.freeze([])
    assert_tensors(graph.gradient(params, {"x": 1}).grads.fetch("w"), {"w": [3, 3]})


def test_a_dict_can_stand_for_the_parameters(client, graph):
    handle_count = client.info().handle_count
    grads = graph.gradient({"w": [1.0, 2.0], "s": 3}, {"x": [1, 2]}).grads
    assert_tensors(grads.fetch(), {"w": [3, 6], "s": None})
    assert client.info().handle_count == handle_count + 1


def test_the_one_call_gradient_leaves_nothing_on_the_server(client):
    handle_count = client.info().handle_count
    result = client.gradient("loss = sum(w * x * s)", {"s": 3, "w": [1.0, 2.0]}, {"x": [1, 2]})
    assert_tensors(result.outputs | result.grads, {"loss": 15, "s": None, "w": [3, 6]})
    assert client.info().handle_count == handle_count


MISTAKES = {
    "graph.gradient(params, {'x': 1}, wrt='v')": "'v'.*w, s, x",
    "graph.gradient(params, {'x': 1}, into=[grads, grads])": "into.*1.*2",
    "graph.gradient(params, {'x': 1.0}, wrt='x', weight=2)": "weight.*0.*1",
    "graph.gradient(params, {'x': 1.0}, wrt='x').grads": "input_grads",
    "graph.evaluate(params, np.ones(2))": "ndarray",
    "graph.evaluate(params, {'x': 1}, updates={'x': 'loss'})": "'x'",
    "graph.evaluate(params, constants={'x': 'one'})": "'x'.*str",
    "graph.evaluate(params, seed=2**64)": "seed",
    "client.parameters({'w': 1.0}, seed=0)": "for a graph",
    "params.optimizer('lion')": "lion",
    "params.optimizer('sgd', rate=1)": "rate",
}


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_in_the_arguments_is_named(client, graph, params, grads, call):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", MISTAKES[call]):
        eval(call, {"client": client, "graph": graph, "params": params, "grads": grads, "np": np})


def test_reprs_say_what_the_server_holds(graph, params, grads):
    optimizer = params.optimizer("sgd", lr=0.5)
    optimizer.step(grads)
    assert list(map(repr, (graph, params, grads, optimizer))) == [
        "<gradwire.Graph of loss>",
        "<gradwire.Parameters version 1: w float64[2], s float64[] frozen>",
        "<gradwire.GradientSet weight 1, count 1: w, s absent>",
        "<gradwire.Optimizer sgd, lr 0.5, step 1>",
    ]
    grads.release()
    assert repr(grads) == "<gradwire.GradientSet released>"
