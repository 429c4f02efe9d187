"""Runs setup.sh's install_grpcurl with stand-ins for the package managers."""

import shutil

import pytest

from tests.harness import ROOT, run


@pytest.fixture
def install(tmp_path):
    """Takes the programs on PATH, each with its exit status. They print how they were called."""

    def install_with(**programs):
        for name, status in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho {name} $1\nexit {status}\n")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "rm").symlink_to(shutil.which("rm"))
        script = 'source "$0"; PATH=$1 GRPCURL=$1/prefix; install_grpcurl'
        return run("bash", "-ec", script, ROOT / "scripts" / "lib" / "setup.sh", tmp_path)

    return install_with


@pytest.mark.parametrize(
    ("programs", "calls"),
    [
        ({"grpcurl": 0, "micromamba": 0, "go": 0}, []),
        ({"micromamba": 0, "conda": 0, "go": 0}, ["micromamba create"]),
        ({"conda": 1, "go": 0}, ["conda create", "go install"]),
        ({"go": 0}, ["go install"]),
    ],
)
def test_the_first_route_that_works_is_taken(install, programs, calls):
    finished = install(**programs)
    assert (finished.returncode, finished.stdout.splitlines()) == (0, calls)


def test_a_failure_says_what_to_do(install):
    finished = install(go=1)
    assert finished.returncode == 1
    assert "Put grpcurl or micromamba on PATH" in finished.stderr
