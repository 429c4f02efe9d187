"""The group object."""

import re
import sys

import numpy as np
import pytest

import gradwire
from tests.group.cluster import Cluster, outcomes
from tests.group.training import Training
from tests.harness import ROOT, assert_tensors, refused, run, wait_until
from tests.importer.models import linear


@pytest.mark.parametrize("shares", [[3, 1], [1, 4, 2, 3]], ids=["two", "four"])
def test_unequal_shards_train_the_demos_model_as_one_server_does(cpu_client, shares):
    with Cluster(len(shares)) as cluster, cluster.connect(shares=shares) as group:
        shared, alone = Training(group), Training(cpu_client)
        losses = [(shared.step(number), alone.step(number)) for number in range(20)]
        np.testing.assert_allclose(*zip(*losses, strict=True), rtol=1e-4)
        assert losses[-1][0] < losses[0][0] / 2
        shared.assert_alike_and_near(alone)


def test_the_demo_takes_a_groups_addresses():
    with Cluster(2) as cluster:
        options = [
            f"--server={','.join(cluster.addresses)}",
            "--steps=40",
            "--images=1000",
            "--target=0.7",
        ]
        finished = run(sys.executable, ROOT / "examples" / "fashion_mnist.py", *options)
        assert finished.returncode == 0, finished.stderr
        assert (
            cluster.servers[1].metrics()['gradwire_calls_total{code="OK",method="AllReduce"}'] == 40
        )


def test_the_manuals_program_prints_what_it_says():
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "scaling.md").read_text(), re.S)[1]
    with Cluster(2) as cluster:
        program = program.replace("127.0.0.1:50051,127.0.0.1:50052", ",".join(cluster.addresses))
        finished = run(sys.executable, "-c", program)
    assert finished.stdout == re.search(r"print.*# (.*\n)", program)[1], finished.stderr


@pytest.mark.parametrize(("victim", "is_saved"), [(0, False), (2, False), (0, True)])
def test_repair_brings_a_restarted_rank_up_to_date(cpu_client, tmp_path, victim, is_saved):
    names = {"model": "model", "optimizer": "sgd"} if is_saved else {}
    with (
        Cluster(3, f"--state-dir={tmp_path}/{{rank}}") as cluster,
        cluster.connect(retry_seconds=0.2) as group,
    ):
        shared, alone = Training(group, **names), Training(cpu_client)
        for number in range(6):
            if number == 1 and is_saved:
                shared.params.save()
            if number == 3:
                cluster.kill(victim)
                for attempt in (lambda: shared.step(3), group.repair):
                    with refused("UNAVAILABLE", "", f"on rank {victim}"):
                        attempt()
                cluster.start(victim)
                with refused("FAILED_PRECONDITION", "RANKS_DIVERGED", "repair"):
                    shared.step(3)
                repair_when_back(group)
            shared.step(number)
            alone.step(number)
        shared.assert_alike_and_near(alone)


def repair_when_back(group):
    """The client's pause between attempts to connect can outlast a short retry."""
    results = []

    def is_answered():
        results[:] = outcomes(gradwire.Group.repair, [group])
        return results[0] is None or results[0].code.name != "UNAVAILABLE"

    wait_until(is_answered)
    if results[0]:
        raise results[0]


def descend(group, params, optimizer, steps):
    graph = group.graph("loss = mean((x * w - 1) ** 2)")
    x = np.random.default_rng(0).standard_normal((6, 256)).astype(params.fetch()["w"].dtype)
    for _ in range(steps):
        optimizer.step(graph.gradient(params, {"x": x}).grads)
    return params.fetch()["w"]


@pytest.mark.parametrize(("model", "rule"), [(None, None), ("w", "sgd"), ("w", None)])
def test_losing_every_rank_never_restarts_training_in_silence(tmp_path, model, rule):
    with Cluster(2, f"--state-dir={tmp_path}/{{rank}}") as cluster, cluster.connect() as group:
        _other = group.parameters({"data": 1.0}, name="data")
        params = group.parameters({"w": 1.0}, name=model)
        optimizer = params.optimizer("sgd", lr=0.1, momentum=0.9, name=rule)
        descend(group, params, optimizer, 1)
        if model and not rule:
            params.save()
        for rank in range(2):
            cluster.kill(rank)
            cluster.start(rank)
        with refused("DATA_LOSS", "", "every server has lost"):
            group.repair()


def test_a_step_that_one_rank_took_is_no_failure_and_counts_once():
    with Cluster(2) as cluster, cluster.connect(retry_seconds=0) as group:
        params = group.parameters({"w": 0.0})
        graph, optimizer = group.graph("loss = mean(w * x)"), params.optimizer("sgd", lr=1)
        grads = graph.gradient(params, {"x": [1.0, 1.0]}).grads
        grads.all_reduce()
        cluster.kill(1)
        assert optimizer.step(grads).version == 1
        with refused("FAILED_PRECONDITION", "RANKS_DIVERGED", "repair"):
            graph.gradient(params, {"x": [1.0, 1.0]})
        cluster.start(1)
        repair_when_back(group)
        assert [copy.fetch() for copy in params.ranks] == [{"w": -1}] * 2


def test_a_new_client_resumes_with_the_newest_ranks_optimizer(cpu_client):
    def train(owner, steps, **names):
        params = owner.parameters({"w": np.zeros(256)}, **names.get("model", {}))
        optimizer = params.optimizer("sgd", lr=1, momentum=0.9, **names.get("rule", {}))
        return descend(owner, params, optimizer, steps)

    names = {each: {"name": each, "exist_ok": True} for each in ("model", "rule")}
    with Cluster(2) as cluster:
        with cluster.connect() as group:
            train(group, 3, **names)
        cluster.kill(0)
        cluster.start(0)
        with cluster.connect() as group:
            np.testing.assert_allclose(train(group, 1, **names), train(cpu_client, 4), rtol=1e-9)


@pytest.fixture
def group(cluster):
    with cluster.connect() as connected:
        yield connected


X = np.arange(1.0, 8.0)


@pytest.mark.parametrize("event", ["broadcast", "repair", "difference"])
def test_16_bit_parameters_stay_alike_through_a_broadcast(group, event):
    def train(meddles):
        params = group.parameters({"w": np.ones(256, "float16")})
        optimizer, _second = (params.optimizer("sgd", lr=0.5) for _ in range(2))
        descend(group, params, optimizer, 3)
        if meddles and event == "difference":
            params.ranks[-1].load({"w": np.zeros(256, "float16")})
        if meddles:
            group.repair() if event == "repair" else params.broadcast(0)
        descend(group, params, optimizer, 3)
        return [copy.fetch()["w"].tolist() for copy in params.ranks]

    found = train(meddles=True)
    # Where nothing differed, the float32 masters must live on too.
    assert found == (found[:1] * len(found) if event == "difference" else train(meddles=False))


def test_a_checkpoint_is_loaded_on_every_rank(group):
    first, second = (group.parameters({"w": np.zeros(256)}) for _ in range(2))
    old, new = (it.optimizer("adam", lr=0.1) for it in (first, second))
    descend(group, first, old, 2)
    second.load(first.fetch())
    new.load_state(old.state().fetch())
    assert descend(group, second, new, 2).tolist() == descend(group, first, old, 2).tolist()
    assert_tensors(second.ranks[-1].fetch(), first.fetch(), rtol=0)


def test_a_rank_that_misses_a_step_catches_up_at_once(group, monkeypatch):
    params = group.parameters({"w": 0.0})
    graph, optimizer = (
        group.graph("loss = mean(w * x)"),
        params.optimizer("sgd", lr=1, momentum=0.5),
    )
    total = group.accumulator(params)
    graph.gradient(params, {"x": X}, into=total)
    with monkeypatch.context() as patch:
        patch.setattr(optimizer.ranks[0], "step", lambda *_, **__: group.clients[0].open("none"))
        assert optimizer.step(total, clear=True).version == 1
    graph.gradient(params, {"x": X}, into=total)
    optimizer.step(total)
    assert [float(copy.fetch()["w"]) for copy in params.ranks] == pytest.approx(
        [-10] * len(params.ranks)
    )


def test_a_sum_that_has_been_read_is_counted_once_when_more_is_added(group):
    params = group.parameters({"w": 0.0})
    graph, total = group.graph("loss = mean(w * x)"), group.accumulator(params)
    for count in (1, 2, 3):
        graph.gradient(params, {"x": X}, into=total, weight=7)
        assert total.fetch()["w"] == pytest.approx(28 * count)
        assert total.mean().fetch()["w"] == pytest.approx(4)


def test_weights_from_the_graph_and_whole_inputs_give_the_full_batchs_mean(group, client):
    text = "n = sum(mask)\nloss = sum(mask * (w * x - mean(table)) ** 2) / n"
    inputs = {"x": X, "mask": np.array([0.0, 0, 0, 0, 1, 0, 1]), "table": np.ones(3)}
    result = group.graph(text).gradient(
        group.parameters({"w": 2.0}), inputs, weight="n", shard=["x", "mask"]
    )
    alone = client.graph(text).gradient({"w": 2.0}, inputs)
    assert_tensors(result.outputs, alone.outputs)
    assert_tensors(result.grads.mean().fetch(), alone.grads.fetch())


def test_random_initial_values_are_the_same_on_every_rank(group):
    first, *others = (it.fetch() for it in group.parameters("w = normal((5,))").ranks)
    for other in others:
        assert_tensors(other, first, rtol=0)


def test_an_imported_model_trains_on_a_group(group, client):
    x = np.random.default_rng(0).standard_normal((6, 3), "f")
    found, expected = (
        graph.gradient(params, {"x": x}).grads.fetch()
        for graph, params in (
            it.import_onnx(linear(), then="loss = mean(y**2)") for it in (group, client)
        )
    )
    assert_tensors(found, expected, rtol=1e-5)


def test_mistakes_are_named_and_only_a_partial_one_needs_repair(cluster, group):
    params = group.parameters({"w": np.ones(3)})
    graph, total = group.graph("loss = mean(w[i])"), group.accumulator(params)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "lengths differ"):
        graph.gradient(params, {"i": [0, 1], "j": [0]}, into=total)
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "no batch"):
        graph.gradient(params, {"i": 0}, into=total)
    with refused("INVALID_ARGUMENT", "INVALID_GRAPH", "on rank 0"):
        graph.gradient(params, {"j": [0] * 6}, into=total)
    with refused("INVALID_ARGUMENT", "INDEX_OUT_OF_RANGE", f"on rank {len(params.ranks) - 1}"):
        graph.gradient(params, {"i": [0, 0, 0, 0, 0, 9]}, into=total)
    with refused("FAILED_PRECONDITION", "RANKS_DIVERGED", "repair"):
        total.fetch()
    group.repair()
    assert total.fetch() == {"w": None}
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "by rank"):
        gradwire.connect_group(cluster.addresses[::-1])
    with refused("INVALID_ARGUMENT", "INVALID_REQUEST", "shares"):
        cluster.connect(shares=[1])


def test_one_server_needs_no_group(cpu_server):
    with gradwire.connect_group(cpu_server.address) as group:
        params = group.parameters({"w": 0.0})
        grads = group.graph("loss = mean(w * x)").gradient(params, {"x": X}).grads
        params.optimizer("sgd", lr=1).step(grads)
        group.repair()
        assert params.fetch() == {"w": -4}
