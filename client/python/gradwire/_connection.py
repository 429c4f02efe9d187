"""What a client and its handles share: the way to the server for each call."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gradwire._channel import INLINE_BYTES, MAX_MESSAGE_BYTES, Channel, Reply
from gradwire._claim import Claim
from gradwire._errors import Error, closed, invalid
from gradwire._lease import Lease
from gradwire._pending import Pending
from gradwire._pipeline import Pipeline, is_step
from gradwire._stats import Stats, decode_stats
from gradwire.v1 import lifetime_pb2, tensor_pb2


def lifetime(name: str | None, exist_ok: bool = False) -> lifetime_pb2.Lifetime | None:
    """None leaves the object to the client's lease."""
    if name is None:
        if exist_ok:
            raise invalid("exist_ok needs a name")
        return None
    if not isinstance(name, str) or not name:
        raise invalid(f"a name must be a string that isn't empty, but is {name!r}")
    return lifetime_pb2.Lifetime(name=name, open_existing=exist_ok)


class _PerThread(threading.local):
    pipeline: Pipeline | None = None
    last_stats: Pending[Stats] | None = None


class Connection:
    """A channel and a lease. It closes once nothing refers to it. Thread-safe."""

    def __init__(self, channel: Channel, lease_seconds: float, timeout_seconds: float) -> None:
        self.address = channel.address
        self.closed = False
        self._channel = channel
        self._thread = _PerThread()
        try:
            self._lease = Lease(channel, lease_seconds, timeout_seconds)
        except BaseException:
            channel.close()
            raise
        weakref.finalize(self, self._lease.end_soon)

    @property
    def channel(self) -> Channel:
        if self.closed:
            raise closed()
        return self._channel

    @property
    def last_stats(self) -> Pending[Stats] | None:
        """Of this thread's last call that reports any."""
        return self._thread.last_stats

    def note_stats(self, reply: Pending[Any]) -> None:
        self._thread.last_stats = reply.then(lambda message: decode_stats(message.stats))

    def call(self, request: Any, reply_type: type[Reply]) -> Reply:
        return self.submit(request, reply_type).result()

    def submit(
        self,
        request: Any,
        reply_type: type[Reply],
        request_id: str | None = None,
        *,
        changes_nothing: bool = False,
    ) -> Pending[Reply]:
        """Makes the call, or adds it to this thread's batch or stream.

        It fills in what the request has of `lifetime`, `format` and `request_id`. A call that
        `changes_nothing` is safe to repeat as it is, which spares the server remembering its reply.
        """
        channel, pipeline = self.channel, self._thread.pipeline
        self.fill_in(request)
        reply: Pending[Reply]
        if request_id is not None:
            channel.ids.stamp(request.request_id, request_id)
        if pipeline is not None and is_step(request):
            reply = pipeline._submit(request)
        else:
            self.catch_up()
            has_id = "request_id" in request.DESCRIPTOR.fields_by_name
            if has_id and request_id is None and not changes_nothing:
                channel.ids.stamp(request.request_id)
            reply = Pending.of(channel.send(request, reply_type))
        if "stats" in reply_type.DESCRIPTOR.fields_by_name:
            self.note_stats(reply)
        return reply

    def submit_if_small(
        self,
        request: Any,
        reply_type: type[Reply],
        request_id: str | None = None,
        *,
        changes_nothing: bool = False,
    ) -> Pending[Reply] | None:
        """As `submit`, but None where the reply's tensors should come in chunks. Nothing ran then.

        A refusal would end a batch or a stream, and a repeat under the user's id must get the same
        reply, so those take all that a message can hold.
        """
        if self._thread.pipeline is not None or request_id is not None:
            return self.submit(request, reply_type, request_id)
        request.format.max_bytes = INLINE_BYTES
        try:
            return self.submit(request, reply_type, changes_nothing=changes_nothing)
        except Error as error:
            if error.reason != "REPLY_TOO_LARGE":
                raise
        request.format.max_bytes = MAX_MESSAGE_BYTES
        return None

    def fill_in(self, request: Any) -> None:
        fields = request.DESCRIPTOR.fields_by_name
        if "lifetime" in fields:
            self.lease_unless_named(request.lifetime)
        if "format" in fields:
            request.format.encoding = tensor_pb2.ENCODING_BYTES
            request.format.max_bytes = request.format.max_bytes or MAX_MESSAGE_BYTES

    def lease_unless_named(self, life: lifetime_pb2.Lifetime) -> None:
        if not life.name:
            life.lease = self._lease.handle

    def claim(
        self,
        reply: Pending[Reply],
        pick: Callable[[Reply], str],
        *,
        name: str | None = None,
        suffix: str = "",
    ) -> Claim:
        """Takes on the handle that `pick` finds in the reply. A named object outlives this."""
        return Claim(reply, pick, None if name else self._channel.dropped.append, suffix)

    @contextlib.contextmanager
    def through(self, start: Callable[[Channel], Pipeline]) -> Iterator[Pipeline]:
        """Sends this thread's calls through a new batch or stream."""
        if self._thread.pipeline is not None:
            raise invalid("this thread is already in a batch or a stream")
        pipeline = self._thread.pipeline = start(self.channel)
        try:
            yield pipeline
        except BaseException as cause:
            pipeline._close(cause)
            raise
        else:
            pipeline._close(None)
        finally:
            self._thread.pipeline = None

    def catch_up(self) -> None:
        """Returns once this thread's earlier calls are done."""
        if self._thread.pipeline is not None:
            self._thread.pipeline._drain()

    def close(self) -> None:
        self.closed = True
        self._lease.end()
