"""Which of the inputs' sizes may vary, given what the tracer assumed of them.

The tracer follows one path through the module, and notes a guard for each question about a size
that it had to answer. The server checks only fixed sizes, so an axis is fixed at the example's size
if another answer could change the computation.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import linecache
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from torch.utils import _pytree as pytree

_TORCH_FOLDER = Path(torch.__file__).parent
# Matches FILE:FUNCTION of PyTorch's code that only works out shapes and strides, or that picks
# between equal ways to a result. A pool's `ceil_mode` is no such case: it picks a size's formula.
_ROUTINE = re.compile(
    r"_prims_common/.*|_prims/.*|_subclasses/.*|_meta_registrations\.py:(?!pooling_output_shape).*"
    r"|(_refs|_decomp)/.*:(.*(reshape|view|broadcast|contiguous).*|expand|matmul|should_fold)"
)
_CHECK_CALL = re.compile(r"torch\._(check\w*|assert)")
# A slice's end that stands for "all the rest".
_ENDLESS = 2**62


def without_bounds(dynamic_shapes: Any) -> Any:
    """The tracer trusts a `Dim`'s bounds and leaves no guard, but the server can't check them."""
    dim: Any = torch.export.Dim

    def loosen(axis: Any) -> Any:
        if isinstance(axis, type(dim.AUTO)):
            return dataclasses.replace(axis, min=None, max=None)
        return dim.DYNAMIC if isinstance(axis, dim) else axis

    return pytree.tree_map(loosen, dynamic_shapes)


class Sizes:
    """The sizes of an ExportedProgram's inputs. Make it before the program is rewritten."""

    def __init__(self, traced: Any) -> None:
        names = traced.graph_signature.user_inputs
        values = [node.meta["val"] for node in traced.graph.nodes if node.name in names]
        tensors: list[Any] = [value for value in values if isinstance(value, torch.Tensor)]
        self._shapes = [tensor.shape for tensor in tensors]
        self._environment = tensors[0].fake_mode.shape_env
        self._cropped = {symbol for size in _cropped_sizes(traced) for symbol in _symbols(size)}
        #: Why each symbol can't vary.
        self._causes: dict[Any, str] = {}

    def symbols(self) -> set[Any]:
        return {symbol for shape in self._shapes for size in shape for symbol in _symbols(size)}

    def narrowed(self, arguments: Any, symbol: Any) -> Any:
        """The arguments, with size 1 along the symbol's axes."""
        shapes = iter(self._shapes)

        def narrow(tensor: torch.Tensor) -> torch.Tensor:
            cuts = [slice(1 if symbol in _symbols(size) else None) for size in next(shapes)]
            return tensor[tuple(cuts)]

        return pytree.tree_map_only(torch.Tensor, narrow, arguments)

    def fix(self, symbol: Any, cause: str) -> None:
        # The tracer may have since found that it follows from others.
        for root in self._environment.replace(symbol).free_symbols:
            self._causes.setdefault(root, cause)

    def declare(self, inputs: Any, examples: list[torch.Tensor]) -> None:
        """Gives the ONNX inputs their shapes. The exporter adds guards too, so this comes last."""
        for guard in self._environment.guards:
            if not self._is_harmless(guard):
                for symbol in guard.expr.free_symbols:
                    self.fix(symbol, f"the computation depends on it at {guard.sloc}")
        for value, shape, example in zip(inputs, self._shapes, examples, strict=True):
            declared: list[int | str] = []
            for axis, (size, given) in enumerate(zip(shape, example.shape, strict=True)):
                symbols = _symbols(size)
                cause = next((self._causes[it] for it in symbols if it in self._causes), None)
                if cause:
                    message = f"axis {axis} of {value.name!r} is fixed at {given}, since {cause}"
                    warnings.warn(message, stacklevel=4)
                declared.append(str(size) if symbols and not cause else given)
            value.shape = ir.Shape(declared)

    def _is_harmless(self, guard: Any) -> bool:
        frame = guard.sloc.framework_loc
        if not hasattr(frame, "filename"):
            return False
        if (path := Path(frame.filename)).is_relative_to(_TORCH_FOLDER):
            if "slice" in frame.name:
                # Reading past the end of a table, as of positions, is an error sooner or later.
                return not guard.expr.free_symbols & self._cropped
            if _ROUTINE.fullmatch(f"{path.relative_to(_TORCH_FOLDER).as_posix()}:{frame.name}"):
                return True
            relation, sides = getattr(guard.expr, "rel_op", None), guard.expr.args
            # PyTorch's shortcuts for a size of 1 give what the general way does.
            if relation in ("!=", ">") and sides[1] == 1:
                return True
            # An operator in C++ matches its operands' axes, as attention does its mask's.
            if relation == "==" and path.name == "_ops.py" and all(it.is_Symbol for it in sides):
                return True
        return _only_validates(frame.filename, frame.lineno)


def _symbols(size: Any) -> set[Any]:
    return set(size.node.expr.free_symbols) if isinstance(size, torch.SymInt) else set()


def _cropped_sizes(traced: Any) -> Iterator[Any]:
    """Those of axes that are sliced at a constant. The tracer decides which of the two is less."""
    for module in traced.graph_module.modules():
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.slice.Tensor):
            if any(isinstance(it, int) and 2 < abs(it) < _ENDLESS for it in node.args[2:4]):
                yield node.args[0].meta["val"].shape[node.args[1]]


def _only_validates(filename: str, line: int) -> bool:
    """Whether the line is a test whose other outcome is an exception."""
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
            test = _validation(node)
            if test is not None and test.lineno <= line <= (test.end_lineno or 0):
                return True
    return False


def _validation(node: ast.AST) -> ast.expr | ast.stmt | None:
    match node:
        case ast.Assert():
            return node
        case ast.If(body=[*_, ast.Raise()]) | ast.If(orelse=[*_, ast.Raise()]):
            exits = any(isinstance(it, ast.Return) for it in ast.walk(node))
            return None if exits else node.test
        case ast.Call(func=ast.Attribute() as name) if _CHECK_CALL.fullmatch(ast.unparse(name)):
            return node
    return None
