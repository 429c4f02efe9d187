import re
import shutil

import pytest

from tests.harness import ROOT, Server, run
from tests.packaging.support import names_in, output_of


@pytest.fixture
def prefix(tmp_path):
    """Moved after the installation, so that no absolute path in it can work."""
    output_of("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "moved prefix")


def configure(tmp_path, prefix, project):
    (tmp_path / "CMakeLists.txt").write_text(project)
    return run("cmake", "-S.", "-Bout", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_manuals_project_trains_through_the_installed_server(tmp_path, prefix, monkeypatch):
    manual = (ROOT / "docs" / "installing.md").read_text()
    shutil.copy(ROOT / "examples" / "fit_line.cc", tmp_path)
    configured = configure(tmp_path, prefix, re.search(r"```cmake\n(.*?)```", manual, re.DOTALL)[1])
    assert configured.returncode == 0, configured.stderr
    commands = output_of("cmake", "--build", "out", "--verbose")
    assert str(prefix) in commands
    assert f"{ROOT}/" not in commands

    monkeypatch.setattr("tests.harness.BIN", prefix / "bin")
    with Server.on("cpu") as server:
        fitted = dict(re.findall(r"(\w+) = (\S+)", output_of("out/fit_line", server.address)))
    assert [float(fitted[name]) for name in ("slope", "offset")] == pytest.approx([3, 1], abs=1e-3)


def test_the_command_and_the_protocol_are_installed(prefix, version):
    assert names_in(prefix / "bin") == ["gradwire", "gradwire-server"]
    assert output_of(prefix / "bin" / "gradwire", "--version") == f"gradwire {version}\n"
    protos = names_in(prefix, "share/gradwire/proto/gradwire/v1/*")
    assert protos == names_in(ROOT, "proto/gradwire/v1/*.proto")


def test_another_minor_version_is_refused(tmp_path, prefix, version):
    project = "cmake_minimum_required(VERSION 3.25)\nproject(old NONE)\n"
    configured = configure(tmp_path, prefix, project + "find_package(gradwire 0.0 REQUIRED)")
    assert configured.returncode != 0
    assert f"version: {version}" in configured.stderr
