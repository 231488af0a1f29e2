"""Which layers get tiles, and what they need of the arena."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quantdialect.backends.c.expressions import (
    INT32,
    Counter,
    Expr,
    Reduction,
    Variable,
    nodes,
    nodes_of,
    rewrite,
    shared,
)
from quantdialect.backends.c.indices import flatten, linear, quotient, remainder
from quantdialect.backends.c.integers import cast, span, uncast
from quantdialect.backends.c.memory import Buffer, ConstantBuffer, Load, Memory, load, smallest_type
from quantdialect.backends.c.rescaling import table, with_saturations, with_short_rescalings
from quantdialect.backends.c.schedule import (
    can_be_reordered,
    in_lanes,
    simplified,
    split,
    unrolled,
    with_constants_in_order,
)
from quantdialect.backends.c.statements import statements_of
from quantdialect.backends.c.steps import LoopNest, Procedure, Step, inner_steps, walk
from quantdialect.backends.c.tiles.cores import USE_TILES, Core
from quantdialect.backends.c.tiles.matrix import MatrixKernel
from quantdialect.backends.c.tiles.products import Product, factors_of, is_pool_of, size_of
from quantdialect.backends.c.tiles.results import Results, pooled_buffer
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
            lines = statements_of(unrolled(self, self.lane), self.lane, name_of)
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
    if parts := _separated(step):
        return [new for part in parts for new in _planned(part, core)]
    value = with_short_rescalings(step.value)
    layer = replace(step, value=with_saturations(value) if core.saturates else value)
    return [_tiled(layer, core) or layer]


def _tiled(layer: LoopNest, core: Core) -> TiledNest | None:
    if Product.of(layer) is None:
        return None
    layer, lane = simplified(replace(layer, value=_with_bias_first(layer.value))), None
    if core.is_portable:
        layer, lane = in_lanes(layer)
    if (product := Product.of(layer)) is None:
        return None
    is_shared = size_of(product.channels) >= _FEWEST_SHARING * size_of(product.groups)
    kernel = None
    if is_shared or not product.groups:
        kernel = MatrixKernel.of(_with_joined_tables(product, core), core)
    elif product := product if core.is_portable else _in_reading_order(product, core.lanes):
        kernel = SlidingKernel.of(_with_joined_tables(product, core), core)
    if kernel is None:
        return None
    layer, pooled = kernel.product.layer, pooled_buffer(kernel.product)
    scratch = tuple(buffer for buffer in (kernel.scratch, pooled) if buffer)
    parts = layer.names, layer.loops, layer.target, layer.address, layer.value
    return TiledNest(*parts, scratch=scratch, kernel=kernel, pooled=pooled, lane=lane)


def _in_reading_order(product: Product, lanes: int) -> Product | None:
    """Puts together the weights of each vector of channels."""
    layer, lane = product.layer, product.channels[-1] if lanes > 1 else None
    if lane is not None and lane.extent % lanes == 0 and lane.extent > lanes:
        layer, lane = split(layer, lane, lanes)
    return Product.of(with_constants_in_order(layer, lane))


def _with_bias_first(value: Expr) -> Expr:
    """Starts a sum from the constant that would be taken from it."""

    def change(node: Expr) -> Expr:
        if node.template != "{0} - {1}" or node.dtype != INT32:
            return node
        total, bias = map(uncast, node.operands)
        if (
            not isinstance(total, Reduction)
            or not factors_of(total)
            or span(*total.starts) != (0, 0)
        ):
            return node
        if not isinstance(bias, Load) or not isinstance(bias.memory, ConstantBuffer):
            return node
        if bias.condition or sum(total in part.operands for part in parts) != 1:
            return node
        # Every partial sum lies within the bounds of the whole, which have 0 between them.
        running = Variable("", (), INT32, *span(node))
        step = rewrite(total.steps[0], lambda part: running if part is total.running[0] else part)
        operands = table(-bias.memory.values.astype(np.int64), bias.address), step
        return shared(Reduction("", operands, INT32, *span(node), total.loops, (running,)))

    parts = nodes([value])
    return rewrite(value, change)


def _with_joined_tables(product: Product, core: Core) -> Product:
    """Puts each channel's 32-bit constants in one array, so that one pointer reaches them all."""
    groups: dict[tuple[Expr, int], list[Load]] = {}
    for node in nodes_of(Load, product.layer.value):
        is_of_channels = node.free <= set(product.channels) and can_be_reordered(node)
        if is_of_channels and node.dtype == INT32:
            groups.setdefault((node.address, node.memory.size), []).append(node)
    moved: dict[Expr, Expr] = {}
    for (address, size), loads in groups.items():
        is_aligned = all(loop.extent % core.lanes == 0 for loop in product.channels[-1:])
        block = core.lanes if is_aligned and size % core.lanes == 0 else size
        block = size if core.is_portable else block
        columns = [x.memory.values for x in loads if isinstance(x.memory, ConstantBuffer)]
        values = np.stack([column.reshape(-1, block) for column in columns], 1).ravel()
        memory = ConstantBuffer(INT32, values.size, span(*loads), values)
        parts = (quotient(address, block), block * len(loads)), (remainder(address, block), 1)
        for number, node in enumerate(loads):
            moved[node] = load(memory, linear(parts, number * block))
    value = rewrite(product.layer.value, lambda node: moved.get(node, node))
    return Product.of(replace(product.layer, value=value)) or product


def _separated(layer: LoopNest) -> tuple[LoopNest, LoopNest] | None:
    """Stores what comes of a sum of products, if other reductions would cost it its tile."""
    reductions = nodes_of(Reduction, layer.value)
    total = next((each for each in reductions if factors_of(each)), None)
    if total is None or len(reductions) == 1 or Product.of(layer):
        return None
    pools = [each for each in reductions if is_pool_of(each, total)]
    pools = [each for each in pools if nodes_of(Reduction, each) == [total, each]]
    core = pools[0] if pools else total
    inner = set(nodes_of(Reduction, core))
    candidates = [
        node
        for node in nodes([layer.value])
        if node.free >= core.free
        and all(isinstance(variable, Counter) for variable in node.free)
        and set(nodes_of(Reduction, node)) == inner
        and node.dtype.kind != "b"
    ]
    order = [*layer.loops, *(loop for each in reversed(reductions) for loop in each.loops)]

    def stored(node: Expr) -> tuple[LoopNest, LoopNest]:
        loops = tuple(loop for loop in dict.fromkeys(order) if loop in node.free)
        dtype = node.dtype if node.dtype.kind == "f" else smallest_type(span(node))
        buffer = Buffer(dtype, size_of(loops), span(node))
        address = flatten(loops, [loop.extent for loop in loops])
        read = cast(load(buffer, address), node.dtype)
        rest = rewrite(layer.value, lambda part: read if part is node else part)
        return LoopNest(layer.names, loops, buffer, address, node), replace(layer, value=rest)

    cuts = [
        stored(node)
        for node in reversed(candidates)
        if node.high < 1 << 63 or node.dtype.kind == "f"
    ]
    cuts = [cut for cut in cuts if total not in nodes([cut[1].value])]
    return min(cuts, key=lambda cut: cut[0].target.bytes, default=None)
