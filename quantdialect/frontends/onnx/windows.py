"""Convolution and pooling, over any number of spatial axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.frontends.onnx.arithmetic import sum_of_products
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.support.elements import bit_width


class _Axis(NamedTuple):
    stride: int
    dilation: int
    before: int
    after: int
    positions: Size


def _window_axes(node: Node, kernel: Sequence[int]) -> list[_Axis]:
    rank = len(kernel)
    strides, dilations = (node.attribute(name, [1] * rank) for name in ("strides", "dilations"))
    pads, auto_pad = node.attribute("pads", [0] * 2 * rank), node.attribute("auto_pad", "NOTSET")
    is_same, rounds_up = auto_pad.startswith("SAME"), node.attribute("ceil_mode", 0)
    if DYNAMIC in kernel or min(*strides, *dilations, *kernel) < 1 or min(pads) < 0:
        raise ValueError("its window must be static and positive, and its padding not negative")
    emit, axes = node.emit, list[_Axis]()
    for axis, size in enumerate(emit.sizes(node.input(0))[2:]):
        stride, extent = strides[axis], (kernel[axis] - 1) * dilations[axis] + 1
        before, after = pads[axis], pads[axis + rank]
        if isinstance(size, SSAValue):
            if rounds_up or is_same:
                raise ValueError("ceil_mode and auto_pad need static spatial sizes")
            positions = emit.div(emit.add(size, before + after - extent + stride), stride)
            axes.append(_Axis(stride, dilations[axis], before, after, positions))
            continue
        positions = (size + before + after - extent) // stride + 1
        if is_same:
            positions = -(-size // stride)
            total = max((positions - 1) * stride + extent - size, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        elif rounds_up and auto_pad != "VALID":
            positions = -(-(size + before + after - extent) // stride) + 1
            # A window that would start in the padding after the input does not count.
            positions -= (positions - 1) * stride >= size + before
        if positions < 1:
            raise ValueError(f"its window of {extent} does not fit an axis of size {size}")
        after = max((positions - 1) * stride + extent - size - before, after)
        axes.append(_Axis(stride, dilations[axis], before, after, positions))
    return axes


def _padded(node: Node, axes: Sequence[_Axis], number: float) -> SSAValue:
    before, after = [0, 0, *(a.before for a in axes)], [0, 0, *(a.after for a in axes)]
    return node.emit.pad(node.input(0), before, after, number)


def _sliding(axes: Sequence[_Axis], first_position: int, first_offset: int) -> list[AffineExpr]:
    return [
        AffineDimExpr(first_position + i) * axis.stride
        + AffineDimExpr(first_offset + i) * axis.dilation
        for i, axis in enumerate(axes)
    ]


def _conv(node: Node) -> SSAValue:
    emit, weights, groups = node.emit, node.input(1), node.attribute("group", 1)
    filters, channels, *kernel = shape_of(weights.type)
    axes = _window_axes(node, kernel)
    value = _padded(node, axes, 0)
    batch, depth, *space = shape_of(value.type)
    if (
        DYNAMIC in (filters, channels)
        or depth not in (DYNAMIC, channels * groups)
        or filters % groups
    ):
        raise ValueError(f"{weights.type} in {groups} groups does not fit {node.input(0).type}")
    value = emit.as_shape(value, [batch, channels * groups, *space])
    batch, _, *space = emit.sizes(value)
    # The loops are batch, (group,) filter, positions, and then channel and offsets.
    group, outputs = ([1], [groups, filters // groups]) if groups > 1 else ([], [filters])
    if group:
        value = emit.expand(value, [[batch], [groups, channels], *([size] for size in space)])
        weights = emit.expand(weights, [outputs, [channels], *([size] for size in kernel)])
    sizes = [batch, *outputs, *(axis.positions for axis in axes)]
    channel = len(sizes)
    image = Indexed(value, [0, *group, channel, *_sliding(axes, 1 + len(outputs), channel + 1)])
    taps = Indexed(weights, [*group, len(outputs), *range(channel, channel + 1 + len(axes))])
    result = sum_of_products(emit, image, taps, sizes, 1 + len(axes))
    result = emit.collapse(result, [1, len(outputs), *[1] * len(axes)])
    if not node.has(2):
        return result
    return emit.elementwise(
        result, element_of(result.type), Emitter.add, Indexed(node.input(2), [1])
    )


def _max_pool(node: Node) -> SSAValue:
    emit, kernel = node.emit, node.attribute("kernel_shape", list[int]())
    axes, element = _window_axes(node, kernel), element_of(node.input(0).type)
    lowest = -math.inf if is_float_type(element) else -node.is_signed << (bit_width(element) - 1)
    value = _padded(node, axes, lowest)
    sizes = [emit.size(value, 0), emit.size(value, 1), *(axis.positions for axis in axes)]
    loops = len(sizes) + len(axes)
    image = Indexed(value, [0, 1, *_sliding(axes, 2, len(sizes))])
    window = Indexed(emit.empty(kernel, element), range(len(sizes), loops))

    def body(emit: Emitter, x: SSAValue, _: SSAValue, largest: SSAValue) -> SSAValue:
        return emit.max(largest, x, node.is_signed)

    return emit.loop([image, window], whole(emit.filled(sizes, lowest, element)), body, loops)


CONVERTERS: dict[str, Converter] = {"Conv": _conv, "MaxPool": _max_pool}
