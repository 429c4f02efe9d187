import re

import pytest

from tests.harness import ROOT


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("LD_LIBRARY_PATH", "PYTHONPATH"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def version():
    return re.search(r"project\(gradwire VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
