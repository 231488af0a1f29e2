"""Resizing, given where each element of the result lies in the input."""

from collections.abc import Mapping
from functools import reduce
from itertools import product

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, LoopOperand, Table, whole
from quantdialect.builder.movement import static_size, take
from quantdialect.builder.reductions import promoted
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.support.elements import Array, dtype_of


def resize_nearest(emit: Emitter, value: SSAValue, places: Mapping[int, Array]) -> SSAValue:
    """`places` has whole numbers for each resized axis. Those outside the input read its edge."""
    return take(emit, value, _clamped(value, places))


def resize_linear(emit: Emitter, value: SSAValue, places: Mapping[int, Array]) -> SSAValue:
    """Of floats: the weighted sum of the corners around each place, in one or more axes."""
    if not places:
        return value
    element, rank = element_of(value.type), len(shape_of(value.type))
    wide = promoted(element)
    places = _clamped(value, places)

    def sides(axis: int) -> list[tuple[Array, Table]]:
        below = np.floor(places[axis])
        along_axis = [-1 if other == axis else 1 for other in range(rank)]
        fraction = (places[axis] - below).astype(dtype_of(wide)).reshape(along_axis)
        return [(below, Table(1 - fraction, wide)), (np.ceil(places[axis]), Table(fraction, wide))]

    corners: list[SSAValue] = []
    operands: list[LoopOperand] = []
    for corner in product(*map(sides, places)):
        indices, weights = zip(*corner, strict=True)
        corners.append(take(emit, value, dict(zip(places, indices, strict=True))))
        operands += [whole(corners[-1]), *weights]

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        step = 1 + len(places)
        terms = [
            reduce(emit.mul, scalars[first + 1 : first + step], emit.convert(scalars[first], wide))
            for first in range(0, len(scalars), step)
        ]
        return emit.convert(reduce(emit.add, terms), element)

    return emit.map(emit.sizes(corners[0]), element, body, *operands)


def _clamped(value: SSAValue, places: Mapping[int, Array]) -> dict[int, Array]:
    shape = shape_of(value.type)
    return {axis: np.clip(at, 0, static_size(shape[axis]) - 1) for axis, at in places.items()}
