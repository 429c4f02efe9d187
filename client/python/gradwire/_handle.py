"""What all objects on the server have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NoReturn, Self, TypeAlias

import grpc

from gradwire._connection import Connection
from gradwire._errors import Error
from gradwire.v1 import info_pb2, lifetime_pb2

Names: TypeAlias = str | Iterable[str]

_REPR_TIMEOUT_SECONDS = 2.0
_REPR_ITEMS = 8


def name_list(names: Names) -> list[str]:
    """A lone string is one name, not a list of letters."""
    return [names] if isinstance(names, str) else list(names)


def selection(names: Names | None) -> list[str] | None:
    """As `name_list`, with None for all. On the wire all is [], so callers must not send that."""
    return None if names is None else name_list(names)


def abridge(items: list[str]) -> str:
    hidden = len(items) - _REPR_ITEMS
    return ", ".join(items[:_REPR_ITEMS]) + (f" and {hidden} more" if hidden > 0 else "")


class Handle(ABC):
    """An object on the server.

    Once nothing refers to this, the client's next call releases it, at no extra round trip.
    """

    def __init__(self, connection: Connection, handle: str) -> None:
        self._connection = connection
        #: The handle on the wire.
        self.handle = handle

    def release(self) -> None:
        """Releases the object now. Any later use of it is NOT_FOUND. Repeating is harmless."""
        if not self._connection.closed:
            request = lifetime_pb2.ReleaseRequest(handles=[self.handle])
            self._connection.call(request, lifetime_pb2.ReleaseResponse)

    def __del__(self) -> None:
        self._connection.drop(self.handle)

    # A second owner would release the object under the first.
    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"a gradwire.{name} lives on the server, and cannot be pickled or copied")

    def __repr__(self) -> str:
        try:
            summary = self._summarize(self._describe(_REPR_TIMEOUT_SECONDS))
        except Error as error:
            released = error.code == grpc.StatusCode.NOT_FOUND or self._connection.closed
            summary = "released" if released else "unreachable"
        return f"<gradwire.{type(self).__name__} {summary}>"

    def _describe(self, timeout_seconds: float | None = None) -> info_pb2.DescribeResponse:
        request = info_pb2.DescribeRequest(handle=self.handle)
        return self._connection.call(request, info_pb2.DescribeResponse, timeout_seconds)

    @abstractmethod
    def _summarize(self, description: info_pb2.DescribeResponse) -> str: ...
