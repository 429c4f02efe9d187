"""Sends one large tensor to a server and fetches it back, with gRPC's default message limits."""

import argparse
import math
import sys
import time
from contextlib import closing

import numpy as np

import gradwire
from bench.workers import Server, memory_bytes

GIB = 2**30


def round_trip(size_bytes: int, device: str) -> bool:
    """Prints the figures. Returns whether the tensor came back as it went."""
    # Every element differs, so a chunk out of place shows.
    sent = np.arange(size_bytes // 8, dtype=np.int64)
    with closing(Server(device)) as server, gradwire.connect(server.address()) as client:
        idle_bytes = memory_bytes(server.pid, "VmRSS")
        start = time.perf_counter()
        params = client.parameters({"x": sent})
        uploaded = time.perf_counter()
        received = params.fetch()["x"]
        downloaded = time.perf_counter()
        server_bytes, client_bytes = (memory_bytes(each, "VmHWM") for each in (server.pid, "self"))

    for name, seconds in (("upload", uploaded - start), ("download", downloaded - uploaded)):
        rate = sent.nbytes / seconds / 1e9
        print(f"{name} of {sent.nbytes / GIB:.3g} GiB: {seconds:.2f} s, {rate:.2f} GB/s")
    print(f"server's peak memory: {server_bytes / GIB:.3f} GiB, from {idle_bytes / GIB:.3f} idle")
    print(f"client's peak memory: {client_bytes / GIB:.3f} GiB, with both tensors")
    return np.array_equal(sent, received)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench transfer", description=__doc__)
    parser.add_argument("--gib", type=float, default=3, help="the tensor's size (default: 3)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    if not 0 < options.gib < math.inf:
        parser.error("--gib must be a finite number above 0")
    whole = round_trip(round(options.gib * GIB), options.device)
    print("it came back whole" if whole else "FAILED: it came back changed")
    return 0 if whole else 1


if __name__ == "__main__":
    sys.exit(main())
