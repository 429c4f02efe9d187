"""The way in: `connect`, and the client that it returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from numpy.typing import ArrayLike

from gradwire._bindings import Bindings, Constants, binding_list, encode_computation
from gradwire._connection import Connection
from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._graph import Graph
from gradwire._handle import Names, name_list
from gradwire._parameters import Parameters, create_parameters, upload_parameters
from gradwire._results import InlineGradientResult
from gradwire._stats import decode_stats
from gradwire._tensors import decode_gradients, decode_tensors, encode, is_float
from gradwire.v1 import derivatives_pb2, gradients_pb2, graph_pb2, info_pb2, parameters_pb2

_DEFAULT_ADDRESS = "127.0.0.1:50051"


def connect(
    address: str | None = None,
    *,
    timeout_seconds: float | None = None,
    connect_timeout_seconds: float = 10,
    lease_seconds: float = 60,
) -> Client:
    """Connects to a server. Fails at once, as UNAVAILABLE, if nothing listens there.

    Args:
        address: HOST:PORT. The default is $GRADWIRE_SERVER, or else 127.0.0.1:50051.
        timeout_seconds: The deadline of each later call. By default there is none.
        connect_timeout_seconds: How long to wait for the first answer.
        lease_seconds: How long the server keeps this client's objects if the client dies.
    """
    connection = Connection(
        address or os.environ.get("GRADWIRE_SERVER") or _DEFAULT_ADDRESS,
        timeout_seconds=timeout_seconds,
        connect_timeout_seconds=connect_timeout_seconds,
        lease_seconds=lease_seconds,
    )
    return Client(connection)


@dataclass(frozen=True, slots=True)
class ServerInfo:
    version: str
    #: "cpu" or "cuda:N".
    device: str
    device_description: str
    memory_used_bytes: int
    memory_limit_bytes: int
    handle_count: int
    lease_count: int
    #: The built-in functions of the graph language.
    functions: tuple[str, ...] = field(repr=False)


class Client:
    """A connection and a lease, which a background thread renews. Thread-safe.

    Closing it, as leaving a `with` block does, frees everything that was made through it.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def parameters(
        self,
        source: Mapping[str, ArrayLike] | Graph | str,
        *,
        frozen: Names = (),
        outputs: Names = (),
        inputs: Bindings = None,
        constants: Constants | None = None,
        seed: int | None = None,
    ) -> Parameters:
        """Puts a dict of arrays on the device, or makes tensors there by a graph or its text.

        The `frozen` tensors get no gradients, nor do integer and bool ones. The other arguments
        are for a graph, as in `Graph.evaluate`. By default all its variables become parameters.
        """
        variables = name_list(outputs)
        if isinstance(source, Mapping):
            if variables or inputs or constants or seed is not None:
                raise invalid("outputs, inputs, constants and seed are for a graph, not for a dict")
            return upload_parameters(self._connection, source, frozen)

        request = parameters_pb2.CreateParametersRequest(frozen=name_list(frozen))
        request.initializer.outputs.extend(variables)
        computation = request.initializer.computation
        if isinstance(source, Graph):
            computation.graph = source.handle
        elif isinstance(source, str):
            computation.text = source
        else:
            found = type(source).__name__
            raise invalid(f"expected a dict of arrays, a Graph or its text, but found {found}")
        bindings = binding_list(inputs)
        encode_computation(computation, bindings, constants, seed, deterministic=True)
        return create_parameters(self._connection, request)

    def graph(self, text: str) -> Graph:
        """Parses a program. Its syntax is checked now, and its names and shapes at each call."""
        request = graph_pb2.CreateGraphRequest(text=text)
        reply = self._connection.call(request, graph_pb2.CreateGraphResponse)
        return Graph(self._connection, reply.graph)

    def accumulator(self, params: Parameters) -> GradientSet:
        """An empty gradient set, for `Graph.gradient(..., into=)`."""
        request = gradients_pb2.CreateAccumulatorRequest(parameters=params.handle)
        reply = self._connection.call(request, gradients_pb2.CreateAccumulatorResponse)
        return GradientSet(self._connection, reply.gradients)

    def gradient(
        self,
        text: str,
        params: Mapping[str, ArrayLike],
        inputs: Bindings = None,
        *,
        output: str | None = None,
        cotangent: ArrayLike | None = None,
        outputs: Names = (),
        constants: Constants | None = None,
        seed: int | None = None,
        deterministic: bool = False,
    ) -> InlineGradientResult:
        """The value and the gradients by the arrays of `params`, in one call with no handle.

        The arguments are those of `Graph.gradient`.
        """
        if not isinstance(params, Mapping):
            raise invalid("params must be a dict of arrays: for a handle, use Graph.gradient")
        request = derivatives_pb2.ComputeGradientRequest(output=output)
        request.computation.text = text
        bindings = binding_list(params) + binding_list(inputs)
        encode_computation(request.computation, bindings, constants, seed, deterministic)
        # Integers beside floats are data. Alone, they are asked for, and the server says why not.
        entries = request.computation.inputs[: len(params)]
        for entry in [entry for entry in entries if is_float(entry.tensor)] or entries:
            request.input_gradients.add(name=entry.name)
        for name in name_list(outputs):
            request.outputs.add(name=name)
        if cotangent is not None:
            encode("cotangent", cotangent, request.cotangent)

        reply = self._connection.call(request, derivatives_pb2.ComputeGradientResponse)
        return InlineGradientResult(
            outputs=decode_tensors(reply.outputs.tensors),
            grads=dict.fromkeys(params) | decode_gradients(reply.input_gradients.tensors),
            seed=reply.seed if reply.HasField("seed") else None,
            stats=decode_stats(reply.stats),
        )

    def info(self) -> ServerInfo:
        request = info_pb2.GetServerInfoRequest()
        reply = self._connection.call(request, info_pb2.GetServerInfoResponse)
        return ServerInfo(
            version=reply.version,
            device=reply.device.name,
            device_description=reply.device.description,
            memory_used_bytes=reply.device.memory_used_bytes,
            memory_limit_bytes=reply.device.memory_limit_bytes,
            handle_count=reply.handle_count,
            lease_count=reply.lease_count,
            functions=tuple(reply.functions),
        )

    def close(self) -> None:
        """Revokes the lease. Repeating is harmless."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._connection.closed else ""
        return f"<gradwire.Client of {self._connection.address}{state}>"
