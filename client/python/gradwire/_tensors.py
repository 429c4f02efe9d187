"""Between NumPy's arrays and the protocol's tensors."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradwire._errors import invalid
from gradwire.v1 import tensor_pb2

Array: TypeAlias = NDArray[Any]

_WIRE_DTYPES = {
    "bool": tensor_pb2.DTYPE_BOOL,
    "uint8": tensor_pb2.DTYPE_UINT8,
    "int32": tensor_pb2.DTYPE_INT32,
    "int64": tensor_pb2.DTYPE_INT64,
    "float16": tensor_pb2.DTYPE_FLOAT16,
    "bfloat16": tensor_pb2.DTYPE_BFLOAT16,
    "float32": tensor_pb2.DTYPE_FLOAT32,
    "float64": tensor_pb2.DTYPE_FLOAT64,
}
DTYPE_NAMES = {wire: name for name, wire in _WIRE_DTYPES.items()}

# Integer types that the server lacks, and the type that takes their values.
_STAND_INS = {
    "int8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
}


def encode(name: str, value: ArrayLike, message: tensor_pb2.Tensor) -> None:
    """Writes `value`, of any layout and byte order, into `message`. Errors call it `name`."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise invalid(f"{name!r} is not a tensor: {error}", "INVALID_TENSOR") from error
    dtype = array.dtype.name
    if dtype == "uint64" and array.max(initial=0) >= 2**63:
        raise invalid(f"{name!r} holds {array.max()}, which is beyond int64", "INVALID_TENSOR")
    if dtype in _STAND_INS:
        dtype = _STAND_INS[dtype]
        array = array.astype(dtype)
    if dtype not in _WIRE_DTYPES:
        known = ", ".join(_WIRE_DTYPES)
        raise invalid(f"{name!r} has dtype {array.dtype}, not one of {known}", "INVALID_TENSOR")
    if dtype == "bfloat16":
        array = array.view(np.uint16)
    message.dtype = _WIRE_DTYPES[dtype]
    message.shape.extend(array.shape)
    message.data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def is_float(message: tensor_pb2.Tensor) -> bool:
    return "float" in DTYPE_NAMES[message.dtype]


def decode(message: tensor_pb2.Tensor) -> Array:
    """A writable array. Without ml_dtypes, bfloat16 widens to float32, which is exact."""
    shape = tuple(message.shape)
    if message.dtype != tensor_pb2.DTYPE_BFLOAT16:
        dtype = np.dtype(DTYPE_NAMES[message.dtype])
        return np.frombuffer(message.data, dtype.newbyteorder("<")).astype(dtype).reshape(shape)
    bits = np.frombuffer(message.data, "<u2")
    try:
        bfloat16: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        return (bits.astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return bits.astype(np.uint16).view(bfloat16).reshape(shape)


def decode_tensors(entries: Iterable[tensor_pb2.NamedTensor]) -> dict[str, Array]:
    return {entry.name: decode(entry.tensor) for entry in entries}


def decode_gradients(entries: Iterable[tensor_pb2.NamedTensor]) -> dict[str, Array | None]:
    return {
        entry.name: decode(entry.tensor) if entry.HasField("tensor") else None for entry in entries
    }
