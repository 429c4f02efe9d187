"""Named tensors on the server's device."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, Unpack

import grpc
import numpy as np

from gradwire._claim import Claim
from gradwire._collectives import Collective, broadcast
from gradwire._connection import Connection, lifetime
from gradwire._errors import NameNotFoundError, NameTakenError, invalid, make_error
from gradwire._formats import FilePath, load
from gradwire._gradients import GradientSet
from gradwire._handle import Names, name_list, patterns, selection
from gradwire._pending import Pending
from gradwire._reprs import abridge
from gradwire._rules import Rule, Settings, encode_rule
from gradwire._sets import TensorSet, combine
from gradwire._tensors import (
    DTYPE_NAMES,
    Array,
    TensorLike,
    encode,
    is_float,
    to_array,
    to_arrays,
    total_bytes,
    wire_dtype,
)
from gradwire._transfer import fits_inline, upload
from gradwire._values import merged
from gradwire.v1 import (
    algebra_pb2,
    graph_pb2,
    info_pb2,
    optimizer_pb2,
    parameters_pb2,
    transfer_pb2,
)

if TYPE_CHECKING:
    from gradwire._optimizer import Optimizer


class Parameters(TensorSet):
    """Ordered, named tensors: a model's parameters, a data set or kept outputs."""

    _holds_gradients = False

    def __init__(
        self,
        connection: Connection,
        claim: Claim,
        names: Pending[tuple[str, ...]],
        seed: Pending[int | None] | None = None,
    ) -> None:
        super().__init__(connection, claim)
        self._names = names
        self._seed = seed

    @property
    def names(self) -> tuple[str, ...]:
        return self._names.result()

    @property
    def seed(self) -> int | None:
        """The seed from which a graph drew the first values, if it drew any."""
        return None if self._seed is None else self._seed.result()

    @property
    def version(self) -> int:
        """0 at first, and one more after each optimizer step and each call that overwrites it."""
        return self._describe().parameters.version

    def fetch(self, names: Names | None = None) -> dict[str, Array]:
        """The values of `names`, or of every tensor, all of one version."""
        if (chosen := selection(names)) == []:
            return {}
        request = parameters_pb2.ReadParametersRequest(parameters=self.handle, names=chosen)
        return self._read(request, parameters_pb2.ReadParametersResponse)

    def clone(self, *, name: str | None = None, request_id: str | None = None) -> Parameters:
        """A copy on the device. Its parameters are other ones, so match the two by name."""
        connection = self._connection
        request = parameters_pb2.CloneParametersRequest(
            parameters=self.handle, lifetime=lifetime(name)
        )
        reply = connection.submit(request, parameters_pb2.CloneParametersResponse, request_id)
        claim = connection.claim(reply, lambda it: it.parameters, name=name)
        return Parameters(connection, claim, self._names)

    def load(self, values: Mapping[str, TensorLike] | FilePath, *, strict: bool = True) -> None:
        """Overwrites tensors by name, from arrays or a file. Their dtypes and what is frozen stay,
        and so accumulators and optimizers of the set still fit it.

        Nothing changes unless all the values fit. The floats change in one call, and any others
        in a second.

        Args:
            strict: False spares tensors that get no value, and skips values that name no tensor.
        """
        if isinstance(values, str | os.PathLike):
            values = load(values)
        if not isinstance(values, Mapping):
            raise invalid(f"expected a dict of arrays or a path, but found {type(values).__name__}")
        held = {tensor.name: tensor for tensor in self._describe().parameters.tensors}
        faults = []
        if missing := [name for name in held if name not in values]:
            faults.append(f"there is no value for {abridge(missing)}")
        if extra := [str(name) for name in values if name not in held]:
            faults.append(f"the set has no {abridge(extra)}")
        if faults and (strict or len(missing) == len(held)):
            raise invalid(", and ".join(faults))

        arrays = {name: _fitted(values[name], it) for name, it in held.items() if name in values}
        if floats := {name: array for name, array in arrays.items() if is_float(array)}:
            operands = {"v": send_parameters(self._connection, floats)}
            combine(self._connection, "v", operands, into=self, match="name", join="intersection")
        if others := {name: array for name, array in arrays.items() if name not in floats}:
            self._update(others)

    def freeze(self, names: Names | None = None, *, request_id: str | None = None) -> None:
        """Stops `names`, or every tensor, from getting gradients and steps."""
        self._set_trainable(names, request_id, trainable=False)

    def unfreeze(self, names: Names | None = None, *, request_id: str | None = None) -> None:
        """Undoes `freeze` for `names`, or for every float tensor."""
        self._set_trainable(names, request_id, trainable=True)

    def unflatten(
        self,
        vector: TensorLike | Parameters,
        names: Names | None = None,
        *,
        request_id: str | None = None,
    ) -> GradientSet:
        """Cuts a vector like that of `flatten` into a gradient set of weight 1.

        The vector may be on the device, as the only tensor of a set.
        """
        reply = self._unflatten(vector, names, request_id, overwrite=False)
        claim = self._connection.claim(reply, lambda it: it.gradients)
        return GradientSet(self._connection, claim)._computed()

    def assign(
        self,
        vector: TensorLike | Parameters,
        names: Names | None = None,
        *,
        request_id: str | None = None,
    ) -> None:
        """As `unflatten`, but overwrites the parameters."""
        self._unflatten(vector, names, request_id, overwrite=True)
        self._computed()

    def optimizer(
        self,
        rule: str | Rule,
        *,
        groups: Iterable[Settings] = (),
        settings: Settings | None = None,
        name: str | None = None,
        exist_ok: bool = False,
        request_id: str | None = None,
        **more_settings: Any,
    ) -> Optimizer:
        """An optimizer for this set.

        Args:
            rule: A Rule, or one of these, which have the defaults of torch.optim.
                "sgd": lr, momentum, nesterov, weight_decay.
                "adam" and "adamw": lr, betas, eps, weight_decay, amsgrad.
                "rmsprop": lr, alpha, eps, weight_decay, momentum, centered.
            groups: Parameters with settings of their own: `[{"names": "*.bias", "lr": 0.1}]`.
            settings: The rule's. They may be keywords too.
        """
        from gradwire._optimizer import Optimizer  # It imports this module, for its state.

        connection = self._connection
        request = optimizer_pb2.CreateOptimizerRequest(
            parameters=self.handle,
            rule=encode_rule(rule, merged("setting", settings, more_settings), groups),
            lifetime=lifetime(name, exist_ok),
        )
        reply = connection.submit(request, optimizer_pb2.CreateOptimizerResponse, request_id)
        return Optimizer(connection, connection.claim(reply, lambda it: it.optimizer, name=name))

    def broadcast(self, root: int | None = None, **options: Unpack[Collective]) -> int:
        """Gives every rank one rank's values, version and frozen flags. Each needs the same call.

        Returns that rank: by default the first with the highest version. The options are those of
        `GradientSet.all_reduce`.
        """
        return broadcast(self, "parameters", root, options)

    def _set_trainable(
        self, names: Names | None, request_id: str | None, *, trainable: bool
    ) -> None:
        if (chosen := selection(names)) == []:
            return
        request = parameters_pb2.SetTrainableRequest(
            parameters=self.handle, trainable=trainable, names=chosen
        )
        self._connection.submit(request, parameters_pb2.SetTrainableResponse, request_id)

    def _update(self, arrays: Mapping[str, Array]) -> None:
        """Overwrites integers and bools, which the algebra of sets passes over."""
        from gradwire._bindings import Binding  # Both import this module.
        from gradwire._graph import Graph

        connection = self._connection
        text = "".join(f"y{index} = x{index}\n" for index in range(len(arrays))) + "done = 1"
        request = graph_pb2.CreateGraphRequest(text=text)
        reply = connection.submit(request, graph_pb2.CreateGraphResponse)
        Graph(connection, connection.claim(reply, lambda it: it.graph)).evaluate(
            Binding(self, prefix="old"),
            {f"x{index}": array for index, array in enumerate(arrays.values())},
            updates={f"old.{name}": f"y{index}" for index, name in enumerate(arrays)},
        )

    def _unflatten(
        self,
        vector: TensorLike | Parameters,
        names: Names | None,
        request_id: str | None,
        *,
        overwrite: bool,
    ) -> Pending[algebra_pb2.UnflattenResponse]:
        request = algebra_pb2.UnflattenRequest(
            parameters=self.handle, names=patterns(names), overwrite=overwrite
        )
        if isinstance(vector, Parameters):
            request.kept = vector.handle
        elif fits_inline((array := to_array("vector", vector)).nbytes, request_id):
            encode("vector", array, request.vector)
        else:
            uploaded = upload(self._connection, {"vector": array})
            request.kept = uploaded.token
        return self._connection.submit(request, algebra_pb2.UnflattenResponse, request_id)

    @classmethod
    def _combined(
        cls, connection: Connection, claim: Claim, reply: Pending[algebra_pb2.CombineResponse]
    ) -> Self:
        return cls(connection, claim, reply.then(lambda it: names_in(it.parameters)))

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        tensors = [
            f"{tensor.name} {DTYPE_NAMES[tensor.dtype]}{list(tensor.shape)}"
            + ("" if tensor.trainable else " frozen")
            for tensor in description.parameters.tensors
        ]
        count = sum(math.prod(tensor.shape) for tensor in description.parameters.tensors)
        size = f", {count:,} elements" if count >= 1000 else ""
        return f"version {description.parameters.version}{size}: {abridge(tensors)}"


def _fitted(value: TensorLike, tensor: parameters_pb2.ParameterInfo) -> Array:
    """Floats for a float tensor, which the server rounds, and otherwise its very dtype."""
    array, dtype = to_array(tensor.name, value), DTYPE_NAMES[tensor.dtype]
    if list(array.shape) != list(tensor.shape):
        shapes = f"{list(array.shape)}, but {list(tensor.shape)} in the set"
        raise invalid(f"{tensor.name!r} has the shape {shapes}")
    if "float" in dtype:
        return array if is_float(array) else array.astype(np.float64)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if not np.array_equal(converted, array):
        raise invalid(f"{tensor.name!r} is {dtype} in the set, which can't hold these values")
    return converted


def names_in(info: parameters_pb2.ParametersInfo) -> tuple[str, ...]:
    return tuple(tensor.name for tensor in info.tensors)


def create_parameters(
    connection: Connection,
    request: parameters_pb2.CreateParametersRequest,
    request_id: str | None = None,
) -> Parameters:
    reply = connection.submit(request, parameters_pb2.CreateParametersResponse, request_id)
    claim = connection.claim(reply, lambda it: it.parameters, name=request.lifetime.name)
    # Names that are known already spare a batch a round trip.
    known = tuple(tensor.name for tensor in request.tensors) or tuple(request.initializer.outputs)
    names = Pending.of(known) if known else reply.then(lambda it: names_in(it.info))
    seed = reply.then(lambda it: it.seed if it.HasField("seed") else None)
    return Parameters(connection, claim, names, seed)._computed()


def send_parameters(
    connection: Connection,
    tensors: Mapping[str, TensorLike],
    frozen: Names = (),
    *,
    name: str | None = None,
    exist_ok: bool = False,
    request_id: str | None = None,
) -> Parameters:
    """Makes a set of the arrays: in one message if they fit, and otherwise in chunks."""
    arrays, life = to_arrays(tensors), lifetime(name, exist_ok)
    if fits_inline(total_bytes(arrays)):
        request = parameters_pb2.CreateParametersRequest(frozen=name_list(frozen), lifetime=life)
        for tensor, array in arrays.items():
            encode(tensor, array, request.tensors.add(name=tensor).tensor)
        return create_parameters(connection, request, request_id)

    header = transfer_pb2.UploadHeader(frozen=name_list(frozen), lifetime=lifetime(name))
    if name is not None:
        connection.catch_up()  # An earlier step may take or free the name.
    if name is not None and exist_ok:
        claim = _open_or_upload(connection, arrays, header, request_id)
    else:
        claim = upload(connection, arrays, header, request_id)
    return Parameters(connection, claim, Pending.of(tuple(arrays)))._computed()


def _open_or_upload(
    connection: Connection,
    arrays: Mapping[str, Array],
    header: transfer_pb2.UploadHeader,
    request_id: str | None,
) -> Claim:
    """Looks first, so that only the workers that race for the name send the values."""
    name = header.lifetime.name
    request = info_pb2.OpenRequest(name=name)
    while True:
        with contextlib.suppress(NameNotFoundError):
            found = connection.channel.send(request, info_pb2.OpenResponse)
            break
        with contextlib.suppress(NameTakenError):
            return upload(connection, arrays, header, request_id)

    held = [(it.name, it.dtype, tuple(it.shape)) for it in found.description.parameters.tensors]
    if held != [(tensor, wire_dtype(array), array.shape) for tensor, array in arrays.items()]:
        message = f"{name!r} exists, but is not a set of tensors with these names, types and shapes"
        raise make_error(grpc.StatusCode.ALREADY_EXISTS, message, "NAME_TAKEN")
    return connection.claim(Pending.of(found), lambda it: it.handle, name=name)
