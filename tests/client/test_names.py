"""Objects that clients share by name."""

import pytest

import gradwire
from tests.harness import Server, assert_tensors, refused


@pytest.fixture
def own_server():
    """Names outlive a test's client."""
    with Server.on("cpu") as running:
        yield running


@pytest.fixture
def client(own_server):
    with own_server.connect() as connected:
        yield connected


def create_all(client, **options):
    params = client.parameters({"w": 1.0}, name="model", **options)
    return [
        params,
        client.graph("loss = 3 * w", name="graph", **options),
        client.accumulator(params, name="total", **options),
        params.optimizer("sgd", lr=1, name="optimizer", **options),
    ]


def test_named_objects_outlive_their_handles_and_their_client(own_server, client):
    with own_server.connect() as other:
        create_all(other)
        other.graph("y = 1")  # It would release them if they were the client's own.
    assert client.names() == ["graph", "model", "optimizer", "total"]
    graph, params, optimizer, total = map(client.open, client.names())
    graph.gradient(params, into=total)
    optimizer.step(total)
    assert_tensors(client.open("model").fetch(), {"w": -2})
    assert repr(params) == "<gradwire.Parameters 'model' version 1: w float64[]>"


def test_exist_ok_opens_what_is_there(client):
    first, second = create_all(client, exist_ok=True), create_all(client, exist_ok=True)
    assert [each.handle for each in first] == [each.handle for each in second]
    with pytest.raises(gradwire.NameTakenError):
        create_all(client)


def test_results_can_be_named(client):
    params, graph, _, optimizer = create_all(client)
    params.clone(name="clone")
    client.combine("2 * g", g=graph.gradient(params).grads, name="double")
    client.gradients(params, {"w": 5.0}, name="uploaded")
    optimizer.state(name="state")
    found = [client.open(name).fetch() for name in ("clone", "double", "uploaded", "state")]
    assert found == [{"w": 1}, {"w": 6}, {"w": 5}, {"w.step": 0}]


def test_releasing_frees_the_name(client):
    client.graph("y = 1", name="graph").release()
    with pytest.raises(gradwire.NameNotFoundError):
        client.open("graph")


def test_names_are_listed_past_one_page(client, monkeypatch):
    monkeypatch.setattr("gradwire._client._NAMES_PER_PAGE", 3)
    create_all(client)
    assert client.names() == ["graph", "model", "optimizer", "total"]


@pytest.mark.parametrize("options", [{"name": ""}, {"exist_ok": True}])
def test_a_missing_name_is_refused(client, options):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "name"):
        client.graph("y = 1", **options)
