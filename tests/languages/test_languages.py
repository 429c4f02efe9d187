"""Runs the commands of docs/languages.md, in a copy of the examples and the proto files."""

import os
import re
import shutil

import numpy as np
import pytest

from tests.harness import ROOT, Server, run

PAGE = (ROOT / "docs" / "languages.md").read_text()
# Where scripts/test leaves grpcurl.
PATH = f"{os.environ['PATH']}:{ROOT}/build/grpcurl/bin"
# Compiling gRPC is most of these tests' time.
QUICK_GO = {"GOGC": "400", "GOFLAGS": "-gcflags=google.golang.org/...=-l -ldflags=-w"}


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


def expected_numbers():
    w = np.array([1, 2])
    x = np.array([[1, 0], [0, 1], [1, 1], [2, 1]])
    errors = x @ w - [3, 0, 4, 2]
    losses = [np.mean(errors[:1] ** 2), np.mean(errors[1:] ** 2)]
    return [*losses, *(2 * errors @ x / len(x) + 0.25 * w)]


def commands_for(language):
    """The section's last block. Go's first one needs a module proxy."""
    section = PAGE.split(f"\n## {language}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[-1]


@pytest.mark.parametrize("language", ["grpcurl", "Go", "Ruby"])
def test_the_example_prints_the_whole_batchs_gradient_and_leaks_nothing(
    language, tmp_path, monkeypatch
):
    for folder in ("proto", f"examples/{language.lower()}"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)

    with Server.on("cpu") as server:
        script = ["bash", "-e", "-c", commands_for(language)]
        finished = run(*script, GRADWIRE_SERVER=server.address, PATH=PATH, **QUICK_GO)
        assert finished.returncode == 0, finished.stderr
        assert numbers(finished.stdout) == expected_numbers()
        kinds, live = ["parameters", "gradients"], server.metrics()
        assert [live[f'gradwire_handles{{kind="{kind}"}}'] for kind in kinds] == [0, 0]


def test_the_page_shows_the_right_numbers():
    assert numbers(re.search(r"```\n(loss.*?)```", PAGE, re.DOTALL)[1]) == expected_numbers()
