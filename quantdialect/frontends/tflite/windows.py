"""Pooling and resizing."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import math
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import mapped
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.resizing import resize_linear, resize_nearest, within_edges
from quantdialect.builder.shapes import element_of
from quantdialect.builder.windows import WindowAxis, average_pool, pool, window_of
from quantdialect.dialect.qnn import AveragePoolOp, MaxPoolOp, ResizeOp, TakeOp
from quantdialect.dialect.qnn.base import window_options
from quantdialect.frontends.tflite.elementwise import activated, has_one_grid
from quantdialect.frontends.tflite.late_operands import require_sizes
from quantdialect.frontends.tflite.node import Converter, Node, is_real, retyped
from quantdialect.frontends.tflite.reader import check_shape
from quantdialect.params.functions import Coordinates, Resizing

_MAX_STEP = 2**15
"""The kernels keep a window's strides and padding in 16 bits."""

_MAX_RESIZED = 2**16


def padded_window(
    node: Node, lengths: Sequence[int], sizes: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> list[WindowAxis]:
    """Reads an operator's window, for an image whose height and width are `lengths`."""
    window = window_of(sizes, [node.option("StrideH"), node.option("StrideW")], dilations)
    if any(max(axis.stride, axis.extent // 2) >= _MAX_STEP for axis in window):
        raise ValueError("its strides must be below 2^15, and its window's sizes below 2^16")
    if (padding := node.choice("Padding", "Padding")) == "VALID":
        return window
    if padding != "SAME":
        raise ValueError(f"its padding is {padding}, not SAME or VALID")
    return [axis.with_same_padding(length) for axis, length in zip(window, lengths, strict=True)]


def _pooling_window(node: Node) -> list[WindowAxis]:
    node.input(0, rank=4)
    sizes = node.option("FilterHeight"), node.option("FilterWidth")
    return padded_window(node, node.shape(0)[1:3], sizes)


def _average_pool(node: Node) -> SSAValue:
    window, image = _pooling_window(node), node.input(0)
    if is_real(image):
        return node.clamped(average_pool(node.emit, image, window, "NHWC"))
    op = AveragePoolOp(
        # The kernel averages codes, and never reads the input's scale.
        retyped(node.emit, image, node.type),
        node.type,
        window=[axis.size for axis in window],
        **window_options(window),
        **node.rescaling,
    )
    return node.checked(op)


def _l2_pool(node: Node) -> SSAValue:
    emit, window = node.emit, _pooling_window(node)
    squares = mapped(emit, node.input(0), lambda emit, x: emit.mul(x, x))
    means = average_pool(emit, squares, window, "NHWC")
    return node.clamped(mapped(emit, means, lambda emit, x: emit.apply(math.SqrtOp, x)))


def _max_pool(node: Node) -> SSAValue:
    window, image = _pooling_window(node), node.input(0)
    if has_one_grid(image):
        op = MaxPoolOp(image, window=[axis.size for axis in window], **window_options(window))
        return activated(node, node.checked(op))
    codes = node.codes(0)
    largest = Accumulator.maximum(element_of(codes.type), node.output.type != "UINT8")
    return activated(node, pool(node.emit, codes, window, "NHWC", largest))


def _resizings(node: Node) -> dict[int, Resizing]:
    node.input(0, rank=4)
    shape = node.shape(0)
    sizes = node.integers(1, "size", 2) if node.is_constant(1) else node.declared_shape(0)[1:3]
    if len(sizes) != 2 or not all(0 < size <= _MAX_RESIZED for size in (*sizes, *shape[1:3])):
        raise ValueError(f"it cannot resize {list(shape)} to {sizes}: sizes go from 1 to 2^16")
    check_shape([shape[0], *sizes, shape[3]])
    if not node.is_constant(1):
        node.borrow_kernel("run-time size in")
        require_sizes(node, 1, "size", sizes)
    if node.option("AlignCorners"):
        coordinates = Coordinates.ALIGN_CORNERS
    else:
        is_centered = node.option("HalfPixelCenters")
        coordinates = Coordinates.HALF_PIXEL if is_centered else Coordinates.ASYMMETRIC
    return {axis: Resizing(shape[axis], sizes[axis - 1], coordinates) for axis in (1, 2)}


def _resize_bilinear(node: Node) -> SSAValue:
    resizings, image = _resizings(node), node.input(0)
    if node.option("AlignCorners") and node.option("HalfPixelCenters"):
        raise ValueError("it cannot have both align_corners and half_pixel_centers")
    if is_real(image):
        places = {axis: resizing.places(np.float32) for axis, resizing in resizings.items()}
        return resize_linear(node.emit, image, places)
    if node.output.type == "INT16":
        node.borrow_kernel("int16")
    op = ResizeOp(
        retyped(node.emit, image, node.type),
        node.type,
        sizes={axis: resizing.after for axis, resizing in resizings.items()},
        coordinates=resizings[1].coordinates,
        runtime=node.runtime,
    )
    return node.checked(op)


def _resize_nearest(node: Node) -> SSAValue:
    is_centered = bool(node.option("HalfPixelCenters"))
    chosen = {axis: each.nearest(is_centered) for axis, each in _resizings(node).items()}
    if has_one_grid(image := node.input(0)):
        return node.checked(TakeOp(image, indices=within_edges(image, chosen)))
    return resize_nearest(node.emit, node.codes(0), chosen)


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": _average_pool,
    "L2_POOL_2D": _l2_pool,
    "MAX_POOL_2D": _max_pool,
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
}
