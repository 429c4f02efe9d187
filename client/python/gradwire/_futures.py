"""Calls that run in the background, for threads and for asyncio."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar, cast

import grpc

from gradwire._errors import Error
from gradwire._reprs import brief

Value = TypeVar("Value")


class Future(concurrent.futures.Future[Value]):
    """From `Client.submit`. Await it, or use it as any `concurrent.futures.Future`.

    It can be cancelled until it is done. That cancels the call under way, which then happens
    wholly or not at all, and the function gets no further than its next call.
    """

    _call: grpc.RpcContext | None = None

    def cancel(self) -> bool:
        cancelled = super().cancel()
        if cancelled and (call := self._call) is not None:
            call.cancel()
        return cancelled

    def __await__(self) -> Generator[Any, None, Value]:
        return asyncio.wrap_future(self).__await__()

    def __repr__(self) -> str:
        if not self.done():
            return "<gradwire.Future pending>"
        if self.cancelled():
            return "<gradwire.Future cancelled>"
        if (error := self.exception()) is not None:
            return f"<gradwire.Future failed: {error}>"
        return f"<gradwire.Future of {brief(self.result())}>"


class _PerThread(threading.local):
    future: Future[Any] | None = None


_THREAD = _PerThread()


def fulfil(future: Future[Value], function: Callable[[], Value]) -> None:
    """The future isn't marked as running until the end, since that would bar cancelling it."""
    _THREAD.future = future
    try:
        check_cancelled()
        value = function()
    except BaseException as error:
        if future.set_running_or_notify_cancel():
            future.set_exception(error)
    else:
        if future.set_running_or_notify_cancel():
            future.set_result(value)
    finally:
        _THREAD.future = None


def check_cancelled() -> None:
    if _THREAD.future is not None and _THREAD.future.cancelled():
        raise _cancelled()


@contextlib.contextmanager
def cancellable(call: grpc.RpcContext) -> Iterator[None]:
    """The call ends with the block, or sooner if this thread's future is cancelled."""
    future = _THREAD.future
    try:
        if future is not None:
            future._call = call
            check_cancelled()
        yield
    finally:
        call.cancel()
        if future is not None:
            future._call = None


def reply_of(method: Any, request: Any, seconds: float | None) -> bytes:
    """Calls a method that has one reply. gRPC's blocking form is faster, but can't be cancelled."""
    if _THREAD.future is None:
        return cast(bytes, method(request, timeout=seconds))
    call = method.future(request, timeout=seconds)
    try:
        with cancellable(call):
            return cast(bytes, call.result())
    except grpc.FutureCancelledError:
        raise _cancelled() from None


def _cancelled() -> Error:
    return Error(grpc.StatusCode.CANCELLED, "the future was cancelled")
