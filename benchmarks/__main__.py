"""Runs the benchmarks, and prints their tables as Markdown."""

import argparse
import importlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.measure import Row

SUITES = (
    "models",
    "lengths",
    "engine",
    "casts",
    "numpy_engine",
    "compiling",
    "microcontroller",
    "cortex_m",
    "arenas",
    "c_memory",
)
CHARTED_SUITES = ("models", "lengths", "casts")
CHARTED_PEERS = {
    "ONNX Runtime": "o",
    "OpenVINO": "X",
    "XNNPACK": "^",
    "A copy": "s",
}


def figure_of(value: float, unit: str) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


def typical(runs: Sequence[Sequence[Row]]) -> Iterator[Row]:
    """For each piece of work, the rows of the run whose ratio to the first peer is the median."""
    for key in dict.fromkeys((row.work, row.unit) for row in runs[0]):
        each = [[row for row in run if (row.work, row.unit) == key] for run in runs]
        yield from sorted(each, key=lambda rows: rows[0].ratio)[len(runs) // 2]


def table(rows: Sequence[Row]) -> Iterator[str]:
    """A line for each piece of work, and a column for each peer, with our ratio to it."""
    peers = list(dict.fromkeys(row.peer_name for row in rows))
    yield f"| Work | quantdialect | {' | '.join(peers)} |"
    yield "|---|" + "--:|" * (1 + len(peers))
    for work, ours, unit in dict.fromkeys((row.work, row.ours, row.unit) for row in rows):
        cells = dict.fromkeys(peers, "")
        for row in rows:
            if (row.work, row.unit) == (work, unit):
                cells[row.peer_name] = (
                    f"{figure_of(row.peer, unit)} ({row.ratio:.{2 if row.ratio >= 0.1 else 3}f})"
                )
        yield f"| {work} | {figure_of(ours, unit)} | {' | '.join(cells.values())} |"


def draw(rows: Sequence[Row], path: Path) -> None:
    """Every time that has an outside peer or a copy beside it."""
    rows = [row for row in rows if row.peer_name in CHARTED_PEERS and row.unit != "MB"]
    works = list(dict.fromkeys(row.work for row in rows))
    figure = Figure(figsize=(9, 1.4 + 0.24 * len(works)), layout="constrained")
    axes = figure.subplots()
    for peer, marker in CHARTED_PEERS.items():
        if points := [(row.ratio, works.index(row.work)) for row in rows if row.peer_name == peer]:
            axes.plot(*zip(*points, strict=True), marker, label=peer)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.2g}")
    axes.set_xlabel("quantdialect's time over the peer's (left of the line is faster)")
    axes.set_yticks(range(len(works)), works, fontsize=9)
    axes.set_ylim(len(works) - 0.5, -0.5)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=7, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=SUITES, action="append", help="default: all")
    parser.add_argument(
        "--models",
        metavar="DIR",
        type=Path,
        default=Path("build/models"),
        help="where the public models are, or are downloaded to (default: %(default)s)",
    )
    parser.add_argument("--chart", metavar="FILE", type=Path, help="also draw the ratios")
    parser.add_argument(
        "--runs", type=int, choices=(1, 3, 5), default=1, help="give the median of this many runs"
    )
    options = parser.parse_args()
    charted: list[Row] = []
    for suite in options.only or SUITES:
        measure = importlib.import_module(f"benchmarks.{suite}").rows
        rows = list(typical([list(measure(options.models)) for _ in range(options.runs)]))
        if rows:
            print(f"\n## {suite}\n", *table(rows), sep="\n", flush=True)
        if suite in CHARTED_SUITES:
            charted += rows
    if options.chart and charted:
        draw(charted, options.chart)


if __name__ == "__main__":
    main()
