"""ONNX models, and through them the C++ client's ImportOnnx."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

from gradwire.v1.onnx_pb2 import ImportOnnxRequest, ImportOnnxResponse
from tests.flaky_proxy import FlakyProxy
from tests.harness import ROOT, SERVICE

MODELS = ROOT / "tests" / "data" / "onnx"
LOSS = "cross_entropy(logits, labels)"
WEIGHTS = np.array([1, 2], "float32")


def recorded(group):
    with np.load(MODELS / "resnet.npz") as file:
        return {name.removeprefix(group): file[name] for name in file if name.startswith(group)}


def assert_close(found, expected):
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.fixture
def save_model():
    """Saves y = w * x, with `w` at `location` if there is one."""
    onnx = pytest.importorskip("onnx")
    helper = onnx.helper

    def save(path, location=None, weights=WEIGHTS, operator="Mul", **external):
        w = onnx.numpy_helper.from_array(weights, "w")
        if location is not None:
            w.ClearField("raw_data")
            w.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": location, **external}.items():
                w.external_data.add(key=key, value=str(value))
        x, y = (helper.make_tensor_value_info(name, w.data_type, None) for name in "xy")
        graph = helper.make_graph([helper.make_node(operator, "wx", "y")], "g", [x], [y], [w])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(model.SerializeToString())

    return save


def test_a_model_with_external_data_has_pytorchs_gradients(gw):
    np.savez("batch.npz", **recorded("train/inputs/"))
    call = [MODELS / "resnet-dynamo.onnx", "batch.npz", "training=true", "--then", LOSS]
    result = gw.json("grad", *call)
    assert result["outputs"]["result"] == pytest.approx(recorded("train/outputs/")["loss"], 1e-4)
    assert result["gradients"].keys() == recorded("train/grads/").keys()
    assert_close(result["gradients"], recorded("train/grads/"))


def test_a_stored_model_trains_and_updates_its_statistics(gw):
    np.savez("batch.npz", **recorded("train/inputs/"))
    Path("loss.gw").write_text(f"loss = {LOSS}\n")
    model = MODELS / "resnet-torchscript.onnx"
    gw.text("put", "net", model, "--then", "loss.gw", "--frozen", "blocks.*")
    assert gw.json("describe", "net.graph")["inputs"] == ["images"]
    gw.text("grad", "@net.graph", "@net", "batch.npz", "training=true", "--into", "total")
    total = gw.json("get", "total")["tensors"]
    assert total["blocks.0.conv1.weight"] is None
    assert_close(total, {"fc.weight": recorded("train/grads/")["fc.weight"]})
    assert_close(gw.json("get", "net")["tensors"], recorded("train/buffers/"))


def test_each_command_of_graphs_takes_a_model(gw, save_model):
    save_model("Mes modèles/lr=1.onnx")
    model = "Mes modèles/lr=1.onnx"
    assert gw.json("eval", model, "x=[3,4.5]")["outputs"] == {"y": [3, 9]}
    assert gw.json("eval", model, "x=3")["outputs"] == {"y": [3, 6]}
    assert gw.json("jacobian", model, "x=[3,4]")["matrix"]["values"] == [[3, 0], [0, 4]]
    assert gw.json("grad", model, "x=[3,4]", "--wrt=x", "--then=sum(y)")["gradients"]["x"] == [1, 2]
    assert gw.json("check", model, "x=[3,4]", "--then", "sum(y * y)")["tensors"]["w"]["passed"]
    assert gw.json("explain", model, "x=float32[2]", "--forward")["step_count"] == 1
    assert gw.json("status")["handle_count"] == 0


@pytest.mark.parametrize("location", [None, "data/w.bin"])
def test_weights_of_many_chunks(gw, save_model, location):
    weights = np.arange(1_500_000, dtype="float32")
    save_model("m.onnx", location, weights, offset=5, length=weights.nbytes)
    Path("data").mkdir()
    Path("data/w.bin").write_bytes(b"other" + weights.tobytes() + b"bytes")
    gw.text("put", "net", "m.onnx")
    gw.text("get", "net", "--out", "w.npy")
    np.testing.assert_array_equal(np.load("w.npy"), weights)


def test_a_snapshot_of_links_into_a_folder_of_blobs(gw, save_model):
    save_model("blobs/1a", "w.bin")
    WEIGHTS.tofile("blobs/2b")
    Path("snapshots/main").mkdir(parents=True)
    Path("snapshots/main/m.onnx").symlink_to("../../blobs/1a")
    Path("snapshots/main/w.bin").symlink_to("../../blobs/2b")
    assert gw.json("eval", "snapshots/main/m.onnx", "x=[1,1]")["outputs"] == {"y": [1, 2]}


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("link.bin", "leads out of the model's folder"),
        ("linked/w.bin", "leads out of the model's folder"),
        ("namesake.bin", "leads out of the model's folder"),
        ("pipe", "not a regular file"),
        ("missing.bin", "'missing.bin': No such file"),
        ("short.bin", "cut short: it has 7 bytes, and the model needs 8"),
    ],
)
def test_external_data_must_be_whole_and_the_models_own(gw, save_model, location, cause):
    save_model("model/m.onnx", location)
    for folder in ["private", "model2"]:
        Path(folder).mkdir()
        WEIGHTS.tofile(f"{folder}/w.bin")
    Path("model/link.bin").symlink_to("../private/w.bin")
    Path("model/linked").symlink_to("../private")
    Path("model/namesake.bin").symlink_to("../model2/w.bin")
    Path("model/short.bin").write_bytes(bytes(7))
    os.mkfifo("model/pipe")
    assert cause in gw.fails(4, "put", "net", "model/m.onnx")
    assert gw.names() == []


def test_a_model_that_cannot_be_used_leaves_nothing(gw, save_model):
    assert "'m.onnx': No such file" in gw.fails(4, "put", "net", "m.onnx")
    save_model("m.onnx", operator="Unheard")
    assert "Unheard" in gw.fails(1, "put", "net", "m.onnx")
    Path("m.onnx").write_bytes(Path("m.onnx").read_bytes()[:40])
    assert "cut short" in gw.fails(4, "put", "net", "m.onnx")
    assert gw.names() == []


def test_a_taken_name_refuses_a_large_model_and_stores_neither_part(gw, save_model):
    save_model("m.onnx", weights=np.zeros(5_000_000, "float32"))
    gw.text("put", "net.graph", "w=1")
    assert "'net.graph' is taken" in gw.fails(1, "put", "net", "m.onnx")
    assert gw.names() == ["net.graph"]


@pytest.mark.parametrize("location", ["{folder}/w.bin", "../model/w.bin", "w.bin\0", ""])
def test_the_client_checks_each_path_that_a_server_asks_for_before_sending_any(gw, location):
    """The real server refuses these paths itself, so this one stands in for it."""
    Path("model").mkdir()
    Path("model/m.onnx").write_bytes(b"model")
    Path("model/w.bin").write_bytes(b"data")
    chunks = []

    def import_onnx(requests, context):
        paths = ["w.bin", location.format(folder=Path.cwd() / "model")]
        ranges = [{"location": path, "size_bytes": 4} for path in paths]
        yield ImportOnnxResponse(wanted={"ranges": ranges}).SerializeToString()
        for request in requests:
            chunks.append(ImportOnnxRequest.FromString(request).chunk)

    methods = {
        "GrantLease": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ImportOnnx": grpc.stream_stream_rpc_method_handler(import_onnx),
    }
    with ThreadPoolExecutor() as threads:
        server = grpc.server(
            threads, [grpc.method_handlers_generic_handler(SERVICE.full_name, methods)]
        )
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            message = gw.fails(4, "put", "net", "model/m.onnx", "--server", address)
        finally:
            server.stop(None).wait()
    assert "must be a relative path with no '..'" in message
    assert b"data" not in chunks


def test_an_import_whose_connection_breaks_is_sent_again(gw, save_model):
    weights = np.arange(1_000_000, dtype="float32")
    save_model("m.onnx", "w.bin", weights)
    weights.tofile("w.bin")
    with FlakyProxy(gw.server) as proxy:
        proxy.cut_request(after_bytes=2_000_000)
        gw.text("put", "net", "m.onnx", "--server", proxy.address)
    assert proxy.cuts["request"] == 1
    gw.text("get", "net", "--out", "w.npy")
    np.testing.assert_array_equal(np.load("w.npy"), weights)


def test_a_lost_reply_updates_the_statistics_once(gw):
    np.savez("batch.npz", **recorded("train/inputs/"))
    gw.text("put", "net", MODELS / "resnet-torchscript.onnx", "--then", "sum(logits) + ones(99999)")
    with FlakyProxy(gw.server) as proxy:
        proxy.lose_reply(after_bytes=100_000)
        gw.text("eval", "@net.graph", "@net", "batch.npz", "training=true", "-s", proxy.address)
    assert proxy.cuts["reply"] == 1
    assert_close(gw.json("get", "net")["tensors"], recorded("train/buffers/"))
