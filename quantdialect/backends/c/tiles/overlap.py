"""How far a kernel's writes may trail its reads, if its result takes the place of an input."""

from collections.abc import Sequence

import numpy as np

from quantdialect.backends.c.expressions import Counter, Expr, nodes, nodes_of
from quantdialect.backends.c.indices import terms_of
from quantdialect.backends.c.memory import Buffer, Load
from quantdialect.backends.c.tiles.planning import TiledNest
from quantdialect.backends.c.tiles.sliding import SlidingKernel
from quantdialect.support.arrays import Array


def head_start(layer: TiledNest, source: Buffer) -> int | None:
    """
    The fewest bytes by which the target must start before `source`, so that no store lands on what
    is yet to be read. It may be negative. Gives None if the loops are in no order that tells.

    The tiles and the loops over lanes both take pixels in the order of the loops, a few at a time,
    and within those few they read and write in any order.
    """
    product = layer.kernel.product
    places, kernel = product.places, layer.kernel
    if list(layer.loops[: len(places)]) != places:
        return None
    last_written = _extreme(layer.address, places, is_highest=True)
    reads = [node for node in nodes_of(Load, layer.value, layer.address) if node.memory is source]
    firsts = [_extreme(node.address, places, is_highest=False) for node in reads]
    first_read = np.min(firsts, axis=0).clip(0) * source.dtype.itemsize
    still_needed = np.minimum.accumulate(first_read[::-1])[::-1]
    written = (np.maximum.accumulate(last_written) + 1) * layer.target.dtype.itemsize
    run = places[-1].extent if places and isinstance(kernel, SlidingKernel) else written.size
    starts = np.flatnonzero(
        np.arange(written.size) % run % (1 if product.pool else kernel.pixels) == 0
    )
    ends = np.append(starts[1:], written.size)
    if not _is_gathered(layer, source):
        return int((written[ends - 1] - still_needed[starts]).max())
    return int((written[ends - 1] - np.append(still_needed, source.bytes)[ends]).max())


def _is_gathered(layer: TiledNest, source: Buffer) -> bool:
    """Whether each tile has read all that it needs of `source` before it stores anything."""
    kernel, total = layer.kernel, layer.kernel.product.total
    if kernel.core.is_portable or kernel.scratch is None or kernel.product.groups:
        return False
    others = nodes([layer.value, layer.address, *total.starts], {total})
    return not any(isinstance(node, Load) and node.memory is source for node in others)


def _extreme(address: Expr, places: Sequence[Counter], is_highest: bool) -> Array:
    """An address's highest or lowest value at each step of `places`, whatever other loops do."""
    factors, offset = terms_of(address)
    extremes = np.full([loop.extent for loop in places], offset, np.int64)
    for loop, steps in zip(places, np.indices(extremes.shape, sparse=True), strict=True):
        extremes += steps * factors.pop(loop, 0)
    for part, factor in factors.items():
        extremes += (max if is_highest else min)(part.low * factor, part.high * factor)
    return extremes.ravel()
