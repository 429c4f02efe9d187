"""Copies programs and their shared libraries, so that they run from any folder on another host."""

import os
import re
import shutil
import subprocess
from pathlib import Path

NVIDIA_LIBRARY = re.compile(r"lib(cuda|cublas|nccl|nvrtc|nvidia)")


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def shared_libraries(programs: list[Path]) -> dict[str, Path]:
    """By the name that they are loaded under. NVIDIA's and the C library's must be the host's."""
    c_library = {Path(path).name for path in output_of("dpkg", "--listfiles", "libc6").split()}
    needed = re.findall(r"^\t(\S+) => (.+) \(0x", output_of("ldd", *programs), re.MULTILINE)
    return {
        name: Path(path)
        for name, path in needed
        if name not in c_library and not NVIDIA_LIBRARY.match(name)
    }


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def relocate(binary: Path, libraries: Path) -> None:
    """Strips a program or a library, and has it load from `libraries` by a relative path."""
    output_of("strip", "--strip-unneeded", binary)
    run_path = f"$ORIGIN:$ORIGIN/{os.path.relpath(libraries, binary.parent)}"
    output_of("patchelf", "--set-rpath", run_path, binary)


def copy_binary(source: Path, target: Path, libraries: Path) -> None:
    copy(source, target)
    relocate(target, libraries)
