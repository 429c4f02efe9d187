"""Inputs by DLPack and the buffer protocol. PyTorch's tensors are tested in tests/torch."""

import array
import ctypes
import tracemalloc

import numpy as np
import pytest

from tests.harness import refused


class Dlpack:
    """Offers its elements by DLPack alone."""

    def __init__(self, elements):
        self.__dlpack_device__ = elements.__dlpack_device__
        self._elements = elements

    def __dlpack__(self, **options):
        return self._elements.__dlpack__(**options)


class Unexportable(Dlpack):
    def __dlpack__(self, **options):
        raise BufferError("no such dtype")


class AlsoArray(Unexportable):
    def __array__(self, dtype=None, copy=None):
        return self._elements


MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)
INPUTS = {
    "DLPack": (Dlpack(MATRIX), MATRIX),
    "strided DLPack": (Dlpack(MATRIX.T[::2]), MATRIX.T[::2]),
    "DLPack that declines": (AlsoArray(MATRIX), MATRIX),
    "bytes": (b"\x01\xff\x00", np.uint8([1, 255, 0])),
    "array.array": (array.array("f", [1, 2]), np.float32([1, 2])),
    "shaped memoryview": (memoryview(MATRIX.tobytes()).cast("f", (2, 3)), MATRIX),
    "big-endian ctypes": ((ctypes.c_int32.__ctype_be__ * 2)(1, -2), np.int32([1, -2])),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_a_foreign_tensor_arrives_whole(cpu_client, kind):
    value, expected = INPUTS[kind]
    found = cpu_client.graph("y = x").evaluate({"x": value}).outputs["y"]
    np.testing.assert_array_equal(found, expected, strict=True)


def test_a_refusal_to_export_is_passed_on(cpu_client):
    with refused("INVALID_ARGUMENT", "INVALID_TENSOR", "'x' is not a tensor: no such dtype"):
        cpu_client.parameters({"x": Unexportable(MATRIX)})


@pytest.mark.parametrize("view", [Dlpack, memoryview, np.transpose, lambda x: x.view(">f4")])
def test_a_large_tensor_is_never_copied_whole(cpu_client, view):
    large = np.zeros((4096, 2048), np.float32)
    tracemalloc.start()
    try:
        params = cpu_client.parameters({"x": view(large)})
        _, sending_bytes = tracemalloc.get_traced_memory()
        params.fetch()
        _, fetching_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sending_bytes < 0.25 * large.nbytes
    assert large.nbytes <= fetching_bytes < 1.25 * large.nbytes
