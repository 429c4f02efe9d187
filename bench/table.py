"""The table that the benchmark prints, a row at a time."""

from collections.abc import Sequence
from typing import Any

from bench.workers import EMPTIES, EMPTY_RPC, GRADWIRE

LEGEND = """\
Medians of warm calls, in ms. Gradwire's include the round trip; compute is the server's part.
spread: between Gradwire's quartiles. ratio: Gradwire over the fastest peer. /floor: over the least
time of the work. first: the first call, with its planning. replanned: the same, in memory that has
been used before. MiB: its peak memory. differs: from a peer's answer."""

DETAILS = [
    "spread",
    "ratio",
    "/floor",
    "compute",
    "launches",
    *EMPTIES,
    "first",
    "replanned",
    "planning",
    "MiB",
    "eager-MiB",
]


def format_row(first: str, cells: Sequence[str]) -> str:
    return first.ljust(12) + "".join(" " + cell.rjust(10) for cell in cells)


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def header(peers: Sequence[str]) -> str:
    return format_row("workload", ["batch", GRADWIRE, *peers, *DETAILS, "differs"])


def row(name: str, figures: dict[str, Any], peers: Sequence[str]) -> str:
    ours = figures[GRADWIRE]

    def warm(contender: str) -> str:
        result = figures.get(contender, {})
        return "failed" if result.get("error") else format_number(result.get("warm_ms"))

    def over(key: str) -> str:
        return format_number(
            ours["warm_ms"] / figures[key] if ours["warm_ms"] and figures[key] else None
        )

    quartiles = ours["quartiles_ms"]
    cells = [
        str(figures["batch"]),
        *map(warm, [GRADWIRE, *peers]),
        f"{(quartiles[1] - quartiles[0]) / ours['warm_ms']:.0%}" if quartiles else "-",
        over("fastest_peer_ms"),
        over("floor_ms"),
        format_number(ours["compute_ms"]),
        format_number(ours["launches"]),
        *map(warm, EMPTIES),
        format_number(ours["first_ms"]),
        format_number(ours["replanned_ms"]),
        format_number(ours["compile_ms"]),
        format_number(ours["peak_mib"]),
        format_number(figures.get("eager", {}).get("peak_mib")),
        "unchecked" if ours["difference"] is None else f"{ours['difference']:.0e}",
    ]
    return format_row(name, cells)


def service_lines(report: dict[str, Any]) -> list[str]:
    lines = [
        f"{count:2} clients, by {driver.replace('_', ' ')}: "
        f"{it['calls_per_s']:.0f} calls a second, "
        f"p50 {it['p50_ms']:.2f} ms, p99 {it['p99_ms']:.2f} ms, "
        f"where bare streams have {it['bare_calls_per_s']:.0f}"
        for driver, crowds in report["clients"].items()
        for count, it in crowds.items()
    ]
    return lines + [
        f"{way.replace('_', ' ')}: {it[GRADWIRE]:.2f} GB/s, "
        f"where a bare stream has {it[EMPTY_RPC]:.2f}"
        for way, it in report["transfers"].items()
    ]
