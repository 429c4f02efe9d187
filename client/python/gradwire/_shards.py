"""Cuts a batch into a shard for each rank."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from gradwire._errors import invalid
from gradwire._handle import Names, name_list
from gradwire._tensors import Array


def check_shares(shares: Sequence[float] | None, size: int) -> Sequence[float]:
    if shares is None:
        return [1] * size
    if len(shares) != size or not all(0 <= it < math.inf for it in shares) or not any(shares):
        raise invalid(f"shares needs {size} numbers of at least 0, not all 0, but is {shares!r}")
    return shares


def choose_batch(arrays: Mapping[str, Array], shard: Names | None) -> tuple[list[str], int]:
    """The names of the arrays whose first axis is of examples, and its length."""
    with_axes = [name for name, array in arrays.items() if array.ndim > 0]
    names = with_axes if shard is None else name_list(shard)
    if wrong := [name for name in names if name not in with_axes]:
        raise invalid(f"shard names {wrong[0]!r}, which is not an input array with an axis")
    lengths = {name: len(arrays[name]) for name in names}
    if len(set(lengths.values())) > 1:
        raise invalid(f"the arrays' lengths differ, {lengths}: name the batch's own with shard=")
    if not any(lengths.values()):
        raise invalid("there is no batch to share out: give it as arrays among the inputs")
    return names, lengths[names[0]]


def cut(length: int, shares: Sequence[float]) -> dict[int, slice]:
    """For each rank that gets any examples, which ones."""
    totals = list(itertools.accumulate(shares, initial=0))
    edges = itertools.pairwise(round(length * total / totals[-1]) for total in totals)
    return {rank: slice(start, end) for rank, (start, end) in enumerate(edges) if start < end}
