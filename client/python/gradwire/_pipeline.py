"""What a batch and a stream share: steps that run in order, up to the first that fails."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any

from gradwire._channel import Channel
from gradwire._claim import Claim
from gradwire._errors import Error
from gradwire._pending import Pending
from gradwire.v1 import batch_pb2, tensor_pb2

_STEP_FIELDS = {
    field.message_type.name: field.name
    for field in batch_pb2.Step.DESCRIPTOR.fields
    if field.message_type is not None
}


def is_step(request: Any) -> bool:
    return request.DESCRIPTOR.name in _STEP_FIELDS


def _claims_in(message: Any) -> Iterator[tuple[Any, str | int, Claim]]:
    """Each token of a claim, as its message and field or as its list and position."""
    for field, value in message.ListFields():
        if field.type == field.TYPE_STRING:
            lone = isinstance(value, str)
            for position, text in enumerate([value] if lone else value):
                if claim := Claim.find(text):
                    yield (message, field.name, claim) if lone else (value, position, claim)
        elif field.type == field.TYPE_MESSAGE and not _holds_no_handle(field.message_type):
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _claims_in(part)


def _holds_no_handle(message_type: Any) -> bool:
    return message_type is tensor_pb2.Tensor.DESCRIPTOR or message_type.GetOptions().map_entry


class Step:
    """A call that hasn't been answered. It keeps alive the objects that it uses."""

    def __init__(self, request: Any, reply: Pending[Any]) -> None:
        self.request = request
        self.reply = reply
        self._field = _STEP_FIELDS[request.DESCRIPTOR.name]
        self._uses = list(_claims_in(request))

    def encode(self, message: batch_pb2.Step) -> None:
        """Refers to what unanswered steps make by their labels, and to the rest by handle."""
        for holder, key, claim in self._uses:
            if isinstance(key, str):
                setattr(holder, key, claim.on_the_wire)
            else:
                holder[key] = claim.on_the_wire
        message.label = self.reply.label
        getattr(message, self._field).CopyFrom(self.request)

    def answer(self, result: batch_pb2.StepResult) -> None:
        self.reply.resolve(getattr(result, self._field))


class Pipeline(ABC):
    """A `client.batch()` or a `client.stream()`."""

    def __init__(self, channel: Channel, window: int) -> None:
        #: How many steps are known to have been done.
        self.steps_done = 0
        self._channel = channel
        self._window = window
        self._changed = threading.Condition()
        self._unanswered: deque[Step] = deque()
        self._failure: Error | None = None

    def __repr__(self) -> str:
        waiting = len(self._unanswered)
        return f"<gradwire.{type(self).__name__}: {self.steps_done} done, {waiting} unanswered>"

    def _submit(self, request: Any) -> Pending[Any]:
        with self._changed:
            self._make_room(request)
            self._check()
            number = self.steps_done + len(self._unanswered)
            # Only unanswered steps are referred to by label, so labels can go round.
            label = f"s{number % self._window}"
            step = Step(request, Pending(lambda: self._wait_for(number + 1), label))
            self._unanswered.append(step)
            self._added(step)
            return step.reply

    def _drain(self) -> None:
        """Returns once every step so far is done."""
        with self._changed:
            self._wait_for(self.steps_done + len(self._unanswered))
            self._check()

    def _check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def _answer(self, result: batch_pb2.StepResult) -> None:
        self._unanswered[0].answer(result)
        self._unanswered.popleft()
        self.steps_done += 1
        self._changed.notify_all()

    def _fail(self, error: Error) -> None:
        """Ends the pipeline. The unanswered steps' results all raise `error`."""
        if self._failure is not None:
            return
        if self._unanswered:
            call = self._unanswered[0].request.DESCRIPTOR.name.removesuffix("Request")
            kind = type(self).__name__.lower()
            error.add_note(f"in step {self.steps_done + 1} of a {kind}: {call}")
        self._failure = error
        while self._unanswered:
            self._unanswered.popleft().reply.fail(error)
        self._changed.notify_all()

    @abstractmethod
    def _make_room(self, request: Any) -> None:
        """Leaves fewer than `window` steps unanswered."""

    @abstractmethod
    def _added(self, step: Step) -> None: ...

    @abstractmethod
    def _wait_for(self, steps_done: int) -> None:
        """Returns once that many steps are done, or the pipeline has failed."""

    @abstractmethod
    def _close(self, cause: BaseException | None) -> None:
        """Leaves no step unanswered. `cause` is what ended the user's block early."""
