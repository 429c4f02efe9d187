"""Messages to and from a server, sent again when the connection fails."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import grpc
from google.protobuf.message import EncodeError, Message

from gradwire._credentials import Credentials
from gradwire._errors import Error, OutcomeUnknownError, closed, from_rpc
from gradwire._futures import check_cancelled, reply_of
from gradwire._retry import Attempts, RequestIds
from gradwire.v1 import info_pb2, service_pb2

Reply = TypeVar("Reply", bound=Message)
Value = TypeVar("Value")

#: The most that any gRPC message can hold.
MAX_MESSAGE_BYTES = 2**31 - 1
#: gRPC's default limit, less room for what surrounds the tensors. More than this goes in chunks.
INLINE_BYTES = 4 * 2**20 - 2**17

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["GradwireService"]
_OPTIONS = (
    # Otherwise a new channel inherits the back-off of an earlier failed attempt.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Pings end a connection that has gone silent, so that its calls are sent again.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
)
# For what has no chunked form, such as the reply to a batch.
_ANY_SIZE = ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)
_CLOCK_TIMEOUT_SECONDS = 5.0


def _path(method: str) -> str:
    return f"/{_SERVICE.full_name}/{method}"


def serialize(request: Message) -> bytes:
    with contextlib.suppress(EncodeError):
        payload = request.SerializeToString()
        if len(payload) <= MAX_MESSAGE_BYTES:
            return payload
    message = "the request is larger than the 2 GiB that a gRPC message can hold"
    raise Error(grpc.StatusCode.RESOURCE_EXHAUSTED, message, "LIMIT_EXCEEDED")


class Channel:
    """Sends requests, with the handles that wait to be released riding on them. Thread-safe."""

    def __init__(
        self,
        address: str,
        credentials: Credentials,
        retry_seconds: float,
        timeout_seconds: float | None,
    ) -> None:
        self.address = address
        self.retry_seconds = retry_seconds
        self.timeout_seconds = timeout_seconds
        self.ids = RequestIds()
        # Finalizers append to it, at any point in any thread, so no lock may guard it.
        self.dropped: deque[str] = deque()
        self._closed = False
        self._calls = credentials.open(address, (*_OPTIONS, _ANY_SIZE))
        # A connection of their own, made on first use, keeps chunks from holding up other calls.
        self._transfers = credentials.open(address, _OPTIONS)

        # Each method has a request type of its own.
        self._methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            method.input_type.name: credentials.sign(self._calls.unary_unary(_path(method.name)))
            for method in _SERVICE.methods
        }
        self.run_stream: grpc.StreamStreamMultiCallable[bytes, bytes]
        self.run_stream = credentials.sign(self._calls.stream_stream(_path("RunStream")))
        self.upload: grpc.StreamUnaryMultiCallable[bytes, bytes]
        self.upload = credentials.sign(self._transfers.stream_unary(_path("Upload")))
        self.download: grpc.UnaryStreamMultiCallable[bytes, bytes]
        self.download = credentials.sign(self._transfers.unary_stream(_path("Download")))
        self.import_onnx: grpc.StreamStreamMultiCallable[bytes, bytes]
        self.import_onnx = credentials.sign(self._transfers.stream_stream(_path("ImportOnnx")))

    def send(
        self, request: Any, reply_type: type[Reply], attempts: Attempts | None = None
    ) -> Reply:
        """Makes a unary call, which must be safe to repeat."""
        method = self._methods[request.DESCRIPTOR.name]
        with self.releasing(request):
            payload = serialize(request)
            reply = self.repeat(lambda seconds: reply_of(method, payload, seconds), attempts)
        return reply_type.FromString(reply)

    def repeat(
        self, attempt: Callable[[float | None], Value], attempts: Attempts | None = None
    ) -> Value:
        """Calls `attempt`, with the seconds left, until it gets an answer."""
        attempts = attempts or Attempts(self.retry_seconds, self.timeout_seconds)
        while True:
            check_cancelled()
            try:
                with self.translating_errors():
                    return attempt(attempts.seconds_left())
            except Error as error:
                if not attempts.pause_after(error):
                    raise

    @contextlib.contextmanager
    def translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (grpc.RpcError, ValueError) as failure:
            if self._closed:
                raise closed() from None
            if not isinstance(failure, grpc.RpcError):
                raise
            raise self._noticed(from_rpc(failure, self.address)) from None

    @contextlib.contextmanager
    def releasing(self, request: Any) -> Iterator[None]:
        """Has the request release what was dropped. If it fails, that waits for another."""
        riders = self.board(request)
        try:
            yield
        except BaseException:
            self.dropped.extend(riders)
            raise

    def board(self, request: Any) -> list[str]:
        """Moves the dropped handles into the request's `release`, if it has one."""
        riders: list[str] = []
        if self.dropped and "release" in request.DESCRIPTOR.fields_by_name:
            with contextlib.suppress(IndexError):  # Another thread may take the last one.
                while self.dropped:
                    riders.append(self.dropped.popleft())
            request.release.extend(riders)
        return riders

    def close(self) -> None:
        self._closed = True
        self._calls.close()
        self._transfers.close()

    def _noticed(self, error: Error) -> Error:
        """After a restart, new calls need the new epoch to learn what is really the matter."""
        if isinstance(error, OutcomeUnknownError):
            with contextlib.suppress(Error):
                request, once = info_pb2.GetServerInfoRequest(), Attempts(0, _CLOCK_TIMEOUT_SECONDS)
                self.ids.set_clock(self.send(request, info_pb2.GetServerInfoResponse, once).clock)
        return error
