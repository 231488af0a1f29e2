"""The `tensor` dialect as views and as stores into windows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Operation, SSAValue

from quantdialect.backends.c import integers, tensors
from quantdialect.backends.c.checks import index_is_inside, lies_between
from quantdialect.backends.c.expressions import Expr, Literal, literal
from quantdialect.backends.c.fusion import Tensors
from quantdialect.backends.c.indices import flatten, index_of
from quantdialect.backends.c.linalg_ops import BodyReader, size_along
from quantdialect.backends.c.memory import Buffer
from quantdialect.backends.c.tensors import LazyTensor, SliceBounds, in_memory, new_buffer, splat
from quantdialect.builder.emitter import reassociation_of
from quantdialect.builder.scan import may_insert_in_place
from quantdialect.builder.shapes import (
    DYNAMIC,
    element_of,
    format_shape,
    is_unranked,
    merge_shapes,
    shape_of,
    without_unit_axes,
)
from quantdialect.builder.values import defining_op
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of

_MAX_RANK = 16

_Insert = tensor.InsertSliceOp | tensor.InsertOp


def tensor_result(op: Operation, known: Tensors) -> LazyTensor | None:
    """Reads a `tensor` op's result, or gives None for any other op."""
    if len(op.results) != 1:
        return None
    type = op.results[0].type
    element = element_of(type)
    match op:
        case tensor.CastOp():
            shape = known.shape(op.source)
            if not is_unranked(type) and merge_shapes(shape_of(type), shape) is None:
                raise ValueError(f"it needs a {type}, but has the shape {format_shape(shape)}")
            return known.once(op.source)
        case tensor.DimOp():
            return splat([], element, size_along(known.shape(op.source), known.scalar(op.index)))
        case tensor.EmptyOp():
            shape = _sizes(known, shape_of(type), op.dynamic_sizes)
            return splat(shape, element, tensors.zero(element))
        case tensor.SplatOp():
            shape = _sizes(known, shape_of(type), op.dynamicSizes)
            return splat(shape, element, known.scalar(op.input))
        case tensor.FromElementsOp():
            parts = [known.once(value).reshaped([1]) for value in op.operands]
            return _joined(known, parts, 0).reshaped(shape_of(type))
        case tensor.ExtractOp():
            place = [known.scalar(index) for index in op.indices]
            source = known.once(op.tensor)
            known.check(*index_is_inside(place, source.shape))
            return LazyTensor((), element, source.at_nearest(place), source.layers)
        case tensor.ExpandShapeOp():
            shape = _sizes(known, op.static_output_shape, op.dynamic_output_shape)
            return known.once(op.src).reshaped(shape)
        case tensor.CollapseShapeOp():
            source = known.once(op.src)
            groups = reassociation_of(op)
            return source.reshaped([math.prod(source.shape[i] for i in group) for group in groups])
        case tensor.ReshapeOp():
            sizes = known.often(op.shape)
            shape = [_static(sizes.at([literal(axis)])) for axis in range(sizes.size)]
            is_static = not is_unranked(type) and DYNAMIC not in shape_of(type)
            return known.once(op.source).reshaped(shape_of(type) if is_static else shape)
        case tensor.ConcatOp():
            return _joined(known, [known.part(value) for value in op.operands], op.dim.value.data)
        case tensor.ExtractSliceOp():
            window, sizes = _window(known, op, known.shape(op.source))
            part = known.once(op.source).view(sizes, window)
            return part.reshaped(without_unit_axes(sizes, shape_of(type)))
        case tensor.InsertSliceOp():
            window, sizes = _window(known, op, known.shape(op.dest))
            return _inserted(known, op, op.source, window, sizes)
        case tensor.InsertOp():
            place, shape = [known.scalar(index) for index in op.indices], known.shape(op.dest)
            known.check(*index_is_inside(place, shape))
            starts = [integers.clamped(x, 0, n - 1) for x, n in zip(place, shape, strict=True)]
            ones = [1] * len(starts)
            return _inserted(known, op, op.scalar, SliceBounds(starts, ones), ones)
        case tensor.PadOp():
            return _padded(known, op)
        case _:
            return None


def _static(size: Expr) -> int:
    if not isinstance(size, Literal):
        raise ValueError("it has a size that depends on data, and C needs every size beforehand")
    return size.low


def _numbers(
    known: Tensors, static: DenseArrayBase[Any] | Sequence[int], dynamic: Sequence[SSAValue]
) -> list[Expr]:
    given = (known.scalar(value) for value in dynamic)
    stated = static.get_values() if isinstance(static, DenseArrayBase) else static
    return [next(given) if each == DYNAMIC else integers.number(int(each)) for each in stated]


def _sizes(
    known: Tensors, static: DenseArrayBase[Any] | Sequence[int], dynamic: Sequence[SSAValue]
) -> list[int]:
    return [_static(size) for size in _numbers(known, static, dynamic)]


def _window(
    known: Tensors, op: tensor.ExtractSliceOp | tensor.InsertSliceOp, shape: Sequence[int]
) -> tuple[SliceBounds, list[int]]:
    sizes = _sizes(known, op.static_sizes, op.sizes)
    steps = _sizes(known, op.static_strides, op.strides)
    offsets = _numbers(known, op.static_offsets, op.offsets)
    starts: list[Expr] = []
    for offset, step, size, length in zip(offsets, steps, sizes, shape, strict=True):
        reach = (size - 1) * step
        first, last = max(-reach, 0), length - 1 - max(reach, 0)
        if size and first > last:
            raise ValueError(f"its slice is larger than a tensor of shape {list(shape)}")
        if size:
            complaint = f"its slice does not lie inside a tensor of shape {list(shape)}"
            known.check(lies_between(offset, first, last), complaint)
        starts.append(integers.clamped(offset, first, last))
    return SliceBounds(starts, steps), sizes


def _write_window(
    known: Tensors, part: LazyTensor, window: SliceBounds, target: Buffer, shape: Sequence[int]
) -> None:
    known.write(part, target, flatten(window([index_of(axis) for axis in part.axes]), shape))


def _joined(known: Tensors, parts: Sequence[LazyTensor], axis: int) -> LazyTensor:
    """Concatenates the parts, computing each straight into its place."""
    if vectors := _known_vectors(parts):
        return tensors.constant(np.concatenate(vectors), parts[0].element)
    shape, element = list(parts[0].shape), parts[0].element
    shape[axis] = sum(part.shape[axis] for part in parts)
    target, start = new_buffer(shape, element), 0
    for part in parts:
        if any(size != shape[i] for i, size in enumerate(part.shape) if i != axis):
            raise ValueError(f"a part of shape {format_shape(part.shape)} does not fit the others")
        starts = [literal(start if i == axis else 0) for i in range(len(shape))]
        _write_window(known, part, SliceBounds(starts, [1] * len(shape)), target, shape)
        start += part.shape[axis]
    return in_memory(target, shape, element)


def _known_vectors(parts: Sequence[LazyTensor]) -> list[Array] | None:
    """The values, if all are short vectors of known integers, from which programs build shapes."""
    dtype = dtype_of(parts[0].element)
    if dtype.kind != "i" or any(len(part.axes) != 1 or part.size > _MAX_RANK for part in parts):
        return None
    rows = [[part.at([literal(place)]) for place in range(part.size)] for part in parts]
    if not all(isinstance(number, Literal) for row in rows for number in row):
        return None
    return [np.array([number.low for number in row], dtype) for row in rows]


def _inserted(
    known: Tensors, op: _Insert, value: SSAValue, window: SliceBounds, sizes: Sequence[int]
) -> LazyTensor:
    around, result = known.once(op.dest), op.results[0]
    is_uniform, shape = isinstance(around.value, Literal), around.shape
    is_first_of_many = isinstance(result.get_user_of_unique_use(), _Insert)
    is_fixed = all(isinstance(start, Literal) for start in window.starts)
    if is_uniform and is_fixed and not is_first_of_many and min(window.steps, default=1) > 0:
        return tensors.surrounded(known.often(value).reshaped(sizes), window, shape, around.value)
    part = known.once(value).reshaped(sizes)
    if is_fixed and (vectors := _known_vectors([around, part])):
        whole, inner = vectors
        whole[window.starts[0].low + window.steps[0] * np.arange(inner.size)] = inner
        return tensors.constant(whole, around.element)
    previous = defining_op(op.dest)
    is_own = isinstance(previous, _Insert) and previous.parent is op.parent
    is_in_place = (is_own and op.dest.has_one_use()) or may_insert_in_place(op)
    target = around.buffer if is_in_place else None
    if target is None:
        target = new_buffer(shape, around.element)
        known.write(around, target)
    _write_window(known, part, window, target, shape)
    return in_memory(target, shape, around.element)


def _padded(known: Tensors, op: tensor.PadOp) -> LazyTensor:
    if any(index.first_use for index in op.region.block.args):
        raise ValueError("its padding varies from place to place")
    source = known.often(op.source)
    before, after = _sizes(known, op.static_low, op.low), _sizes(known, op.static_high, op.high)
    body = BodyReader(known)
    (padding,) = body.results(op.region.block, [literal(0)] * len(before))
    for requirement in body.requirements.values():
        known.check(*requirement)
    shape = [sum(sizes) for sizes in zip(before, source.shape, after, strict=True)]
    window = SliceBounds([literal(size) for size in before], [1] * len(before))
    return tensors.surrounded(source, window, shape, padding)
