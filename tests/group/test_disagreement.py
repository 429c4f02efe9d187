"""Calls that don't belong together give an error on every rank, and change nothing."""

import numpy as np
import pytest

from tests.group.cluster import outcomes, reasons, together
from tests.harness import BIN, refused, run, wait_until


def gradient_of(client, value=1.0, tensors=None, **options):
    tensors = tensors or {"w": np.zeros(3, "f")}
    entries = {name: np.full_like(tensor, value) for name, tensor in tensors.items()}
    return client.gradients(client.parameters(tensors), entries, **options)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"w": np.zeros(4, "f")}, "has 'w' of float32(4,) where rank 0 has 'w' of float32(3,)"),
        ({"w": np.zeros(3)}, "has 'w' of float64(3,) where"),
        ({"v\n": np.zeros(3, "f")}, "has 'v\\n' of float32(3,) where"),
        (
            {"w": np.zeros(3, "f"), "b": np.zeros(())},
            "has 'b' of float64() where rank 0 has nothing",
        ),
    ],
)
def test_different_tensors_are_named(clients, odd, words):
    sets = [*map(gradient_of, clients[:-1]), gradient_of(clients[-1], tensors=odd)]
    for error in outcomes(lambda it: it.all_reduce(), sets):
        assert error.reason == "COLLECTIVE_MISMATCH"
        assert f"rank {len(sets) - 1} {words}" in error.message
    assert [each.weight for each in sets] == [1] * len(sets)


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        ("sum", "narrow sum", "an all-reduce in bfloat16 where"),
        ("sum", "copy", "a broadcast of parameters from the newest rank where"),
        ("copy", "copy from 1", "from rank 1 where"),
        ("slow rule", "fast rule", "'lr' = 0.5 where rank 0 has 'lr' = 0.1"),
    ],
)
def test_different_calls_are_named(clients, usual, odd, words):
    def call(rank):
        params = clients[rank].parameters({"w": np.zeros(3, "f")})
        return {
            "sum": lambda: gradient_of(clients[rank]).all_reduce(),
            "narrow sum": lambda: gradient_of(clients[rank]).all_reduce(bfloat16=True),
            "copy": params.broadcast,
            "copy from 1": lambda: params.broadcast(1),
            "slow rule": lambda: params.optimizer("sgd", lr=0.1).broadcast(),
            "fast rule": lambda: params.optimizer("sgd", lr=0.5).broadcast(),
        }[odd if rank == 1 else usual]()

    for error in outcomes(call, range(len(clients))):
        assert (error.reason, words in error.message) == ("COLLECTIVE_MISMATCH", True), error


def test_a_step_on_only_some_ranks_is_found_by_version_and_mended_by_a_broadcast(clients):
    sets = [client.parameters({"w": np.ones(2)}) for client in clients]
    optimizers = [params.optimizer("sgd", lr=1, momentum=0.5) for params in sets]
    optimizers[1].step(sets[1].unflatten(np.ones(2)))

    def step(rank):
        optimizers[rank].step(sets[rank].unflatten(np.ones(2)).all_reduce(), average=True)

    for error in outcomes(step, range(len(clients))):
        assert error.reason == "RANKS_DIVERGED"
        assert "version 0 on rank 0 and at 1 on rank 1" in error.message
    assert together(lambda it: it.broadcast(), optimizers) == [1] * len(clients)
    together(step, range(len(clients)))
    assert [params.fetch()["w"].tolist() for params in sets] == [[-1.5, -1.5]] * len(clients)


def test_a_rank_that_never_comes_is_named_and_the_next_collective_works(clients):
    sets = [gradient_of(client) for client in clients]

    def reduce(rank):
        sets[rank].all_reduce(collective="odd" if rank == 1 else "usual", timeout_seconds=0.5)

    errors = outcomes(reduce, range(len(sets)))
    assert reasons(errors) == ["PEER_FAILED"] * len(sets)
    assert "waiting for rank 1" in errors[0].message
    together(lambda it: it.all_reduce(), sets)
    assert [each.weight for each in sets] == [len(sets)] * len(sets)


def test_a_second_collective_with_a_waiting_ones_id_is_refused(cluster, clients):
    sets = [gradient_of(client) for client in clients]
    waiting = clients[0].submit(sets[0].all_reduce)
    wait_until(lambda: cluster.servers[0].metrics()["gradwire_running_calls"] == 1)
    with refused("INVALID_ARGUMENT", "COLLECTIVE_MISMATCH", "an id of its own"):
        gradient_of(clients[0], 100).all_reduce()
    together(lambda it: it.all_reduce(), sets[1:])
    assert waiting.result().fetch()["w"][0] == len(sets)


@pytest.mark.parametrize("collective", ["", "step 7"])
@pytest.mark.parametrize("unfinished", ["none", "as it was", "restarted", "other gradients"])
def test_a_repeat_never_adds_twice(clients, collective, unfinished):
    size = len(clients)
    sets = [gradient_of(client, weight=rank + 1) for rank, client in enumerate(clients)]
    together(lambda it: it.all_reduce(collective=collective), sets)
    total = size * (size + 1) / 2
    # To the server, a new set with the same contents is one that missed the end.
    if unfinished == "restarted":
        sets[0].clear()
    elif unfinished != "none":
        sets[0] = gradient_of(clients[0], weight=1 if unfinished == "as it was" else 9)

    results = outcomes(lambda it: it.all_reduce(collective=collective), sets)
    if unfinished == "other gradients":
        assert reasons(results) == ["COLLECTIVE_MISMATCH"] * size
        return
    assert [(each.weight, each.count, each.fetch()["w"][0]) for each in results] == [
        (total, size, total)
    ] * size
    together(lambda it: it.all_reduce(collective="another"), sets)
    assert sets[0].weight == size * total


def test_bad_requests_are_refused_at_once(clients, cpu_client):
    with refused("FAILED_PRECONDITION", "NO_GROUP", "--peers"):
        gradient_of(cpu_client).all_reduce()
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "the root is 9"):
        clients[0].parameters({"w": 1.0}).broadcast(9)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "at most 256 bytes"):
        gradient_of(clients[0]).all_reduce(collective="x" * 257)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "above 0"):
        gradient_of(clients[0]).all_reduce(timeout_seconds=0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--peers=127.0.0.1:1,127.0.0.1:2", "go together"),
        ("--rank=0", "go together"),
        ("--peers=127.0.0.1:1,127.0.0.1:2 --rank=2", "from 0 to 1"),
        ("--peers=127.0.0.1:1,127.0.0.1:1 --rank=0", "listed twice"),
        ("--peers=127.0.0.1:0 --rank=0", "others can reach"),
        ("--peers=127.0.0.1 --rank=0", "HOST:PORT"),
        ("--peers=, --rank=0", "no address"),
        ("--peers=node.test:1 --rank=0", "--allow-insecure"),
        ("--collective-timeout=0", "above 0"),
        ("--peer-ca=ca.crt", "needs --tls-cert"),
    ],
)
def test_wrong_flags_stop_the_start(flags, words):
    finished = run(BIN / "gradwire-server", *flags.split())
    assert (finished.returncode, words in finished.stderr) == (2, True), finished.stderr
