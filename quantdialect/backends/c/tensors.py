"""A tensor as an expression of its indices. Views of it cost nothing until it is stored."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute

from quantdialect.backends.c import integers
from quantdialect.backends.c.expressions import (
    INT32,
    TRUTH,
    Counter,
    Expr,
    counter,
    formula,
    literal,
    substitute,
)
from quantdialect.backends.c.indices import (
    flatten,
    index_of,
    linear,
    quotient,
    remainder,
    unflatten,
)
from quantdialect.backends.c.integers import bounds_of, lies_within
from quantdialect.backends.c.memory import Buffer, ConstantBuffer, Load, Memory, guarded, load
from quantdialect.backends.c.scalars import held_as
from quantdialect.builder.shapes import Shape, format_shape
from quantdialect.support.arrays import Array
from quantdialect.support.elements import bit_width, without_repeats

MAX_ELEMENTS = 2**30
"""Addresses are 32-bit integers, with room for those that lie in the padding."""

_FEWEST_PACKED = 32


@dataclass(frozen=True)
class LazyTensor:
    """A scalar has no axes."""

    axes: tuple[Counter, ...]
    element: Attribute
    value: Expr
    layers: tuple[str, ...] = ()
    """The names of the layers that are computed in `value`."""

    @staticmethod
    def of(
        shape: Sequence[int], element: Attribute, value_at: Callable[[Sequence[Expr]], Expr]
    ) -> "LazyTensor":
        if min(shape, default=0) < 0 or math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(
                f"it has a tensor of shape {format_shape(shape)}, "
                f"and C takes 0 to {MAX_ELEMENTS:,} elements"
            )
        axes = tuple(map(counter, shape))
        value = zero(element) if 0 in shape else value_at([index_of(axis) for axis in axes])
        return LazyTensor(axes, element, value)

    @property
    def shape(self) -> Shape:
        return tuple(axis.extent for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, indices: Sequence[Expr]) -> Expr:
        return substitute(self.value, dict(zip(self.axes, indices, strict=True)))

    def at_nearest(self, indices: Sequence[Expr]) -> Expr:
        """Reads at indices that come from data, and stays inside even where a check fails."""
        ends = zip(indices, self.shape, strict=True)
        return self.at([integers.clamped(index, 0, max(size - 1, 0)) for index, size in ends])

    def view(
        self, shape: Sequence[int], place: Callable[[Sequence[Expr]], Sequence[Expr]]
    ) -> "LazyTensor":
        viewed = LazyTensor.of(shape, self.element, lambda indices: self.at(place(indices)))
        return replace(viewed, layers=self.layers)

    def reshaped(self, shape: Sequence[int]) -> "LazyTensor":
        if math.prod(shape) != self.size:
            raise ValueError(f"{format_shape(self.shape)} cannot become {format_shape(shape)}")
        return self.view(shape, lambda indices: unflatten(flatten(indices, shape), self.shape))

    @property
    def buffer(self) -> Buffer | None:
        """The buffer that holds just this tensor, in order."""
        value = self.value
        if not isinstance(value, Load) or not isinstance(value.memory, Buffer):
            return None
        is_whole = value.operands == (flatten(self.axes, self.shape),)
        is_alike = (value.memory.size, value.dtype) == (self.size, held_as(self.element)[0])
        return value.memory if is_whole and is_alike else None


class SliceBounds(NamedTuple):
    """The places of a slice's elements in a larger tensor."""

    starts: Sequence[Expr]
    steps: Sequence[int]

    def __call__(self, indices: Sequence[Expr]) -> list[Expr]:
        parts = zip(self.starts, self.steps, indices, strict=True)
        return [linear([(start, 1), (index, step)]) for start, step, index in parts]


def zero(element: Attribute) -> Expr:
    return literal(0, held_as(element)[0])


def new_buffer(shape: Sequence[int], element: Attribute) -> Buffer:
    dtype, bounds = held_as(element)
    return Buffer(dtype, math.prod(shape), bounds)


def in_memory(memory: Memory, shape: Sequence[int], element: Attribute) -> LazyTensor:
    return LazyTensor.of(shape, element, lambda indices: load(memory, flatten(indices, shape)))


def splat(shape: Sequence[int], element: Attribute, value: Expr) -> LazyTensor:
    return LazyTensor.of(shape, element, lambda _: value)


def constant(values: Array, element: Attribute) -> LazyTensor:
    dtype = held_as(element)[0]
    held, shape = values.view(dtype), values.shape
    patterns = without_repeats(held).view(f"u{dtype.itemsize}")
    if not values.size:
        return splat(shape, element, zero(element))
    if patterns.min() == patterns.max():
        return splat(shape, element, literal(held.flat[0].item(), dtype))
    if not 1 < bit_width(element) <= 4 or values.size < _FEWEST_PACKED:
        return _as_bytes(held, element) or in_memory(ConstantBuffer.of(held), shape, element)
    # Two to a byte, as distances from the least.
    least, nibbles = int(held.min()), np.zeros(values.size + values.size % 2, np.uint8)
    nibbles[: values.size] = held.ravel() - least
    pairs = ConstantBuffer.of(nibbles[::2] | nibbles[1::2] << 4)

    def unpacked(indices: Sequence[Expr]) -> Expr:
        position = flatten(indices, shape)
        operands = [load(pairs, quotient(position, 2)), remainder(position, 2), literal(least)]
        template = "(({0} >> (({1} & 1) * 4)) & 15) + {2}"
        return formula(template, operands, INT32, (least, int(held.max())))

    return LazyTensor.of(shape, element, unpacked)


def _as_bytes(values: Array, element: Attribute) -> LazyTensor | None:
    """
    Stores wider integers as bytes and an offset, for all or along one axis, if they lie that close.
    Weights do that had a zero point.
    """
    if values.dtype.kind != "i" or values.dtype.itemsize != 2 or values.size < _FEWEST_PACKED:
        return None
    if lies_within((int(values.min()), int(values.max())), bounds_of(8)):
        return None
    every = range(values.ndim)
    for kept in (None, *(axis for axis in every if values.shape[axis] * 8 <= values.size)):
        axes = tuple(axis for axis in every if axis != kept)
        middle = values.min(axes, keepdims=True).astype(np.int32) + 128
        if (values.max(axes, keepdims=True) - middle).max() < 128:
            break
    else:
        return None
    near = ConstantBuffer.of(np.subtract(values, middle, dtype=np.int8, casting="unsafe"))
    offsets, bounds = ConstantBuffer.of(middle), (int(values.min()), int(values.max()))

    def widened(indices: Sequence[Expr]) -> Expr:
        offset = load(offsets, literal(0) if kept is None else indices[kept])
        operands = [load(near, flatten(indices, values.shape)), offset]
        return formula("{0} + {1}", operands, INT32, bounds)

    return LazyTensor.of(values.shape, element, widened)


def surrounded(
    inner: LazyTensor, window: SliceBounds, shape: Sequence[int], padding: Expr
) -> LazyTensor:
    """Puts `inner` in a window of a tensor that is otherwise all padding."""

    def value_at(indices: Sequence[Expr]) -> Expr:
        places: list[Expr] = []
        conditions: list[Expr] = []
        for index, start, step, size in zip(indices, *window, inner.shape, strict=True):
            distance = linear([(index, 1), (start, -1)])
            places.append(quotient(distance, step))
            conditions += [
                integers.compare(">=", distance, literal(0)),
                integers.compare("<", distance, literal(size * step)),
                integers.compare("==", remainder(distance, step), literal(0)),
            ]
        is_inside = reduce(integers.both, conditions, literal(inner.size > 0, TRUTH))
        return guarded(is_inside, inner.at(places), padding) if is_inside.high else padding

    return LazyTensor.of(shape, inner.element, value_at)
