"""Values for the free names of a graph."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gradwire._errors import invalid
from gradwire._parameters import Parameters
from gradwire._tensors import encode
from gradwire.v1 import computation_pb2

Tensors: TypeAlias = Parameters | Mapping[str, ArrayLike]
Constants: TypeAlias = Mapping[str, bool | int | float]


@dataclass(frozen=True, slots=True)
class Binding:
    """Binds a parameter set or a dict of arrays, with options.

    With the prefix "target", the tensor `w` is bound as `target.w`. A name bound twice is an
    error, unless a dict's binding `overrides`: its arrays then take the place of parameters.
    """

    tensors: Tensors
    prefix: str = ""
    overrides: bool = False

    def bound_name(self, name: str) -> str:
        return f"{self.prefix}.{name}" if self.prefix else name


Bindings: TypeAlias = Tensors | Binding | Sequence[Tensors | Binding] | None


def binding_list(bindings: Bindings) -> list[Binding]:
    if bindings is None:
        return []
    items = bindings if isinstance(bindings, Sequence) else [bindings]
    result = [item if isinstance(item, Binding) else Binding(item) for item in items]
    for binding in result:
        if not isinstance(binding.tensors, Parameters | Mapping):
            found = type(binding.tensors).__name__
            raise invalid(f"expected Parameters, a dict of arrays or a Binding, but found {found}")
        if binding.overrides and isinstance(binding.tensors, Parameters):
            raise invalid("only a dict of arrays can override a parameter")
    return result


def bound_sets(bindings: Sequence[Binding]) -> Iterator[tuple[Binding, Parameters]]:
    return ((each, each.tensors) for each in bindings if isinstance(each.tensors, Parameters))


def locate_names(bindings: Sequence[Binding]) -> dict[str, tuple[Parameters, str] | None]:
    """For each bound name, its set and its name there, or None for an inline tensor."""
    places: dict[str, tuple[Parameters, str] | None] = {
        binding.bound_name(name): (parameters, name)
        for binding, parameters in bound_sets(bindings)
        for name in parameters.names
    }
    for binding in bindings:
        if not isinstance(binding.tensors, Parameters):
            places.update(dict.fromkeys(map(binding.bound_name, binding.tensors)))
    return places


def encode_computation(
    message: computation_pb2.Computation,
    bindings: Sequence[Binding],
    constants: Constants | None,
    seed: int | None,
    deterministic: bool,
) -> None:
    """Fills in everything but the program."""
    for binding in bindings:
        if isinstance(binding.tensors, Parameters):
            message.parameters.add(parameters=binding.tensors.handle, prefix=binding.prefix)
            continue
        for name, value in binding.tensors.items():
            entry = message.inputs.add(name=binding.bound_name(name), overrides=binding.overrides)
            encode(entry.name, value, entry.tensor)
    for name, constant in (constants or {}).items():
        _encode_constant(name, constant, message.constants[name])
    if seed is not None:
        message.seed = _int64("the seed", seed)
    message.deterministic = deterministic


def _encode_constant(name: str, value: object, message: computation_pb2.Constant) -> None:
    if isinstance(value, bool | np.bool_):
        message.bool_value = bool(value)
    elif isinstance(value, numbers.Integral):
        message.int_value = _int64(f"the constant {name!r}", value)
    elif isinstance(value, numbers.Real):
        message.float_value = float(value)
    else:
        found = type(value).__name__
        raise invalid(f"the constant {name!r} must be a number or a bool, but is {found}")


def _int64(what: str, value: object) -> int:
    if not isinstance(value, numbers.Integral) or not -(2**63) <= int(value) < 2**63:
        raise invalid(f"{what} must be an integer within int64, but is {value!r}")
    return int(value)
