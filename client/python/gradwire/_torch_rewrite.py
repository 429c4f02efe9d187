"""Rewrites a traced module so that its ONNX form trains as the module does.

PyTorch's exporter is made for inference. It drops whatever changes only gradients, such as
`detach`, and whatever does nothing in the module's present mode, such as dropout.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from gradwire._errors import Error, unsupported
from gradwire._torch_stops import rewrite_stops, stop_gradient

aten = torch.ops.aten


def rewrite(program: Any) -> dict[str, bool]:
    """Changes an ExportedProgram in place. Returns, for the name of each of batch norm's running
    statistics, whether its layer is in training mode.
    """
    buffers = program.graph_signature.inputs_to_buffers
    modes: dict[str, bool] = {}
    rewrite_stops(program.graph_module)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if node.target is aten.batch_norm.default and node.args[3] is not None:
                statistics, training = node.args[3:5], node.args[5]
                modes |= {buffers[it.name]: training for it in statistics if it.name in buffers}
            elif node.target in _SPLITS:
                node.args = (len(node.meta["val"]), *node.args)
                node.target = _SPLITS[node.target]
            elif node.op == "call_function":
                node.target = _REPLACEMENTS.get(node.target, node.target)
        module.recompile()
    return modes


def _embedding(
    weight: torch.Tensor,
    indices: torch.Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> torch.Tensor:
    if scale_grad_by_freq:
        raise _lacks("an embedding's scale_grad_by_freq")
    rows: torch.Tensor = aten.embedding(weight, indices)
    if padding_idx < 0:
        return rows
    padding = stop_gradient(weight[padding_idx])
    return torch.where((indices == padding_idx).unsqueeze(-1), padding, rows)


def _dropout(x: torch.Tensor, p: float, train: bool) -> torch.Tensor:
    """Unlike `dropout`, `native_dropout` leaves a node in either mode."""
    if p == 1:
        raise _lacks("dropout with p=1")
    return torch.native_dropout(x, p, train)[0] if p else x


def _channel_dropout(x: torch.Tensor, p: float, train: bool) -> torch.Tensor:
    return x * _dropout(x.new_ones(*x.shape[:2], *[1] * (x.dim() - 2)), p, train)


def _in_place(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda x, *settings: x.copy_(function(x, *settings))


def _split(count: int, x: torch.Tensor, split_size: Any, dim: int = 0) -> list[torch.Tensor]:
    """Slices, where the exporter would make one of ONNX's sequences, which the server lacks."""
    sizes = split_size if isinstance(split_size, Sequence) else [split_size] * count
    bounds = [0, *itertools.accumulate(sizes)]
    return [aten.slice(x, dim, start, end) for start, end in itertools.pairwise(bounds)]


def _chunk(count: int, x: torch.Tensor, chunks: int, dim: int = 0) -> list[torch.Tensor]:
    return _split(count, x, (x.shape[dim] + chunks - 1) // chunks, dim)


def _batch_norm_without_statistics(
    x: torch.Tensor, weight: torch.Tensor | None, bias: torch.Tensor | None, *settings: Any
) -> torch.Tensor:
    """In both modes it goes by the batch, and has nothing to update."""
    axes, by_channel, eps = [0, *range(2, x.dim())], [-1, *[1] * (x.dim() - 2)], settings[4]
    centered = x - x.mean(axes, keepdim=True)
    y = centered * torch.rsqrt((centered * centered).mean(axes, keepdim=True) + eps)
    y = y if weight is None else y * weight.reshape(by_channel)
    return y if bias is None else y + bias.reshape(by_channel)


def _lacks(what: str) -> Error:
    return unsupported(f"ONNX has no way to say {what}")


_REPLACEMENTS: dict[Any, Callable[..., torch.Tensor]] = {
    aten.batch_norm.default: _batch_norm_without_statistics,
    aten.dropout.default: _dropout,
    aten.dropout_.default: _in_place(_dropout),
    aten.embedding.default: _embedding,
    aten.feature_dropout.default: _channel_dropout,
    aten.feature_dropout_.default: _in_place(_channel_dropout),
}
# These first take the number of pieces, which tracing has fixed.
_SPLITS = {
    aten.chunk.default: _chunk,
    aten.split.Tensor: _split,
    aten.split_with_sizes.default: _split,
    aten.unsafe_chunk.default: _chunk,
    aten.unsafe_split.Tensor: _split,
}
