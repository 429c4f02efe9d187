"""A graph on the server as a function of PyTorch's autograd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from gradwire._bindings import Bindings, binding_list, bound_sets, on_device
from gradwire._errors import invalid
from gradwire._gradients import GradientSet
from gradwire._graph import Graph
from gradwire._handle import Names, name_list
from gradwire._reprs import abridge
from gradwire._sets import combine
from gradwire._tape import Tape
from gradwire._tensors import Array
from gradwire._values import Constants


def to_tensor(array: Array) -> torch.Tensor:
    """It shares the array's memory."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class Function:
    """Calls a graph on tensors, and gives tensors that `backward` can pass through, once over.

    Args:
        params: What the server binds in each call.
        inputs: Names for positional arguments. The default is those of an ONNX model.
        outputs: One variable, or a list for a tuple of results. The default is `Graph.evaluate`'s.
        into: An accumulator for the first set of `params`. Each backward pass adds that set's
            gradient to it, with weight 1.
        constants: As in `Graph.evaluate`. The attribute may be changed between calls.
    """

    def __init__(
        self,
        graph: Graph,
        params: Bindings = None,
        *,
        inputs: Names | None = None,
        outputs: Names | None = None,
        into: GradientSet | None = None,
        constants: Constants | None = None,
    ) -> None:
        self.constants = dict(constants or {})
        self._graph = graph
        self._params = on_device(graph._connection, binding_list(params))
        self._inputs = list(graph.inputs) if inputs is None else name_list(inputs)
        outputs = graph._info.default_output if outputs is None else outputs
        self._outputs, self._lone = name_list(outputs), isinstance(outputs, str)
        self._into = into
        self._trained = [] if into is None else [it for _, it in bound_sets(self._params)][:1]
        if into is not None and not self._trained:
            raise invalid("into needs a parameter set in params")
        if not self._outputs:
            raise invalid("outputs is empty")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Results are on the device of the first tensor among the arguments."""
        if len(args) > len(self._inputs):
            raise TypeError(f"{self!r} has names for {len(self._inputs)} positional arguments")
        for name in kwargs.keys() & self._inputs[: len(args)]:
            raise TypeError(f"{name!r} is given twice")
        inputs = dict(zip(self._inputs, args, strict=False)) | kwargs
        tracked = any(getattr(value, "requires_grad", False) for value in inputs.values())
        if torch.is_grad_enabled() and (tracked or self._trained):
            # The anchor has autograd call back even if only the server's parameters need it.
            anchor = torch.empty(0, requires_grad=True)
            remote: Any = _Remote
            results = remote.apply(self, list(inputs), anchor, *inputs.values())
        else:
            result = self._graph.evaluate(self._params, inputs, **self._options())
            results = self._tensors(result.outputs, list(inputs.values()))
        return results[0] if self._lone else results

    def __repr__(self) -> str:
        return f"<gradwire.torch.Function ({abridge(self._inputs)}) -> {abridge(self._outputs)}>"

    def _options(self) -> dict[str, Any]:
        return {"outputs": self._outputs, "constants": self.constants}

    def _tensors(self, arrays: dict[str, Array], given: Sequence[Any]) -> tuple[torch.Tensor, ...]:
        device = next((it.device for it in given if isinstance(it, torch.Tensor)), "cpu")
        return tuple(to_tensor(arrays[name]).to(device) for name in self._outputs)

    def _backward(
        self, tape: Tape, cotangents: Sequence[torch.Tensor | None], names: list[str]
    ) -> dict[str, Array]:
        """A pass on the server starts from one output, so several outputs take one each."""
        grads: dict[str, Array] = {}
        sets: dict[str, GradientSet] = {}
        for output, cotangent in zip(self._outputs, cotangents, strict=True):
            if cotangent is None:
                continue
            result = tape.backward(cotangent, output=output, wrt=[*self._trained, *names])
            for name, grad in result.input_grads.items():
                if grad is not None:
                    grads[name] = np.asarray(grads[name] + grad) if name in grads else grad
            if self._trained:
                sets[f"g{len(sets)}"] = result.grads
        if self._into is not None and sets:
            total: Any = sets["g0"]
            if len(sets) > 1:
                total = combine(self._graph._connection, " + ".join(sets), sets, weight=1)
            self._into.add(total)
        return grads


class _Remote(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(
        context: Any, function: Function, names: list[str], anchor: torch.Tensor, *values: Any
    ) -> tuple[torch.Tensor, ...]:
        inputs = dict(zip(names, values, strict=True))
        tape = function._graph.forward(function._params, inputs, **function._options())
        results = function._tensors(tape.outputs, values)
        # Autograd drops what is saved after a backward pass, and this takes the tape with it.
        keeper: Any = torch.empty(0)
        keeper.tape = tape
        context.save_for_backward(keeper)
        context.function, context.names = function, names
        context.devices = [getattr(value, "device", None) for value in values]
        context.mark_non_differentiable(*[it for it in results if not it.is_floating_point()])
        context.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor | None) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise invalid("a remote function has no create_graph=True: see Graph.hvp")
        (keeper,) = context.saved_tensors
        needed = zip(context.names, context.needs_input_grad[3:], strict=True)
        names = [name for name, is_needed in needed if is_needed]
        grads = context.function._backward(keeper.tape, cotangents, names)
        by_inputs = [
            to_tensor(grads[name]).to(device) if name in grads else None
            for name, device in zip(context.names, context.devices, strict=True)
        ]
        return None, None, None, *by_inputs
