"""One run of a graph. Inputs and results that are too large for its messages go in chunks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gradwire._bindings import Binding, encode_computation, locate_names, send_ahead
from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._handle import Handle, Names, name_list
from gradwire._parameters import Parameters, create_parameters
from gradwire._pending import Pending
from gradwire._stats import decode_stats
from gradwire._tensors import Array, decode_entries
from gradwire._transfer import download
from gradwire._values import Constants
from gradwire.v1 import computation_pb2, derivatives_pb2, parameters_pb2

_KEEP = computation_pb2.DESTINATION_KEEP


class Run:
    """Completes an EvaluateRequest or a ComputeGradientRequest, submits it and reads its reply."""

    #: After `submit`, the attributes of the result that come from the reply.
    fields: Pending[dict[str, Any]]
    #: After `submit`, the variables that the user asked to keep.
    kept: Parameters | None = None
    _reply: Pending[Any]

    def __init__(
        self, graph: Handle, request: Any, bindings: Sequence[Binding], request_id: str | None
    ) -> None:
        self._graph = graph
        self._connection = graph._connection
        self._request = request
        self._request_id = request_id
        self._differentiates = isinstance(request, derivatives_pb2.ComputeGradientRequest)
        self._given = bindings
        self._bindings, self._sent_ahead = send_ahead(self._connection, bindings, request_id)
        self._keep: list[str] = []
        self._by_inputs: Sequence[str] = ()
        self._by_sent_ahead: list[str] = []

    def encode(
        self,
        outputs: Names,
        keep: Names,
        updates: Mapping[str, str] | None,
        constants: Constants | None,
        seed: int | None,
        deterministic: bool,
    ) -> None:
        request, self._keep = self._request, name_list(keep)
        request.computation.graph = self._graph.handle
        encode_computation(request.computation, self._bindings, constants, seed, deterministic)
        for name in name_list(outputs):
            request.outputs.add(name=name)
        for name in self._keep:
            request.outputs.add(name=name, destination=_KEEP)
        places = locate_names(self._given) if updates else {}
        for bound_name, variable in (updates or {}).items():
            if (place := places.get(bound_name)) is None:
                raise invalid(f"updates names {bound_name!r}, which is not a tensor of a bound set")
            parameters, name = place
            request.updates.add(parameters=parameters.handle, name=name, output=variable)

    def differentiate_by(self, inputs: Sequence[str]) -> None:
        """Inputs that were sent ahead are a set by now, and become the last target."""
        self._by_inputs = inputs
        for name in inputs:
            if self._sent_ahead and name in self._sent_ahead.names:
                self._by_sent_ahead.append(name)
            else:
                self._request.input_gradients.add(name=name)
        if self._sent_ahead and self._by_sent_ahead:
            self._request.targets.add(parameters=self._sent_ahead.handle, names=self._by_sent_ahead)

    def submit(self, reply_type: type[Any]) -> None:
        request, connection = self._request, self._connection
        changes = self._keep or request.updates or (self._differentiates and request.targets)
        reply = connection.submit_if_small(
            request, reply_type, self._request_id, changes_nothing=not changes
        )
        if reply is None:
            self._submit_and_download(reply_type)
        else:
            self._reply, self.fields = reply, reply.then(self._decode)
            if self._keep:
                self.kept = self._kept_outputs(self._keep)
        if self._by_sent_ahead:
            self._add_input_grads(self.gradient_set(-1).fetch(self._by_sent_ahead))

    def gradient_set(self, target: int) -> GradientSet:
        position = target % len(self._request.targets)
        claim = self._connection.claim(
            self._reply, lambda it: it.results[position].gradients, suffix=f".{position}"
        )
        return GradientSet(self._connection, claim)

    def _decode(self, reply: Any) -> dict[str, Any]:
        fields = {
            "outputs": decode_entries(reply.outputs.tensors),
            "versions": tuple(reply.versions[:-1] if self._sent_ahead else reply.versions),
            "seed": reply.seed if reply.HasField("seed") else None,
            "stats": decode_stats(reply.stats),
        }
        if self._differentiates:
            found = decode_entries(reply.input_gradients.tensors)
            fields["input_grads"] = dict.fromkeys(self._by_inputs) | found
        return fields

    def _add_input_grads(self, gradients: Mapping[str, Array | None]) -> None:
        self.fields.result()["input_grads"].update(gradients)

    def _kept_outputs(self, names: Sequence[str]) -> Parameters:
        claim = self._connection.claim(self._reply, lambda it: it.outputs.kept, suffix=".outputs")
        return Parameters(self._connection, claim, Pending.of(tuple(names)))

    def _submit_and_download(self, reply_type: type[Any]) -> None:
        """Has the server keep what would have come inline, and fetches it from there."""
        request, connection = self._request, self._connection
        self._name_implied_output()
        wanted = [output.name for output in request.outputs if output.destination != _KEEP]
        for output in (*request.outputs, *getattr(request, "input_gradients", ())):
            output.destination = _KEEP
        self._reply = connection.submit(request, reply_type)
        self.fields = self._reply.then(self._decode)

        everything = self._kept_outputs([output.name for output in request.outputs])
        if self._differentiates and self._reply.result().input_gradients.kept:
            by_inputs = connection.claim(self._reply, lambda it: it.input_gradients.kept)
            self._add_input_grads(download(connection, by_inputs))
        if wanted:
            self.fields.result()["outputs"] = download(connection, everything._claim, wanted)
        if self._keep:
            self.kept = _subset(everything, self._keep) if wanted else everything

    def _name_implied_output(self) -> None:
        """Only an output that is listed can be kept."""
        request = self._request
        if not self._differentiates and request.outputs:
            return
        name = getattr(request, "output", "") or self._graph._describe().graph.default_output
        if all(output.name != name for output in request.outputs):
            request.outputs.insert(0, computation_pb2.Output(name=name))


def _subset(kept: Parameters, variables: Sequence[str]) -> Parameters:
    request = parameters_pb2.CreateParametersRequest(frozen=variables)
    request.initializer.outputs.extend(variables)
    computation = request.initializer.computation
    computation.text = "\n".join(f"{name} = {name}" for name in variables)
    computation.parameters.add(parameters=kept.handle)
    return create_parameters(kept._connection, request)
