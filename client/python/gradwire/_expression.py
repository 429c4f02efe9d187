"""Expressions of whole sets: their options, and their form on the wire."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from gradwire._connection import Connection
from gradwire._errors import invalid
from gradwire._handle import Handle, Names, patterns
from gradwire._tensors import decode_entries
from gradwire._values import Constants, encode_constant, is_number, one_of
from gradwire.v1 import algebra_pb2

_MATCHES = {"identity": algebra_pb2.MATCH_IDENTITY, "name": algebra_pb2.MATCH_NAME}
_JOINS = {
    "exact": algebra_pb2.JOIN_EXACT,
    "union": algebra_pb2.JOIN_UNION,
    "intersection": algebra_pb2.JOIN_INTERSECTION,
}

Match = Literal["identity", "name"]
Join = Literal["exact", "union", "intersection"]


class Matching(TypedDict, total=False):
    """Which entries of the operands take part, and with which. See `Client.combine`."""

    match: Match
    join: Join
    names: Names | None


def expression(
    text: str,
    operands: Mapping[str, Any],
    constants: Constants | None = None,
    *,
    match: Match = "identity",
    join: Join = "exact",
    names: Names | None = None,
) -> algebra_pb2.Expression:
    message = algebra_pb2.Expression(
        text=text,
        match=one_of("match", match, _MATCHES),
        join=one_of("join", join, _JOINS),
        names=patterns(names),
    )
    for name, value in operands.items():
        if isinstance(value, Handle):
            message.operands.add(name=name, set=value.handle)
        elif is_number(value):
            message.operands.add(name=name, number=float(value))
        else:
            found = type(value).__name__
            raise invalid(f"the operand {name!r} must be a set or a number, but is {found}")
    for name, constant in (constants or {}).items():
        encode_constant(name, constant, message.operands.add(name=name).constant)
    return message


def measure(
    connection: Connection,
    what: algebra_pb2.Expression,
    outputs: Sequence[str] = (),
    *,
    per_parameter: bool = False,
) -> dict[str, Any]:
    """For each output, or for "result": a float, an array, or floats by parameter name."""
    request = algebra_pb2.MeasureRequest(
        expression=what, outputs=outputs, per_parameter=per_parameter
    )
    reply = connection.call(request, algebra_pb2.MeasureResponse)
    arrays = decode_entries(reply.tensors)
    if per_parameter:
        return {
            output: dict(zip(reply.names, array.tolist(), strict=True))
            for output, array in arrays.items()
        }
    return {output: array if array.ndim else float(array) for output, array in arrays.items()}
