"""Tokens, and what one tenant can learn of another."""

import json
import re

import grpc
import numpy as np
import pytest
from google.protobuf import json_format, message_factory

import gradwire
from gradwire._errors import from_rpc
from tests.access.tenants import TOKENS, works
from tests.harness import BIN, LOOPBACK_FLAGS, PATIENCE_SECONDS, SERVICE, refused, run, wait_until
from tests.importer.models import linear


def call(server, method, token, fields=None):
    """Calls a method of any kind with one request. Returns its status and its replies as text."""
    request = message_factory.GetMessageClass(method.input_type)()
    reply_type = message_factory.GetMessageClass(method.output_type)
    payload = json_format.ParseDict(fields or {}, request).SerializeToString()
    headers = [("authorization", token)] if token else []
    stub = server.channel.stream_stream(f"/{SERVICE.full_name}/{method.name}")
    try:
        replies = list(stub(iter([payload]), timeout=PATIENCE_SECONDS, metadata=headers))
    except grpc.RpcError as failure:
        error = from_rpc(failure, server.address)
        return error.reason, error.message
    return "OK", "".join(str(reply_type.FromString(reply)) for reply in replies)


@pytest.mark.parametrize(
    "header", [None, "Bearer wrong", f"Bearer {TOKENS['red'][:-1]}", TOKENS["red"], "Bearer "]
)
def test_every_method_needs_a_right_token(shared_server, header):
    for method in SERVICE.methods:
        assert call(shared_server, method, header)[0] == "UNAUTHENTICATED", method.name
        assert call(shared_server, method, f"bearer {TOKENS['red']}")[0] != "UNAUTHENTICATED"


def test_an_empty_path_does_not_turn_tokens_off():
    result = run(BIN / "gradwire-server", *LOOPBACK_FLAGS, "--token-file", "")
    assert (result.returncode, "--token-file" in result.stderr) == (2, True)


def requests_naming(parameters, graph, gradients, optimizer, lease, name):
    """For each method, a request with these objects."""
    bound = {"graph": graph, "parameters": [{"parameters": parameters}]}
    backward = {"computation": bound, "targets": [{"parameters": parameters}]}
    owned = {"lifetime": {"lease": lease}}
    expression = {"expression": {"text": "g", "operands": [{"name": "g", "set": gradients}]}}
    step = {"read_parameters": {"parameters": parameters}}
    return {
        "GetServerInfo": None,
        "GrantLease": None,
        "ListNames": {},
        "KeepLeaseAlive": {"lease": lease},
        "RevokeLease": {"lease": lease},
        "Describe": {"handle": parameters},
        "Open": {"name": name},
        "Release": {"handles": [parameters, graph, gradients, optimizer]},
        "Save": {"handle": parameters},
        "CreateParameters": owned,
        "CloneParameters": {"parameters": parameters},
        "ReadParameters": {"parameters": parameters},
        "SetTrainable": {"parameters": parameters},
        "Upload": {"header": owned},
        "Download": {"set": parameters},
        "CreateGraph": {"text": "y = 1", **owned},
        "ImportOnnx": {"header": {"model_size_bytes": 1, "graph_lifetime": {"lease": lease}}},
        "Evaluate": {"computation": bound},
        "ComputeGradient": backward,
        "ComputeJacobian": {"computation": bound},
        "Explain": {"compute_gradient": backward},
        "CheckGradient": {"compute_gradient": backward},
        "CreateAccumulator": {"parameters": parameters},
        "AddGradients": {"into": gradients},
        "ReadGradients": {"gradients": gradients},
        "ClearGradients": {"gradients": gradients},
        "Combine": expression,
        "Measure": expression,
        "Flatten": {"set": gradients},
        "Unflatten": {"parameters": parameters},
        "CreateOptimizer": {"parameters": parameters},
        "StepOptimizer": {"optimizer": optimizer, "gradients": gradients},
        "ReadOptimizerState": {"optimizer": optimizer},
        "WriteOptimizerState": {"optimizer": optimizer},
        "AllReduce": {"gradients": gradients},
        "Broadcast": {"optimizer": optimizer},
        "RunBatch": {"steps": [step]},
        "RunStream": {"step": step},
    }


def test_every_method_takes_anothers_objects_for_ones_that_never_were(shared_server):
    blue = f"Bearer {TOKENS['blue']}"
    with shared_server.connect(token=TOKENS["red"]) as red:
        params, graph = red.parameters({"w": 3.0}, name="model"), red.graph("loss = w * w")
        grads, optimizer = graph.gradient(params).grads, params.optimizer("sgd", lr=0.5)
        granted = call(
            shared_server, SERVICE.methods_by_name["GrantLease"], f"Bearer {TOKENS['red']}"
        )
        lease = re.search(r"lease-\w+", granted[1])[0]
        real = [params.handle, graph.handle, grads.handle, optimizer.handle, lease, "model"]
        fake = [*(re.sub(r"-\w+", "-" + "0" * 32, handle) for handle in real[:-1]), "other"]

        for method in SERVICE.methods:
            fields = requests_naming(*real)[method.name]
            if fields is None:
                continue
            reason, text = call(shared_server, method, blue, fields)
            assert "NOT_FOUND" in reason + text or (reason, text) == ("OK", ""), (method.name, text)
            for known, unknown in zip(real, fake, strict=True):
                text = text.replace(f"'{known}", f"'{unknown}")
            assert call(shared_server, method, blue, requests_naming(*fake)[method.name]) == (
                reason,
                text,
            )

        optimizer.step(grads)
        assert red.open("model").fetch() == {"w": 0}
        renewed = call(
            shared_server,
            SERVICE.methods_by_name["KeepLeaseAlive"],
            f"Bearer {TOKENS['red']}",
            {"lease": lease},
        )
        assert renewed[0] == "OK"


def test_names_request_ids_and_counts_are_each_tenants_own(shared_server):
    with (
        shared_server.connect(token=TOKENS["red"]) as red,
        shared_server.connect(token=TOKENS["blue"]) as blue,
    ):
        for value, client in enumerate((red, blue)):
            assert client.info().handle_count == 0
            client.parameters({"w": float(value)}, name="model", request_id="first")
        assert [client.open("model").fetch()["w"] for client in (red, blue)] == [0, 1]


def test_streams_carry_the_token_too(shared_server):
    with shared_server.connect(token=TOKENS["red"]) as client:
        large = np.arange(2**20, dtype="float64")
        np.testing.assert_array_equal(client.parameters({"w": large}).fetch()["w"], large)
        assert client.import_onnx(linear())[1].names == ("w", "b")
        with client.stream():
            params = client.parameters({"w": 2.0})
        assert client.submit(params.fetch).result() == {"w": 2}


def test_tokens_change_without_a_restart_and_a_bad_file_changes_nothing(shared_server, token_file):
    with shared_server.connect(token=TOKENS["red"]) as red:
        red.parameters({"w": 1.0}, name="model")
        token_file.write_text("red new-token\n")
        wait_until(lambda: works(shared_server, token="new-token"))
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED", "wrong, or has been revoked"):
            red.open("model")
    assert not works(shared_server, token=TOKENS["blue"])

    token_file.write_text("red with three-words\n")
    wait_until(lambda: "line 1: expected a tenant and a token" in shared_server.log())
    with shared_server.connect(token="new-token") as red:
        assert red.open("model").fetch() == {"w": 1}
    assert "three-words" not in shared_server.log()


def test_a_token_file_from_windows_with_comments_works(shared_server, token_file):
    token_file.write_bytes("\ufeff# Teams\r\n\r\n  équipe\tits-token  # Ours\r\n".encode())
    wait_until(lambda: works(shared_server, token="its-token"))
    assert 'gradwire_tenant_memory_used_bytes{tenant="équipe"}' in shared_server.metrics()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "No such file"),
        (b"only-a-token\n", "line 1: expected a tenant and a token, found 1 word"),
        (b"red same\nblue same\n", "line 2: another tenant has the same token"),
        ("red token\n".encode("utf-16"), "UTF-16"),
        ("red t\u00f6ken\n".encode(), "printable ASCII"),
    ],
)
def test_a_bad_token_file_stops_the_start(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "tokens").write_bytes(contents)
    result = run(BIN / "gradwire-server", *LOOPBACK_FLAGS, f"--token-file={tmp_path}/tokens")
    assert result.returncode == 1
    assert message in result.stderr


def test_the_log_is_json_with_request_ids_and_without_secrets(shared_server):
    strange_id = 'a "strange"\nid'
    with shared_server.connect(token=TOKENS["red"]) as red, pytest.raises(gradwire.Error):
        red.graph("private_text = (", request_id=strange_id)
    assert not works(shared_server, token="secret-but-wrong")
    lines = [json.loads(line) for line in shared_server.log().splitlines()]
    refusals = [(e.get("tenant"), e.get("request_id"), e["reason"]) for e in lines if "reason" in e]
    assert refusals == [("red", strange_id, "INVALID_GRAPH"), (None, None, "UNAUTHENTICATED")]
    assert not re.search("secret|private_text", shared_server.log())
