"""One run of a graph or a tape with a backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from gradwire._gradients import GradientSet
from gradwire._handle import Handle, Names, name_list
from gradwire._parameters import Parameters
from gradwire._results import GradientResult
from gradwire._run import KEEP, Run, RunOptions
from gradwire._sets import TensorSet
from gradwire._targets import Choice, Into, Weights, encode_targets
from gradwire._tensors import TensorLike, decode_entries, encode, to_floats
from gradwire.v1 import computation_pb2, derivatives_pb2

Cotangent: TypeAlias = TensorLike | TensorSet | None


class BackwardRun(Run):
    """As Run, for a ComputeGradientRequest."""

    _reply_type = derivatives_pb2.ComputeGradientResponse

    def __init__(self, program: Handle, output: str | None, options: RunOptions) -> None:
        super().__init__(program, derivatives_pb2.ComputeGradientRequest(output=output), options)
        self._totals: Sequence[GradientSet | None] = ()
        self._by_inputs: Sequence[str] = ()
        self._keep_grads: Sequence[str] = ()
        self._kept_grads: Parameters | None = None

    def differentiate_by(
        self, choice: Choice, into: Into = None, weight: Weights = None, keep_grads: Names = ()
    ) -> None:
        self._totals = encode_targets(self.request, choice, into, weight)
        self._by_inputs, self._keep_grads = choice.inputs, name_list(keep_grads)
        for name in self._by_inputs:
            self.request.input_gradients.add(name=name)
        for name in self._keep_grads:
            self.request.input_gradients.add(name=name, destination=KEEP)

    def start_from(self, cotangent: Cotangent) -> None:
        if isinstance(cotangent, TensorSet):
            self.request.cotangent_set = cotangent.handle
        elif cotangent is not None:
            array = to_floats("cotangent", cotangent)
            if uploaded := self.upload_if_large({"cotangent": array}):
                self.request.cotangent_set = uploaded
            else:
                encode("cotangent", array, self.request.cotangent)

    def result(self) -> GradientResult:
        self.submit()
        return GradientResult(self.fields, **self.handles())

    def handles(self) -> dict[str, Any]:
        """After `submit`, the attributes of the result that needn't wait for the reply."""
        grad_sets = [total or self._new_set(target) for target, total in enumerate(self._totals)]
        for gradients in grad_sets:
            gradients._stats = self.fields.then(lambda fields: fields["stats"])
        return {"kept": self.kept, "grad_sets": grad_sets, "kept_grads": self._kept_grads}

    def _new_set(self, target: int) -> GradientSet:
        claim = self.connection.claim(
            self.reply, lambda it: it.results[target].gradients, suffix=f".{target}"
        )
        return GradientSet(self.connection, claim)

    def _changes_something(self) -> bool:
        inline = computation_pb2.DESTINATION_INLINE
        keeps_a_set = any(target.destination != inline for target in self.request.targets)
        return super()._changes_something() or keeps_a_set or bool(self._keep_grads)

    def _decode(self, reply: Any) -> dict[str, Any]:
        input_grads = decode_entries(reply.input_gradients.tensors)
        return super()._decode(reply) | {"input_grads": input_grads}

    def _take_kept(self) -> None:
        super()._take_kept()
        self._take_kept_grads()

    def _take_kept_grads(self) -> None:
        self._kept_grads = self._kept_set(_kept_input_gradients, ".inputs", self._keep_grads)

    def _name_implied_output(self) -> None:
        request = self.request
        if request.computation.tape:
            return
        name = request.output or self._program._describe().graph.default_output
        if all(output.name != name for output in request.outputs):
            request.outputs.insert(0, computation_pb2.Output(name=name))

    def _keep_everything(self) -> None:
        super()._keep_everything()
        # A call has one set for these, and with `keep_grads` it is the user's.
        if not self._keep_grads:
            for output in self.request.input_gradients:
                output.destination = KEEP

    def _download(self, fields: dict[str, Any], wanted: Sequence[str]) -> None:
        super()._download(fields, wanted)
        self._take_kept_grads()
        if not self._keep_grads:
            fields["input_grads"], _ = self._split(_kept_input_gradients, self._by_inputs)


def _kept_input_gradients(reply: derivatives_pb2.ComputeGradientResponse) -> str:
    return reply.input_gradients.kept
