"""release_archive.py FOLDER: packs a finished build's server and command, with their libraries."""

import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from relocate import copy, copy_binary, output_of, relocate, shared_libraries

BUILD = Path(__file__).resolve().parents[2] / "build"

# Debian packages whose code is compiled into the programs, so that no shared library names them.
COMPILED_IN = ["libcli11-dev", "libutfcpp-dev", "nlohmann-json3-dev"]

INDEX_HEADING = """\
The programs use these Debian packages, whose licences are in the files beside this one.
`apt-get source SOURCE=VERSION` fetches the source of each.

"""


def packages_of(libraries: list[Path]) -> set[str]:
    # dpkg knows each file by one of its two paths, under /lib or /usr/lib, and fails on the other.
    paths = [str(library.resolve()).removeprefix("/usr") for library in libraries]
    search = ["dpkg", "--search", *paths, *(f"/usr{path}" for path in paths)]
    listing = subprocess.run(search, capture_output=True, text=True, check=False).stdout
    rows = (line.split(": ") for line in listing.splitlines())
    owners = {path.removeprefix("/usr"): package.split(":")[0] for package, path in rows}
    if unknown := [Path(path).name for path in paths if path not in owners]:
        sys.exit(f"error: no Debian package gives a licence for {', '.join(unknown)}")
    return set(owners.values())


def copy_licences(packages: list[str], folder: Path) -> None:
    for package in packages:
        copy(Path("/usr/share/doc", package, "copyright"), folder / f"{package}.txt")
    # Those files refer to these for the full texts.
    for text in Path("/usr/share/common-licenses").iterdir():
        copy(text, folder / "common-licenses" / text.name)
    row = "--showformat=${Package}: ${source:Package}=${source:Version}\n"
    index = output_of("dpkg-query", "--show", row, *packages)
    (folder / "README").write_text(INDEX_HEADING + index)


def assemble(tree: Path) -> None:
    output_of("cmake", "--install", BUILD, "--component", "runtime", "--prefix", tree)
    programs = sorted((tree / "bin").iterdir())
    needed = shared_libraries(programs)
    libraries = tree / "lib" / "gradwire"
    for program in programs:
        relocate(program, libraries)
    for name, library in needed.items():
        copy_binary(library, libraries / name, libraries)
    packages = sorted(packages_of(list(needed.values())).union(COMPILED_IN))
    copy_licences(packages, tree / "share" / "doc" / "gradwire" / "third-party")


def main(folder: Path) -> None:
    cache = (BUILD / "CMakeCache.txt").read_text()
    (version,) = re.findall(r"^CMAKE_PROJECT_VERSION:STATIC=(.+)", cache, re.MULTILINE)
    name = f"gradwire-{version}-linux-{platform.machine()}"
    archive = folder / f"{name}.tar.gz"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as staging:
        assemble(Path(staging, name))
        neutral = ["--owner=0", "--group=0", "--mode=u=rwX,go=rX", "--sort=name"]
        output_of("tar", "--create", "--gzip", *neutral, "--file", archive, "-C", staging, name)
    print(f"Packed {archive} ({archive.stat().st_size / 2**20:.1f} MiB)")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
