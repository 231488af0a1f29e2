"""Sums of products over any axes, as in `einsum`."""

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr

from quantdialect.builder.broadcasting import broadcast_sizes
from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.reductions import Accumulator


def contraction(
    emit: Emitter,
    factors: Sequence[SSAValue],
    loops: Sequence[Sequence[int]],
    rank: int,
    accumulator: Accumulator,
) -> SSAValue:
    """
    Emits one loop nest. `loops` numbers the loop of each axis of each factor: the first `rank` are
    the result's axes, and the others are summed, in their order. An axis of size 1 is broadcast.
    """
    axes = [
        list(zip(numbers, emit.sizes(factor), strict=True))
        for factor, numbers in zip(factors, loops, strict=True)
    ]
    sizes: dict[int, Size] = {}
    for loop, size in (pair for pairs in axes for pair in pairs):
        (sizes[loop],), _ = broadcast_sizes([sizes.get(loop, 1)], [size])
    first = AffineConstantExpr(0)
    inputs = [
        Indexed(factor, [first if size == 1 != sizes[loop] else loop for loop, size in pairs])
        for factor, pairs in zip(factors, axes, strict=True)
    ]
    shape = [sizes[loop] for loop in range(rank)]
    output = emit.filled(shape, accumulator.start, accumulator.element)
    return emit.loop(inputs, whole(output), accumulator.body, len(sizes))
