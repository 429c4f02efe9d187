"""Tensors and graphs from files as people have them, and tensors into files."""

import io
import json
import pickle
import sys
import zipfile
from importlib.util import find_spec

import numpy as np
import pytest

import gradwire
from tests.harness import REAL_GPU, assert_tensors, refused

pytestmark = pytest.mark.skipif(
    REAL_GPU and not find_spec("safetensors"), reason="this GPU host lacks safetensors"
)

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
ARRAYS = {
    "layers.0/w é": MATRIX,
    "fortran": np.asfortranarray(MATRIX),
    "strided": MATRIX[::-1, ::2],
    "big-endian": MATRIX.astype(">f8"),
    "file": np.int8([-1, 2]),
    "scalar": np.float16(0.5),
    "empty": np.zeros((0, 3), np.int64),
    "mask": np.array([True, False]),
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "mes modèles").mkdir()
    return path


def unreadable(pattern):
    return refused("INVALID_ARGUMENT", "INVALID_TENSOR", f"can't read .*mes modèles.*{pattern}")


def npy_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def zip_bytes(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def their_load(path):
    if path.suffix == ".safetensors":
        return pytest.importorskip("safetensors.numpy").load_file(path)
    with np.load(path) as archive:
        return dict(archive)


@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
@pytest.mark.parametrize("load", [gradwire.load, their_load])
def test_arrays_of_any_layout_come_back(folder, suffix, load):
    gradwire.save(path := folder / f"model{suffix}", ARRAYS)
    found = load(path)
    assert found.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        assert (found[name].dtype.name, found[name].shape) == (array.dtype.name, array.shape)
        assert found[name].tolist() == array.tolist()
        assert found[name].flags.writeable


@pytest.mark.parametrize("name", ARRAYS)
def test_a_lone_array_takes_the_name_of_its_file(folder, name):
    np.save(folder / "x.npy", ARRAYS[name])
    gradwire.save(folder / "y.npy", found := gradwire.load(folder / "x.npy"))
    assert_tensors(found, {"x": ARRAYS[name]})
    assert found["x"].dtype.isnative
    assert np.load(folder / "y.npy").tolist() == ARRAYS[name].tolist()


def test_the_content_decides_the_format(folder):
    np.savez_compressed(folder / "model.npz", w=MATRIX)
    assert_tensors(gradwire.load((folder / "model.npz").rename(folder / "0a1b")), {"w": MATRIX})


def test_bfloat16_stays_in_safetensors_and_widens_elsewhere(folder, monkeypatch):
    x = np.array([1.5, -(2.0**100)], pytest.importorskip("ml_dtypes").bfloat16)
    gradwire.save(folder / "x.safetensors", {"x": x, "w": MATRIX})
    gradwire.save(folder / "x.npy", x)
    assert gradwire.load(folder / "x.safetensors")["x"].dtype == x.dtype
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    for name in ("x.safetensors", "x.npy"):
        found = gradwire.load(folder / name)["x"]
        np.testing.assert_array_equal(found, x.astype(np.float32), strict=True)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_json_and_graphs_are_read_in_any_encoding(cpu_client, folder, encoding):
    (folder / "w.json").write_bytes('{\r\n"é": [[1, 2.5]],\r\n"n": 2}\r\n'.encode(encoding))
    (folder / "x.json").write_bytes(" [[3,\r\n4]]".encode(encoding))
    (folder / "loss.gw").write_bytes("é2 = é * n\r\nloss = sum(é2 * x)\r\n".encode(encoding))
    params = cpu_client.parameters(folder / "w.json")
    result = cpu_client.graph(folder / "loss.gw").gradient(params, {"x": folder / "x.json"})
    assert result.outputs["loss"] == 26
    assert_tensors(result.grads.fetch(), {"é": [[6, 8]], "n": None})


def test_json_is_read_as_the_command_reads_and_writes_it(folder):
    (path := folder / "w.json").write_text("""{ // A "comment".
        "NaN": ["NaN", "Infinity", "-Infinity", -Infinity, "inf", 1e-2], /* Another. */
        "a": {"b": {"c//d": [True, false]}, "inf" : "-inf"}}""")
    expected = {
        "NaN": np.array([np.nan, np.inf, -np.inf, -np.inf, np.inf, 0.01]),
        "a.b.c//d": np.array([True, False]),
        "a.inf": np.array(-np.inf),
    }
    np.testing.assert_equal(gradwire.load(path), expected)


def test_a_graph_in_a_legacy_encoding_is_refused_with_its_line(cpu_client, folder):
    (path := folder / "loss.gw").write_bytes("y = x\nloss = y # coût\n".encode("cp1252"))
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "loss.gw: line 2 is not UTF-8"):
        cpu_client.graph(path)


def test_training_resumes_from_files(cpu_client, folder):
    graph = cpu_client.graph("loss = sum((w - x) ** 2)")
    gradwire.save(data := folder / "data.npz", {"x": [3.0, -1.0]})
    params = cpu_client.parameters({"w": [0.0, 1.0], "unused": 1.0})
    optimizer = params.optimizer("adam", lr=0.1)
    optimizer.step(grads := graph.gradient(params, data).grads)
    gradwire.save(folder / "grads.npz", grads)
    gradwire.save(folder / "lr=0.1.safetensors", params)
    gradwire.save(folder / "adam.safetensors", optimizer.state())
    assert_tensors(gradwire.load(folder / "grads.npz"), {"w": [-6, 4]})

    resumed = cpu_client.parameters(str(folder / "lr=0.1.safetensors"))
    (again := resumed.optimizer("adam", lr=0.1)).load_state(folder / "adam.safetensors")
    optimizer.step(graph.gradient(params, data).grads)
    again.step(graph.gradient(resumed, data).grads)
    assert_tensors(resumed.fetch("w"), params.fetch("w"), rtol=0)


def test_loading_overwrites_a_set_and_keeps_its_dtypes_flags_and_optimizer(cpu_client, folder):
    first = {"w": np.float32([0, 1]), "a/s": np.float16(1), "n.0": np.int32([1]), "on": False}
    params = cpu_client.parameters(first, frozen="a/s")
    optimizer = params.optimizer("sgd", lr=1)
    saved = {"on": True, "n.0": [7], "a/s": 2, "w": [3.0, 4.0]}
    gradwire.save(path := folder / "saved.npz", saved)
    params.load(str(path))
    for name, found in params.fetch().items():
        expected = np.array(saved[name], np.asarray(first[name]).dtype)
        np.testing.assert_array_equal(found, expected, strict=True)
    assert "a/s float16[] frozen" in repr(params)

    params.load({"w": [5.0, 6.0], "other": 1}, strict=False)
    optimizer.step(cpu_client.graph("loss = sum(w)").gradient(params).grads)
    assert_tensors(params.fetch(["w", "a/s"]), {"w": [4, 5], "a/s": 2})


MISFITS = {
    "no value for n, and the set has no m": {"w": [1.0], "m": 1},
    r"'w' has the shape \[\], but \[1\]": {"w": 1.0, "n": 1},
    "'n' is int32 in the set": {"w": [1.0], "n": 2**40},
    "can't hold these values": {"w": [1.0], "n": 0.5},
    "dict of arrays or a path": [1.0],
}


@pytest.mark.parametrize("cause", MISFITS)
def test_values_that_do_not_fit_a_set_change_nothing(cpu_client, cause):
    params = cpu_client.parameters({"w": [0.0], "n": np.int32(0)})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", cause):
        params.load(MISFITS[cause])
    assert params.version == 0


@pytest.mark.parametrize("suffix", [".safetensors", ".npz", ".npy", ".json"])
def test_every_truncation_is_refused(folder, suffix):
    path = folder / f"w{suffix}"
    if suffix == ".json":
        path.write_text(json.dumps({"w": MATRIX.tolist()}), "utf-16-le")
    else:
        gradwire.save(path, {"w": MATRIX})
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with unreadable("(cut short|empty|doesn't start as|truncated data)"):
            gradwire.load(path)


@pytest.mark.parametrize("suffix", [".safetensors", ".npz", ".npy"])
def test_a_changed_byte_is_refused_or_leaves_arrays(folder, suffix):
    gradwire.save(path := folder / f"w{suffix}", {"w": MATRIX})
    whole, refusals = path.read_bytes(), 0
    for position in range(len(whole)):
        for flip in (0x01, 0x0C, 0xFF):
            damaged = bytearray(whole)
            damaged[position] ^= flip
            path.write_bytes(damaged)
            try:
                assert all(array.nbytes == MATRIX.nbytes for array in gradwire.load(path).values())
            except gradwire.Error as error:
                assert error.message.startswith("can't read")
                refusals += 1
    assert refusals > len(whole)


def tensor(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


NPY = npy_bytes(MATRIX)
BAD_FILES = {
    "takes 24 bytes, but there are 25": NPY + b"\0",
    "takes 8000000000000 bytes": NPY.replace(b"(2, 3), }" + b" " * 12, b"(2, 1000000000000), }"),
    "objects is a pickle": npy_bytes(np.array([{}])),
    "it is a pickle": pickle.dumps({"w": MATRIX}),
    "PyTorch checkpoint is a pickle": zip_bytes({"model/data.pkl": b""}),
    "in 'w.npy', the array is cut short": zip_bytes({"w.npy": NPY[:-1]}),
    "'w' occurs twice": b'{"w": 1, "w": 2}',
    "'a.w' occurs twice": b'{"a.w": 1, "a": {"w": 2}}',
    "inconsistent.*shape": safetensors_bytes({"w": tensor(shape=[2])}, bytes(4)),
    "inconsistent.*offset": safetensors_bytes({"v": tensor(), "w": tensor()}, bytes(4)),
    "'w' has dtype F8_E4M3": safetensors_bytes({"w": tensor("F8_E4M3", [4])}, bytes(4)),
    "not all of one length": b"[[1, 2], [3]]",
    "other than 64-bit numbers": b'[1, "2", null]',
    "nested too deeply": b"[" * 100_000,
    "line 2 column 4": b"[1,\n 2,,]",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_what_is_wrong_with_a_file_is_named(folder, cause):
    (path := folder / "w").write_bytes(BAD_FILES[cause])
    with unreadable(cause):
        gradwire.load(path)


def test_a_file_of_several_arrays_is_not_one_tensor(cpu_client, folder):
    gradwire.save(folder / "two.npz", {"a": 1, "b": 2})
    with refused(
        "INVALID_ARGUMENT", "INVALID_TENSOR", "two.npz should hold one array, but holds 2"
    ):
        cpu_client.parameters({"x": folder / "two.npz"})


def test_a_failed_write_leaves_the_old_file_and_nothing_else(folder):
    gradwire.save(path := folder / "w.npy", MATRIX)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "one array, not 2"):
        gradwire.save(path, {"a": 1, "b": 2})
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "suffix is not one of"):
        gradwire.save(folder / "w.pt", MATRIX)
    with pytest.raises(FileNotFoundError, match="nowhere/w.npy"):
        gradwire.save(folder / "nowhere" / "w.npy", MATRIX)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], NPY)


def test_saving_keeps_a_link_and_the_permissions(folder):
    (plain := folder / "plain").touch()
    gradwire.save(target := folder / "1.safetensors", {"w": 1.0})
    assert target.stat().st_mode == plain.stat().st_mode
    target.chmod(0o640)
    (link := folder / "last.safetensors").symlink_to(target)
    gradwire.save(link, {"w": 2.0})
    assert (gradwire.load(target), target.stat().st_mode & 0o777) == ({"w": 2.0}, 0o640)
