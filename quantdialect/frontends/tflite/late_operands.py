"""
Sizes, axes, paddings and bounds that are known only at run time.

A result has the file's shape, and an assertion stops a call whose operands ask for another.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce

import numpy as np
from xdsl.dialects import cf
from xdsl.dialects.builtin import IndexType, i1, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.movement import lookup, reshape, slice_of
from quantdialect.builder.reductions import assert_of_all
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import Shape, shape_of
from quantdialect.frontends.tflite.node import Node
from quantdialect.frontends.tflite.reader import MAX_AXIS, check_shape

_MAX_NUMBERS = 2**10


def numbers_of(node: Node, number: int, role: str, count: int | None = None) -> list[SSAValue]:
    """An operand's elements, as i64."""
    given = int(np.prod(node.shape(number)))
    if node.tensor(number).type not in ("INT32", "INT64") or given > _MAX_NUMBERS:
        raise ValueError(f"its {role} must be at most {_MAX_NUMBERS} integers")
    if count not in (None, given):
        raise ValueError(f"its {role} must have {count} numbers, not {given}")
    emit, codes = node.emit, node.codes(number)
    places = np.ndindex(*node.shape(number))
    return [emit.convert(emit.scalar(codes, *map(emit.index, place)), i64) for place in places]


def _require(node: Node, role: str, conditions: Iterable[SSAValue]) -> None:
    emit, shapes = node.emit, [list(tensor.shape) for tensor in node.operator.outputs]
    holds = reduce(emit.bit_and, conditions, emit.constant(1, i1))
    complaint = (
        f"{node.layer} has the shape {shapes[0]} in the file, and its run-time {role} would not "
        "give that; convert the model with constants in their place"
    )
    emit.insert(cf.AssertOp(holds, complaint))


def require_each(
    node: Node, value: SSAValue, holds: Callable[[Emitter, SSAValue], SSAValue], complaint: str
) -> None:
    """Stops a call unless `holds` of each element of a tensor."""
    assert_of_all(node.emit, value, holds, f"in {node.layer}, {complaint}")


def _any(emit: Emitter, conditions: Iterable[SSAValue]) -> SSAValue:
    return reduce(emit.bit_or, conditions, emit.constant(0, i1))


def _is_among(emit: Emitter, x: SSAValue, choices: Iterable[int]) -> SSAValue:
    return _any(emit, [emit.compare("eq", x, choice) for choice in choices])


def _is_within(emit: Emitter, x: SSAValue, low: int, high: int) -> SSAValue:
    return emit.bit_and(emit.compare("sge", x, low), emit.compare("sle", x, high))


def _from_end(emit: Emitter, x: SSAValue, length: int) -> SSAValue:
    return emit.select(emit.compare("slt", x, 0), emit.add(x, length), x)


def require_sizes(
    node: Node, number: int, role: str, sizes: Sequence[int], has_wildcard: bool = False
) -> None:
    """Checks sizes at run time. With `has_wildcard`, one of them may be given as -1."""
    emit, given = node.emit, numbers_of(node, number, role, len(sizes))
    conditions: list[SSAValue] = []
    is_spent = emit.constant(not has_wildcard, i1)
    for asked, size in zip(given, sizes, strict=True):
        is_wildcard = emit.select(is_spent, 0, emit.compare("eq", asked, -1))
        conditions.append(emit.bit_or(emit.compare("eq", asked, size), is_wildcard))
        is_spent = emit.bit_or(is_spent, is_wildcard)
    _require(node, role, conditions)


def _require_axis(node: Node, number: int, rank: int, choices: Collection[int]) -> None:
    (axis,) = numbers_of(node, number, "axis", 1)
    _require(node, "axis", [_is_among(node.emit, _from_end(node.emit, axis, rank), choices)])


def late_expand_dims(node: Node) -> SSAValue:
    node.borrow_kernel("run-time axis in")
    before, after = list(node.shape(0)), node.declared_shape(0)
    axes = [n for n in range(len(before) + 1) if [*before[:n], 1, *before[n:]] == after]
    if not axes:
        raise ValueError(f"no new axis turns the shape {before} into {after}")
    _require_axis(node, 1, len(after), axes)
    return reshape(node.emit, node.codes(0), after)


def clamped_starts(
    emit: Emitter, starts: Sequence[SSAValue], sizes: Sequence[int], shape: Shape
) -> list[Size]:
    """Moves a window of `sizes` as far as it takes to lie inside `shape`."""
    return [
        emit.convert(emit.clamp(start, 0, length - size), IndexType()) if size < length else 0
        for start, size, length in zip(starts, sizes, shape, strict=True)
    ]


def _window(
    emit: Emitter, codes: SSAValue, starts: Sequence[SSAValue], sizes: Sequence[int]
) -> SSAValue:
    """A back end may run ahead of an assertion, so no read depends on one to stay in bounds."""
    return slice_of(emit, codes, clamped_starts(emit, starts, sizes, shape_of(codes.type)), sizes)


def late_slice(node: Node) -> SSAValue:
    emit, shape, sizes = node.emit, node.shape(0), node.declared_shape(0)
    if len(sizes) != len(shape) or np.greater(sizes, shape).any():
        raise ValueError(f"it cannot take a slice of shape {sizes} from shape {list(shape)}")
    begins, asked = (
        numbers_of(node, 1, "begin", len(shape)),
        numbers_of(node, 2, "size", len(shape)),
    )
    conditions: list[SSAValue] = []
    for begin, count, size, length in zip(begins, asked, sizes, shape, strict=True):
        rest = emit.sub(emit.constant(length, i64), begin)
        count = emit.select(emit.compare("eq", count, -1), rest, count)
        conditions += _is_within(emit, begin, 0, length - size), emit.compare("eq", count, size)
    _require(node, "begin and size", conditions)
    return _window(emit, node.codes(0), begins, sizes)


def late_pad(node: Node, filler: Operand) -> SSAValue:
    """A slice of the input with all of its padding on both sides."""
    node.borrow_kernel("run-time padding in")
    emit, shape, sizes = node.emit, node.shape(0), node.declared_shape(0)
    if len(sizes) != len(shape) or np.less(sizes, shape).any():
        raise ValueError(f"it cannot pad shape {list(shape)} to {sizes}")
    totals = [size - length for size, length in zip(sizes, shape, strict=True)]
    check_shape([size + total for size, total in zip(sizes, totals, strict=True)])
    amounts = numbers_of(node, 1, "paddings", 2 * len(shape))
    befores, afters = amounts[::2], amounts[1::2]
    conditions: list[SSAValue] = []
    for before, after, total in zip(befores, afters, totals, strict=True):
        is_whole = emit.compare("eq", emit.add(before, after), total)
        conditions += _is_within(emit, before, 0, total), is_whole
    _require(node, "paddings", conditions)
    return _window(emit, emit.pad(node.codes(0), totals, totals, filler), afters, sizes)


def late_mirror_pad(node: Node, skipped: int) -> SSAValue:
    """`skipped` is 1 if the mirror stands on the last element, or 0 if it stands after it."""
    emit, shape, sizes = node.emit, node.shape(0), node.declared_shape(0)
    if len(sizes) != len(shape) or np.less(sizes, shape).any() or 0 in shape:
        raise ValueError(f"it cannot pad shape {list(shape)} to {sizes}")
    amounts = numbers_of(node, 1, "paddings", 2 * len(shape))
    befores, conditions = amounts[::2], list[SSAValue]()
    for before, after, length, size in zip(befores, amounts[1::2], shape, sizes, strict=True):
        conditions += (_is_within(emit, each, 0, length - skipped) for each in (before, after))
        conditions.append(emit.compare("eq", emit.add(before, after), size - length))
    _require(node, "paddings", conditions)
    starts = [emit.convert(emit.clamp(each, 0, MAX_AXIS), IndexType()) for each in befores]

    def mirrored(emit: Emitter, axis: int) -> SSAValue:
        index = emit.sub(emit.loop_index(axis), starts[axis])
        index = emit.max(index, emit.sub(emit.index(skipped - 1), index))
        index = emit.min(index, emit.sub(emit.index(2 * shape[axis] - 1 - skipped), index))
        return emit.clamp(index, 0, shape[axis] - 1)

    def place(emit: Emitter) -> list[SSAValue]:
        return [mirrored(emit, axis) for axis in range(len(shape))]

    return lookup(emit, node.codes(0), sizes, place)


def late_strided_slice(node: Node) -> SSAValue:
    node.borrow_kernel("run-time bound in")
    node.works_along_first_axis()
    emit, shape, declared = node.emit, node.shape(0), node.declared_shape(0)
    if node.option("EllipsisMask") or node.option("NewAxisMask"):
        raise ValueError("with an ellipsis or a new axis, its bounds must be constants")
    kept = [axis for axis in range(len(shape)) if not node.is_masked("ShrinkAxis", axis)]
    if len(kept) != len(declared) or 0 in shape:
        raise ValueError(f"it cannot take a slice of shape {declared} from shape {list(shape)}")
    sizes = [declared[kept.index(axis)] if axis in kept else 1 for axis in range(len(shape))]
    begins, ends, strides = (
        numbers_of(node, number, role, len(shape))
        for number, role in enumerate(("begin", "end", "strides"), 1)
    )
    # A longer stride picks the same elements, but its multiples could wrap.
    strides = [emit.clamp(stride, -MAX_AXIS, MAX_AXIS) for stride in strides]
    runs = [
        _run_along(node, axis, *operands)
        for axis, operands in enumerate(zip(begins, ends, strides, sizes, strict=True))
    ]
    _require(node, "begin, end and strides", [fits for _, fits in runs])
    starts = [emit.convert(start, IndexType()) for start, _ in runs]
    steps = [emit.convert(stride, IndexType()) for stride in strides]

    def place(emit: Emitter) -> list[SSAValue]:
        offsets = [emit.mul(emit.loop_index(axis), step) for axis, step in enumerate(steps)]
        places = map(emit.add, starts, offsets)
        return [emit.clamp(each, 0, size - 1) for each, size in zip(places, shape, strict=True)]

    return reshape(emit, lookup(emit, node.codes(0), sizes, place), declared)


def _run_along(
    node: Node, axis: int, begin: SSAValue, end: SSAValue, stride: SSAValue, size: int
) -> tuple[SSAValue, SSAValue]:
    """
    Computes where a strided slice starts along an axis, and whether it takes `size` elements there.
    """
    emit, length = node.emit, node.shape(0)[axis]
    is_forward = emit.compare("sgt", stride, 0)
    low = emit.select(is_forward, 0, emit.constant(-1, i64))
    high = emit.add(low, length)
    if node.is_masked("Begin", axis):
        start = emit.select(is_forward, low, high)
    else:
        start = emit.clamp(_from_end(emit, begin, length), low, high)
    if node.is_masked("ShrinkAxis", axis):
        index = start if node.is_masked("Begin", axis) else begin
        return start, emit.bit_and(is_forward, _is_within(emit, index, -length, length - 1))
    if node.is_masked("End", axis):
        stop = emit.select(is_forward, high, low)
    else:
        place = emit.add(end, start) if node.option("Offset") else end
        stop = emit.clamp(_from_end(emit, place, length), low, high)

    def is_reached(element: int) -> SSAValue:
        index = emit.add(start, emit.mul(stride, element))
        return emit.select(
            is_forward, emit.compare("slt", index, stop), emit.compare("sgt", index, stop)
        )

    has_enough = is_reached(size - 1) if size else emit.constant(1, i1)
    fits = emit.select(is_reached(size), 0, has_enough)
    if node.option("Offset"):
        fits = emit.bit_and(fits, emit.compare("eq", emit.sub(stop, start), end))
    return start, emit.bit_and(fits, emit.compare("ne", stride, 0))


def _shapes(node: Node, number: int) -> tuple[Shape, Shape]:
    """The shapes of an input and of the first result, from which the axes follow."""
    if node.shape(number) != node.tensor(number).shape:
        raise ValueError("its axes are computed at run time, so its input's shape cannot change")
    return node.shape(number), tuple(node.declared_shape(number))


def _not_implied(role: str, before: Shape, after: Shape) -> ValueError:
    shapes = f"the shapes {list(before)} and {list(after)}"
    return ValueError(f"its {role} must be constant, or follow from {shapes}")


def implied_split_axis(node: Node, number: int, axis_number: int) -> int:
    node.borrow_kernel("run-time axis in")
    before, after = _shapes(node, number)
    axes = [axis for axis, (old, new) in enumerate(zip(before, after, strict=False)) if old != new]
    if len(axes) != 1 and len(node.operator.outputs) > 1:
        raise _not_implied("axis", before, after)
    _require_axis(node, axis_number, len(before), axes or range(len(before)))
    return axes[0] if axes else 0


def implied_permutation(node: Node) -> list[int]:
    """The order of the axes of size 1 does not matter."""
    node.borrow_kernel("run-time permutation in")
    before, after = _shapes(node, 0)
    long = [size for size in before if size != 1]
    if sorted(before) != sorted(after) or len({*long}) != len(long):
        raise _not_implied("permutation", before, after)
    emit, rank = node.emit, len(before)
    given = [_from_end(emit, axis, rank) for axis in numbers_of(node, 1, "permutation", rank)]
    placed = [
        _any(emit, [emit.compare("eq", given[n], axis) for n in range(rank) if after[n] == size])
        for axis, size in enumerate(before)
    ]
    _require(node, "permutation", placed)
    units = (axis for axis, size in enumerate(before) if size == 1)
    return [next(units) if size == 1 else before.index(size) for size in after]


def implied_reduced_axes(node: Node) -> list[int]:
    """Infers the reduced axes from the shapes, less those of size 1, which change no value."""
    before, after = _shapes(node, 0)
    axes = _long_reduced_axes(node, before, after)
    emit, rank = node.emit, len(before)
    given = [_from_end(emit, axis, rank) for axis in numbers_of(node, 1, "axes")]
    conditions = [_is_within(emit, axis, 0, rank - 1) for axis in given]
    place = emit.constant(0, i64)
    for axis, size in enumerate(before):
        is_reduced = _any(emit, [emit.compare("eq", each, axis) for each in given])
        if size != 1:
            conditions.append(
                emit.select(is_reduced, axis in axes, emit.constant(axis not in axes, i1))
            )
        if axis not in axes:
            places = [n for n, kept in enumerate(after) if kept == size]
            conditions.append(emit.bit_or(is_reduced, _is_among(emit, place, places)))
        moved_on = emit.add(place, 1)
        place = moved_on if node.option("KeepDims") else emit.select(is_reduced, place, moved_on)
    _require(node, "axes", [*conditions, emit.compare("eq", place, len(after))])
    return axes


def _long_reduced_axes(node: Node, before: Shape, after: Shape) -> list[int]:
    long = [axis for axis, size in enumerate(before) if size != 1]
    if node.option("KeepDims") and len(before) == len(after):
        return [axis for axis in long if after[axis] == 1]

    def first_match(axes: Iterable[int], sizes: Iterable[int]) -> set[int | None]:
        rest = iter(axes)
        return {next((a for a in rest if before[a] == size), None) for size in sizes if size != 1}

    kept = first_match(long, after)
    if None in kept or kept != first_match(reversed(long), reversed(after)):
        raise _not_implied("axes", before, after)
    return [axis for axis in long if axis not in kept]
