"""Who keeps an object on the server alive."""

from __future__ import annotations

import secrets
import threading
import weakref
from collections.abc import Callable
from typing import Any

from gradwire._pending import Pending

_CLAIMS: weakref.WeakValueDictionary[str, Claim] = weakref.WeakValueDictionary()


class Claim:
    """The handle of an object that a call made, or will make. Its end releases the object.

    Args:
        pick: Finds the handle in the reply.
        drop: Has the handle released, from a finalizer. None for an object that has a name.
        suffix: What follows the step's label where a later step refers to this handle.
    """

    def __init__(
        self,
        reply: Pending[Any],
        pick: Callable[[Any], str],
        drop: Callable[[str], None] | None,
        suffix: str = "",
    ) -> None:
        self._owned: str | None = None
        self._drop = drop
        self._thread = threading.get_ident()
        self._reference = f"${reply.label}{suffix}"
        self._placeholder = ""
        if not reply.done:
            # Random, so that no text of the user's can be taken for it.
            self._placeholder = f"${secrets.token_hex(16)}"
            _CLAIMS[self._placeholder] = self
        self._handle = reply.then(lambda message: self._take(pick(message)))

    @staticmethod
    def find(token: str) -> Claim | None:
        return _CLAIMS.get(token)

    @property
    def pending(self) -> bool:
        return not self._handle.done

    @property
    def token(self) -> str:
        """What to put in a request: the handle, or a placeholder within its batch or stream."""
        if self.pending and self._thread == threading.get_ident():
            return self._placeholder
        return self._handle.result()

    @property
    def on_the_wire(self) -> str:
        """What takes the token's place when a step is sent."""
        return self._reference if self.pending else self._handle.result()

    def _take(self, handle: str) -> str:
        # A repeated request id gives the same handle again, and the first claim stays its owner.
        owner = _CLAIMS.setdefault(handle, self)
        if owner is self:
            self._owned = handle
        else:
            self._owner = owner
        return handle

    def __del__(self) -> None:
        if self._owned and self._drop:
            self._drop(self._owned)
