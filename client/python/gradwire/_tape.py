"""A forward pass that is kept for later backward passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gradwire._backward import BackwardRun, Cotangent
from gradwire._bindings import Binding
from gradwire._handle import Handle, Names
from gradwire._parameters import Parameters
from gradwire._reprs import abridge
from gradwire._results import GradientResult, Result
from gradwire._run import Run
from gradwire._stats import Stats
from gradwire._targets import Into, Weights, Wrt, choose
from gradwire._tensors import Array
from gradwire.v1 import info_pb2


class Tape(Handle):
    """From `Graph.forward`. It holds the parameters as they were then, whatever steps follow.

    Its properties are those of the forward pass, as in Result.
    """

    def __init__(self, run: Run, params: Sequence[Binding], inputs: Sequence[Binding]) -> None:
        claim = run.connection.claim(run.reply, lambda it: it.tape, suffix=".tape")
        super().__init__(run.connection, claim)
        self._forward = Result(run.fields, kept=run.kept)
        self._set_count = run.set_count
        self._params = [_without_values(binding) for binding in params]
        self._inputs = [_without_values(binding) for binding in inputs]

    @property
    def outputs(self) -> dict[str, Array]:
        return self._forward.outputs

    @property
    def kept(self) -> Parameters | None:
        return self._forward.kept

    @property
    def versions(self) -> tuple[int, ...]:
        return self._forward.versions

    @property
    def seed(self) -> int | None:
        return self._forward.seed

    @property
    def stats(self) -> Stats:
        return self._forward.stats

    def backward(
        self,
        cotangent: Cotangent = None,
        *,
        output: str | None = None,
        wrt: Wrt | None = None,
        into: Into = None,
        weight: Weights = None,
        keep_grads: Names = (),
        check_finite: bool = False,
        request_id: str | None = None,
    ) -> GradientResult:
        """Runs backwards from `output`, by default the tape's first. It may be repeated.

        The arguments are those of `Graph.gradient`.
        """
        run = BackwardRun(self, output, {"request_id": request_id})
        run.request.computation.tape = self.handle
        run.request.computation.check_finite = check_finite
        run.set_count = self._set_count
        run.differentiate_by(choose(wrt, self._params, self._inputs), into, weight, keep_grads)
        run.start_from(cotangent)
        return run.result()

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        tape = description.tape
        return f"of {abridge(list(tape.variables))}, keeping {tape.size_bytes} bytes"


def _without_values(binding: Binding) -> Binding:
    """The server has the arrays, and `wrt` needs only their names."""
    if isinstance(binding.tensors, Parameters):
        return binding
    return replace(binding, tensors=dict.fromkeys(binding.tensors, 0))
