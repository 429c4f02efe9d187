"""The table that the benchmark prints, a row at a time."""

from collections.abc import Sequence

from bench.race import Result
from bench.workers import EMPTY_RPC, GRADWIRE

LEGEND = """\
Medians of warm calls, in ms. Gradwire's include the round trip; compute is the server's part.
ratio: Gradwire over the fastest peer. first: the first call. differs: from a peer's answer."""


def format_row(first: str, cells: Sequence[str]) -> str:
    return first.ljust(10) + "".join(cell.rjust(10) for cell in cells)


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def header(peers: Sequence[str]) -> str:
    details = ["ratio", "compute", "launches", EMPTY_RPC, "first", "differs"]
    return format_row("workload", ["batch", GRADWIRE, *peers, *details])


def row(name: str, batch: int, results: dict[str, Result], peers: Sequence[str]) -> str:
    def warm(contender: str) -> str:
        return "failed" if results[contender].error else format_number(results[contender].warm_ms)

    ours = results[GRADWIRE]
    fastest_ms = min(filter(None, (results[peer].warm_ms for peer in peers)), default=None)
    cells = [
        str(batch),
        *map(warm, [GRADWIRE, *peers]),
        f"{ours.warm_ms / fastest_ms:.2f}" if ours.warm_ms and fastest_ms else "-",
        format_number(ours.compute_ms),
        format_number(ours.launches),
        warm(EMPTY_RPC),
        format_number(ours.first_ms),
        "unchecked" if ours.difference is None else f"{ours.difference:.0e}",
    ]
    return format_row(name, cells)
