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
        return "No tensor is rounded to fixed scales, so there is nothing to measure."
    rows = [["output dB", "SNR dB", "as ReLU", "clipped", "levels", "layer", "name", "type"]]
    for cost in costs:
        ratios = (cost.output_snr_db, cost.snr_db, cost.relu_snr_db)
        decibels = ["" if ratio is None else f"{ratio:.1f}" for ratio in ratios]
        shares = f"{cost.clipped:.2%}", f"{cost.levels_used:.1%}"
        rows.append([*decibels, *shares, _layer(cost, 40), _label(cost.name, 100), cost.type])
    layer, name = (max(len(row[column]) for row in rows) for column in (5, 6))
    form = f"{{:>9}}  {{:>6}}  {{:>7}}  {{:>7}}  {{:>6}}  {{:{layer}}}  {{:{name}}}  {{}}"
    lines = [form.format(*row) for row in rows]
    if (total := costs[0].total_snr_db) is not None:
        lines.append(f"{total:9.1f}  in total, against the reference")
    return "\n".join(lines)


def notes(costs: Costs, has_reference: bool) -> list[str]:
    """What the figures leave out."""
    found: list[str] = []
    if not costs:
        found.append(
            "weights that are stored as codes, and the scales that a hybrid layer finds as it "
            "runs, have no rows"
        )
        found.append("quant-calibrate quantizes a float model, given samples of its inputs")
    if not has_reference:
        found.append(
            "without --reference FLOAT_MODEL, the output SNR shows rounding alone: it cannot see "
            "what clipping costs, weights that are already quantized, or the total"
        )
    if any(cost.output_snr_db is None for cost in costs):
        found.append("a row has no output SNR where its codes go to ops that need whole numbers")
    return found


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
    figure = figures.Figure(figsize=(11, 1.8 + 0.24 * len(shown)), layout="constrained")
    output, own, clipped, levels = figure.subplots(1, 4, sharey=True, width_ratios=(5, 3, 2, 2))
    for axes, title, values, style in [
        (output, "output SNR with it alone (dB)", [c.output_snr_db for c in shown], "{:.1f}"),
        (own, "its own SNR (dB)", [c.snr_db for c in shown], "{:.1f}"),
        (clipped, "values clipped (%)", [100 * c.clipped for c in shown], "{:.2f}"),
        (levels, "levels used (%)", [100 * c.levels_used for c in shown], "{:.1f}"),
    ]:
        _draw_bars(axes, shown, values, style)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.2, y=0.01)
    for axes in (clipped, levels):
        axes.set_xlim(0, 135)
        axes.set_xticks([0, 50, 100])
    if relus := {i: c.relu_snr_db for i, c in enumerate(shown) if c.relu_snr_db is not None}:
        own.plot(relus.values(), relus.keys(), "D", color="#d9822b", label="taken as a ReLU")
    if shown and (total := shown[0].total_snr_db) is not None and math.isfinite(total):
        output.axvline(total, color="#b3261e", label=f"all together: {total:.1f} dB")
    keys: dict[str, Any] = {}
    for axes in (output, own):
        handles, labels = axes.get_legend_handles_labels()
        keys |= zip(labels, handles, strict=True)
    if keys:
        figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False)
    labels = [_short_label(cost) for cost in shown]
    output.set_yticks(range(len(shown)), labels, fontsize=8, parse_math=False)
    output.invert_yaxis()
    rest = f" ({len(shown)} of {len(costs)})" if len(shown) < len(costs) else ""
    limit = "" if shown and shown[0].total_snr_db is not None else ", by its rounding alone"
    figure.suptitle(f"What each quantizer costs the output{limit}, worst first{rest}")
    with replacing(path) as file:
        figure.savefig(file, format=os.path.splitext(path)[1][1:].lower(), dpi=120)


def _draw_bars(axes: Any, costs: Costs, values: Sequence[float | None], style: str) -> None:
    for is_weights, kind, color in (
        (False, "activations", "#3b6ea5"),
        (True, "weights", "#8fb996"),
    ):
        places = [place for place, cost in enumerate(costs) if cost.is_weights == is_weights]
        if not places:
            continue
        chosen = [values[place] for place in places]
        lengths = [value if value and math.isfinite(value) else 0 for value in chosen]
        bars = axes.barh(places, lengths, color=color, label=kind)
        texts = ["unknown" if value is None else style.format(value) for value in chosen]
        axes.bar_label(bars, texts, padding=3, fontsize=8)


def _layer(cost: QuantizationCost, width: int) -> str:
    return _label(cost.layer or "", width) + (" weights" if cost.is_weights else "")


def _short_label(cost: QuantizationCost) -> str:
    """The layer is left out where the quantizer's own name starts with it."""
    name = _label(cost.name, 48)
    if cost.name.startswith(cost.layer or ""):
        return f"{name} weights" if cost.is_weights and cost.name == cost.layer else name
    return f"{_layer(cost, 36)} ({name})"


def _label(name: str, width: int) -> str:
    return printable(shorten(name, width))
