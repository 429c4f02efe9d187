"""The lease under which a client's objects live."""

from __future__ import annotations

import atexit
import contextlib
import queue
import threading

from gradwire._channel import Channel
from gradwire._errors import Error
from gradwire._retry import Attempts
from gradwire.v1 import lifetime_pb2

# These bound how long a server that is gone, or has stopped answering, can hold up connecting and
# closing.
_RETRY_SECONDS = 0.5
_TIMEOUT_SECONDS = 5.0


class Lease:
    """A lease, and a thread that renews it until told to revoke it and close the channel."""

    def __init__(self, channel: Channel, ttl_seconds: float, timeout_seconds: float) -> None:
        self._channel = channel
        self._retry_seconds = min(channel.retry_seconds, _RETRY_SECONDS)
        request = lifetime_pb2.GrantLeaseRequest()
        request.ttl.FromNanoseconds(round(ttl_seconds * 1e9))
        channel.ids.stamp(request.request_id)
        attempts = Attempts(self._retry_seconds, timeout_seconds)
        reply = channel.send(request, lifetime_pb2.GrantLeaseResponse, attempts)
        channel.ids.set_clock(reply.clock)
        self.handle = reply.lease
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
        # A lost lease shows in the user's next call, and one that isn't revoked expires.
        while not self._wait_for_stop(interval_seconds):
            with contextlib.suppress(Error):
                self._renew()
        with contextlib.suppress(Error):
            self._revoke()
        self._channel.close()
        atexit.unregister(self.end)

    def _wait_for_stop(self, seconds: float) -> bool:
        try:
            self._stop.get(timeout=seconds)
        except queue.Empty:
            return False
        return True

    def _renew(self) -> None:
        request = lifetime_pb2.KeepLeaseAliveRequest(lease=self.handle)
        reply = self._channel.send(request, lifetime_pb2.KeepLeaseAliveResponse, self._attempts())
        self._channel.ids.set_clock(reply.clock)

    def _revoke(self) -> None:
        request = lifetime_pb2.RevokeLeaseRequest(lease=self.handle)
        self._channel.send(request, lifetime_pb2.RevokeLeaseResponse, self._attempts())

    def _attempts(self) -> Attempts:
        return Attempts(self._retry_seconds, _TIMEOUT_SECONDS)
