"""Windows over images, which are NHWC and have only SAME or VALID padding. Pooling and resizing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.windows import Window, WindowAxis, spatial_axes
from quantdialect.dialect import qnn
from quantdialect.dialect.base import is_set
from quantdialect.exporters.steps import Step, Wire
from quantdialect.exporters.tflite.kernels import regridded
from quantdialect.exporters.tflite.movement import gathered, padded, sliced
from quantdialect.exporters.tflite.operators import (
    OperatorsOfStep,
    OperatorWriter,
    Order,
    Placed,
    arranged,
)
from quantdialect.exporters.tflite.tensors import F32, ElementFormat, lowest
from quantdialect.frontends.tflite.reader import FileTensor
from quantdialect.params.functions import Coordinates, Resizing

SAME, VALID = 0, 1


def channels_last(layout: str) -> Order:
    if len(layout) > 4:
        raise Unwritable(f"its window has {len(layout) - 2} axes, and the kernels take two")
    return (layout.index("N"), *spatial_axes(layout), layout.index("C"))


def float_layout(x: Wire) -> str:
    """Names the axes of a step that comes from loops."""
    return "NC" + "DHW"[: x.rank - 2] if x.rank < 6 else "?" * x.rank


def as_image(
    writer: OperatorWriter, x: FileTensor, window: Window
) -> tuple[FileTensor, list[WindowAxis]]:
    """Gives an image or a filter, whose channels are last, both a height and a width."""
    units = 2 - len(window)
    image = writer.reshaped(x, [x.shape[0], *[1] * units, *x.shape[1:]])
    return image, [*[WindowAxis(1)] * units, *window]


def positions(x: FileTensor, window: Window) -> list[int]:
    return [axis.positions(length) for axis, length in zip(window, x.shape[1:3], strict=True)]


def _own_padding(x: FileTensor, window: Window) -> int | None:
    """Finds the padding with which the kernel itself visits the same places."""
    lengths = x.shape[1:3]
    valid = [replace(axis, before=0, after=0) for axis in window]
    same = [axis.with_same_padding(length) for axis, length in zip(window, lengths, strict=True)]
    for padding, own in ((VALID, valid), (SAME, same)):
        if all(
            a.before == b.before
            and a.extent <= n + a.before + a.after
            and a.positions(n) == b.positions(n)
            for a, b, n in zip(own, window, lengths, strict=True)
        ):
            return padding
    return None


def fitted(
    writer: OperatorWriter,
    x: FileTensor,
    window: Window,
    filler: FileTensor | None = None,
    may_pad_itself: bool = True,
) -> tuple[FileTensor, dict[str, Any]]:
    """Pads and crops an image as far as the kernel cannot, and gives the window's options."""
    padding = _own_padding(x, window)
    if padding is None or (padding == SAME and not may_pad_itself):
        spans = [
            (n - 1) * a.stride + a.extent for a, n in zip(window, positions(x, window), strict=True)
        ]
        amounts = [
            (max(axis.before, 0), max(span - axis.before - length, 0))
            for axis, span, length in zip(window, spans, x.shape[1:3], strict=True)
        ]
        x, padding = padded(writer, x, [(0, 0), *amounts, (0, 0)], filler), VALID
        if any(min(axis.before, axis.after) < 0 for axis in window):
            starts = [max(-axis.before, 0) for axis in window]
            x = sliced(writer, x, [0, *starts, 0], [x.shape[0], *spans, x.shape[3]])
    return x, {"Padding": padding, "StrideH": window[0].stride, "StrideW": window[1].stride}


def _pooled(
    writer: OperatorWriter,
    kind: str,
    x: FileTensor,
    window: Window,
    filler: float | None = None,
    counts_padding: bool = False,
) -> FileTensor:
    rank = len(window)
    x, window = as_image(writer, x, window)
    if any(axis.extent != axis.size for axis in window):
        raise Unwritable("its kernel takes no dilations")
    shape = [x.shape[0], *positions(x, window), x.shape[3]]
    is_padded = any(max(axis.before, axis.after) > 0 for axis in window)
    if filler is None and is_padded and not counts_padding and _own_padding(x, window) is None:
        y = _from_every_average(writer, x, window, shape)
    else:
        number = None if filler is None else writer.constant(filler, ElementFormat.of(x))
        x, options = fitted(writer, x, window, number, not counts_padding)
        options |= {"FilterHeight": window[0].size, "FilterWidth": window[1].size}
        y = writer.add(kind, [x], shape, **options)
    return writer.reshaped(y, [shape[0], *shape[3 - rank :]])


def _from_every_average(
    writer: OperatorWriter, x: FileTensor, window: Window, shape: Sequence[int]
) -> FileTensor:
    """Picks from the averages at every place, since only SAME padding is left out of a mean."""
    dense = [replace(axis, stride=1).with_same_padding(1) for axis in window]
    starts = [0, *(own.before - axis.before for own, axis in zip(dense, window, strict=True)), 0]
    strides = [1, *(axis.stride for axis in window), 1]
    if min(starts) < 0 or (starts + np.subtract(shape, 1) * strides >= x.shape).any():
        raise Unwritable("it leaves more padding out of its averages than SAME padding has")
    return sliced(writer, _pooled(writer, "AVERAGE_POOL_2D", x, dense), starts, shape, strides)


def _average_pool(writer: OperatorWriter, step: Step) -> Placed:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.AveragePoolOp)
    order = channels_last(op.layout)
    image = writer.read(x, order, writer.format(x, order, writer.takes_unsigned(x)))
    means = _pooled(writer, "AVERAGE_POOL_2D", image, op.window, None, is_set(op.counts_padding))
    return regridded(writer, step, means, order)


def _max_pool(writer: OperatorWriter, step: Step) -> Placed:
    op, (x,) = step.op, step.inputs
    is_formed = isinstance(op, qnn.MaxPoolOp)
    order = channels_last(op.layout if is_formed else float_layout(x))
    format = writer.format(x, order, writer.takes_unsigned(x))
    format = format if len(format.scales) == 1 else ElementFormat(format.dtype)
    least = float(np.finfo(F32).min) if x.dtype.kind == "f" else lowest(format.dtype)
    window = op.window if is_formed else step.options["window"]
    return Placed(
        _pooled(writer, "MAX_POOL_2D", writer.read(x, order, format), window, least), order
    )


def _float_pool(writer: OperatorWriter, step: Step) -> Placed:
    (x,), window = step.inputs, step.options["window"]
    if x.dtype.kind != "f":
        raise Unwritable("the format has no sum of integers over a window")
    order = channels_last(float_layout(x))
    y = _pooled(writer, "AVERAGE_POOL_2D", writer.read(x, order), window, counts_padding=True)
    if step.kind == "sum_pool":
        count = math.prod(axis.size for axis in window)
        y = writer.add("MUL", [y, writer.constant([count], ElementFormat(F32))])
    return Placed(y, order)


def _resized(
    writer: OperatorWriter, step: Step, axes: Sequence[int], resize: Callable[..., FileTensor]
) -> Placed:
    """Resizes one or two axes, with those that are held before them as the batch."""
    (x,), y = step.inputs, step.result
    first = min(map(writer.order(x).index, axes))
    outer = writer.order(x)[:first]
    inner = [axis for axis in writer.order(x)[first:] if axis not in axes]
    order, units = (*outer, *axes, *inner), [1] * (2 - len(axes))
    batch, channels = (math.prod(arranged(x.shape, each)) for each in (outer, inner))
    before, after = ([*units, *arranged(wire.shape, axes)] for wire in (x, y))
    image = writer.read(x, order, writer.format(x, order, writer.takes_unsigned(x)))
    image = writer.reshaped(image, [batch, *before, channels])
    result = resize([image, writer.constant(after)], [batch, *after, channels])
    return Placed(writer.reshaped(result, arranged(y.shape, order)), order)


def _resize(writer: OperatorWriter, step: Step) -> Placed:
    op = step.op
    assert isinstance(op, qnn.ResizeOp)
    if len(op.resizings) > 2:
        raise Unwritable("it resizes three axes, and the kernels take two")
    options = {
        "AlignCorners": op.coordinates_attr.data == Coordinates.ALIGN_CORNERS,
        "HalfPixelCenters": op.coordinates_attr.data == Coordinates.HALF_PIXEL,
    }
    resize = partial(writer.add, "RESIZE_BILINEAR", **options)
    return regridded(writer, step, *_resized(writer, step, list(op.resizings), resize), True)


def _take(writer: OperatorWriter, step: Step) -> Placed:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.TakeOp)
    is_image = 0 < len(op.indices) <= 2 and x.grids.scale.size == x.grids.zero_point.size == 1
    for aligns, is_centered in product((False, True), repeat=2) if is_image else ():
        coordinates = Coordinates.ALIGN_CORNERS if aligns else Coordinates.ASYMMETRIC
        if not (aligns and is_centered) and all(
            np.array_equal(
                Resizing(x.shape[axis], len(indices), coordinates)
                .nearest(is_centered)
                .clip(0, x.shape[axis] - 1),
                indices,
            )
            for axis, indices in op.indices.items()
        ):
            options = {"AlignCorners": aligns, "HalfPixelCenters": is_centered}
            resize = partial(writer.add, "RESIZE_NEAREST_NEIGHBOR", **options)
            return _resized(writer, step, list(op.indices), resize)
    order = writer.order(x)
    tensor = writer.read(x, order, writer.format(x, order, writer.takes_unsigned(x)))
    for axis, indices in op.indices.items():
        if np.array_equal(indices, np.arange(x.shape[axis])[::-1]):
            tensor = writer.add("REVERSE_V2", [tensor, writer.constant([order.index(axis)])])
        else:
            tensor = gathered(writer, tensor, writer.constant(indices), order.index(axis))
    return Placed(tensor, order)


WRITERS: dict[str, OperatorsOfStep] = {
    qnn.AveragePoolOp.name: _average_pool,
    qnn.MaxPoolOp.name: _max_pool,
    qnn.ResizeOp.name: _resize,
    qnn.TakeOp.name: _take,
    "max_pool": _max_pool,
    "average_pool": _float_pool,
    "sum_pool": _float_pool,
}
