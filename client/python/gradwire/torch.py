"""PyTorch's modules and autograd, with a Gradwire server. It needs the extra `gradwire[torch]`.

graph, params = gradwire.torch.send(client, module, x, then="loss = cross_entropy(output, y)")
params.optimizer("adamw").step(graph.gradient(params, {"input": x, "y": y}).grads)
gradwire.torch.load(module, params)
"""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

try:
    import onnx_ir as ir
    import torch
    from torch.utils.weak import WeakIdKeyDictionary
except ModuleNotFoundError as error:
    error.add_note("gradwire.torch needs its extra: pip install 'gradwire[torch]'")
    raise

from gradwire._client import Client
from gradwire._errors import invalid
from gradwire._formats import FilePath
from gradwire._graph import Graph
from gradwire._handle import Names, name_list
from gradwire._parameters import Parameters
from gradwire._reprs import abridge
from gradwire._tensors import TensorLike, to_numbers
from gradwire._text_files import Text
from gradwire._torch_export import Example, state_of, to_onnx
from gradwire._torch_function import Function, to_tensor

__all__ = ["Function", "export", "load", "send"]

# Protobuf's limit is 2 GiB for the whole file.
_ONE_FILE_BYTES = 2**30
# For each module, the names in the last model that was made of it.
_SENT: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]


def send(
    client: Client,
    module: torch.nn.Module,
    example: Example,
    *,
    then: Text = "",
    outputs: Names = (),
    frozen: Names = (),
    dynamic_shapes: Any = None,
    name: str | None = None,
    graph_name: str | None = None,
) -> tuple[Graph, Parameters]:
    """Makes a graph of the module's `forward`, and a parameter set of its state.

    Buffers and parameters with `requires_grad=False` start frozen. The module doesn't change.

    Args:
        example: A tensor, a tuple of `forward`'s arguments, or a dict of them. Its tensors become
            inputs under the arguments' names, and its other values are fixed.
        outputs: Names for the results. The default is their keys, or `output` for a lone tensor,
            or `output_0`, `output_1` and so on.
        dynamic_shapes: As in `torch.export`. By default every size may vary that the computation
            doesn't depend on. A `Dim`'s bounds are ignored, since the server can't check them.

    The other arguments are those of `Client.import_onnx`.
    """
    model = to_onnx(module, example, name_list(outputs), dynamic_shapes)
    _SENT[module] = set(model.graph.initializers)
    trained = {key for key, tensor in module.named_parameters() if tensor.requires_grad}
    fixed = [key for key in model.graph.initializers if key not in trained] + name_list(frozen)
    with tempfile.TemporaryDirectory(prefix="gradwire-") as folder:
        _save(model, path := Path(folder, "model.onnx"))
        return client.import_onnx(path, then=then, frozen=fixed, name=name, graph_name=graph_name)


def export(
    module: torch.nn.Module,
    example: Example,
    path: FilePath,
    *,
    outputs: Names = (),
    dynamic_shapes: Any = None,
) -> None:
    """Writes the model that `send` would send, for any client to import.

    The file doesn't keep `requires_grad`. Beyond 1 GiB, the tensors go beside it in PATH.data.
    """
    model = to_onnx(module, example, name_list(outputs), dynamic_shapes)
    _SENT[module] = set(model.graph.initializers)
    _save(model, Path(path))


def load(module: torch.nn.Module, params: Parameters | Mapping[str, TensorLike]) -> None:
    """Copies the values into the module, by a strict `load_state_dict`.

    Tied weights get the value under any of their names. What `forward` doesn't read, such as
    `num_batches_tracked`, was never sent, and stays as it is. Any other parameter that requires a
    gradient and gets no value draws a warning.
    """
    values = params.fetch() if isinstance(params, Parameters) else params
    own = state_of(module)
    if strangers := [name for name in values if name not in own]:
        raise invalid(f"the module has no {abridge(strangers)}")
    by_identity = {}
    for name, value in values.items():
        array = to_numbers(name, value)
        if array.shape != own[name].shape:
            shapes = f"{list(array.shape)}, but {list(own[name].shape)} in the module"
            raise invalid(f"{name!r} has the shape {shapes}")
        by_identity[id(own[name])] = to_tensor(array)
    trained = {name: it for name, it in own.items() if it.requires_grad}
    expected = _SENT.get(module, trained)
    if missed := [
        key for key, it in trained.items() if key in expected and id(it) not in by_identity
    ]:
        warnings.warn(f"there is no value for {abridge(missed)}", stacklevel=2)
    state = module.state_dict()
    state.update({name: by_identity[id(it)] for name, it in own.items() if id(it) in by_identity})
    module.load_state_dict(state, strict=True)


def _save(model: Any, path: Path) -> None:
    size_bytes = sum(value.const_value.nbytes for value in model.graph.initializers.values())
    data = f"{path.name}.data" if size_bytes > _ONE_FILE_BYTES else None
    ir.save(model, path, format="protobuf", external_data=data)
