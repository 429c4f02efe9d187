"""Forward mode, second order, tapes and per-example gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, SupportsFloat, Unpack, cast, overload

from gradwire._backward import BackwardRun, Cotangent
from gradwire._bindings import Binding, Bindings, binding_list, bound_sets, locate_names, on_device
from gradwire._directions import JvpRun, Tangents, encode_direction
from gradwire._errors import invalid
from gradwire._handle import Handle, Names, name_list
from gradwire._results import BatchedHvpResult, GradientResult, JvpResult, PerExampleResult
from gradwire._run import Run, RunOptions
from gradwire._tape import Tape
from gradwire._targets import Choice, Into, Weights, Wrt, choose
from gradwire._tensors import decode, decode_entries
from gradwire._values import number
from gradwire.v1 import computation_pb2, derivatives_pb2


class HvpOptions(RunOptions, total=False):
    """See `Graph.gradient`."""

    into: Into
    weight: Weights
    keep_grads: Names


class DerivativeCalls(Handle):
    """Methods of a Graph. Each also takes the options of `Graph.evaluate`."""

    def jvp(
        self,
        params: Bindings,
        inputs: Bindings,
        tangents: Tangents,
        *,
        output: str | None = None,
        batched: bool = False,
        **options: Unpack[RunOptions],
    ) -> JvpResult:
        """The outputs and their derivatives along `tangents`, in one forward pass.

        Args:
            tangents: A dict by bound names of parameters and inputs, a gradient set, a parameter
                set, or a list of these. In a dict, None means no tangent, and a set's key is a
                prefix for its names.
            output: The variable of `JvpResult.tangent`. It comes before any other `outputs`.
            batched: Each tangent has a new first axis of directions, and so has each derivative.
        """
        if output is not None:
            others = [name for name in name_list(options.get("outputs", ())) if name != output]
            options["outputs"] = [output, *others]
        run = JvpRun(self, derivatives_pb2.EvaluateRequest(), options)
        run.bind(binding_list(params) + binding_list(inputs))
        encode_direction(run, tangents, batched)
        run.submit()
        return JvpResult(run.fields, kept=run.kept, kept_tangents=run.kept_tangents)

    @overload
    def hvp(
        self,
        params: Bindings,
        inputs: Bindings,
        tangents: Tangents,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: Cotangent = None,
        batched: Literal[False] = False,
        **options: Unpack[HvpOptions],
    ) -> GradientResult: ...

    @overload
    def hvp(
        self,
        params: Bindings,
        inputs: Bindings,
        tangents: Tangents,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: Cotangent = None,
        batched: Literal[True],
        **options: Unpack[RunOptions],
    ) -> BatchedHvpResult: ...

    def hvp(
        self,
        params: Bindings,
        inputs: Bindings,
        tangents: Tangents,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        cotangent: Cotangent = None,
        batched: bool = False,
        **options: Any,
    ) -> GradientResult | BatchedHvpResult:
        """As `gradient`, with each gradient replaced by its derivative along `tangents`.

        `tangents` and `batched` are as in `jvp`. A batch of products comes back as arrays.
        """
        placing = {name: options.pop(name) for name in _PLACING if name in options}
        if batched and placing:
            raise invalid(f"a batch of products comes as arrays, so it takes no {min(placing)}")
        trained, others = on_device(self._connection, params), binding_list(inputs)
        run = BackwardRun(self, output, cast(RunOptions, options))
        run.differentiate_by(choice := choose(wrt, trained, others), **placing)
        run.bind(trained + others)
        run.start_from(cotangent)
        encode_direction(run, tangents, batched)
        return _as_arrays(run, choice, trained + others) if batched else run.result()

    def forward(
        self, params: Bindings, inputs: Bindings = None, **options: Unpack[RunOptions]
    ) -> Tape:
        """As `evaluate`, but keeps on the device what `Tape.backward` needs.

        `params` is what that differentiates by, as in `gradient`.
        """
        trained, others = on_device(self._connection, params), binding_list(inputs)
        run = Run(self, derivatives_pb2.EvaluateRequest(record_tape=True), options)
        run.bind(trained + others)
        run.submit()
        return Tape(run, trained, others)

    def per_example(
        self,
        params: Bindings,
        inputs: Bindings,
        *,
        examples: Names | None = None,
        clip_norm: SupportsFloat | None = None,
        noise_std: SupportsFloat = 0,
        output: str | None = None,
        wrt: Wrt | None = None,
        into: Into = None,
        weight: Weights = None,
        **options: Unpack[RunOptions],
    ) -> PerExampleResult:
        """The sum of single examples' gradients, and their norms, from one batched pass.

        The graph sees each example as a batch of one, and outputs get a first axis of examples.
        The weight counts once for each example, so `grads.mean()` is the examples' mean.

        Args:
            examples: The bound names whose first axis is of examples. By default all of `inputs`.
            clip_norm: Each example's gradient is scaled down to at most this norm.
            noise_std: Of normal noise, drawn from the seed, that each element of the sum gets.

        The other arguments are those of `gradient`.
        """
        trained, others = on_device(self._connection, params), binding_list(inputs)
        run = BackwardRun(self, output, options)
        request = run.request.per_example
        request.SetInParent()
        request.inputs.extend(locate_names(others) if examples is None else name_list(examples))
        request.noise_std = number("noise_std", noise_std)
        if clip_norm is not None:
            request.clip_norm = number("clip_norm", clip_norm)
        run.differentiate_by(choose(wrt, trained, others), into, weight)
        run.bind(trained + others)
        run.submit(lambda reply: {"norms": decode(reply.example_norms)})
        return PerExampleResult(run.fields, **run.handles())


_PLACING = HvpOptions.__optional_keys__ - RunOptions.__optional_keys__


def _as_arrays(run: BackwardRun, choice: Choice, bindings: Sequence[Binding]) -> BatchedHvpResult:
    first_bindings = {parameters: binding for binding, parameters in bound_sets(bindings[::-1])}
    for target in run.request.targets:
        target.destination = computation_pb2.DESTINATION_INLINE

    def read(reply: derivatives_pb2.ComputeGradientResponse) -> dict[str, Any]:
        grads = {
            first_bindings[parameters].bound_name(name): product
            for parameters, result in zip(choice.sets, reply.results, strict=True)
            for name, product in decode_entries(result.tensors).items()
        }
        return {"grads": grads}

    run.submit(read)
    return BatchedHvpResult(run.fields, kept=run.kept)
