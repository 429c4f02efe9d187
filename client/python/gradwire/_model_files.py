"""The bytes of an ONNX model, and of the external data that it names."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, Protocol, TypeAlias

from gradwire._errors import Error, invalid
from gradwire._formats import FilePath
from gradwire._transfer import CHUNK_BYTES
from gradwire.v1 import onnx_pb2


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802 (Protobuf's name)


Model: TypeAlias = FilePath | bytes | bytearray | memoryview | ModelProto


def _bad_model(message: str) -> Error:
    return invalid(message, "INVALID_MODEL")


@dataclass(frozen=True, slots=True)
class Span:
    """Bytes of a file or of memory, which can be read again for a retry."""

    source: Path | bytes
    offset_bytes: int
    size_bytes: int

    def chunks(self) -> Iterator[bytes]:
        with self._open() as file:
            file.seek(self.offset_bytes)
            for start in range(0, self.size_bytes, CHUNK_BYTES):
                count = min(CHUNK_BYTES, self.size_bytes - start)
                if len(chunk := file.read(count)) < count:
                    raise _bad_model(f"{self.source!s} shrank while it was being read")
                yield chunk

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")


class ModelFiles:
    """A model is a stranger's text, so it gets only regular files inside its own folder."""

    def __init__(self, model: Model, data_folder: FilePath | None) -> None:
        self._folder = None if data_folder is None else Path(data_folder)
        self._store: Path | None = None
        if not isinstance(model, str | os.PathLike):
            content = _serialized(model)
            self.model = Span(content, 0, len(content))
            return
        path = Path(model)
        if path.is_file():
            self.model = Span(path, 0, path.stat().st_size)
            # Hugging Face's cache links every file of a snapshot into one folder of blobs.
            self._store = path.resolve().parent
        else:  # A pipe can be read only once. For anything else this raises the fitting OSError.
            content = path.read_bytes()
            self.model = Span(content, 0, len(content))
        self._folder = self._folder or path.parent

    def external(self, wanted: onnx_pb2.ExternalRange) -> Span:
        path, size_bytes = self._locate(wanted.location)
        end = wanted.offset_bytes + wanted.size_bytes
        if end > size_bytes:
            raise _bad_model(
                f"the model's data file {wanted.location!r} is cut short: it has {size_bytes} "
                f"bytes, but the model needs {end}"
            )
        return Span(path, wanted.offset_bytes, wanted.size_bytes)

    def _locate(self, location: str) -> tuple[Path, int]:
        what = f"the model's data file {location!r}"
        # Windows' rules take both kinds of slash, and drives.
        portable = PureWindowsPath(location)
        if portable.anchor or ".." in portable.parts or "\0" in location:
            raise _bad_model(f"{what} is not a relative path within the model's folder")
        if self._folder is None:
            raise _bad_model(f"{what} can't be found from bytes: give a path, or data_folder=")
        try:
            path = Path(os.path.realpath(self._folder / location, strict=True))
            status = path.stat()
        except FileNotFoundError:
            raise _bad_model(f"{what} is missing from {self._folder.absolute()}") from None
        except OSError as error:
            raise _bad_model(f"{what} can't be read: {error.strerror}") from error
        if not path.is_relative_to(self._folder.resolve()) and path.parent != self._store:
            raise _bad_model(f"{what} is a link that leads out of the model's folder, to {path}")
        if not stat.S_ISREG(status.st_mode):
            raise _bad_model(f"{what} is not a regular file")
        return path, status.st_size


def _serialized(model: bytes | bytearray | memoryview | ModelProto) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not hasattr(model, "SerializeToString"):
        found = type(model).__name__
        raise invalid(f"expected an ONNX model's path, bytes or ModelProto, but found {found}")
    return model.SerializeToString()
