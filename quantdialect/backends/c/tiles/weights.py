"""Weights in the order in which a tile's steps load them."""

from dataclasses import dataclass

import numpy as np

from quantdialect.backends.c.expressions import INT32, Expr, limits, literal
from quantdialect.backends.c.integers import lies_within, span, uncast
from quantdialect.backends.c.memory import ConstantBuffer, Load
from quantdialect.backends.c.schedule import can_be_reordered
from quantdialect.backends.c.tiles.cores import DotStep
from quantdialect.backends.c.tiles.products import Product, flat_stride
from quantdialect.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Weights:
    """A product's weight as `stored + offset`, where the offset is the same for every tap."""

    stored: Load
    offset: Expr

    @staticmethod
    def of(product: Product, step: DotStep) -> "Weights | None":
        """Gives None if the step cannot take them."""
        stored, offset = product.weight, literal(0)
        if stored.template == "{0} + {1}" and stored.operands[1].free.isdisjoint(product.taps):
            stored, offset = map(uncast, stored.operands)
        if not isinstance(stored, Load) or not can_be_reordered(stored):
            return None
        if step.input_bytes:
            fits = lies_within(span(stored), limits(np.dtype(np.int8)))
        else:
            fits = stored.dtype.itemsize < 4 and bool(flat_stride(stored.address, product.taps))
        return Weights(stored, offset) if fits and offset.free <= stored.free else None


def packed(rows: Array, step: DotStep, channels: int) -> ConstantBuffer:
    """
    Lays out weights of the shape (runs, channels in a run, taps), tile by tile and then step by
    step. A tile starts where its first channel did, in a run that is rounded up to whole loads.
    """
    runs, count, length = rows.shape
    if spare := -count % step.channels:
        rows = np.pad(rows, [(0, 0), (0, spare), (0, 0)])
    laid, whole = np.empty(rows.shape, np.int8), count // channels * channels
    for part, size in ((np.s_[:, :whole], channels), (np.s_[:, whole:], count + spare - whole)):
        if size and rows[part].size:
            shape = runs, -1, size // step.channels, step.channels, length // step.depth, step.depth
            tiles = rows[part].reshape(shape).transpose(0, 1, 4, 2, 5, 3)
            laid[part] = tiles.reshape(runs, -1, length)
    if not step.input_bytes:
        return ConstantBuffer.of(laid)
    # Words keep the array aligned.
    words = laid.ravel().view("<i4")
    return ConstantBuffer(INT32, words.size, limits(INT32), words)
