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


class InlineGradientResult(Record):
    """The result of `Client.gradient`, which leaves nothing on the server."""

    outputs: dict[str, Array]
    #: The gradient by each tensor of `params`. None means absent.
    grads: dict[str, Array | None]
    seed: int | None
    stats: Stats
