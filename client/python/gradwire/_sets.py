"""The algebra that gradient sets and parameter sets share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self, SupportsFloat, TypeAlias, Unpack, cast

from gradwire._claim import Claim
from gradwire._connection import Connection, lifetime
from gradwire._errors import invalid
from gradwire._expression import Matching, expression, measure
from gradwire._handle import Handle, Names, patterns
from gradwire._pending import Pending
from gradwire._stats import Stats
from gradwire._tensors import Array, decode, decode_entries
from gradwire._transfer import download
from gradwire._values import Constants, is_number, number
from gradwire.v1 import algebra_pb2, computation_pb2

Operand: TypeAlias = "TensorSet | SupportsFloat"

_STATISTICS = {
    "norm": "norm(g)",
    "mean": "mean(g)",
    "std": "std(g)",
    "min": "min(g) if g.size else nan",
    "max": "max(g) if g.size else nan",
    "non_finite": "sum(~isfinite(g))",
}


class Combining(Matching, total=False):
    """Also where the result goes. See `Client.combine`."""

    into: TensorSet | None
    weight: SupportsFloat | None
    name: str | None
    request_id: str | None


class TensorSet(Handle):
    """A gradient set or a parameter set. It stays on the server's device.

    Operators work element by element, on sets of the same parameters and on numbers, and each is
    one call. The in-place ones overwrite the set. A result is a gradient set if any operand is.
    """

    # Makes `np.float32(2) * grads` call __rmul__.
    __array_ufunc__ = None
    _holds_gradients: ClassVar[bool]
    _stats: Pending[Stats] | None = None

    @property
    def stats(self) -> Stats | None:
        """The cost of the last call that computed the set through this object, if any."""
        return None if self._stats is None else self._stats.result()

    def norm(self, names: Names | None = None) -> float:
        """The 2-norm of all the elements."""
        return self._number("global_norm(g)", {"g": self}, names=names)

    def dot(self, other: TensorSet, **matching: Unpack[Matching]) -> float:
        return self._number("dot(a, b)", {"a": self, "b": other}, **matching)

    def cosine(self, other: TensorSet, **matching: Unpack[Matching]) -> float:
        """0 where either set is all zeros."""
        return self._number("cosine(a, b)", {"a": self, "b": other}, **matching)

    def count_non_finite(self, names: Names | None = None) -> int:
        return int(self._number("count_non_finite(g)", {"g": self}, names=names))

    def statistics(self, names: Names | None = None) -> dict[str, dict[str, float]]:
        """For each entry that isn't absent: its norm, mean, std, min, max and non_finite count."""
        text = "\n".join(f"{name} = {formula}" for name, formula in _STATISTICS.items())
        what = expression(text, {"g": self}, names=names)
        columns = measure(self._connection, what, list(_STATISTICS), per_parameter=True)
        return {
            parameter: {name: column[parameter] for name, column in columns.items()}
            for parameter in columns["norm"]
        }

    def clip(
        self, low: SupportsFloat, high: SupportsFloat | None = None, **options: Unpack[Combining]
    ) -> Self:
        """Each element within [low, high]. `clip(limit)` is `clip(-limit, limit)`."""
        low = number("the bound", low)
        low, high = (-low, low) if high is None else (low, number("the bound", high))
        if not low <= high:
            raise invalid(f"there is nothing between the bounds {low:g} and {high:g}")
        # The first form tells the server that 0 stays 0, so that sparse entries stay sparse.
        around_zero = low <= 0 <= high
        text = "minimum(maximum(g, -abs(low)), abs(high))" if around_zero else "clip(g, low, high)"
        return self._apply(text, {"g": self, "low": low, "high": high}, **options)

    def clip_norm(self, limit: SupportsFloat, **options: Unpack[Combining]) -> Self:
        """The set, scaled down if its norm is above `limit`."""
        operands = {"g": self, "limit": norm_limit(limit)}
        return self._apply("clip_by_global_norm(g, limit)", operands, **options)

    def flatten(self, names: Names | None = None) -> Array:
        """One vector of the float entries in the set's order, each row-major. Absent is zeros."""
        connection, reply_type = self._connection, algebra_pb2.FlattenResponse
        request = algebra_pb2.FlattenRequest(set=self.handle, names=patterns(names))
        if reply := connection.submit_if_small(request, reply_type, changes_nothing=True):
            return decode(reply.result().outputs.tensors[0].tensor)
        request.destination = computation_pb2.DESTINATION_KEEP
        kept = connection.claim(connection.submit(request, reply_type), lambda it: it.outputs.kept)
        return cast(Array, download(connection, kept)["vector"])

    def __add__(self, other: Operand) -> Self:
        return self._operate("a + b", other)

    def __radd__(self, other: SupportsFloat) -> Self:
        # `sum()` starts from 0. The copy keeps sparse entries sparse, and `+=` on it spares this.
        return +self if is_number(other) and other == 0 else self._operate("b + a", other)

    def __iadd__(self, other: Operand) -> Self:
        return self._operate("a + b", other, into=self)

    def __sub__(self, other: Operand) -> Self:
        return self._operate("a - b", other)

    def __rsub__(self, other: SupportsFloat) -> Self:
        return self._operate("b - a", other)

    def __isub__(self, other: Operand) -> Self:
        return self._operate("a - b", other, into=self)

    def __mul__(self, other: Operand) -> Self:
        return self._operate("a * b", other)

    def __rmul__(self, other: SupportsFloat) -> Self:
        return self._operate("a * b", other)

    def __imul__(self, other: Operand) -> Self:
        return self._operate("a * b", other, into=self)

    def __truediv__(self, other: Operand) -> Self:
        return self._operate("a / b", other)

    def __rtruediv__(self, other: SupportsFloat) -> Self:
        return self._operate("b / a", other)

    def __itruediv__(self, other: Operand) -> Self:
        return self._operate("a / b", other, into=self)

    def __pow__(self, other: Operand) -> Self:
        return self._operate("a ** b", other)

    def __ipow__(self, other: Operand) -> Self:
        return self._operate("a ** b", other, into=self)

    def __neg__(self) -> Self:
        return self._apply("-a", {"a": self})

    def __pos__(self) -> Self:
        return self._apply("a", {"a": self})

    def __abs__(self) -> Self:
        return self._apply("abs(a)", {"a": self})

    def _operate(self, text: str, other: object, into: Self | None = None) -> Self:
        if not isinstance(other, TensorSet) and not is_number(other):
            return cast(Self, NotImplemented)
        return self._apply(text, {"a": self, "b": other}, into=into)

    def _apply(self, text: str, operands: Mapping[str, Any], **options: Unpack[Combining]) -> Self:
        return cast(Self, combine(self._connection, text, operands, **options))

    def _number(
        self, text: str, operands: Mapping[str, Any], **matching: Unpack[Matching]
    ) -> float:
        return float(measure(self._connection, expression(text, operands, **matching))["result"])

    def _read(self, request: Any, reply_type: type[Any], *, sparse: bool = False) -> dict[str, Any]:
        if reply := self._connection.submit_if_small(request, reply_type):
            return decode_entries(reply.result().tensors)
        return download(self._connection, self._claim, request.names, sparse=sparse)

    def _computed(self, connection: Connection | None = None) -> Self:
        """Notes that the thread's last call computed this set."""
        self._stats = (connection or self._connection).last_stats
        return self

    @classmethod
    @abstractmethod
    def _combined(
        cls, connection: Connection, claim: Claim, reply: Pending[algebra_pb2.CombineResponse]
    ) -> Self: ...


def norm_limit(limit: SupportsFloat) -> float:
    if not (value := number("the limit of the norm", limit)) >= 0:
        raise invalid(f"the limit of the norm must be at least 0, but is {value:g}")
    return value


def combine(
    connection: Connection,
    text: str,
    operands: Mapping[str, Any],
    constants: Constants | None = None,
    *,
    into: TensorSet | None = None,
    weight: SupportsFloat | None = None,
    name: str | None = None,
    request_id: str | None = None,
    **matching: Unpack[Matching],
) -> TensorSet:
    request = algebra_pb2.CombineRequest(
        expression=expression(text, operands, constants, **matching),
        weight=None if weight is None else number("weight", weight),
        lifetime=lifetime(name),
    )
    sets = [operand for operand in operands.values() if isinstance(operand, TensorSet)]
    if not sets:
        raise invalid("at least one operand must be a gradient set or a parameter set")
    if into is not None:
        if not isinstance(into, TensorSet):
            raise invalid(f"into must be a set, but is {type(into).__name__}")
        request.into = into.handle

    reply = connection.submit(request, algebra_pb2.CombineResponse, request_id)
    if into is None:
        kind = type(max(sets, key=lambda operand: operand._holds_gradients))
        claim = connection.claim(reply, lambda it: it.set, name=name)
        into = kind._combined(connection, claim, reply)
    return into._computed(connection)
