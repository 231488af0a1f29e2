"""Kernels that work on whole vectors in one way, and on the elements left over in another."""

import math
from functools import reduce

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import DYNAMIC, Shape


def count_left_over(shape: Shape, lanes: int) -> int:
    """Counts the elements after a tensor's last whole vector. Raises ValueError if that varies."""
    count = math.prod(size for size in shape if size != DYNAMIC) % lanes
    if count and DYNAMIC in shape:
        raise ValueError(
            f"its kernel rounds the last size % {lanes} elements in another way, "
            "so it needs a static shape"
        )
    return count


def is_left_over(emit: Emitter, shape: Shape, lanes: int) -> SSAValue:
    """Emits whether the element of a loop over `shape` is one of those."""
    count = count_left_over(shape, lanes)
    if count in (0, math.prod(shape)):
        return emit.constant(int(count > 0), i1)
    offsets = [
        emit.mul(emit.loop_index(axis), math.prod(shape[axis + 1 :]))
        for axis, size in enumerate(shape)
        if size > 1
    ]
    return emit.compare("uge", reduce(emit.add, offsets), math.prod(shape) - count)
