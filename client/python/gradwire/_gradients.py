"""Gradient sets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, Self, SupportsFloat, TypeAlias, Unpack, overload

from gradwire._claim import Claim
from gradwire._collectives import Collective, all_reduce
from gradwire._connection import Connection
from gradwire._errors import invalid
from gradwire._handle import Names, selection
from gradwire._pending import Pending
from gradwire._reprs import abridge
from gradwire._sets import Combining, TensorSet
from gradwire._tensors import Array, Entry, SparseRows, TensorLike, encode, to_array, total_bytes
from gradwire._transfer import fits_inline, upload
from gradwire._values import int64, number
from gradwire.v1 import algebra_pb2, gradients_pb2, info_pb2

Entries: TypeAlias = Mapping[str, TensorLike | SparseRows | None]


class GradientSet(TensorSet):
    """For each parameter of one set, a gradient or nothing."""

    _holds_gradients = True

    @property
    def weight(self) -> float | None:
        """The total weight, by which `mean` divides. Some sets have none, such as `a - b`."""
        contributions = self._describe().gradients.contributions
        return contributions.weight if contributions.HasField("weight") else None

    @property
    def count(self) -> int:
        """How many gradients went in."""
        return self._describe().gradients.contributions.count

    @property
    def versions(self) -> tuple[int, int] | None:
        """The oldest and the newest version of the parameters that those came from, if any."""
        return version_range(self._describe().gradients.contributions)

    @overload
    def fetch(
        self, names: Names | None = None, *, sparse: Literal[False] = False
    ) -> dict[str, Array | None]: ...

    @overload
    def fetch(self, names: Names | None = None, *, sparse: bool) -> dict[str, Entry]: ...

    def fetch(self, names: Names | None = None, *, sparse: bool = False) -> dict[str, Any]:
        """The weighted sums for `names`, or for every parameter. None means absent.

        With `sparse`, an entry that the server holds by rows comes as SparseRows.
        """
        if (chosen := selection(names)) == []:
            return {}
        request = gradients_pb2.ReadGradientsRequest(
            gradients=self.handle, names=chosen, sparse=sparse
        )
        return self._read(request, gradients_pb2.ReadGradientsResponse, sparse=sparse)

    def mean(self, **options: Unpack[Combining]) -> Self:
        """This set divided by its total weight."""
        return self._apply("weighted_mean(g)", {"g": self}, **options)

    def add(
        self,
        gradients: Entries | GradientSet,
        *,
        weight: SupportsFloat | None = None,
        version: int | None = None,
        request_id: str | None = None,
    ) -> None:
        """Adds a gradient that was computed elsewhere, as in `Client.gradients`, or another set."""
        if not isinstance(gradients, GradientSet):
            request = gradients_pb2.AddGradientsRequest(into=self.handle)
            send_gradients(self._connection, request, gradients, weight, version, request_id)
            self._computed()
        elif weight is None and version is None:
            self._apply("a + b", {"a": self, "b": gradients}, into=self, request_id=request_id)
        else:
            raise invalid("weight and version are for a dict of arrays: a set has its own")

    def clear(self, *, request_id: str | None = None) -> None:
        """Makes every entry absent, and the weight zero."""
        request = gradients_pb2.ClearGradientsRequest(gradients=self.handle)
        self._connection.submit(request, gradients_pb2.ClearGradientsResponse, request_id)

    def all_reduce(self, *, bfloat16: bool = False, **options: Unpack[Collective]) -> Self:
        """Makes this the sum of every rank's set, weights included. Each rank needs the same call.

        After PeerFailedError, repeat it on all ranks. Nothing is added twice.

        Args:
            bfloat16: Sends and adds float32 entries as bfloat16.
            collective: Tells apart collectives that may overlap. The default is the set's name.
            timeout_seconds: The default, and the most, is the server's `--collective-timeout`.
        """
        all_reduce(self, bfloat16, options)
        return self

    @classmethod
    def _combined(
        cls, connection: Connection, claim: Claim, reply: Pending[algebra_pb2.CombineResponse]
    ) -> Self:
        return cls(connection, claim)

    def _summarize(self, description: info_pb2.DescribeResponse) -> str:
        contributions = description.gradients.contributions
        weight = f"weight {contributions.weight:g}"
        if not contributions.HasField("weight"):
            weight = "no weight"
        entries = [_summarize_entry(entry) for entry in description.gradients.entries]
        return f"{weight}, count {contributions.count}: {abridge(entries)}"


def _summarize_entry(entry: gradients_pb2.GradientInfo) -> str:
    if entry.HasField("row_count"):
        return f"{entry.name} in {entry.row_count} rows"
    return entry.name if entry.present else f"{entry.name} absent"


def version_range(contributions: gradients_pb2.Contributions) -> tuple[int, int] | None:
    if not contributions.HasField("oldest_version"):
        return None
    return contributions.oldest_version, contributions.newest_version


def send_gradients(
    connection: Connection,
    request: gradients_pb2.AddGradientsRequest,
    entries: Entries,
    weight: SupportsFloat | None,
    version: int | None,
    request_id: str | None,
) -> Pending[gradients_pb2.AddGradientsResponse]:
    """Completes `request`, which says where the gradient goes, and submits it."""
    if not isinstance(entries, Mapping):
        raise invalid(f"expected a dict of gradients, but found {type(entries).__name__}")
    if weight is not None:
        request.weight = number("weight", weight)
    if version is not None:
        request.version = int64("version", version)

    dense: dict[str, Array] = {}
    for name, entry in entries.items():
        if entry is None:
            request.tensors.add(name=name)
        elif isinstance(entry, SparseRows):
            message = request.tensors.add(name=name)
            encode(name, entry.rows, message.rows)
            encode(name, entry.values, message.tensor)
        else:
            dense[name] = to_array(name, entry)
    if fits_inline(total_bytes(dense), request_id):
        for name, array in dense.items():
            encode(name, array, request.tensors.add(name=name).tensor)
    else:
        uploaded = upload(connection, dense)
        request.kept = uploaded.token
    return connection.submit(request, gradients_pb2.AddGradientsResponse, request_id)
