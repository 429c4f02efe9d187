"""Optimizers."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any, Literal, SupportsFloat, Unpack

from gradwire._collectives import Collective, broadcast
from gradwire._connection import lifetime
from gradwire._errors import invalid
from gradwire._formats import FilePath, load
from gradwire._gradients import GradientSet, version_range
from gradwire._handle import Handle, Names
from gradwire._parameters import Parameters, names_in, send_parameters
from gradwire._pending import Record
from gradwire._rules import Settings, encode_settings, encode_transform
from gradwire._stats import Stats, decode_stats
from gradwire._tensors import TensorLike
from gradwire._values import merged, number, one_of
from gradwire.v1 import info_pb2, optimizer_pb2

_NON_FINITE = {
    "apply": optimizer_pb2.NON_FINITE_APPLY,
    "refuse": optimizer_pb2.NON_FINITE_REFUSE,
    "skip": optimizer_pb2.NON_FINITE_SKIP,
}


class StepResult(Record):
    #: Of the parameters, after the step.
    version: int
    #: Whether `non_finite="skip"` left the parameters alone.
    skipped: bool
    #: The transform's outputs.
    outputs: dict[str, float]
    #: These three are the gradient set's, as the step found it.
    weight: float | None
    count: int
    versions: tuple[int, int] | None
    stats: Stats


def _decode_step(reply: optimizer_pb2.StepOptimizerResponse) -> dict[str, Any]:
    contributions = reply.contributions
    return {
        "version": reply.version,
        "skipped": reply.skipped,
        "outputs": dict(reply.outputs),
        "weight": contributions.weight if contributions.HasField("weight") else None,
        "count": contributions.count,
        "versions": version_range(contributions),
        "stats": decode_stats(reply.stats),
    }


class Optimizer(Handle):
    """A rule for one parameter set, and its state."""

    def step(
        self,
        grads: GradientSet,
        *,
        average: bool = False,
        clear: bool = False,
        transform: str | None = None,
        numbers: Mapping[str, SupportsFloat] | None = None,
        outputs: Names = (),
        clip_norm: SupportsFloat | None = None,
        non_finite: Literal["apply", "refuse", "skip"] = "apply",
        min_weight: SupportsFloat = 0,
        max_wait_seconds: float | None = None,
        settings: Settings | None = None,
        group_settings: Mapping[int, Settings] | None = None,
        request_id: str | None = None,
        **more_settings: Any,
    ) -> StepResult:
        """Changes the parameters that have a gradient and aren't frozen.

        It waits, averages, transforms, clips, checks, updates and clears, as one atomic change.

        Args:
            average: Divides the gradients by their total weight.
            clear: Empties `grads` afterwards.
            transform: An expression of the gradient `g` and the parameter `p` to apply instead.
            numbers: The transform's other free names.
            outputs: Variables of the transform to report, each one number for the whole set.
            clip_norm: The largest norm to apply. The norm before clipping is output as "grad_norm".
            non_finite: What to do about an infinity or a NaN.
            min_weight: Waits until `grads` has this total weight.
            max_wait_seconds: Then raises WeightNotReachedError. The default is the call's deadline.
            settings: Of this step alone, such as `lr`. They may be keywords too.
            group_settings: The same for single groups, by their position.
        """
        if not isinstance(grads, Handle):
            raise invalid(f"expected a GradientSet, but found {type(grads).__name__}")
        request = optimizer_pb2.StepOptimizerRequest(
            optimizer=self.handle,
            gradients=grads.handle,
            average=average,
            clear=clear,
            settings=encode_settings(merged("setting", settings, more_settings)),
            transform=encode_transform(transform, numbers, outputs, clip_norm),
            non_finite=one_of("non_finite", non_finite, _NON_FINITE),
            min_weight=number("min_weight", min_weight),
        )
        for position, own in (group_settings or {}).items():
            if not isinstance(position, int) or not 0 <= position < 2**31:
                raise invalid(f"group_settings takes positions of groups, but has {position!r}")
            request.group_settings[position].settings.update(encode_settings(own))
        if max_wait_seconds is not None and max_wait_seconds != math.inf:
            if not 0 <= (seconds := number("max_wait_seconds", max_wait_seconds)) <= 1e9:
                raise invalid(f"max_wait_seconds must be from 0 to 1e9, but is {seconds:g}")
            request.max_wait.FromNanoseconds(round(seconds * 1e9))
        reply = self._connection.submit(request, optimizer_pb2.StepOptimizerResponse, request_id)
        return StepResult(reply.then(_decode_step))

    def state(self, *, name: str | None = None, request_id: str | None = None) -> Parameters:
        """A snapshot on the device, with tensors such as `w.step` and `w.exp_avg`."""
        connection = self._connection
        request = optimizer_pb2.ReadOptimizerStateRequest(
            optimizer=self.handle, lifetime=lifetime(name)
        )
        reply = connection.submit(request, optimizer_pb2.ReadOptimizerStateResponse, request_id)
        claim = connection.claim(reply, lambda it: it.state, name=name)
        return Parameters(connection, claim, reply.then(lambda it: names_in(it.info)))._computed()

    def load_state(
        self,
        state: Parameters | Mapping[str, TensorLike] | FilePath,
        *,
        request_id: str | None = None,
    ) -> None:
        """Takes some or all of what `state` gives. Restore 16-bit parameters' values first."""
        if isinstance(state, str | os.PathLike):
            state = load(state)
        if isinstance(state, Mapping):
            state = send_parameters(self._connection, state)
        request = optimizer_pb2.WriteOptimizerStateRequest(
            optimizer=self.handle, state=state.handle
        )
        self._connection.submit(request, optimizer_pb2.WriteOptimizerStateResponse, request_id)

    def broadcast(self, root: int | None = None, **options: Unpack[Collective]) -> int:
        """As `Parameters.broadcast`, of this optimizer's parameters and its state together."""
        return broadcast(self, "optimizer", root, options)

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        rule, step_counts = description.optimizer.rule, description.optimizer.step_counts
        rate = f", lr {rule.settings['lr']:g}" if "lr" in rule.settings else ""
        return f"{rule.name or 'custom'}{rate}, step {max(step_counts, default=0)}"
