"""When to send a call again, and the request ids that make that safe."""

from __future__ import annotations

import random
import secrets
import threading
import time
from collections import OrderedDict

import grpc

from gradwire._errors import Error, invalid
from gradwire.v1 import retry_pb2

_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 1.0
_REMEMBERED_IDS = 100_000
# Not the module's generator, whose sequence a user may have seeded.
_JITTER = random.SystemRandom()


def is_transient(error: Error) -> bool:
    """Whether the failure is the connection's rather than the call's."""
    if error.reason:
        return error.reason in ("SERVER_STOPPING", "CANCELLED")
    # A deadline that passes before the client's own is a proxy's.
    return error.code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


class Attempts:
    """Paces the attempts at one call, within its deadline.

    Only the pauses count against `retry_seconds`, so that a long call has as many attempts as a
    short one.
    """

    def __init__(self, retry_seconds: float, timeout_seconds: float | None = None) -> None:
        self._budget_seconds = retry_seconds
        self._deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def pause_after(self, error: Error) -> bool:
        """Waits until the next attempt is due. False if there is to be none."""
        pause = self._pause_seconds * _JITTER.uniform(0.5, 1)
        left = self.seconds_left()
        if not is_transient(error) or pause > self._budget_seconds:
            return False
        if left is not None and pause >= left:
            return False
        time.sleep(pause)
        self._budget_seconds -= pause
        self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)
        return True


class RequestIds:
    """Issues request ids with the server's epoch and time. Thread-safe."""

    def __init__(self) -> None:
        # The epoch, and how far the server's clock is ahead of time.monotonic_ns().
        self._clock = ("", 0)
        self._lock = threading.Lock()
        self._first_issues: OrderedDict[str, tuple[str, int]] = OrderedDict()

    def set_clock(self, clock: retry_pb2.ServerClock) -> None:
        """The reply took time to arrive, so issue times err on the early side, which is safe."""
        self._clock = (clock.epoch, clock.now.ToNanoseconds() - time.monotonic_ns())

    def stamp(self, message: retry_pb2.RequestId, chosen: str | None = None) -> None:
        """Fills in a new id, or the one that the user chose."""
        epoch, offset_ns = self._clock
        issue = (epoch, time.monotonic_ns() + offset_ns)
        if chosen is not None:
            issue = self._first_issue(chosen, issue)
        message.id = chosen or secrets.token_hex(16)
        message.epoch, issue_ns = issue
        if message.epoch:
            message.issue_time.FromNanoseconds(issue_ns)

    def _first_issue(self, chosen: str, now: tuple[str, int]) -> tuple[str, int]:
        """A repeat must carry the first time, or a server that forgot it would run it again."""
        if not isinstance(chosen, str) or not chosen:
            raise invalid(f"request_id must be a string that isn't empty, but is {chosen!r}")
        with self._lock:
            first = self._first_issues.setdefault(chosen, now)
            if len(self._first_issues) > _REMEMBERED_IDS:
                self._first_issues.popitem(last=False)
        return first
