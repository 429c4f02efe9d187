"""All-reduce and broadcast, over Gloo and over NCCL, for a group of any size."""

import numpy as np
import pytest

import gradwire
from tests.group.cluster import together
from tests.harness import assert_tensors

SHAPES = {
    "matrix": ("float32", (33, 7)),
    "scalar": ("float32", ()),
    "double": ("float64", (5,)),
    "half": ("float16", (3,)),
    "empty": ("float32", (0, 2)),
    "table": ("float32", (300, 4)),
    "wide table": ("float64", (40, 3)),
}


def zeros(client):
    tensors = {name: np.zeros(shape, dtype) for name, (dtype, shape) in SHAPES.items()}
    return client.parameters(tensors | {"count": np.arange(3)})


def random_entries(random):
    """Small integers, so that every sum is exact. Each is absent, sparse or dense."""
    entries, dense = {}, {}
    for name, (_, shape) in SHAPES.items():
        form = random.choice(["absent", "dense", *["sparse"] * 4 * ("table" in name)])
        if form == "dense":
            entries[name] = dense[name] = np.asarray(random.integers(-4, 5, shape), float)
        elif form == "sparse":
            rows = random.integers(shape[0], size=random.choice([0, 1, 9, 30]))
            values = random.integers(-4, 5, (len(rows), shape[1])).astype(float)
            entries[name], dense[name] = gradwire.SparseRows(rows, values), np.zeros(shape)
            np.add.at(dense[name], rows, values)
    return entries, dense


@pytest.mark.parametrize("seed", range(8))
def test_every_rank_gets_the_sum_of_entries_of_any_form(clients, seed):
    random = np.random.default_rng(seed)
    expected, totals, weights = dict.fromkeys([*SHAPES, "count"]), [], []
    for client in clients:
        totals.append(client.accumulator(zeros(client)))
        for weight in random.integers(1, 3, random.integers(3)):
            entries, dense = random_entries(random)
            totals[-1].add(entries, weight=weight)
            weights.append(weight)
            for name, values in dense.items():
                expected[name] = weight * values + (0 if expected[name] is None else expected[name])
    together(lambda total: total.all_reduce(bfloat16=seed % 2 == 1), totals)
    for total in totals:
        assert_tensors(total.fetch(), expected)
        assert (total.weight, total.count) == (sum(weights), len(weights))
        if weights:  # What it left serves like any other set.
            assert_tensors((total * 1).fetch(), expected)


def test_sparse_entries_stay_sparse_and_update_only_their_rows(clients):
    def train(rank):
        params = clients[rank].parameters({"table": np.ones((2000, 2), "f")})
        graph = clients[rank].graph("loss = sum(table[ids])")
        grads = graph.gradient(params, {"ids": [7, 10 + rank, 7]}).grads.all_reduce()
        params.optimizer("sgd", lr=1).step(grads)
        return grads.fetch(sparse=True)["table"], params.fetch()["table"]

    size = len(clients)
    for sparse, table in together(train, range(size)):
        assert sparse.rows.tolist() == [7, *range(10, 10 + size)]
        assert sparse.values[:, 0].tolist() == [2 * size, *[1] * size]
        assert table.sum() == 4000 - 6 * size


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-6), (True, 1e-2)])
def test_ranks_get_the_same_bits_and_non_finite_values_reach_all(clients, bfloat16, tolerance):
    shards = np.random.default_rng(0).standard_normal((len(clients), 300_001), "f")
    shards[0, 0], shards[-1, 1] = np.nan, np.inf

    def reduce(rank):
        params = clients[rank].parameters({"w": shards[rank]})
        return (
            clients[rank]
            .gradients(params, {"w": shards[rank]})
            .all_reduce(bfloat16=bfloat16)
            .fetch()["w"]
        )

    first, *others = together(reduce, range(len(clients)))
    assert all(each.tobytes() == first.tobytes() for each in others)
    assert np.isnan(first[0])
    assert first[1] == np.inf
    exact = shards[:, 2:].sum(0, dtype="d")
    error = np.linalg.norm(first[2:] - exact) / np.linalg.norm(exact)
    assert (1e-4 if bfloat16 else 0) <= error < tolerance


def test_launches_do_not_grow_with_the_number_of_parameters(clients):
    def launches(count):
        def reduce(client):
            params = client.parameters({f"p{i}": np.ones(5, "f") for i in range(count)})
            params.unflatten(params.flatten()).all_reduce()
            return client.last_stats.launches

        return together(reduce, clients)

    assert launches(4) == launches(400)


def test_a_broadcast_carries_values_of_every_type_the_version_and_what_is_frozen(clients):
    root = len(clients) - 1

    def replicate(rank):
        tensors = {
            dtype: np.full(5, rank, dtype)
            for dtype in ("bool", "uint8", "int64", "float16", "float64")
        }
        params = clients[rank].parameters(tensors | {"none": np.zeros(0)})
        if rank == root:
            params.assign(params.flatten() + 1)
            params.freeze("float16")
        assert params.broadcast() == root
        return params

    copies = together(replicate, range(len(clients)))
    for params in copies:
        assert_tensors(params.fetch(), copies[root].fetch())
        assert params.fetch()["int64"].tolist() == [root] * 5
        assert params.version == 1
        params.optimizer("sgd", lr=1).step(params.unflatten(np.ones(10)))
        assert (params.fetch()["float16"][0], params.fetch()["float64"][0]) == (root + 1, root)


def test_after_an_optimizers_broadcast_all_ranks_step_as_the_root_would(clients):
    def train(rank, *, broadcasts=True):
        client = clients[rank]
        params = client.parameters({"w": np.ones(4, "f"), "h": np.ones(4, "float16"), "late": 1.0})
        optimizer = params.optimizer("adam", lr=1e-4)
        early = client.gradients(params, {"w": np.arange(4.0), "h": np.arange(4.0)})
        for _ in range(3 if rank == 0 else 5):
            optimizer.step(early if rank == 0 else params.unflatten(np.full(9, -1.0)))
        if broadcasts:
            assert optimizer.broadcast(root=0) == 0
        optimizer.step(params.unflatten(np.ones(9)))
        return params.fetch() | optimizer.state().fetch() | {"version": np.array(params.version)}

    alone = train(0, broadcasts=False)
    for state in together(train, range(len(clients))):
        assert_tensors(state, alone, rtol=0)


def test_concurrent_collectives_queue_and_never_mix(clients):
    def reduce(job):
        rank, number = job
        name = f"total-{number}" if number % 2 else None
        params = clients[rank].parameters({"w": np.zeros(1000)}, name=name and f"model-{number}")
        total = clients[rank].gradients(params, {"w": np.full(1000, float(number))}, name=name)
        summed = total.all_reduce(collective="" if name else f"job {number}").fetch()["w"]
        total.release()
        params.release()
        return set(summed)

    jobs = [(rank, number) for rank in range(len(clients)) for number in range(8)]
    np.random.default_rng(0).shuffle(jobs)
    assert together(reduce, jobs) == [{number * len(clients)} for _, number in jobs]


def test_metrics_and_info_describe_the_group(cluster, clients):
    def reduce(client):
        params = client.parameters({"w": np.ones(64, "f")})
        params.unflatten(params.flatten()).all_reduce()
        return client.info().rank, client.info().group_size

    size = len(clients)
    assert together(reduce, clients) == [(rank, size) for rank in range(size)]
    before = cluster.servers[0].metrics()
    together(reduce, clients)
    grown = {name: value - before[name] for name, value in cluster.servers[0].metrics().items()}
    assert grown["gradwire_collective_bytes_total"] == 256
    assert grown['gradwire_collective_seconds_count{phase="moving"}'] == 1
    assert (
        grown["gradwire_group_connections_total"] == 0 < before["gradwire_group_connections_total"]
    )
