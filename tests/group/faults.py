"""A collective that is struck while its bytes are moving."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gradwire
from tests.group.cluster import outcomes, together

TIMEOUT_SECONDS = 4


def shard_of(client, rank, floats):
    """Rank r's elements are all 2**r, so that a sum tells who is in it."""
    params = client.parameters(f"w = zeros({floats}) + {2**rank}")
    return client.graph("loss = sum(w * w) / 2").gradient(params).grads


def element_of(grads):
    statistics = grads.statistics()["w"]
    assert statistics["min"] == statistics["max"]
    return statistics["min"]


def written_bytes(server):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{server.process.pid}/io").read_text())[1])


def reduce_and_strike(sets, watched, strike):
    """Strikes once the watched server has sent some. Returns each rank's result or error."""
    enough = written_bytes(watched) + 2**20
    with ThreadPoolExecutor(1) as thread:
        results = thread.submit(
            outcomes, lambda it: it.all_reduce(timeout_seconds=TIMEOUT_SECONDS), sets
        )
        while written_bytes(watched) < enough and not results.done():
            time.sleep(0.0005)
        strike()
        return results.result()


def assert_all_or_nothing(sets, results, ranks):
    for rank in ranks:
        failed = isinstance(results[rank], gradwire.Error)
        assert not failed or results[rank].reason == "PEER_FAILED", results[rank]
        assert element_of(sets[rank]) == (2**rank if failed else 2 ** len(sets) - 1)


def assert_a_repeat_gives_the_sum(sets):
    together(lambda it: it.all_reduce(), sets)
    assert [(element_of(it), it.weight) for it in sets] == [(2 ** len(sets) - 1, len(sets))] * len(
        sets
    )
