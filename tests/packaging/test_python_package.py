import fcntl
import importlib.metadata
import re
import shutil
import sys
import tomllib
import venv
import zipfile

import pytest

from tests.harness import ROOT
from tests.packaging.support import names_in, output_of

PIP = [sys.executable, "-m", "pip"]
GENERATED = shutil.ignore_patterns("*_pb2.*", "*.egg-info", "LICENSE", "__pycache__", "build")


@pytest.fixture(autouse=True)
def local_index(monkeypatch):
    """Downloads what pip will need once, since reading the index takes it longer than a build."""
    project = tomllib.loads((ROOT / "client" / "python" / "pyproject.toml").read_text())
    needed = [line for line in importlib.metadata.requires("gradwire") if "extra ==" not in line]
    oldest_protobuf = [line.replace("protobuf>=", "protobuf==") for line in needed]
    requirements = "\n".join([*project["build-system"]["requires"], *oldest_protobuf])

    folder = ROOT / "build" / "test-wheels"
    folder.mkdir(exist_ok=True)
    with (folder / "downloaded.txt").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != requirements:
            output_of(*PIP, "download", "--dest", folder, *requirements.splitlines())
            stamp.truncate(0)
            stamp.write(requirements)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", folder.as_uri())
    # Despite its name, 0 turns compiling off.
    monkeypatch.setenv("PIP_NO_COMPILE", "0")


@pytest.fixture
def repository(tmp_path):
    """The working tree's sources of the package, as a fresh clone would have them."""
    copy = tmp_path / "repository"
    for folder in ("client/python", "proto"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=GENERATED)
    for file in ("CMakeLists.txt", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    return copy


def assert_runs_the_readme(python, server, **variables):
    program = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = output_of(python, "-c", program, GRADWIRE_SERVER=server.address, **variables)
    assert printed == re.search(r"print.*  # (.*\n)", program)[1]


def test_a_wheel_from_the_sdist_is_whole_and_works_with_its_oldest_protobuf(
    tmp_path, repository, version, cpu_server
):
    # This makes the sdist, and then the wheel from that alone.
    output_of(sys.executable, "-m", "build", "--outdir=dist", repository / "client" / "python")
    wheel = f"gradwire-{version}-py3-none-any.whl"
    assert names_in(tmp_path / "dist") == [wheel, f"gradwire-{version}.tar.gz"]

    package = repository / "client" / "python"
    expected = {str(path.relative_to(package)) for path in package.glob("gradwire/**/*.py*")}
    info = f"gradwire-{version}.dist-info"
    with zipfile.ZipFile(f"dist/{wheel}") as contents:
        assert expected | {f"{info}/licenses/LICENSE"} <= set(contents.namelist())
        oldest = re.search(r"protobuf>=(\S+)", contents.read(f"{info}/METADATA").decode())[1]
    assert {"gradwire/py.typed", "gradwire/v1/service_pb2.pyi"} <= set(contents.namelist())

    # An empty environment shows that the declared dependencies are enough.
    venv.create("venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    output_of(*PIP, "--python", python, "install", f"dist/{wheel}", f"protobuf=={oldest}")
    assert_runs_the_readme(python, cpu_server)


def test_a_git_url_installs(tmp_path, repository, cpu_server):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--message=Test"]):
        output_of("git", "-C", repository, *identity, *arguments, GIT_CONFIG_GLOBAL="/dev/null")
    url = f"git+{repository.as_uri()}#subdirectory=client/python"
    output_of(*PIP, "install", "--no-deps", "--target=site", url)

    where = "import gradwire.v1.service_pb2 as module; print(module.__file__)"
    assert output_of(sys.executable, "-c", where, PYTHONPATH="site").startswith(f"{tmp_path}/site/")
    assert_runs_the_readme(sys.executable, cpu_server, PYTHONPATH="site")
