"""The constants of each channel, put where a tile reaches them soonest."""

from dataclasses import replace

import numpy as np

from quantdialect.backends.c import integers
from quantdialect.backends.c.expressions import (
    INT32,
    Counter,
    Expr,
    Reduction,
    Variable,
    formula,
    literal,
    nodes,
    nodes_of,
    rewrite,
    shared,
)
from quantdialect.backends.c.indices import flatten, linear, quotient, remainder
from quantdialect.backends.c.integers import span, uncast
from quantdialect.backends.c.memory import ConstantBuffer, Load, load
from quantdialect.backends.c.rescaling import table
from quantdialect.backends.c.schedule import can_be_reordered, shortened
from quantdialect.backends.c.steps import LoopNest
from quantdialect.backends.c.tiles.cores import Core
from quantdialect.backends.c.tiles.products import Product, factors_of, size_of, values_of


def with_bias_first(value: Expr) -> Expr:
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


def with_joined_tables(product: Product, core: Core) -> Product:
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
            read = load(memory, linear(parts, number * block))
            # It keeps its own bounds.
            moved[node] = formula("{0}", [read], INT32, span(node))
    value = rewrite(product.layer.value, lambda node: moved.get(node, node))
    return Product.of(replace(product.layer, value=value)) or product


def with_narrow_weights(product: Product) -> LoopNest:
    """Lets loops over lanes multiply in 16 bits, where the weights have an offset."""
    layer, weight = product.layer, product.weight
    if weight.template != "{0} + {1}" or not weight.operands[1].free.isdisjoint(product.taps):
        return layer
    # In a group, each lane would need its own sum of inputs.
    whole = None if product.groups else _with_offset_apart(product)
    old, new = (weight, shortened(weight)) if whole is None else (product.total, whole)
    return replace(layer, value=rewrite(layer.value, lambda node: new if node is old else node))


def _with_offset_apart(product: Product) -> Expr | None:
    """The total, with the weights' offset times the sum of the inputs added afterward."""
    x, taps, (stored, offset) = product.input, product.taps, product.weight.operands
    of_inputs, of_products = _summed(x, taps), _summed(integers.multiply(32, x, stored), taps)
    if of_inputs is None or of_products is None:
        return None
    codes = uncast(stored)
    if span(x) == (0, 255) and isinstance(codes, Load) and can_be_reordered(codes):
        # Two products of a byte and `128 - x`, which is never -128, still add up in 16 bits.
        loops = [loop for loop in product.channels if loop in codes.free]
        sums = values_of(codes, [*loops, *taps]).reshape(size_of(loops), -1).sum(1, np.int64)
        at_middle = table(sums * 128, flatten(loops, [loop.extent for loop in loops]))
        below = integers.multiply(32, integers.subtract(32, literal(128), x), stored)
        if (of_below := _summed(below, taps)) is not None:
            of_products = integers.subtract(32, at_middle, of_below)
    whole = integers.add(32, of_products, integers.multiply(32, of_inputs, offset))
    whole = integers.add(32, whole, product.total.starts[0])
    return integers.cast(whole, INT32, span(product.total))


def _summed(term: Expr, taps: tuple[Counter, ...]) -> Expr | None:
    """Gives None unless the sum has a bit to spare in 32."""
    bounds = min(term.low, 0) * size_of(taps), max(term.high, 0) * size_of(taps)
    if not integers.lies_within(bounds, integers.bounds_of(31)):
        return None
    running = Variable("", (), INT32, *bounds)
    operands = literal(0), integers.add(32, running, term)
    return shared(Reduction("", operands, INT32, *bounds, taps, (running,)))
