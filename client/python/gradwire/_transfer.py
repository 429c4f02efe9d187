"""Tensors that are too large for one message go in chunks, and neither side copies them whole."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import grpc
import numpy as np

from gradwire._channel import INLINE_BYTES, MAX_MESSAGE_BYTES, serialize
from gradwire._claim import Claim
from gradwire._connection import Connection
from gradwire._errors import Error
from gradwire._futures import cancellable, reply_of
from gradwire._pending import Pending
from gradwire._tensors import (
    Array,
    Entry,
    SparseRows,
    from_storage,
    storage_type,
    wire_bytes,
    wire_dtype,
)
from gradwire.v1 import transfer_pb2

CHUNK_BYTES = 2**20


def fits_inline(size_bytes: int, request_id: str | None = None) -> bool:
    """Whether arrays of this size go in the call that uses them, rather than ahead of it.

    With the user's own id they do if they possibly can. Sent ahead, they would have a new handle
    each time, and a repeat would count as other work.
    """
    limit_bytes = INLINE_BYTES if request_id is None else MAX_MESSAGE_BYTES - INLINE_BYTES
    return size_bytes <= limit_bytes


def upload(
    connection: Connection,
    arrays: Mapping[str, Array],
    header: transfer_pb2.UploadHeader | None = None,
    request_id: str | None = None,
) -> Claim:
    """Makes a parameter set. `header` holds the options."""
    channel = connection.channel
    first = transfer_pb2.UploadRequest(header=header)
    for name, array in arrays.items():
        first.header.tensors.add(name=name, dtype=wire_dtype(array), shape=array.shape)
    connection.fill_in(first.header)
    channel.ids.stamp(first.header.request_id, request_id)

    def messages() -> Iterator[bytes]:
        yield serialize(first)
        for array in arrays.values():
            for chunk in _chunks(array):
                yield serialize(transfer_pb2.UploadRequest(chunk=chunk))

    with channel.releasing(first.header):
        payload = channel.repeat(lambda seconds: reply_of(channel.upload, messages(), seconds))
    reply = Pending.of(transfer_pb2.UploadResponse.FromString(payload))
    connection.note_stats(reply)
    return connection.claim(reply, lambda it: it.parameters, name=first.header.lifetime.name)


def _chunks(array: Array) -> Iterator[bytes]:
    elements = array.reshape(-1) if array.flags.c_contiguous else array.flat
    count = CHUNK_BYTES // array.itemsize
    for start in range(0, array.size, count):
        yield wire_bytes(elements[start : start + count])


def download(
    connection: Connection, source: Claim, names: Sequence[str] = (), *, sparse: bool = False
) -> dict[str, Any]:
    """The entries of a set, as `decode_entries` gives them. No names means all."""
    channel = connection.channel
    request = transfer_pb2.DownloadRequest(set=source.token, names=names, sparse=sparse)

    def attempt(seconds: float | None) -> dict[str, Entry]:
        receiver = _Receiver()
        call = channel.download(serialize(request), timeout=seconds)
        with cancellable(call):
            for message in map(transfer_pb2.DownloadResponse.FromString, call):
                if message.HasField("stats"):
                    connection.note_stats(Pending.of(message))
                for header in message.header.tensors:
                    receiver.expect(header)
                receiver.take(message.chunk)
        return receiver.entries()

    with channel.releasing(request):
        return channel.repeat(attempt)


class _Receiver:
    """Writes a download's chunks straight into the arrays that it returns."""

    def __init__(self) -> None:
        self._parts: list[tuple[transfer_pb2.TensorHeader, list[Array]]] = []
        self._unfilled: deque[memoryview] = deque()

    def expect(self, header: transfer_pb2.TensorHeader) -> None:
        arrays: list[Array] = []
        if not header.absent:
            shape = list(header.shape)
            if header.HasField("row_count"):
                shape[0] = header.row_count
                arrays.append(np.empty(header.row_count, "<i8"))
            arrays.append(np.empty(shape, storage_type(header.dtype)))
        self._parts.append((header, arrays))
        self._unfilled.extend(each.reshape(-1).view(np.uint8).data for each in arrays if each.size)

    def take(self, chunk: bytes) -> None:
        rest = memoryview(chunk)
        while rest:
            if not self._unfilled:
                raise Error(grpc.StatusCode.DATA_LOSS, "a download had more bytes than announced")
            room = self._unfilled.popleft()
            count = min(len(room), len(rest))
            room[:count], rest = rest[:count], rest[count:]
            if count < len(room):
                self._unfilled.appendleft(room[count:])

    def entries(self) -> dict[str, Entry]:
        if self._unfilled:
            raise Error(grpc.StatusCode.DATA_LOSS, "a download had fewer bytes than announced")
        entries: dict[str, Entry] = {}
        for header, arrays in self._parts:
            entries[header.name] = None
            if arrays:
                values = from_storage(arrays[-1], header.dtype)
                entries[header.name] = SparseRows(arrays[0], values) if arrays[1:] else values
        return entries
