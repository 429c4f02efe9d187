"""Has the tracer record what it would otherwise lose."""

from __future__ import annotations

import contextlib
import importlib
import threading
from collections.abc import Iterator
from typing import Any

import torch

from gradwire._errors import unsupported

_DROPOUTS = (
    torch.dropout,
    torch.feature_dropout,
    torch.nn.functional.dropout,
    torch.nn.functional.dropout1d,
    torch.nn.functional.dropout2d,
    torch.nn.functional.dropout3d,
)
_DATA: Any = torch.Tensor.data


@contextlib.contextmanager
def faithfully() -> Iterator[None]:
    with _inference_as_no_grad(), _Substitutes():
        yield


class DataAsDetach(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    """The tracer can't follow `tensor.data`."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if function in (_DATA.__get__, _DATA.__set__) and not torch.nn.parameter.is_lazy(args[0]):
            if function == _DATA.__get__:
                return args[0].detach()
            raise unsupported("forward assigns to a tensor's .data: use copy_ under torch.no_grad")
        return function(*args, **(kwargs or {}))


class _Substitutes(DataAsDetach):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if args and function in _DROPOUTS and not kwargs.get("inplace"):
            # Dropout that is off returns its very input, so the tracer would have the input's later
            # readers read the dropout, which matters once a call turns it on.
            args = (args[0].clone(), *args[1:])
        elif function in _RECURRENT and isinstance(args[3], bool):  # Not a packed sequence.
            function = _RECURRENT[function]
        elif args and function in (torch.max_pool1d, torch.nn.functional.max_pool1d):
            function = _max_pool1d
        return super().__torch_function__(function, types, args, kwargs)


@contextlib.contextmanager
def _inference_as_no_grad() -> Iterator[None]:
    """The tracer records no change of inference mode, and offers no hook for one."""
    mode: Any = torch.inference_mode
    enter, leave, thread = mode.__enter__, mode.__exit__, threading.current_thread()
    stand_ins: dict[Any, Any] = {}

    def enter_instead(self: Any) -> None:
        if threading.current_thread() is thread and (self.mode or stand_ins):
            stand_ins[self] = torch.enable_grad() if not self.mode else torch.no_grad()
            stand_ins[self].__enter__()
        else:
            enter(self)

    def leave_instead(self: Any, *failure: Any) -> None:
        if self in stand_ins:
            stand_ins.pop(self).__exit__(*failure)
        else:
            leave(self, *failure)

    mode.__enter__, mode.__exit__ = enter_instead, leave_instead
    try:
        yield
    finally:
        mode.__enter__, mode.__exit__ = enter, leave


def _max_pool1d(
    x: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,  # With True, PyTorch calls another function.
) -> torch.Tensor:
    """Tracing PyTorch's own fixes the length."""
    settings = ((1, kernel_size), (1, stride or kernel_size), (0, padding), (1, dilation))
    pairs = [[across, along if isinstance(along, int) else along[0]] for across, along in settings]
    return torch.max_pool2d(x.unsqueeze(-2), *pairs, ceil_mode=ceil_mode).squeeze(-2)


def _recurrent(name: str, states: str, results: str) -> Any:
    """The same operator under another name. To find the shapes of PyTorch's own, the tracer unrolls
    it, and so takes the sequence's length for a constant.
    """
    schema = (
        f"(Tensor input, {states} hx, Tensor[] params, bool has_biases, int num_layers,"
        f" float dropout, bool train, bool bidirectional, bool batch_first) -> ({results})"
    )

    def run(*args: Any) -> Any:
        return getattr(torch, name)(*args)

    def shapes(x: torch.Tensor, hx: Any, *settings: Any) -> Any:
        hx = [hx] if isinstance(hx, torch.Tensor) else hx
        width = hx[0].shape[2] * (2 if settings[5] else 1)
        return x.new_empty(*x.shape[:2], width), *[it.new_empty(it.shape) for it in hx]

    operator = torch.library.custom_op(f"gradwire::{name}", run, mutates_args=(), schema=schema)
    operator.register_fake(shapes)
    return getattr(torch.ops.gradwire, name).default


_RECURRENT: dict[Any, Any] = {
    torch.gru: _recurrent("gru", "Tensor", "Tensor, Tensor"),
    torch.lstm: _recurrent("lstm", "Tensor[]", "Tensor, Tensor, Tensor"),
}
# By name, since the type checker runs without ONNX Script.
_ATEN = importlib.import_module("onnxscript.function_libs.torch_lib.ops.core")
#: For the exporter.
TRANSLATIONS: dict[Any, Any] = {
    _RECURRENT[torch.gru]: _ATEN.aten_gru,
    _RECURRENT[torch.lstm]: _ATEN.aten_lstm,
}
