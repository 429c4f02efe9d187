"""The conversation that imports an ONNX model."""

from __future__ import annotations

import queue
from collections.abc import Iterator

import grpc

from gradwire._channel import Channel, serialize
from gradwire._connection import Connection
from gradwire._errors import Error
from gradwire._futures import cancellable
from gradwire._graph import Graph
from gradwire._model_files import ModelFiles, Span
from gradwire._parameters import Parameters, names_in
from gradwire._pending import Pending
from gradwire.v1 import onnx_pb2


def import_model(
    connection: Connection,
    files: ModelFiles,
    header: onnx_pb2.ImportOnnxHeader,
    request_id: str | None,
) -> tuple[Graph, Parameters]:
    """`header` holds the options."""
    channel = connection.channel
    header.model_size_bytes = files.model.size_bytes
    connection.lease_unless_named(header.graph_lifetime)
    connection.lease_unless_named(header.parameters_lifetime)
    connection.catch_up()
    channel.ids.stamp(header.request_id, request_id)
    model = channel.repeat(lambda seconds: _Attempt(files, header).run(channel, seconds))

    reply = Pending.of(model)
    connection.note_stats(reply)
    graph = connection.claim(reply, lambda it: it.graph, name=header.graph_lifetime.name)
    params = connection.claim(reply, lambda it: it.parameters, name=header.parameters_lifetime.name)
    names = Pending.of(names_in(model.parameters_info))
    return Graph(connection, graph), Parameters(connection, params, names)._computed()


class _Attempt:
    """One stream. gRPC draws its requests in a thread of its own."""

    def __init__(self, files: ModelFiles, header: onnx_pb2.ImportOnnxHeader) -> None:
        self._files = files
        self._header = header
        # None ends the requests.
        self._unsent: queue.SimpleQueue[Span | None] = queue.SimpleQueue()
        self._read_failure: Exception | None = None

    def run(self, channel: Channel, seconds: float | None) -> onnx_pb2.ImportedModel:
        self._unsent.put(self._files.model)
        call = channel.import_onnx(self._requests(), timeout=seconds)
        try:
            with cancellable(call):
                for reply in map(onnx_pb2.ImportOnnxResponse.FromString, call):
                    if reply.HasField("model"):
                        self._unsent.put(None)
                        next(call, None)  # Lets the call end, rather than be cancelled.
                        return reply.model
                    # Nothing is sent until every range is known to be allowed.
                    for span in [self._files.external(each) for each in reply.wanted.ranges]:
                        self._unsent.put(span)
        except grpc.RpcError:
            if self._read_failure is None:
                raise
        finally:
            self._unsent.put(None)
        raise self._read_failure or Error(grpc.StatusCode.DATA_LOSS, "an import had no result")

    def _requests(self) -> Iterator[bytes]:
        yield serialize(onnx_pb2.ImportOnnxRequest(header=self._header))
        try:
            for span in iter(self._unsent.get, None):
                for chunk in span.chunks():
                    yield serialize(onnx_pb2.ImportOnnxRequest(chunk=chunk))
        except (OSError, Error) as failure:
            # gRPC would hide the cause. The server refuses a stream that ends early.
            self._read_failure = failure
