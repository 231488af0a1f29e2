"""Convolutions and matrix products, of codes or of floats."""

import math
from dataclasses import replace

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.windows import Window, WindowAxis, spatial_axes
from quantdialect.dialect import qnn
from quantdialect.dialect.base import is_set
from quantdialect.exporters.steps import Step
from quantdialect.exporters.tflite.movement import padded, sliced
from quantdialect.exporters.tflite.operators import (
    OperatorsOfStep,
    OperatorWriter,
    Placed,
    arranged,
    plain,
)
from quantdialect.exporters.tflite.shapes import with_last
from quantdialect.exporters.tflite.tensors import ElementFormat
from quantdialect.exporters.tflite.weights import WeightedLayer
from quantdialect.exporters.tflite.windows import (
    SAME,
    VALID,
    as_image,
    channels_last,
    fitted,
    float_layout,
    positions,
)
from quantdialect.frontends.tflite.reader import FileTensor
from quantdialect.support.runtime_registry import LITERT


def _conv(writer: OperatorWriter, step: Step) -> Placed:
    op, (x, w, *_), y = step.op, step.inputs, step.result
    if isinstance(op, qnn.ConvOp):
        layout, filter_layout, window, groups = op.layout, op.filter_layout, op.window, op.groups
    else:
        layout, window, groups = float_layout(x), step.options["window"], step.options["groups"]
        filter_layout = "OI" + layout[2:]
    order = channels_last(layout)
    letters = ("O", *(layout[axis] for axis in spatial_axes(layout)), "I")
    layer = WeightedLayer(writer, step, x, w, order[-1])
    filter, _ = as_image(writer, layer.weights(tuple(map(filter_layout.index, letters))), window)
    image, window = as_image(writer, layer.input(order), window)
    shape = [image.shape[0], *positions(image, window), filter.shape[0]]
    result = _transposed(layer, image, filter, window, shape) if groups == 1 else None
    if result is None:
        image, window = _spread(writer, image, window)
        image, options = fitted(writer, image, window)
        options |= {"DilationHFactor": window[0].dilation, "DilationWFactor": window[1].dilation}
        kind = "CONV_2D"
        # The depthwise kernel for 16 bits has only wide sums.
        has_kernel = x.dtype.itemsize != 2 or layer.has_wide_sums
        if filter.shape[3] == 1 and (groups > 1 or filter_layout[-1] == "O") and has_kernel:
            kind, options["DepthMultiplier"] = "DEPTHWISE_CONV_2D", shape[3] // groups
            filter = _rearranged(writer, filter, (3, 1, 2, 0))
        result = layer.written(kind, image, filter, shape, **options)
    return Placed(writer.reshaped(result, arranged(y.shape, order)), order)


def _rearranged(writer: OperatorWriter, x: FileTensor, places: tuple[int, ...]) -> FileTensor:
    if x.data is not None:
        return writer.constant(x.data.transpose(places), ElementFormat.of(x))
    return writer.reshaped(
        writer.transposed(x, places), arranged(x.shape, places), ElementFormat.of(x)
    )


def _transposed(
    layer: WeightedLayer, x: FileTensor, filter: FileTensor, window: Window, shape: list[int]
) -> FileTensor | None:
    """Writes a convolution over an input with gaps as TRANSPOSE_CONV, if that can express it."""
    writer, lengths = layer.writer, x.shape[1:3]
    has_gaps = any(axis.input_dilation > 1 for axis in window) or layer.kernel == "col2im"
    is_plain = all(axis.stride == 1 and axis.extent == axis.size for axis in window)
    has_kernel = x.type != "INT16" or layer.has_wide_sums or not writer.is_micro
    if not (has_gaps and is_plain and has_kernel) or filter.data is None:
        return None
    forward = [WindowAxis(axis.size, axis.input_dilation) for axis in window]
    crops = [axis.size - 1 - axis.before for axis in window]
    same = [axis.with_same_padding(size) for axis, size in zip(forward, shape[1:3], strict=True)]
    made = [axis.positions(size) for axis, size in zip(same, shape[1:3], strict=True)]
    is_same = ([axis.before for axis in same], made) == (crops, [*lengths])
    full = np.subtract(lengths, 1) * [axis.stride for axis in forward] + [a.size for a in forward]
    sizes = np.maximum(full, np.add(crops, shape[1:3]))
    # XNNPACK leaves a SAME window that is smaller than its stride to another kernel.
    has_holes = any(axis.stride > axis.size for axis in forward)
    if is_same and (not has_holes or layer.kernel == "col2im"):
        padding, crops, sizes = SAME, [0, 0], np.array(shape[1:3])
    elif min(crops) >= 0 and (sizes - full < [axis.stride for axis in forward]).all():
        padding = VALID
    else:
        return None
    filter = writer.constant(filter.data[:, ::-1, ::-1], ElementFormat.of(filter))
    options = {"Padding": padding, "StrideH": forward[0].stride, "StrideW": forward[1].stride}
    result = layer.written(
        "TRANSPOSE_CONV", x, filter, [shape[0], *sizes.tolist(), shape[3]], **options
    )
    return sliced(writer, result, [0, *crops, 0], shape)


def _spread(writer: OperatorWriter, x: FileTensor, window: Window) -> tuple[FileTensor, Window]:
    """Puts the gaps of a transposed convolution into the image."""
    window = list(window)
    for axis, moves in enumerate(window, 1):
        if gap := moves.input_dilation - 1:
            shape = list(x.shape)
            rows = [math.prod(shape[: axis + 1]), 1, math.prod(shape[axis + 1 :])]
            shape[axis] *= gap + 1
            spread = padded(writer, writer.reshaped(x, rows), [(0, 0), (0, gap), (0, 0)])
            x = writer.reshaped(spread, shape)
            window[axis - 1] = replace(moves, input_dilation=1, after=moves.after - gap)
    return x, window


def _matmul(writer: OperatorWriter, step: Step) -> Placed:
    op, (a, b, *bias), y = step.op, step.inputs, step.result
    is_formed = isinstance(op, qnn.MatmulOp)
    flips = [is_set(op.transpose_lhs), is_set(op.transpose_rhs)] if is_formed else [False, False]
    summed = max(a.rank - 1 - flips[0], 0), max(b.rank - 2 + flips[1], 0)
    ending = step.options.get("requantize")
    is_batch = ending.kernel == "batch_matmul" if ending else a.values is b.values is None
    if bias or not is_batch:
        if b.rank <= 2 and (b.values is not None or a.values is None or a.rank > 2):
            channel = y.rank - 1 if b.rank == 2 else None
            return _fully_connected(WeightedLayer(writer, step, a, b, channel), *summed)
        if a.rank <= 2:
            channel = max(y.rank - 2, 0) if a.rank == 2 else None
            return _fully_connected(WeightedLayer(writer, step, b, a, channel), *summed[::-1])
    if bias:
        raise Unwritable("BATCH_MATMUL takes no bias")
    layer = WeightedLayer(writer, step, a, b, None)
    orders = [
        (*range(wire.rank - 2), *(wire.rank - 1 - n for n in range(min(wire.rank, 2))))
        if flip
        else plain(wire)
        for wire, flip in zip((a, b), flips, strict=True)
    ]
    # The kernel transposes its second factor, unless that comes with the summed axis last.
    is_adjoint = b.rank > 1 and writer.order(b)[-1] == summed[1]
    if is_adjoint:
        orders[1] = (*orders[1][:-2], *orders[1][:-3:-1])
    lhs, rhs = layer.input(orders[0]), layer.weights(orders[1])
    lhs = writer.reshaped(lhs, (1, *lhs.shape)) if a.rank == 1 else lhs
    rhs = writer.reshaped(rhs, (*rhs.shape, 1)) if b.rank == 1 else rhs
    batch = np.broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
    shape = [*batch, lhs.shape[-2], rhs.shape[-1 - is_adjoint]]
    result = layer.written("BATCH_MATMUL", lhs, rhs, shape, AdjY=is_adjoint)
    return Placed(writer.reshaped(result, y.shape), plain(y))


def _fully_connected(layer: WeightedLayer, summed: int, summed_in_weights: int) -> Placed:
    """Multiplies the rows of the input, in the order in which they are held, by a matrix."""
    writer, x, w, y = layer.writer, layer.x, layer.w, layer.step.result
    weights = layer.weights((*(n for n in plain(w) if n != summed_in_weights), summed_in_weights))
    weights = writer.reshaped(weights, [math.prod(weights.shape[:-1]), weights.shape[-1]])
    order = with_last(writer, x, summed)
    rows, weights = _unflattened(layer, weights, summed) or (layer.input(order), weights)
    shape = [*rows.shape[:-1], weights.shape[0]]
    if layer.ending and writer.runtime.name == LITERT and layer.kernel in (None, "conv"):
        # LiteRT's FULLY_CONNECTED has a rounding of its own.
        image, filter = (
            writer.reshaped(m, [math.prod(m.shape[:-1]), 1, 1, m.shape[-1]])
            for m in (rows, weights)
        )
        steps = dict.fromkeys(("StrideH", "StrideW", "DilationHFactor", "DilationWFactor"), 1)
        result = layer.written("CONV_2D", image, filter, [image.shape[0], 1, 1, shape[-1]], **steps)
    else:
        rows = rows if len(shape) > 1 else writer.reshaped(rows, [1, *rows.shape])
        shape = [*rows.shape[:-1], shape[-1]]
        result = layer.written("FULLY_CONNECTED", rows, weights, shape, KeepNumDims=len(shape) > 2)
    channel = [] if layer.channel_axis is None else [layer.channel_axis]
    free = [axis for axis in plain(x) if axis != summed]
    others = [axis for axis in plain(y) if axis not in channel]
    order = (*(others[free.index(axis)] for axis in order[:-1]), *channel)
    return Placed(writer.reshaped(result, arranged(y.shape, order)), order)


def _unflattened(
    layer: WeightedLayer, weights: FileTensor, summed: int
) -> tuple[FileTensor, FileTensor] | None:
    """Flattens an image as it is held, and reorders the weights to match."""
    writer, x, flatten = layer.writer, layer.x, layer.x.made_by("reshape")
    if flatten is None or weights.data is None or (x.rank, summed) != (2, 1):
        return None
    order = writer.order(image := flatten.inputs[0])
    if order[:1] != (0,) or image.shape[0] != x.shape[0] or image.quantized != x.quantized:
        return None
    columns = weights.data.reshape(-1, *image.shape[1:]).transpose(order).reshape(weights.shape)
    rows = writer.reshaped(layer.input(order, image), x.shape)
    return rows, writer.constant(columns, ElementFormat.of(weights))


WRITERS: dict[str, OperatorsOfStep] = {
    qnn.ConvOp.name: _conv,
    qnn.MatmulOp.name: _matmul,
    "conv": _conv,
    "matmul": _matmul,
}
