"""Moves in the terms that model formats have: reshape, transpose, slice, pad, and so on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.moves import Move, Movement, pad_amounts
from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.emitter import reassociation_of
from quantdialect.builder.shapes import DYNAMIC, Shape, is_static, is_unranked, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op, same_shaped_source
from quantdialect.support.arrays import Array


class SizeOf(NamedTuple):
    """The product of a tensor's sizes along some axes, at run time."""

    value: SSAValue
    axes: tuple[int, ...]


Extent = int | SSAValue | SizeOf
"""A size or an offset. In a function with static shapes, every size is an `int`."""


@dataclass(frozen=True)
class Reshape:
    sizes: tuple[Extent, ...]


@dataclass(frozen=True)
class Transpose:
    order: tuple[int, ...]
    """Axis `n` of the result is axis `order[n]` of the source."""


@dataclass(frozen=True)
class Slice:
    """It keeps the rank, and its strides are positive."""

    starts: tuple[Extent, ...]
    sizes: tuple[Extent, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Pad:
    before: tuple[Extent, ...]
    after: tuple[Extent, ...]
    filler: SSAValue
    """A scalar, or a tensor that `splat_of` reads."""


@dataclass(frozen=True)
class Concat:
    axis: int
    others: tuple[SSAValue, ...]
    """What comes after the source."""


@dataclass(frozen=True)
class Broadcast:
    """Repeats axes of size 1. It keeps the rank."""

    sizes: tuple[Extent, ...]


@dataclass(frozen=True, eq=False)
class Gather:
    """NumPy's `take`, for each index along the first `batch_axes` axes of both operands."""

    axis: int
    indices: Array | SSAValue
    """An array is a vector within the axis. In a value, a negative index counts from the end."""
    batch_axes: int = 0


Rearrangement = Reshape | Transpose | Slice | Pad | Concat | Broadcast | Gather


class Rearranged(NamedTuple):
    """A tensor or a scalar, and the steps that it goes through. There may be none."""

    source: SSAValue
    steps: list[Rearrangement]


def rearranged_by(op: Operation) -> Rearranged | None:
    """Reads a move as steps. None if it is no move, and `Unwritable` if no steps express it."""
    if (move := Move.of(op)) is None:
        return None
    source, shape = move.sources[0], shape_of(move.result.type)
    match op:
        case tensor.ExtractSliceOp():
            sizes = _mixed(op.static_sizes.get_values(), op.sizes)
            starts = _mixed(op.static_offsets.get_values(), op.offsets)
            cut = Slice(starts, sizes, _strides(op.static_strides.get_values()))
            kept = iter(size for size in sizes if not isinstance(size, int))
            dropped = [Reshape(_mixed(shape, kept))] if len(shape) < len(sizes) else []
            return Rearranged(source, [cut, *dropped])
        case tensor.PadOp():
            before, after = map(tuple, pad_amounts(op))
            return Rearranged(source, [Pad(before, after, move.sources[1])])
        case tensor.ConcatOp():
            return Rearranged(source, [Concat(op.dim.value.data, move.sources[1:])])
        case tensor.InsertSliceOp():
            return Rearranged(source, _inserted(op))
        case tensor.CastOp():
            return Rearranged(source, [])
        case _ if move.loop is None:
            return Rearranged(source, [Reshape(_reshaped_sizes(op))])
        case _ if move.kind is Movement.GATHER:
            return Rearranged(source, _gathered(move, move.loop))
        case _:
            loop = move.loop
            number, order = loop.body.args.index(loop.yielded[0]), result_loops(loop)
            steps = aligned(loop, number, order)
            if not {*order} <= loop.maps[number].used_dims() | _unit_loops(loop):
                steps.append(Broadcast(tuple(loop_extent(loop, each) for each in order)))
            return Rearranged(source, steps)


def shape_after(step: Rearrangement, shape: Shape) -> Shape:
    """Infers the shape that a step gives."""
    match step:
        case Reshape() | Slice() | Broadcast():
            return tuple(size if isinstance(size, int) else DYNAMIC for size in step.sizes)
        case Transpose():
            return tuple(shape[axis] for axis in step.order)
        case Pad():
            return tuple(map(_total, zip(step.before, shape, step.after, strict=True)))
        case Concat(axis=axis):
            lengths = [shape[axis], *(shape_of(other.type)[axis] for other in step.others)]
            return (*shape[:axis], _total(lengths), *shape[axis + 1 :])
        case Gather(axis=axis, indices=indices):
            own = shape_of(indices.type) if isinstance(indices, SSAValue) else indices.shape
            return (*shape[:axis], *own[step.batch_axes :], *shape[axis + 1 :])


def extent_of(value: SSAValue, axis: int) -> Extent:
    """Finds the size of an axis, from as far up as possible."""
    while shape_of(value.type)[axis] == DYNAMIC:
        if (source := same_shaped_source(value)) is None or is_unranked(source.type):
            if isinstance(op := defining_op(value), tensor.EmptyOp):
                return _mixed(shape_of(value.type), op.operands)[axis]
            return SizeOf(value, (axis,))
        value = source
    return shape_of(value.type)[axis]


def loop_extent(loop: Structured, number: int) -> Extent:
    if number not in loop.size_sources:
        raise Unwritable("no operand has the size of one of its loops")
    return extent_of(*loop.size_sources[number])


def result_loops(loop: Structured) -> list[int]:
    """The loop along each axis of the result."""
    order = [each for each in loop.loops_of(-1) if each is not None]
    if len(order) < len(loop.maps[-1].results):
        raise Unwritable("it indexes its result by an expression")
    return order


def aligned(loop: Structured, operand: int, order: Sequence[int]) -> list[Rearrangement]:
    """
    Finds the steps that give an operand one axis for each loop in `order`, of size 1 where it does
    not depend on that loop.
    """
    value = (*loop.inputs, *loop.outputs)[operand]
    starts, strides, loops = list[int](), list[int](), list[int | None]()
    for index in loop.coefficients(operand):
        used = [(each, step) for each, step in enumerate(index.steps if index else ()) if step]
        if index is None or len(used) > 1 or any(each in loops for each, _ in used):
            raise Unwritable("it reads an operand along a window, a diagonal or another formula")
        starts.append(index.start)
        strides.append(used[0][1] if used else 1)
        loops.append(used[0][0] if used else None)

    steps: list[Rearrangement] = []
    shape, plain = shape_of(value.type), loop.loops_of(operand)
    sizes: list[Extent] = [1 if each is None else loop_extent(loop, each) for each in loops]
    for axis, (start, stride, size) in enumerate(zip(starts, strides, sizes, strict=True)):
        if stride < 0:
            if not isinstance(size, int):
                raise Unwritable("it reverses an axis whose size is dynamic")
            steps.append(Gather(axis, start + stride * np.arange(size)))
            starts[axis], strides[axis], shape = 0, 1, shape_after(steps[-1], shape)
    if any(each is None and sizes[axis] != shape[axis] for axis, each in enumerate(plain)):
        steps.append(Slice(tuple(starts), tuple(sizes), tuple(strides)))

    own = [axis for axis, each in enumerate(loops) if each is not None and sizes[axis] != 1]
    moved = iter(sorted(own, key=lambda axis: order.index(loops[axis] or 0)))
    permutation = tuple(next(moved) if axis in own else axis for axis in range(len(loops)))
    if None not in loops and len(loops) == len(order):
        permutation = tuple(map(loops.index, order))
    if permutation != tuple(range(len(loops))):
        steps.append(Transpose(permutation))
    wanted = tuple(sizes[loops.index(each)] if each in loops else 1 for each in order)
    if wanted != tuple(sizes[axis] for axis in permutation):
        steps.append(Reshape(wanted))
    return steps


def _unit_loops(loop: Structured) -> set[int]:
    return {number for number, size in enumerate(loop.sizes) if size == 1}


def _mixed(static: Iterable[int], dynamic: Iterable[Extent]) -> tuple[Extent, ...]:
    rest = iter(dynamic)
    return tuple(next(rest) if size == DYNAMIC else size for size in static)


def _total(parts: Sequence[Extent]) -> int:
    numbers = [part for part in parts if isinstance(part, int) and part != DYNAMIC]
    return sum(numbers) if len(numbers) == len(parts) else DYNAMIC


def _strides(strides: Sequence[int]) -> tuple[int, ...]:
    if min(strides, default=1) < 1:
        raise Unwritable("its strides are not positive constants")
    return tuple(strides)


def _reshaped_sizes(op: Operation) -> tuple[Extent, ...]:
    shape = shape_of(op.results[0].type)
    if DYNAMIC not in shape:
        return shape
    if isinstance(op, tensor.ExpandShapeOp):
        return _mixed(op.static_output_shape.get_values(), op.operands[1:])
    if isinstance(op, tensor.CollapseShapeOp):
        groups = zip(shape, reassociation_of(op), strict=True)
        return tuple(SizeOf(op.src, (*axes,)) if n == DYNAMIC else n for n, axes in groups)
    if isinstance(sizes := defining_op(op.operands[1]), tensor.FromElementsOp):
        return tuple(sizes.operands)
    raise Unwritable("its new shape is a tensor")


def _inserted(op: tensor.InsertSliceOp) -> list[Rearrangement]:
    """An insertion into one repeated number spreads its source, and then pads it."""
    if splat_of(op.dest) is None:
        raise Unwritable("it overwrites a part of a tensor")
    if len(op.operands) > 2 or not is_static(op.dest.type):
        raise Unwritable("it needs static sizes, which --shape gives")
    sizes, starts = op.static_sizes.get_values(), op.static_offsets.get_values()
    strides = _strides(op.static_strides.get_values())
    steps: list[Rearrangement] = [] if sizes == shape_of(op.source.type) else [Reshape(sizes)]
    for axis, stride in enumerate(strides):
        if stride > 1:
            size, left, right = sizes[axis], int(np.prod(sizes[: axis + 1])), sizes[axis + 1 :]
            steps.append(Reshape((left, 1, int(np.prod(right)))))
            steps.append(Pad((0, 0, 0), (0, stride - 1, 0), op.dest))
            steps.append(Reshape((*sizes[:axis], size * stride, *right)))
            sizes = (*sizes[:axis], size * stride, *right)
    whole = shape_of(op.dest.type)
    room = [end - start for end, start in zip(whole, starts, strict=True)]
    if (kept := tuple(map(min, sizes, room))) != tuple(sizes):
        steps.append(Slice((0,) * len(kept), kept, (1,) * len(kept)))
    if kept != whole:
        after = tuple(end - size for end, size in zip(room, kept, strict=True))
        steps.append(Pad(tuple(starts), after, op.dest))
    return steps


def _gathered(move: Move, loop: Structured) -> list[Rearrangement]:
    source, read = move.sources[0], loop.yielded[0].owner
    assert isinstance(read, tensor.ExtractOp)
    shape, order = shape_of(source.type), result_loops(loop)
    along = [_loop_behind(index) for index in read.indices]
    is_whole = all(n is None or loop.sizes[n] == size for n, size in zip(along, shape, strict=True))
    if is_whole and (vectors := move.constant_indices()) is not None:
        return [Gather(axis, vector) for axis, vector in vectors.items()]
    if is_whole and along.count(None) == 1:
        axis = along.index(None)
        end = len(order) - (len(along) - axis - 1)
        index = _before_bounds(read.indices[axis], shape[axis])
        if index in loop.body.args[:-1] and along == [*order[:axis], None, *order[end:]]:
            number = loop.body.args.index(index)
            loops = loop.loops_of(number)
            batch = len(loops) - (end - axis)
            if 0 <= batch <= axis and loops == [*order[:batch], *order[axis:end]]:
                return [Gather(axis, loop.inputs[number], batch)]
    raise Unwritable("it gathers along several axes, or computes its indices")


def _loop_behind(index: SSAValue) -> int | None:
    op = defining_op(index)
    return op.dim.value.data if isinstance(op, linalg.IndexOp) else None


def _before_bounds(index: SSAValue, size: int) -> SSAValue:
    """Looks through what `bounded_index` emits, which changes no index that is in range."""

    def is_size(value: SSAValue, offset: int) -> bool:
        if size != DYNAMIC:
            return bool(constant_value(value) == size - offset)
        if offset and isinstance(op := defining_op(value), arith.SubiOp):
            return bool(constant_value(op.rhs) == offset) and is_size(op.lhs, 0)
        return not offset and isinstance(defining_op(value), tensor.DimOp)

    if isinstance(op := defining_op(index), arith.MinSIOp) and is_size(op.rhs, 1):
        index = op.lhs
    if isinstance(op := defining_op(index), arith.MaxSIOp) and constant_value(op.rhs) == 0:
        index = op.lhs
    if isinstance(op := defining_op(index), arith.SelectOp):
        test, wrapped = defining_op(op.cond), defining_op(op.lhs)
        is_negative = (
            isinstance(test, arith.CmpiOp)
            and arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data] == "slt"
            and test.lhs is op.rhs
            and constant_value(test.rhs) == 0
        )
        is_sum = isinstance(wrapped, arith.AddiOp) and wrapped.lhs is op.rhs
        if is_negative and wrapped and is_sum and is_size(wrapped.operands[1], 0):
            index = op.rhs
    return op.input if isinstance(op := defining_op(index), arith.IndexCastOp) else index
