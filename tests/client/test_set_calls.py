"""How the client words its calls on sets and optimizers. The mathematics is tested in ../server."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradwire
from tests.harness import assert_tensors, refused


@pytest.fixture
def client(cpu_client):
    return cpu_client


@pytest.fixture
def params(client):
    return client.parameters({"w": [1.0, 2.0], "b": 2.0})


@pytest.fixture
def grads(client, params):
    return client.gradients(params, {"w": [3.0, -4.0]})


def test_a_result_is_a_gradient_set_if_any_operand_is(params, grads):
    assert type(params - grads) is type(grads * params) is gradwire.GradientSet
    doubled = params + params
    assert (type(doubled), doubled.names) == (gradwire.Parameters, ("w", "b"))
    assert_tensors(doubled.fetch(), {"w": [2, 4], "b": 4})


def test_parameters_can_be_updated_by_hand(params, grads):
    alias = params
    params -= 0.5 * grads
    assert (params is alias, params.version) == (True, 1)
    assert_tensors(params.fetch(), {"w": [-0.5, 4], "b": 2})


@pytest.mark.parametrize("expression", ["g + 0.5 * p", "p / 2 + g", "g - (-p + p / 2)"])
def test_a_term_of_parameters_can_join_their_gradients(params, grads, expression):
    params.optimizer("sgd", lr=1).step(eval(expression, {"g": grads, "p": params}))
    assert_tensors(params.fetch(), {"w": [-2.5, 5], "b": 2})


def test_operators_match_by_identity(params, grads):
    for other in (params, grads, 2 * params):
        with refused("INVALID_ARGUMENT", "PARAMETERS_MISMATCH", "identity"):
            other + 2 * params.clone()


def test_an_operand_may_have_a_keywords_name(client, grads):
    found = client.combine(
        "names * text * n", operands={"names": 2}, text=grads, constants={"n": 3}
    )
    assert_tensors(found.fetch("w"), {"w": [18, -24]})


def test_the_forms_of_a_measure(client, params):
    assert (found := client.measure("global_norm(p)", p=params)) == 3 and type(found) is float
    assert client.measure("gram(p, 2 * p)", p=params).tolist() == [[9, 18], [18, 36]]
    assert client.measure("s = total(p)\nt = 2 * s", outputs=["t", "s"], p=params) == {
        "t": 10,
        "s": 5,
    }
    assert client.measure("sum(p)", per_parameter=True, p=params) == {"w": 3, "b": 2}
    found = client.measure("s = sum(p)", outputs="s", per_parameter=True, p=params, names="w")
    assert found == {"s": {"w": 3}}


def test_the_numbers_of_a_set(client, params, grads):
    assert (grads.norm(), params.norm("b"), grads.dot(params)) == (5, 2, -5)
    assert grads.cosine(params.clone(), match="name") == pytest.approx(-1 / 3)
    assert (grads.count_non_finite(), (grads / 0).count_non_finite()) == (0, 2)
    assert client.gram(grads, params).tolist() == [[25, -5], [-5, 9]]
    assert (grads.versions, client.accumulator(params).versions) == ((0, 0), None)


def test_statistics_are_by_parameter(client, grads):
    expected = {"norm": 5, "mean": -0.5, "std": 3.5, "min": -4, "max": 3, "non_finite": 0}
    assert grads.statistics() == {"w": expected}
    empty = client.parameters({"e": np.zeros((0, 2))}).statistics()["e"]
    assert (empty["norm"], math.isnan(empty["max"])) == (0, True)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("g.clip(3.5)", [3, -3.5]),
        ("g.clip(-1, 2)", [2, -1]),
        ("g.clip_norm(1)", [0.6, -0.8]),
        ("client.weighted_mean(g, 4 * g, weights=[2, 1])", [6, -8]),
        ("client.weighted_mean([g, 3 * g])", [6, -8]),
        ("client.median(g, 9 * g, 2 * g)", [6, -8]),
        ("client.trimmed_mean((k * g for k in (0, 1, 2, 9, 99)), trim=2)", [6, -8]),
        ("client.pcgrad(g, g)", [6, -8]),
    ],
)
def test_ready_made_combiners(client, grads, call, expected):
    assert_tensors(eval(call, {"client": client, "g": grads}).fetch(), {"w": expected, "b": None})


def test_a_combiner_can_overwrite(grads):
    assert grads.clip_norm(1, into=grads) is grads
    assert grads.norm() == pytest.approx(1)


def test_the_last_stats_are_each_threads_own(client, grads):
    doubled = 2 * grads
    with ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: client.last_stats).result() is None
        assert other.submit(lambda: grads.norm() and client.last_stats).result().launches > 0
    assert client.last_stats == doubled.stats


def test_sparse_rows_go_in_and_come_out(client):
    table = client.parameters({"t": np.zeros((100, 1))})
    grads = client.gradients(table, {"t": gradwire.SparseRows([7, 2, 7], [[1.0], [2.0], [3.0]])})
    grads.add({"t": gradwire.SparseRows([], np.zeros((0, 1)))})
    found = sum([grads]).fetch(sparse=True)["t"]
    assert (found.rows.tolist(), found.values.tolist()) == ([2, 7], [[2], [4]])
    assert grads.fetch()["t"].shape == (100, 1)
    assert repr(grads) == "<gradwire.GradientSet weight 2, count 2: t in 2 rows>"


def test_a_vector_on_the_device_can_be_assigned(client, params):
    params.assign(client.parameters("v = array([7.0, 8.0])"), "w")
    assert params.flatten().tolist() == [7, 8, 2]


def test_settings_by_group_and_by_step(client, params):
    rule = gradwire.Rule("p = p - name * g * average")
    groups = [{"names": "b", "name": 10}]
    optimizer = params.optimizer(rule, settings={"name": 1}, average=1, groups=groups)
    ones = params.unflatten(np.ones(3))
    optimizer.step(ones)
    optimizer.step(ones, settings={"average": 2}, group_settings={0: {"name": 100}})
    assert params.flatten().tolist() == [-2, -1, -208]
    assert repr(optimizer) == "<gradwire.Optimizer custom, step 2>"


@pytest.mark.parametrize(
    "transform",
    [
        "g / scale",
        "(g /\n scale)  # Unscaled.",
        "σ = scale; g / σ",  # noqa: RUF001
        "\n    h = g / scale\n    ",
        "g /= scale",
    ],
)
def test_clipping_follows_the_transform(params, grads, transform):
    optimizer = params.optimizer("sgd", lr=1)
    step = optimizer.step(grads, transform=transform, numbers={"scale": 2}, clip_norm=1)
    assert step.outputs == {"grad_norm": 2.5}
    assert_tensors(params.fetch("w"), {"w": [0.4, 2.8]})


def test_state_moves_between_optimizers_by_handle_or_by_value(params, grads):
    first = params.optimizer("adam", betas=(0.5, 0.75))
    first.step(grads)
    state = first.state().fetch()
    assert_tensors({"m": state["w.exp_avg"]}, {"m": [1.5, -2]})
    for source in (first.state(), state):
        second = params.optimizer("adam")
        second.load_state(source)
        assert_tensors(second.state().fetch(), state)


def test_errors_that_a_training_loop_handles_have_types(client, params, grads):
    total, optimizer = client.accumulator(params, max_staleness=0), params.optimizer("sgd")
    optimizer.step(grads)
    with pytest.raises(gradwire.StaleGradientError) as caught:
        total.add({"b": 1.0}, version=0)
    assert type(pickle.loads(pickle.dumps(caught.value))) is gradwire.StaleGradientError
    with pytest.raises(gradwire.WeightNotReachedError):
        optimizer.step(total, min_weight=1, max_wait_seconds=0)
    with pytest.raises(gradwire.NonFiniteGradientError):
        optimizer.step(grads / 0, non_finite="refuse")
    assert optimizer.step(grads / 0, non_finite="skip").skipped


MISTAKES = {
    "client.combine('g', g=g, match='id')": "match.*'identity', 'name'",
    "client.combine('g', g=g, names=[])": "names is empty",
    "client.combine('g', g=g, operands={'g': g})": "'g' is given twice",
    "client.combine('g * x', g=g, x=np.ones(2))": "'x'.*ndarray",
    "client.combine('x', x=1)": "at least one operand",
    "client.combine('g', g=g, into='g')": "into.*str",
    "client.median()": "at least one set",
    "client.median(g, 1)": "not int",
    "client.weighted_mean(g, g, weights=[0, 0])": "weights",
    "client.weighted_mean(g, g, weights=[2, -1])": "weights",
    "g.clip(2, 1)": "2 and 1",
    "g.clip_norm(-1)": "at least 0",
    "g.add(g, weight=2)": "weight",
    "g.add([1.0])": "list",
    "g.clear(request_id='')": "request_id",
    "params.optimizer('adam', betas=0.9)": "pair",
    "params.optimizer('sgd', lr='high')": "'lr'.*str",
    "params.optimizer('sgd', groups=[{'lr': 1}])": "names",
    "params.optimizer('sgd').step({'w': 1.0})": "GradientSet.*dict",
    "params.optimizer('sgd').step(g, non_finite='ignore')": "'skip'",
    "params.optimizer('sgd').step(g, numbers={'x': 1})": "transform",
    "params.optimizer('sgd').step(g, max_wait_seconds=-1)": "max_wait_seconds",
    "client.stream(window=0)": "window",
}


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_in_the_arguments_is_named(client, params, grads, call):
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", MISTAKES[call]):
        eval(call, {"client": client, "params": params, "g": grads, "np": np})
