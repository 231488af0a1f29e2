"""Axes, paddings and bounds that are known only at run time. The result has the file's shape."""

from collections.abc import Iterable, Sequence

import numpy as np
from xdsl.dialects.builtin import IndexType
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.movement import bounded_index, lookup, reshape, slice_of
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import Shape, shape_of
from quantdialect.frontends.tflite.node import Node
from quantdialect.frontends.tflite.reader import check_shape


def _indices(node: Node, number: int, role: str, shape: Shape) -> list[SSAValue]:
    """The numbers of an operand, or the first of each of its rows."""
    if node.tensor(number).type not in ("INT32", "INT64") or node.shape(number) != shape:
        raise ValueError(f"its {role} must be integers of shape {list(shape)}")
    emit, codes = node.emit, node.codes(number)
    column = [emit.index(0)] * (len(shape) - 1)
    numbers = [emit.scalar(codes, emit.index(row), *column) for row in range(shape[0])]
    return [emit.convert(each, IndexType()) for each in numbers]


def _window(
    emit: Emitter, codes: SSAValue, starts: Sequence[SSAValue], sizes: Sequence[int]
) -> SSAValue:
    """A start is clamped, so that no read leaves the tensor."""
    clamped: list[Size] = [
        emit.clamp(start, 0, length - size) if size < length else 0
        for start, size, length in zip(starts, sizes, shape_of(codes.type), strict=True)
    ]
    return slice_of(emit, codes, clamped, sizes)


def late_slice(node: Node) -> SSAValue:
    shape, sizes = node.shape(0), node.declared_shape(0)
    if len(sizes) != len(shape) or np.greater(sizes, shape).any():
        raise ValueError(f"it cannot take a slice of shape {sizes} from shape {list(shape)}")
    return _window(node.emit, node.codes(0), _indices(node, 1, "begin", (len(shape),)), sizes)


def late_pad(node: Node, filler: Operand) -> SSAValue:
    """A slice of the input with all of its padding on both sides."""
    node.borrow_kernel("run-time padding in")
    emit, shape, sizes = node.emit, node.shape(0), node.declared_shape(0)
    if len(sizes) != len(shape) or np.less(sizes, shape).any():
        raise ValueError(f"it cannot pad shape {list(shape)} to {sizes}")
    totals = [size - length for size, length in zip(sizes, shape, strict=True)]
    check_shape([size + total for size, total in zip(sizes, totals, strict=True)])
    befores = _indices(node, 1, "paddings", (len(shape), 2))
    starts = list(map(emit.sub, map(emit.index, totals), befores))
    return _window(emit, emit.pad(node.codes(0), totals, totals, filler), starts, sizes)


def late_strided_slice(node: Node) -> SSAValue:
    """The result's shape stands for the ends."""
    node.borrow_kernel("run-time bound in")
    emit, shape, declared = node.emit, node.shape(0), node.declared_shape(0)
    if node.option("EllipsisMask") or node.option("NewAxisMask"):
        raise ValueError("with an ellipsis or a new axis, its bounds must be constants")
    kept = [axis for axis in range(len(shape)) if not node.is_masked("ShrinkAxis", axis)]
    if len(kept) != len(declared) or 0 in shape:
        raise ValueError(f"it cannot take a slice of shape {declared} from shape {list(shape)}")
    sizes = [declared[kept.index(axis)] if axis in kept else 1 for axis in range(len(shape))]
    begins = _indices(node, 1, "begin", (len(shape),))
    strides = _indices(node, 3, "strides", (len(shape),))

    def start(axis: int) -> SSAValue:
        if not node.is_masked("Begin", axis):
            return bounded_index(emit, begins[axis], shape[axis])
        return emit.select(emit.compare("slt", strides[axis], 0), shape[axis] - 1, emit.index(0))

    starts = [start(axis) for axis in range(len(shape))]

    def place(emit: Emitter) -> list[SSAValue]:
        steps = [emit.mul(emit.loop_index(axis), stride) for axis, stride in enumerate(strides)]
        places = map(emit.add, starts, steps)
        return [emit.clamp(each, 0, size - 1) for each, size in zip(places, shape, strict=True)]

    return reshape(emit, lookup(emit, node.codes(0), sizes, place), declared)


def _shapes(node: Node, number: int) -> tuple[Shape, Shape]:
    """Of an input and the first result, from which the axes follow."""
    if node.shape(number) != node.tensor(number).shape:
        raise ValueError("its axes are computed at run time, so its input's shape cannot change")
    return node.shape(number), tuple(node.declared_shape(number))


def _not_implied(role: str, before: Shape, after: Shape) -> ValueError:
    shapes = f"the shapes {list(before)} and {list(after)}"
    return ValueError(f"its {role} must be constant, or follow from {shapes}")


def implied_split_axis(node: Node, number: int) -> int:
    node.borrow_kernel("run-time axis in")
    before, after = _shapes(node, number)
    axes = [axis for axis, (old, new) in enumerate(zip(before, after, strict=False)) if old != new]
    if len(axes) != 1 and len(node.operator.outputs) > 1:
        raise _not_implied("axis", before, after)
    return axes[0] if axes else 0


def implied_permutation(node: Node) -> list[int]:
    """The order of the axes of size 1 does not matter."""
    node.borrow_kernel("run-time permutation in")
    before, after = _shapes(node, 0)
    long = [size for size in before if size != 1]
    if sorted(before) != sorted(after) or len({*long}) != len(long):
        raise _not_implied("permutation", before, after)
    units = (axis for axis, size in enumerate(before) if size == 1)
    return [next(units) if size == 1 else before.index(size) for size in after]


def implied_reduced_axes(node: Node) -> list[int]:
    """Without those of size 1, which change no value."""
    before, after = _shapes(node, 0)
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
