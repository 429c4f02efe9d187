"""What all objects on the server have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NoReturn, Self, TypeAlias

import grpc

from gradwire._claim import Claim
from gradwire._connection import Connection
from gradwire._errors import Error, invalid
from gradwire._retry import Attempts
from gradwire.v1 import info_pb2, lifetime_pb2, state_pb2

Names: TypeAlias = str | Iterable[str]

_REPR_TIMEOUT_SECONDS = 2.0


def name_list(names: Names) -> list[str]:
    """A lone string is one name, not a list of letters."""
    return [names] if isinstance(names, str) else list(names)


def selection(names: Names | None) -> list[str] | None:
    """As `name_list`, with None for all. On the wire all is [], so callers must not send that."""
    return None if names is None else name_list(names)


def patterns(names: Names | None) -> list[str]:
    """As `selection`, for a call that can do nothing with no names."""
    if (chosen := selection(names)) == []:
        raise invalid("names is empty: leave it out to choose every parameter")
    return chosen or []


class Handle(ABC):
    """An object on the server.

    Once nothing refers to this, the client's next call releases it, at no extra round trip. An
    object with a name stays until `release` is called.
    """

    def __init__(self, connection: Connection, claim: Claim) -> None:
        self._connection = connection
        self._claim = claim

    @property
    def handle(self) -> str:
        """The handle on the wire, or a placeholder until a batch or a stream has made it."""
        return self._claim.token

    def release(self) -> None:
        """Releases the object now, for every client. Any later use of it is NOT_FOUND.

        Repeating is harmless.
        """
        if not self._connection.closed:
            request = lifetime_pb2.ReleaseRequest(handles=[self.handle])
            self._connection.submit(request, lifetime_pb2.ReleaseResponse)

    def save(self) -> None:
        """Returns once the server has made this durable, with all the other named objects.

        The object must have a name, and the server a `--state-dir`. After a restart, `Client.open`
        finds it.
        """
        self._connection.catch_up()  # A batch or a stream may have yet to make the handle.
        self._connection.call(state_pb2.SaveRequest(handle=self.handle), state_pb2.SaveResponse)

    def __copy__(self) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"a gradwire.{name} lives on the server, and cannot be pickled or copied")

    def __repr__(self) -> str:
        summary = "pending" if self._claim.pending else self._look()
        return f"<gradwire.{type(self).__name__} {summary}>"

    def _look(self) -> str:
        """Goes round any batch or stream, which showing a value must not send."""
        try:
            request = info_pb2.DescribeRequest(handle=self.handle)
        except Error:
            return "never made"
        try:
            once = Attempts(0, _REPR_TIMEOUT_SECONDS)
            found = self._connection.channel.send(request, info_pb2.DescribeResponse, once)
        except Error as error:
            released = error.code == grpc.StatusCode.NOT_FOUND or self._connection.closed
            return "released" if released else "unreachable"
        return (f"{found.name!r} " if found.name else "") + self._summarize(found)

    def _describe(self) -> info_pb2.DescribeResponse:
        request = info_pb2.DescribeRequest(handle=self.handle)
        return self._connection.call(request, info_pb2.DescribeResponse)

    @abstractmethod
    def _summarize(self, description: info_pb2.DescribeResponse) -> str: ...
