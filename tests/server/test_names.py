"""Objects that live under names."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import Server, refused, wait_until
from tests.server.stubs import contribution, holdings, scalars, total_of, unique


@pytest.fixture
def name(server):
    """A prefix for this test's names, whose objects are released afterwards."""
    prefix = unique()
    yield prefix
    objects = server.call("ListNames", page_size=1000).get("objects", [])
    server.call("Release", handles=[each["handle"] for each in objects if prefix in each["name"]])


def shared(name):
    return {"lifetime": {"name": name, "open_existing": True}}


def test_a_name_is_opened_described_and_freed_by_release(server, name):
    before = holdings(server)
    created = server.call("CreateParameters", tensors=scalars(w=1), lifetime={"name": name})
    opened = server.call("Open", name=name)
    assert opened["handle"] == created["parameters"]
    assert opened["description"] == {"parameters": created["info"], "name": name}
    assert server.call("Describe", handle=opened["handle"]) == opened["description"]
    with refused("ALREADY_EXISTS", "NAME_TAKEN", name):
        server.call("CreateParameters", tensors=scalars(w=1), lifetime={"name": name})

    server.call("Release", handles=[opened["handle"]])
    assert holdings(server) == before
    with refused("NOT_FOUND", "NAME_NOT_FOUND", name):
        server.call("Open", name=name)
    server.call("CreateGraph", text="y = 1", lifetime={"name": name})


def test_a_named_object_does_not_end_when_idle():
    with Server.on("cpu", "--idle-timeout=0.1") as server:
        named = server.call("CreateGraph", text="y = 1", lifetime={"name": "g"})["graph"]
        server.call("CreateGraph", text="y = 1")
        wait_until(lambda: holdings(server)[0] == 1)
        assert server.call("Describe", handle=named)["name"] == "g"


def test_racing_workers_all_get_the_same_objects(server, name):
    def work(seed):
        computation = {"text": "w = normal(())", "seed": seed}
        created = server.call(
            "CreateParameters", initializer={"computation": computation}, **shared(name)
        )
        parameters = created["parameters"]
        total = server.call("CreateAccumulator", parameters=parameters, **shared(name + "/total"))
        server.call("ComputeGradient", **contribution(parameters, total["gradients"]))
        return created, total

    handles_before = holdings(server)[0]
    with ThreadPoolExecutor(16) as pool:
        models, totals = zip(*pool.map(work, range(1, 17)), strict=True)
    for replies, field in [(models, "parameters"), (totals, "gradients")]:
        assert len({reply[field] for reply in replies}) == 1
        assert sum(reply.get("opened", False) for reply in replies) == 15
    assert sum("seed" in reply for reply in models) == 1
    assert total_of(server, totals[0]["gradients"]) == 16
    assert holdings(server)[0] == handles_before + 2


def test_opening_keeps_the_values_and_reports_the_state_that_is_there(server, name):
    first = server.call("CreateParameters", tensors=scalars(w=1), frozen=["w"], **shared(name))
    second = server.call("CreateParameters", tensors=scalars(w=2), **shared(name))
    assert second["info"] == first["info"]
    read = server.call("ReadParameters", parameters=second["parameters"])
    assert read["tensors"][0]["tensor"]["floats"] == [1]


def test_opening_something_else_names_the_difference(server, name):
    p, q = (
        server.call("CreateParameters", tensors=scalars(w=1), **shared(name + key))["parameters"]
        for key in "pq"
    )
    sgd = {"name": "sgd"}
    wanted = {
        "CreateParameters": {"tensors": scalars(w=1)},
        "CreateGraph": {"text": "y = 1"},
        "CreateAccumulator": {"parameters": p},
        "CreateOptimizer": {"parameters": p, "rule": sgd},
    }
    for method, fields in wanted.items():
        assert "opened" not in server.call(method, **fields, **shared(name + method))
        assert server.call(method, **fields, **shared(name + method))["opened"]

    before = holdings(server)
    for method, change, words in [
        ("CreateParameters", {"tensors": scalars(v=1)}, "has 'w' .* where this call has 'v'"),
        ("CreateParameters", {"tensors": scalars(w=1, v=1)}, "has 1 tensors"),
        ("CreateGraph", {"text": "y = 2"}, "another text"),
        ("CreateAccumulator", {"parameters": q}, "other parameters"),
        ("CreateAccumulator", {"max_staleness": 0}, "max_staleness"),
        ("CreateOptimizer", {"parameters": q}, "other parameters"),
        ("CreateOptimizer", {"rule": sgd | {"settings": {"lr": 0.5}}}, "other settings"),
    ]:
        with refused("ALREADY_EXISTS", "NAME_TAKEN", words):
            server.call(method, **(wanted[method] | change), **shared(name + method))
    with refused("ALREADY_EXISTS", "NAME_TAKEN", "of the kind parameters"):
        server.call("CreateGraph", text="y = 1", **shared(name + "p"))
    assert holdings(server) == before


def test_a_named_object_may_depend_only_on_named_ones(server, model, name):
    parameters, _ = model
    for method, fields in [
        ("CreateAccumulator", {"parameters": parameters}),
        ("CreateOptimizer", {"parameters": parameters, "rule": {"name": "sgd"}}),
        ("ComputeGradient", contribution(parameters, into="")),
    ]:
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "its parameters have none"):
            server.call(method, **fields, lifetime={"name": name})


def test_a_call_with_a_name_must_create_just_one_object_or_does_nothing(server, model, name):
    named = {"lifetime": {"name": name}}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "creates 0"):
        server.call("ComputeGradient", **contribution(*model), **named)
    kept = [{"name": "loss", "destination": "DESTINATION_KEEP"}]
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "creates 2"):
        server.call("ComputeGradient", **contribution(model[0], into=""), outputs=kept, **named)
    assert total_of(server, model[1]) is None

    server.call("ComputeGradient", **contribution(*model), outputs=kept, **named)
    assert (
        server.call("Open", name=name)["description"]["parameters"]["tensors"][0]["name"] == "loss"
    )


@pytest.mark.parametrize(
    ("method", "lifetime", "words"),
    [
        ("CreateGraph", {"name": ""}, "from 1 to 256 bytes"),
        ("CreateGraph", {"name": "x" * 257}, "from 1 to 256 bytes"),
        ("CreateGraph", {"open_existing": True}, "needs a name"),
        ("Evaluate", {"name": "x", "open_existing": True}, "works only in"),
    ],
)
def test_a_bad_lifetime_is_refused(cpu_server, method, lifetime, words):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", words):
        cpu_server.call(method, lifetime=lifetime)


def test_pages_list_each_name_once_while_others_go():
    names = sorted(["../λ\n", "$x", *(f"graph {i}" for i in range(103))])
    with Server.on("cpu") as server:
        for name in reversed(names):
            server.call("CreateGraph", text="y = 1", lifetime={"name": name})
        first = server.call("ListNames")
        server.call("Release", handles=[each["handle"] for each in first["objects"][-2:]])
        last = server.call("ListNames", page_size=5, page_token=first["next_page_token"])

        assert len(first["objects"]) == 100
        assert "next_page_token" not in last
        listed = [(each["name"], each["kind"]) for each in first["objects"] + last["objects"]]
        assert listed == [(name, "graph") for name in names]
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "page_token"):
            server.call("ListNames", page_token="?")
