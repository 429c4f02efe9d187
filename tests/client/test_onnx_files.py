"""How the client sends an ONNX model, and which files it lets the model name."""

import os

import numpy as np
import pytest

from gradwire._model_files import ModelFiles
from gradwire.v1 import onnx_pb2
from tests.harness import assert_tensors, refused

onnx = pytest.importorskip("onnx")

# More than one chunk, and not a whole number of them.
W = np.arange(300_001, dtype=np.float32)
PADDING = b"padding"


def make_model(location=None):
    """y = w * x. With a location, `w` is in that file, after the padding."""
    weight = onnx.numpy_helper.from_array(W, "w")
    if location is not None:
        weight.ClearField("raw_data")
        weight.data_location = onnx.TensorProto.EXTERNAL
        place = {"location": location, "offset": len(PADDING), "length": W.nbytes}
        for key, value in place.items():
            weight.external_data.add(key=key, value=str(value))
    x, y = (onnx.helper.make_tensor_value_info(it, onnx.TensorProto.FLOAT, None) for it in "xy")
    node = onnx.helper.make_node("Mul", ["w", "x"], ["y"])
    graph = onnx.helper.make_graph([node], "scale", [x], [y], [weight])
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])


@pytest.fixture
def folder(tmp_path):
    """It has the data in `w.bin`, and so has its parent."""
    (path := tmp_path / "mon modèle").mkdir()
    for each in (path, tmp_path):
        (each / "w.bin").write_bytes(PADDING + W.tobytes())
    return path


def write_model(folder, location=None):
    (path := folder / "model.onnx").write_bytes(make_model(location).SerializeToString())
    return path


def bad_model(pattern):
    return refused("INVALID_ARGUMENT", "INVALID_MODEL", pattern)


@pytest.mark.parametrize(
    "form", [str, lambda path: path.read_bytes(), lambda path: onnx.load(os.fspath(path))]
)
def test_a_model_is_a_path_or_bytes_or_a_message(cpu_client, folder, form):
    (then := folder / "loss.gw").write_text("loss = sum(y)\r\n", "utf-16")
    graph, params = cpu_client.import_onnx(form(write_model(folder)), then=then)
    assert (graph.inputs, graph.variables, params.names) == (("x",), ("y", "loss"), ("w",))
    assert repr(graph) == "<gradwire.Graph of y, loss from x>"
    assert_tensors(graph.gradient(params, {"x": np.float32(2)}).grads.fetch(), {"w": 0 * W + 2})


def test_a_model_can_be_shared_by_name(cpu_server, cpu_client):
    with cpu_server.connect() as other:
        other.import_onnx(make_model(), frozen="w", name="weights", graph_name="scale")
    graph, params = cpu_client.open("scale"), cpu_client.open("weights")
    assert (graph.inputs, "frozen" in repr(params)) == (("x",), True)
    graph.release()
    params.release()


def test_external_data_comes_from_the_models_folder(cpu_client, folder):
    (folder / "données").mkdir()
    (folder / "w.bin").rename(folder / "données" / "w.bin")
    (link := folder.parent / "link").symlink_to(folder)
    write_model(folder, "données/w.bin")
    assert_tensors(cpu_client.import_onnx(link / "model.onnx")[1].fetch(), {"w": W})


def test_bytes_need_to_be_told_the_folder(cpu_client, folder):
    with bad_model("'w.bin'.*data_folder"):
        cpu_client.import_onnx(make_model("w.bin"))
    _, params = cpu_client.import_onnx(make_model("w.bin"), data_folder=folder)
    assert_tensors(params.fetch(), {"w": W})


def test_links_into_a_cache_of_blobs_are_followed(cpu_client, folder):
    (snapshot := folder.parent / "snapshot").mkdir()
    (snapshot / "model.onnx").symlink_to(write_model(folder, "model.data"))
    (snapshot / "model.data").symlink_to(f"../{folder.name}/w.bin")
    assert_tensors(cpu_client.import_onnx(snapshot / "model.onnx")[1].fetch(), {"w": W})


@pytest.mark.parametrize("location", ["../w.bin", "..\\w.bin", "{outside}/w.bin", "C:w.bin"])
def test_a_path_out_of_the_folder_is_refused(cpu_client, folder, location):
    location = location.format(outside=folder.parent)
    with bad_model("path .*the model's folder"):
        cpu_client.import_onnx(write_model(folder, location))
    # The client doesn't rely on the server for that.
    with bad_model("not a relative path"):
        ModelFiles(b"", folder).external(onnx_pb2.ExternalRange(location=location))


BAD_DATA = {
    "leads out of the model's folder": lambda path: path.symlink_to("../w.bin"),
    "is not a regular file": os.mkfifo,
    "is missing from .*mon modèle": lambda path: None,
    "has 9 bytes, but the model needs 1200011": lambda path: path.write_bytes(bytes(9)),
}


@pytest.mark.parametrize("cause", BAD_DATA)
def test_what_is_wrong_with_a_data_file_is_named(cpu_client, folder, cause):
    before = cpu_client.info().handle_count
    BAD_DATA[cause](folder / "data")
    with bad_model(f"'data' .*{cause}"):
        cpu_client.import_onnx(write_model(folder, "data"))
    assert cpu_client.info().handle_count == before


def test_a_model_that_is_cut_short_is_refused(cpu_client):
    with bad_model("cut short"):
        cpu_client.import_onnx(make_model().SerializeToString()[:-100])


@pytest.mark.parametrize("after_bytes", [W.nbytes // 2, None])
def test_an_interrupted_import_happens_once(proxy, proxied_client, folder, after_bytes):
    before = proxied_client.info().handle_count
    if after_bytes:
        proxy.cut_request(after_bytes)
    else:
        proxy.lose_reply()
    graph, params = proxied_client.import_onnx(write_model(folder, after_bytes and "w.bin"))
    assert proxied_client.info().handle_count == before + 2
    assert_tensors(graph.evaluate(params, {"x": np.float32(1)}).outputs, {"y": W})
