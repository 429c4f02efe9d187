"""One rank's call of a collective."""

from __future__ import annotations

from typing import Literal, TypedDict

from gradwire._errors import invalid
from gradwire._handle import Handle
from gradwire._values import number
from gradwire.v1 import group_pb2


class Collective(TypedDict, total=False):
    """See `GradientSet.all_reduce`."""

    collective: str
    timeout_seconds: float | None
    request_id: str | None


def all_reduce(gradients: Handle, bfloat16: bool, options: Collective) -> None:
    gradients._connection.catch_up()  # A batch or a stream may have yet to make the handle.
    request = group_pb2.AllReduceRequest(
        gradients=gradients.handle, bfloat16=bfloat16, collective=_encode(options)
    )
    gradients._connection.submit(request, group_pb2.AllReduceResponse, options.get("request_id"))


def broadcast(
    sent: Handle, kind: Literal["parameters", "optimizer"], root: int | None, options: Collective
) -> int:
    if root is not None and not (isinstance(root, int) and 0 <= root < 2**31):
        raise invalid(f"root must be a rank, but is {root!r}")
    sent._connection.catch_up()
    request = group_pb2.BroadcastRequest(root=root, collective=_encode(options))
    setattr(request, kind, sent.handle)
    reply = sent._connection.submit(request, group_pb2.BroadcastResponse, options.get("request_id"))
    return reply.result().root


def _encode(options: Collective) -> group_pb2.Collective:
    for name in options.keys() - Collective.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    if not isinstance(name := options.get("collective", ""), str):
        raise invalid(f"collective must be a string, but is {name!r}")
    message = group_pb2.Collective(id=name)
    if (timeout := options.get("timeout_seconds")) is not None:
        if not (seconds := number("timeout_seconds", timeout)) > 0:
            raise invalid(f"timeout_seconds must be above 0, but is {seconds:g}")
        message.timeout.FromNanoseconds(round(min(seconds, 1e9) * 1e9))
    return message
