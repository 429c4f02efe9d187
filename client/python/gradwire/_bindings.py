"""Values for the free names of a graph."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gradwire._connection import Connection
from gradwire._errors import invalid
from gradwire._formats import load
from gradwire._parameters import Parameters, send_parameters
from gradwire._pending import Pending
from gradwire._reprs import brief
from gradwire._tensors import Array, TensorLike, encode, to_array
from gradwire._transfer import fits_inline, upload
from gradwire._values import Constants, encode_constant, int64
from gradwire.v1 import computation_pb2

Tensors: TypeAlias = Parameters | Mapping[str, TensorLike]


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

    def __repr__(self) -> str:
        prefix = f", prefix={self.prefix!r}" if self.prefix else ""
        overrides = ", overrides=True" if self.overrides else ""
        return f"Binding({brief(self.tensors)}{prefix}{overrides})"


#: A path is that of a file of arrays.
Bindable: TypeAlias = Tensors | Binding | os.PathLike[str]
Bindings: TypeAlias = Bindable | Sequence[Bindable] | None


def binding_list(bindings: Bindings) -> list[Binding]:
    if bindings is None:
        return []
    items = bindings if isinstance(bindings, Sequence) else [bindings]
    loaded = [load(item) if isinstance(item, os.PathLike) else item for item in items]
    result = [item if isinstance(item, Binding) else Binding(item) for item in loaded]
    for binding in result:
        if not isinstance(binding.tensors, Parameters | Mapping):
            found = type(binding.tensors).__name__
            raise invalid(f"expected Parameters, a dict of arrays or a Binding, but found {found}")
        if binding.overrides and isinstance(binding.tensors, Parameters):
            raise invalid("only a dict of arrays can override a parameter")
    return result


def on_device(connection: Connection, params: Bindings) -> list[Binding]:
    """A gradient set belongs to a parameter set, so a dict to differentiate by becomes one."""
    return [
        binding
        if isinstance(binding.tensors, Parameters) or binding.overrides or not binding.tensors
        else replace(binding, tensors=send_parameters(connection, binding.tensors))
        for binding in binding_list(params)
    ]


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


def send_ahead(
    connection: Connection, bindings: Sequence[Binding], request_id: str | None
) -> tuple[list[Binding], Parameters | None]:
    """Uploads the largest arrays as a set, until the rest fit in the call.

    Returns the bindings to use, and that set, which is then the last of them. An array that
    overrides a parameter can only go in the call.
    """
    result, movable = list(bindings), []
    for position, binding in enumerate(bindings):
        if not isinstance(binding.tensors, Parameters) and not binding.overrides:
            arrays = {
                name: to_array(binding.bound_name(name), value)
                for name, value in binding.tensors.items()
            }
            result[position] = replace(binding, tensors=arrays)
            movable += [(binding.bound_name(name), name, arrays) for name in arrays]

    movable.sort(key=lambda place: place[2][place[1]].nbytes)
    size_bytes = sum(arrays[name].nbytes for _, name, arrays in movable)
    ahead: dict[str, Array] = {}
    while movable and not fits_inline(size_bytes, request_id):
        bound_name, name, arrays = movable.pop()
        if bound_name not in ahead:  # The server reports a name that is bound twice.
            ahead[bound_name] = arrays.pop(name)
            size_bytes -= ahead[bound_name].nbytes
    if not ahead:
        return result, None
    uploaded = Parameters(connection, upload(connection, ahead), Pending.of(tuple(ahead)))
    return [*result, Binding(uploaded)], uploaded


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
        encode_constant(name, constant, message.constants[name])
    if seed is not None:
        message.seed = int64("the seed", seed)
    message.deterministic = deterministic
