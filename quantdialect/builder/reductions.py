"""Sums, maxima and their places, means, norms and softmax along axes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import cf
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, i8, i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.emitter import Body, Emitter, Indexed, Size, whole
from quantdialect.builder.movement import reshape, slice_of, sliced, static_size
from quantdialect.builder.scalars import Operand, is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.support.elements import bit_width


def promoted(element: Attribute) -> Attribute:
    """The type that sums and counts are kept in: f32 for the floats that are narrower."""
    return f32 if is_float_type(element) and bit_width(element) < 32 else element


class Accumulator(NamedTuple):
    """How the elements that meet in one result are combined."""

    element: Attribute
    start: int | float
    body: Body
    """Takes an emitter, one scalar of each input and the running result, and gives the next."""

    @staticmethod
    def sum(element: Attribute, is_signed: bool = True) -> "Accumulator":
        """Adds in `promoted(element)`, to which it first converts each input."""
        wide = promoted(element)

        def body(emit: Emitter, x: SSAValue, total: SSAValue) -> SSAValue:
            return emit.add(total, emit.convert(x, wide, is_signed))

        return Accumulator(wide, 0, body)

    @staticmethod
    def products(
        element: Attribute, lhs_is_signed: bool = True, rhs_is_signed: bool = True
    ) -> "Accumulator":
        """Multiplies and adds in `promoted(element)`, to which it first converts both inputs."""
        wide = promoted(element)

        def body(emit: Emitter, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
            x, y = emit.convert(x, wide, lhs_is_signed), emit.convert(y, wide, rhs_is_signed)
            return emit.add(total, emit.mul(x, y))

        return Accumulator(wide, 0, body)

    @staticmethod
    def maximum(element: Attribute, is_signed: bool = True) -> "Accumulator":
        lowest, _ = value_range(element, is_signed)

        def body(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
            return emit.max(best, x, is_signed)

        return Accumulator(element, lowest, body)

    @staticmethod
    def minimum(element: Attribute, is_signed: bool = True) -> "Accumulator":
        _, highest = value_range(element, is_signed)

        def body(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
            return emit.min(best, x, is_signed)

        return Accumulator(element, highest, body)


def value_range(element: Attribute, is_signed: bool = True) -> tuple[int | float, int | float]:
    if is_float_type(element):
        return -math.inf, math.inf
    count = 1 << bit_width(element)
    return (-count // 2, count // 2 - 1) if is_signed else (0, count - 1)


def reduce(
    emit: Emitter, value: SSAValue, axes: Sequence[int], accumulator: Accumulator
) -> Indexed:
    """The result without `axes`, indexed by the axes of `value` that are left."""
    rank = len(shape_of(value.type))
    kept = [axis for axis in range(rank) if axis not in axes]
    sizes = [emit.size(value, axis) for axis in kept]
    output = Indexed(emit.filled(sizes, accumulator.start, accumulator.element), kept)
    return Indexed(emit.loop([whole(value)], output, accumulator.body, rank), kept)


def holds_of_all(
    emit: Emitter, value: SSAValue, holds: Callable[[Emitter, SSAValue], SSAValue]
) -> SSAValue:
    """An i8 tensor of rank 0: 1 if `holds` of each element, or else 0."""

    def body(emit: Emitter, x: SSAValue, so_far: SSAValue) -> SSAValue:
        return emit.min(so_far, emit.convert(holds(emit, x), i8, is_signed=False))

    return reduce(emit, value, range(len(shape_of(value.type))), Accumulator(i8, 1, body)).value


def assert_of_all(
    emit: Emitter, value: SSAValue, holds: Callable[[Emitter, SSAValue], SSAValue], complaint: str
) -> None:
    """Stops a call unless `holds` of each element."""
    verdict = emit.scalar(holds_of_all(emit, value, holds))
    emit.insert(cf.AssertOp(emit.compare("ne", verdict, 0), complaint))


def cumulative_sum(
    emit: Emitter,
    value: SSAValue,
    axis: int,
    is_exclusive: bool,
    is_reversed: bool,
    max_length: int = DYNAMIC,
) -> SSAValue:
    """
    Sums in log2(n) steps, each of which adds the tensor to itself at twice the distance. An axis of
    dynamic size needs a `max_length`, which the caller checks.
    """
    element, sizes = element_of(value.type), emit.sizes(value)
    size = sizes[axis]
    length = size if isinstance(size, int) else static_size(max_length)

    def along(number: Size) -> list[Size]:
        return [number if other == axis else 0 for other in range(len(sizes))]

    def shifted(value: SSAValue, distance: int) -> SSAValue:
        if isinstance(size, int):
            gap = min(distance, size)
            kept = range(gap, size) if is_reversed else range(size - gap)
            part = sliced(emit, value, {axis: kept})
        else:
            gap = emit.min(size, distance)
            lengths = [*sizes[:axis], emit.sub(size, gap), *sizes[axis + 1 :]]
            part = slice_of(emit, value, along(gap if is_reversed else 0), lengths)
        before, after = (0, gap) if is_reversed else (gap, 0)
        return emit.pad(part, along(before), along(after), 0)

    total = converted(emit, value, promoted(element))
    if is_exclusive:
        total = shifted(total, 1)
    for step in range(max(length - 1, 0).bit_length()):
        total = broadcasting(emit, Emitter.add, total, shifted(total, 1 << step))
    return converted(emit, total, element)


def with_unit_axes(emit: Emitter, reduced: SSAValue, axes: Sequence[int]) -> SSAValue:
    """Gives `reduced` an axis of size 1 at each of the result's `axes`."""
    sizes = emit.sizes(reduced)
    if not sizes:
        return reshape(emit, reduced, [1] * len(axes))
    groups = [[size] for size in sizes]
    for done, axis in enumerate(sorted(axes)):
        if (axes_before := axis - done) == 0:
            groups[0].insert(0, 1)
        else:
            groups[axes_before - 1].append(1)
    return emit.expand(reduced, groups)


def mean(emit: Emitter, value: SSAValue, axes: Sequence[int], keeps_axes: bool) -> SSAValue:
    """Averages floats: a sum, and then a division by the count."""
    element, sizes = element_of(value.type), emit.sizes(value)
    wide = promoted(element)
    count: Operand = emit.size_product([sizes[axis] for axis in axes])
    if isinstance(count, SSAValue):
        count = emit.convert(emit.convert(count, i64), wide)
    total = reduce(emit, value, axes, Accumulator.sum(element))

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        return emit.convert(emit.div(x, count), element)

    if not keeps_axes:
        return emit.elementwise(total.value, element, body)
    sizes = [1 if axis in axes else size for axis, size in enumerate(sizes)]
    return emit.map(sizes, element, body, total)


def place_of(
    emit: Emitter,
    value: SSAValue,
    axis: int,
    best: Indexed,
    is_best: Body,
    index: Attribute,
    is_last: bool = False,
) -> SSAValue:
    """
    Finds the first or last place along an axis where `is_best(element, best)` holds. Where none
    does, it gives the highest or lowest `index`.
    """
    choice = (Accumulator.maximum if is_last else Accumulator.minimum)(index)

    def candidate(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
        holds, place = is_best(emit, x, best), emit.convert(emit.loop_index(axis), index)
        return emit.select(holds, place, emit.constant(choice.start, index))

    return reduce(emit, emit.elementwise(value, index, candidate, best), [axis], choice).value


def l2_normalize(emit: Emitter, value: SSAValue, axis: int, least: float) -> SSAValue:
    """Divides floats by their Euclidean norm along an axis, or by `least` if that is more."""
    element = element_of(value.type)

    def add_square(emit: Emitter, x: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.mul(x, x))

    def norm(emit: Emitter, total: SSAValue) -> SSAValue:
        return emit.max(emit.apply(math_ops.SqrtOp, total), least)

    total = reduce(emit, value, [axis], Accumulator(element, 0, add_square))
    norms = Indexed(emit.elementwise(total.value, element, norm), total.indices)
    return emit.elementwise(value, element, Emitter.div, norms)


def softmax(emit: Emitter, value: SSAValue, axes: Sequence[int], is_log: bool = False) -> SSAValue:
    element = element_of(value.type)
    wide = promoted(element)

    def power(emit: Emitter, x: SSAValue, largest: SSAValue) -> SSAValue:
        return emit.apply(math_ops.ExpOp, _shifted(emit, x, largest))

    def share(emit: Emitter, power: SSAValue, total: SSAValue) -> SSAValue:
        return emit.convert(emit.div(power, total), element)

    largest = reduce(emit, value, axes, Accumulator.maximum(element))
    powers = emit.elementwise(value, wide, power, largest)
    if not is_log:
        total = reduce(emit, powers, axes, Accumulator.sum(wide))
        return emit.elementwise(powers, element, share, total)

    # The largest power is 1. Summed apart from the others, it does not round them away.
    def add_whole(emit: Emitter, power: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.apply(math_ops.FloorOp, power))

    def add_fraction(emit: Emitter, power: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.sub(power, emit.apply(math_ops.FloorOp, power)))

    def log_share(
        emit: Emitter, x: SSAValue, top: SSAValue, ones: SSAValue, rest: SSAValue
    ) -> SSAValue:
        logarithm = emit.apply(math_ops.Log1pOp, emit.add(ones, rest))
        return emit.convert(emit.sub(_shifted(emit, x, top), logarithm), element)

    other_ones = reduce(emit, powers, axes, Accumulator(wide, -1, add_whole))
    fractions = reduce(emit, powers, axes, Accumulator(wide, 0, add_fraction))
    return emit.elementwise(value, element, log_share, largest, other_ones, fractions)


def _shifted(emit: Emitter, x: SSAValue, largest: SSAValue) -> SSAValue:
    wide = promoted(x.type)
    return emit.sub(emit.convert(x, wide), emit.convert(largest, wide))
