"""Generates the protocol's messages before any build of the package, an editable one too."""

import shutil
import subprocess
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTO_ROOT = HERE.parent.parent / "proto"


def generate_messages() -> None:
    protoc = shutil.which("protoc")
    if protoc is None:
        raise SystemExit("building gradwire needs protoc 3.21 or later (Debian: protobuf-compiler)")
    protos = sorted(PROTO_ROOT.glob("gradwire/v1/*.proto"))
    options = [f"--proto_path={PROTO_ROOT}", f"--python_out={HERE}", f"--pyi_out={HERE}"]
    subprocess.run([protoc, *options, *protos], check=True)


generate_messages()
setup()
