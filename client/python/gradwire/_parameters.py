"""Named tensors on the server's device."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from gradwire._connection import Connection
from gradwire._handle import Handle, Names, abridge, name_list, selection
from gradwire._optimizer import Optimizer, encode_rule
from gradwire._tensors import DTYPE_NAMES, Array, decode_tensors, encode
from gradwire.v1 import info_pb2, optimizer_pb2, parameters_pb2


class Parameters(Handle):
    """Ordered, named tensors: a model's parameters, a data set or kept outputs."""

    def __init__(
        self, connection: Connection, handle: str, names: Iterable[str], seed: int | None = None
    ) -> None:
        super().__init__(connection, handle)
        self.names = tuple(names)
        #: The seed from which a graph drew the first values, if it drew any.
        self.seed = seed

    @property
    def version(self) -> int:
        """0 at first, and one more after each optimizer step."""
        return self._describe().parameters.version

    def fetch(self, names: Names | None = None) -> dict[str, Array]:
        """The values of `names`, or of every tensor, all of one version."""
        if (chosen := selection(names)) == []:
            return {}
        request = parameters_pb2.ReadParametersRequest(parameters=self.handle, names=chosen)
        reply = self._connection.call(request, parameters_pb2.ReadParametersResponse)
        return decode_tensors(reply.tensors)

    def freeze(self, names: Names | None = None) -> None:
        """Stops `names`, or every tensor, from getting gradients and steps."""
        self._set_trainable(names, trainable=False)

    def unfreeze(self, names: Names | None = None) -> None:
        """Undoes `freeze` for `names`, or for every float tensor."""
        self._set_trainable(names, trainable=True)

    def optimizer(self, rule: str, **settings: Any) -> Optimizer:
        """An optimizer for this set, with the defaults of torch.optim.

        "sgd" takes lr, momentum, nesterov and weight_decay.
        "adamw" takes lr, betas, eps and weight_decay.
        """
        request = optimizer_pb2.CreateOptimizerRequest(
            parameters=self.handle, rule=encode_rule(rule, settings)
        )
        reply = self._connection.call(request, optimizer_pb2.CreateOptimizerResponse)
        return Optimizer(self._connection, reply.optimizer)

    def _set_trainable(self, names: Names | None, *, trainable: bool) -> None:
        if (chosen := selection(names)) == []:
            return
        request = parameters_pb2.SetTrainableRequest(
            parameters=self.handle, trainable=trainable, names=chosen
        )
        self._connection.call(request, parameters_pb2.SetTrainableResponse)

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        tensors = [
            f"{tensor.name} {DTYPE_NAMES[tensor.dtype]}{list(tensor.shape)}"
            + ("" if tensor.trainable else " frozen")
            for tensor in description.parameters.tensors
        ]
        return f"version {description.parameters.version}: {abridge(tensors)}"


def create_parameters(
    connection: Connection, request: parameters_pb2.CreateParametersRequest
) -> Parameters:
    reply = connection.call(request, parameters_pb2.CreateParametersResponse)
    names = (tensor.name for tensor in reply.info.tensors)
    seed = reply.seed if reply.HasField("seed") else None
    return Parameters(connection, reply.parameters, names, seed)


def upload_parameters(
    connection: Connection, tensors: Mapping[str, ArrayLike], frozen: Names = ()
) -> Parameters:
    request = parameters_pb2.CreateParametersRequest(frozen=name_list(frozen))
    for name, value in tensors.items():
        encode(name, value, request.tensors.add(name=name).tensor)
    return create_parameters(connection, request)
