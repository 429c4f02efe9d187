"""One run of a graph. Inputs and results that are too large for its messages go in chunks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypedDict

from gradwire._bindings import Binding, encode_computation, locate_names, send_ahead
from gradwire._errors import invalid
from gradwire._handle import Handle, Names, name_list
from gradwire._parameters import Parameters, create_parameters, names_in
from gradwire._pending import Pending
from gradwire._stats import decode_stats
from gradwire._tensors import Array, decode_entries, to_array, total_bytes
from gradwire._transfer import download, fits_inline, upload
from gradwire._values import Constants
from gradwire.v1 import computation_pb2, derivatives_pb2, parameters_pb2

KEEP = computation_pb2.DESTINATION_KEEP


class RunOptions(TypedDict, total=False):
    """See `Graph.evaluate`."""

    outputs: Names
    keep: Names
    updates: Mapping[str, str] | None
    constants: Constants | None
    seed: int | None
    deterministic: bool
    allow_tf32: bool
    check_finite: bool
    request_id: str | None


class Run:
    """Completes an EvaluateRequest, submits it and reads its reply."""

    _reply_type: ClassVar[type[Any]] = derivatives_pb2.EvaluateResponse

    #: After `submit`, the attributes of the result that come from the reply.
    fields: Pending[dict[str, Any]]
    #: After `submit`, the variables that the user asked to keep.
    kept: Parameters | None = None
    reply: Pending[Any]

    def __init__(self, program: Handle, request: Any, options: RunOptions) -> None:
        for name in options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        self.request = request
        self.connection = program._connection
        #: How many of the call's sets the user bound. One that was sent ahead follows them.
        self.set_count = 0
        self._program = program
        self._options = options
        self._keep = name_list(options.get("keep", ()))
        self._inline: list[Binding] = []
        self._sent_ahead: list[object] = []  # Held, so that nothing releases them before the call.
        for name in name_list(options.get("outputs", ())):
            request.outputs.add(name=name)
        for name in self._keep:
            request.outputs.add(name=name, destination=KEEP)

    def bind(self, given: Sequence[Binding]) -> None:
        """Makes it a run of the program as a graph, with these bindings."""
        request, options = self.request, self._options
        bindings, sent_ahead = send_ahead(self.connection, given, options.get("request_id"))
        self._sent_ahead.append(sent_ahead)
        self._inline = [each for each in bindings if not isinstance(each.tensors, Parameters)]
        self.set_count = len(given) - len(self._inline)
        request.computation.graph = self._program.handle
        encode_computation(
            request.computation,
            bindings,
            options.get("constants"),
            options.get("seed"),
            options.get("deterministic", False),
        )
        request.computation.allow_tf32 = options.get("allow_tf32", False)
        request.computation.check_finite = options.get("check_finite", False)
        updates = options.get("updates") or {}
        places = locate_names(given) if updates else {}
        for bound_name, variable in updates.items():
            if (place := places.get(bound_name)) is None:
                raise invalid(f"updates names {bound_name!r}, which is not a tensor of a bound set")
            parameters, name = place
            request.updates.add(parameters=parameters.handle, name=name, output=variable)

    def upload_if_large(self, floats: Mapping[str, Array]) -> str | None:
        """The handle of a new set of them, or None where they fit in the call beside its inputs."""
        size_bytes = total_bytes(floats) + sum(
            to_array(name, value).nbytes
            for binding in self._inline
            if isinstance(binding.tensors, Mapping)
            for name, value in binding.tensors.items()
        )
        if not floats or fits_inline(size_bytes, self._options.get("request_id")):
            return None
        uploaded = upload(self.connection, floats)
        self._sent_ahead.append(uploaded)
        return uploaded.token

    def submit(self, more_fields: Callable[[Any], dict[str, Any]] = lambda _: {}) -> None:
        reply = self.connection.submit_if_small(
            self.request,
            self._reply_type,
            self._options.get("request_id"),
            changes_nothing=not self._changes_something(),
        )
        wanted = self._keep_for_download() if reply is None else None
        self.reply = reply or self.connection.submit(self.request, self._reply_type)
        self.fields = self.reply.then(lambda it: self._decode(it) | more_fields(it))
        if wanted is None:
            self._take_kept()
        else:
            self._download(self.fields.result(), wanted)

    def _changes_something(self) -> bool:
        request = self.request
        # In training, an imported model updates its running statistics.
        if (self._options.get("constants") or {}).get("training"):
            return True
        return bool(self._keep or request.updates or getattr(request, "record_tape", False))

    def _decode(self, reply: Any) -> dict[str, Any]:
        return {
            "outputs": decode_entries(reply.outputs.tensors),
            "versions": tuple(reply.versions[: self.set_count]),
            "seed": reply.seed if reply.HasField("seed") else None,
            "stats": decode_stats(reply.stats),
        }

    def _take_kept(self) -> None:
        self.kept = self._kept_set(lambda it: it.outputs.kept, ".outputs", self._keep)

    def _kept_set(
        self, pick: Callable[[Any], str], suffix: str, names: Sequence[str]
    ) -> Parameters | None:
        """None where nothing was asked for, or where all of it is known to be absent."""
        reply = self.reply
        if not names or (reply.done and reply.error is None and not pick(reply.result())):
            return None
        claim = self.connection.claim(reply, pick, suffix=suffix)
        return Parameters(self.connection, claim, Pending.of(tuple(names)))

    def _keep_for_download(self) -> list[str]:
        """Has the server keep what would have come inline, and returns those outputs' names."""
        self._name_implied_output()
        wanted = [output.name for output in self.request.outputs if output.destination != KEEP]
        self._keep_everything()
        return wanted

    def _name_implied_output(self) -> None:
        """Only an output that is listed can be kept."""
        if not self.request.outputs:
            self.request.outputs.add(name=self._program._describe().graph.default_output)

    def _keep_everything(self) -> None:
        for output in self.request.outputs:
            output.destination = KEEP

    def _download(self, fields: dict[str, Any], wanted: Sequence[str]) -> None:
        fields["outputs"], self.kept = self._split(lambda it: it.outputs.kept, wanted, self._keep)

    def _split(
        self, pick: Callable[[Any], str], wanted: Sequence[str], keep: Sequence[str] = ()
    ) -> tuple[dict[str, Any], Parameters | None]:
        """Of a kept set, the `wanted` tensors with None for absent ones, and a set of `keep`."""
        fetched: dict[str, Any] = dict.fromkeys(wanted)
        everything = self._kept_set(pick, "", [*wanted, *keep])
        if everything is None or not wanted:
            return fetched, everything
        if not keep:
            return fetched | download(self.connection, everything._claim), None
        present = names_in(everything._describe().parameters)
        if names := [name for name in wanted if name in present]:
            fetched |= download(self.connection, everything._claim, names)
        names = [name for name in keep if name in present]
        return fetched, _subset(everything, names) if names else None


def _subset(kept: Parameters, variables: Sequence[str]) -> Parameters:
    request = parameters_pb2.CreateParametersRequest(frozen=variables)
    request.initializer.outputs.extend(variables)
    computation = request.initializer.computation
    computation.text = "\n".join(f"{name} = {name}" for name in variables)
    computation.parameters.add(parameters=kept.handle)
    return create_parameters(kept._connection, request)
