from __future__ import annotations

from dataclasses import dataclass

from gradwire.v1 import stats_pb2


@dataclass(frozen=True, slots=True)
class Stats:
    """What a call cost. The first three counts don't grow with the tensors' sizes."""

    launches: int
    transfers: int
    host_waits: int
    #: Of the device's memory, read and written by the launches.
    moved_bytes: int
    queue_seconds: float
    compile_seconds: float
    compute_seconds: float
    device: str

    def __repr__(self) -> str:
        times = f"compute {1e3 * self.compute_seconds:.2f} ms"
        for name, seconds in (("compile", self.compile_seconds), ("queue", self.queue_seconds)):
            times += f", {name} {1e3 * seconds:.2f} ms" if seconds else ""
        counts = f"launches {self.launches}, transfers {self.transfers}, waits {self.host_waits}"
        return f"<gradwire.Stats on {self.device}: {counts}, {times}>"


def decode_stats(message: stats_pb2.CallStats) -> Stats:
    return Stats(
        launches=message.launches,
        transfers=message.transfers,
        host_waits=message.host_waits,
        moved_bytes=message.moved_bytes,
        queue_seconds=message.queue_seconds,
        compile_seconds=message.compile_seconds,
        compute_seconds=message.compute_seconds,
        device=message.device,
    )
