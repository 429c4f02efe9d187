"""Takes what the package needs from the rest of the repository, before any build of it.

An sdist holds the results, so it builds without the repository.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
MESSAGES = HERE / "gradwire" / "v1"

DEPENDENCIES = ["grpcio>=1.51", "numpy>=1.24", "safetensors>=0.6"]


def version_after(prefix: str, file: Path) -> str:
    found = re.search(rf"^{re.escape(prefix)} (\S+)", file.read_text("utf-8"), re.MULTILINE)
    if found is None:
        raise SystemExit(f"{file} has no line that starts with '{prefix}'")
    return found[1]


def generate_messages() -> None:
    protos = sorted((ROOT / "proto" / "gradwire" / "v1").glob("*.proto"))
    if not protos:
        raise SystemExit("gradwire builds from its whole repository, or from an sdist")
    options = [f"--proto_path={ROOT / 'proto'}", f"--python_out={HERE}", f"--pyi_out={HERE}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *protos], check=True)


if (HERE / "PKG-INFO").exists():
    version = version_after("Version:", HERE / "PKG-INFO")
else:
    generate_messages()
    shutil.copy(ROOT / "LICENSE", HERE)
    version = version_after("project(gradwire VERSION", ROOT / "CMakeLists.txt")

# Generated code needs a runtime that is at least as new as its generator.
protobuf = version_after("# Protobuf Python Version:", MESSAGES / "service_pb2.py")
setup(version=version, install_requires=[*DEPENDENCIES, f"protobuf>={protobuf}"])
