"""Cutting a layer in two, so that a sum of products in it can have a tile."""

from dataclasses import replace

from quantdialect.backends.c.expressions import (
    Counter,
    Expr,
    Reduction,
    nodes,
    nodes_of,
    rewrite,
)
from quantdialect.backends.c.indices import flatten
from quantdialect.backends.c.integers import cast, span
from quantdialect.backends.c.memory import Buffer, load, smallest_type
from quantdialect.backends.c.steps import LoopNest
from quantdialect.backends.c.tiles.products import Product, factors_of, is_pool_of, size_of


def separated(layer: LoopNest) -> tuple[LoopNest, LoopNest] | None:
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
