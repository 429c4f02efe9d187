"""tidy.py BUILD_FOLDER FILE...: runs clang-tidy on all cores, from the project's root.

A header is checked through the sources that include it. A source that passed is skipped until its
flags, a file that it includes, the configuration or clang-tidy changes.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
ROOT = Path.cwd()
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradwire-tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    command: list[str]  # Without its output file.


def output_of(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_units(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        source = Path(entry["file"])
        if not source.is_relative_to(build):
            units[source] = Unit(source, Path(entry["directory"]), command)
    return units


def included_files(unit: Unit) -> list[Path]:
    rule = output_of(*unit.command, "-M", cwd=unit.directory).replace("\\\n", " ")
    # Make escapes spaces as the shell does, but not quotes.
    names = shlex.split(rule.replace("'", r"\'").replace('"', r"\""))[1:]
    return [Path(os.path.normpath(unit.directory / name)) for name in names]


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pass_marker(unit: Unit, includes: list[Path], version: str) -> Path:
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents]
    files = [Path(__file__).resolve(), *filter(Path.exists, configurations), *includes]
    facts = [version, *unit.command, *(f"{file} {file_digest(file)}" for file in files)]
    # Without the root, so that checkouts in different folders share their passes.
    key = "\n".join(facts).replace(str(ROOT), "")
    return PASSES / hashlib.sha256(key.encode()).hexdigest()


def openmp_folder(build: Path) -> Path:
    """Holds GCC's omp.h alone. Installing Clang's would remove the other versions on a system."""
    folder = build / "tidy-include"
    folder.mkdir(exist_ok=True)
    header = Path(output_of("g++", "-print-file-name=include/omp.h").strip())
    (folder / header.name).write_bytes(header.read_bytes())
    return folder


def check(command: list[str], unit: Unit, marker: Path) -> bool:
    result = subprocess.run([*command, unit.source], check=False, capture_output=True, text=True)
    if result.returncode == 0:
        marker.touch()
    else:
        print(result.stdout or f"{unit.source}: {result.stderr}", end="", flush=True)
    return result.returncode == 0


def main(build: Path, files: set[Path]) -> int:
    units = read_units(build)
    chosen = [unit for unit in units.values() if unit.source in files]
    version = output_of(CLANG_TIDY, "--version")
    command = [CLANG_TIDY, "--quiet", f"-p={build}", f"--extra-arg=-isystem{openmp_folder(build)}"]
    PASSES.mkdir(parents=True, exist_ok=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        includes = list(pool.map(included_files, chosen))
        markers = [pass_marker(*pair, version) for pair in zip(chosen, includes, strict=True)]
        jobs = [
            pool.submit(check, command, unit, marker)
            for unit, marker in zip(chosen, markers, strict=True)
            if not marker.exists()
        ]
    failed_count = sum(not job.result() for job in jobs)

    for file in sorted(files.difference(*includes)):
        print(f"not checked, as no chosen source in this build uses it: {file.relative_to(ROOT)}")
    print(f"{len(chosen)} sources: {len(chosen) - len(jobs)} unchanged, {failed_count} failed")
    return 1 if failed_count else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), {ROOT / name for name in sys.argv[2:]}))
