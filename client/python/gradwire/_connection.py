"""The channel to a server, and the lease under which a client's objects live."""

from __future__ import annotations

import atexit
import contextlib
import queue
import threading
import weakref
from collections import deque
from typing import Any, TypeVar

import grpc
from google.protobuf.message import EncodeError, Message

from gradwire._errors import Error, from_rpc
from gradwire.v1 import lifetime_pb2, service_pb2, tensor_pb2

Reply = TypeVar("Reply", bound=Message)

_SERVICE = service_pb2.DESCRIPTOR.services_by_name["GradwireService"]
_MAX_MESSAGE_BYTES = 2**31 - 1
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    # Otherwise a new channel inherits the back-off of an earlier failed attempt.
    ("grpc.use_local_subchannel_pool", 1),
)
# Bounds how long a server that has stopped answering can hold up closing.
_LEASE_CALL_SECONDS = 5.0


class _Channel:
    """Sends requests, with the handles that wait to be released riding on them. Thread-safe."""

    def __init__(self, address: str) -> None:
        self.address = address
        # Finalizers append to it, at any point in any thread, so no lock may guard it.
        self.dropped: deque[str] = deque()
        self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        # Each method has a request type of its own.
        self._methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            method.input_type.name: self._channel.unary_unary(
                f"/{_SERVICE.full_name}/{method.name}"
            )
            for method in _SERVICE.methods
        }

    def send(self, request: Any, reply_type: type[Reply], timeout_seconds: float | None) -> Reply:
        riders = self._take_dropped() if "release" in request.DESCRIPTOR.fields_by_name else []
        try:
            if riders:
                request.release.extend(riders)
            method = self._methods[request.DESCRIPTOR.name]
            reply = method(_serialize(request), timeout=timeout_seconds)
            riders.clear()
        except grpc.RpcError as error:
            raise from_rpc(error, self.address) from None
        finally:
            self.dropped.extend(riders)
        return reply_type.FromString(reply)

    def close(self) -> None:
        self._channel.close()

    def _take_dropped(self) -> list[str]:
        handles = []
        with contextlib.suppress(IndexError):  # Another thread may take the last one.
            while self.dropped:
                handles.append(self.dropped.popleft())
        return handles


def _serialize(request: Message) -> bytes:
    with contextlib.suppress(EncodeError):
        payload = request.SerializeToString()
        if len(payload) <= _MAX_MESSAGE_BYTES:
            return payload
    message = "the request is larger than the 2 GiB that a gRPC message can hold"
    raise Error(grpc.StatusCode.RESOURCE_EXHAUSTED, message, "LIMIT_EXCEEDED")


class _Lease:
    """A lease, and a thread that renews it until told to revoke it and close the channel."""

    def __init__(self, channel: _Channel, ttl_seconds: float, timeout_seconds: float) -> None:
        request = lifetime_pb2.GrantLeaseRequest()
        request.ttl.FromNanoseconds(round(ttl_seconds * 1e9))
        self.handle = channel.send(request, lifetime_pb2.GrantLeaseResponse, timeout_seconds).lease
        self._channel = channel
        # Unlike an Event, a SimpleQueue may be signalled by a finalizer.
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread = threading.Thread(
            target=self._run, args=(ttl_seconds / 3,), name="gradwire-lease", daemon=True
        )
        self._thread.start()
        atexit.register(self.end)

    def end_soon(self) -> None:
        self._stop.put(None)

    def end(self) -> None:
        self.end_soon()
        self._thread.join()

    def _run(self, interval_seconds: float) -> None:
        while not self._wait_for_stop(interval_seconds):
            renewal = lifetime_pb2.KeepLeaseAliveRequest(lease=self.handle)
            self._try_to_send(renewal, lifetime_pb2.KeepLeaseAliveResponse)
        revocation = lifetime_pb2.RevokeLeaseRequest(lease=self.handle)
        self._try_to_send(revocation, lifetime_pb2.RevokeLeaseResponse)
        self._channel.close()
        atexit.unregister(self.end)

    def _wait_for_stop(self, seconds: float) -> bool:
        try:
            self._stop.get(timeout=seconds)
        except queue.Empty:
            return False
        return True

    def _try_to_send(self, request: Message, reply_type: type[Message]) -> None:
        # A lost lease shows in the user's next call, and one that isn't revoked expires.
        with contextlib.suppress(Error):
            self._channel.send(request, reply_type, _LEASE_CALL_SECONDS)


class Connection:
    """What a client and its handles share. It closes once nothing refers to it. Thread-safe."""

    def __init__(
        self,
        address: str,
        *,
        timeout_seconds: float | None,
        connect_timeout_seconds: float,
        lease_seconds: float,
    ) -> None:
        self.address = address
        self.closed = False
        self._timeout_seconds = timeout_seconds
        self._channel = _Channel(address)
        try:
            self._lease = _Lease(self._channel, lease_seconds, connect_timeout_seconds)
        except BaseException:
            self._channel.close()
            raise
        weakref.finalize(self, self._lease.end_soon)

    def call(
        self, request: Any, reply_type: type[Reply], timeout_seconds: float | None = None
    ) -> Reply:
        """Fills in what the request has of `lifetime` and `format`, and sends it."""
        if self.closed:
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")
        fields = request.DESCRIPTOR.fields_by_name
        if "lifetime" in fields:
            request.lifetime.lease = self._lease.handle
        if "format" in fields:
            request.format.encoding = tensor_pb2.ENCODING_BYTES
            request.format.max_bytes = _MAX_MESSAGE_BYTES
        return self._channel.send(request, reply_type, timeout_seconds or self._timeout_seconds)

    def drop(self, handle: str) -> None:
        """Has a later call release the handle. Safe in a finalizer."""
        self._channel.dropped.append(handle)

    def close(self) -> None:
        self.closed = True
        self._lease.end()
