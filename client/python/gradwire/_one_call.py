"""The gradient of a text by arrays, with no handle involved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gradwire._bindings import Binding, Bindings, binding_list, encode_computation, send_ahead
from gradwire._connection import Connection
from gradwire._handle import Names, name_list
from gradwire._results import InlineGradientResult
from gradwire._stats import decode_stats
from gradwire._tensors import (
    Array,
    TensorLike,
    decode_entries,
    encode,
    is_float,
    to_array,
    total_bytes,
)
from gradwire._transfer import fits_inline
from gradwire._values import Constants
from gradwire.v1 import derivatives_pb2


def gradient_in_one_call(
    connection: Connection,
    text: str,
    params: Mapping[str, Array],
    inputs: Bindings,
    *,
    output: str | None,
    cotangent: TensorLike | None,
    outputs: Names,
    constants: Constants | None,
    seed: int | None,
    deterministic: bool,
    check_finite: bool,
) -> InlineGradientResult | None:
    """None where the parameters or the results are too large for one message. Nothing ran then."""
    cotangent_bytes = 0 if cotangent is None else to_array("cotangent", cotangent).nbytes
    if not fits_inline(total_bytes(params) + cotangent_bytes):
        return None
    request = derivatives_pb2.ComputeGradientRequest(output=output)
    request.computation.text = text
    others, _ = send_ahead(connection, binding_list(inputs), request_id=None)
    bindings = [Binding(params), *others]
    encode_computation(request.computation, bindings, constants, seed, deterministic)
    request.computation.check_finite = check_finite
    # Integers beside floats are data. Alone, they are asked for, and the server says why not.
    for name in [name for name, array in params.items() if is_float(array)] or params:
        request.input_gradients.add(name=name)
    for name in name_list(outputs):
        request.outputs.add(name=name)
    if cotangent is not None:
        encode("cotangent", cotangent, request.cotangent)

    def decode(reply: derivatives_pb2.ComputeGradientResponse) -> dict[str, Any]:
        return {
            "outputs": decode_entries(reply.outputs.tensors),
            "grads": dict.fromkeys(params) | decode_entries(reply.input_gradients.tensors),
            "seed": reply.seed if reply.HasField("seed") else None,
            "stats": decode_stats(reply.stats),
        }

    reply_type = derivatives_pb2.ComputeGradientResponse
    reply = connection.submit_if_small(request, reply_type, changes_nothing=True)
    return None if reply is None else InlineGradientResult(reply.then(decode))
