"""The fuzzers' seeds, their kept findings and seeded mutations of both, in the ordinary build."""

import re
import subprocess

import pytest

from tests.fuzz import seeds
from tests.harness import PATIENCE_SECONDS, ROOT, SERVICE, environment

MUTATIONS = 1000


def replay(name, mutations, folders, **variables):
    command = [ROOT / "build" / "tests" / "fuzz" / f"{name}_fuzzer", str(mutations), *folders]
    finished = subprocess.run(
        command,
        cwd=ROOT,
        env=environment(**variables),
        capture_output=True,
        errors="replace",
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr[-5000:]
    return finished


@pytest.mark.parametrize("source", seeds.SOURCES, ids=lambda source: source.__name__)
def test_no_input_faults(source, tmp_path):
    seeds.write(source, tmp_path)
    findings = (ROOT / "tests" / "fuzz" / "findings").glob(source.__name__)
    output = replay(source.__name__, MUTATIONS, [tmp_path, *findings]).stdout
    assert int(output.split()[1]) > MUTATIONS


def test_the_scripts_succeed_and_reach_every_method(tmp_path):
    seeds.write(seeds.requests, tmp_path)
    statuses = replay("requests", 0, [tmp_path], GRADWIRE_FUZZ_VERBOSE="1").stderr
    assert set(statuses.splitlines()) == {"status: OK"}
    called = set(re.findall(r"\b([A-Z]\w+) {", "".join(seeds.requests())))
    # Models have a fuzzer of their own, and these servers have no state folder and no peers.
    assert set(SERVICE.methods_by_name) - called == {"ImportOnnx", "Save", "AllReduce", "Broadcast"}
