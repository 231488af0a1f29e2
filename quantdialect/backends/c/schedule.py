"""
Loop transformations. None changes the order in which a reduction takes its terms.

A layer that reduces keeps a block of running results side by side, its lanes, and the innermost
loop runs over those. C compilers vectorize that loop, and without vectors it still shares loads.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from numpy.lib.stride_tricks import as_strided

from quantdialect.backends.c.expressions import (
    INT32,
    Counter,
    Expr,
    Reduction,
    counter,
    formula,
    literal,
    nodes,
    nodes_of,
    rewrite,
    shared,
    substitute,
)
from quantdialect.backends.c.indices import (
    LinearExpr,
    Quotient,
    flatten,
    index_of,
    linear,
    terms_of,
)
from quantdialect.backends.c.integers import add, bounds_of, lies_within, span
from quantdialect.backends.c.memory import ConstantBuffer, Load, load
from quantdialect.backends.c.steps import LoopNest

SHORT_SUM = "short_sum"
"""A C type of 16 bits where there are vectors, and otherwise of 32."""

_MAX_LANES = 64
_MIN_LANES = 4
_MAX_LANE_BYTES = 512
"""Of stack, for all the running results of a layer."""

_MAX_UNROLLED = 4
_MAX_UNROLLED_NODES = 40


def scheduled(layer: LoopNest) -> tuple[LoopNest, Counter | None]:
    """An equivalent layer, and its last loop if that runs over lanes."""
    layer, lane = in_lanes(simplified(layer))
    return unrolled(layer, lane), lane


def simplified(layer: LoopNest) -> LoopNest:
    """Has as few loops and divisions as it can."""
    layer = replace(layer, loops=tuple(loop for loop in layer.loops if loop.extent > 1))
    while division := next(_divided_loops(layer), None):
        layer = split(layer, *division)[0]
    while pair := next(_contiguous_loops(layer), None):
        layer = _merged(layer, *pair)
    return layer


def in_lanes(layer: LoopNest) -> tuple[LoopNest, Counter | None]:
    """Puts the loop over lanes last, if there is one, and the constants in the order of reading."""
    lane = _best_lane(layer)
    if lane is not None:
        if (count := _lane_count(layer, lane)) < lane.extent:
            layer, lane = split(layer, lane, count)
        layer = replace(layer, loops=(*(loop for loop in layer.loops if loop is not lane), lane))
    return with_constants_in_order(layer, lane), lane


def unrolled(layer: LoopNest, lane: Counter | None) -> LoopNest:
    if lane is None:
        return layer
    return replace(layer, value=rewrite(layer.value, partial(_unrolled, lane)))


def _nests(layer: LoopNest) -> list[Sequence[Counter]]:
    """Lists the layer's runs of loops, outer ones first."""
    reductions = reversed(nodes_of(Reduction, layer.value))
    return [layer.loops, *(reduction.loops for reduction in reductions)]


def _with_loops(
    layer: LoopNest, loops: Mapping[Counter, Sequence[Counter]], values: Mapping[Counter, Expr]
) -> LoopNest:
    def new_loops(old: Sequence[Counter]) -> tuple[Counter, ...]:
        return tuple(new for loop in old for new in loops.get(loop, [loop]))

    def change(node: Expr) -> Expr:
        if isinstance(node, Reduction):
            return shared(replace(node, loops=new_loops(node.loops)))
        return values.get(node, node) if isinstance(node, Counter) else node

    address, value = rewrite(layer.address, change), rewrite(layer.value, change)
    return replace(layer, loops=new_loops(layer.loops), address=address, value=value)


def split(layer: LoopNest, loop: Counter, extent: int) -> tuple[LoopNest, Counter]:
    outer, inner = counter(loop.extent // extent), counter(extent)
    value = linear([(outer, extent), (inner, 1)])
    return _with_loops(layer, {loop: [outer, inner]}, {loop: value}), inner


def _merged(layer: LoopNest, outer: Counter, inner: Counter) -> LoopNest:
    whole = counter(outer.extent * inner.extent)
    values = {outer: literal(0), inner: index_of(whole)}
    return _with_loops(layer, {outer: [], inner: [whole]}, values)


def _divided_loops(layer: LoopNest) -> Iterator[tuple[Counter, int]]:
    """Loops that can be split so that an index needs no division."""
    for quotient in nodes_of(Quotient, layer.value, layer.address):
        for part, factor in terms_of(quotient.operands[0])[0].items():
            if isinstance(part, Counter):
                extent = math.gcd(
                    quotient.divisor // math.gcd(quotient.divisor, factor), part.extent
                )
                if 1 < extent < part.extent:
                    yield part, extent


def _contiguous_loops(layer: LoopNest) -> Iterator[tuple[Counter, Counter]]:
    indices = [terms_of(index)[0] for index in nodes_of(LinearExpr, layer.value, layer.address)]
    for nest in _nests(layer):
        for outer, inner in pairwise(nest):
            if all(each.get(outer, 0) == each.get(inner, 0) * inner.extent for each in indices):
                yield outer, inner


def _lane_count(layer: LoopNest, loop: Counter) -> int:
    """A divisor of the loop's extent, which fills whole vectors if one can."""
    running = [each for part in nodes_of(Reduction, layer.value) for each in part.running]
    most = min(_MAX_LANES, _MAX_LANE_BYTES // sum(each.dtype.itemsize for each in running))
    counts = [count for count in range(1, most + 1) if loop.extent % count == 0]
    return max(counts, key=lambda count: (count % 16 == 0, count % 8 == 0, count), default=1)


def _best_lane(layer: LoopNest) -> Counter | None:
    """A loop along which every load in a reduction is fixed or contiguous."""
    reductions = nodes_of(Reduction, layer.value)
    if not reductions:
        return None
    loads = nodes_of(Load, *(step for reduction in reductions for step in reduction.steps))

    def is_contiguous(node: Load, loop: Counter) -> bool:
        if loop not in node.free or can_be_reordered(node):
            return True
        factors = terms_of(node.address)[0]
        others = [*node.operands[1:], *(part for part in factors if part is not loop)]
        return factors.get(loop) == 1 and not any(loop in other.free for other in others)

    def merit(loop: Counter) -> tuple[int, bool]:
        return min(_lane_count(layer, loop), 16), terms_of(layer.address)[0].get(loop) == 1

    candidates = [
        loop
        for loop in layer.loops
        if _lane_count(layer, loop) >= _MIN_LANES and all(is_contiguous(x, loop) for x in loads)
    ]
    return max(candidates, key=merit, default=None)


def can_be_reordered(node: Load) -> bool:
    parts = terms_of(node.address)[0]
    return (
        isinstance(node.memory, ConstantBuffer)
        and node.condition is None
        and all(isinstance(part, Counter) for part in parts)
        and math.prod(part.high + 1 for part in parts) <= node.memory.size
        and 0 <= node.address.low <= node.address.high < node.memory.size
    )


def with_constants_in_order(layer: LoopNest, lane: Counter | None) -> LoopNest:
    """Lays out each constant in the order in which the loops read it."""
    order = [loop for nest in _nests(layer) for loop in nest if loop is not lane]
    order = list(dict.fromkeys(order if lane is None else [*order, lane]))

    def change(node: Expr) -> Expr:
        if not isinstance(node, Load) or not isinstance(node.memory, ConstantBuffer):
            return node
        if not can_be_reordered(node):
            return node
        factors, offset = terms_of(node.address)
        loops, values = [loop for loop in order if loop in factors], node.memory.values
        shape = [loop.extent for loop in loops]
        laid = as_strided(
            values[offset:], shape, [factors[loop] * values.itemsize for loop in loops]
        )
        memory = replace(node.memory, size=laid.size, values=laid.ravel())
        return load(memory, flatten(loops, shape))

    return replace(layer, value=rewrite(layer.value, change))


def added_term(step: Expr, running: Expr) -> Expr | None:
    """The `x` of a step that is `running + x`, in 32-bit integers that do not wrap."""
    if step.template != "{0} + {1}" or step.dtype != INT32 or step.operands[0] is not running:
        return None
    return None if running in step.operands[1].free else step.operands[1]


def _sum(terms: Sequence[Expr]) -> Expr:
    """Pairs are added in 16 bits where they fit, which doubles what a vector holds."""
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return shortened(add(32, _sum(terms[:half]), _sum(terms[half:])))


def shortened(total: Expr) -> Expr:
    """Tells a compiler with vectors that a sum has 16 bits, if that is so."""
    if not lies_within(span(total), bounds_of(16)):
        return total
    return formula(f"({SHORT_SUM}){{0}}", [total], INT32, span(total))


def _unrolled(lane: Counter, node: Expr) -> Expr:
    """Takes several steps at once, so that a running result is loaded and stored less often."""
    if not isinstance(node, Reduction) or len(node.operands) != 2:
        return node
    running, (start, step) = node.running[0], node.operands
    *others, loop = node.loops
    guards = [x.condition for x in nodes_of(Load, step) if x.condition and lane in x.free]
    is_guarded = any(loop in guard.free for guard in guards)
    if is_guarded or nodes_of(Reduction, step) or len(nodes([step])) > _MAX_UNROLLED_NODES:
        return node
    count = max(count for count in range(1, _MAX_UNROLLED + 1) if loop.extent % count == 0)
    outer, result = counter(loop.extent // count), running
    places = [linear([(outer, count)], offset) for offset in range(count)]
    if (term := added_term(step, running)) is None:
        for place in places:
            result = substitute(step, {loop: place, running: result})
    else:
        total = _sum([substitute(term, {loop: place}) for place in places])
        result = add(running.dtype.itemsize * 8, running, total)
    loops = (*others, outer) if outer.extent > 1 else tuple(others)
    return shared(replace(node, operands=(start, result), loops=loops))
