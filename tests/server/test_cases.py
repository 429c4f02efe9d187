"""The gradient, JVP and HVP cases of tests/data/cases, through the server."""

import json

import numpy as np
import pytest

import gradwire
from tests.harness import ROOT, assert_tensors

ALL_CASES = [
    case
    for path in sorted((ROOT / "tests" / "data" / "cases").glob("*.json"))
    for case in json.loads(path.read_text())
]
CASES, JVP_CASES, HVP_CASES = (
    {case["name"]: case for case in ALL_CASES if case["check"] == check}
    for check in ("gradient", "jvp", "hvp")
)


def array(tensor):
    if tensor is None:
        return None
    return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])


def arrays(tensors):
    return {name: array(tensor) for name, tensor in tensors.items()}


def by_handle(client, case):
    params = client.parameters(arrays(case["params"]))
    graph = client.graph(case["graph"])
    result = graph.gradient(params, arrays(case["inputs"]), output=case["output"])
    return result.outputs | result.grads.fetch()


def in_one_call(client, case):
    params, inputs = arrays(case["params"]), arrays(case["inputs"])
    result = client.gradient(case["graph"], params, inputs, output=case["output"])
    return result.outputs | result.grads


@pytest.mark.parametrize("compute", [by_handle, in_one_call])
@pytest.mark.parametrize("name", CASES)
def test_case(client, name, compute):
    case = CASES[name]
    if isinstance(case["expect"], str):
        with pytest.raises(gradwire.Error) as caught:
            compute(client, case)
        assert caught.value.code.name == case["expect"]
        return
    expected = {name: array(case["expect"][name]) for name in (case["output"], *case["params"])}
    assert_tensors(compute(client, case), expected, case["rtol"], case["atol"])


@pytest.mark.parametrize("name", JVP_CASES | HVP_CASES)
def test_case_with_a_direction(client, name):
    case = (JVP_CASES | HVP_CASES)[name]
    compute = getattr(client.graph(case["graph"]), case["check"])
    tensors = [arrays(case[part]) for part in ("params", "inputs", "tangents")]
    result = compute(*tensors, output=case["output"])
    found = result.outputs | (
        {"jvp": result.tangent} if name in JVP_CASES else result.grads.fetch()
    )
    expected = {key: array(case["expect"][key]) for key in found}
    assert expected.keys() == case["expect"].keys()
    assert_tensors(found, expected, case["rtol"], case["atol"])
