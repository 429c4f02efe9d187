"""Gradient sets and their arithmetic."""

from __future__ import annotations

import numbers
from typing import Literal, Self, SupportsFloat

import numpy as np

from gradwire._connection import Connection
from gradwire._handle import Handle, Names, abridge, selection
from gradwire._stats import Stats, decode_stats
from gradwire._tensors import Array, decode_gradients
from gradwire.v1 import gradients_pb2, info_pb2


def _is_number(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.ndim == 0 and bool(np.can_cast(value.dtype, np.float64))
    return isinstance(value, numbers.Real)


def _sum(*terms: tuple[float, GradientSet]) -> gradients_pb2.CombineGradientsRequest:
    request = gradients_pb2.CombineGradientsRequest()
    for factor, gradients in terms:
        request.sum.terms.add(gradients=gradients.handle, factor=factor)
    return request


class GradientSet(Handle):
    """For each parameter of one set, a gradient or nothing. It stays on the server's device.

    Sets of the same parameters can be added and subtracted, and multiplied or divided by a number.
    The in-place operators overwrite the set, and allocate no new one.
    """

    # Makes `np.float32(2) * grads` call __rmul__.
    __array_ufunc__ = None

    def __init__(self, connection: Connection, handle: str, stats: Stats | None = None) -> None:
        super().__init__(connection, handle)
        #: The cost of the last call that computed the set, if any.
        self.stats = stats

    @property
    def weight(self) -> float | None:
        """The total weight, by which `mean` divides. Some sets have none, such as `a - b`."""
        contributions = self._describe().gradients.contributions
        return contributions.weight if contributions.HasField("weight") else None

    @property
    def count(self) -> int:
        """How many gradients went in."""
        return self._describe().gradients.contributions.count

    def fetch(self, names: Names | None = None) -> dict[str, Array | None]:
        """The weighted sums for `names`, or for every parameter. None means absent."""
        if (chosen := selection(names)) == []:
            return {}
        request = gradients_pb2.ReadGradientsRequest(gradients=self.handle, names=chosen)
        reply = self._connection.call(request, gradients_pb2.ReadGradientsResponse)
        return decode_gradients(reply.tensors)

    def mean(self) -> GradientSet:
        """A new set: this one divided by its total weight."""
        return self._combine(gradients_pb2.CombineGradientsRequest(mean=self.handle))

    def clear(self) -> None:
        """Makes every entry absent, and the weight zero."""
        request = gradients_pb2.ClearGradientsRequest(gradients=self.handle)
        self._connection.call(request, gradients_pb2.ClearGradientsResponse)

    def __add__(self, other: GradientSet) -> GradientSet:
        if not isinstance(other, GradientSet):
            return NotImplemented
        return self._combine(_sum((1, self), (1, other)))

    def __radd__(self, zero: Literal[0]) -> GradientSet:
        """Lets `sum()` start from 0. It copies, so that `+=` on the total spares this set."""
        return self * 1 if _is_number(zero) and zero == 0 else NotImplemented

    def __sub__(self, other: GradientSet) -> GradientSet:
        if not isinstance(other, GradientSet):
            return NotImplemented
        return self._combine(_sum((1, self), (-1, other)))

    def __mul__(self, factor: SupportsFloat) -> GradientSet:
        if not _is_number(factor):
            return NotImplemented
        return self._combine(_sum((float(factor), self)))

    __rmul__ = __mul__

    def __truediv__(self, divisor: SupportsFloat) -> GradientSet:
        return self * (1 / float(divisor)) if _is_number(divisor) else NotImplemented

    def __neg__(self) -> GradientSet:
        return self * -1

    def __iadd__(self, other: GradientSet) -> Self:
        if not isinstance(other, GradientSet):
            return NotImplemented
        return self._overwrite(_sum((1, self), (1, other)))

    def __isub__(self, other: GradientSet) -> Self:
        if not isinstance(other, GradientSet):
            return NotImplemented
        return self._overwrite(_sum((1, self), (-1, other)))

    def __imul__(self, factor: SupportsFloat) -> Self:
        if not _is_number(factor):
            return NotImplemented
        return self._overwrite(_sum((float(factor), self)))

    def __itruediv__(self, divisor: SupportsFloat) -> Self:
        return self.__imul__(1 / float(divisor)) if _is_number(divisor) else NotImplemented

    def _combine(self, request: gradients_pb2.CombineGradientsRequest) -> GradientSet:
        reply = self._connection.call(request, gradients_pb2.CombineGradientsResponse)
        return GradientSet(self._connection, reply.gradients, decode_stats(reply.stats))

    def _overwrite(self, request: gradients_pb2.CombineGradientsRequest) -> Self:
        request.into = self.handle
        reply = self._connection.call(request, gradients_pb2.CombineGradientsResponse)
        self.stats = decode_stats(reply.stats)
        return self

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        contributions = description.gradients.contributions
        weight = f"weight {contributions.weight:g}"
        if not contributions.HasField("weight"):
            weight = "no weight"
        entries = [
            entry.name if entry.present else f"{entry.name} absent"
            for entry in description.gradients.entries
        ]
        return f"{weight}, count {contributions.count}: {abridge(entries)}"
