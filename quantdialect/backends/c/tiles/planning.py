"""Which layers get tiles, and what they need of the arena."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from quantdialect.backends.c.expressions import (
    Counter,
)
from quantdialect.backends.c.memory import Buffer, Memory
from quantdialect.backends.c.rescaling import with_saturations, with_short_rescalings
from quantdialect.backends.c.schedule import (
    in_lanes,
    simplified,
    split,
    unrolled,
    with_constants_in_order,
)
from quantdialect.backends.c.statements import statements_of
from quantdialect.backends.c.steps import LoopNest, Procedure, Step, inner_steps, walk
from quantdialect.backends.c.tiles.constants import (
    with_bias_first,
    with_joined_tables,
    with_narrow_weights,
)
from quantdialect.backends.c.tiles.cores import USE_TILES, Core
from quantdialect.backends.c.tiles.matrix import MatrixKernel
from quantdialect.backends.c.tiles.products import Product, size_of
from quantdialect.backends.c.tiles.results import Results, pooled_buffer
from quantdialect.backends.c.tiles.separation import separated
from quantdialect.backends.c.tiles.sliding import SlidingKernel
from quantdialect.backends.c.tiles.writer import TileWriter

_FEWEST_SHARING = 4
"""Channels in a group that pay for gathering its window."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TiledNest(LoopNest):
    """A layer with a kernel. Its loops are in their final order."""

    kernel: MatrixKernel | SlidingKernel
    pooled: Buffer | None
    lane: Counter | None
    """For the loops that portable C has beside the tiles."""

    def statements(self, name_of: Callable[[Memory], str]) -> list[str]:
        code, core = TileWriter(name_of), self.kernel.core
        results = Results(code, self.kernel.product, self.pooled, core.lanes)
        if not core.is_portable:
            self.kernel.write(code, results)
            return code.lines
        with code.block(f"if ({USE_TILES})"):
            self.kernel.write(code, results)
        with code.block("else"):
            layer = unrolled(with_narrow_weights(self.kernel.product), self.lane)
            lines = statements_of(layer, self.lane, name_of)
            code.lines += (f"  {line}" for line in lines)
        return code.lines


def plan_tiles(procedure: Procedure, core: Core) -> None:
    """Rewrites each layer for a core, as a `TiledNest` if it sums products."""
    blocks = [inner for step in walk(procedure.steps) for inner in inner_steps(step)]
    for steps in (procedure.steps, *blocks):
        steps[:] = [new for step in steps for new in _planned(step, core)]


def _planned(step: Step, core: Core) -> list[Step]:
    if not isinstance(step, LoopNest):
        return [step]
    if parts := separated(step):
        return [new for part in parts for new in _planned(part, core)]
    value = with_short_rescalings(step.value)
    layer = replace(step, value=with_saturations(value) if core.saturates else value)
    return [_tiled(layer, core) or layer]


def _tiled(layer: LoopNest, core: Core) -> TiledNest | None:
    if Product.of(layer) is None:
        return None
    layer, lane = simplified(replace(layer, value=with_bias_first(layer.value))), None
    if core.is_portable:
        layer, lane = in_lanes(layer)
    if (product := Product.of(layer)) is None:
        return None
    is_shared = size_of(product.channels) >= _FEWEST_SHARING * size_of(product.groups)
    kernel = None
    if is_shared or not product.groups:
        kernel = MatrixKernel.of(with_joined_tables(product, core), core)
    if kernel is None and (product := _in_reading_order(product, core)):
        kernel = SlidingKernel.of(with_joined_tables(product, core), core)
        # Where there are vectors, a compiler does more with lanes than a tile of scalars does.
        if kernel and core.lanes > 1 and not product.groups and not kernel.has_vectors:
            return None
    if kernel is None:
        return None
    layer, pooled = kernel.product.layer, pooled_buffer(kernel.product)
    scratch = tuple(buffer for buffer in (kernel.scratch, pooled) if buffer)
    parts = layer.names, layer.loops, layer.target, layer.address, layer.value
    return TiledNest(*parts, scratch=scratch, kernel=kernel, pooled=pooled, lane=lane)


def _in_reading_order(product: Product, core: Core) -> Product | None:
    """Puts together the weights of each vector of channels. Portable C has them in lanes."""
    if core.is_portable:
        return product
    layer, lanes = product.layer, core.lanes
    lane = product.channels[-1] if lanes > 1 and product.channels else None
    if lane is not None and lane.extent % lanes == 0 and lane.extent > lanes:
        layer, lane = split(layer, lane, lanes)
    return Product.of(with_constants_in_order(layer, lane))
