"""tidy.py BUILD_FOLDER FILE...: runs clang-tidy on all cores, from the project's root.

A header is checked through the sources that include it. A source that passed is skipped until its
flags, a file that it includes, the configuration or clang-tidy changes. Sources that the build
compiles as one batch are checked as one too.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
CLANG = "clang++-22"
CLANG_SCAN_DEPS = "clang-scan-deps-22"
ROOT = Path.cwd()
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gradwire-tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    flags: list[str]
    precompiled: Path | None  # The source that CMake makes the unit's precompiled header from.
    batch: str | None


def output_of(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def take_option(flags: list[str], name: str) -> str | None:
    if name not in flags:
        return None
    position = flags.index(name)
    del flags[position]
    return flags.pop(position)


def read_units(build: Path) -> dict[Path, Unit]:
    lines = (build / "batches.txt").read_text().splitlines()
    batches = {Path(source): batch for batch, source in (line.split("\t") for line in lines)}
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        _, *flags = shlex.split(entry["command"])
        _, _, header = (take_option(flags, name) for name in ("-o", "-c", "-include"))
        source, precompiled = Path(entry["file"]), Path(f"{header}.cxx") if header else None
        directory = Path(entry["directory"])
        units[source] = Unit(source, directory, flags, precompiled, batches.get(source))
    return units


def included_files(units: list[Unit], openmp: str, folder: Path) -> dict[Path, list[Path]]:
    """By source. Found without the precompiled headers."""
    commands = [
        {
            "directory": str(unit.directory),
            "file": str(unit.source),
            "arguments": [shutil.which(CLANG), *unit.flags, openmp, "-w", "-c", str(unit.source)],
        }
        for unit in units
    ]
    database = folder / "commands.json"
    database.write_text(json.dumps(commands))
    rules = output_of(CLANG_SCAN_DEPS, f"--compilation-database={database}")
    includes = {}
    for rule in rules.replace("\\\n", " ").splitlines():
        names = re.split(r"(?<!\\) +", rule.strip())[1:]
        files = [unescaped(name) for name in names]
        includes[files[0]] = files
    return includes


@functools.cache
def unescaped(name: str) -> Path:
    """From the spelling in a Make rule."""
    return Path(os.path.normpath(re.sub(r"\\([ #])|\$(\$)", r"\1\2", name)))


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


def precompile(unit: Unit, folder: Path) -> Path:
    """Clang can't read the compiler's own precompiled headers."""
    output = folder / f"{hash(unit.source)}.pch"
    header = unit.source.with_suffix("")
    output_of(CLANG, *unit.flags, "-w", "-fpch-instantiate-templates", header, "-o", output)
    return output


def may_have_unused_name(source: Path) -> bool:
    """In a batch, a later source's use of the name would hide that finding."""
    code = re.sub(r'//.*|"(?:\\.|[^"\\\n])*"', "", source.read_text())
    declared = re.findall(r"\busing [\w:]*::(\w+)|\bnamespace (\w+) =", code)
    uses = re.sub(r"\bnamespace \w+ =|(::|\.|->)\w+", " ", code)
    return not {"".join(groups) for groups in declared} <= set(re.findall(r"\w+", uses))


def in_batches(units: list[Unit]) -> list[list[Unit]]:
    """The largest first, so that the cores finish together."""
    batches = defaultdict(list)
    for unit in units:
        is_alone = not unit.batch or may_have_unused_name(unit.source)
        batches[unit.source if is_alone else unit.batch, *unit.flags].append(unit)
    return sorted(batches.values(), key=len, reverse=True)


def join(sources: list[Path], folder: Path) -> tuple[Path, list[tuple[Path, int]]]:
    """Gives an overlay in which the first source holds the text of all, and each line's origin.

    Including them instead would hide them from the checks that look only at the main file.
    """
    lines: list[bytes] = []
    origins: list[tuple[Path, int]] = []
    for source in sources:
        # After a macro's line, readability-duplicate-include forgets what was included.
        own = [*source.read_bytes().splitlines(), b"#define GW_NEXT_SOURCE"]
        lines += own
        origins += [(source, number + 1) for number in range(len(own))]
    joined = folder / f"{hash(sources[0])}.cc"
    joined.write_bytes(b"\n".join(lines))
    file = {"type": "file", "name": str(sources[0]), "external-contents": str(joined)}
    overlay = joined.with_suffix(".json")
    overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": [file]}))
    return overlay, origins


def check(batch: list[Unit], more_flags: list[str], folder: Path) -> bool:
    first = batch[0]
    overlay, origins = join([unit.source for unit in batch], folder)
    command = [CLANG_TIDY, "--quiet", f"--vfsoverlay={overlay}", str(first.source)]
    command += ["--", *first.flags, *more_flags]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        report = result.stdout or f"{first.source}: {result.stderr}"
        place = re.escape(str(first.source)) + r":(\d+)"
        report = re.sub(place, lambda at: "{}:{}".format(*origins[int(at[1]) - 1]), report)
        # The numbers beside the quoted lines are the joined text's.
        print(re.sub(r"(?m)^ *\d* \|", "  |", report), end="", flush=True)
    return result.returncode == 0


def main(build: Path, files: set[Path], folder: Path) -> int:
    units = read_units(build)
    chosen = [unit for unit in units.values() if unit.source in files]
    version = output_of(CLANG_TIDY, "--version")
    openmp = f"-isystem{openmp_folder(build)}"
    PASSES.mkdir(parents=True, exist_ok=True)

    includes = included_files(chosen, openmp, folder)
    markers = {unit.source: pass_marker(unit, includes[unit.source], version) for unit in chosen}
    due = [unit for unit in chosen if not markers[unit.source].exists()]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = {unit.precompiled for unit in due if unit.precompiled}
        headers = {source: pool.submit(precompile, units[source], folder) for source in sources}

        def passes(batch: list[Unit]) -> bool:
            flags = [openmp]
            if batch[0].precompiled:
                flags += ["-include-pch", str(headers[batch[0].precompiled].result())]
            if not check(batch, flags, folder):
                return False
            for unit in batch:
                markers[unit.source].touch()
            return True

        results = list(pool.map(passes, in_batches(due)))

    for file in sorted(files.difference(*includes.values())):
        print(f"not checked, as no chosen source in this build uses it: {file.relative_to(ROOT)}")
    print(
        f"{len(chosen)} sources: {len(chosen) - len(due)} unchanged, "
        f"the rest in {len(results)} batches, of which {results.count(False)} failed"
    )
    return 0 if all(results) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]), {ROOT / name for name in sys.argv[2:]}, Path(scratch)))
