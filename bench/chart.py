"""A picture of a report: each contender's time over the fastest peer's."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from bench.workers import GRADWIRE

STYLES = {
    "eager": ("PyTorch eager", "#e69f00", "s"),
    "compile": ("torch.compile", "#cc79a7", "D"),
    "jax": ("JAX jit", "#009e73", "^"),
    GRADWIRE: ("Gradwire, round trip included", "#0050a0", "o"),
}


def draw(report: dict[str, Any], path: Path) -> None:
    rows = {name: row for name, row in report["workloads"].items() if row["fastest_peer_ms"]}
    figure = Figure(figsize=(8, 1.6 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for contender, (label, color, marker) in STYLES.items():
        points = [
            (row[contender]["warm_ms"] / row["fastest_peer_ms"], place)
            for place, row in enumerate(rows.values())
            if row.get(contender, {}).get("warm_ms")
        ]
        if points:
            axes.scatter(
                *zip(*points, strict=True), label=label, color=color, marker=marker, zorder=3
            )
    axes.axvline(1, color="gray", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%.2g"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(f"Time over the fastest peer's, on {report['device']}. Left is faster")
    axes.set_yticks(range(len(rows)), rows)
    axes.invert_yaxis()
    axes.grid(axis="y", linewidth=0.3)
    figure.legend(loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(path)
