"""Data-parallel training on a group of servers."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Self

import grpc

from gradwire._client import Client, ServerInfo
from gradwire._errors import Error, invalid
from gradwire._formats import FilePath
from gradwire._model_files import Model
from gradwire._ranks import Ranks
from gradwire._replicas import (
    GroupGradients,
    GroupGraph,
    GroupOptimizer,
    GroupParameters,
    Replicas,
    broadcast_replicas,
    reopening,
)
from gradwire._shards import check_shares
from gradwire._tensors import TensorLike
from gradwire._text_files import Text


def connect_group(
    addresses: str | Sequence[str],
    *,
    shares: Sequence[float] | None = None,
    bfloat16: bool = False,
    collective_timeout_seconds: float | None = None,
    **options: Any,
) -> Group:
    """Connects to every server of a group. The other options are those of `connect`.

    Args:
        addresses: In the order of the ranks, as a list or with commas. One server needs no group.
        shares: How a batch is shared out, such as [2, 1] for a card that is twice as fast.
        bfloat16: Sends and adds float32 gradients as bfloat16.
        collective_timeout_seconds: The default, and the most, is the servers' own.
    """
    listed = addresses.split(",") if isinstance(addresses, str) else addresses
    if not (listed := [address.strip() for address in listed if address.strip()]):
        raise invalid("a group needs at least one address")
    checked = check_shares(shares, len(listed))
    return Group(Ranks(listed, collective_timeout_seconds, options), checked, bfloat16)


def _lost(what: str) -> Error:
    return Error(grpc.StatusCode.DATA_LOSS, f"every server has lost {what}")


class Group:
    """As a Client, but what it makes is on every server. For one thread at a time.

    After an error, call `repair`, and do again all that was accumulated since the last step.
    """

    def __init__(self, ranks: Ranks, shares: Sequence[float], bfloat16: bool) -> None:
        self._ranks = ranks
        self._shares = shares
        self._bfloat16 = bfloat16
        # In the order in which they were made, so each comes after those that it needs.
        self._objects: weakref.WeakValueDictionary[int, Replicas[Any]] = (
            weakref.WeakValueDictionary()
        )
        self._numbers = itertools.count()
        # Those that have lost their objects, and are not yet up to date.
        self._lost: set[int] = set()

    @property
    def clients(self) -> list[Client]:
        """By rank."""
        return [self._ranks.clients[rank] for rank in range(self._ranks.size)]

    def info(self) -> ServerInfo:
        """Of rank 0."""
        return self.clients[0].info()

    def parameters(
        self, source: Mapping[str, TensorLike] | FilePath, **options: Any
    ) -> GroupParameters:
        """As `Client.parameters`. It holds on to `source`, for a rank that has to start afresh."""
        params = GroupParameters(
            self,
            lambda rank, is_lost: self.clients[rank].parameters(
                source, **reopening(options, is_lost)
            ),
        )
        params._is_named = bool(options.get("name"))
        if not isinstance(source, Mapping) or options.get("exist_ok"):
            params.broadcast()
        return params

    def graph(self, text: Text) -> GroupGraph:
        return GroupGraph(self, lambda rank, _: self.clients[rank].graph(text))

    def import_onnx(self, model: Model, **options: Any) -> tuple[GroupGraph, GroupParameters]:
        """As `Client.import_onnx`, without names."""
        if options.keys() & {"name", "graph_name"}:
            raise invalid("a group's imported model cannot have a name")
        both = Replicas(self, lambda rank, _: self.clients[rank].import_onnx(model, **options))
        return (
            GroupGraph(self, lambda rank, _: both.ranks[rank][0]),
            GroupParameters(self, lambda rank, _: both.ranks[rank][1]),
        )

    def accumulator(self, params: GroupParameters) -> GroupGradients:
        if not isinstance(params, GroupParameters):
            raise invalid(f"expected a group's parameters, but found {type(params).__name__}")
        return GroupGradients(
            self, lambda rank, _: self.clients[rank].accumulator(params.ranks[rank])
        )

    def repair(self) -> None:
        """Makes the ranks alike again, and empties the accumulators.

        A server that has restarted gets its objects anew. Parameters and optimizers then come from
        the rank with the highest version. While a server is away it raises, and may be repeated.
        DATA_LOSS says that no rank has the training.
        """
        ranks, objects = self._ranks, list(self._objects.values())
        ranks.needs_repair = True
        self._lost |= {
            rank for rank, has in ranks.on_each(ranks.has_its_objects).items() if not has
        }
        models = [each for each in objects if isinstance(each, GroupParameters)]
        if len(self._lost) == ranks.size and any(
            each._is_trained and not each._is_named for each in objects
        ):
            raise _lost("trained parameters or an optimizer, with no name to be saved under")

        def start_afresh(rank: int) -> None:
            ranks.connect(rank)
            for each in objects:
                each.ranks[rank] = each._make(rank, True)

        ranks.on_each(start_afresh, self._lost)
        for params in models:
            self._level(params, [it for it in objects if isinstance(it, GroupOptimizer)])
        self._lost.clear()
        ranks.needs_repair = False
        for each in objects:
            if isinstance(each, GroupGradients):
                each.clear()

    def _level(self, params: GroupParameters, optimizers: Sequence[GroupOptimizer]) -> None:
        versions = self._ranks.on_each(lambda rank: params.ranks[rank].version)
        root = max(versions, key=lambda rank: (versions[rank], rank not in self._lost))
        if params._is_trained and versions[root] == 0:
            raise _lost("the parameters, and no save holds a step")
        own: list[GroupParameters | GroupOptimizer]
        own = [each for each in optimizers if each._parameters is params]
        for sent in own or [params]:
            broadcast_replicas(sent, root)

    def close(self) -> None:
        self._ranks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gradwire.Group of {self._ranks.size} servers>"
