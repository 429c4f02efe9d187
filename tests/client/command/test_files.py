"""The file formats, with NumPy and the safetensors package as the other party."""

import io
import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

# What each type that a file can hold is read as.
READ_AS = {name: name for name in ["bool", "uint8", "int32", "int64"]}
READ_AS |= {name: name for name in ["float16", "float32", "float64"]}
READ_AS |= dict.fromkeys(["int8", "int16", "uint16"], "int32")
READ_AS |= dict.fromkeys(["uint32", "uint64"], "int64")


def samples():
    counts = np.arange(24).reshape(2, 3, 4)
    arrays = {name: (counts * 9 - 100 * (name[0] in "if")).astype(name) for name in READ_AS}
    arrays["uint16"][0, 0, 0] = 2**16 - 1
    arrays["uint32"][0, 0, 0] = 2**32 - 1
    return arrays | {
        "scalar": np.array(2.5, "float32"),
        "empty": np.zeros((2, 0, 3)),
        'layers.0/é "q"\\\n': np.array([np.nan, np.inf, -0.0]),
    }


def assert_same(found, arrays):
    assert found.keys() == arrays.keys()
    for name, array in arrays.items():
        expected = array.astype(READ_AS[array.dtype.name])
        np.testing.assert_array_equal(found[name], expected, name, strict=True)


def stored(gw, *sources):
    """What the server holds after `put`, as the Python client reads it."""
    gw.text("put", "model", *sources)
    with gw.server.connect() as client:
        return client.open("model").fetch()


def npy_bytes(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), **options)
    return file.getvalue()


def npy_with(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def safetensors_with(header, data=bytes(8)):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes


def zip_bytes(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def test_safetensors_in_and_out(gw, safetensors):
    safetensors.save_file(samples(), "in.safetensors", metadata={"format": "pt"})
    assert_same(stored(gw, "in.safetensors"), samples())
    gw.text("get", "model", "--out", "out.safetensors")
    assert_same(safetensors.load_file("out.safetensors"), samples())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_npz_in_and_out(gw, save, byte_order, order):
    arrays = {k: v.astype(v.dtype.newbyteorder(byte_order), order) for k, v in samples().items()}
    save("in.npz", **arrays)
    assert_same(stored(gw, "in.npz"), samples())
    gw.text("get", "model", "--out", "out.npz")
    with np.load("out.npz") as file:
        assert list(file) == list(arrays)
        assert_same(dict(file), samples())


def test_an_archive_with_zip64_records(gw, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    np.savez_compressed("in.npz", **samples())
    assert b"PK\6\6" in Path("in.npz").read_bytes()
    assert_same(stored(gw, "in.npz"), samples())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_in_and_out(gw, version):
    array = np.arange(6, dtype="float32").reshape(2, 3)
    Path("x.npy").write_bytes(npy_bytes(array.astype(">f4", "F"), version=version))
    gw.text("eval", "x", "x.npy", "--out", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), array, strict=True)


def test_the_first_bytes_outrank_the_extension(gw):
    # This header's size begins as a pickle does.
    header = json.dumps({"w": entry()}).ljust(0x0280)
    Path("weights.bin").write_bytes(safetensors_with(header))
    Path("archive.npy").write_bytes(zip_bytes({"v.npy": npy_bytes([1]), "__MACOSX/._v.npy": b""}))
    assert list(stored(gw, "weights.bin", "archive.npy")) == ["w", "v"]


def test_a_set_of_absent_gradients_makes_an_empty_file(gw, safetensors):
    for name in ["g.npz", "g.safetensors"]:
        gw.text("grad", "sum(x)", "x=[1.0]", "w=[1.0]", "--wrt", "w", "--out", name)
    with np.load("g.npz") as file:
        assert list(file) == []
    assert safetensors.load_file("g.safetensors") == {}


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_16_bit_float_and_every_tie_between_two(gw, safetensors, name):
    dtype = getattr(pytest.importorskip("ml_dtypes") if name == "bfloat16" else np, name)
    every = np.arange(2**16, dtype="uint16").view(dtype)
    finite = np.unique(every[np.isfinite(every.astype("float32"))].astype("float64"))
    wide = np.concatenate([finite, (finite[1:] + finite[:-1]) / 2, [np.inf, -np.inf, np.nan]])
    np.save("wide.npy", wide)
    gw.text("put", "model", f"x:{name}=wide.npy")
    expected = wide.astype(dtype).astype("float32")
    for path in ["x.safetensors", "x.npy", "x.json"]:
        gw.text("get", "model", "--out", path)
    saved = safetensors.load_file("x.safetensors")["x"]
    assert saved.dtype == dtype
    np.testing.assert_array_equal(saved.astype("float32"), expected)
    np.testing.assert_array_equal(np.load("x.npy"), expected)
    spelled = json.loads(Path("x.json").read_text())["x"]
    np.testing.assert_array_equal(np.array([float(v) for v in spelled], "float32"), expected)
    gw.text("eval", "float32(x)", "x.safetensors", "--out", "again.npy")
    np.testing.assert_array_equal(np.load("again.npy"), expected)


def test_json_as_python_writes_it_and_back(gw):
    arrays = {
        "a.ints": np.array([[2**63 - 1], [-(2**63)]]),
        "a.floats": np.array([1, 0.1, 5e-324, np.nan, -np.inf]),
        "NaN": np.array([True, False]),
        "whole": np.array(3.0),
        "empty": np.zeros(0),
    }
    lists = {name: array.tolist() for name, array in arrays.items()}
    nested = {"a": {"ints": lists.pop("a.ints"), "floats": lists.pop("a.floats")}} | lists
    Path("in.json").write_text(json.dumps(nested))
    assert_same(stored(gw, "in.json"), arrays)
    gw.text("get", "model", "--out", "out.json")
    gw.text("release", "model")
    assert_same(stored(gw, "out.json"), arrays)


def test_a_dtype_converts_only_the_floats_of_a_file(gw):
    Path("batch.json").write_text('{"x": [0.1], "labels": [1]}')
    expected = {"x": np.array([0.1], "float32"), "labels": np.array([1])}
    assert_same(stored(gw, ":float32=batch.json"), expected)


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("x.npy", npy_bytes([1.0, 2.0])),
        ("x.npz", zip_bytes({"w.npy": npy_bytes([1.0, 2.0])})),
        ("x.safetensors", safetensors_with({"w": entry()})),
    ],
    ids=["npy", "npz", "safetensors"],
)
def test_a_file_that_is_cut_short_anywhere_says_so(gw, name, whole):
    for size in [*range(1, 12), *range(12, len(whole), 17), len(whole) - 1]:
        Path(name).write_bytes(whole[:size])
        assert "cut short" in gw.fails(4, "put", "model", name), size
    assert gw.names() == []


HEADER = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }"
TWICE = '{"w": %s, "w": %s}' % (json.dumps(entry()), json.dumps(entry()))  # noqa: UP031
BAD_FILES = [
    ("npy", b"", "the file is empty"),
    ("npy", b"1,2,3\n", "not a .npy file"),
    ("npy", b"\x93NUMPY\x09\0\0\0", "version 9"),
    ("npy", npy_with(HEADER, bytes(12)), "too long: the shape [2] needs 8 bytes, but there are 12"),
    ("npy", npy_with(HEADER.replace("2,", "-2,")), "expected a size at '-2"),
    ("npy", npy_with(HEADER.replace("2,", f"{2**62}, 4")), "is impossible"),
    ("npy", npy_with(HEADER.replace("False", "os.system('')")), "expected True or False"),
    ("npy", npy_with("{'descr': '<f4'}"), "needs descr, fortran_order and shape"),
    ("npy", npy_bytes(np.array([{}])), "pickled Python objects, which are never loaded"),
    ("npy", npy_bytes(np.zeros(1, "f4,i4")), "structured array"),
    ("npy", npy_bytes([1j]), "the dtype '<c16' is not supported"),
    ("npy", npy_bytes(np.array([2**63], "uint64")), "beyond int64"),
    ("npz", zip_bytes({"w.npy": npy_bytes([7])}).replace(b"\n\7", b"\n\6"), "CRC error"),
    ("npz", zip_bytes({"w.npy": npy_bytes([1])[:-1]}), "'w.npy': the data is cut short"),
    ("npz", zip_bytes({"w.npy": npy_bytes(1), "w": npy_bytes(1)}), "'w' comes twice"),
    ("pt", zip_bytes({"model/data.pkl": pickle.dumps({})}), "as torch.save writes"),
    ("pkl", pickle.dumps({"w": [1.0]}), "it is a pickle"),
    ("safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ("safetensors", b"<!DOCTYPE html>", "not a safetensors file"),
    ("safetensors", safetensors_with("[]"), "expected an object"),
    ("safetensors", safetensors_with('{"w": '), "in the header: JSON parse error"),
    ("safetensors", safetensors_with(TWICE), "'w' comes twice"),
    ("safetensors", safetensors_with({"w": entry()}, bytes(9)), "the file is too long"),
    ("safetensors", safetensors_with({"w": entry(), "v": entry()}), "before it ends at 8"),
    ("safetensors", safetensors_with({"w": entry(data_offsets=[4, 8])}), "starts at 4"),
    ("safetensors", safetensors_with({"w": entry(data_offsets=[8, 0])}), "ascending data_offsets"),
    ("safetensors", safetensors_with({"w": {"dtype": "F32"}}), "'w' needs a dtype, a shape"),
    ("safetensors", safetensors_with({"w": entry(shape=[3])}), "'w': the data is cut short"),
    ("safetensors", safetensors_with({"w": entry(shape=[-2])}), "none negative"),
    ("safetensors", safetensors_with({"w": entry(shape=[[2]])}), "one list of whole numbers"),
    ("safetensors", safetensors_with({"w": entry(dtype="F8_E5M2")}), "'F8_E5M2' is not supported"),
    ("json", b"[1, 2,\n]", "line 2, column 1"),
    ("json", b"[1] [2]", "expected end of input"),
    ("json", b'{"w": [[1, 2], [3]]}', "'w': the item [1] has length 1, where earlier ones have 2"),
    ("json", b"[[1], 2]", "the item [1] is not a list"),
    ("json", b"[[], 2]", "the item [1] is not a list"),
    ("json", b"[1, [2]]", "the item [1] is a list"),
    ("json", b"[[[]], [[[]]]]", "has length 1, where earlier ones have 0"),
    ("json", b"[[1, null]]", "the item [0][1] is null"),
    ("json", b'["1,5"]', "is the string '1,5'"),
    ("json", b"[1, true]", "mixes bools with numbers"),
    ("json", b'[{"w": 1}]', "is an object"),
    ("json", b"[1e999]", "number overflow"),
    ("json", b'{"a": {"b": 1}, "a.b": 2}', "'a.b' comes twice"),
    ("json", b"[" * 100_000, "nested too deeply"),
    ("json", b'{"a":' * 100_000, "nested too deeply"),
]


@pytest.mark.parametrize(
    ("extension", "data", "cause"), BAD_FILES, ids=[f"{bad[0]}: {bad[2]}" for bad in BAD_FILES]
)
def test_a_bad_file_is_named_with_the_cause(gw, extension, data, cause):
    Path(f"x.{extension}").write_bytes(data)
    message = gw.fails(4, "put", "model", f"x.{extension}")
    assert message.startswith(f"'x.{extension}': ")
    assert cause in message
