"""Elementwise work with a parameter for each block of a tensor."""

from collections.abc import Callable, Mapping

from xdsl.dialects.builtin import i8
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.support.arrays import Array

Split = Mapping[int, tuple[int, int]]
"""For each axis that is cut into blocks: how many, of what size."""


def in_blocks(
    emit: Emitter, value: SSAValue, split: Split, convert: Callable[[SSAValue, list[int]], SSAValue]
) -> SSAValue:
    """
    Gives `convert` a view in which each axis of blocks is split in two, which compiles to far
    faster code than a floordiv map, and the axis of that view at which each of `value`'s starts.
    """
    rank = len(shape_of(value.type))
    starts = [axis + sum(other < axis for other in split) for axis in range(rank)]
    if not split:
        return convert(value, starts)
    groups: list[list[Size]] = [
        list(split.get(axis, [size])) for axis, size in enumerate(emit.sizes(value))
    ]
    return emit.collapse(convert(emit.expand(value, groups), starts), list(map(len, groups)))


def times_signs(emit: Emitter, view: SSAValue, signs: Array, axes: list[int]) -> SSAValue:
    """Multiplies `view` by a table of -1, 0 and 1 that `axes` index."""

    def body(emit: Emitter, x: SSAValue, sign: SSAValue) -> SSAValue:
        return emit.mul(x, emit.convert(sign, x.type))

    table = Indexed(emit.tensor_constant(signs, i8), axes)
    return emit.elementwise(view, element_of(view.type), body, table)
