"""Graphs, and the calls that run them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from numpy.typing import ArrayLike

from gradwire._bindings import Binding, Bindings, binding_list
from gradwire._handle import Handle, Names, abridge
from gradwire._parameters import Parameters, send_parameters
from gradwire._results import GradientResult, Result
from gradwire._run import Run
from gradwire._targets import Into, Weights, Wrt, choose, encode_targets
from gradwire._tensors import encode
from gradwire._values import Constants
from gradwire.v1 import derivatives_pb2, info_pb2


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
        request_id: str | None = None,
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
            request_id: A repeat with the same id gets the first result, and does nothing.
        """
        request = derivatives_pb2.EvaluateRequest()
        run = Run(self, request, binding_list(params) + binding_list(inputs), request_id)
        run.encode(outputs, keep, updates, constants, seed, deterministic)
        run.submit(derivatives_pb2.EvaluateResponse)
        return Result(run.fields, kept=run.kept)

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
        request_id: str | None = None,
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
        choice = choose(wrt, trained, others)
        request = derivatives_pb2.ComputeGradientRequest(output=output)
        totals = encode_targets(request, choice, into, weight)
        if cotangent is not None:
            encode("cotangent", cotangent, request.cotangent)
        run = Run(self, request, trained + others, request_id)
        run.encode(outputs, keep, updates, constants, seed, deterministic)
        run.differentiate_by(choice.inputs)
        run.submit(derivatives_pb2.ComputeGradientResponse)

        grad_sets = [total or run.gradient_set(target) for target, total in enumerate(totals)]
        for gradients in grad_sets:
            gradients._stats = run.fields.then(lambda fields: fields["stats"])
        return GradientResult(run.fields, kept=run.kept, grad_sets=grad_sets)

    def _on_device(self, binding: Binding) -> Binding:
        """A gradient set belongs to a parameter set, so a dict to differentiate by becomes one."""
        if isinstance(binding.tensors, Parameters) or binding.overrides or not binding.tensors:
            return binding
        return replace(binding, tensors=send_parameters(self._connection, binding.tensors))

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        return f"of {abridge(list(description.graph.variables))}"
