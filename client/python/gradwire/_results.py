"""What the calls that run a graph return."""

from __future__ import annotations

from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._parameters import Parameters
from gradwire._pending import Record
from gradwire._stats import Stats
from gradwire._tensors import Array


class Result(Record):
    #: The values of the variables that were asked for.
    outputs: dict[str, Array]
    #: The variables of `keep`, on the device, ready to be bound in another call.
    kept: Parameters | None
    #: The version that the call saw of each bound set, in order.
    versions: tuple[int, ...]
    #: The seed that repeats the call. None if the graph draws no random numbers.
    seed: int | None
    stats: Stats


class GradientResult(Result):
    #: One for each parameter set that was differentiated by, in order.
    grad_sets: list[GradientSet]
    #: The gradients by the inputs named in `wrt`. None means absent.
    input_grads: dict[str, Array | None]
    #: The gradients of `keep_grads` that aren't absent, to be bound or to be a cotangent.
    kept_grads: Parameters | None

    @property
    def grads(self) -> GradientSet:
        """The gradient by the first, and usually the only, parameter set."""
        if not self.grad_sets:
            raise invalid("the call differentiated by no parameter set: see `input_grads`")
        return self.grad_sets[0]

    # `result.grads += other` assigns.
    @grads.setter
    def grads(self, value: GradientSet) -> None:
        self.grad_sets[0] = value


class PerExampleResult(GradientResult):
    #: Of each example's gradient before clipping, in float64.
    norms: Array


class JvpResult(Result):
    #: The derivative of each of `outputs`. That of an integer or a bool is None.
    tangents: dict[str, Array | None]
    #: Those of the floats of `kept`, on the device.
    kept_tangents: Parameters | None

    @property
    def tangent(self) -> Array:
        """The derivative of the first, and usually the only, output."""
        if not self.tangents:
            raise invalid("the call kept all its outputs: see `kept_tangents`")
        name, tangent = next(iter(self.tangents.items()))
        if tangent is None:
            raise invalid(f"{name!r} is not a float tensor, so it has no derivative")
        return tangent


class BatchedHvpResult(Result):
    """Each product has a first axis of directions. None means absent."""

    #: By the bound name of each parameter of the sets that were differentiated by.
    grads: dict[str, Array | None]
    #: By the inputs named in `wrt`.
    input_grads: dict[str, Array | None]


class InlineGradientResult(Record):
    """The result of `Client.gradient`, which leaves nothing on the server."""

    outputs: dict[str, Array]
    #: The gradient by each tensor of `params`. None means absent.
    grads: dict[str, Array | None]
    seed: int | None
    stats: Stats
