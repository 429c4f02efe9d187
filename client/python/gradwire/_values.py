"""Checks the plain values of a call's arguments, and names the one that is wrong."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gradwire._errors import invalid
from gradwire.v1 import computation_pb2

Constants: TypeAlias = Mapping[str, bool | int | float]
Value = TypeVar("Value")


def is_number(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.ndim == 0 and bool(np.can_cast(value.dtype, np.float64))
    return isinstance(value, numbers.Real)


def number(what: str, value: Any) -> float:
    if not is_number(value):
        raise invalid(f"{what} must be a number, but is {type(value).__name__}")
    return float(value)


def int64(what: str, value: object) -> int:
    if not isinstance(value, numbers.Integral) or not -(2**63) <= int(value) < 2**63:
        raise invalid(f"{what} must be an integer within int64, but is {value!r}")
    return int(value)


def one_of(what: str, value: str, choices: Mapping[str, Value]) -> Value:
    if value not in choices:
        raise invalid(f"{what} must be one of {', '.join(map(repr, choices))}, but is {value!r}")
    return choices[value]


def merged(
    what: str, listed: Mapping[str, Value] | None, keywords: Mapping[str, Value]
) -> dict[str, Value]:
    """Joins keyword arguments with a dict that holds those whose names are taken."""
    for name in listed or ():
        if name in keywords:
            raise invalid(f"the {what} {name!r} is given twice")
    return {**(listed or {}), **keywords}


def encode_constant(name: str, value: object, message: computation_pb2.Constant) -> None:
    if isinstance(value, bool | np.bool_):
        message.bool_value = bool(value)
    elif isinstance(value, numbers.Integral):
        message.int_value = int64(f"the constant {name!r}", value)
    elif isinstance(value, numbers.Real):
        message.float_value = float(value)
    else:
        found = type(value).__name__
        raise invalid(f"the constant {name!r} must be a number or a bool, but is {found}")
