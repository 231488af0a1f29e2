"""The report as a table, as JSON and as a chart."""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from quantdialect.api.report import QuantizationCost
from quantdialect.support.diagnostics import QuantError, printable, shorten
from quantdialect.support.extras import import_extra
from quantdialect.support.files import replacing

Costs = Sequence[QuantizationCost]

_PLOT_FORMATS = (".png", ".svg", ".pdf")
_MAX_PLOTTED = 60


def as_table(costs: Costs) -> str:
    if not costs:
        return "Nothing was quantized."
    rows = [("SNR dB", "as ReLU", "clipped", "levels", "name", "type")]
    for cost in costs:
        relu = "" if cost.relu_snr_db is None else f"{cost.relu_snr_db:.1f}"
        shares = f"{cost.clipped:.2%}", f"{cost.levels_used:.1%}"
        rows.append((f"{cost.snr_db:.1f}", relu, *shares, _label(cost, 100), cost.type))
    width = max(len(row[4]) for row in rows)
    return "\n".join("{:>6}  {:>7}  {:>7}  {:>6}  {:{w}}  {}".format(*r, w=width) for r in rows)


def as_json(costs: Costs) -> str:
    """JSON has no infinity, so a ratio that is not finite is null."""
    rows = [asdict(cost) for cost in costs]
    for row in rows:
        row.update({key: None for key, value in row.items() if value in (math.inf, -math.inf)})
    return json.dumps(rows, indent=2)


def check_plot_file(path: str) -> None:
    import_extra("matplotlib", "plot", "--plot")
    if not path.lower().endswith(_PLOT_FORMATS):
        raise QuantError(f"--plot needs a file that ends in {', '.join(_PLOT_FORMATS)}: '{path}'")


def plot(costs: Costs, path: str) -> None:
    shown = costs[:_MAX_PLOTTED]
    figures: Any = import_extra("matplotlib.figure", "plot", "--plot")
    figure = figures.Figure(figsize=(11, 1.6 + 0.28 * len(shown)), layout="constrained")
    noise, clipped, levels = figure.subplots(1, 3, sharey=True, width_ratios=(2, 1, 1))
    places = range(len(shown))
    for axes, title, values, style in [
        (noise, "signal-to-noise ratio (dB)", [c.snr_db for c in shown], "{:.1f}"),
        (clipped, "values clipped (%)", [100 * c.clipped for c in shown], "{:.2f}"),
        (levels, "levels used (%)", [100 * c.levels_used for c in shown], "{:.1f}"),
    ]:
        bars = axes.barh(places, [v if math.isfinite(v) else 0 for v in values], color="#3b6ea5")
        axes.bar_label(bars, [style.format(value) for value in values], padding=3, fontsize=8)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.15, y=0.01)
    for axes in (clipped, levels):
        axes.set_xlim(0, 120)
        axes.set_xticks([0, 50, 100])
    if relus := {i: c.relu_snr_db for i, c in enumerate(shown) if c.relu_snr_db is not None}:
        noise.plot(relus.values(), relus.keys(), "D", color="#d9822b", label="taken as a ReLU")
        figure.legend(loc="outside lower center", frameon=False)
    noise.set_yticks(places, [_label(cost, 48) for cost in shown], fontsize=8, parse_math=False)
    noise.invert_yaxis()
    rest = f" ({len(shown)} of {len(costs)})" if len(shown) < len(costs) else ""
    figure.suptitle(f"What each quantize costs, worst first{rest}")
    with replacing(path) as file:
        figure.savefig(file, format=os.path.splitext(path)[1][1:].lower(), dpi=120)


def _label(cost: QuantizationCost, width: int) -> str:
    return printable(shorten(cost.name, width))
