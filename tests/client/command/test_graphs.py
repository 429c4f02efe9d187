"""eval, grad, jacobian, explain and check."""

import json
from pathlib import Path

import numpy as np
import pytest

GRAPH = "# Größe\nσ = w * x\nif True:\n    loss = sum(σ)\n"  # noqa: RUF001


def test_a_bare_expression_of_whole_numbers_has_a_gradient(gw):
    assert gw.text("grad", "sum(w * x)", "w=[1,2]", "x=[3,4]", "--wrt", "w") == (
        "OUTPUT  TYPE     VALUE\n"
        "result  float64  11\n"
        "\n"
        "GRADIENT  TYPE        VALUE\n"
        "w         float64[2]  [3, 4]\n"
    )


@pytest.mark.parametrize(
    ("text", "outputs"),
    [
        ("x == 2", {"result": [False, True]}),
        ("-sum(x)", {"result": -3}),
        ("sum(x, axis=0)  # y = 1", {"result": 3}),
        ("loss = x * 2; sum(loss)", {"result": 6}),
        ("z = 1; y = x\n\n", {"y": [1, 2]}),
        ("sum(\n  x,\n  axis=0)\n", {"result": 3}),
        ("y = 1 + \\\nx", {"y": [2, 3]}),
        ("  y = x\n  y <= 1", {"result": [True, False]}),
        ("\u00a0y = x\n\u00a0y + 1\u200b\n\u200b", {"result": [2, 3]}),
        ("param('x') if 'a=;' else 0", {"result": [1, 2]}),
        ("y = x\n'''A note;\nx'''", {"y": [1, 2]}),
        ("ys = [x]; y = x\nif True: pass; ys.append(x)", {"y": [1, 2]}),
        ("ys = []\nfor i in range(2):\n    y = x + i\n    ys.append(y)", {"y": [2, 3]}),
        ("@checkpoint\ndef f(v):\n    return v * v\nf(x)", {"result": [1, 4]}),
        ("format = x\nformat", {"result": [1, 2]}),
    ],
)
def test_an_expression_at_the_end_is_the_result(gw, text, outputs):
    assert gw.json("eval", text, "x=[1,2]")["outputs"] == outputs


def test_a_file_with_a_variables_name_is_not_taken_for_the_graph(gw):
    Path("x").write_text("x * 10")
    assert gw.json("eval", "x", "x=1")["outputs"] == {"result": 1}
    assert gw.json("eval", "./x", "x=1")["outputs"] == {"result": 10}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_files_as_editors_save_them(gw, encoding, newline):
    folder = Path("Mes modèles lr=0.1")
    folder.mkdir()
    data = json.dumps({"w": [1.0, 2.0], "x": [3, 4], "é😀": 0}, indent=2, ensure_ascii=False)
    for name, text in {"perte à 1.gw": GRAPH + "2 * loss\n", "données.JSON": data}.items():
        (folder / name).write_bytes(("\ufeff" + text.replace("\n", newline)).encode(encoding))
    result = gw.json("grad", folder / "perte à 1.gw", folder / "données.JSON")
    assert (result["outputs"], result["gradients"]) == ({"result": 22}, {"w": [6, 8]})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (GRAPH[:8].encode("cp1252"), r"line 1 has the byte \xf6, which is not UTF-8"),
        (GRAPH.encode("utf-16-le"), "UTF-16 with no byte-order mark"),
        (GRAPH.encode("utf-16")[:-1], "UTF-16 text is damaged or cut short"),
        (b"\xff\xfe\x00\xd8", "UTF-16 text is damaged or cut short"),
    ],
)
def test_text_in_another_encoding_is_named_as_the_cause(gw, data, cause):
    Path("loss.gw").write_bytes(data)
    assert cause in gw.fails(4, "eval", "loss.gw")


def test_a_graph_or_a_tensor_comes_from_standard_input(gw):
    assert gw.pipe(b"x + 1", "eval", "-", "x=1")["outputs"] == {"result": 2}
    np.save("x.npy", [1, 2])
    assert gw.pipe(Path("x.npy").read_bytes(), "eval", "x", "x=-")["outputs"] == {"result": [1, 2]}


def test_single_numbers_are_known_at_compile_time(gw):
    text = "ones(n) * k if training else 0"
    assert gw.json("eval", text, "n=2", "k=0.5", "training=true")["outputs"]["result"] == [0.5, 0.5]


def test_files_and_sets_bind_under_prefixes(gw):
    np.savez("a.npz", w=1.0)
    np.save("stem.npy", 10.0)
    gw.text("put", "model", "w=100.0")
    result = gw.json("grad", "w + 2 * a.w + stem + 0", "a=a.npz", "stem.npy", "@model")
    assert (result["outputs"], result["gradients"]) == ({"result": 112}, {"w": 1})
    assert gw.json("grad", "old.w ** 2", "old=@model")["gradients"] == {"old.w": 200}


def test_wrt_chooses_and_orders_the_gradients(gw):
    gw.text("put", "model", "a.w=1.0", "a.unused=1.0", "b.w=2.0", "a.s=3.0", "--frozen", "a.s")
    call = ["grad", "a.w * b.w * a.s * x", "@model", "--wrt", "x,a.*", "x=5"]
    gradients = gw.json(*call)["gradients"]
    assert list(gradients.items()) == [("x", 6), ("a.w", 30), ("a.unused", None)]
    assert "'a.s' is frozen" in gw.fails(2, *call, "--wrt", "a.s")
    assert "'q*' matches no bound tensor" in gw.fails(2, *call, "--wrt", "q*")


def test_without_wrt_integers_are_left_alone_where_there_are_floats(gw):
    assert gw.json("grad", "sum(w[i])", "w=[1.0,2]", "i=[1,1]")["gradients"] == {"w": [0, 2]}
    assert gw.json("grad", "x ** 2", "x=3")["gradients"] == {"x": 6}
    assert "nothing to differentiate by" in gw.fails(2, "grad", "1.0")


def test_a_cotangent_and_further_outputs(gw):
    text = "y = w * w; top = max(w)"
    result = gw.json("grad", text, "w=[1,2]", "--output", "y,top", "--cotangent", "[10,1]")
    assert list(result["outputs"].items()) == [("y", [1, 4]), ("top", 2)]
    assert result["gradients"] == {"w": [20, 4]}


def test_the_seed_that_is_shown_repeats_a_call(gw):
    first = gw.json("eval", "normal((3,))")
    assert gw.json("eval", "normal((3,))", f"--seed={first['seed']}")["outputs"] == first["outputs"]


def test_check_finite_names_the_line(gw):
    assert "makes an infinity here" in gw.fails(1, "grad", "sqrt(x)", "x=0", "--check-finite")


def test_tensors_beyond_a_message_go_both_ways(gw):
    w = np.random.default_rng(0).normal(size=(1100, 1000)).astype("float32")
    np.save("w.npy", w)
    gw.text("grad", "sum(w * w)", "w.npy", "unused=[1.0]", "--out", "g.npy")
    np.testing.assert_array_equal(np.load("g.npy"), 2 * w)
    gw.text("eval", "w.T", "w.npy", "--out", "w.npy")
    np.testing.assert_array_equal(np.load("w.npy"), w.T)


def test_a_dense_jacobian_and_a_hessian(gw):
    result = gw.json("jacobian", "x * k", "x=[1,2]", "k=3", "--wrt", "k,x")
    assert result["matrix"] == {"values": [[1, 3, 0], [2, 0, 3]]}
    assert result["columns"][1] == {"name": "x", "start": 1, "stop": 3}
    hessian = gw.json("jacobian", "sum(x ** 3)", "x=[1,2]", "--hessian")["matrix"]
    assert hessian == {"values": [[6, 0], [0, 12]]}


def test_a_sparse_jacobian_loads_into_scipy(gw):
    sparse = pytest.importorskip("scipy.sparse")
    call = ["jacobian", "concatenate([zeros(1), u[1:] - u[:-1]])", "u=[1,2,3]", "--sparse"]
    gw.text(*call, "--out", "j.npz")
    with np.load("j.npz") as f:
        matrix = sparse.csr_array((f["values"], f["indices"], f["offsets"]), f["shape"])
    assert matrix.toarray().tolist() == [[0, 0, 0], [-1, 1, 0], [0, -1, 1]]
    assert "ROW  COLUMN  VALUE\n1    0       -1\n1    1       1\n2 " in gw.text(*call)


def test_explain_needs_only_shapes(gw):
    call = ["explain", "sum(tanh(x @ w))", "x=float32[1000000,100000]", "w=float32[100000,10]"]
    plan = gw.json(*call, "--wrt", "w")
    assert (plan["step_count"], len(plan["steps"])) == (3, 3)
    assert plan["peak_bytes"] > 4e11
    assert gw.text(*call, "--forward").startswith("2 steps on cpu")
    assert gw.text(*call, "--dot").startswith("digraph")
    assert "suits only `explain`" in gw.fails(2, "eval", *call[1:])


def test_check_tells_right_from_wrong_by_its_exit_code(gw):
    call = ["check", "sum(sin(w) * hook(v, lambda g: 2 * g))", "w=[1,2]", "v=[3,4]"]
    assert gw.json(*call, "--wrt", "w")["passed"]
    assert gw.json(*call, "--tolerance", "0.6")["passed"]
    finished = gw.run(*call, "--json")
    tensors = json.loads(finished.stdout)["tensors"]
    assert (finished.returncode, tensors["w"]["passed"]) == (6, True)
    assert tensors["v"]["error"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("exit_code", "arguments", "cause"),
    [
        (1, ["eval", "sum(x", "x=1"], "'(' is never closed"),
        (2, ["eval", "x", "x=[1,", "2]"], "'[1,': JSON parse error"),
        (2, ["eval", "x", "x=model"], "not a JSON number or list, a file that exists, or an @"),
        (2, ["eval", "x", "[1]"], "a value has no name"),
        (2, ["eval", "x", "x=1", "x=[1]"], "'x' comes twice"),
        (2, ["eval", "x", "x:uint8=[256]"], "'x': uint8 cannot hold 256"),
        (2, ["eval", "x", "x:int32=[0.5]"], "int32 cannot hold 0.5"),
        (2, ["eval", "x", "x:float16=[65520]"], "float16 cannot hold 65520"),
        (2, ["eval", "x.npy"], "expected a graph or an expression first"),
        (2, ["eval", "x", "--then", "x"], "--then needs a .onnx file"),
        (2, ["eval", "x", "--out", ""], "the value is empty"),
        (2, ["eval", "x", b"\xff=1"], r"'\xff' is not UTF-8"),
        (2, ["grad", "x", "x=1", "--weight", "2"], "--weight requires --into"),
        (2, ["grad", "x", "x=1", "--into", "total"], "`put` them first"),
        (4, ["eval", "missing.gw"], "'missing.gw': No such file"),
        (4, ["eval", "x", "x=missing.npy"], "'missing.npy': No such file"),
        (5, ["eval", "@missing"], "no object has the name or the handle 'missing'"),
    ],
)
def test_mistakes_have_an_exit_code_and_a_cause(gw, exit_code, arguments, cause):
    assert cause in gw.fails(exit_code, *arguments)
