"""Calls that need more than `Server.call`, made as a generated stub with gRPC's defaults would."""

import queue
import uuid
from contextlib import contextmanager

import grpc
import numpy as np
from google.protobuf import json_format, message_factory

from gradwire._errors import from_rpc
from gradwire.v1 import batch_pb2, tensor_pb2, transfer_pb2
from tests.harness import PATIENCE_SECONDS, SERVICE


def unique():
    """A name or a request id that no other test on a shared server has."""
    return uuid.uuid4().hex


def scalars(**values):
    return [{"name": name, "tensor": {"floats": [value]}} for name, value in values.items()]


def contribution(parameters, into, weight=1):
    """A ComputeGradient that adds `weight` to the gradient of the scalar `w`."""
    return {
        "computation": {"text": "loss = 1 * w", "parameters": [{"parameters": parameters}]},
        "targets": [{"parameters": parameters, "into": into, "weight": weight}],
    }


def total_of(server, gradients):
    entry = server.call("ReadGradients", gradients=gradients)["tensors"][0]
    return entry["tensor"]["floats"][0] if "tensor" in entry else None


def holdings(server):
    """What a failed call must leave as it was."""
    info = server.call("GetServerInfo")
    return int(info.get("handle_count", 0)), int(info["device"].get("memory_used_bytes", 0))


def stub(server, method):
    descriptor = SERVICE.methods_by_name[method]
    sides = descriptor.client_streaming, descriptor.server_streaming
    kind = "_".join("stream" if streaming else "unary" for streaming in sides)
    return getattr(server.channel, kind)(
        f"/{SERVICE.full_name}/{method}",
        request_serializer=lambda request: request.SerializeToString(),
        response_deserializer=message_factory.GetMessageClass(descriptor.output_type).FromString,
    )


@contextmanager
def typed_errors(server):
    try:
        yield
    except grpc.RpcError as error:
        raise from_rpc(error, server.address) from None


def as_dict(message):
    return json_format.MessageToDict(message, preserving_proto_field_name=True)


class Outbox:
    """The requests of a stream that stays open between them."""

    def __init__(self):
        self._queue = queue.SimpleQueue()
        self.send = self._queue.put

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.send(None)

    def __iter__(self):
        return self

    def __next__(self):
        request = self._queue.get()
        if request is None:
            raise StopIteration
        return request


def stream_request(step):
    return json_format.ParseDict({"step": step}, batch_pb2.RunStreamRequest())


def run_stream(server, steps):
    """Yields each step's result."""
    with typed_errors(server):
        requests = map(stream_request, steps)
        for reply in stub(server, "RunStream")(requests, timeout=PATIENCE_SECONDS):
            yield as_dict(reply.result)


def upload_header(arrays, **fields):
    tensors = [
        {"name": name, "dtype": f"DTYPE_{array.dtype.name.upper()}", "shape": list(array.shape)}
        for name, array in arrays.items()
    ]
    header = {"tensors": tensors} | fields
    return json_format.ParseDict({"header": header}, transfer_pb2.UploadRequest())


def chunk(data):
    return transfer_pb2.UploadRequest(chunk=data)


def send_upload(server, requests):
    with typed_errors(server):
        return as_dict(stub(server, "Upload")(iter(requests), timeout=PATIENCE_SECONDS))


def upload(server, arrays, chunk_bytes=2**20, **fields):
    data = b"".join(array.tobytes() for array in arrays.values())
    chunks = [chunk(data[at : at + chunk_bytes]) for at in range(0, len(data), chunk_bytes)]
    return send_upload(server, [upload_header(arrays, **fields), *chunks])


def start_download(server, **fields):
    request = transfer_pb2.DownloadRequest(**fields)
    return stub(server, "Download")(request, timeout=PATIENCE_SECONDS)


def download(server, **fields):
    with typed_errors(server):
        return list(start_download(server, **fields))


def arrays_of(messages):
    """A download's tensors: None where absent, and (row numbers, rows) where sparse."""
    data, offset, arrays = b"".join(message.chunk for message in messages), 0, {}

    def take(dtype, shape):
        nonlocal offset
        array = np.frombuffer(data, dtype, int(np.prod(shape)), offset).reshape(shape)
        offset += array.nbytes
        return array

    for tensor in (tensor for message in messages for tensor in message.header.tensors):
        dtype = tensor_pb2.Dtype.Name(tensor.dtype).removeprefix("DTYPE_").lower()
        if tensor.absent:
            arrays[tensor.name] = None
        elif tensor.HasField("row_count"):
            numbers = take("int64", [tensor.row_count])
            arrays[tensor.name] = numbers, take(dtype, [tensor.row_count, *tensor.shape[1:]])
        else:
            arrays[tensor.name] = take(dtype, list(tensor.shape))
    assert offset == len(data)
    return arrays
