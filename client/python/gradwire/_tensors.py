"""Between NumPy's arrays and the protocol's tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gradwire._errors import invalid
from gradwire._foreign import SupportsDlpack, as_numpy, bfloat16_from_bits
from gradwire._formats import load_array
from gradwire._reprs import brief
from gradwire.v1 import tensor_pb2

Array: TypeAlias = NDArray[Any]
#: A path is that of a file of one array.
TensorLike: TypeAlias = ArrayLike | SupportsDlpack | os.PathLike[str]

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


@dataclass(frozen=True, slots=True, eq=False)
class SparseRows:
    """A gradient that is zero but for some rows: `values[i]` belongs to the row `rows[i]`.

    Rows that repeat are added up. In what is fetched they are distinct and ascend.
    """

    rows: Array
    values: Array

    def __init__(self, rows: TensorLike, values: TensorLike) -> None:
        numbers = to_array("rows", rows)
        # NumPy takes an empty list for floats.
        object.__setattr__(self, "rows", numbers if numbers.size else numbers.astype(np.int64))
        object.__setattr__(self, "values", to_array("values", values))

    def __repr__(self) -> str:
        return f"SparseRows(rows={brief(self.rows)}, values={brief(self.values)})"


Entry: TypeAlias = Array | SparseRows | None


def to_numbers(name: str, value: TensorLike) -> Array:
    """`value` as it is, if the server has a dtype for it. Errors call it `name`."""
    try:
        array = load_array(value) if isinstance(value, os.PathLike) else as_numpy(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise invalid(f"{name!r} is not a tensor: {error}", "INVALID_TENSOR") from error
    if (dtype := array.dtype.name) not in _WIRE_DTYPES and dtype not in _STAND_INS:
        known = ", ".join(_WIRE_DTYPES)
        raise invalid(f"{name!r} has dtype {array.dtype}, not one of {known}", "INVALID_TENSOR")
    return array


def to_array(name: str, value: TensorLike) -> Array:
    """As `to_numbers`, in a dtype that the server has, with no needless copy."""
    array = to_numbers(name, value)
    dtype = array.dtype.name
    if dtype == "uint64" and array.max(initial=0) >= 2**63:
        raise invalid(f"{name!r} holds {array.max()}, which is beyond int64", "INVALID_TENSOR")
    return array.astype(_STAND_INS[dtype]) if dtype in _STAND_INS else array


def to_floats(name: str, value: TensorLike) -> Array:
    """As `to_array`, for a tangent or a cotangent, in which an integer is just a number."""
    array = to_array(name, value)
    return array if is_float(array) else array.astype(np.float64)


def to_arrays(tensors: Mapping[str, TensorLike]) -> dict[str, Array]:
    return {name: to_array(name, value) for name, value in tensors.items()}


def total_bytes(arrays: Mapping[str, Array]) -> int:
    return sum(array.nbytes for array in arrays.values())


def wire_dtype(array: Array) -> tensor_pb2.Dtype:
    return _WIRE_DTYPES[array.dtype.name]


def wire_bytes(array: Array) -> bytes:
    """Little-endian and row-major, from any layout and byte order."""
    elements = array.view(f"{array.dtype.byteorder}u{array.itemsize}")
    return elements.astype(f"<u{array.itemsize}", copy=False).tobytes()


def encode(name: str, value: TensorLike, message: tensor_pb2.Tensor) -> None:
    array = to_array(name, value)
    message.dtype = wire_dtype(array)
    message.shape.extend(array.shape)
    message.data = wire_bytes(array)


def is_float(array: Array) -> bool:
    return "float" in array.dtype.name


def storage_type(dtype: tensor_pb2.Dtype) -> np.dtype[Any]:
    """What NumPy calls the elements as they are on the wire."""
    name = "uint16" if dtype == tensor_pb2.DTYPE_BFLOAT16 else DTYPE_NAMES[dtype]
    return np.dtype(name).newbyteorder("<")


def from_storage(elements: Array, dtype: tensor_pb2.Dtype) -> Array:
    if dtype == tensor_pb2.DTYPE_BFLOAT16:
        return bfloat16_from_bits(elements)
    return elements.astype(DTYPE_NAMES[dtype], copy=False)


def decode(message: tensor_pb2.Tensor) -> Array:
    """A writable array."""
    elements = np.frombuffer(message.data, storage_type(message.dtype)).copy()
    return from_storage(elements.reshape(tuple(message.shape)), message.dtype)


def decode_entries(entries: Iterable[tensor_pb2.NamedTensor]) -> dict[str, Any]:
    """Each value is an Entry. Which kinds can come follows from the request."""
    return {entry.name: _decode_entry(entry) for entry in entries}


def _decode_entry(entry: tensor_pb2.NamedTensor) -> Entry:
    if entry.HasField("rows"):
        return SparseRows(decode(entry.rows), decode(entry.tensor))
    return decode(entry.tensor) if entry.HasField("tensor") else None
