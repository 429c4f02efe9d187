"""An nn.Module as an ONNX model that can be trained."""

from __future__ import annotations

import contextlib
import inspect
import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, TypeAlias

import onnx_ir as ir
import torch
from torch.utils import _pytree as pytree

from gradwire._errors import invalid, unsupported
from gradwire._reprs import abridge
from gradwire._torch_rewrite import rewrite
from gradwire._torch_sizes import Sizes, without_bounds
from gradwire._torch_tracing import TRANSLATIONS, DataAsDetach, faithfully

#: What `forward` is called with: a tensor, its positional arguments, or its keyword arguments.
Example: TypeAlias = torch.Tensor | Sequence[Any] | Mapping[str, Any]

# Later ones have an Attention operator, which the server lacks.
_OPSET = 20
_EMBEDDINGS = (torch.nn.Embedding, torch.nn.EmbeddingBag)


def state_of(module: torch.nn.Module) -> dict[str, Any]:
    """The tensors of `state_dict`, themselves. A tied one is there under each of its names."""
    state = module.state_dict(keep_vars=True)
    return {name: value for name, value in state.items() if isinstance(value, torch.Tensor)}


def to_onnx(
    module: torch.nn.Module, example: Example, outputs: list[str], dynamic_shapes: Any
) -> Any:
    """Returns an `onnx_ir.Model` that shares the module's memory."""
    _check_layers(module)
    args, kwargs = _arguments(example)
    inputs = _input_names(module, args, kwargs)
    results = _rehearse(module, args, kwargs)
    if outputs and len(outputs) != len(results):
        raise invalid(f"outputs has {len(outputs)} names, but the module gives {len(results)}")
    outputs = outputs or results
    if clashes := {*inputs, *state_of(module)} & {*outputs}:
        raise invalid(f"{min(clashes)!r} names an input or a parameter too: rename it by outputs=")
    if dynamic_shapes is None:
        dynamic_shapes = _every_axis(module, args, kwargs)
    elif hasattr(dynamic_shapes, "dynamic_shapes"):  # Such as a ShapesCollection.
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, args, kwargs)
    dynamic_shapes = without_bounds(dynamic_shapes)

    with _quiet(), torch.enable_grad():
        try:
            with faithfully():
                traced = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
        except RuntimeError as error:
            raise unsupported(f"PyTorch can't trace the module: {error}") from error
        sizes = Sizes(traced)
        _try_sizes_of_one(module, traced, (args, kwargs), sizes)
        modes = rewrite(traced)
        try:
            # Optimizing would fold batch norm into convolutions, and merge equal parameters.
            program = torch.onnx.export(
                traced,
                optimize=False,
                opset_version=_OPSET,
                verbose=False,
                custom_translation_table=TRANSLATIONS,
            )
        except torch.onnx.OnnxExporterError as error:
            raise unsupported(f"PyTorch can't export the module: {error.__cause__}") from error
    assert program is not None
    assert program.exported_program is not None
    _check_mutations(program.exported_program.graph_signature, modes)

    graph = program.model.graph
    _restore_modes(graph, modes)
    _name_values(graph, module, inputs, outputs)
    sizes.declare(graph.inputs, _tensor_leaves((args, kwargs)))
    for node in graph:
        node.metadata_props.clear()  # Stack traces, with the paths of the user's files.
    return program.model


def _check_layers(module: torch.nn.Module) -> None:
    if not isinstance(module, torch.nn.Module):
        raise invalid(f"expected an nn.Module, but found {type(module).__name__}")
    for name, layer in module.named_modules():
        if isinstance(layer, _EMBEDDINGS) and layer.max_norm is not None:
            what = repr(name) if name else "the embedding"
            raise unsupported(f"{what} has max_norm, so its forward overwrites its weight")
        if getattr(layer, "track_running_stats", False):
            if "InstanceNorm" in type(layer).__name__:
                raise unsupported(f"{name!r} is an instance norm with running statistics")
            if getattr(layer, "momentum", 0) is None:
                raise unsupported(f"{name!r} has momentum=None, but ONNX needs a number")


def _arguments(example: Example) -> tuple[tuple[Any, ...], dict[str, Any]]:
    # The tracer would take one tensor, given for two arguments, for one input.
    example = pytree.tree_map_only(torch.Tensor, lambda it: it.detach().clone(), example)
    if isinstance(example, Mapping):
        return (), dict(example)
    return tuple(example) if isinstance(example, Sequence) else (example,), {}


def _tensors_in(tree: Any, root: str) -> dict[str, torch.Tensor]:
    """By names of the graph language, made from the keys and positions that lead to them."""
    found = {}
    for path, leaf in pytree.tree_flatten_with_path(tree)[0]:
        if isinstance(leaf, torch.Tensor):
            name = "_".join(re.findall(r"\w+", pytree.keystr(path)))
            found[name if name.isidentifier() else f"{root}_{name}".rstrip("_")] = leaf
    return found


def _tensor_leaves(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _input_names(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[str]:
    try:
        positional = inspect.signature(module.forward).bind_partial(*args).arguments
    except TypeError as error:
        raise invalid(f"the example doesn't fit the module's forward: {error}") from None
    tensors = _tensors_in({**positional, **kwargs}, "input")
    if not tensors:
        raise invalid("the example holds no torch.Tensor")
    return list(tensors)


def _run(module: torch.nn.Module, arguments: Any, stand_ins: Mapping[str, torch.Tensor]) -> Any:
    """Leaves the arguments, the buffers and the random state alone."""
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, arguments)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        return torch.func.functional_call(module, {**buffers, **stand_ins}, args, kwargs)


def _rehearse(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    """Runs the module on copies of its parameters, which it may overwrite. Names the outputs."""
    own = {key: it for key, it in module.named_parameters() if not torch.nn.parameter.is_lazy(it)}
    copies = {name: deepcopy(parameter) for name, parameter in own.items()}
    versions = {name: it._version for name, it in copies.items()}
    with DataAsDetach():  # A change through `.data` wouldn't count as a version.
        returned = _run(module, (args, kwargs), copies)
    _refuse_overwriting([name for name, it in copies.items() if it._version != versions[name]])
    for leaf in pytree.tree_leaves(returned):
        if leaf is not None and not isinstance(leaf, torch.Tensor):
            kind = type(leaf).__name__
            hint = ": put use_cache=False in the example" if kind.endswith("Cache") else ""
            raise unsupported(f"the module's results must be tensors, but one is {kind}{hint}")
    results = _tensors_in(returned, "output")
    if custom := _custom_backwards([result.grad_fn for result in results.values()]):
        message = f"the server differentiates the forward pass, and ignores {abridge(custom)}"
        warnings.warn(message, stacklevel=4)
    return list(results)


def _try_sizes_of_one(module: torch.nn.Module, traced: Any, arguments: Any, sizes: Sizes) -> None:
    """The tracer takes every open size for 2 or more, so a branch on a size of 1 has no guard."""
    replica = traced.module(check_guards=False)

    def differs(given: Any) -> bool:
        try:
            ours = [it.detach() for it in _tensor_leaves(_run(module, given, {}))]
            theirs = [it.detach() for it in _tensor_leaves(_run(replica, given, {}))]
        except Exception:  # The module needn't take such a size, and may say so in any way.
            return False
        return len(ours) != len(theirs) or not all(map(_is_close, ours, theirs))

    special = [symbol for symbol in sizes.symbols() if differs(sizes.narrowed(arguments, symbol))]
    # A module that draws from Python's or NumPy's generator differs at any size.
    if special and not differs(arguments):
        for symbol in special:
            sizes.fix(symbol, "the module computes something else for a size of 1")


def _is_close(a: torch.Tensor, b: torch.Tensor) -> bool:
    if a.shape != b.shape:
        return False
    rounding = max(1e-4, 4 * torch.finfo(a.dtype).eps) if a.is_floating_point() else 0
    a, b = (it.float().nan_to_num(0, 0, 0) for it in (a, b))
    return bool((a - b).norm() <= rounding * a.norm())


def _custom_backwards(unvisited: list[Any]) -> list[str]:
    seen = set()
    while unvisited:
        if (node := unvisited.pop()) is not None and node not in seen:
            seen.add(node)
            unvisited += [earlier for earlier, _ in node.next_functions]
    custom = torch.autograd.function.BackwardCFunction
    return sorted({type(node).__name__ for node in seen if isinstance(node, custom)})


def _every_axis(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The tracer then fixes only those that the module does."""
    shapes: Any = torch.export.ShapesCollection
    shapes = shapes()
    for tensor in _tensors_in((args, kwargs), "input").values():
        if tensor.shape[:1] == (1,):
            message = "an example with a batch of 1 may fix the batch size: give one of 2 or more"
            warnings.warn(message, stacklevel=4)
        shapes[tensor] = dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO)
    return shapes.dynamic_shapes(module, args, kwargs)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of training mode, which is meant, and of things that don't matter here."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Exporting a model while it is in training mode")
            warnings.filterwarnings("ignore", r"The tensor attributes? \S*\._flat_weights")
            yield
    finally:
        logger.setLevel(level)


def _check_mutations(signature: Any, modes: Mapping[str, bool]) -> None:
    changed = {*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()}
    lost = [name for name in changed - modes.keys() if not name.endswith("num_batches_tracked")]
    _refuse_overwriting(lost)


def _refuse_overwriting(names: list[str]) -> None:
    if names:
        raise unsupported(f"forward overwrites {abridge(sorted(names))}, which the server wouldn't")


def _restore_modes(graph: Any, modes: Mapping[str, bool]) -> None:
    """The exporter writes batch norm and attention's dropout as if they were never training."""
    for node in list(graph):
        if node.op_type == "BatchNormalization" and modes.get(node.inputs[3].name):
            node.attributes["training_mode"] = ir.AttrInt64("training_mode", 1)
            node.resize_outputs(3)
        elif node.op_type == "Dropout" and len(node.inputs) == 2:
            training = ir.node("Constant", [], {"value": ir.tensor(True)})
            graph.insert_before(node, training)
            node.resize_inputs(3)
            node.replace_input_with(2, training.outputs[0])


def _name_values(
    graph: Any, module: torch.nn.Module, inputs: list[str], outputs: list[str]
) -> None:
    """Leaves as initializers just the module's state, in its order and under its first names."""
    held = dict(graph.initializers)
    graph.initializers.clear()
    tensors = {**dict(module.named_buffers(remove_duplicate=False)), **state_of(module)}
    first_names = {id(tensor): name for name, tensor in reversed(state_of(module).items())}
    state: dict[str, Any] = {}
    for name, value in held.items():
        if (first := first_names.get(id(tensors.get(name)))) is None:
            constant = ir.node("Constant", [], {"value": value.const_value})
            graph.insert_before(graph[0], constant)
            value.replace_all_uses_with(constant.outputs[0], replace_graph_outputs=True)
        elif state.setdefault(first, value) is not value:
            value.replace_all_uses_with(state[first], replace_graph_outputs=True)

    if (len(graph.inputs), len(graph.outputs)) != (len(inputs), len(outputs)):
        raise unsupported("the module must take and give tensors, alone or in tuples and dicts")
    # An output may be an input, a parameter or another output, and needs a name of its own.
    for position, value in enumerate(graph.outputs):
        graph.append(copy := ir.node("Identity", [value]))
        graph.outputs[position] = result = copy.outputs[0]
        result.type, result.shape = value.type, value.shape

    # The exporter's names, such as `linear` and `relu`, could be the user's too.
    for number, value in enumerate(value for node in graph for value in node.outputs):
        value.name = f"/{number}" if value.name != "" else ""
    for value, name in zip([*graph.inputs, *graph.outputs], inputs + outputs, strict=True):
        value.name = name
    for name in state_of(module):
        if name in state:
            state[name].name = name
            graph.register_initializer(state[name])
