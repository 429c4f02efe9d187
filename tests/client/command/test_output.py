"""What reaches a terminal, a script and the disk."""

import os
import pty
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from tests.harness import BIN, ROOT, run, wait_until

COMMANDS = [
    "status",
    "list",
    "describe",
    "put",
    "get",
    "release",
    "save",
    "eval",
    "grad",
    "combine",
]
COMMANDS += ["step", "jacobian", "explain", "check"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_and_its_options_are_in_the_manual(gw, command):
    text = gw.text(command, "--help")
    assert f"Examples:\n  gradwire {command}" in text
    options = set(re.findall(r"^  (?:-\w,)?(--[a-z-]+)", text, re.MULTILINE))
    assert "--json" in options
    manual = (ROOT / "docs" / "command.md").read_text()
    assert options <= set(re.findall(r"--[a-z-]+", manual))


def test_the_manuals_examples_print_what_it_says(gw):
    manual = (ROOT / "docs" / "command.md").read_text()
    blocks = re.findall(r"```console\n(.*?)```", manual, re.DOTALL)
    examples = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)
    assert len(examples) > 5
    for line, expected in examples:
        assert gw.text(*shlex.split(line)[1:]) == expected, line


def test_json_spells_what_is_not_finite(gw):
    assert gw.json("eval", "x / 0", "x=[0,1,-1]")["outputs"] == {
        "result": ["NaN", "Infinity", "-Infinity"]
    }


def test_a_failure_in_json_has_the_code_and_the_reason(gw):
    error = gw.pipe(b"", "eval", "missing")["error"]
    assert (error["code"], error["reason"]) == ("INVALID_ARGUMENT", "INVALID_GRAPH")
    assert gw.pipe(b"", "evl")["error"]["reason"] == "INVALID_COMMAND"


def test_matrices_are_aligned_and_large_tensors_summarized(gw):
    rows = gw.text("eval", "x", "x=[[1,-20],[3.5,4]]").splitlines()
    assert rows[1:] == ["result  float64[2,2]  [[  1, -20],", " " * 23 + "[3.5,   4]]"]
    assert "min 2, mean 2, max 2, norm 40" in gw.text("eval", "2 * ones((20, 20))")
    assert "1 of 101 are nan" in gw.text("eval", "arange(101) / arange(101)")


def test_names_cannot_control_the_terminal(gw):
    name = "é\x1b[2J\x9b\u202e\r\n\\x"
    gw.text("put", name, f"{name}=[1.0]")
    assert gw.names() == [name]
    assert gw.json("get", name)["tensors"] == {name: [1]}
    assert r"é\x1b[2J\u009b\u202e\x0d\x0a\x" in gw.text("list")
    for call in [
        ["describe", name],
        ["get", name],
        ["get", name, "--json"],
        ["put", name, "w=1"],
        ["get", name + "?"],
        ["eval", name],
        ["list", name],
        ["release", name],
    ]:
        finished = gw.run(*call)
        assert (finished.stdout + finished.stderr).replace("\n", "").isprintable(), call


def test_a_transfer_has_a_progress_bar_on_a_terminal(gw):
    np.save("w.npy", np.zeros(2**20))
    for call, verb in [(["put", "m", "w.npy"], "Sending"), (["get", "m"], "Receiving")]:
        terminal, its_input = pty.openpty()
        with gw.start(*call, stdout=subprocess.DEVNULL, stderr=its_input) as process:
            os.close(its_input)
            shown = b""
            with suppress(OSError), open(terminal, "rb", buffering=0) as screen:
                while chunk := screen.read(4096):
                    shown += chunk
        assert process.returncode == 0
        assert re.search(rf"{verb} \[=+ +\] 50% of 8.0 MiB.*\r +\r$", shown.decode())


def test_a_failure_leaves_the_old_file_and_nothing_else(gw):
    Path("out.npy").write_text("old")
    gw.fails(1, "eval", "missing", "--out", "out.npy")
    call = ["eval", "a = 1; b = 2", "--output", "a,b", "--out", "out.npy"]
    assert "holds one tensor, but there are 2" in gw.fails(4, *call)

    # Not by preexec_fn, since a fork that runs Python beside gRPC's threads can abort.
    full_disk = ["prlimit", "--fsize=1000", BIN / "gradwire"]
    call = ["eval", "ones(9999)", "--out", "out.npy"]
    assert run(*full_disk, *call, GRADWIRE_SERVER=gw.server.address).returncode == 4
    assert (os.listdir(), Path("out.npy").read_text()) == (["out.npy"], "old")


def test_a_signal_leaves_no_draft(gw):
    with gw.start("eval", "-", "--out", "out.npy", stdin=subprocess.PIPE) as process:
        wait_until(os.listdir)
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert os.listdir() == []


def test_writing_keeps_a_link_and_the_permissions(gw):
    Path("real.npy").touch(0o640)
    Path("link.npy").symlink_to("real.npy")
    gw.text("eval", "7", "--out", "link.npy")
    assert (np.load("real.npy"), Path("link.npy").is_symlink()) == (7, True)
    assert Path("real.npy").stat().st_mode & 0o777 == 0o640


def test_a_wrong_output_path_is_found_before_any_work(gw):
    Path("folder.npy").mkdir()
    assert "No such file" in gw.fails(4, "eval", "missing", "--out", "nowhere/out.npy")
    assert "not a regular file" in gw.fails(4, "eval", "missing", "--out", "folder.npy")
    assert "must end in .safetensors" in gw.fails(2, "eval", "missing", "--out", "out.pt")


def test_output_that_cannot_be_written_is_a_failure(gw):
    with open("/dev/full", "wb") as full:
        assert gw.start("eval", "1", stdout=full, stderr=subprocess.DEVNULL).wait() == 4
