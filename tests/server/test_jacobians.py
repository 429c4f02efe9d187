"""Jacobians and Hessians, dense and sparse, against gradients and against the mathematics."""

import json

import numpy as np
import pytest

import gradwire
from tests.harness import ROOT, Server, refused
from tests.server.test_cases import array, arrays

sparse = pytest.importorskip("scipy.sparse")

CASES = {
    case["name"]: case
    for path in sorted((ROOT / "tests" / "data" / "cases").glob("*.json"))
    for case in json.loads(path.read_text())
    if case["check"] == "jacobian"
}
BRUSSELATOR = """
d = roll(u, 1, axis=1) + roll(u, -1, axis=1) + roll(u, 1, axis=2) + roll(u, -1, axis=2) - 4 * u
r = u[0] ** 2 * u[1]
f = 10 * d + stack([1 + r - 4.4 * u[0], 3.4 * u[0] - r])
"""
ROSENBROCK = "loss = sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)"
X = np.array([0.5, -1.5, 2.0, 0.25, 1.0, -0.75])
INDEX = np.array([4, 0, -2, 1])
STEP = "f = x[1:] - x[:-1] ** 2"
STEP_JACOBIAN = (np.eye(6, k=1) - np.diag(2 * X))[:5]


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def assert_matrix(found, expected, rtol=1e-11, atol=1e-13):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(dense(found), expected, rtol, atol)


@pytest.mark.parametrize("form", [False, True, "csc"])
@pytest.mark.parametrize("name", CASES)
def test_case(client, name, form):
    case = CASES[name]
    params, graph = client.parameters(arrays(case["params"])), client.graph(case["graph"])
    found = graph.jacobian(params, arrays(case["inputs"]), output=case["output"], sparse=form)
    kind = {False: np.ndarray, True: sparse.csr_array, "csc": sparse.csc_array}[form]
    assert isinstance(found.jacobian, kind)
    assert_matrix(found.jacobian, array(case["expect"]["jacobian"]), case["rtol"], case["atol"])


@pytest.mark.parametrize(
    "expression",
    [
        "concat([sin(x), sum(x * x)[None]])",
        "x[i] * x[:4]",
        "(x * x[0]).at[i].set(exp(x[2:]))",
        "x.at[i].add(x[:4] ** 3)",
        "x.at[i].max(x[2:] * x[1:5])",
        "softmax(x.reshape(2, 3))",
        "tanh(x.reshape(2, 3) @ x.reshape(3, 2))",
        "(eye(6) - eye(6, k=2)) @ where(x > 0, x**2, x[0])",
        "prod(x.reshape(3, 2), axis=1)",
        "x * x[argmax(x)]",
        "grad(sum(x[1:] ** 3 * x[:-1]), x)",
    ],
)
def test_every_form_agrees_with_gradients(client, cpu_client, expression):
    text = f"f = ravel({expression})\nloss = sum(f**2)\ng = grad(loss, x)"

    def by_gradients(output):
        size = cpu_client.graph(text).evaluate({"x": X, "i": INDEX}, outputs=output).outputs[output]
        return [
            cpu_client.gradient(text, {"x": X}, {"i": INDEX}, output=output, cotangent=row).grads[
                "x"
            ]
            for row in np.eye(len(size))
        ]

    graph, jacobian, hessian = client.graph(text), by_gradients("f"), by_gradients("g")
    for form in (False, True):
        found = graph.jacobian({"x": X}, {"i": INDEX}, output="f", sparse=form)
        assert_matrix(found.jacobian, jacobian)
        assert_matrix(graph.hessian({"x": X}, {"i": INDEX}, sparse=form).hessian, hessian)


def test_the_mode_follows_the_shape_or_the_pattern(client):
    wide = client.graph("f = x[:2] * x[2]").jacobian({"x": X})
    tall = client.graph("f = outer(x, x)").jacobian({"x": X})
    assert (wide.reverse_mode, wide.color_count) == (True, 2)
    assert (tall.reverse_mode, tall.color_count) == (False, 6)
    full_row = client.graph("f = x.at[0].set(sum(x))").jacobian({"x": X}, sparse=True)
    full_column = client.graph("f = x * x[0]").jacobian({"x": X}, sparse=True)
    assert (full_row.reverse_mode, full_row.color_count) == (True, 2)
    assert (full_column.reverse_mode, full_column.color_count) == (False, 2)


def brusselator_jacobian(u):
    size = u.shape[1]
    shift = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)
    ring = shift + shift.T - 2 * sparse.eye_array(size)
    a, b = (2 * u[0] * u[1]).ravel(), (u[0] ** 2).ravel()
    reaction = [[sparse.diags_array(each) for each in row] for row in [(a - 4.4, b), (3.4 - a, -b)]]
    return 10 * sparse.block_diag([sparse.kronsum(ring, ring)] * 2) + sparse.block_array(reaction)


def test_the_brusselator_takes_few_colors_and_as_many_launches_at_any_size(client):
    graph, launches = client.graph(BRUSSELATOR), set()
    for size in (16, 256):
        u = np.random.default_rng(size).normal(size=(2, size, size))
        found = graph.jacobian(client.parameters({"u": u}), wrt="u", sparse=True)
        assert found.jacobian.nnz == 6 * u.size
        assert found.color_count <= 16
        assert abs(found.jacobian - brusselator_jacobian(u)).max() < 1e-12
        launches.add(found.stats.launches)
    assert len(launches) == 1


def test_a_sparse_matrix_needs_no_room_for_a_dense_one_and_a_dense_one_goes_in_chunks():
    with Server.on("cpu", "--memory-limit=64MiB") as server, server.connect() as client:
        graph, u = client.graph(BRUSSELATOR), np.ones((2, 256, 256), np.float32)
        assert graph.jacobian({"u": u}, sparse=True).jacobian.nnz == 6 * u.size
        with refused("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY", "ask for a sparse matrix"):
            graph.jacobian({"u": u})

        rng = np.random.default_rng(1)
        x, a = rng.normal(size=200), rng.normal(size=(200, 200)) / 20
        hidden = client.graph("f = sum(a @ tanh(outer(x, a[0])), axis=1)")
        found = hidden.jacobian({"x": x}, {"a": a})
        assert found.pass_count > 1
        assert_matrix(found.jacobian, a * ((1 - np.tanh(np.outer(x, a[0])) ** 2) @ a[0]), 1e-9)


@pytest.mark.parametrize("form", [False, True])
def test_chunks_give_the_same_matrix(client, form):
    graph = client.graph("f = x * sum(x[:4] ** 2)")
    found = graph.jacobian({"x": X}, sparse=form, chunk_size=2, outputs="f")
    assert found.pass_count == 3
    total = (X[:4] ** 2).sum()
    assert_matrix(found.jacobian, total * np.eye(6) + np.outer(X, [*2 * X[:4], 0, 0]))
    assert_matrix(found.outputs["f"], X * total)


def test_a_hessian_uses_its_symmetry(client):
    x = np.linspace(1, 2, 100_000)
    found = client.graph("loss = x[0] * sum(x**2)").hessian({"x": x}, sparse=True)
    assert (found.color_count, found.hessian.nnz) == (2, 3 * x.size - 2)
    assert (found.hessian != found.hessian.T).nnz == 0
    np.testing.assert_allclose(found.hessian[[0]].toarray()[0], [6, *2 * x[1:]], rtol=1e-12)
    np.testing.assert_allclose(found.hessian.diagonal()[1:], 2, rtol=1e-12)


def test_rosenbrocks_hessian_is_tridiagonal(client):
    from scipy.optimize import rosen_hess

    found = client.graph(ROSENBROCK).hessian({"x": X}, sparse="csc")
    assert found.hessian.nnz == 3 * 6 - 2
    assert_matrix(found.hessian, rosen_hess(X))


def test_columns_follow_wrt_or_else_the_trainable_tensors_of_params(cpu_client):
    params = cpu_client.parameters({"b": [2.0], "unused": [0.0, 0], "s": [3.0]}, frozen=["s"])
    graph = cpu_client.graph("f = net.b * net.s * a * c")
    bound = [{"a": [5.0], "n": [1]}, gradwire.Binding(params, prefix="net")]
    inputs = cpu_client.parameters({"c": [7.0]})
    found = graph.jacobian(bound, inputs)
    assert found.columns == {"a": slice(0, 1), "net.b": slice(1, 2), "net.unused": slice(2, 4)}
    assert_matrix(found.jacobian, [[42, 105, 0, 0]])
    assert_matrix(graph.jacobian(bound, inputs, wrt=["c", "net.s"]).jacobian, [[30, 70]])
    params.unfreeze("s")
    assert_matrix(graph.jacobian(bound, inputs, sparse=True).jacobian, [[42, 105, 0, 0, 70]])


@pytest.mark.parametrize("form", [False, True])
@pytest.mark.parametrize(
    ("expression", "size", "rows"), [("x", 0, 0), ("sum(x)", 0, 1), ("x[:0]", 2, 0), ("1.5", 2, 1)]
)
def test_empty_and_constant_functions(client, form, expression, size, rows):
    found = client.graph(f"f = {expression}").jacobian({"x": X[:size]}, sparse=form)
    assert_matrix(found.jacobian, np.zeros((rows, size)))


@pytest.mark.parametrize(
    ("given", "expression", "result"),
    [("float16", "x * x", "float32"), ("float64", "astype(x * x, float32)", "float64")],
)
def test_values_are_float32_unless_something_is_float64(client, given, expression, result):
    found = client.graph(f"f = {expression}").jacobian({"x": X.astype(given)}, sparse=True)
    assert found.jacobian.dtype == result
    assert_matrix(found.jacobian, np.diag(2 * X))


def test_hooks_play_no_part_in_either_mode(cpu_client):
    graph = cpu_client.graph("def twice(g):\n  return 2 * g\nf = hook(x, twice)[:n] ** 2")
    for rows in (2, 6):
        assert_matrix(
            graph.jacobian({"x": X}, constants={"n": rows}).jacobian, np.diag(2 * X)[:rows]
        )


def test_entries_that_are_zero_stay_and_a_warm_call_compiles_nothing(client):
    graph = client.graph("f = relu(x) * c")
    first = graph.jacobian({"x": X}, {"c": X}, sparse=True)
    first.jacobian.eliminate_zeros()
    second = graph.jacobian({"x": -X}, {"c": 0 * X}, sparse=True)
    assert (second.jacobian.nnz, second.jacobian.count_nonzero()) == (6, 0)
    assert second.stats.compile_seconds == 0


def test_the_pattern_follows_the_contents_of_indices(client):
    graph = client.graph("f = x[i] ** 2")
    for index, is_new in (([0, 1], True), ([5, 5], True), ([0, 1], False)):
        found = graph.jacobian({"x": X}, {"i": index}, sparse=True)
        assert_matrix(found.jacobian, np.diag(2 * X)[index])
        assert (found.stats.compile_seconds > 0) == is_new
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", "index 6"):
        graph.jacobian({"x": X}, {"i": [0, 6]}, sparse=True)


def test_all_passes_and_the_pattern_see_the_same_random_numbers(cpu_client):
    graph = cpu_client.graph("f = x[astype(6 * uniform((9,)), int64)] * normal((9,))")
    found = graph.jacobian({"x": X}, sparse=True, outputs="f")
    assert_matrix(found.jacobian @ X, found.outputs["f"])
    again = graph.jacobian({"x": X}, seed=found.seed, chunk_size=2)
    assert_matrix(found.jacobian, again.jacobian)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_given_pattern_is_used_or_refused(client, form):
    graph, pattern = client.graph(STEP), STEP_JACOBIAN != 0
    pattern[0, 5] = True
    found = graph.jacobian({"x": X}, pattern=pattern, sparse=form)
    assert found.jacobian.nnz == 11
    assert_matrix(found.jacobian, STEP_JACOBIAN)
    for row, column in zip(*STEP_JACOBIAN.nonzero(), strict=True):
        lacking = pattern.copy()
        lacking[row, column] = False
        with refused("INVALID_ARGUMENT", "INVALID_REQUEST", f"(row {row}|column {column}) of"):
            graph.jacobian({"x": X}, pattern=lacking, sparse=form)


def test_a_given_pattern_may_be_tighter_than_the_graph_shows(cpu_client):
    x = np.random.default_rng(2).normal(size=400).astype(np.float32)
    a = (np.eye(400) - np.eye(400, k=3)).astype(np.float32)
    graph = cpu_client.graph("f = a @ (x**3 - x)")
    assert_matrix(
        graph.jacobian({"x": x}, {"a": a}, pattern=a).jacobian, a * (3 * x**2 - 1), 1e-5, 1e-6
    )
    changed = a.copy()
    changed[7, 100] = 0.01
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "the pattern is wrong: row 7"):
        graph.jacobian({"x": x}, {"a": changed}, pattern=a)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("first", ["1e20 * x[:1]", "sqrt(x[:1] - 1)"])
def test_a_huge_row_hides_no_mistake_in_a_pattern(client, dtype, first):
    graph, x = client.graph(f"f = concat([{first}, x[1:] * x[:-1]])"), {"x": np.ones(6, dtype)}
    right = np.eye(6) + np.eye(6, k=-1)
    found = graph.jacobian(x, pattern=right, outputs="f")
    assert_matrix(found.jacobian[1:], right[1:])
    assert list(found.outputs["f"][1:]) == [1] * 5
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "the pattern is wrong: row 1 "):
        graph.jacobian(x, pattern=np.eye(6))


def test_a_row_with_an_infinity_is_checked_in_its_other_colors(client):
    graph, pattern = client.graph("f = sqrt(x) + roll(x, 1)"), np.eye(3) + np.eye(3, k=-1)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "the pattern is wrong"):
        graph.jacobian({"x": [0.0, 1.0, 1.0]}, pattern=pattern, column_colors=[0, 1, 2])


@pytest.mark.parametrize("chunk_size", [None, 5])
def test_rounding_errors_dont_fail_a_right_pattern(client, chunk_size):
    x = {
        "x": np.random.default_rng(3).normal(size=(40, 4)).astype(np.float32)
        + np.float32([14, 0, 0, 0])
    }
    blocks = np.kron(np.eye(40), np.ones((4, 4)))
    saturated, loss = client.graph("f = softmax(x)"), client.graph("f = sum(logsumexp(x, 1))")
    options = {"pattern": blocks, "chunk_size": chunk_size}
    found = saturated.jacobian(x, **options).jacobian
    assert_matrix(found, saturated.jacobian(x).jacobian, 1e-4, 1e-6)
    assert_matrix(loss.hessian(x, **options).hessian, loss.hessian(x).hessian, 1e-4, 1e-6)


def test_given_colors_are_used_or_refused(cpu_client):
    graph = cpu_client.graph(STEP)
    for colors in ({"column_colors": [1, 2, 3] * 2}, {"row_colors": [7, 8, 9, 7, 8]}):
        found = graph.jacobian({"x": X}, **colors)
        assert (found.color_count, found.reverse_mode) == (3, "row_colors" in colors)
        assert_matrix(found.jacobian, STEP_JACOBIAN)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "columns 2 and 3 .* in row 2"):
        graph.jacobian({"x": X}, column_colors=[0, 1, 0, 0, 1, 0])


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_values_can_go_into_a_held_tensor(client, form):
    tensors = {"entries": np.ones(10), "whole": np.ones((5, 6), np.float32)}
    held, graph = client.parameters(tensors, frozen=list(tensors)), client.graph(STEP)
    found = graph.jacobian({"x": X}, sparse=form, into=(held, "entries"))
    graph.jacobian({"x": X}, sparse=form, into=(held, "whole"))
    assert found.jacobian is None
    expected = sparse.csr_array(STEP_JACOBIAN).asformat(form)
    assert_matrix(found.pattern, STEP_JACOBIAN != 0)
    assert_matrix(held.fetch()["entries"], expected.data)
    assert_matrix(held.fetch()["whole"], STEP_JACOBIAN)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "the pattern is wrong"):
        graph.jacobian({"x": 2 * X}, pattern=np.eye(5, 6), into=(held, "whole"))
    assert_matrix(held.fetch()["whole"], STEP_JACOBIAN)


def test_a_known_pattern_is_left_out_of_the_reply(cpu_server):
    def call(index, **fields):
        inputs = [
            {"name": "x", "tensor": {"shape": [2], "doubles": [3, 4]}},
            {"name": "i", "tensor": {"shape": [1], "ints": [index]}},
        ]
        reply = cpu_server.call(
            "ComputeJacobian",
            computation={"text": "f = x[i] ** 2", "inputs": inputs},
            wrt=[{"name": "x"}],
            matrix_format="MATRIX_FORMAT_CSR",
            **fields,
        )
        return reply["pattern_id"], [each["name"] for each in reply["matrix"]["tensors"]]

    first, names = call(0)
    assert names == ["values", "offsets", "indices"]
    assert call(0, known_pattern_id=first) == (first, ["values"])
    assert call(1, known_pattern_id=first)[1] == names


def test_it_can_be_a_step_of_a_batch_and_can_be_repeated(cpu_client):
    with cpu_client.batch():
        params, graph = cpu_client.parameters({"x": X}), cpu_client.graph(STEP)
        found = graph.jacobian(params, sparse=True)
    assert_matrix(found.jacobian, STEP_JACOBIAN)
    for _ in range(2):
        repeated = graph.jacobian(params, sparse="csc", request_id="a repeated Jacobian")
        assert_matrix(repeated.jacobian, STEP_JACOBIAN)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"wrt": "y"}, "binds no tensor"),
        ({"wrt": "i"}, "it is int64"),
        ({"wrt": ["x", "x"]}, "twice"),
        ({"wrt": []}, "nothing to differentiate by"),
        ({"output": "n"}, "not a float tensor"),
        ({"outputs": ["f", "f"]}, "twice"),
        ({"chunk_size": -1}, "negative"),
        ({"sparse": "coo"}, "csr"),
        ({"pattern": np.eye(5)}, "5 by 5, but the matrix is 6 by 6"),
        ({"column_colors": [0, 1]}, "each of the 6 columns"),
        ({"row_colors": X}, "vector of integers"),
        ({"row_colors": INDEX, "sparse": False}, "need a sparse format"),
    ],
)
def test_a_bad_request_says_what_is_wrong(cpu_client, options, words):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", words):
        cpu_client.graph("n = i + 1\nf = x * x").jacobian({"x": X}, {"i": INDEX}, **options)


def test_bad_targets_and_outputs_are_refused(cpu_client):
    held = cpu_client.parameters({"w": np.ones(6), "short": np.ones(5)}, frozen=["short"])
    graph = cpu_client.graph("f = x * x")
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "is trainable"):
        graph.jacobian({"x": X}, sparse=True, into=(held, "w"))
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", r"shape \(6,\) or \(6, 6\)"):
        graph.jacobian({"x": X}, sparse=True, into=(held, "short"))
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "one element"):
        graph.hessian({"x": X})


@pytest.mark.parametrize(
    ("expression", "options", "words"),
    [
        ("x / sum(x)", {"sparse": True}, "10000000000 entries"),
        ("(x * x[0]).at[0].set(sum(x))", {"sparse": True}, "65536 colors"),
        ("x[:5000]", {"chunk_size": 1}, "at least 2"),
    ],
)
def test_limits_are_named(cpu_client, expression, options, words):
    size = 100_000 if "sparse" in options else 5000
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", words):
        cpu_client.graph(f"f = {expression}").jacobian({"x": np.ones(size, "f4")}, **options)
