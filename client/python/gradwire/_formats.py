"""Readers of tensor files. None unpickles, and all go by the content rather than the suffix."""

from __future__ import annotations

import json
import math
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradwire._errors import invalid
from gradwire._foreign import bfloat16_from_bits, bfloat16_type
from gradwire._text_files import decode_text

FilePath: TypeAlias = str | os.PathLike[str]
Arrays: TypeAlias = dict[str, NDArray[Any]]

SUFFIXES = (".safetensors", ".npz", ".npy", ".json")

_SAFETENSORS_DTYPES = {
    "BOOL": "?",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)},
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    "BF16": "<u2",
}
# Byte-order marks, UTF-16's zeros and white space.
_BEFORE_TEXT = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
# The command's JSON has more than the standard: comments, and these words, bare or as strings.
_JSON_WORDS = {"nan": "NaN", "-nan": "NaN", "-NaN": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_JSON_WORDS |= {word: word for word in ("NaN", "Infinity", "-Infinity")}
_JSON_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*+"?(?:\s*:)?|//[^\r\n]*|/\*.*?\*/|-?[A-Za-z]{3,}', re.DOTALL
)
_NO_PICKLES = "is a pickle, which could run code, and so is never loaded: save it as safetensors"


def load(path: FilePath) -> Arrays:
    """The arrays of a safetensors, .npz, .npy or JSON file, by name.

    A lone array takes the file's name, less its suffix.
    """
    try:
        return _read(Path(path))
    except ValueError as error:
        raise invalid(f"can't read {os.fspath(path)}: {error}", "INVALID_TENSOR") from None


def load_array(path: FilePath) -> NDArray[Any]:
    """As `load`, for a file of one array."""
    arrays = load(path)
    if len(arrays) != 1:
        message = f"{os.fspath(path)} should hold one array, but holds {len(arrays)}"
        raise invalid(message, "INVALID_TENSOR")
    return arrays.popitem()[1]


def _read(path: Path) -> Arrays:
    with path.open("rb") as file:
        start, size_bytes = file.read(64), file.seek(0, os.SEEK_END)
        file.seek(0)
        if not start:
            raise ValueError("the file is empty")
        # The size of a header, whose high half is zeros, and then the header.
        if start[4:9] == b"\0\0\0\0{":
            return _read_safetensors(path)
        if start.startswith(np.lib.format.MAGIC_PREFIX):
            return {path.stem: _read_npy(file, size_bytes)}
        if start.startswith(b"PK"):
            return _read_npz(file)
        if start.startswith(b"\x80"):
            raise ValueError(f"it {_NO_PICKLES}")
        if start.startswith(b"version https://git-lfs"):
            raise ValueError("it is a Git LFS pointer: `git lfs pull` fetches the file itself")
        if path.suffix.lower() == ".json" or start.lstrip(_BEFORE_TEXT).startswith((b"[", b"{")):
            return _read_json(decode_text(file.read()), path.stem)
    raise ValueError("it doesn't start as a safetensors, .npz, .npy or JSON file does")


def _read_safetensors(path: Path) -> Arrays:
    import safetensors  # Here, so that a program with no such file needn't load it.

    library: Any = safetensors  # Its stubs have no types.
    try:
        with library.safe_open(path, framework="numpy") as file:
            dtypes = {name: file.get_slice(name).get_dtype() for name in file.offset_keys()}
            for name, dtype in dtypes.items():
                if dtype not in _SAFETENSORS_DTYPES:
                    raise ValueError(f"{name!r} has dtype {dtype}, which Gradwire lacks")
            if "BF16" not in dtypes.values() or bfloat16_type() is not None:
                return {name: file.get_tensor(name) for name in dtypes}
        # Only this slower way gives bytes that NumPy has no type for.
        raw = dict(library.deserialize(path.read_bytes()))
    except library.SafetensorError as error:
        raise ValueError(f"the safetensors file is cut short or inconsistent ({error})") from None
    return {name: _from_raw(**raw[name]) for name in dtypes}


def _from_raw(dtype: str, shape: list[int], data: bytearray) -> NDArray[Any]:
    elements = np.frombuffer(data, _SAFETENSORS_DTYPES[dtype]).reshape(shape)
    return bfloat16_from_bits(elements) if dtype == "BF16" else elements


def _read_npy(file: IO[bytes], size_bytes: int) -> NDArray[Any]:
    """Checks the header first, since NumPy would allocate whatever it claims."""
    npy = np.lib.format
    try:
        oldest = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if oldest else npy.read_array_header_2_0)(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"the array's header is cut short or damaged ({error})") from None
    if dtype.hasobject:
        raise ValueError(f"an array of objects {_NO_PICKLES}")
    needed, found = math.prod(shape) * dtype.itemsize, size_bytes - file.tell()
    if needed != found:
        fault = "is cut short" if needed > found else "is at odds with its header"
        what = f"{dtype.name}{list(shape)}"
        raise ValueError(f"the array {fault}: {what} takes {needed} bytes, but there are {found}")
    file.seek(0)
    array = npy.read_array(file, allow_pickle=False)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def _read_npz(file: IO[bytes]) -> Arrays:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [each for each in archive.infolist() if not each.is_dir()]
            if any(each.filename.endswith(".pkl") for each in members):
                raise ValueError(f"a PyTorch checkpoint {_NO_PICKLES}")
            return _distinct(
                (each.filename.removesuffix(".npy"), _read_member(archive, each))
                for each in members
            )
    # zipfile raises RuntimeError for an encrypted member, and OSError for a wild offset.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise ValueError(f"the .npz archive is cut short or damaged ({error})") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        try:
            return _read_npy(file, member.file_size)
        except ValueError as error:
            raise ValueError(f"in {member.filename!r}, {error}") from None


def _read_json(text: str, lone_name: str) -> Arrays:
    try:
        content = json.loads(_JSON_TOKEN.sub(_respell, text), object_pairs_hook=_distinct)
        named = _distinct(_leaves(content)) if isinstance(content, dict) else {lone_name: content}
    except json.JSONDecodeError as error:
        raise ValueError(f"the JSON is cut short or malformed ({error})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    return {name: _from_lists(name, value) for name, value in named.items()}


def _respell(match: re.Match[str]) -> str:
    """Into what `json` reads, with the lines and columns kept for its errors."""
    token = match[0]
    if token.startswith("/"):
        return re.sub(r"[^\r\n]", " ", token)
    if token in ("True", "False"):
        return token.lower()
    return _JSON_WORDS.get(token.strip('"'), token).ljust(len(token))


def _leaves(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _from_lists(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.array(value)
    except ValueError:
        raise ValueError(f"the lists of {name!r} are not all of one length and depth") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name!r} holds something other than 64-bit numbers and bools")
    return array


def _distinct(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in pairs:
        if name in named:
            raise ValueError(f"the name {name!r} occurs twice")
        named[name] = value
    return named
