"""Runs the benchmarks, and prints their tables as Markdown."""

import argparse
import importlib
import math
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from benchmarks.measure import Row

SUITES = ("compiling", "kernels", "models")


def number(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def table_line(row: Row) -> str:
    target = "" if row.target is None else f"{row.target:g}" + " **missed**" * row.is_missed
    ours, peer = (f"{number(value)} {row.unit}" for value in (row.ours, row.peer))
    return f"| {row.work} | {ours} | {row.peer_name} | {peer} | {row.ratio:.2f} | {target} |"


def draw(suites: Mapping[str, Sequence[Row]], path: str) -> None:
    """Every time that has an outside peer or a copy beside it."""
    peers = ("a copy", "ONNX Runtime", "TensorFlow", "mlir-opt-15", "mlir-opt-22", "xdsl-opt")
    rows = [
        row
        for rows in suites.values()
        for row in rows
        if row.peer_name in peers and "NumPy" not in row.work and row.unit != "MB"
    ]
    works = list(dict.fromkeys(row.work for row in rows))
    figure = Figure(figsize=(8.5, 1.4 + 0.24 * len(works)), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(peers, "so^DvP", strict=True):
        if points := [(row.ratio, works.index(row.work)) for row in rows if row.peer_name == peer]:
            axes.plot(*zip(*points, strict=True), marker, label=peer)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.2g}")
    axes.set_xlabel("quantdialect's time over the peer's (left of the line is faster)")
    axes.set_yticks(range(len(works)), works, fontsize=9)
    axes.set_ylim(len(works) - 0.5, -0.5)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=SUITES, action="append", help="default: all")
    parser.add_argument("--chart", metavar="FILE", help="also draw the ratios")
    options = parser.parse_args()
    suites: dict[str, list[Row]] = {}
    for suite in options.only or SUITES:
        print(f"\n## {suite.capitalize()}\n")
        print("| Work | quantdialect | Beside | Its figure | Ratio | Goal |")
        print("|---|--:|---|--:|--:|--:|")
        for row in importlib.import_module(f"benchmarks.{suite}").rows():
            suites.setdefault(suite, []).append(row)
            print(table_line(row), flush=True)
    if options.chart:
        draw(suites, options.chart)


main()
