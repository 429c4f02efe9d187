"""Stopped gradients, in operators that ONNX has."""

from __future__ import annotations

from typing import Any

import torch

from gradwire._errors import Error, unsupported

aten = torch.ops.aten

_DETACHES = (aten.detach.default, aten.detach_.default)


def stop_gradient(x: Any) -> Any:
    """ONNX has no such operator, but Floor has no slope, and leaves a whole number as it is."""
    if not _is_float(x):
        return x
    # Times 2^500, any float32 is whole and finite, as is a float64 from 2^-448 to 2^523. The
    # exporter passes constants through float32, hence the product.
    root = torch.full((), 2.0**125, dtype=torch.float64)
    scale = root * root * root * root
    return (torch.floor(x.double() * scale) / scale).to(x.dtype)


def rewrite_stops(module: Any) -> None:
    """Rewrites `detach` and blocks under `no_grad`. The caller recompiles the graphs."""
    copies = set()
    for node in module.graph.nodes:
        if node.target in _DETACHES:
            copies.add(node)
        elif (block := _block_of(node)) is None:
            continue
        elif node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]:
            stopped = _stop_block(block)
            copies |= {user for user in node.users if user.args[1] in stopped}
        else:
            rewrite_stops(block)
    _check_sharing(module.graph, copies)
    for node in copies:
        if node.target in _DETACHES:
            node.target = stop_gradient


def _stop_block(block: Any) -> list[int]:
    """Returns the positions of the results that become copies.

    A tensor from outside that the block changes in place keeps the gradient that it had.
    """
    graph, written = block.graph, _written_in(block)
    inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
    changed = [it for it in inputs if _memory(it) in written and _is_float(it.meta["val"])]
    with graph.inserting_before(next(it for it in graph.nodes if it.op != "placeholder")):
        earlier = [graph.call_function(aten.clone.default, (it,)) for it in changed]
    results = list(output.args[0])
    stopped = [index for index, it in enumerate(results) if _changed_by(it) not in changed]
    with graph.inserting_before(output):
        for index in stopped:
            results[index] = graph.call_function(stop_gradient, (results[index],))
        for pair in zip(changed, earlier, strict=True):
            graph.call_function(_pass_through, pair)
    output.args = (tuple(results),)
    return stopped


def _pass_through(x: torch.Tensor, earlier: torch.Tensor) -> torch.Tensor:
    """Gives `x` the gradient of its earlier value."""
    zero = earlier - stop_gradient(earlier)
    return x.copy_(stop_gradient(x) + torch.where(zero == 0, zero, 0.0))  # NaN at an infinity.


def _check_sharing(graph: Any, copies: set[Any]) -> None:
    """In PyTorch a detached tensor shares its source's memory, so a change to one shows in both."""
    owners: dict[Any, Any] = {}  # For each tensor, the node that makes its memory on the server.
    stale: set[Any] = set()
    for node in graph.nodes:
        inputs = node.all_input_nodes
        if node.target is not aten.sym_size.int and any(owners[it] in stale for it in inputs):
            raise _shared_memory()
        # The results of a block or of a split come from that node's own inputs.
        near = [*inputs, *(far for it in inputs if not _memory(it) for far in it.all_input_nodes)]
        shared = [it for it in near if _memory(it) and _memory(it) == _memory(node)]
        owners[node] = owners[shared[0]] if shared and node not in copies else node
        for memory in _written_by(node):
            writers = {owners[it] for it in inputs if _memory(it) == memory}
            stale |= {owners[it] for it in owners if _memory(it) == memory} - writers
    # A buffer outlives the call, so its change would be lost even if nothing reads it here.
    if any(owner.op == "placeholder" for owner in stale):
        raise _shared_memory()


def _shared_memory() -> Error:
    return unsupported(
        "forward changes a tensor in place while a detached one shares its memory: clone() the"
        " detached one, or change the original under torch.no_grad"
    )


def _is_float(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def _memory(node: Any) -> int | None:
    """Identifies a float tensor's storage. Others have None, since a stop never copies them."""
    value = node.meta.get("val")
    dense = _is_float(value) and value.layout == torch.strided
    return value.untyped_storage()._cdata if dense else None


def _block_of(node: Any) -> Any:
    """The graph module that a node such as `no_grad`'s or `autocast`'s runs, if any."""
    blocks = [it.target for it in node.all_input_nodes if it.op == "get_attr"]
    return node.graph.owning_module.get_submodule(blocks[0]) if len(blocks) == 1 else None


def _targets(node: Any) -> list[Any]:
    """The arguments that an operator changes in place."""
    if node.target in _DETACHES or not hasattr(node.target, "_schema"):
        return []
    formal = node.target._schema.arguments
    given = dict(zip((it.name for it in formal), node.args, strict=False)) | node.kwargs
    targets: list[Any] = []
    torch.fx.node.map_arg([given.get(it.name) for it in formal if it.is_write], targets.append)
    return targets


def _changed_by(node: Any) -> Any:
    """The tensor that a chain of in-place operators starts from."""
    while targets := _targets(node):
        node = targets[0]
    return node


def _written_by(node: Any) -> set[int]:
    if (block := _block_of(node)) is not None:
        return _written_in(block)
    return {memory for it in _targets(node) if (memory := _memory(it))}


def _written_in(block: Any) -> set[int]:
    return {memory for node in block.graph.nodes for memory in _written_by(node)}
