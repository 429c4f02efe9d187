import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest

from bench.race import difference, race
from bench.workers import GRADWIRE, ROOT, Worker
from bench.workloads import MODEL_WORKLOADS, WORKLOADS, make_workload
from tests.harness import HAS_CUDA, WITH_CUDA


def run_bench(tmp_path, *options, wrapper=(), **environment):
    report = tmp_path / "report.json"
    command = [*wrapper, sys.executable, "-m", "bench", "--size=tiny", "--seconds=0"]
    result = subprocess.run(
        [*command, "--json", report, *options],
        cwd=ROOT,
        env=os.environ | environment,
        check=False,
        stdout=subprocess.PIPE,
        text=True,
    )
    return result, json.loads(report.read_text())["workloads"]


def test_every_workload_runs_through_the_server(tmp_path):
    result, report = run_bench(tmp_path, "--peers", "none")
    assert result.returncode == 0, result.stdout
    assert list(report) == [name for name in WORKLOADS if name not in MODEL_WORKLOADS]
    assert result.stdout.count("calls a second") == 6
    assert result.stdout.count("GB/s, where a bare stream") == 3
    for name, figures in report.items():
        assert f"\n{name} " in result.stdout
        assert name == "algebra" or figures["gradwire"]["launches"] > 0
        assert figures["gradwire"]["calls"] == figures["empty-rpc"]["calls"] == 10
        assert figures["empty-step"]["calls"] == 10


@pytest.mark.skipif(not HAS_CUDA, reason="this build is CPU-only")
def test_a_gpus_peak_memory_counts_the_gradient_but_not_the_parameters(tmp_path):
    options = ["--peers", "none", "--workloads", "mlp", "--device=cuda"]
    _, report = run_bench(tmp_path, *options, wrapper=WITH_CUDA)
    gradient_mib = sum(it.nbytes for it in make_workload("mlp", "tiny").params.values()) / 2**20
    assert 1 <= report["mlp"]["gradwire"]["peak_mib"] / gradient_mib < 2


def test_the_transfer_reports_rates_and_memory():
    command = [sys.executable, "-m", "bench.transfer", "--gib=0.01"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert output.count("GB/s") == output.count("peak memory") == 2
    assert output.endswith("it came back whole\n")


@pytest.mark.parametrize(
    ("command", "last_line"),
    [("traffic --size=tiny", "jacobian "), ("scaling --tiny", "After 5 batch sizes")],
)
def test_the_other_reports_run_to_their_end(command, last_line):
    arguments = f"-m bench.{command}".split()
    output = subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)
    assert output.splitlines()[-1].startswith(last_line)


def test_a_broken_peer_fails_the_run_but_hides_nothing(tmp_path):
    (tmp_path / "jax.py").write_text("raise ImportError('this JAX is broken')")
    options = ["--peers", "jax", "--workloads", "gaussian", "flat"]
    result, report = run_bench(tmp_path, *options, PYTHONPATH=str(tmp_path))
    assert result.returncode == 1
    for name in ("gaussian", "flat"):
        assert "this JAX is broken" in report[name]["jax"]["error"]
        assert report[name]["gradwire"]["warm_ms"] > 0


@pytest.mark.parametrize(
    ("factor", "error"), [("1", None), ("1.01", "its answer differs from eager's by 0.0099")]
)
def test_only_an_answer_that_agrees_with_a_peers_is_timed(factor, error):
    class ScaledPeer(Worker):
        def ask(self, command, **arguments):
            if command == "load":
                arguments["text"] = arguments["text"].replace("loss =", f"loss = {factor} *")
            return super().ask(command, **arguments)

    workers = {"eager": ScaledPeer(GRADWIRE, "cpu"), GRADWIRE: Worker(GRADWIRE, "cpu")}
    try:
        ours = race("flat", make_workload("flat", "tiny"), workers, seconds=0)[GRADWIRE]
    finally:
        for worker in workers.values():
            worker.close()
    assert ours.error == error
    assert (ours.warm_ms is None) == bool(error)


@pytest.mark.parametrize("actual", [{}, {"w": np.ones(1)}, {"w": np.array([1, np.nan])}])
def test_a_missing_misshapen_or_nan_tensor_never_agrees(actual):
    assert difference(actual, {"w": np.ones(2)}) == math.inf
