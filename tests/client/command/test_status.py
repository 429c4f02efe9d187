"""`gradwire status`, and what all commands share."""

import re

import numpy as np
import pytest

from tests.harness import BIN, Server, run, unanswered_address

COMMAND = BIN / "gradwire"


@pytest.fixture
def server(device):
    """Of its own, since other tests' leases would count in its memory."""
    with Server.on(device) as running:
        yield running


def test_status_shows_health_version_device_and_memory(server, client):
    params = client.parameters({"w": np.zeros(2**20, np.float32)})
    finished = run(COMMAND, "status", "--server", server.address)
    assert finished.returncode == 0, finished.stderr
    rows = dict(line.split(maxsplit=1) for line in finished.stdout.splitlines())
    assert (rows["health"], rows["version"]) == ("serving", client.info().version)
    assert rows["device"].startswith(server.device)
    assert re.match(r"4\.\d MiB used", rows["memory"])
    params.release()


def test_the_address_comes_from_the_variable_unless_a_flag_gives_it(cpu_server):
    assert run(COMMAND, "status", GRADWIRE_SERVER=cpu_server.address).returncode == 0
    flag = f"--server={cpu_server.address}"
    with unanswered_address() as address:
        assert run(COMMAND, flag, "status", GRADWIRE_SERVER=address).returncode == 0
        assert run(COMMAND, "status", flag, GRADWIRE_SERVER=address).returncode == 0


def test_no_answer_is_exit_code_3():
    with unanswered_address() as address:
        finished = run(COMMAND, "status", "--server", address)
    assert (finished.returncode, finished.stdout) == (3, "")
    assert f"no answer from a Gradwire server at {address}" in finished.stderr


@pytest.mark.parametrize("arguments", [[], ["statsu"], ["status", "--timeout=-1"]])
def test_a_wrong_command_line_is_exit_code_2(arguments):
    with unanswered_address() as address:
        finished = run(COMMAND, *arguments, GRADWIRE_SERVER=address)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert "--help" in finished.stderr


def test_help_lists_the_commands_and_the_exit_codes():
    finished = run(COMMAND, "--help")
    assert finished.returncode == 0
    assert re.search("GRADWIRE_SERVER.*status.*Exit codes", finished.stdout, re.DOTALL)
