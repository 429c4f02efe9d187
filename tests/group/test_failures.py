"""Dead and stalled peers."""

import signal
import time

import numpy as np
import pytest

import gradwire
from tests.group.cluster import Cluster, outcomes, reasons, size_on, together
from tests.group.faults import (
    TIMEOUT_SECONDS,
    assert_a_repeat_gives_the_sum,
    assert_all_or_nothing,
    reduce_and_strike,
    shard_of,
    written_bytes,
)
from tests.harness import PATIENCE_SECONDS, refused, wait_until


@pytest.fixture
def own(device):
    if size_on(device) < 2:
        pytest.skip("a peer needs a second GPU")
    patient = f"--collective-timeout={10 * PATIENCE_SECONDS}"
    with Cluster(size_on(device), patient, device=device) as running:
        yield running


def shards(clients, floats=8):
    return [shard_of(client, rank, floats) for rank, client in enumerate(clients)]


def floats_on(device):
    return 2**24 if device == "cpu" else 2**19


@pytest.mark.parametrize("victim", [0, 1])
def test_a_rank_killed_in_mid_collective_fails_it_and_can_come_back(own, device, victim):
    with own.clients(retry_seconds=0) as clients:
        sets = shards(clients, floats_on(device))
        results = reduce_and_strike(sets, own.servers[victim], lambda: own.kill(victim))
        assert_all_or_nothing(sets, results, set(range(len(sets))) - {victim})
        own.start(victim)
        with own.servers[victim].connect() as back:
            sets[victim] = shard_of(back, victim, floats_on(device))
            assert_a_repeat_gives_the_sum(sets)


def test_a_rank_stalled_in_mid_collective_fails_it_while_the_others_serve(own, device):
    with own.clients() as clients:
        sets, stalled = shards(clients, floats_on(device)), own.servers[1]

        def stall():
            stalled.process.send_signal(signal.SIGSTOP)
            assert clients[0].graph("y = 1 + 1").evaluate().outputs == {"y": 2}
            wait_until(lambda: own.servers[0].metrics()["gradwire_running_calls"] == 0)
            stalled.process.send_signal(signal.SIGCONT)

        results = reduce_and_strike(sets, stalled, stall)
        assert_all_or_nothing(sets, results, range(len(sets)))
        assert_a_repeat_gives_the_sum(sets)


def test_a_dead_rank_is_named_to_all_long_before_the_timeout():
    with (
        Cluster(3, f"--collective-timeout={10 * PATIENCE_SECONDS}") as cluster,
        cluster.clients() as clients,
    ):
        sets = shards(clients)
        cluster.kill(2)
        for error in outcomes(lambda it: it.all_reduce(), sets[:2]):
            assert error.reason == "PEER_FAILED"
            assert f"rank 2 ({cluster.addresses[2]}) cannot be reached" in error.message


def test_a_cancelled_collective_stops_moving_bytes_to_a_stalled_rank(own, device):
    with own.clients() as clients:
        sets, stalled = shards(clients, floats_on(device)), own.servers[1]
        enough = written_bytes(stalled) + 2**20
        # The others hear of it from Gloo, but not from NCCL.
        timeouts = [None, *[TIMEOUT_SECONDS if device == "cuda" else None] * (len(sets) - 1)]
        calls = [
            client.submit(grads.all_reduce, timeout_seconds=timeout)
            for client, grads, timeout in zip(clients, sets, timeouts, strict=True)
        ]
        while written_bytes(stalled) < enough and not calls[1].done():
            time.sleep(0.0005)
        stalled.process.send_signal(signal.SIGSTOP)
        calls[0].cancel()
        wait_until(lambda: own.servers[0].metrics()["gradwire_running_calls"] == 0)
        stalled.process.send_signal(signal.SIGCONT)
        wait_until(lambda: all(call.done() for call in calls))
        assert_a_repeat_gives_the_sum(sets)


def test_a_second_collective_on_a_busy_object_is_refused(own):
    with own.clients() as clients:
        sets = shards(clients)
        waiting = clients[0].submit(sets[0].all_reduce)
        wait_until(lambda: own.servers[0].metrics()["gradwire_running_calls"] == 1)
        with refused("INVALID_ARGUMENT", "COLLECTIVE_MISMATCH", "same object"):
            sets[0].all_reduce(collective="other")
        together(lambda it: it.all_reduce(), sets[1:])
        assert waiting.exception() is None


def test_a_calls_own_deadline_gets_the_cause_before_it_passes():
    with (
        Cluster(2) as cluster,
        gradwire.connect(cluster.addresses[0], timeout_seconds=TIMEOUT_SECONDS) as client,
    ):
        grads = shard_of(client, 0, 8)
        with refused("UNAVAILABLE", "PEER_FAILED", "waiting for rank 1"):
            grads.all_reduce()


def test_a_rank_without_room_fails_the_collective_and_nothing_else():
    with Cluster(2, "--tenant-memory-limit=14MiB") as cluster, cluster.clients() as clients:
        sets = shards(clients, 2**20)
        clients[1].graph("y = 1").release()  # With it go the parameters, which nothing holds.
        assert clients[1].info().memory_used_bytes < 5 * 2**20
        ballast = clients[1].parameters({"bytes": np.zeros(7 * 2**20, "uint8")})
        assert reasons(outcomes(lambda it: it.all_reduce(), sets)) == [
            "PEER_FAILED",
            "OUT_OF_MEMORY",
        ]
        ballast.release()
        assert_a_repeat_gives_the_sum(sets)


def test_a_cancelled_or_stopping_rank_leaves_the_wait():
    with Cluster(2) as cluster, cluster.clients(retry_seconds=0) as clients:
        sets, follower = shards(clients), cluster.servers[1]
        waiting = clients[1].submit(sets[1].all_reduce)
        wait_until(lambda: follower.metrics()["gradwire_running_calls"] == 1)
        waiting.cancel()
        wait_until(lambda: follower.metrics()["gradwire_running_calls"] == 0)
        assert_a_repeat_gives_the_sum(sets)

        waiting = clients[1].submit(sets[1].all_reduce)
        wait_until(lambda: follower.metrics()["gradwire_running_calls"] == 1)
        follower.process.terminate()
        assert waiting.exception().reason == "SERVER_STOPPING"
        assert follower.process.wait(PATIENCE_SECONDS) == 0


def test_a_broadcast_is_saved_though_the_version_stays(tmp_path):
    with Cluster(2, f"--state-dir={tmp_path}/{{rank}}") as cluster:
        with cluster.clients() as clients:
            sets = [
                client.parameters({"w": float(rank)}, name="model")
                for rank, client in enumerate(clients)
            ]
            sets[1].save()
            together(lambda it: it.broadcast(), sets)
            sets[1].save()
        cluster.kill(1)
        cluster.start(1)
        with cluster.servers[1].connect() as client:
            assert client.open("model").fetch() == {"w": 0}
