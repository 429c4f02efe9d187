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
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
CLANG = "clang++-22"
ROOT = Path.cwd()
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradwire-tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    compiler: str
    flags: list[str]
    precompiled: Path | None  # The source that CMake makes the unit's precompiled header from.


def output_of(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def take_option(flags: list[str], name: str) -> str | None:
    if name not in flags:
        return None
    position = flags.index(name)
    del flags[position]
    return flags.pop(position)


def read_units(build: Path) -> dict[Path, Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        _, _, header = (take_option(flags, name) for name in ("-o", "-c", "-include"))
        source, precompiled = Path(entry["file"]), Path(f"{header}.cxx") if header else None
        units[source] = Unit(source, Path(entry["directory"]), compiler, flags, precompiled)
    return units


def included_files(unit: Unit) -> list[Path]:
    """Found without the precompiled header."""
    rule = output_of(unit.compiler, *unit.flags, "-M", unit.source, cwd=unit.directory)
    rule = rule.replace("\\\n", " ")
    # Make escapes spaces as the shell does, but not quotes.
    names = shlex.split(rule.replace("'", r"\'").replace('"', r"\""))[1:]
    return [Path(os.path.normpath(unit.directory / name)) for name in names]


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pass_marker(unit: Unit, includes: list[Path], version: str) -> Path:
    configurations = [folder / ".clang-tidy" for folder in unit.source.parents]
    files = [Path(__file__).resolve(), *filter(Path.exists, configurations), *includes]
    facts = [version, *unit.flags, *(f"{file} {file_digest(file)}" for file in files)]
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


def precompile(unit: Unit, folder: str) -> Path:
    """Clang can't read the compiler's own precompiled headers."""
    output = Path(folder) / f"{hash(unit.source)}.pch"
    header = unit.source.with_suffix("")
    output_of(CLANG, *unit.flags, "-w", "-fpch-instantiate-templates", header, "-o", output)
    return output


def check(unit: Unit, more_flags: list[str], marker: Path) -> bool:
    command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *unit.flags, *more_flags]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode == 0:
        marker.touch()
    else:
        print(result.stdout or f"{unit.source}: {result.stderr}", end="", flush=True)
    return result.returncode == 0


def main(build: Path, files: set[Path]) -> int:
    units = read_units(build)
    chosen = [unit for unit in units.values() if unit.source in files]
    version = output_of(CLANG_TIDY, "--version")
    openmp = f"-isystem{openmp_folder(build)}"
    PASSES.mkdir(parents=True, exist_ok=True)

    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        includes = list(pool.map(included_files, chosen))
        markers = [pass_marker(*pair, version) for pair in zip(chosen, includes, strict=True)]
        due = [pair for pair in zip(chosen, markers, strict=True) if not pair[1].exists()]
        sources = {unit.precompiled for unit, _ in due if unit.precompiled}
        headers = {source: pool.submit(precompile, units[source], folder) for source in sources}
        jobs = []
        for unit, marker in due:
            flags = [openmp]
            if unit.precompiled:
                flags += ["-include-pch", str(headers[unit.precompiled].result())]
            jobs.append(pool.submit(check, unit, flags, marker))
    failed_count = sum(not job.result() for job in jobs)

    for file in sorted(files.difference(*includes)):
        print(f"not checked, as no chosen source in this build uses it: {file.relative_to(ROOT)}")
    print(f"{len(chosen)} sources: {len(chosen) - len(jobs)} unchanged, {failed_count} failed")
    return 1 if failed_count else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), {ROOT / name for name in sys.argv[2:]}))
