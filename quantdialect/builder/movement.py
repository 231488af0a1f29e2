"""Ops that move elements without changing them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, TensorType, i32
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcast_to
from quantdialect.builder.emitter import (
    Emitter,
    Indexed,
    Size,
    dynamic_sizes,
    static_shape,
    whole,
)
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import DYNAMIC, element_of, format_shape, merge_shapes, shape_of
from quantdialect.support.arrays import Array


class DynamicSizeError(ValueError):
    """What was asked for can be built only if a size is static."""


def static_size(size: Size) -> int:
    if not isinstance(size, int) or size == DYNAMIC:
        raise DynamicSizeError("it works along an axis whose size is dynamic")
    return size


def reshape(
    emit: Emitter, value: SSAValue, sizes: Sequence[Size], before: list[Size] | None = None
) -> SSAValue:
    """One size may be -1, for whatever is left. `before` has the value's own sizes, if at hand."""
    before = before or emit.sizes(value)
    others = [size for size in sizes if size != -1]
    if len(sizes) - len(others) > 1 or any(isinstance(s, int) and s < 0 for s in others):
        raise ValueError(f"{format_shape(static_shape(sizes))} is not a shape")
    after = [_quotient(emit, before, others) if size == -1 else size for size in sizes]
    if not dynamic_sizes([*before, *after]) and _static_product(before) != _static_product(after):
        raise ValueError(f"shape {before} cannot become {after}")
    return regrouped(emit, value, before, after)


def regrouped(emit: Emitter, value: SSAValue, before: list[Size], after: list[Size]) -> SSAValue:
    """
    Reshapes by merging and splitting axes. A dynamic axis takes no part if `before`, the value's
    own sizes, and `after` have the same value for it.
    """
    if not after:
        return emit.collapse(emit.as_shape(value, [1] * len(before)), [])
    if not before:
        # xDSL's verifier refuses to expand a tensor of rank 0.
        return broadcast_to(emit, value, after)

    *runs, (old, new) = _matching_runs(before, after)
    if dynamic_sizes([*old, *new]):
        # Where dynamic sizes are merged or split, the axes after them may still match.
        runs += [(a[::-1], b[::-1]) for a, b in reversed(_matching_runs(old[::-1], new[::-1]))]
    else:
        runs.append((old, new))
    value = emit.collapse(value, [len(old) for old, _ in runs])
    needed = [DYNAMIC if dynamic_sizes(new) else _static_product(new) for _, new in runs]
    if merge_shapes(shape_of(value.type), needed) is None:
        shapes = [format_shape(static_shape(shape)) for shape in (before, after)]
        raise ValueError(f"shape {shapes[0]} cannot become {shapes[1]}")
    return emit.expand(emit.as_shape(value, needed), [new for _, new in runs])


def _matching_runs(before: list[Size], after: list[Size]) -> list[tuple[list[Size], list[Size]]]:
    """Cuts both shapes into runs of equally many elements. Axes that stay then take no part."""
    runs: list[tuple[list[Size], list[Size]]] = []
    old, new = 1, 1
    while old < len(before) and new < len(after) and 0 not in (*before, *after):
        if dynamic_sizes(before[:old]) != dynamic_sizes(after[:new]):
            break
        difference = _static_product(before[:old]) - _static_product(after[:new])
        if difference == 0:
            runs.append((before[:old], after[:new]))
            before, after, old, new = before[old:], after[new:], 1, 1
        elif difference < 0:
            old += 1
        else:
            new += 1
    return [*runs, (before, after)]


def _quotient(emit: Emitter, sizes: Sequence[Size], divisors: Sequence[Size]) -> Size:
    common = math.gcd(_static_product(sizes), _static_product(divisors)) or 1
    above: list[Size] = [_static_product(sizes) // common, *dynamic_sizes(sizes)]
    below: list[Size] = [_static_product(divisors) // common]
    for size in dynamic_sizes(divisors):
        if size in above:
            above.remove(size)
        else:
            below.append(size)
    dividend, divisor = emit.size_product(above), emit.size_product(below)
    if divisor == 1:
        return dividend
    if divisor == 0 or not dynamic_sizes([dividend, divisor]):
        shape = format_shape(static_shape(sizes))
        raise ValueError(f"no size for -1 makes a tensor of shape {shape}")
    return emit.div(emit.index(dividend), divisor)


def _static_product(sizes: Sequence[Size]) -> int:
    return math.prod(size for size in sizes if isinstance(size, int))


def slice_of(
    emit: Emitter,
    value: SSAValue,
    starts: Sequence[Size],
    sizes: Sequence[Size],
    strides: Sequence[int] | None = None,
) -> SSAValue:
    """The strides are positive."""
    type = TensorType(element_of(value.type), static_shape(sizes))
    return emit.value(
        tensor.ExtractSliceOp(value, starts, sizes, strides or [1] * len(sizes), type)
    )


def sliced(emit: Emitter, value: SSAValue, ranges: Mapping[int, range]) -> SSAValue:
    """The elements in a range of indices, which may run backwards, along each of some axes."""
    sizes = emit.sizes(value)
    starts, strides = [0] * len(sizes), [1] * len(sizes)
    backwards = {axis: r for axis, r in ranges.items() if r.step < 0 and len(r) > 1}
    for axis, indices in ranges.items():
        if axis not in backwards:
            starts[axis], sizes[axis] = indices.start if indices else 0, len(indices)
            strides[axis] = indices.step if len(indices) > 1 else 1
    if tuple(static_shape(sizes)) != shape_of(value.type):
        value = slice_of(emit, value, starts, sizes, strides)
    return take(emit, value, {axis: np.array(indices) for axis, indices in backwards.items()})


def overwritten(emit: Emitter, value: SSAValue, part: SSAValue, starts: Sequence[Size]) -> SSAValue:
    """`value` with a static `part` in place of the elements from `starts` on."""
    shape = shape_of(part.type)
    op = tensor.InsertSliceOp.get(
        part, value, shape, static_shape(starts), [1] * len(shape), offsets=dynamic_sizes(starts)
    )
    return emit.value(op)


def spread_out(emit: Emitter, value: SSAValue, strides: Sequence[int], filler: Operand) -> SSAValue:
    """Puts the elements of `value` `strides` apart, with `filler` between them."""
    if all(stride == 1 for stride in strides):
        return value

    def spread(size: Size, stride: int) -> Size:
        if isinstance(size, int):
            return (size - 1) * stride + 1
        return size if stride == 1 else emit.sub(emit.mul(size, stride), stride - 1)

    sizes = emit.sizes(value)
    target = emit.filled(list(map(spread, sizes, strides)), filler, element_of(value.type))
    op = tensor.InsertSliceOp.get(
        value, target, static_shape(sizes), [0] * len(sizes), strides, sizes=dynamic_sizes(sizes)
    )
    return emit.value(op)


def concatenate(emit: Emitter, values: Sequence[SSAValue], axis: int) -> SSAValue:
    shapes = [shape_of(value.type) for value in values]
    common = shapes[0]
    for shape in shapes:
        others = [DYNAMIC if number == axis else size for number, size in enumerate(shape)]
        if (common := merge_shapes(common, others)) is None:
            listed = " and ".join(map(format_shape, (shapes[0], shape)))
            raise ValueError(f"shapes {listed} cannot be joined along axis {axis}")
    lengths = [shape[axis] for shape in shapes]
    parts = [value for value, length in zip(values, lengths, strict=True) if length != 0]
    if len(parts) < 2:
        return parts[0] if parts else values[0]
    total = DYNAMIC if DYNAMIC in lengths else sum(lengths)
    type = TensorType(element_of(values[0].type), [*common[:axis], total, *common[axis + 1 :]])
    return emit.value(tensor.ConcatOp(parts, axis, type))


def lookup(
    emit: Emitter,
    value: SSAValue,
    sizes: Sequence[Size],
    place: Callable[..., Sequence[SSAValue]],
    *operands: Indexed,
) -> SSAValue:
    """A tensor of `value[place(emit, *operands)]`. `place` may also use `emit.loop_index`."""

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        return emit.scalar(value, *place(emit, *scalars))

    return emit.map(sizes, element_of(value.type), body, *operands)


def take(emit: Emitter, value: SSAValue, indices: Mapping[int, Array]) -> SSAValue:
    """The elements at a constant vector of indices along each of some axes."""
    if not indices:
        return value
    sizes = emit.sizes(value)
    for axis, vector in indices.items():
        sizes[axis] = len(vector)

    def place(emit: Emitter, *scalars: SSAValue) -> list[SSAValue]:
        chosen = dict(zip(indices, scalars, strict=True))
        return [
            emit.convert(chosen[axis], IndexType()) if axis in chosen else emit.loop_index(axis)
            for axis in range(len(sizes))
        ]

    tables = [
        Indexed(emit.tensor_constant(vector.astype(np.int32), i32), [axis])
        for axis, vector in indices.items()
    ]
    return lookup(emit, value, sizes, place, *tables)


def pad_with_own(
    emit: Emitter,
    value: SSAValue,
    before: Sequence[int],
    after: Sequence[int],
    mode: Literal["edge", "reflect", "symmetric", "wrap"],
) -> SSAValue:
    """Pads a tensor with its own elements, as NumPy's `pad` does in that mode."""
    places = {
        axis: np.pad(np.arange(static_size(emit.size(value, axis))), ends, mode)
        for axis, ends in enumerate(zip(before, after, strict=True))
        if any(ends)
    }
    return take(emit, value, places)


def bounded_index(emit: Emitter, index: SSAValue, size: Size) -> SSAValue:
    """Counts a negative index from the end, and clamps it so that no read leaves the tensor."""
    index = emit.convert(index, IndexType())
    index = emit.select(emit.compare("slt", index, 0), emit.add(index, size), index)
    return emit.clamp(index, 0, size - 1 if isinstance(size, int) else emit.sub(size, 1))


def gather(
    emit: Emitter, value: SSAValue, indices: SSAValue, axis: int, batch_axes: int = 0
) -> SSAValue:
    """Emits NumPy's `take`, for each index along the first `batch_axes` axes of both operands."""
    sizes, inserted = emit.sizes(value), emit.sizes(indices)[batch_axes:]
    if sizes[axis] == 0 and 0 not in inserted:
        raise ValueError("it gathers from an axis of size 0")
    end = axis + len(inserted)
    result = [*sizes[:axis], *inserted, *sizes[axis + 1 :]]

    def place(emit: Emitter, index: SSAValue) -> list[SSAValue]:
        before = [emit.loop_index(loop) for loop in range(axis)]
        after = [emit.loop_index(loop) for loop in range(end, len(result))]
        return [*before, bounded_index(emit, index, sizes[axis]), *after]

    chosen = Indexed(indices, [*range(batch_axes), *range(axis, end)])
    return lookup(emit, value, result, place, chosen)


def gather_nd(
    emit: Emitter, value: SSAValue, columns: Sequence[SSAValue], batch_axes: int = 0
) -> SSAValue:
    """Emits `value[columns]`: each column has the indices for one axis after the batch's."""
    outer = emit.sizes(columns[0])
    limits = emit.sizes(value)[batch_axes:]
    sizes = [*outer, *limits[len(columns) :]]

    def place(emit: Emitter, *indices: SSAValue) -> list[SSAValue]:
        return [
            *(emit.loop_index(loop) for loop in range(batch_axes)),
            *(bounded_index(emit, i, size) for i, size in zip(indices, limits, strict=False)),
            *(emit.loop_index(loop) for loop in range(len(outer), len(sizes))),
        ]

    return lookup(emit, value, sizes, place, *map(whole, columns))
