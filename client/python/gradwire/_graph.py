"""Graphs, and the calls that run them."""

from __future__ import annotations

import functools
from typing import Unpack

from gradwire._backward import BackwardRun, Cotangent
from gradwire._bindings import Bindings, binding_list, on_device
from gradwire._derivatives import DerivativeCalls
from gradwire._diagnosis import DiagnosisCalls
from gradwire._handle import Names
from gradwire._jacobian import JacobianCalls
from gradwire._reprs import abridge
from gradwire._results import GradientResult, Result
from gradwire._run import Run, RunOptions
from gradwire._targets import Into, Weights, Wrt, choose
from gradwire.v1 import derivatives_pb2, graph_pb2, info_pb2


class Graph(DerivativeCalls, JacobianCalls, DiagnosisCalls):
    """A program, from text or from ONNX. Its free names and shapes are bound at each call."""

    @property
    def inputs(self) -> tuple[str, ...]:
        """The inputs of an ONNX model, in its order. Empty for a graph from text."""
        return tuple(self._info.inputs)

    @property
    def variables(self) -> tuple[str, ...]:
        """What a call can ask for. Of an ONNX model, its outputs and then those of `then`."""
        return tuple(self._info.variables)

    def evaluate(
        self, params: Bindings = None, inputs: Bindings = None, **options: Unpack[RunOptions]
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
            allow_tf32: Lets a GPU's float32 matmuls round their factors to 11 bits, for speed.
            check_finite: A NaN or an infinity in a result fails the call, which names its line.
            request_id: A repeat with the same id gets the first result, and does nothing.
        """
        run = Run(self, derivatives_pb2.EvaluateRequest(), options)
        run.bind(binding_list(params) + binding_list(inputs))
        run.submit()
        return Result(run.fields, kept=run.kept)

    def gradient(
        self,
        params: Bindings,
        inputs: Bindings = None,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: Cotangent = None,
        into: Into = None,
        weight: Weights = None,
        keep_grads: Names = (),
        **options: Unpack[RunOptions],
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
            cotangent: Needed where the output has more than one element. It may be on the device,
                in a set that holds it under the output's name or holds nothing else.
            into: The call adds weight * gradient to this set, and the weight to its total. For
                several sets, a list with an entry for each.
            weight: A number, or the name of a variable. The default is 1. It may be a list too.
            keep_grads: Further bound names to differentiate by, frozen ones such as kept outputs
                too. Their gradients stay on the device, in `GradientResult.kept_grads`.

        The other arguments are those of `evaluate`.
        """
        trained, others = on_device(self._connection, params), binding_list(inputs)
        run = BackwardRun(self, output, options)
        run.differentiate_by(choose(wrt, trained, others), into, weight, keep_grads)
        run.bind(trained + others)
        run.start_from(cotangent)
        return run.result()

    @functools.cached_property
    def _info(self) -> graph_pb2.GraphInfo:
        return self._describe().graph

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        info = description.graph
        inputs = f" from {abridge(list(info.inputs))}" if info.inputs else ""
        return f"of {abridge(list(info.variables))}{inputs}"
