"""PyTorch's tensors as inputs."""

import numpy as np
import pytest

from gradwire._tensors import to_array
from tests.harness import refused

torch = pytest.importorskip("torch")

MATRIX = torch.arange(6.0).reshape(2, 3)
INPUTS = {
    "parameter": torch.nn.Parameter(MATRIX),
    "in a graph": torch.nn.Parameter(MATRIX) * 2,
    "strided": MATRIX.T[::2],
    "expanded": MATRIX.expand(2, 2, 3),
    "strided bfloat16": MATRIX.bfloat16().requires_grad_().T,
    "bfloat16 scalar": torch.tensor(1.5, dtype=torch.bfloat16),
    "lazily negated": (MATRIX * 1j).conj().imag,
    "sparse": MATRIX.to_sparse(),
    "bool": MATRIX > 2,
    "empty": torch.zeros(0, 3, dtype=torch.int64),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_a_tensor_arrives_whole(cpu_client, kind):
    tensor = INPUTS[kind]
    found = cpu_client.parameters({"x": tensor}).fetch()["x"]
    assert (f"torch.{found.dtype}", found.shape) == (str(tensor.dtype), tensor.shape)
    assert found.tolist() == tensor.to_dense().tolist()


@pytest.mark.parametrize("kind", ["parameter", "strided", "strided bfloat16"])
def test_a_tensor_is_read_in_place(kind):
    array = to_array("x", INPUTS[kind])
    assert isinstance(array, np.ndarray)
    assert array.ctypes.data == INPUTS[kind].data_ptr()


@pytest.mark.parametrize("tensor", [MATRIX * 1j, MATRIX.to("meta"), MATRIX.to(torch.float8_e5m2)])
def test_a_tensor_that_cannot_go_is_named(cpu_client, tensor):
    with refused("INVALID_ARGUMENT", "INVALID_TENSOR", "'bad'"):
        cpu_client.parameters({"bad": tensor})
