"""What survives a restart."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx import save_model
from safetensors.numpy import load_file

import gradwire
from tests.harness import BIN, LOOPBACK_FLAGS, ROOT, Server, refused, run, wait_until
from tests.importer.models import floats, ints, model_of, node
from tests.state.support import DAMAGED, contents, file_of, flags, serving, until_killed
from tests.state.training import RULES, Job

ONE = {"w": np.ones(2)}


def describe_all(server, client):
    return {name: server.call("Open", name=name)["description"] for name in client.names()}


def test_resumed_training_has_the_bits_of_an_uninterrupted_run(tmp_path, device):
    rules = RULES if device == "cpu" else ["adamw"]  # The simulator compiles slowly.
    with serving(tmp_path, device=device) as (server, client):
        jobs = [Job(client, rule) for rule in rules]
        for job in jobs:
            job.advance(6)
        jobs[0].params.save()
        described = describe_all(server, client)
        for job in jobs:
            job.advance(7)
        expected = [job.digest() for job in jobs]
    with serving(tmp_path, device=device) as (server, client):
        assert describe_all(server, client) == described
        jobs = [Job(client, rule) for rule in rules]
        for job in jobs:
            job.advance(7)
        assert [job.digest() for job in jobs] == expected


def test_any_tensor_under_any_name_comes_back_and_opens_in_safetensors(tmp_path):
    dtypes = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
    values = {dtype: np.arange(3).astype(dtype) for dtype in dtypes} | {
        "bfloat16": np.arange(3).astype(ml_dtypes.bfloat16),
        "empty": np.zeros((0, 3)),
        'a "b"/../é\n': np.array(np.nan),
        "__metadata__": np.array(1),
        "___metadata__": np.array(2),
        "several chunks": np.arange(1_100_001.0),
    }
    name = "../../\0 escape"
    with serving(tmp_path / "state") as (_, client):
        client.parameters(values, name=name).save()
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
    stored = load_file(file_of(tmp_path / "state", name))
    with serving(tmp_path / "state") as (_, client):
        fetched = client.open(name).fetch()
    assert list(fetched) == list(values)
    for key, value in values.items():
        for found in (fetched[key], stored["_" * key.endswith("metadata__") + key]):
            assert (found.dtype, found.shape) == (value.dtype, value.shape)
            assert found.tobytes() == value.tobytes()


def test_identities_survive(tmp_path):
    with serving(tmp_path) as (_, client):
        params = client.parameters(ONE, name="model")
        client.combine("2 * p", p=params, name="double")
        params.clone(name="clone").save()
    with serving(tmp_path) as (_, client):
        params = client.open("model")
        assert (params + client.open("double")).fetch()["w"].tolist() == [3, 3]
        for other in (client.open("clone"), client.parameters(ONE)):
            with refused("INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "identity"):
                params + other


def test_what_depends_on_released_parameters_stays_theirs(tmp_path):
    with serving(tmp_path) as (_, client):
        params = client.parameters(ONE, name="model")
        params.optimizer("sgd", lr=1, name="sgd")
        client.accumulator(params, name="total").add(ONE)
        params.release()
        client.parameters(ONE, name="model").save()
    with serving(tmp_path) as (server, client):
        assert client.names() == ["model", "sgd", "total"]
        assert client.open("sgd").step(client.open("total")).version == 1
        assert client.open("model").version == 0
        assert server.metrics()[DAMAGED] == 0


def test_master_values_do_not_undo_an_assignment(tmp_path):
    with serving(tmp_path) as (_, client):
        params = client.parameters({"w": np.ones(1, "float16")}, name="model")
        params.optimizer("sgd", lr=1, name="sgd").save()
        params.assign(np.array([8], "float32"))
        params.save()
    with serving(tmp_path) as (_, client):
        params = client.open("model")
        client.open("sgd").step(client.gradients(params, {"w": np.ones(1, "float32")}))
        assert params.fetch()["w"].tolist() == [7]


def test_imported_models_come_back_without_a_second_copy_of_their_weights(tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["xw"]), node("Reshape", ["xw", "shape"], ["logits"])]
    weights = {"w": floats(3, 4000), "shape": ints(-1, 2)}
    paths = {"resnet": ROOT / "tests/data/onnx/resnet-dynamo.onnx"}
    for name in ("inline", "external"):
        paths[name] = tmp_path / f"{name}.onnx"
        model = model_of(nodes, {"x": floats(1, 3)}, ["logits"], weights)
        save_model(model, paths[name], save_as_external_data=name == "external", size_threshold=0)
    with np.load(ROOT / "tests/data/onnx/resnet.npz") as arrays:
        inputs = {"x": floats(1, 3), "images": arrays["eval/inputs/images"]}

    def observe(server, client):
        gradients = {}
        for name in paths:
            graph, params = client.open(f"{name}/graph"), client.open(name)
            params.unfreeze()  # It leaves running statistics frozen.
            own = {key: inputs[key] for key in graph.inputs}
            gradients[name] = graph.gradient(params, own).grads.fetch()
        return gradients, describe_all(server, client)

    with serving(tmp_path / "state") as (server, client):
        for name, path in paths.items():
            then = "loss = sum(logits ** 2)"
            client.import_onnx(path, then=then, name=name, graph_name=f"{name}/graph")
        client.save()
        expected = observe(server, client)
    assert file_of(tmp_path / "state", "inline/graph").stat().st_size < 1000
    with serving(tmp_path / "state") as (server, client):
        np.testing.assert_equal(observe(server, client), expected)


def test_only_what_changed_is_written(tmp_path):
    with serving(tmp_path) as (_, client):
        Job(client).params.save()
    before = contents(tmp_path)
    with serving(tmp_path) as (server, client):
        assert server.call("Save") == {"object_count": "4"}
        assert contents(tmp_path) == before
        Job(client).advance()
        written_bytes = int(server.call("Save")["written_bytes"])
    assert written_bytes == file_of(tmp_path, "adamw/sum").stat().st_size
    assert len(contents(tmp_path)) == len(before)


def test_a_released_name_does_not_come_back(tmp_path):
    with serving(tmp_path) as (_, client):
        params = client.parameters(ONE, name="model")
        params.save()
        params.release()
        client.save()
    assert not list(tmp_path.rglob("*.safetensors"))
    with serving(tmp_path) as (_, client):
        assert client.names() == []


def test_sigterm_saves(tmp_path):
    with Server.on("cpu", *flags(tmp_path)) as server, server.connect() as client:
        client.parameters(ONE, name="model")
    with serving(tmp_path) as (_, client):
        assert client.names() == ["model"]


def test_the_interval_saves(tmp_path):
    variables = {"GRADWIRE_STATE_DIR": str(tmp_path), "GRADWIRE_SAVE_INTERVAL": "0.02"}
    server = Server("--device=cpu", *LOOPBACK_FLAGS, **variables)
    with until_killed(server) as client:
        client.parameters(ONE, name="model")
        saves = 'gradwire_saves_total{outcome="ok"}'
        before = server.metrics()[saves]
        wait_until(lambda: server.metrics()[saves] >= before + 2)
        assert server.metrics()["gradwire_last_save_timestamp_seconds"] > 1e9
        assert server.metrics()["gradwire_save_duration_seconds_count"] >= 2
    with serving(tmp_path) as (_, client):
        assert client.names() == ["model"]


def test_a_save_from_before_a_restart_is_not_acknowledged(tmp_path):
    with serving(tmp_path) as (server, client):
        epoch = server.call("GetServerInfo")["clock"]["epoch"]
        params = client.parameters(ONE, name="model")
        params.save()
    with serving(tmp_path) as (server, _):
        with refused("ABORTED", "OUTCOME_UNKNOWN", ""):
            server.call("Save", request_id={"id": "retry", "epoch": epoch})
        with refused("NOT_FOUND", "HANDLE_NOT_FOUND", "restarted"):
            server.call("Save", handle=params.handle)


def test_tenants_are_saved_apart(tmp_path):
    tokens = {"alice": "a" * 32, "Bob.2": "b" * 32}
    (tmp_path / "tokens").write_text("".join(f"{n} {token}\n" for n, token in tokens.items()))
    options = [*flags(tmp_path / "state"), f"--token-file={tmp_path / 'tokens'}"]
    server = Server.on("cpu", *options)
    with until_killed(server, token=tokens["alice"]) as alice:
        alice.parameters(ONE, name="unsaved")
        with server.connect(token=tokens["Bob.2"]) as bob:
            bob.parameters(ONE, name="model").save()
    assert {path.name for path in (tmp_path / "state").iterdir()} == {"lock", "tenant-%42ob%2e2"}
    with Server.on("cpu", *options) as server:
        for tenant, names in (("alice", []), ("Bob.2", ["model"])):
            with server.connect(token=tokens[tenant]) as client:
                assert client.names() == names


def test_a_save_in_a_batch_follows_its_earlier_steps(tmp_path):
    with serving(tmp_path) as (_, client), client.batch():
        client.parameters(ONE, name="model").save()
    assert load_file(file_of(tmp_path, "model"))["w"].tolist() == [1, 1]


def test_the_command_saves(tmp_path):
    with serving(tmp_path) as (server, client):
        client.parameters(ONE, name="model")
        command = [BIN / "gradwire", "save", "--server", server.address]
        assert json.loads(run(*command, "--json").stdout) == {
            "object_count": 1,
            "written_bytes": file_of(tmp_path, "model").stat().st_size,
        }
        assert run(*command).stdout == "Saved 1 object, writing 0 B\n"


def test_a_save_that_would_keep_nothing_is_refused(tmp_path, cpu_client):
    with refused("FAILED_PRECONDITION", "SAVING_OFF", "--state-dir"):
        cpu_client.save()
    with serving(tmp_path) as (_, client), pytest.raises(gradwire.Error, match="has no name"):
        client.parameters(ONE).save()
