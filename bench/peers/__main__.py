"""python -m bench.peers eager|compile|jax DEVICE: a peer's worker (see bench/workers.py)."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from bench.peers.peer import Call, Peer
from bench.tensor_files import read_tensors, write_tensors


def make_peer(name: str, device: str) -> Peer:
    # Imported here, so that a process loads one framework alone.
    if name == "jax":
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        from bench.peers.jax_peer import JaxPeer

        return JaxPeer(device)
    from bench.peers.torch_peer import TorchPeer

    return TorchPeer(device, compiled=name == "compile")


def timed(call: Call) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    result = call()
    return (time.perf_counter() - start) * 1e3, result


class Commands:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def describe(self) -> dict[str, Any]:
        return {"version": self._peer.version}

    def load(self, name: str, **workload: Any) -> dict[str, Any]:
        tensors = (read_tensors(workload[group]) for group in ("params", "inputs"))
        self._call, self._names = self._peer.prepare(name, *tensors)
        return {}

    def first(self) -> dict[str, Any]:
        return {"first_ms": timed(self._call)[0]}

    def answer(self, folder: str) -> dict[str, Any]:
        named = dict(zip(self._names, map(self._peer.to_numpy, self._call()), strict=True))
        return {"files": write_tensors(named, Path(folder))}

    def time(self, seconds: float, min_calls: int) -> dict[str, Any]:
        call_ms: list[float] = []
        end = time.perf_counter() + seconds
        while len(call_ms) < min_calls or time.perf_counter() < end:
            call_ms.append(timed(self._call)[0])
        return {"call_ms": call_ms}

    def gpu_memory(self) -> dict[str, Any]:
        used_bytes, peak_bytes = self._peer.gpu_memory()
        return {"used_bytes": used_bytes, "peak_bytes": peak_bytes}

    def measure_limits(self, size: int, count: int) -> dict[str, Any]:
        multiply_ms, copy_ms = (
            min(timed(call)[0] for _ in range(8)) for call in self._peer.prepare_limits(size, count)
        )
        return {
            "gflop_per_s": 2 * size**3 / multiply_ms / 1e6,
            "gb_per_s": 8 * count / copy_ms / 1e6,
        }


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
