"""Derivatives along a direction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from gradwire._errors import invalid
from gradwire._parameters import Parameters
from gradwire._run import Run
from gradwire._sets import TensorSet
from gradwire._tensors import Array, TensorLike, decode_entries, encode, to_floats

Tangent: TypeAlias = TensorLike | TensorSet | None
SomeTangents: TypeAlias = TensorSet | Mapping[str, Tangent]
Tangents: TypeAlias = SomeTangents | Sequence[SomeTangents]


def encode_direction(run: Run, tangents: Tangents, batched: bool) -> None:
    direction = run.request.direction
    direction.SetInParent()
    direction.batched = batched
    arrays: dict[str, Array] = {}
    for name, tangent in _named(tangents):
        if isinstance(tangent, TensorSet):
            direction.sets.add(set=tangent.handle, prefix=name)
        elif tangent is not None:
            if name in arrays:
                raise invalid(f"{name!r} has two tangents")
            arrays[name] = to_floats(name, tangent)
    if uploaded := run.upload_if_large(arrays):
        direction.sets.add(set=uploaded)
    else:
        for name, array in arrays.items():
            encode(name, array, direction.tensors.add(name=name).tensor)


def _named(tangents: Tangents) -> Iterator[tuple[str, Tangent]]:
    """A set's name is its prefix."""
    for item in tangents if isinstance(tangents, Sequence) else [tangents]:
        if isinstance(item, TensorSet):
            yield "", item
        elif isinstance(item, Mapping):
            yield from item.items()
        else:
            found = type(item).__name__
            raise invalid(f"expected tangents as a dict of arrays or a set, but found {found}")


class JvpRun(Run):
    """A Run with a direction. Each tangent goes where its output does."""

    #: After `submit`, the tangents of `kept`.
    kept_tangents: Parameters | None = None

    def _decode(self, reply: Any) -> dict[str, Any]:
        return super()._decode(reply) | {"tangents": decode_entries(reply.tangents.tensors)}

    def _take_kept(self) -> None:
        super()._take_kept()
        self.kept_tangents = self._kept_set(lambda it: it.tangents.kept, ".tangents", self._keep)

    def _download(self, fields: dict[str, Any], wanted: Sequence[str]) -> None:
        super()._download(fields, wanted)
        fields["tangents"], self.kept_tangents = self._split(
            lambda it: it.tangents.kept, wanted, self._keep
        )
