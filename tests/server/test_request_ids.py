"""Exactly once. The budgets and the clock are tested in request_log_test.cc."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import descriptor_pb2

from gradwire.v1 import optimizer_pb2
from tests.harness import PATIENCE_SECONDS, SERVICE, Server, refused
from tests.server.stubs import contribution, holdings, scalars, stub, total_of, unique


def issued_now(server):
    clock = server.call("GetServerInfo")["clock"]
    return {"id": unique(), "epoch": clock["epoch"], "issue_time": clock["now"]}


def test_racing_copies_of_a_contribution_count_once(server, model):
    def send(request_id):
        return server.call("ComputeGradient", **contribution(*model), request_id=request_id)

    with ThreadPoolExecutor(8) as pool:
        for _ in range(20):
            first, *others = pool.map(send, [issued_now(server)] * 8)
            assert others == [first] * 7
    assert total_of(server, model[1]) == 20


def test_many_copies_of_a_waiting_step_starve_no_call_and_step_once(server, model, lease):
    parameters, total = model
    sgd = server.call(
        "CreateOptimizer", parameters=parameters, rule={"name": "sgd"}, lifetime={"lease": lease}
    )
    request = optimizer_pb2.StepOptimizerRequest(
        optimizer=sgd["optimizer"], gradients=total, min_weight=5, request_id={"id": unique()}
    )
    copies = [stub(server, "StepOptimizer").future(request) for _ in range(100)]
    for _ in range(5):
        assert not any(copy.done() for copy in copies)
        server.call("ComputeGradient", **contribution(*model))
    assert {copy.result(PATIENCE_SECONDS).version for copy in copies} == {1}


def test_a_repeat_creates_nothing_but_does_its_own_releases(server, lease):
    owned = {"lifetime": {"lease": lease}}
    request = {"tensors": scalars(w=1), "request_id": {"id": unique()}}
    first = server.call("CreateParameters", **request, **owned)
    before = holdings(server)
    graph = server.call("CreateGraph", text="y = 1", **owned)["graph"]
    assert server.call("CreateParameters", **request, release=[graph]) == first
    assert holdings(server) == before


def test_an_id_used_for_other_work_is_refused(server, model):
    request_id = {"id": unique()}
    server.call("ComputeGradient", **contribution(*model), request_id=request_id)
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED", request_id["id"]):
        server.call("ComputeGradient", **contribution(*model, weight=2), request_id=request_id)
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED", "other work"):
        server.call("ClearGradients", gradients=model[1], request_id=request_id)
    assert total_of(server, model[1]) == 1


def test_a_failed_call_leaves_its_id_free(server, model):
    request_id = {"id": unique()}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "weight"):
        server.call("ComputeGradient", **contribution(*model, weight=-1), request_id=request_id)
    server.call("ComputeGradient", **contribution(*model, weight=3), request_id=request_id)
    assert total_of(server, model[1]) == 3


def test_a_retry_from_another_run_or_from_long_ago_never_runs(server, model):
    with Server.on("cpu") as earlier_run:
        foreign = issued_now(earlier_run)
    old = issued_now(server) | {"issue_time": "2001-01-01T00:00:00Z"}
    for request_id, words in [(foreign, "before this server started"), (old, "too old")]:
        with refused("ABORTED", "OUTCOME_UNKNOWN", words):
            server.call("ComputeGradient", **contribution(*model), request_id=request_id)
    assert total_of(server, model[1]) is None


def test_leases_give_the_clock_and_a_repeat_gets_the_present_time(cpu_server):
    request_id = {"id": unique()}
    first, repeat = (cpu_server.call("GrantLease", request_id=request_id) for _ in range(2))
    renewed = cpu_server.call("KeepLeaseAlive", lease=first["lease"])
    assert repeat["lease"] == first["lease"]
    assert len({reply["clock"]["epoch"] for reply in (first, repeat, renewed)}) == 1
    assert len({reply["clock"]["now"] for reply in (first, repeat, renewed)}) == 3
    cpu_server.call("RevokeLease", lease=first["lease"])


def unary_methods(with_request_id):
    return [
        method.name
        for method in SERVICE.methods
        if not method.client_streaming
        and ("request_id" in method.input_type.fields_by_name) == with_request_id
    ]


@pytest.mark.parametrize("method", unary_methods(with_request_id=True))
def test_every_call_that_takes_an_id_looks_at_it_first(cpu_server, method):
    with refused("ABORTED", "OUTCOME_UNKNOWN", ""):
        cpu_server.call(method, request_id={"id": unique(), "epoch": "of another run"})


def test_every_other_call_is_harmless_to_repeat():
    unknown = descriptor_pb2.MethodOptions.IDEMPOTENCY_UNKNOWN
    undeclared = {
        name
        for name in unary_methods(with_request_id=False)
        if SERVICE.methods_by_name[name].GetOptions().idempotency_level == unknown
    }
    assert undeclared == {"Download", "Measure", "ReadGradients", "ReadParameters"}


def test_metrics_count_ids_and_repeats(server, model):
    before = server.metrics()
    request_id = {"id": unique()}
    for _ in range(3):
        server.call("ClearGradients", gradients=model[1], request_id=request_id)
    growth = {name: value - before.get(name, 0) for name, value in server.metrics().items()}
    assert growth['gradwire_repeats_total{outcome="replayed"}'] == 2
    assert growth['gradwire_repeats_total{outcome="unknown"}'] == 0
    assert (
        server.metrics()["gradwire_request_id_bytes"] > server.metrics()["gradwire_request_ids"] > 0
    )
