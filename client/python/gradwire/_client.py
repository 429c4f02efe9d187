"""The way in: `connect`, and the client that it returns."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, ParamSpec, Self, SupportsFloat, TypeVar

from gradwire._algebra import Algebra
from gradwire._batch import Batch
from gradwire._bindings import Bindings, binding_list, encode_computation, send_ahead
from gradwire._channel import Channel
from gradwire._connection import Connection, lifetime
from gradwire._credentials import Credentials, Tls
from gradwire._errors import closed, invalid
from gradwire._formats import SUFFIXES, FilePath, load
from gradwire._futures import Future, fulfil
from gradwire._gradients import Entries, GradientSet, send_gradients
from gradwire._graph import Graph
from gradwire._handle import Names, name_list
from gradwire._model_files import Model, ModelFiles
from gradwire._one_call import gradient_in_one_call
from gradwire._onnx import import_model
from gradwire._optimizer import Optimizer
from gradwire._parameters import Parameters, create_parameters, names_in, send_parameters
from gradwire._pending import Pending
from gradwire._pipeline import Pipeline
from gradwire._results import InlineGradientResult
from gradwire._stats import Stats
from gradwire._stream import Stream
from gradwire._tensors import TensorLike, to_arrays
from gradwire._text_files import Text, graph_text
from gradwire._values import Constants, int64
from gradwire.v1 import gradients_pb2, graph_pb2, info_pb2, onnx_pb2, parameters_pb2, state_pb2

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_NAMES_PER_PAGE = 1000
_BACKGROUND_THREADS = 64

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: Tls | bool = False,
    timeout_seconds: float | None = None,
    connect_timeout_seconds: float = 10,
    lease_seconds: float = 60,
    retry_seconds: float = 10,
) -> Client:
    """Connects to a server. Fails within a second, as UNAVAILABLE, if nothing listens there.

    Args:
        address: HOST:PORT. The default is $GRADWIRE_SERVER, or else 127.0.0.1:50051.
        token: For a server with tenants. The default is $GRADWIRE_TOKEN.
        tls: Whether to use TLS, or with which certificates.
        timeout_seconds: The deadline of each later call and its retries. By default there is none.
        connect_timeout_seconds: How long to wait for the first answer.
        lease_seconds: How long the server keeps this client's objects if the client dies.
        retry_seconds: How long to keep trying a call whose connection failed. 0 never retries.
    """
    address = address or os.environ.get("GRADWIRE_SERVER") or _DEFAULT_ADDRESS
    credentials = Credentials(os.environ.get("GRADWIRE_TOKEN") if token is None else token, tls)
    channel = Channel(address, credentials, retry_seconds, timeout_seconds)
    return Client(Connection(channel, lease_seconds, connect_timeout_seconds))


@asynccontextmanager
async def connect_async(address: str | None = None, **options: Any) -> AsyncIterator[Client]:
    """As `connect`, for `async with`. Neither connecting nor closing holds up the event loop."""
    client = await asyncio.to_thread(connect, address, **options)
    try:
        yield client
    finally:
        await asyncio.to_thread(client.close)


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
    #: The server's place in its group, and that group's size. Both are None where it has none.
    rank: int | None
    group_size: int | None
    #: The built-in functions of the graph language.
    functions: tuple[str, ...] = field(repr=False)


class Client(Algebra):
    """A connection and a lease, which a background thread renews. Thread-safe.

    Closing it, as leaving a `with` block does, frees everything that was made through it, except
    what was given a `name`. That is shared with all clients until one releases it. With `exist_ok`,
    a call opens the object of that name if there is one, so that workers may race.

    A call whose connection fails is sent again, and still happens once. To repeat one yourself,
    give it a `request_id` that is unique among the server's clients.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._background = ThreadPoolExecutor(_BACKGROUND_THREADS, "gradwire-submit")

    def parameters(
        self,
        source: Mapping[str, TensorLike] | Graph | FilePath,
        *,
        frozen: Names = (),
        outputs: Names = (),
        inputs: Bindings = None,
        constants: Constants | None = None,
        seed: int | None = None,
        name: str | None = None,
        exist_ok: bool = False,
        request_id: str | None = None,
    ) -> Parameters:
        """Puts a dict or a file of arrays on the device, or makes them there by a graph.

        A string is a graph's text, unless it ends as the name of a file that `load` reads.

        The `frozen` tensors get no gradients, nor do integer and bool ones. `outputs`, `inputs`,
        `constants` and `seed` are for a graph, as in `Graph.evaluate`. By default all its
        variables become parameters.
        """
        variables = name_list(outputs)
        if isinstance(source, os.PathLike) or (isinstance(source, str) and _names_a_file(source)):
            source = load(source)
        if isinstance(source, Mapping):
            if variables or inputs or constants or seed is not None:
                raise invalid("outputs, inputs, constants and seed are for a graph, not for a dict")
            return send_parameters(
                self._connection,
                source,
                frozen,
                name=name,
                exist_ok=exist_ok,
                request_id=request_id,
            )

        request = parameters_pb2.CreateParametersRequest(
            frozen=name_list(frozen), lifetime=lifetime(name, exist_ok)
        )
        request.initializer.outputs.extend(variables)
        computation = request.initializer.computation
        if isinstance(source, Graph):
            computation.graph = source.handle
        elif isinstance(source, str):
            computation.text = source
        else:
            found = type(source).__name__
            raise invalid(
                f"expected a dict of arrays, a path, a Graph or its text, but found {found}"
            )
        bindings, _ = send_ahead(self._connection, binding_list(inputs), request_id)
        encode_computation(computation, bindings, constants, seed, deterministic=True)
        return create_parameters(self._connection, request, request_id)

    def graph(
        self,
        text: Text,
        *,
        name: str | None = None,
        exist_ok: bool = False,
        request_id: str | None = None,
    ) -> Graph:
        """Parses a program, or the file at a Path. Names and shapes are checked at each call."""
        connection = self._connection
        request = graph_pb2.CreateGraphRequest(
            text=graph_text(text), lifetime=lifetime(name, exist_ok)
        )
        reply = connection.submit(request, graph_pb2.CreateGraphResponse, request_id)
        return Graph(connection, connection.claim(reply, lambda it: it.graph, name=name))

    def import_onnx(
        self,
        model: Model,
        *,
        then: Text = "",
        frozen: Names = (),
        name: str | None = None,
        graph_name: str | None = None,
        data_folder: FilePath | None = None,
        request_id: str | None = None,
    ) -> tuple[Graph, Parameters]:
        """Makes a graph of an ONNX model, and a parameter set of its initializers.

        Args:
            model: The file's path, its bytes, or an `onnx.ModelProto`.
            then: Text in the graph language that runs after the model, such as a loss.
            frozen: Initializers to freeze, beside running statistics and operators' settings.
            name, graph_name: Share the parameters, and the graph.
            data_folder: Where external data is. The default is the folder of the model's file.
        """
        header = onnx_pb2.ImportOnnxHeader(
            then=graph_text(then),
            frozen=name_list(frozen),
            graph_lifetime=lifetime(graph_name),
            parameters_lifetime=lifetime(name),
        )
        return import_model(self._connection, ModelFiles(model, data_folder), header, request_id)

    def accumulator(
        self,
        params: Parameters,
        *,
        max_staleness: int | None = None,
        name: str | None = None,
        exist_ok: bool = False,
        request_id: str | None = None,
    ) -> GradientSet:
        """An empty gradient set, for `Graph.gradient(..., into=)` and `GradientSet.add`.

        A gradient from more than `max_staleness` versions ago raises StaleGradientError.
        """
        connection = self._connection
        request = gradients_pb2.CreateAccumulatorRequest(
            parameters=params.handle, lifetime=lifetime(name, exist_ok)
        )
        if max_staleness is not None:
            request.max_staleness = int64("max_staleness", max_staleness)
        reply = connection.submit(request, gradients_pb2.CreateAccumulatorResponse, request_id)
        return GradientSet(connection, connection.claim(reply, lambda it: it.gradients, name=name))

    def gradients(
        self,
        params: Parameters,
        entries: Entries,
        *,
        weight: SupportsFloat | None = None,
        version: int | None = None,
        name: str | None = None,
        request_id: str | None = None,
    ) -> GradientSet:
        """A gradient set from one that was computed elsewhere.

        Args:
            entries: By parameter name, an array, SparseRows, or None. One left out is absent.
            weight: Multiplies the entries, and is the set's total weight. The default is 1.
            version: Of the parameters at which it was computed. The default is the present one.
        """
        connection = self._connection
        request = gradients_pb2.AddGradientsRequest(
            parameters=params.handle, lifetime=lifetime(name)
        )
        reply = send_gradients(connection, request, entries, weight, version, request_id)
        claim = connection.claim(reply, lambda it: it.gradients, name=name)
        return GradientSet(connection, claim)._computed()

    def gradient(
        self,
        text: Text,
        params: Mapping[str, TensorLike],
        inputs: Bindings = None,
        *,
        output: str | None = None,
        cotangent: TensorLike | None = None,
        outputs: Names = (),
        constants: Constants | None = None,
        seed: int | None = None,
        deterministic: bool = False,
        check_finite: bool = False,
    ) -> InlineGradientResult:
        """The value and the gradients by the arrays of `params`, in one call with no handle.

        The arguments are those of `Graph.gradient`.
        """
        if not isinstance(params, Mapping):
            raise invalid("params must be a dict of arrays: for a handle, use Graph.gradient")
        text, arrays = graph_text(text), to_arrays(params)
        options: dict[str, Any] = {
            "output": output,
            "cotangent": cotangent,
            "outputs": name_list(outputs),
            "constants": constants,
            "seed": seed,
            "deterministic": deterministic,
            "check_finite": check_finite,
        }
        if result := gradient_in_one_call(self._connection, text, arrays, inputs, **options):
            return result
        # Only what has a handle can go in chunks.
        large = self.graph(text).gradient(arrays, inputs, **options)
        fields = {"outputs": large.outputs, "seed": large.seed, "stats": large.stats}
        return InlineGradientResult(Pending.of(fields), grads=large.grads.fetch())

    def open(self, name: str) -> Any:
        """The Parameters, Graph, GradientSet or Optimizer of that name, or NameNotFoundError."""
        connection = self._connection
        reply = connection.submit(info_pb2.OpenRequest(name=name), info_pb2.OpenResponse)
        found = reply.result().description
        claim = connection.claim(reply, lambda it: it.handle, name=name)
        if found.HasField("parameters"):
            return Parameters(connection, claim, Pending.of(names_in(found.parameters)))
        if found.HasField("gradients"):
            return GradientSet(connection, claim)
        return Graph(connection, claim) if found.HasField("graph") else Optimizer(connection, claim)

    def names(self) -> list[str]:
        """The names of all shared objects, sorted."""
        names: list[str] = []
        request = info_pb2.ListNamesRequest(page_size=_NAMES_PER_PAGE)
        while True:
            page = self._connection.call(request, info_pb2.ListNamesResponse)
            names += (each.name for each in page.objects)
            if not page.next_page_token:
                return names
            request.page_token = page.next_page_token

    def save(self) -> None:
        """Returns once the server has made all shared objects durable in its `--state-dir`."""
        self._connection.call(state_pb2.SaveRequest(), state_pb2.SaveResponse)

    def batch(self, *, request_id: str | None = None) -> AbstractContextManager[Pipeline]:
        """Holds back this thread's calls within a `with` block, and sends them in one round trip.

        They are written as usual, and may use one another's handles. Reading a value, such as a
        loss or a norm, sends the calls so far. The first to fail ends the batch: the earlier ones
        stay done, no later one runs, and the block raises its error.
        """
        return self._connection.through(lambda channel: Batch(channel, request_id))

    def stream(self, *, window: int = 16) -> AbstractContextManager[Pipeline]:
        """As `batch`, but sends each call at once, up to `window` ahead of the replies."""
        if int64("window", window) < 1:
            raise invalid(f"window must be at least 1, but is {window}")
        return self._connection.through(lambda channel: Stream(channel, window))

    def submit(
        self,
        function: Callable[Arguments, Value],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Value]:
        """Starts a call, or a function that makes several, in the background.

        `await client.submit(graph.gradient, params, inputs)` leaves the event loop free. Arrays
        aren't copied, so leave them alone until the future is done.
        """
        if self._connection.closed:
            raise closed()
        future: Future[Value] = Future()
        self._background.submit(fulfil, future, lambda: function(*args, **kwargs))
        return future

    @property
    def last_stats(self) -> Stats | None:
        """The cost of this thread's last call that reports one, such as a measure or a fetch."""
        stats = self._connection.last_stats
        return None if stats is None else stats.result()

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
            rank=reply.group.rank if reply.HasField("group") else None,
            group_size=reply.group.size or None,
            functions=tuple(reply.functions),
        )

    def close(self) -> None:
        """Revokes the lease. Repeating is harmless."""
        self._connection.close()
        self._background.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._connection.closed else ""
        return f"<gradwire.Client of {self._connection.address}{state}>"


def _names_a_file(text: str) -> bool:
    return text.lower().endswith(SUFFIXES) and "\n" not in text and "#" not in text
