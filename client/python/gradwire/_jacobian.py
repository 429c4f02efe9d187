"""Whole Jacobians and Hessians."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, TypedDict, Unpack

from gradwire._bindings import Binding, Bindings, binding_list, encode_computation, send_ahead
from gradwire._errors import invalid
from gradwire._handle import Handle, Names, name_list
from gradwire._matrices import HessianResult, JacobianResult, Matrix, Pattern, Sparse, SparseFormat
from gradwire._parameters import Parameters
from gradwire._pending import Pending
from gradwire._stats import decode_stats
from gradwire._tensors import Array, TensorLike, decode_entries, encode, is_float, to_array
from gradwire._transfer import download
from gradwire._values import Constants, int64
from gradwire.v1 import computation_pb2, jacobian_pb2

_Request = jacobian_pb2.ComputeJacobianRequest
_Reply = jacobian_pb2.ComputeJacobianResponse


class Options(TypedDict, total=False):
    output: str | None
    wrt: Names | None
    sparse: Sparse
    pattern: Matrix | None
    column_colors: TensorLike | None
    row_colors: TensorLike | None
    into: tuple[Parameters, str] | None
    chunk_size: int | None
    outputs: Names
    constants: Constants | None
    seed: int | None
    deterministic: bool
    request_id: str | None


class JacobianCalls(Handle):
    """The methods of a Graph that give a matrix."""

    #: While the next call has this pattern too, only its values travel.
    _last_pattern: Pattern | None = None

    def jacobian(
        self, params: Bindings, inputs: Bindings = None, **options: Unpack[Options]
    ) -> JacobianResult:
        """A row for each element of the output, and a column for each element of `wrt`.

        Args:
            output: The variable to differentiate. The default is `loss`, or else the last one.
            wrt: Bound names of parameters or inputs, in the order of their columns. The default is
                all of `params`: a set's trainable tensors, and a dict's float arrays.
            sparse: True or "csr" for a scipy.sparse.csr_array, and "csc" for a csc_array.
            pattern: A matrix with all the entries, in place of the pattern that would be detected.
            column_colors, row_colors: An integer for each column or row, in place of the coloring
                that would be chosen. Like a pattern, they are checked, and make the result sparse.
            into: A set and the name of a frozen tensor in it, which takes the values. It has the
                matrix's shape, or one element for each entry of a sparse one.
            chunk_size: The most directions in one pass. The default is all that fit in memory.
            outputs: Variables to return too. The default is none.

        The other arguments are those of `evaluate`.
        """
        return JacobianResult(_Call(self, "jacobian", options).submit(params, inputs))

    def hessian(
        self, params: Bindings, inputs: Bindings = None, **options: Unpack[Options]
    ) -> HessianResult:
        """The Jacobian of the gradient of an output with one element. See `jacobian`."""
        return HessianResult(_Call(self, "hessian", options).submit(params, inputs))


class _Call:
    def __init__(self, graph: JacobianCalls, kind: str, options: Options) -> None:
        if unknown := options.keys() - Options.__annotations__:
            raise TypeError(f"{kind}() got an unexpected keyword argument {min(unknown)!r}")
        self._graph, self._kind, self._options = graph, kind, options
        self._request = _Request(output=options.get("output"), hessian=kind == "hessian")
        self._request_id = options.get("request_id")
        # A repeat under the user's id must be the same message, whatever came in between.
        self._known = graph._last_pattern if self._request_id is None else None
        self._sent_ahead: Parameters | None = None
        self._format = self._encode_sparsity()

    def submit(self, params: Bindings, inputs: Bindings) -> Pending[dict[str, Any]]:
        request, connection = self._request, self._graph._connection
        self._encode(binding_list(params), binding_list(inputs))
        reply = connection.submit_if_small(
            request, _Reply, self._request_id, changes_nothing=not request.HasField("into")
        )
        if reply is not None:
            return reply.then(lambda it: self._decode(it, _inline(it.matrix), _inline(it.outputs)))

        request.destination = computation_pb2.DESTINATION_KEEP
        for output in request.outputs:
            output.destination = computation_pb2.DESTINATION_KEEP
        kept = connection.call(request, _Reply)
        picks = (attrgetter("matrix.kept"), attrgetter("outputs.kept"))
        claims = [
            connection.claim(Pending.of(kept), pick) if pick(kept) else None for pick in picks
        ]
        matrix, outputs = (download(connection, claim) if claim else {} for claim in claims)
        return Pending.of(self._decode(kept, matrix, outputs))

    def _encode_sparsity(self) -> SparseFormat | None:
        request, options = self._request, self._options
        pattern = options.get("pattern")
        by_column, by_row = options.get("column_colors"), options.get("row_colors")
        if by_column is not None and by_row is not None:
            raise invalid("give column_colors or row_colors, not both")
        if by_column is not None:
            encode("column_colors", by_column, request.column_colors)
        if by_row is not None:
            encode("row_colors", by_row, request.row_colors)
        sparse = options.get("sparse", any(it is not None for it in (pattern, by_column, by_row)))
        if not sparse:
            if pattern is not None:
                raise invalid("a pattern needs a sparse matrix")
            return None
        sparse_format = SparseFormat(sparse)
        request.matrix_format = sparse_format.on_the_wire
        if pattern is not None:
            sparse_format.encode_pattern(pattern, request.pattern)
        if self._known is not None:
            request.known_pattern_id = self._known.id
        return sparse_format

    def _encode(self, params: list[Binding], inputs: list[Binding]) -> None:
        request, options = self._request, self._options
        _encode_wrt(request, options.get("wrt"), params)
        if (into := options.get("into")) is not None:
            if not (isinstance(into, tuple) and len(into) == 2 and isinstance(into[0], Parameters)):
                raise invalid("into must be a pair of a parameter set and a name")
            request.into.parameters, request.into.name = into[0].handle, into[1]
        request.chunk_size = int64("chunk_size", options.get("chunk_size") or 0)
        for name in name_list(options.get("outputs", ())):
            request.outputs.add(name=name)
        bindings, self._sent_ahead = send_ahead(
            self._graph._connection, params + inputs, self._request_id
        )
        request.computation.graph = self._graph.handle
        encode_computation(
            request.computation,
            bindings,
            options.get("constants"),
            options.get("seed"),
            options.get("deterministic", False),
        )

    def _decode(
        self, reply: _Reply, tensors: dict[str, Array], outputs: dict[str, Array]
    ) -> dict[str, Any]:
        matrix, pattern = tensors.get("values"), None
        if self._format is not None:
            pattern = self._known
            if pattern is None or pattern.id != reply.pattern_id:
                shape = (reply.row_count, reply.column_count)
                offsets, indices = tensors["offsets"], tensors["indices"]
                pattern = Pattern(reply.pattern_id, self._format, shape, offsets, indices)
            self._graph._last_pattern = pattern
            matrix = None if matrix is None else pattern.filled(matrix)
        return {
            self._kind: matrix,
            "_pattern": pattern,
            "columns": {each.name: slice(each.start, each.stop) for each in reply.columns},
            "color_count": reply.color_count,
            "reverse_mode": reply.reverse_mode,
            "pass_count": reply.pass_count,
            "outputs": outputs,
            "versions": tuple(reply.versions[:-1] if self._sent_ahead else reply.versions),
            "seed": reply.seed if reply.HasField("seed") else None,
            "stats": decode_stats(reply.stats),
        }


def _inline(outputs: computation_pb2.Outputs) -> dict[str, Array]:
    return decode_entries(outputs.tensors)


def _encode_wrt(request: _Request, wrt: Names | None, params: Sequence[Binding]) -> None:
    for name in name_list(wrt or ()):
        request.wrt.add(name=name)
    set_count = 0
    for binding in params if wrt is None else ():
        if isinstance(binding.tensors, Parameters):
            request.wrt.add(binding=set_count)
            set_count += 1
            continue
        for name, value in binding.tensors.items():
            if is_float(to_array(name, value)):
                request.wrt.add(name=binding.bound_name(name))
    if not request.wrt:
        raise invalid("nothing to differentiate by: give float tensors in params, or names in wrt")
