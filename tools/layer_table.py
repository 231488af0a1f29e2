"""The table of layers that `quant-compile` prints."""

from collections.abc import Iterator, Sequence

from quantdialect.backends.c.firmware.costs import LayerCost

_MOST_ROWS = 16
_HEADINGS = ("layer", "products", "constants", "live RAM", "name")


def layer_table(layers: Sequence[LayerCost]) -> Iterator[str]:
    """A row for each layer. Of many layers it has the costliest, and one row for the others."""
    if not layers:
        return
    peak = max(range(len(layers)), key=lambda number: layers[number].ram_bytes)
    shown = _costliest(layers, peak)
    rows: list[Sequence[str]] = [_HEADINGS]
    for number in sorted(shown):
        name = layers[number].label + " (peak)" * (number == peak)
        rows.append((str(number), *_figures([layers[number]]), name))
    if others := [layer for number, layer in enumerate(layers) if number not in shown]:
        rows.append(("rest", *_figures(others), f"{len(others):,} layers"))
    rows.append(("all", *_figures(layers), ""))
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADINGS) - 1)]
    for row in rows:
        yield "  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip()


def _costliest(layers: Sequence[LayerCost], peak: int) -> set[int]:
    """The peak, and those with the largest share of all products or of all constants."""
    if len(layers) <= _MOST_ROWS:
        return set(range(len(layers)))
    products = sum(layer.products for layer in layers) or 1
    constants = sum(layer.constant_bytes for layer in layers) or 1
    shares = [max(x.products / products, x.constant_bytes / constants) for x in layers]
    ranked = sorted(range(len(layers)), key=lambda number: (number != peak, -shares[number]))
    return set(ranked[: _MOST_ROWS - 1])


def _figures(layers: Sequence[LayerCost]) -> tuple[str, str, str]:
    products = sum(layer.products for layer in layers)
    constants = sum(layer.constant_bytes for layer in layers)
    return f"{products:,}", f"{constants:,}", f"{max(layer.ram_bytes for layer in layers):,}"
