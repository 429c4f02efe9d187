"""A client for each server of a group, and calls to all of them at once."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import grpc

from gradwire._client import Client, connect
from gradwire._collectives import Collective
from gradwire._errors import Error, closed, invalid, make_error
from gradwire._graph import Graph

Value = TypeVar("Value")


class Ranks:
    def __init__(
        self, addresses: Sequence[str], timeout_seconds: float | None, options: dict[str, Any]
    ) -> None:
        self.size = len(addresses)
        self.clients: dict[int, Client] = {}
        #: Whether a call reached only some ranks, so that they may differ.
        self.needs_repair = False
        #: False for a lone server that was started without `--peers`.
        self.has_collectives = True
        self._addresses = addresses
        self._timeout_seconds = timeout_seconds
        self._options = options
        # An object that lives for as long as all that the client has made on that rank.
        self._witnesses: dict[int, Graph] = {}
        self._threads = ThreadPoolExecutor(self.size, "gradwire-rank")
        self._closed = False
        try:
            self.on_each(self.connect)
        except BaseException:
            self.close()
            raise

    def connect(self, rank: int) -> None:
        address = self._addresses[rank]
        client = connect(address, **self._options)
        earlier, self.clients[rank] = self.clients.get(rank), client
        if earlier is not None:
            earlier.close()
        info = client.info()
        if (info.rank or 0, info.group_size or 1) != (rank, self.size):
            found = f"rank {info.rank} of {info.group_size}" if info.group_size else "in no group"
            raise invalid(
                f"the server at {address} is {found}: list all of a group's servers, by rank"
            )
        self.has_collectives = info.group_size is not None
        self._witnesses[rank] = client.graph("alive = 1")

    def has_its_objects(self, rank: int) -> bool:
        """Raises where the server cannot be asked."""
        try:
            self._witnesses[rank]._describe()
        except Error as error:
            if (
                error.code != grpc.StatusCode.NOT_FOUND
                and not self._witnesses[rank]._connection.closed
            ):
                raise
            return False
        return True

    def new_collective(self) -> Collective:
        return {"collective": secrets.token_hex(8), "timeout_seconds": self._timeout_seconds}

    def attempt(
        self, call: Callable[[int], Value], ranks: Iterable[int] | None = None
    ) -> tuple[dict[int, Value], dict[int, Error]]:
        """Calls on those ranks, or on all, at once. Returns the results and the failures."""
        if self._closed:
            raise closed()
        futures = {
            rank: self._threads.submit(call, rank)
            for rank in (range(self.size) if ranks is None else ranks)
        }
        results, failures = {}, {}
        try:
            for rank, future in futures.items():
                try:
                    results[rank] = future.result()
                except Error as error:
                    failures[rank] = error
        except KeyboardInterrupt:
            self.needs_repair = True
            raise
        return results, failures

    def on_each(
        self, call: Callable[[int], Value], ranks: Iterable[int] | None = None
    ) -> dict[int, Value]:
        """For a call that does no harm where it reaches only some."""
        results, failures = self.attempt(call, ranks)
        if failures:
            raise first_cause(failures)
        return results

    def change(
        self, call: Callable[[int], Value], ranks: Iterable[int] | None = None
    ) -> dict[int, Value]:
        """For a call that must reach all or none."""
        self.check_whole()
        results, failures = self.attempt(call, ranks)
        if failures:
            self.needs_repair = bool(results) or not are_refusals(failures)
            raise first_cause(failures)
        return results

    def check_whole(self) -> None:
        if self.needs_repair:
            message = "an earlier call reached only some ranks: call the group's repair()"
            raise make_error(grpc.StatusCode.FAILED_PRECONDITION, message, "RANKS_DIVERGED")

    def close(self) -> None:
        self._closed = True
        for client in self.clients.values():
            with contextlib.suppress(Error):
                client.close()
        self._threads.shutdown(wait=False)


def are_refusals(failures: dict[int, Error]) -> bool:
    """Whether each call is known to have changed nothing."""
    return all(error.reason not in ("", "OUTCOME_UNKNOWN") for error in failures.values())


def first_cause(failures: dict[int, Error]) -> Error:
    """A rank's own failure says more than that of one which waited for it."""
    rank = min(failures, key=lambda it: (failures[it].reason == "PEER_FAILED", it))
    error = failures[rank]
    return make_error(error.code, f"on rank {rank}: {error.message}", error.reason)
