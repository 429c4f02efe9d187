"""RunBatch and RunStream. Batches whose clients go away are in steps_test.cc."""

from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from gradwire.v1 import batch_pb2
from tests.harness import Server, refused, wait_until
from tests.server.stubs import (
    Outbox,
    contribution,
    holdings,
    run_stream,
    scalars,
    stream_request,
    stub,
    total_of,
    unique,
    upload,
)

MISSING = {"describe": {"handle": "graph-0"}}


def add(model, weight=1, **fields):
    return {"compute_gradient": contribution(*model, weight) | fields}


def values_of(reply):
    return [entry["tensor"]["floats"] for entry in reply["tensors"]]


def test_later_steps_use_earlier_results_and_the_batch_leaks_nothing(server):
    keep = {"destination": "DESTINATION_KEEP"}
    gradient = {
        "computation": {
            "graph": "$graph",
            "parameters": [{"parameters": "$a"}, {"parameters": "$b"}],
            "inputs": scalars(x=5),
        },
        "targets": [{"parameters": "$a", "into": "$total"}, {"parameters": "$b"}],
        "input_gradients": [{"name": "x"} | keep],
        "outputs": [{"name": "loss"} | keep],
    }
    steps = [
        {"label": "a", "create_parameters": {"tensors": scalars(a=2)}},
        {"label": "b", "create_parameters": {"tensors": scalars(b=3)}},
        {"label": "graph", "create_graph": {"text": "loss = a * b * x"}},
        {"label": "total", "create_accumulator": {"parameters": "$a"}},
        {"label": "g", "compute_gradient": gradient},
        {"read_gradients": {"gradients": "$g"}},
        {"read_gradients": {"gradients": "$g.1", "release": ["$g.1"]}},
        {"read_parameters": {"parameters": "$g.outputs"}},
        {"read_parameters": {"parameters": "$g.inputs"}},
        {"release": {"handles": ["$g.outputs", "$g.inputs"]}},
    ]
    handles_before = holdings(server)[0]
    reply = server.call("RunBatch", steps=steps, release=["$a", "$b", "$graph", "$total"])

    assert "failure" not in reply
    results = [next(iter(result.values())) for result in reply["results"]]
    assert results[4]["results"][0]["gradients"] == results[3]["gradients"]
    assert [values_of(read) for read in results[5:9]] == [[[15]], [[10]], [[30]], [[6]]]
    assert holdings(server)[0] == handles_before


def test_text_that_looks_like_a_reference_stays_text(cpu_server):
    steps = [
        {"label": "p", "create_parameters": {"tensors": scalars(**{"$p": 1})}},
        {"read_parameters": {"parameters": "$p", "names": ["$p"], "release": ["$p"]}},
    ]
    read = cpu_server.call("RunBatch", steps=steps)["results"][1]["read_parameters"]
    assert read["tensors"][0]["name"] == "$p"


def test_a_batch_stops_at_the_first_failure_and_still_releases(server, model):
    handles_before = holdings(server)[0]
    graph = {"create_graph": {"text": "y = 1"}}
    steps = [{"label": "done"} | graph, add(model), MISSING, add(model), {"label": "never"} | graph]
    reply = server.call("RunBatch", steps=steps, release=["$done", "$never"])

    assert len(reply["results"]) == 2
    assert reply["failure"]["code"] == grpc.StatusCode.NOT_FOUND.value[0]
    assert reply["failure"]["info"] == {"reason": "HANDLE_NOT_FOUND", "domain": "gradwire"}
    assert "graph-0" in reply["failure"]["message"]
    assert total_of(server, model[1]) == 1
    assert holdings(server)[0] == handles_before


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({}, "no call"),
        ({"label": "a.b"} | MISSING, "letters, digits and underscores"),
        ({"describe": {"handle": "$other"}}, "no earlier step has that label"),
        ({"describe": {"handle": "$first"}}, "gave no such handle"),
        ({"describe": {"handle": "$first.0"}}, "gave no such handle"),
        ({"describe": {"handle": "$first."}}, "gave no such handle"),
    ],
)
def test_a_bad_step_is_named(cpu_server, step, words):
    first = {"label": "first", "evaluate": {"computation": {"text": "y = 1"}}}
    reply = cpu_server.call("RunBatch", steps=[first, step])
    assert len(reply["results"]) == 1
    assert reply["failure"]["info"]["reason"] == "INVALID_REQUEST"
    assert words in reply["failure"]["message"]


@pytest.mark.parametrize(
    "call",
    list(batch_pb2.Step.DESCRIPTOR.oneofs_by_name["call"].fields),
    ids=lambda field: field.name,
)
def test_every_kind_of_step_reaches_its_handler(cpu_server, call):
    steps = [{"label": "made", call.name: {}}]
    reply = cpu_server.call("RunBatch", steps=steps, release=["$made"])
    if "failure" in reply:
        assert reply["failure"]["info"]["reason"] == "INVALID_REQUEST"
    else:
        assert list(reply["results"][0]) == [call.name]


def test_a_batch_with_too_many_steps_does_nothing(server, model):
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", "10000"):
        server.call("RunBatch", steps=[add(model)] + [{}] * 10_000)
    assert total_of(server, model[1]) is None


def test_the_steps_share_the_room_in_the_reply(server, lease):
    data = upload(server, {"x": np.ones(400_000, np.float32)}, lifetime={"lease": lease})
    read = {"parameters": data["parameters"], "format": {"encoding": "ENCODING_BYTES"}}
    reply = server.call("RunBatch", steps=[{"read_parameters": read}] * 3)
    assert len(reply["results"]) == 2
    assert reply["failure"]["info"]["reason"] == "REPLY_TOO_LARGE"


def test_a_step_with_no_room_for_its_description_creates_nothing(server):
    before = holdings(server)
    tensors = scalars(**{f"tensor_{i}": 1 for i in range(200)})
    steps = [{"create_parameters": {"tensors": tensors}}]
    reply = server.call("RunBatch", steps=steps, max_bytes=2000)
    assert reply["failure"]["info"]["reason"] == "REPLY_TOO_LARGE"
    assert holdings(server) == before


def test_a_step_in_place_with_no_room_for_its_reply_changes_nothing(server, lease):
    owned = {"lifetime": {"lease": lease}}
    table = upload(server, {"table": np.zeros((100, 1), np.float32)}, **owned)["parameters"]
    row = {"name": "table", "tensor": {"shape": [1, 1], "floats": [1]}}
    row["rows"] = {"shape": [1], "ints": [3]}
    sparse = server.call("AddGradients", parameters=table, tensors=[row], **owned)["gradients"]
    sgd = server.call("CreateOptimizer", parameters=table, rule={"name": "sgd"}, **owned)
    steps = [{"step_optimizer": {"optimizer": sgd["optimizer"], "gradients": sparse}}]
    reply = server.call("RunBatch", steps=steps, max_bytes=530)
    assert reply["failure"]["info"]["reason"] == "REPLY_TOO_LARGE"
    assert values_of(server.call("ReadParameters", parameters=table)) == [[0] * 100]


def test_a_whole_training_step_is_one_round_trip(server, model):
    parameters, total = model
    halved = {"text": "g / 2", "operands": [{"name": "g", "set": "$sum"}]}
    rule = {"name": "sgd", "settings": {"lr": 1}}
    steps = [
        {"label": "copy", "clone_parameters": {"parameters": parameters}},
        {"label": "sgd", "create_optimizer": {"parameters": parameters, "rule": rule}},
        {"label": "sum"} | add(model, 8),
        {"label": "half", "combine": {"expression": halved, "into": "$sum"}},
        {"step_optimizer": {"optimizer": "$sgd", "gradients": "$half"}},
        {"label": "flat", "flatten": {"set": "$half", "destination": "DESTINATION_KEEP"}},
        {"label": "p", "unflatten": {"parameters": "$copy", "kept": "$flat", "overwrite": True}},
        {"read_parameters": {"parameters": parameters}},
        {"read_parameters": {"parameters": "$p"}},
    ]
    results = server.call("RunBatch", steps=steps, release=["$copy", "$sgd", "$flat"])["results"]
    assert results[3]["combine"]["set"] == total
    assert [values_of(read["read_parameters"]) for read in results[7:]] == [[[-3]], [[4]]]


def test_a_batch_that_is_cancelled_while_it_waits_goes_on_when_repeated(server, model, lease):
    parameters, total = model
    sgd = server.call(
        "CreateOptimizer", parameters=parameters, rule={"name": "sgd"}, lifetime={"lease": lease}
    )
    step = {"optimizer": sgd["optimizer"], "gradients": total, "min_weight": 11}
    request = {"steps": [add(model), {"step_optimizer": step}], "request_id": {"id": unique()}}
    answered = 'gradwire_calls_total{code="OK",method="RunBatch"}'
    count = server.metrics()[answered]
    first = stub(server, "RunBatch").future(ParseDict(request, batch_pb2.RunBatchRequest()))
    wait_until(lambda: total_of(server, total) == 1)
    first.cancel()
    wait_until(lambda: server.metrics()[answered] > count)

    server.call("ComputeGradient", **contribution(*model, 10))
    stepped = server.call("RunBatch", **request)["results"][1]["step_optimizer"]
    assert (stepped["version"], stepped["contributions"]["weight"]) == ("1", 11)


def test_a_repeated_batch_gets_the_first_reply_with_its_failure(server, model):
    request = {"steps": [add(model), add(model, 10), MISSING], "request_id": {"id": unique()}}
    assert server.call("RunBatch", **request) == server.call("RunBatch", **request)
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED", ""):
        server.call("RunBatch", **(request | {"steps": [add(model), add(model, 20), MISSING]}))
    assert total_of(server, model[1]) == 11


def test_a_batch_that_did_nothing_leaves_its_id_free(server, model):
    request_id = {"id": unique()}
    assert "results" not in server.call("RunBatch", steps=[MISSING], request_id=request_id)
    server.call("RunBatch", steps=[add(model)], request_id=request_id)
    assert total_of(server, model[1]) == 1


def test_a_step_with_its_own_batchs_id_is_refused(server, model):
    request_id = {"id": unique()}
    reply = server.call(
        "RunBatch", steps=[add(model, request_id=request_id)], request_id=request_id
    )
    assert reply["failure"]["info"]["reason"] == "REQUEST_ID_REUSED"


def test_a_stream_answers_in_order_until_a_step_fails(server, model):
    steps = [{"label": "g"} | add(model), {"read_gradients": {"gradients": "$g"}}] * 50
    results = run_stream(server, [*steps, MISSING, add(model)])
    reads = [next(results) for _ in steps][1::2]
    assert [values_of(read["read_gradients"]) for read in reads] == [[[n + 1]] for n in range(50)]
    with refused("NOT_FOUND", "HANDLE_NOT_FOUND", "graph-0"):
        next(results)
    assert total_of(server, model[1]) == 50


@pytest.mark.parametrize("padding_bytes", [0, 40_000, 400_000])
def test_a_streamed_step_of_any_size_has_its_references_checked(server, padding_bytes):
    text = "y = 1 #" + "x" * padding_bytes
    step = {"evaluate": {"computation": {"text": text, "parameters": [{"parameters": "$p"}]}}}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "no earlier step has that label"):
        next(run_stream(server, [step]))


def test_steps_with_ids_count_once_on_a_new_stream_in_a_batch_or_alone(server, model):
    steps = [add(model, 10**i, request_id={"id": unique()}) for i in range(4)]
    first = list(run_stream(server, steps[:2]))
    assert list(run_stream(server, steps[:3]))[:2] == first
    assert server.call("RunBatch", steps=steps)["results"][:2] == first
    assert (
        server.call("ComputeGradient", **steps[0]["compute_gradient"])
        == first[0]["compute_gradient"]
    )
    assert total_of(server, model[1]) == 1111


def test_silent_streams_neither_starve_other_calls_nor_keep_the_server_from_stopping():
    step = stream_request({"release": {}})
    with Server.on("cpu") as server, ExitStack() as outboxes:
        streams = []
        for _ in range(100):
            outbox = outboxes.enter_context(Outbox())
            outbox.send(step)
            streams.append(stub(server, "RunStream")(outbox))
            assert next(streams[-1]).result.HasField("release")
        assert holdings(server) == (0, 0)
        server.process.terminate()
        assert server.process.wait() == 0
