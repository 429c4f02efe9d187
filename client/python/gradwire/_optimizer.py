"""Optimizers. Settings have the names and the defaults that they have in torch.optim."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._handle import Handle
from gradwire._stats import Stats, decode_stats
from gradwire.v1 import info_pb2, optimizer_pb2


def _sgd(
    lr: float | None = None, momentum: float = 0, nesterov: bool = False, weight_decay: float = 0
) -> optimizer_pb2.OptimizerRule:
    settings = optimizer_pb2.Sgd(
        learning_rate=lr, momentum=momentum, nesterov=nesterov, weight_decay=weight_decay
    )
    return optimizer_pb2.OptimizerRule(sgd=settings)


def _adamw(
    lr: float | None = None,
    betas: tuple[float | None, float | None] = (None, None),
    eps: float | None = None,
    weight_decay: float | None = None,
) -> optimizer_pb2.OptimizerRule:
    beta1, beta2 = betas
    settings = optimizer_pb2.AdamW(
        learning_rate=lr, beta1=beta1, beta2=beta2, epsilon=eps, weight_decay=weight_decay
    )
    return optimizer_pb2.OptimizerRule(adamw=settings)


_RULES: dict[str, Callable[..., optimizer_pb2.OptimizerRule]] = {"sgd": _sgd, "adamw": _adamw}


def encode_rule(name: str, settings: Mapping[str, Any]) -> optimizer_pb2.OptimizerRule:
    if name not in _RULES:
        raise invalid(f"there is no optimizer {name!r}, only {', '.join(_RULES)}")
    known = inspect.signature(_RULES[name]).parameters
    for setting in settings:
        if setting not in known:
            raise invalid(f"{name} has no setting {setting!r}, only {', '.join(known)}")
    return _RULES[name](**settings)


@dataclass(frozen=True, slots=True)
class StepResult:
    #: Of the parameters, after the step.
    version: int
    stats: Stats


class Optimizer(Handle):
    """A rule for one parameter set, and its state."""

    def step(
        self,
        grads: GradientSet,
        *,
        average: bool = False,
        clear: bool = False,
        lr: float | None = None,
    ) -> StepResult:
        """Changes the parameters that have a gradient and aren't frozen.

        `average` divides `grads` by its total weight first, and `clear` empties it afterwards,
        all as one atomic change. `lr` is the learning rate of this step alone.
        """
        request = optimizer_pb2.StepOptimizerRequest(
            optimizer=self.handle,
            gradients=grads.handle,
            average=average,
            clear=clear,
            learning_rate=lr,
        )
        reply = self._connection.call(request, optimizer_pb2.StepOptimizerResponse)
        return StepResult(reply.version, decode_stats(reply.stats))

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        info = description.optimizer
        name = "sgd" if info.rule.HasField("sgd") else "adamw"
        rate = getattr(info.rule, name).learning_rate
        return f"{name}, lr {rate:g}, step {max(info.step_counts, default=0)}"
