"""Named tensors on the server's device."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import grpc

from gradwire._claim import Claim
from gradwire._connection import Connection, lifetime
from gradwire._errors import NameNotFoundError, NameTakenError, make_error
from gradwire._gradients import GradientSet
from gradwire._handle import Names, name_list, patterns, selection
from gradwire._pending import Pending
from gradwire._reprs import abridge
from gradwire._rules import Rule, Settings, encode_rule
from gradwire._sets import TensorSet
from gradwire._tensors import (
    DTYPE_NAMES,
    Array,
    TensorLike,
    encode,
    to_array,
    to_arrays,
    total_bytes,
    wire_dtype,
)
from gradwire._transfer import fits_inline, upload
from gradwire._values import merged
from gradwire.v1 import algebra_pb2, info_pb2, optimizer_pb2, parameters_pb2, transfer_pb2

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

    def _set_trainable(
        self, names: Names | None, request_id: str | None, *, trainable: bool
    ) -> None:
        if (chosen := selection(names)) == []:
            return
        request = parameters_pb2.SetTrainableRequest(
            parameters=self.handle, trainable=trainable, names=chosen
        )
        self._connection.submit(request, parameters_pb2.SetTrainableResponse, request_id)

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
