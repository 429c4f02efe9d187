"""python -m bench.peers eager|compile|jax DEVICE: a peer's worker (see bench/workers.py)."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from bench.tensor_files import read_tensors, write_tensors
from bench.workloads import Tensors


class Peer(Protocol):
    version: str

    def prepare(self, name: str, params: Tensors, inputs: Tensors) -> Callable[[], Any]:
        """Moves the tensors to the device. The call returns once the device has finished."""

    def fetch(self, result: Any, params: Tensors) -> Tensors:
        """A call's loss, and its gradients under their parameters' names."""


def make_peer(name: str, device: str) -> Peer:
    # Imported here, so that a process loads one framework alone.
    if name == "jax":
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        from bench.peers.jax_peer import JaxPeer

        return JaxPeer(device)
    from bench.peers.torch_peer import TorchPeer

    return TorchPeer(device, compiled=name == "compile")


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return (time.perf_counter() - start) * 1e3, result


class Commands:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def describe(self) -> dict[str, Any]:
        return {"version": self._peer.version}

    def load(self, name: str, results: str, **workload: Any) -> dict[str, Any]:
        params = read_tensors(workload["params"])
        self._call = self._peer.prepare(name, params, read_tensors(workload["inputs"]))
        first_ms, result = timed(self._call)
        files = write_tensors(self._peer.fetch(result, params), Path(results))
        return {"first_ms": first_ms, "results": files}

    def time(self, seconds: float, min_calls: int) -> dict[str, Any]:
        call_ms: list[float] = []
        end = time.perf_counter() + seconds
        while len(call_ms) < min_calls or time.perf_counter() < end:
            call_ms.append(timed(self._call)[0])
        return {"call_ms": call_ms}

    def measure_copy(self) -> dict[str, Any]:
        from bench.peers.torch_peer import copy_bytes_per_second

        return {"bytes_per_second": copy_bytes_per_second()}


def main(name: str, device: str) -> None:
    # Whatever a framework prints must stay out of the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    commands = Commands(make_peer(name, device))
    for line in sys.stdin:
        request = json.loads(line)
        reply = getattr(commands, request.pop("command"))(**request)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
