"""Values that arrive later, because their call is in a batch or a stream."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from gradwire._errors import Error
from gradwire._reprs import brief

Value = TypeVar("Value")
Other = TypeVar("Other")


class Pending(Generic[Value]):
    """A call's reply, or something made from it. Thread-safe.

    Unlike with a Future, asking for the result is what sends a batch.
    """

    _value: Value

    def __init__(self, wait: Callable[[], None] | None = None, label: str = "") -> None:
        #: What later steps call the step whose reply this is.
        self.label = label
        self.done = False
        self.error: Error | None = None
        self._wait = wait
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], None]] = []

    @staticmethod
    def of(value: Other) -> Pending[Other]:
        pending: Pending[Other] = Pending()
        pending._value, pending.done = value, True
        return pending

    def result(self) -> Value:
        if (wait := self._wait) is not None:
            wait()
        if self.error is not None:
            raise self.error
        return self._value

    def then(self, convert: Callable[[Value], Other]) -> Pending[Other]:
        """`convert` runs in whichever thread gets the reply, so it must make no call."""
        converted: Pending[Other] = Pending(self._wait)

        def pass_on() -> None:
            if self.error is None:
                converted.resolve(convert(self._value))
            else:
                converted.fail(self.error)

        with self._lock:
            if not self.done:
                self._callbacks.append(pass_on)
                return converted
        pass_on()
        return converted

    def resolve(self, value: Value) -> None:
        self._value = value
        self._finish()

    def fail(self, error: Error) -> None:
        self.error = error
        self._finish()

    def _finish(self) -> None:
        with self._lock:
            self.done = True
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()
        self._wait = None


class Record:
    """A call's result. Reading an attribute that comes from the reply waits for the reply."""

    def __init__(self, later: Pending[dict[str, Any]], **known: object) -> None:
        vars(self).update(known)
        self._later = later
        if later.done:
            self._fill_in()

    def _fill_in(self) -> None:
        if (later := vars(self).get("_later")) is not None:
            vars(self).update(later.result())
            vars(self).pop("_later", None)

    if not TYPE_CHECKING:  # A type checker would let any name pass.

        def __getattr__(self, name):
            if not name.startswith("_"):
                self._fill_in()
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        later = vars(self).get("_later")
        if later is not None and (not later.done or later.error):
            return f"<gradwire.{type(self).__name__} {'failed' if later.done else 'pending'}>"
        self._fill_in()
        shown = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        # What was asked for comes first, and what wasn't is left out.
        fields = ", ".join(
            f"{name}={brief(shown[name])}"
            for name in sorted(shown, key=lambda name: (name != "outputs", name == "stats"))
            if shown[name] is not None and not (isinstance(shown[name], dict) and not shown[name])
        )
        return f"{type(self).__name__}({fields})"
