"""Several calls in one round trip."""

from __future__ import annotations

from typing import Any

import grpc

from gradwire._channel import INLINE_BYTES, MAX_MESSAGE_BYTES, Channel
from gradwire._errors import Error, make_error
from gradwire._pipeline import Pipeline, Step
from gradwire._retry import is_transient
from gradwire.v1 import batch_pb2

_MAX_STEPS = 10_000
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class Batch(Pipeline):
    """Holds steps back until a result is needed, or until they fill a message."""

    def __init__(self, channel: Channel, request_id: str | None) -> None:
        super().__init__(channel, _MAX_STEPS)
        self._request_id = request_id
        self._held_bytes = 0

    def _make_room(self, request: Any) -> None:
        size_bytes = request.ByteSize()
        if len(self._unanswered) == _MAX_STEPS or self._held_bytes + size_bytes > INLINE_BYTES:
            self._drain()
        self._held_bytes += size_bytes

    def _added(self, step: Step) -> None:
        pass

    def _wait_for(self, steps_done: int) -> None:
        with self._changed:
            try:
                while self._unanswered and self.steps_done < steps_done:
                    self._send()
            except Error as error:
                self._fail(error)
            except BaseException:
                # The steps may have run, so they must never be sent under another id.
                self._fail(Error(grpc.StatusCode.CANCELLED, "the batch was interrupted"))
                raise

    def _close(self, cause: BaseException | None) -> None:
        if cause is None:
            self._drain()
        with self._changed:
            self._fail(Error(grpc.StatusCode.CANCELLED, "the batch ended before this was sent"))

    def _send(self) -> None:
        request = batch_pb2.RunBatchRequest(max_bytes=MAX_MESSAGE_BYTES)
        for step in self._unanswered:
            step.encode(request.steps.add())
        chosen = self._request_id
        if chosen and self.steps_done:
            chosen = f"{chosen}/{self.steps_done}"
        self._channel.ids.stamp(request.request_id, chosen)
        self._held_bytes = 0

        reply = self._channel.send(request, batch_pb2.RunBatchResponse)
        for result in reply.results:
            self._answer(result)
        if reply.HasField("failure"):
            failure = reply.failure
            error = make_error(_CODES[failure.code], failure.message, failure.info.reason)
            # A lost connection can cut a batch short. The rest then goes as a new one.
            if not (reply.results and is_transient(error)):
                raise error
