from collections.abc import Callable
from typing import Any, Protocol

from bench.workloads import Tensors

# It returns its results once the device has finished.
Call = Callable[[], list[Any]]
# With a name for each of them: "loss", or that of a parameter.
Prepared = tuple[Call, list[str]]


class Peer(Protocol):
    version: str

    def prepare(self, name: str, params: Tensors, inputs: Tensors) -> Prepared:
        """Moves the tensors to the device."""

    def to_numpy(self, tensor: Any) -> Any: ...

    def gpu_memory(self) -> tuple[int, int]:
        """The bytes in its tensors now, and at the most: since the last call, if it can tell."""

    def prepare_limits(self, size: int, count: int) -> tuple[Call, Call]:
        """A product of square matrices of this size, and a copy of `count` floats."""
