"""Graphs, and the calls that run them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from gradwire._bindings import (
    Binding,
    Bindings,
    Constants,
    binding_list,
    encode_computation,
    locate_names,
)
from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._handle import Handle, Names, abridge, name_list
from gradwire._parameters import Parameters, upload_parameters
from gradwire._results import GradientResult, Result
from gradwire._stats import decode_stats
from gradwire._targets import Into, Weights, Wrt, choose, encode_targets
from gradwire._tensors import decode_gradients, decode_tensors, encode
from gradwire.v1 import computation_pb2, derivatives_pb2, info_pb2

_Request: TypeAlias = derivatives_pb2.EvaluateRequest | derivatives_pb2.ComputeGradientRequest
_Reply: TypeAlias = derivatives_pb2.EvaluateResponse | derivatives_pb2.ComputeGradientResponse


class Graph(Handle):
    """A parsed program in the graph language. Its free names and shapes are bound at each call."""

    def evaluate(
        self,
        params: Bindings = None,
        inputs: Bindings = None,
        *,
        outputs: Names = (),
        keep: Names = (),
        updates: Mapping[str, str] | None = None,
        constants: Constants | None = None,
        seed: int | None = None,
        deterministic: bool = False,
    ) -> Result:
        """Runs the graph forwards.

        Args:
            params, inputs: Each a parameter set, a dict of arrays, a Binding, or a list of these.
            outputs: The variables to return. With no `keep` either, the default is `loss`, or
                else the graph's last variable.
            keep: The variables to leave on the device, in `Result.kept`.
            updates: For each bound, frozen tensor to overwrite, the variable that it takes.
            constants: Numbers and bools known at compile time. A new value compiles a new plan.
            seed: Of the graph's random numbers. By default the server draws one.
            deterministic: Asks a GPU for the same bits every time, even where that is slower.
        """
        bindings = binding_list(params) + binding_list(inputs)
        request = derivatives_pb2.EvaluateRequest()
        request.computation.graph = self.handle
        encode_computation(request.computation, bindings, constants, seed, deterministic)
        _encode_outputs(request, outputs, keep)
        _encode_updates(request, bindings, updates)
        reply = self._connection.call(request, derivatives_pb2.EvaluateResponse)
        return Result(**self._decode(request, reply))

    def gradient(
        self,
        params: Bindings,
        inputs: Bindings = None,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: ArrayLike | None = None,
        into: Into = None,
        weight: Weights = None,
        outputs: Names = (),
        keep: Names = (),
        updates: Mapping[str, str] | None = None,
        constants: Constants | None = None,
        seed: int | None = None,
        deterministic: bool = False,
    ) -> GradientResult:
        """Runs the graph forwards and backwards. The gradients stay on the device.

        Args:
            params: What to differentiate by. Each set gives a gradient set, all from one pass. A
                dict of arrays is first uploaded as a set for this call alone.
            inputs: The other bindings.
            output: The variable to differentiate, whose value is among the result's outputs. The
                default is `loss`, or else the graph's last variable.
            wrt: Chooses what to differentiate by: whole sets, and bound names of parameters and
                of inputs.
            cotangent: Needed where the output has more than one element.
            into: The call adds weight * gradient to this set, and the weight to its total. For
                several sets, a list with an entry for each.
            weight: A number, or the name of a variable. The default is 1. It may be a list too.

        The other arguments are those of `evaluate`.
        """
        trained = [self._on_device(binding) for binding in binding_list(params)]
        others = binding_list(inputs)
        request = derivatives_pb2.ComputeGradientRequest(output=output)
        request.computation.graph = self.handle
        encode_computation(request.computation, trained + others, constants, seed, deterministic)
        _encode_outputs(request, outputs, keep)
        _encode_updates(request, trained + others, updates)
        totals = encode_targets(request, choose(wrt, trained, others), into, weight)
        if cotangent is not None:
            encode("cotangent", cotangent, request.cotangent)

        reply = self._connection.call(request, derivatives_pb2.ComputeGradientResponse)
        result = GradientResult(
            **self._decode(request, reply),
            grad_sets=[
                total or GradientSet(self._connection, answer.gradients)
                for total, answer in zip(totals, reply.results, strict=True)
            ],
            input_grads=decode_gradients(reply.input_gradients.tensors),
        )
        for gradients in result.grad_sets:
            gradients.stats = result.stats
        return result

    def _on_device(self, binding: Binding) -> Binding:
        """A gradient set belongs to a parameter set, so a dict to differentiate by becomes one."""
        if isinstance(binding.tensors, Parameters) or binding.overrides or not binding.tensors:
            return binding
        return replace(binding, tensors=upload_parameters(self._connection, binding.tensors))

    def _decode(self, request: _Request, reply: _Reply) -> dict[str, Any]:
        """The fields of a Result."""
        kept = None
        if reply.outputs.kept:
            keep = computation_pb2.DESTINATION_KEEP
            names = [output.name for output in request.outputs if output.destination == keep]
            kept = Parameters(self._connection, reply.outputs.kept, names)
        return {
            "outputs": decode_tensors(reply.outputs.tensors),
            "kept": kept,
            "versions": tuple(reply.versions),
            "seed": reply.seed if reply.HasField("seed") else None,
            "stats": decode_stats(reply.stats),
        }

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        return f"of {abridge(list(description.graph.variables))}"


def _encode_outputs(request: _Request, outputs: Names, keep: Names) -> None:
    for name in name_list(outputs):
        request.outputs.add(name=name)
    for name in name_list(keep):
        request.outputs.add(name=name, destination=computation_pb2.DESTINATION_KEEP)


def _encode_updates(
    request: _Request, bindings: Sequence[Binding], updates: Mapping[str, str] | None
) -> None:
    if not updates:
        return
    places = locate_names(bindings)
    for bound_name, variable in updates.items():
        place = places.get(bound_name)
        if place is None:
            raise invalid(f"updates names {bound_name!r}, which is not a tensor of a bound set")
        parameters, name = place
        request.updates.add(parameters=parameters.handle, name=name, output=variable)
