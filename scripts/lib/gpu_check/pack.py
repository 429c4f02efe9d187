"""python -m gpu_check.pack ARCHIVE: packs a finished build, in the project's layout."""

import importlib.metadata
import json
import sys
import tempfile
from pathlib import Path

from relocate import copy, copy_binary, output_of, shared_libraries

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / "build"

BUNDLE_NAME = "gradwire-gpu-check"
MAX_ARCHIVE_MIB = 60

SOURCES = [
    "LICENSE",
    "README.md",
    "pyproject.toml",
    "bench/**/*.py",
    "client/python/gradwire/**/*.py",
    "docs/*.md",
    "examples/**/*.py",
    "scripts/lib/gpu_check/*.py",
    "scripts/with-cuda-sim",
    "tests/*.py",
    "tests/client/**/*.py",
    "tests/data/**/*",
    "tests/examples/**/*.py",
    "tests/group/c*.py",
    "tests/group/faults.py",
    "tests/group/test_collectives.py",
    "tests/group/test_failures.py",
    "tests/server/**/*.py",
]
PROGRAMS = ["build/bin/*", "build/tests/cuda_sim/lib*.so.*"]
PYTEST_PACKAGES = ["pytest", "iniconfig", "packaging", "pluggy", "pygments"]

LAUNCHER = """#!/bin/sh
PYTHONPATH="$(cd "$(dirname "$0")" && pwd)/scripts/lib${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONPATH
exec python3 -P -m gpu_check.run "$@"
"""


def matching(patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern)) if path.is_file()]


def gpu_test_programs() -> list[Path]:
    listing = output_of("ctest", "--test-dir", BUILD, "-L", "^gpu$", "--show-only=json-v1")
    return [Path(test["command"][0]) for test in json.loads(listing)["tests"]]


def copy_python_package(name: str, site: Path) -> None:
    for file in importlib.metadata.files(name) or []:
        if file.suffix == ".py":
            copy(Path(file.locate()), site / file)


def assemble(bundle: Path) -> None:
    for source in matching(SOURCES):
        copy(source, bundle / source.relative_to(ROOT))
    for package in PYTEST_PACKAGES:
        copy_python_package(package, bundle / "site")

    programs = matching(PROGRAMS) + gpu_test_programs()
    libraries = bundle / "build" / "lib"
    for program in programs:
        copy_binary(program, bundle / program.relative_to(ROOT), libraries)
    for name, library in shared_libraries(programs).items():
        copy_binary(library, libraries / name, libraries)

    (bundle / "run").write_text(LAUNCHER)
    (bundle / "run").chmod(0o755)


def main(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        assemble(Path(folder, BUNDLE_NAME))
        compress = "--use-compress-program=xz -2 --threads=0"
        output_of("tar", "--create", compress, "--file", archive, "-C", folder, BUNDLE_NAME)
    size_mib = archive.stat().st_size / 2**20
    if size_mib >= MAX_ARCHIVE_MIB:
        sys.exit(f"error: {archive} takes {size_mib:.1f} MiB, and the limit is {MAX_ARCHIVE_MIB}")
    print(f"Packed {archive} ({size_mib:.1f} MiB). On the GPU host:")
    print(f"  tar xf {archive.name} && {BUNDLE_NAME}/run")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
