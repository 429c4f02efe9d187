"""The exceptions that the client raises."""

from __future__ import annotations

import re
from typing import cast

import grpc

from gradwire.v1 import errors_pb2

_ERROR_INFO_URL = "type.googleapis.com/google.rpc.ErrorInfo"
# A server that wants TLS hangs up on a new connection without a word.
_HUNG_UP = re.compile(
    r"failed to connect.*(socket closed|connection reset|end of tcp)", re.IGNORECASE
)


class Error(Exception):
    """A failed call.

    `code` is the gRPC status. `reason` is finer, such as "HANDLE_NOT_FOUND", and is empty where
    the failure is the network's. A call that the server refuses has changed nothing.
    """

    def __init__(self, code: grpc.StatusCode, message: str, reason: str = "") -> None:
        super().__init__(code, message, reason)
        self.code = code
        self.message = message
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class StaleGradientError(Error):
    """The gradient is older than the accumulator's `max_staleness` allows, and was not added."""


class NonFiniteGradientError(Error):
    """A step with `non_finite="refuse"` met an infinity or a NaN."""


class NonFiniteValueError(Error):
    """A call with `check_finite` met an infinity or a NaN. The message says where it came from."""


class EmptyGradientsError(Error):
    """The gradient set has no contributions to apply or to average."""


class WeightNotReachedError(Error):
    """The gradient set did not reach a step's `min_weight` in time."""


class NameTakenError(Error):
    """Another object has the name."""


class NameNotFoundError(Error):
    """No object has the name."""


class OutcomeUnknownError(Error):
    """The server restarted or forgot the request, so an earlier attempt may or may not have run."""


class PeerFailedError(Error):
    """Another rank did not come to a collective, or left it. It is safe to repeat on all ranks."""


class RanksDivergedError(Error):
    """The ranks' parameters have different versions, which a broadcast mends."""


_TYPES: dict[str, type[Error]] = {
    "STALE_GRADIENT": StaleGradientError,
    "NON_FINITE_GRADIENT": NonFiniteGradientError,
    "NON_FINITE_VALUE": NonFiniteValueError,
    "EMPTY_GRADIENTS": EmptyGradientsError,
    "WEIGHT_NOT_REACHED": WeightNotReachedError,
    "NAME_TAKEN": NameTakenError,
    "NAME_NOT_FOUND": NameNotFoundError,
    "OUTCOME_UNKNOWN": OutcomeUnknownError,
    "PEER_FAILED": PeerFailedError,
    "RANKS_DIVERGED": RanksDivergedError,
}

# Tracebacks then say gradwire.Error, which is the name to catch.
for _type in (Error, *_TYPES.values()):
    _type.__module__ = "gradwire"


def make_error(code: grpc.StatusCode, message: str, reason: str = "") -> Error:
    return _TYPES.get(reason, Error)(code, message, reason)


def invalid(message: str, reason: str = "INVALID_REQUEST") -> Error:
    """A mistake that the client finds before it calls."""
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message, reason)


def unsupported(message: str) -> Error:
    """A model that the client finds it can't send."""
    return Error(grpc.StatusCode.UNIMPLEMENTED, message, "UNSUPPORTED_MODEL")


def closed() -> Error:
    return Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")


def from_rpc(error: grpc.RpcError, address: str) -> Error:
    call = cast(grpc.Call, error)
    code, message, reason = call.code(), call.details() or "", _reason(call)
    if code == grpc.StatusCode.DEADLINE_EXCEEDED and not reason:
        message = f"the deadline passed before the server at {address} answered: {message}"
    elif code == grpc.StatusCode.UNAVAILABLE and not reason:
        hint = " (it may need TLS, or a client's certificate)" if _HUNG_UP.search(message) else ""
        message = f"no answer from a Gradwire server at {address}{hint}: {message}"
    return make_error(code, message, reason)


def _reason(call: grpc.Call) -> str:
    for key, value in call.trailing_metadata() or ():
        if key == "grpc-status-details-bin" and isinstance(value, bytes):
            for detail in errors_pb2.RpcStatus.FromString(value).details:
                if detail.type_url == _ERROR_INFO_URL:
                    return errors_pb2.ErrorInfo.FromString(detail.value).reason
    return ""
