"""What a gradient call differentiates by, and where each gradient goes."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import SupportsFloat, TypeAlias

from gradwire._bindings import Binding, bound_sets, locate_names
from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._parameters import Parameters
from gradwire._reprs import abridge
from gradwire.v1 import derivatives_pb2

Wrt: TypeAlias = str | Parameters | Sequence[str | Parameters]
Into: TypeAlias = GradientSet | Sequence[GradientSet | None] | None
Weight: TypeAlias = SupportsFloat | str | None
Weights: TypeAlias = Weight | Sequence[Weight]


@dataclass(slots=True)
class Choice:
    #: For each set, in order, the names within it, or None for all.
    sets: dict[Parameters, list[str] | None] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)


def choose(wrt: Wrt | None, params: Sequence[Binding], inputs: Sequence[Binding]) -> Choice:
    if wrt is None:
        return Choice({parameters: None for _, parameters in bound_sets(params)})
    places = locate_names([*params, *inputs])
    choice = Choice()
    for item in dict.fromkeys([wrt] if isinstance(wrt, str | Parameters) else wrt):
        if isinstance(item, Parameters):
            choice.sets[item] = None
        elif item in places and places[item] is None:
            choice.inputs.append(item)
        elif found := [place] if (place := places.get(item)) else _match(item, params):
            for parameters, name in found:
                names = choice.sets.setdefault(parameters, [])
                if names is not None and name not in names:
                    names.append(name)
        else:
            raise invalid(f"wrt names {item!r}, but the call binds only {abridge(list(places))}")
    return choice


def _match(pattern: str, params: Sequence[Binding]) -> list[tuple[Parameters, str]]:
    """The sets that a pattern reaches, each with the pattern less that set's prefix."""
    found = []
    for binding, parameters in bound_sets(params):
        prefix = binding.bound_name("")
        own = pattern.removeprefix(prefix)
        # To the server, brackets stand for themselves.
        matches = fnmatch.filter(parameters.names, own.replace("[", "[[]"))
        if matches and pattern.startswith((prefix, "*")):
            found.append((parameters, own))
    return found


def encode_targets(
    request: derivatives_pb2.ComputeGradientRequest, choice: Choice, into: Into, weight: Weights
) -> Sequence[GradientSet | None]:
    """Returns the accumulator of each target."""
    count = len(choice.sets)
    if into is None:
        into = [None] * count
    elif isinstance(into, GradientSet):
        into = [into]
    if isinstance(weight, str) or not isinstance(weight, Sequence):
        # With no set to take it, a weight fails the count below.
        weight = [weight] * (count if weight is None else max(count, 1))
    for what, values in (("into", into), ("weight", weight)):
        if len(values) != count:
            raise invalid(
                f"{what} needs an entry for each of the {count} parameter sets that the call "
                f"differentiates by, but has {len(values)}"
            )

    for (parameters, names), total, share in zip(choice.sets.items(), into, weight, strict=True):
        target = request.targets.add(parameters=parameters.handle, names=names)
        if total is not None:
            target.into = total.handle
        if isinstance(share, str):
            target.weight_output = share
        elif share is not None:
            target.weight = float(share)
    return into
