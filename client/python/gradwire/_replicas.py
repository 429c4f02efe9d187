"""Objects of which every server of a group has a copy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, SupportsFloat, TypeAlias, TypeVar

import numpy as np

from gradwire._bindings import Binding, binding_list
from gradwire._collectives import Collective
from gradwire._errors import Error, invalid
from gradwire._formats import FilePath
from gradwire._gradients import GradientSet
from gradwire._graph import Graph
from gradwire._handle import Names, name_list
from gradwire._optimizer import Optimizer, StepResult
from gradwire._parameters import Parameters
from gradwire._ranks import are_refusals, first_cause
from gradwire._results import GradientResult, Result
from gradwire._rules import Rule
from gradwire._shards import choose_batch, cut
from gradwire._tensors import Array, TensorLike, to_array
from gradwire._values import number

if TYPE_CHECKING:
    from gradwire._group import Group

Object = TypeVar("Object")
GroupBindable: TypeAlias = "GroupParameters | Mapping[str, TensorLike] | Binding"
GroupBindings: TypeAlias = "GroupBindable | Sequence[GroupBindable] | None"


class Replicas(Generic[Object]):
    """`make` takes a rank, and whether that one has lost its copy."""

    _is_named = False
    #: Whether it has become something that `make` would not give.
    _is_trained = False

    def __init__(self, group: Group, make: Callable[[int, bool], Object]) -> None:
        self._group = group
        self._ranks = group._ranks
        self._make = make
        self._ranks.check_whole()
        #: The copy on each server. Whatever changes one must change them all alike.
        self.ranks = list(self._ranks.on_each(lambda rank: make(rank, False)).values())
        group._objects[next(group._numbers)] = self

    def __repr__(self) -> str:
        return f"<gradwire.{type(self).__name__} on {len(self.ranks)} ranks, first {self.ranks[0]}>"


def reopening(options: dict[str, Any], is_lost: bool) -> dict[str, Any]:
    """A restarted server may have a named object from its saved state."""
    return options | {"exist_ok": True} if is_lost and options.get("name") else options


class GroupParameters(Replicas[Parameters]):
    """Parameters that are the same on every rank."""

    @property
    def version(self) -> int:
        return self.ranks[0].version

    def fetch(self, names: Names | None = None) -> dict[str, Array]:
        return self.ranks[0].fetch(names)

    def load(self, values: Mapping[str, TensorLike] | FilePath, *, strict: bool = True) -> None:
        self._ranks.change(lambda rank: self.ranks[rank].load(values, strict=strict))
        self._is_trained |= self.version > 0

    def freeze(self, names: Names | None = None) -> None:
        chosen = None if names is None else name_list(names)
        self._ranks.change(lambda rank: self.ranks[rank].freeze(chosen))

    def unfreeze(self, names: Names | None = None) -> None:
        chosen = None if names is None else name_list(names)
        self._ranks.change(lambda rank: self.ranks[rank].unfreeze(chosen))

    def save(self) -> None:
        self._ranks.check_whole()
        self._ranks.on_each(lambda rank: self.ranks[rank].save())

    def broadcast(self, root: int | None = None) -> None:
        """Gives all ranks one's values, such as the running statistics that each has kept."""
        broadcast_replicas(self, root)

    def optimizer(self, rule: str | Rule, **options: Any) -> GroupOptimizer:
        """As `Parameters.optimizer`."""
        optimizer = GroupOptimizer(
            self._group,
            lambda rank, is_lost: self.ranks[rank].optimizer(rule, **reopening(options, is_lost)),
        )
        optimizer._parameters, optimizer._is_named = self, bool(options.get("name"))
        if options.get("exist_ok"):
            broadcast_replicas(optimizer, None)
        return optimizer


def broadcast_replicas(sent: GroupParameters | GroupOptimizer, root: int | None) -> None:
    if sent._ranks.has_collectives:
        options = sent._ranks.new_collective()
        sent._ranks.on_each(lambda rank: sent.ranks[rank].broadcast(root, **options))


class GroupGradients(Replicas[GradientSet]):
    """A sum of gradients, of which each rank holds a part until they are all-reduced."""

    #: Of an all-reduce that has begun since the last change.
    _collective: Collective | None = None
    _is_summed = False

    def all_reduce(self) -> GradientSet:
        """Gives every rank the whole sum, and returns rank 0's. A step does this by itself."""
        self._ranks.check_whole()
        if not self._is_summed and self._ranks.has_collectives:
            options = self._collective = self._collective or self._ranks.new_collective()
            bfloat16 = self._group._bfloat16
            self._ranks.on_each(
                lambda rank: self.ranks[rank].all_reduce(bfloat16=bfloat16, **options)
            )
            self._is_summed = True
        return self.ranks[0]

    def fetch(self, names: Names | None = None) -> dict[str, Array | None]:
        return self.all_reduce().fetch(names)

    def mean(self) -> GradientSet:
        """On rank 0."""
        return self.all_reduce().mean()

    def clear(self) -> None:
        self._ranks.change(lambda rank: self.ranks[rank].clear())
        self._forget_sum()

    def _split_again(self) -> None:
        """Leaves any sum with rank 0 alone, so that the next all-reduce counts it once."""
        if self._collective is not None:
            self.all_reduce()
            self._ranks.change(lambda rank: self.ranks[rank].clear(), range(1, self._ranks.size))
            self._forget_sum()

    def _forget_sum(self) -> None:
        self._collective, self._is_summed = None, False


class GroupOptimizer(Replicas[Optimizer]):
    _parameters: GroupParameters

    def state(self) -> Parameters:
        """On rank 0."""
        return self.ranks[0].state()

    def load_state(self, state: Mapping[str, TensorLike] | FilePath) -> None:
        self._ranks.change(lambda rank: self.ranks[rank].load_state(state))
        self._is_trained = True

    def step(self, grads: GroupGradients, **options: Any) -> StepResult:
        """All-reduces `grads`, and then is `Optimizer.step` on every rank.

        A rank that misses the step is brought up to date from one that took it. Where that fails,
        the step still counts, and the next call asks for a repair.
        """
        if not isinstance(grads, GroupGradients):
            raise invalid(f"expected a group's gradients, but found {type(grads).__name__}")
        grads.all_reduce()
        results, failures = self._ranks.attempt(
            lambda rank: self.ranks[rank].step(grads.ranks[rank], **options)
        )
        if failures and not results:
            self._ranks.needs_repair = not are_refusals(failures)
            raise first_cause(failures)
        if failures:
            try:
                broadcast_replicas(self, min(results))
                if options.get("clear"):
                    grads.clear()
            except Error:
                self._ranks.needs_repair = True
        if results[min(results)].version > 0:
            self._is_trained = self._parameters._is_trained = True
        if options.get("clear"):
            grads._forget_sum()
        return results[min(results)]


@dataclass(frozen=True, slots=True)
class GroupResult:
    #: The float outputs with no axis, such as the loss, averaged over the shards.
    outputs: dict[str, Array]
    grads: GroupGradients = field(repr=False)
    #: By rank, for those that got examples.
    ranks: dict[int, GradientResult] = field(repr=False)


class GroupGraph(Replicas[Graph]):
    def evaluate(
        self, params: GroupBindings = None, inputs: GroupBindings = None, **options: Any
    ) -> Result:
        """As `Graph.evaluate`, on rank 0 alone."""
        return self.ranks[0].evaluate(_on_rank(params, 0), _on_rank(inputs, 0), **options)

    def gradient(
        self,
        params: GroupParameters,
        inputs: GroupBindings = None,
        *,
        into: GroupGradients | None = None,
        weight: SupportsFloat | str = 1,
        shard: Names | None = None,
        seed: int | None = None,
        outputs: Names = (),
        **options: Any,
    ) -> GroupResult:
        """As `Graph.gradient`, with each rank taking its share of the examples.

        The loss must be a mean over the examples, since each shard gets its fraction of `weight`.
        A weight that names a variable, such as a count of tokens, is each shard's own.

        Args:
            shard: The arrays whose first axis is of examples. By default, all that have an axis.
            seed: Each rank adds its number to it.
        """
        if not isinstance(params, GroupParameters) or not isinstance(into, GroupGradients | None):
            raise invalid("params and into must be a group's: see Group.parameters and accumulator")
        arrays = _arrays_of(_on_rank(inputs, 0))
        names, length = choose_batch(arrays, shard)
        shards = cut(length, self._group._shares)
        fractions = {rank: (it.stop - it.start) / length for rank, it in shards.items()}
        wanted = list(
            dict.fromkeys([*name_list(outputs), *([weight] if isinstance(weight, str) else [])])
        )
        total = self._group.accumulator(params) if into is None else into
        total._split_again()

        def run(rank: int) -> GradientResult:
            own = arrays | {name: arrays[name][shards[rank]] for name in names}
            return self.ranks[rank].gradient(
                params.ranks[rank],
                [_with_arrays(binding, own) for binding in _on_rank(inputs, rank)],
                into=total.ranks[rank],
                weight=weight
                if isinstance(weight, str)
                else number("weight", weight) * fractions[rank],
                seed=None if seed is None else seed + rank,
                outputs=wanted,
                **options,
            )

        results = self._ranks.change(run, shards)
        if isinstance(weight, str):
            fractions = {rank: float(it.outputs[weight].item()) for rank, it in results.items()}
        return GroupResult(_means(results, fractions, weight), total, results)


def _on_rank(bindings: GroupBindings, rank: int) -> list[Binding]:
    def own(item: Any) -> Any:
        if isinstance(item, Binding):
            return replace(item, tensors=own(item.tensors))
        return item.ranks[rank] if isinstance(item, GroupParameters) else item

    items = bindings if isinstance(bindings, Sequence) else [bindings]
    return binding_list([own(item) for item in items if item is not None])


def _arrays_of(bindings: Sequence[Binding]) -> dict[str, Array]:
    return {
        binding.bound_name(name): to_array(name, value)
        for binding in bindings
        if isinstance(binding.tensors, Mapping)
        for name, value in binding.tensors.items()
    }


def _with_arrays(binding: Binding, arrays: Mapping[str, Array]) -> Binding:
    if not isinstance(binding.tensors, Mapping):
        return binding
    return replace(binding, tensors={it: arrays[binding.bound_name(it)] for it in binding.tensors})


def _means(
    results: Mapping[int, GradientResult], weights: Mapping[int, float], weight: object
) -> dict[str, Array]:
    """A shard of weight 0 doesn't count, even where its loss is NaN."""
    counted = [rank for rank in results if weights[rank] > 0]
    means = {}
    for name, first in next(iter(results.values())).outputs.items():
        if first.ndim == 0 and first.dtype.kind == "f" and name != weight:
            values = [results[rank].outputs[name] for rank in counted]
            mean = (
                np.average(values, weights=[weights[it] for it in counted]) if counted else np.nan
            )
            means[name] = np.asarray(mean, first.dtype)
    return means
