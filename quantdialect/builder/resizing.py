"""Resizing, given where each element of the result lies in the input."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, LoopOperand, Table, whole
from quantdialect.builder.movement import static_size, take
from quantdialect.builder.reductions import promoted
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of


class Tap(NamedTuple):
    """An index into the input and its weight, for each place along an axis of the result."""

    indices: Array
    weights: Array


def resize_nearest(emit: Emitter, value: SSAValue, places: Mapping[int, Array]) -> SSAValue:
    """Picks the elements at whole `places` along each axis. One outside reads the edge."""
    return take(emit, value, within_edges(value, places))


def resize_linear(emit: Emitter, value: SSAValue, places: Mapping[int, Array]) -> SSAValue:
    """Resizes floats by the weighted sum of the corners around each place."""
    taps = {
        axis: [Tap(np.floor(at), 1 - at % 1), Tap(np.ceil(at), at % 1)]
        for axis, at in within_edges(value, places).items()
    }
    return resample(emit, value, taps)


def resample(emit: Emitter, value: SSAValue, taps: Mapping[int, Sequence[Tap]]) -> SSAValue:
    """Sums floats, with one term for each choice of a tap along every axis."""
    if not taps:
        return value
    element, rank = element_of(value.type), len(shape_of(value.type))
    wide = promoted(element)
    gathered: list[SSAValue] = []
    operands: list[LoopOperand] = []
    for choice in product(*taps.values()):
        chosen = dict(zip(taps, choice, strict=True))
        gathered.append(resize_nearest(emit, value, {a: tap.indices for a, tap in chosen.items()}))
        operands.append(whole(gathered[-1]))
        for axis, tap in chosen.items():
            along_axis = [-1 if other == axis else 1 for other in range(rank)]
            operands.append(Table(tap.weights.astype(dtype_of(wide)).reshape(along_axis), wide))

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        step = 1 + len(taps)
        terms = [
            reduce(emit.mul, scalars[first + 1 : first + step], emit.convert(scalars[first], wide))
            for first in range(0, len(scalars), step)
        ]
        return emit.convert(reduce(emit.add, terms), element)

    return emit.map(emit.sizes(gathered[0]), element, body, *operands)


def within_edges(value: SSAValue, places: Mapping[int, Array]) -> dict[int, Array]:
    """Moves the places that lie outside `value` to its edge."""
    shape = shape_of(value.type)
    return {axis: np.clip(at, 0, static_size(shape[axis]) - 1) for axis, at in places.items()}
