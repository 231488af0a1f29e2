"""Moves, which work on codes as they are held."""

from collections.abc import Sequence

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.dialect import DequantizeCastOp
from quantdialect.exporters.steps import INDEX, Step, Wire
from quantdialect.exporters.tflite.operators import (
    OperatorsOfStep,
    OperatorWriter,
    Order,
    Placed,
    arranged,
    plain,
)
from quantdialect.exporters.tflite.tensors import I8, I32, U8, ElementFormat
from quantdialect.frontends.tflite.reader import FileTensor

_MOST_JOINED = 10
"""TFLite Micro's CONCATENATION takes no more inputs."""


def padded(
    writer: OperatorWriter,
    x: FileTensor,
    amounts: Sequence[tuple[int, int]],
    filler: FileTensor | None = None,
) -> FileTensor:
    """Pads each axis before and after, by default with what stands for zero."""
    if not np.any(amounts):
        return x
    shape = [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)]
    zero = x.zero_points[0] if x.zero_points.size else 0
    if filler is None or (filler.data is not None and filler.data == zero):
        return writer.add("PAD", [x, writer.constant(amounts)], shape)
    return writer.add("PADV2", [x, writer.constant(amounts), filler], shape)


def sliced(
    writer: OperatorWriter,
    x: FileTensor,
    starts: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int] | None = None,
) -> FileTensor:
    if strides is None or {*strides} <= {1}:
        if tuple(sizes) == x.shape:
            return x
        return writer.add("SLICE", [x, writer.constant(starts), writer.constant(sizes)], sizes)
    ends = np.add(starts, np.subtract(sizes, 1) * strides) + np.sign(strides)
    # A negative end would count from the other side.
    mask = sum(1 << axis for axis, end in enumerate(ends) if end < 0)
    bounds = map(writer.constant, (starts, ends, strides))
    return writer.add("STRIDED_SLICE", [x, *bounds], sizes, EndMask=mask)


def gathered(
    writer: OperatorWriter, x: FileTensor, indices: FileTensor, axis: int, batch: int = 0
) -> FileTensor:
    shape = (*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :])
    if indices.data is not None and not batch and (np.diff(indices.data.ravel()) == 1).all():
        # SLICE has kernels for more types.
        starts, sizes = [0] * len(x.shape), list(x.shape)
        starts[axis], sizes[axis] = int(indices.data.flat[0]), indices.data.size
        if 0 <= starts[axis] <= x.shape[axis] - sizes[axis]:
            return writer.reshaped(sliced(writer, x, starts, sizes), shape)
    return writer.add("GATHER", [x, indices], shape, Axis=axis, BatchDims=batch)


def _moved(writer: OperatorWriter, step: Step, order: Sequence[int] | None = None) -> Placed:
    """Reads a move's first input, with the scale of its result."""
    x = step.inputs[0]
    order = writer.order(x) if order is None else tuple(order)
    format = writer.format(x, order)
    format = format if step.result.quantized else ElementFormat(format.dtype)
    format = format.with_type(I8) if writer.is_micro and format.dtype == U8 else format
    return Placed(writer.read(x, order, format), order)


def _reshape(writer: OperatorWriter, step: Step) -> Placed:
    (x,), y = step.inputs, step.result
    before, after = ([n for n in plain(wire) if wire.shape[n] != 1] for wire in (x, y))
    if arranged(x.shape, before) == arranged(y.shape, after):
        # Only axes of size 1 come or go, so the others stay in their order.
        held = iter(after[before.index(axis)] for axis in writer.order(x) if axis in before)
        order = tuple(next(held) if axis in after else axis for axis in plain(y))
        return Placed(writer.reshaped(_moved(writer, step).tensor, arranged(y.shape, order)), order)
    return Placed(writer.reshaped(_moved(writer, step, plain(x)).tensor, y.shape), plain(y))


def _transpose(writer: OperatorWriter, step: Step) -> Placed:
    x, order = _moved(writer, step)
    places: Order = step.options["order"]
    return Placed(x, tuple(map(places.index, order)))


def _broadcast(writer: OperatorWriter, step: Step) -> Placed:
    x, order = _moved(writer, step)
    shape = arranged(step.result.shape, order)
    return Placed(writer.add("BROADCAST_TO", [x, writer.constant(shape)], shape), order)


def _constants(step: Step, order: Sequence[int], *names: str) -> list[list[int]]:
    lists = [arranged(step.options[name], order) for name in names]
    if any(type(length) is not int for lengths in lists for length in lengths):
        raise Unwritable("its place in the tensor is known only at run time")
    return lists


def _slice(writer: OperatorWriter, step: Step) -> Placed:
    x, order = _moved(writer, step)
    sizes, strides = _constants(step, order, "sizes", "strides")
    starts: list[int] = []
    for axis, start in enumerate(step.options["starts"][axis] for axis in order):
        if isinstance(start, Wire):
            offsets = writer.constant(np.arange(sizes[axis]) * strides[axis])
            places = writer.add("ADD", [offsets, writer.reshaped(_indices(writer, start), [1])])
            x, start, strides[axis] = gathered(writer, x, places, axis), 0, 1
        starts.append(start)
    return Placed(sliced(writer, x, starts, sizes, strides), order)


def _indices(writer: OperatorWriter, x: Wire) -> FileTensor:
    """Reads indices as int32, the one type that all kernels take."""
    while (cast := x.made_by("cast")) and cast.inputs[0].dtype == I32 and x.dtype == INDEX:
        x = cast.inputs[0]
    if x.values is not None:
        return writer.constant(x.values)
    places = writer.read(x, None, ElementFormat(x.dtype))
    return places if x.dtype == I32 else writer.add("CAST", [places], format=ElementFormat(I32))


def _pad(writer: OperatorWriter, step: Step) -> Placed:
    x, order = _moved(writer, step)
    before, after = _constants(step, order, "before", "after")
    filler = writer.read(step.inputs[1], None, ElementFormat.of(x))
    return Placed(padded(writer, x, [*zip(before, after, strict=True)], filler), order)


def _concat(writer: OperatorWriter, step: Step) -> Placed:
    inputs = [x for x in step.inputs if 0 not in x.shape]
    order = writer.common_order(inputs, step.result.rank)
    # The uint8 kernel is LiteRT's alone.
    typed = next((x for x in (step.result, *inputs) if x.quantized), step.result)
    format, axis = (
        writer.format(typed, order, writer.takes_unsigned(typed)),
        order.index(step.options["axis"]),
    )
    format = format if len(format.scales) == 1 else ElementFormat(format.dtype)
    parts = [writer.read(x, order, format) for x in inputs]
    while len(parts) > 1:
        group, shape = parts[:_MOST_JOINED], [*parts[0].shape]
        shape[axis] = sum(part.shape[axis] for part in group)
        parts = [writer.add("CONCATENATION", group, shape, Axis=axis), *parts[_MOST_JOINED:]]
    return Placed(parts[0], order)


def _gather(writer: OperatorWriter, step: Step) -> Placed:
    (x, indices), axis, batch = step.inputs, step.options["axis"], step.options["batch"]
    places = _indices(writer, indices)
    cast = x.made_by(DequantizeCastOp.name)
    if cast and (table := writer.read(cast.inputs[0])).data is not None and table.scales.size == 1:
        # Only the rows that are asked for become floats.
        rows = gathered(writer, table, places, axis, batch)
        return Placed(
            writer.add("DEQUANTIZE", [rows], format=ElementFormat(x.dtype)), plain(step.result)
        )
    keeps_order = indices.rank == 1 and not batch
    tensor, order = _moved(writer, step, None if keeps_order else plain(x))
    result = gathered(writer, tensor, places, order.index(axis), batch)
    return Placed(result, order if keeps_order else plain(step.result))


def _reinterpret(writer: OperatorWriter, step: Step) -> Placed:
    (x,), to = step.inputs, step.result.dtype
    if x.dtype == to:
        return writer.placed(x)
    bits = writer.read(x, order := writer.order(x), ElementFormat(x.dtype))
    return Placed(writer.add("CAST", [bits], format=ElementFormat(to)), order)


WRITERS: dict[str, OperatorsOfStep] = {
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "concat": _concat,
    "gather": _gather,
    "reinterpret": _reinterpret,
}
