"""For scripts/check-group, which gives each rank a network namespace, joined by one bridge."""

import os
import subprocess

import pytest

import gradwire
from tests.group.cluster import Cluster, reasons
from tests.group.faults import (
    assert_a_repeat_gives_the_sum,
    assert_all_or_nothing,
    reduce_and_strike,
    shard_of,
)
from tests.group.training import Training

FLOATS = 2**25


class Hosts(Cluster):
    def __init__(self, size):
        super().__init__(
            size,
            "--allow-insecure",
            addresses=[f"10.77.0.{10 + rank}:50051" for rank in range(size)],
        )

    def wrapper(self, rank):
        return ["ip", "netns", "exec", f"{os.environ['NAMESPACE_PREFIX']}-{rank}"]


def isolate(size, state):
    """Isolated ports of a bridge lose each other's packets, and still reach the client."""
    for rank in range(size):
        subprocess.run(
            ["bridge", "link", "set", "dev", f"rank{rank}", "isolated", state], check=True
        )


@pytest.mark.parametrize("shares", [[3, 1], [1, 4, 2, 3]], ids=["two", "four"])
def test_training_goes_on_after_a_partition_and_a_killed_rank(cpu_client, shares):
    size = len(shares)
    with Hosts(size) as hosts, hosts.connect(shares=shares, retry_seconds=0) as group:
        shared, alone = Training(group), Training(cpu_client)

        def train(numbers):
            for number in numbers:
                shared.step(number)
                alone.step(number)
            shared.assert_alike_and_near(alone)

        train(range(5))

        sets = [shard_of(client, rank, FLOATS) for rank, client in enumerate(group.clients)]
        try:
            results = reduce_and_strike(sets, hosts.servers[1], lambda: isolate(size, "on"))
        finally:
            isolate(size, "off")
        assert reasons(results) == ["PEER_FAILED"] * size
        assert_all_or_nothing(sets, results, range(size))
        assert_a_repeat_gives_the_sum(sets)
        train(range(5, 10))

        sets = [shard_of(client, rank, FLOATS) for rank, client in enumerate(group.clients)]
        results = reduce_and_strike(sets, hosts.servers[1], lambda: hosts.kill(1))
        assert all(isinstance(result, gradwire.Error) for result in results)
        assert_all_or_nothing(sets, results, set(range(size)) - {1})
        hosts.start(1)
        group.repair()
        sets[1] = shard_of(group.clients[1], 1, FLOATS)
        assert_a_repeat_gives_the_sum(sets)
        train(range(10, 15))
