"""An optimizer's rule, settings and transform, in their form on the wire."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat, TypeAlias

from gradwire._errors import invalid
from gradwire._handle import Names, name_list
from gradwire._sets import norm_limit
from gradwire._values import merged, number
from gradwire.v1 import optimizer_pb2

Settings: TypeAlias = Mapping[str, Any]

_CLIPPING = "grad_norm = global_norm({0})\nclip_by_global_norm({0}, clip_norm)"


@dataclass(frozen=True, slots=True)
class Rule:
    """An update rule in the graph language, such as `m = 0.9 * m + g; p = p - lr * sign(m)`.

    It reads the parameter `p`, its gradient `g`, its `step` counted from 1, the state and the
    optimizer's settings. It assigns `p`, and any state that changes.
    """

    text: str
    #: Each is a tensor like `g` for each parameter, and starts as zeros.
    state: str | Sequence[str] = ()


def encode_settings(settings: Settings) -> dict[str, float]:
    """None leaves a setting as it is, and `betas` stands for `beta1` and `beta2`."""
    given = dict(settings)
    if (betas := given.pop("betas", None)) is not None:
        if not isinstance(betas, Iterable) or len(pair := list(betas)) != 2:
            raise invalid(f"betas must be a pair of numbers, but is {betas!r}")
        given = merged("setting", given, {"beta1": pair[0], "beta2": pair[1]})
    return {
        name: number(f"the setting {name!r}", value)
        for name, value in given.items()
        if value is not None
    }


def encode_rule(
    rule: str | Rule, settings: Settings, groups: Iterable[Settings]
) -> optimizer_pb2.OptimizerRule:
    message = optimizer_pb2.OptimizerRule(settings=encode_settings(settings))
    if isinstance(rule, Rule):
        message.custom.text = rule.text
        message.custom.state.extend(name_list(rule.state))
    elif isinstance(rule, str):
        message.name = rule
    else:
        raise invalid(f"expected an optimizer's name or a Rule, but found {type(rule).__name__}")
    for group in groups:
        if not isinstance(group, Mapping) or "names" not in group:
            raise invalid('each group must be a dict with "names", as in {"names": "b*", "lr": 1}')
        own = dict(group)
        message.groups.add(names=name_list(own.pop("names")), settings=encode_settings(own))
    return message


def encode_transform(
    text: str | None,
    numbers: Mapping[str, SupportsFloat] | None,
    outputs: Names,
    clip_norm: SupportsFloat | None,
) -> optimizer_pb2.Transform | None:
    values = {name: number(repr(name), value) for name, value in (numbers or {}).items()}
    reported = name_list(outputs)
    if clip_norm is not None:
        text = _CLIPPING.format("g") if text is None else _then_clip(text)
        values = merged("number", values, {"clip_norm": norm_limit(clip_norm)})
        reported = list(dict.fromkeys([*reported, "grad_norm"]))
    if text is not None:
        return optimizer_pb2.Transform(text=text, numbers=values, outputs=reported)
    if values or reported:
        raise invalid("numbers and outputs belong to a transform, and there is none")
    return None


def _then_clip(transform: str) -> str:
    """Clips the value of the last line. The language is a subset of Python, so `ast` finds it."""
    text = textwrap.dedent(transform)
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError):
        statements = []
    match statements[-1:]:
        case [ast.Assign(targets=[ast.Name(result), *_]) | ast.AugAssign(ast.Name(result))]:
            pass
        case [ast.Expr(lineno=line, col_offset=column)]:
            result, lines = "unclipped", text.encode().splitlines()
            lines[line - 1] = lines[line - 1][:column] + b"unclipped = " + lines[line - 1][column:]
            text = b"\n".join(lines).decode()
        case _:
            raise invalid(
                "with clip_norm, the transform must be valid and end in an expression or an "
                "assignment",
                "INVALID_GRAPH",
            )
    return f"{text}\n{_CLIPPING.format(result)}"
