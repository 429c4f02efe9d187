"""The client's calls on any number of sets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat, TypeAlias, TypeVar, Unpack, cast

from gradwire._connection import Connection
from gradwire._errors import invalid
from gradwire._expression import Join, Match, Matching, expression, measure
from gradwire._handle import Names, name_list
from gradwire._sets import Combining, Operand, TensorSet, combine
from gradwire._tensors import Array
from gradwire._values import Constants, int64, merged, number

Set = TypeVar("Set", bound=TensorSet)
Sets: TypeAlias = Set | Iterable[Set]


def _operands(sets: Iterable[Sets[Set]]) -> dict[str, Set]:
    """Takes f(a, b) as f([a, b])."""
    flat = [each for item in sets for each in (item if isinstance(item, Iterable) else [item])]
    if not flat:
        raise invalid("expected at least one set")
    for each in flat:
        if not isinstance(each, TensorSet):
            raise invalid(f"expected gradient sets or parameter sets, not {type(each).__name__}")
    return {f"s{position}": each for position, each in enumerate(flat)}


class Algebra:
    _connection: Connection

    def combine(
        self,
        text: str,
        /,
        *,
        into: TensorSet | None = None,
        weight: SupportsFloat | None = None,
        match: Match = "identity",
        join: Join = "exact",
        names: Names | None = None,
        constants: Constants | None = None,
        name: str | None = None,
        request_id: str | None = None,
        operands: Mapping[str, Operand] | None = None,
        **more_operands: Operand,
    ) -> Any:
        """Computes a set from others, in one call: `combine("g + 0.01 * p", g=grads, p=params)`.

        Args:
            text: The graph language with its set functions, applied to each parameter's entries.
            into: A set to overwrite, which may be an operand.
            weight: Of the result, in place of the one that follows from the text.
            match: Whether entries belong together by their parameter's identity or by its name.
            join: What to do where the operands are over different parameters.
            names: Limits it to these parameters. They may be patterns with `*` and `?`.
            constants: Numbers and bools known at compile time.
            name: Shares the new set.
            operands: Sets and numbers for the text's free names. They may be keywords too.

        Returns:
            `into`, or else a new GradientSet, or Parameters if no operand is a gradient set.
        """
        return combine(
            self._connection,
            text,
            merged("operand", operands, more_operands),
            constants,
            into=into,
            weight=weight,
            match=match,
            join=join,
            names=names,
            name=name,
            request_id=request_id,
        )

    def measure(
        self,
        text: str,
        /,
        *,
        outputs: Names = (),
        per_parameter: bool = False,
        match: Match = "identity",
        join: Join = "exact",
        names: Names | None = None,
        constants: Constants | None = None,
        operands: Mapping[str, Operand] | None = None,
        **more_operands: Operand,
    ) -> Any:
        """Computes numbers from sets, in one call: `measure("cosine(a, b)", a=first, b=second)`.

        Args:
            outputs: Variables of the text, to return as a dict in place of its last line's value.
            per_parameter: Each value is one number for each parameter, such as `norm(g)`, and
                comes as a dict by name. Otherwise it is of the whole set: a float or an array.

        The other arguments are those of `combine`.
        """
        given = merged("operand", operands, more_operands)
        what = expression(text, given, constants, match=match, join=join, names=names)
        wanted = name_list(outputs)
        values = measure(self._connection, what, wanted, per_parameter=per_parameter)
        return values if wanted else values["result"]

    def gram(self, *sets: Sets[TensorSet], **matching: Unpack[Matching]) -> Array:
        """The matrix of the sets' dot products, from one pass."""
        operands = _operands(sets)
        what = expression(f"gram({', '.join(operands)})", operands, **matching)
        return cast(Array, measure(self._connection, what)["result"])

    def weighted_mean(
        self,
        *sets: Sets[Set],
        weights: Iterable[SupportsFloat] | None = None,
        **options: Unpack[Combining],
    ) -> Set:
        """The mean of the sets by `weights`. Gradient sets can do without, and use their own."""
        operands = _operands(sets)
        if weights is None:
            return self._reduce("weighted_mean({})", operands, {}, None, options)
        shares = {f"w{index}": number("a weight", each) for index, each in enumerate(weights)}
        if not (0 < sum(shares.values()) < float("inf") and min(shares.values()) >= 0):
            raise invalid("the weights must be finite and at least 0, and not all 0")
        call = f"weighted_mean({{}}, weights=[{', '.join(shares)}])"
        return self._reduce(call, operands, shares, None, options)

    def pcgrad(self, *sets: Sets[Set], **options: Unpack[Combining]) -> Set:
        """The sum of the sets, each less its projections on the others that it opposes."""
        return self._reduce("pcgrad({})", _operands(sets), {}, None, options)

    def median(self, *sets: Sets[Set], **options: Unpack[Combining]) -> Set:
        """The median of each element."""
        return self._reduce("median({})", _operands(sets), {}, None, options)

    def trimmed_mean(self, *sets: Sets[Set], trim: int = 1, **options: Unpack[Combining]) -> Set:
        """The mean of each element, without its `trim` lowest and `trim` highest values."""
        constants = {"count": int64("trim", trim)}
        return self._reduce("trimmed_mean({}, trim=count)", _operands(sets), {}, constants, options)

    def _reduce(
        self,
        call: str,
        sets: Mapping[str, Set],
        numbers: Mapping[str, float],
        constants: Constants | None,
        options: Combining,
    ) -> Set:
        text = call.format(", ".join(sets))
        return cast(Set, combine(self._connection, text, {**sets, **numbers}, constants, **options))
