"""Writers of tensor files."""

from __future__ import annotations

import contextlib
import os
import secrets
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from gradwire._errors import invalid
from gradwire._formats import Arrays, FilePath
from gradwire._gradients import GradientSet
from gradwire._parameters import Parameters
from gradwire._tensors import Array, TensorLike, to_numbers


def save(
    path: FilePath,
    tensors: Parameters | GradientSet | Mapping[str, TensorLike | None] | TensorLike,
) -> None:
    """Writes a .safetensors, .npz or .npy file here, on the client. The suffix chooses the format.

    The file appears whole or not at all. A set is fetched first, and absent gradients are left
    out. A lone array takes the file's name, less its suffix.
    """
    target = Path(path)
    if (write := _WRITERS.get(target.suffix.lower())) is None:
        raise invalid(f"can't write {target}: its suffix is not one of {', '.join(_WRITERS)}")
    values = tensors.fetch() if isinstance(tensors, Parameters | GradientSet) else tensors
    named = values if isinstance(values, Mapping) else {target.stem: values}
    arrays = {name: to_numbers(name, value) for name, value in named.items() if value is not None}
    with _replacing(target) as draft:
        write(draft, arrays)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))  # A link stays a link.
    draft = target.with_name(f".gradwire-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_safetensors(path: Path, arrays: Arrays) -> None:
    import safetensors.numpy  # Here, so that a program with no such file needn't load it.

    if "__metadata__" in arrays:
        raise invalid("safetensors reserves the name '__metadata__'")
    # The library writes an array's memory as it lies, whatever its strides.
    row_major = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        safetensors.numpy.save_file(row_major, path)
    except safetensors.SafetensorError as error:  # A full disk, say.
        raise OSError(str(error)) from error


def _write_npz(path: Path, arrays: Arrays) -> None:
    """`numpy.savez` can't take an array named `file`."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_npy(path: Path, arrays: Arrays) -> None:
    if len(arrays) != 1:
        raise invalid(f"a .npy file holds one array, not {len(arrays)}: use .npz or .safetensors")
    with path.open("wb") as file:
        _write_array(file, *arrays.values())


def _write_array(file: IO[bytes], array: Array) -> None:
    # The format has no bfloat16, and widening is exact.
    storable = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    np.lib.format.write_array(file, storable, allow_pickle=False)


_WRITERS: dict[str, Callable[[Path, Arrays], None]] = {
    ".safetensors": _write_safetensors,
    ".npz": _write_npz,
    ".npy": _write_npy,
}
