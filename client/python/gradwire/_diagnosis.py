"""Looking into a graph: what it compiles to, and whether its gradients are right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from gradwire._bindings import Binding, Bindings, binding_list, encode_computation
from gradwire._handle import Handle, Names, name_list
from gradwire._parameters import Parameters
from gradwire._stats import Stats, decode_stats
from gradwire._targets import Wrt, choose, encode_targets
from gradwire._tensors import TensorLike, encode, is_float, to_array, wire_dtype
from gradwire._values import Constants, number
from gradwire.v1 import computation_pb2, derivatives_pb2, diagnosis_pb2


@dataclass(frozen=True, slots=True)
class PlanStep:
    """A fused kernel or a matrix product, in words for people."""

    title: str
    #: Those fused into a kernel, each with how often it occurs there.
    operations: dict[str, int]


@dataclass(frozen=True, slots=True)
class Explanation:
    """A call's plan. Printing it prints `text`."""

    step_count: int
    #: Beside what the server holds already: temporaries, results, constants and the call's arrays.
    peak_bytes: int
    temporary_bytes: int
    #: Of a long plan only the first are here, and in `text` and `dot`.
    steps: list[PlanStep] = field(repr=False)
    text: str = field(repr=False)
    #: A picture, for Graphviz.
    dot: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class GradientCheck:
    """True if it passed. The numbers are relative, and NaN where something was not finite."""

    #: The tensors whose errors are not within the tolerance.
    failed: list[str]
    #: By bound name: how far the gradient is from the differences, beyond the uncertainty.
    errors: dict[str, float]
    #: Of the differences themselves. Near 1 and above, the check shows little.
    uncertainties: dict[str, float]
    #: None if the graph draws no random numbers.
    seed: int | None
    stats: Stats = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.passed


class DiagnosisCalls(Handle):
    """Methods of a Graph. Their arguments are those of `Graph.gradient`, unless described."""

    def explain(
        self,
        params: Bindings = None,
        inputs: Bindings = None,
        *,
        backward: bool = True,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: TensorLike | None = None,
        outputs: Names = (),
        constants: Constants | None = None,
    ) -> Explanation:
        """Plans `gradient` without running it. Of arrays, only the dtypes and shapes are sent.

        Args:
            backward: If False, or with nothing to differentiate by, it plans `evaluate`.
        """
        trained, others = binding_list(params), binding_list(inputs)
        request = diagnosis_pb2.ExplainRequest()
        gradient, names = request.compute_gradient, name_list(outputs)
        call: derivatives_pb2.ComputeGradientRequest | derivatives_pb2.EvaluateRequest = gradient
        if backward:
            _encode_backward_pass(gradient, trained, others, output, wrt, cotangent)
        if not gradient.targets and not gradient.input_gradients:
            call = request.evaluate
            names = names if output is None or output in names else [output, *names]
        for name in names:
            call.outputs.add(name=name)
        call.computation.graph = self.handle
        _encode_types(call.computation, trained + others, constants)

        reply = self._connection.call(request, diagnosis_pb2.ExplainResponse)
        steps = [
            PlanStep(each.title, dict(sorted(each.operations.items()))) for each in reply.steps
        ]
        return Explanation(
            reply.step_count, reply.peak_bytes, reply.temporary_bytes, steps, reply.text, reply.dot
        )

    def check(
        self,
        params: Bindings,
        inputs: Bindings = None,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: TensorLike | None = None,
        constants: Constants | None = None,
        seed: int | None = None,
        step: float = 1e-6,
        tolerance: float = 1e-4,
    ) -> GradientCheck:
        """Compares what `gradient` would give with central differences, in float64.

        Args:
            step: An element x moves by about step * max(1, |x|).
            tolerance: The largest error that passes.
        """
        trained, others = binding_list(params), binding_list(inputs)
        request = diagnosis_pb2.CheckGradientRequest(
            step=number("step", step), tolerance=number("tolerance", tolerance)
        )
        call = request.compute_gradient
        _encode_backward_pass(call, trained, others, output, wrt, cotangent)
        call.computation.graph = self.handle
        encode_computation(call.computation, trained + others, constants, seed, deterministic=False)

        reply = self._connection.call(request, diagnosis_pb2.CheckGradientResponse)
        return GradientCheck(
            failed=[each.name for each in reply.tensors if not each.passed],
            errors={each.name: each.error for each in reply.tensors},
            uncertainties={each.name: each.uncertainty for each in reply.tensors},
            seed=reply.seed if reply.HasField("seed") else None,
            stats=decode_stats(reply.stats),
        )


def _encode_backward_pass(
    request: derivatives_pb2.ComputeGradientRequest,
    params: Sequence[Binding],
    inputs: Sequence[Binding],
    output: str | None,
    wrt: Wrt | None,
    cotangent: TensorLike | None,
) -> None:
    """No gradient is kept, so a dict of parameters needs no set: its arrays go as inputs."""
    choice = choose(wrt, params, inputs)
    for binding in params:
        if wrt is None and not isinstance(binding.tensors, Parameters) and not binding.overrides:
            choice.inputs += [
                binding.bound_name(name)
                for name, value in binding.tensors.items()
                if is_float(to_array(name, value))
            ]
    encode_targets(request, choice, into=None, weight=None)
    for name in choice.inputs:
        request.input_gradients.add(name=name)
    request.output = output or ""
    if cotangent is not None:
        encode("cotangent", cotangent, request.cotangent)


def _encode_types(
    message: computation_pb2.Computation, bindings: Sequence[Binding], constants: Constants | None
) -> None:
    sets = [each for each in bindings if isinstance(each.tensors, Parameters)]
    encode_computation(message, sets, constants, seed=None, deterministic=False)
    for binding in bindings:
        if isinstance(binding.tensors, Parameters):
            continue
        for name, value in binding.tensors.items():
            entry = message.inputs.add(name=binding.bound_name(name), overrides=binding.overrides)
            array = to_array(entry.name, value)
            entry.tensor.dtype = wire_dtype(array)
            entry.tensor.shape.extend(array.shape)
