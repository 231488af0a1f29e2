"""What `quant-run --against` prints."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from quantdialect.api.comparison import LayerDifference
from quantdialect.support.diagnostics import printable, shorten

Rows = Sequence[LayerDifference]


def as_table(rows: Rows, against: str) -> str:
    """The layers before the first difference are only counted."""
    first = next((number for number, row in enumerate(rows) if row.differing), None)
    if first is None:
        return f"Every layer and result is the same under {against}."
    width = max(len(row.op) for row in rows[first:])
    form = f"{{:1}} {{:>9}}  {{:>8}}  {{:{width}}}  {{}}"
    lines = [
        f"It first parts from {against} at {_name(rows[first])}; layers alike before it: {first}.",
        form.format("", "differing", "largest", "op", "layer"),
    ]
    for row in rows[first:]:
        share = row.differing / max(row.count, 1)
        percent = "<0.01%" if 0 < share < 1e-4 else f"{share:.2%}"
        mark = "*" if row.parts_here else ""
        lines.append(form.format(mark, percent, f"{row.largest:g}", row.op, _name(row)))
    lines.append("* differs on equal inputs. The largest difference is in codes, unless of floats.")
    return "\n".join(lines)


def as_json(rows: Rows) -> str:
    """JSON has no infinity or NaN, so such a difference is null."""
    entries = [
        asdict(row) | ({} if math.isfinite(row.largest) else {"largest": None}) for row in rows
    ]
    return json.dumps(entries, indent=2)


def _name(row: LayerDifference) -> str:
    return printable(shorten(row.name, 100))
