"""Calls that are sent in order, without waiting for each reply."""

from __future__ import annotations

import queue
import threading
from typing import Any

import grpc

from gradwire._channel import Channel, serialize
from gradwire._errors import Error
from gradwire._pipeline import Pipeline, Step
from gradwire._retry import Attempts
from gradwire.v1 import batch_pb2

# Every step is settled by then, so a server that is slow to end the stream needn't be waited for.
_FAREWELL_SECONDS = 1.0


class Stream(Pipeline):
    """Sends each step at once. A thread takes the replies, and reconnects when it must."""

    def __init__(self, channel: Channel, window: int) -> None:
        super().__init__(channel, window)
        # What the present connection has yet to send. None ends it.
        self._outbox: queue.SimpleQueue[bytes | None] | None = None
        self._call: grpc.RpcContext | None = None
        self._thread = threading.Thread(target=self._run, name="gradwire-stream", daemon=True)
        self._thread.start()

    def _make_room(self, request: Any) -> None:
        self._wait_for(self.steps_done + len(self._unanswered) - self._window + 1)

    def _added(self, step: Step) -> None:
        request = step.request
        # Even a step that changes nothing needs an id: sent again, it would see later steps' work.
        if "request_id" in request.DESCRIPTOR.fields_by_name and not request.request_id.id:
            self._channel.ids.stamp(request.request_id)
        self._channel.board(request)
        try:
            self._post(step)
        except Error:
            self._unanswered.pop()
            raise
        self._changed.notify_all()

    def _wait_for(self, steps_done: int) -> None:
        with self._changed:
            while self._failure is None and self.steps_done < steps_done:
                if not self._changed.wait(self._channel.timeout_seconds):
                    address = self._channel.address
                    message = f"the deadline passed before the server at {address} answered"
                    self._fail(Error(grpc.StatusCode.DEADLINE_EXCEEDED, message))

    def _close(self, cause: BaseException | None) -> None:
        try:
            if cause is None:
                self._drain()
            elif isinstance(cause, Exception):  # The steps are sent, so learn what became of them.
                with self._changed:
                    self._wait_for(self.steps_done + len(self._unanswered))
        finally:
            with self._changed:
                self._fail(Error(grpc.StatusCode.CANCELLED, "the stream was interrupted"))
            self._thread.join(_FAREWELL_SECONDS)

    def _fail(self, error: Error) -> None:
        if self._unanswered and self._call is not None:
            self._call.cancel()
        for step in self._unanswered:
            self._channel.dropped.extend(getattr(step.request, "release", ()))
        super()._fail(error)
        if self._outbox is not None:
            self._outbox.put(None)

    def _post(self, step: Step) -> None:
        message = batch_pb2.RunStreamRequest()
        step.encode(message.step)
        payload = serialize(message)
        if self._outbox is not None:
            self._outbox.put(payload)

    def _run(self) -> None:
        try:
            self._keep_connected()
        finally:  # Even a fault here must not leave the user waiting.
            with self._changed:
                self._fail(Error(grpc.StatusCode.INTERNAL, "the stream's replies were unreadable"))

    def _keep_connected(self) -> None:
        attempts = Attempts(self._channel.retry_seconds)
        while self._wait_for_work():
            steps_done = self.steps_done
            try:
                with self._channel.translating_errors():
                    self._converse()
            except Error as error:
                if self.steps_done > steps_done:
                    attempts = Attempts(self._channel.retry_seconds)
                if not attempts.pause_after(error):
                    with self._changed:
                        self._fail(error)

    def _wait_for_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._unanswered or self._failure)
            return self._failure is None

    def _converse(self) -> None:
        """Sends the unanswered steps on a new stream, and takes replies until it ends."""
        outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        try:
            with self._changed:
                if self._failure is not None:
                    return
                self._outbox = outbox
                for step in self._unanswered:
                    self._post(step)
                self._call = call = self._channel.run_stream(iter(outbox.get, None))
            for payload in call:
                with self._changed:
                    if self._failure is None:
                        self._answer(batch_pb2.RunStreamResponse.FromString(payload).result)
        finally:
            with self._changed:
                self._outbox = self._call = None
            outbox.put(None)
