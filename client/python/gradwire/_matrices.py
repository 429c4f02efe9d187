"""Between SciPy's sparse matrices and the protocol's. Only a call that asks for one needs SciPy."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gradwire._errors import invalid
from gradwire._pending import Record
from gradwire._stats import Stats
from gradwire._tensors import Array, encode
from gradwire.v1 import jacobian_pb2

Sparse: TypeAlias = bool | Literal["csr", "csc"]
#: A NumPy array or one of SciPy's, which has no types.
Matrix: TypeAlias = Any


class SparseFormat:
    def __init__(self, sparse: Sparse) -> None:
        name = "csr" if sparse is True else sparse
        if name not in ("csr", "csc"):
            raise invalid(f'sparse must be a bool, "csr" or "csc", but is {sparse!r}')
        try:
            self.array_type = getattr(importlib.import_module("scipy.sparse"), f"{name}_array")
        except ImportError as error:
            raise invalid("a sparse matrix needs SciPy: pip install 'gradwire[sparse]'") from error
        self.on_the_wire = (
            jacobian_pb2.MATRIX_FORMAT_CSR if name == "csr" else jacobian_pb2.MATRIX_FORMAT_CSC
        )

    def encode_pattern(self, pattern: Matrix, message: jacobian_pb2.SparsityPattern) -> None:
        """A sparse matrix stands for the entries that it stores, and an array for its nonzeros."""
        try:
            matrix = self.array_type(pattern, copy=True)
            message.row_count, message.column_count = matrix.shape
        except (TypeError, ValueError) as error:
            raise invalid(f"the pattern is not a matrix: {error}") from error
        matrix.sum_duplicates()
        encode("offsets", matrix.indptr, message.offsets)
        encode("indices", matrix.indices, message.indices)


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    id: str
    format: SparseFormat
    shape: tuple[int, int]
    offsets: Array
    indices: Array

    def filled(self, values: Array) -> Matrix:
        # Copies, since SciPy's methods change them in place.
        parts = (values, self.indices.copy(), self.offsets.copy())
        return self.format.array_type(parts, shape=self.shape)


class MatrixResult(Record):
    #: The columns of each tensor that was differentiated by.
    columns: dict[str, slice]
    #: How many derivatives the matrix was read from, in which mode, and in how many batches.
    color_count: int
    reverse_mode: bool
    pass_count: int
    #: These are as in `Result`.
    outputs: dict[str, Array]
    versions: tuple[int, ...]
    seed: int | None
    stats: Stats

    _pattern: Pattern | None

    @property
    def pattern(self) -> Matrix | None:
        """A sparse matrix's entries, as one of bools. None for a dense matrix."""
        self._fill_in()
        found = self._pattern
        return None if found is None else found.filled(np.ones(found.indices.size, bool))


class JacobianResult(MatrixResult):
    #: None with `into`.
    jacobian: Matrix


class HessianResult(MatrixResult):
    #: None with `into`.
    hessian: Matrix
