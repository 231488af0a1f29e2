"""Moves, which work on codes as they are held."""

from collections.abc import Sequence

import numpy as np

from quantdialect.builder.shapes import DYNAMIC
from quantdialect.dialect import DequantizeCastOp, qnn
from quantdialect.exporters.onnx.block_weights import gathered_blocks
from quantdialect.exporters.onnx.grids import check_is_integer
from quantdialect.exporters.onnx.nodes import (
    F32,
    I32,
    Held,
    Input,
    NodeWriter,
    Order,
    StepWriter,
    plain,
)
from quantdialect.exporters.steps import INDEX, Length, Step, Wire
from quantdialect.support.arrays import Array, DType


def reshaped(writer: NodeWriter, x: Wire, dtype: DType, sizes: Sequence[Length]) -> str:
    order = writer.held(x).order
    long = [axis for axis in order if x.shape[axis] != 1]
    value = writer.read(x, order if long == sorted(long) else None, dtype)
    may_be_empty = any(isinstance(size, Wire) or size == 0 for size in sizes)
    attributes = {"allowzero": 1} if may_be_empty else {}
    return writer.node("Reshape", value, writer.lengths(sizes), **attributes)


def padded(
    writer: NodeWriter,
    value: str,
    dtype: DType,
    before: Sequence[Length],
    after: Sequence[Length],
    filler: Input,
) -> str:
    wide = I32 if dtype.kind in "iu" and dtype.itemsize == 2 else dtype
    filler = filler if isinstance(filler, str | None) else writer.constant(filler)
    amounts, filler = writer.lengths([*before, *after]), filler and writer.cast(filler, dtype, wide)
    value = writer.node("Pad", writer.cast(value, dtype, wide), amounts, filler)
    return writer.cast(value, wide, dtype)


def _in_order(lengths: Sequence[Length], order: Order) -> list[Length]:
    return [lengths[axis] for axis in order]


def _reshape(writer: NodeWriter, step: Step) -> Held:
    dtype = writer.held(x := step.inputs[0]).dtype
    return Held(reshaped(writer, x, dtype, step.options["sizes"]), dtype, plain(step.result))


def _transpose(writer: NodeWriter, step: Step) -> Held:
    dtype = writer.held(x := step.inputs[0]).dtype
    return Held(writer.read(x, step.options["order"], dtype), dtype, plain(x))


def _broadcast(writer: NodeWriter, step: Step) -> Held:
    _, dtype, order = writer.held(x := step.inputs[0])
    sizes = writer.lengths(_in_order(step.options["sizes"], order))
    return Held(writer.node("Expand", writer.read(x, order, dtype), sizes), dtype, order)


def _slice(writer: NodeWriter, step: Step) -> Held:
    _, dtype, order = writer.held(x := step.inputs[0])
    starts, sizes, strides = (
        _in_order(step.options[name], order) for name in ("starts", "sizes", "strides")
    )
    if any(isinstance(length, Wire) for length in (*starts, *sizes)):
        spans = writer.node("Mul", writer.lengths(sizes), writer.lengths(strides))
        ends = writer.node("Add", writer.lengths(starts), spans)
    else:
        ends = np.array(starts, INDEX) + np.array(sizes, INDEX) * np.array(strides, INDEX)
    steps = (None, writer.lengths(strides)) if {*strides} != {1} else ()
    value = writer.node("Slice", writer.read(x, order, dtype), writer.lengths(starts), ends, *steps)
    return Held(value, dtype, order)


def _pad(writer: NodeWriter, step: Step) -> Held:
    x, filler = step.inputs
    _, dtype, order = writer.held(x)
    before, after = (_in_order(step.options[name], order) for name in ("before", "after"))
    value, number = writer.read(x, order, dtype), writer.read(filler, None, dtype)
    return Held(padded(writer, value, dtype, before, after, number), dtype, order)


def _concat(writer: NodeWriter, step: Step) -> Held:
    first = next((x for x in step.inputs if x.values is None), step.inputs[0])
    _, dtype, order = writer.held(first)
    parts = [writer.read(x, order, dtype) for x in step.inputs]
    return Held(writer.node("Concat", *parts, axis=order.index(step.options["axis"])), dtype, order)


def _gather(writer: NodeWriter, step: Step) -> Held:
    (x, indices), axis, batch = step.inputs, step.options["axis"], step.options["batch"]
    _, dtype, order = writer.held(x)
    wide = indices.dtype if indices.dtype in (I32, INDEX) and not batch else INDEX
    places = writer.cast(writer.read(indices), indices.dtype, wide)
    if batch:
        return _gather_in_batches(writer, step, places)
    if rows := _rows_of_table(writer, x, places, axis):
        return Held(rows, F32, plain(step.result))
    if indices.rank != 1:
        order = plain(x)
    value = writer.node("Gather", writer.read(x, order, dtype), places, axis=order.index(axis))
    return Held(value, dtype, order if indices.rank == 1 else plain(step.result))


def _rows_of_table(writer: NodeWriter, x: Wire, places: str, axis: int) -> str | None:
    """Gathers the rows of a quantized matrix as codes, and dequantizes only those."""
    cast = x.made_by(DequantizeCastOp.name)
    if cast is None or axis != 0 or x.dtype != F32 or (codes := cast.inputs[0]).values is None:
        return None
    check_is_integer(codes)
    if blocks := gathered_blocks(writer, codes, places):
        return blocks
    _, scale, zero_point = codes.grids
    if codes.dtype.itemsize > 2 or any(1 < len(t) < t.size for t in (scale, zero_point)):
        return None
    if not np.array_equal(zero_point.astype(codes.dtype), zero_point):
        return None

    def rows(table: Array) -> str:
        return writer.node("Gather", table, places) if len(table) > 1 else writer.constant(table[0])

    steps = writer.cast(writer.node("Gather", writer.read(codes), places), codes.dtype, F32)
    if zero_point.any():
        zeros = writer.cast(rows(zero_point.astype(codes.dtype)), codes.dtype, F32)
        steps = writer.node("Sub", steps, zeros)
    return writer.node("Mul", steps, rows(scale.astype(F32)))


def _gather_in_batches(writer: NodeWriter, step: Step, places: str) -> Held:
    (x, indices), axis, batch = step.inputs, step.options["axis"], step.options["batch"]
    dtype, between = writer.held(x).dtype, range(batch, axis)
    value = writer.read(x, (*range(batch), axis, *between, *range(axis + 1, x.rank)), dtype)
    places = writer.node("Unsqueeze", places, writer.lengths([-1]))
    end = axis + indices.rank - batch
    order = (*range(batch), *range(axis, end), *between, *range(end, step.result.rank))
    return Held(writer.node("GatherND", value, places, batch_dims=batch), dtype, order)


def _take(writer: NodeWriter, step: Step) -> Held:
    assert isinstance(step.op, qnn.TakeOp)
    _, dtype, order = writer.held(x := step.inputs[0])
    value = writer.read(x, order, dtype)
    for axis, indices in step.op.indices.items():
        value = writer.node("Gather", value, indices.astype(I32), axis=order.index(axis))
    return Held(value, dtype, order)


def size_along(writer: NodeWriter, x: Wire, axis: int) -> Input:
    """Gives a vector that holds one size of a tensor."""
    if x.shape[axis] != DYNAMIC:
        return writer.lengths([x.shape[axis]])
    name, _, order = writer.held(x)
    return writer.node("Shape", name, start=order.index(axis), end=order.index(axis) + 1)


def shape_of_result(writer: NodeWriter, sizes: Sequence[tuple[Wire, int] | int]) -> Input:
    """Gives a shape for Reshape, of numbers and of the sizes of axes."""
    shape = [size if isinstance(size, int) else size[0].shape[size[1]] for size in sizes]
    if shape.count(DYNAMIC) < 2:
        return writer.lengths([-1 if size == DYNAMIC else size for size in shape])
    parts = (writer.lengths([n]) if isinstance(n, int) else size_along(writer, *n) for n in sizes)
    return writer.node("Concat", *parts, axis=0)


def _size(writer: NodeWriter, step: Step) -> Held:
    vector = size_along(writer, step.inputs[0], step.options["axis"])
    return Held(writer.node("Gather", vector, np.zeros((), INDEX)), INDEX, ())


def _range(writer: NodeWriter, step: Step) -> Held:
    count = writer.read(step.inputs[0])
    return Held(writer.node("Range", np.zeros((), INDEX), count, np.ones((), INDEX)), INDEX, (0,))


WRITERS: dict[str, StepWriter] = {
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "gather": _gather,
    "size": _size,
    "range": _range,
    qnn.TakeOp.name: _take,
}
