"""put, get, list, describe, release, combine and step, from one run of the command to the next."""

import subprocess
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def model(gw):
    gw.text("put", "model", "w=[1.0,2.0]", "b=0.5", "ids=[7]")


def accumulate(gw, x, *options, into="total"):
    return gw.json("grad", "n = len(x); sum(w * x)", "@model", f"x={x}", "--into", into, *options)


def values(gw, name):
    return gw.json("get", name)["tensors"]


def test_an_object_lives_from_put_to_release(gw, model):
    (listed,) = gw.json("list")["objects"]
    assert (listed["name"], listed["kind"]) == ("model", "parameters")
    described = gw.json("describe", listed["handle"])
    assert described == gw.json("describe", "@model")
    assert described["tensors"][2] == {
        "name": "ids",
        "dtype": "int64",
        "shape": [1],
        "trainable": False,
    }
    assert list(values(gw, "model").items()) == [("w", [1, 2]), ("b", 0.5), ("ids", [7])]
    assert gw.json("get", "model", "?")["tensors"] == {"w": [1, 2], "b": 0.5}
    assert "is taken" in gw.fails(1, "put", "model", "w=1")
    assert gw.text("release", "model") == "Released model\n"
    assert "'model'" in gw.fails(5, "describe", "model")


def test_a_misspelt_name_releases_nothing(gw, model):
    assert "'modle'" in gw.fails(5, "release", "model", "modle")
    assert gw.names() == ["model"]


def test_another_clients_object_is_used_by_its_handle_and_left_to_it(gw):
    with gw.server.connect() as client:
        params = client.parameters({"w": np.array([1.0, 2.0])})
        assert gw.json("describe", params.handle)["name"] is None
        assert gw.json("grad", "sum(w * w)", f"@{params.handle}")["gradients"] == {"w": [2, 4]}
        assert params.fetch()["w"].tolist() == [1, 2]


def test_a_command_leaves_nothing_on_the_server(gw, model):
    gw.text("grad", "sum(w)", "@model")
    gw.text("combine", "2 * p", "p=@model")
    gw.fails(1, "grad", "sum(w * missing)", "@model", "--into", "total")
    status = gw.json("status")
    assert (status["serving"], status["handle_count"], status["lease_count"]) == (True, 1, 0)


def test_a_stored_graph(gw, model):
    Path("loss.gw").write_text("y = w * w\nloss = sum(y)")
    gw.text("put", "loss", "loss.gw")
    assert gw.json("describe", "loss")["variables"] == ["y", "loss"]
    assert gw.json("eval", "@loss", "@model")["outputs"] == {"loss": 5}
    assert "is of the kind graph" in gw.fails(2, "get", "loss")
    assert "where a graph is needed" in gw.fails(2, "eval", "@model")


def test_a_number_cannot_silently_hide_a_parameter(gw, model):
    assert "'b'" in gw.fails(1, "eval", "b", "@model", "b=3")


def test_gradients_accumulate_with_their_weights(gw, model):
    accumulate(gw, [3, 4], "--weight", "3")
    contributions = accumulate(gw, [1, 0], "--weight", "n")["contributions"]
    assert (contributions["weight"], contributions["count"]) == (5, 2)
    assert values(gw, "total") == {"w": [11, 12], "b": None, "ids": None}
    entries = gw.json("describe", "total")["entries"]
    assert [entry["present"] for entry in entries] == [True, False, False]
    assert gw.text("get", "total", "-o", "g.npz") == "Wrote 1 tensor to g.npz (2 absent)\n"


def test_workers_may_race_to_make_the_accumulator(gw, model):
    call = ["grad", "sum(w)", "@model", "--into", "total"]
    workers = [gw.start(*call, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [worker.wait() for worker in workers] == [0] * 6
    assert values(gw, "total")["w"] == [6, 6]


def test_combine_prints_keeps_overwrites_and_measures(gw, model):
    accumulate(gw, [3, 4], into="a")
    accumulate(gw, [1, 0], into="b")
    assert gw.json("combine", "a - k * b", "a=@a", "b=@b", "k=0.5")["tensors"]["w"] == [2.5, 4]
    gw.text("combine", "a - b", "a=@a", "b=@b", "--name", "c", "--weight", "7")
    assert gw.json("describe", "c")["contributions"]["weight"] == 7
    gw.text("combine", "p - k * g", "p=@model", "g=@c", "k=2", "--into", "model")
    assert values(gw, "model")["w"] == [-3, -6]
    assert gw.json("combine", "global_norm(g)", "g=@a", "--measure")["outputs"] == {"result": 5}


def test_combine_matches_files_by_name(gw):
    np.savez("a.npz", w=[1.0, 2.0])
    np.savez("b.npz", w=[3.0, 6.0], only=1.0)
    call = ["combine", "(a + b) / 2", "a=a.npz", "b=b.npz"]
    assert "'only'" in gw.fails(1, *call)
    gw.text(*call, "--join", "intersection", "--out", "mean.npy")
    assert np.load("mean.npy").tolist() == [2, 4]


def test_steps_keep_their_state_between_commands(gw, model):
    for _ in range(2):
        accumulate(gw, [2, 4], "--weight", "8")
        step = gw.json("step", "model", "total", "lr=0.5", "momentum=0.5", "--average", "--clear")
    assert (step["version"], step["contributions"]["weight"]) == (2, 8)
    assert values(gw, "model") == {"w": [-1.5, -3], "b": 0.5, "ids": [7]}
    assert values(gw, "model.sgd")["w.momentum_buffer"] == [3, 6]
    assert gw.json("describe", "model.sgd")["step_counts"] == [2, 0, 0]


def test_a_step_from_a_file_with_a_rule_and_a_transform(gw, model):
    np.savez("g.npz", w=[3, -4])
    gw.text("step", "model", "g.npz", "lr=0.25", "--rule", "adam", "--transform", "-g * 2")
    assert values(gw, "model")["w"] == pytest.approx([1.25, 1.75])


def test_another_clients_optimizer_steps_by_its_own_rule(gw, model):
    accumulate(gw, [1, 1])
    with gw.server.connect() as client:
        groups = [{"names": "w", "lr": 0.5}]
        optimizer = client.open("model").optimizer("sgd", lr=9, groups=groups)
        described = gw.json("describe", optimizer.handle)
        assert described["groups"][0]["names"] == ["w"]
        gw.text("step", optimizer.handle, "total")
    assert values(gw, "model")["w"] == [0.5, 1.5]


def test_a_step_can_skip_or_refuse_a_nan(gw, model):
    accumulate(gw, "[NaN,1]")
    assert "NaN" in gw.fails(1, "step", "model", "total", "--non-finite", "refuse")
    assert gw.json("step", "model", "total", "--non-finite", "skip")["skipped"]
    assert values(gw, "model")["w"] == [1, 2]


def test_a_failed_step_leaves_no_optimizer(gw, model):
    accumulate(gw, [1, 1])
    assert "'lrr'" in gw.fails(1, "step", "model", "total", "lrr=1")
    assert gw.names() == ["model", "total"]


def test_the_state_of_released_parameters_is_not_used_for_their_namesake(gw, model):
    accumulate(gw, [1, 1])
    gw.text("step", "model", "total")
    gw.text("release", "model")
    gw.text("put", "model", "w=[1.0,2.0]")
    assert "'model.sgd' belongs to other parameters" in gw.fails(1, "step", "model", "total")
