"""Convolutions and matrix products: in integers, in floats, or hybrid."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.windows import WindowAxis, add_bias, convolution
from quantdialect.dialect.qnn import ConvOp, MatmulOp
from quantdialect.dialect.qnn.base import window_options
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.tflite.blockwise import real_weights
from quantdialect.frontends.tflite.elementwise import requantized
from quantdialect.frontends.tflite.hybrid import HybridLayer, rounded_rows
from quantdialect.frontends.tflite.late_operands import require_sizes
from quantdialect.frontends.tflite.node import Converter, Node, is_quantized, is_real, retyped
from quantdialect.frontends.tflite.reader import check_shape
from quantdialect.frontends.tflite.windows import padded_window
from quantdialect.frontends.transposed_convolution import flipped, transposed_window
from quantdialect.support.arrays import Array


def _conv(node: Node) -> SSAValue:
    image, filter = node.input(0, rank=4), node.input(1, rank=4)
    channels, per_group = shape_of(image.type)[3], shape_of(filter.type)[3]
    if not per_group or not channels or channels % per_group:
        raise ValueError(f"its filter has {per_group} channels, but its input has {channels}")
    groups, scales = channels // per_group, node.tensor(1).scales
    # LiteRT has an older hybrid kernel for one scale, which quantizes without a zero point.
    is_symmetric = groups == 1 and np.unique(scales).size == 1
    window = _dilated_window(node, filter)
    return _convolved(node, image, filter, _bias(node, 2), window, "OHWI", groups, is_symmetric)


def _depthwise_conv(node: Node) -> SSAValue:
    image, filter = node.input(0, rank=4), node.input(1, rank=4)
    window, groups = _dilated_window(node, filter), shape_of(image.type)[3]
    # LiteRT goes by the shapes alone.
    if groups * node.option("DepthMultiplier") != shape_of(filter.type)[3]:
        node.borrow_kernel("implied depth multiplier in")
    return _convolved(node, image, filter, _bias(node, 2), window, "IHWO", groups)


def _dilated_window(node: Node, filter: SSAValue) -> list[WindowAxis]:
    dilations = node.option("DilationHFactor"), node.option("DilationWFactor")
    return padded_window(node, node.shape(0)[1:3], shape_of(filter.type)[1:3], dilations)


def _transpose_conv(node: Node) -> SSAValue:
    """A convolution with the flipped filter, over the input with gaps between its elements."""
    image, filter = node.input(2, rank=4), node.input(1, rank=4)
    if node.is_constant(0):
        shape = node.integers(0, "output shape", 4)
    else:
        require_sizes(node, 0, "output shape", shape := node.declared_shape(2))
    check_shape(shape)
    if node.has_new_batch(2) and shape[0] == node.tensor(2).shape[0]:
        node.follows_batch()
        shape[0] = node.shape(2)[0]
    if (shape[0], shape[3]) != (node.shape(2)[0], node.shape(1)[0]) or 0 in (
        *shape,
        *node.shape(2),
    ):
        raise ValueError(f"it cannot make the shape {shape} from {image.type}")
    forward = padded_window(node, shape[1:3], shape_of(filter.type)[1:3])
    window: list[WindowAxis] = []
    for axis, length, result in zip(forward, shape_of(image.type)[1:3], shape[1:3], strict=True):
        covered = (length - 1) * axis.stride + axis.extent - axis.before - axis.after
        window.append(transposed_window(axis, result - covered))
    codes = flipped(node.emit, node.codes(1), (1, 2))
    filter = retyped(node.emit, codes, element_of(filter.type))
    return _convolved(node, image, filter, _bias(node, 3), window, "OHWI", 1)


def _convolved(
    node: Node,
    image: SSAValue,
    filter: SSAValue,
    bias: SSAValue | None,
    window: Sequence[WindowAxis],
    filter_layout: str,
    groups: int,
    is_symmetric: bool = False,
) -> SSAValue:
    convolve = partial(
        ConvOp,
        filter_layout=filter_layout,
        input_dilations=[axis.input_dilation for axis in window],
        groups=groups,
        **window_options(window),
    )
    if is_real(image) and is_real(filter):
        sums = convolution(node.emit, image, filter, window, "NHWC", filter_layout, groups=groups)
        return _real_result(node, sums, bias)
    if is_real(image):
        layer = HybridLayer(node, filter, filter_layout.index("O"), is_symmetric)
        return _real_result(node, layer.apply(image, [1, 2, 3], convolve), bias)
    filter = filter if node.output.type == "UINT8" else _without_zero_point(node, filter)
    sums = convolve(image, filter, bias, bits=_bits(node, image, bias))
    kernel = "transpose_conv" if node.operator.kind == "TRANSPOSE_CONV" else "conv"
    return requantized(node, node.checked(sums), kernel)


def _fully_connected(node: Node) -> SSAValue:
    emit, has_blocks = node.emit, node.tensor(1).blocks is not None
    weights = real_weights(node, 1) if has_blocks else node.input(1, rank=2)
    bias = _bias(node, 2)
    if (format := node.choice("WeightsFormat", "FullyConnectedOptionsWeightsFormat")) != "DEFAULT":
        raise ValueError(f"its weights are in the format {format}, which is not supported")
    shape, (_, depth) = node.shape(0), shape_of(weights.type)
    keeps_axes = node.option("KeepNumDims")
    if not depth or math.prod(shape) % depth or (keeps_axes and shape[-1:] != (depth,)):
        raise ValueError(f"an input of shape {list(shape)} has no rows of {depth}")
    rows = node.input(0)
    if not keeps_axes:
        flat = reshape(emit, node.codes(0), [math.prod(shape) // depth, depth])
        rows = rows if len(shape) == 2 and shape[1] == depth else _like(node, flat, rows)

    if has_blocks:
        # Only LiteRT's optimized kernel has them. It rounds each row of its input to 8 bits.
        node.lacks_kernel("blockwise")
        rows = rounded_rows(emit, rows)

    scales, kernel = node.tensor(1).scales, "matmul"
    if is_quantized(rows) and scales.size > 1:
        weights = _without_zero_point(node, weights)
    if node.tensor(1).type == "INT16":
        node.borrow_kernel("16x16")
        kernel = "batch_matmul"
    return _multiplied(node, rows, weights, bias, False, True, kernel)


def _batch_matmul(node: Node) -> SSAValue:
    if min(len(node.shape(0)), len(node.shape(1))) < 2:
        raise ValueError("its inputs must have rank 2 or more")
    transposes = bool(node.option("AdjX")), bool(node.option("AdjY"))
    lhs, rhs = node.broadcast_inputs()
    if is_quantized(lhs):
        if max(node.tensor(0).scales.size, node.tensor(1).scales.size) > 1:
            raise ValueError("it has a scale for each channel, which both runtimes misread")
        if node.tensor(0).type != node.tensor(1).type:
            node.borrow_kernel("16x8")
        if node.output.type == "UINT8":
            node.lacks_kernel("uint8")
    return _multiplied(node, lhs, rhs, None, *transposes, "batch_matmul")


def _multiplied(
    node: Node,
    lhs: SSAValue,
    rhs: SSAValue,
    bias: SSAValue | None,
    transpose_lhs: bool,
    transpose_rhs: bool,
    kernel: str,
) -> SSAValue:
    flags = {"transpose_lhs": transpose_lhs, "transpose_rhs": transpose_rhs}
    multiply = partial(MatmulOp, transpose_lhs=transpose_lhs, transpose_rhs=transpose_rhs)
    if is_real(lhs) and is_real(rhs):
        return _real_result(node, matmul(node.emit, lhs, rhs, None, **flags), bias)
    if is_real(lhs):
        lhs_rank, rhs_rank = len(shape_of(lhs.type)), len(shape_of(rhs.type))
        is_symmetric = not node.option("AsymmetricQuantizeInputs")
        layer = HybridLayer(node, rhs, rhs_rank - 1 - transpose_rhs, is_symmetric)
        return _real_result(node, layer.apply(lhs, [lhs_rank - 1 - transpose_lhs], multiply), bias)
    bits = (
        64 if kernel == "batch_matmul" and node.output.type == "INT16" else _bits(node, lhs, bias)
    )
    return requantized(node, node.checked(multiply(lhs, rhs, bias, bits=bits)), kernel)


def _bias(node: Node, number: int) -> SSAValue | None:
    """Reads a layer's bias. The kernels add its codes, whatever its zero point says."""
    if not node.has(number):
        return None
    bias = node.input(number)
    if len(shape := shape_of(bias.type)) != 1:
        return reshape(node.emit, node.codes(number), [math.prod(shape)])
    return _without_zero_point(node, bias) if is_quantized(bias) else bias


def _bits(node: Node, input: SSAValue, bias: SSAValue | None) -> int:
    """Chooses the width of a layer's sums. 16x8 sums have the type of the bias."""
    if not is_quantized(input) or grids_of(input.type).storage.bits <= 8:
        return 32
    kind = node.operator.kind
    if kind == "DEPTHWISE_CONV_2D":
        # Both runtimes have only a 64-bit kernel.
        return 64
    if bias is None:
        is_narrow = node.choice("QuantizedBiasType", "TensorType") == "INT32"
        is_widened = kind == "TRANSPOSE_CONV" and node.rules.widens_transposed_sums
        return 32 if is_narrow and not is_widened else 64
    if node.tensor(3 if kind == "TRANSPOSE_CONV" else 2).type != "INT32":
        return 64
    if kind == "TRANSPOSE_CONV":
        node.borrow_kernel("32-bit 16x8")
    return 32


def _like(node: Node, codes: SSAValue, model: SSAValue) -> SSAValue:
    return retyped(node.emit, codes, element_of(model.type))


def _without_zero_point(node: Node, weights: SSAValue) -> SSAValue:
    """Drops the weights' zero point, as the kernels for signed weights do."""
    type = element_of(weights.type)
    if not isinstance(type, UniformType) or not type.zero_point_array.any():
        return weights
    scales: Array = type.scale_array
    axis = next(iter(type.blocks()), None)
    return retyped(node.emit, weights, uniform_type(type.storage, f32, scales, 0, axis))


def _real_result(node: Node, sums: SSAValue, bias: SSAValue | None) -> SSAValue:
    if bias is not None and not is_real(bias):
        raise ValueError(f"its bias must be floats, as its input is, not {bias.type}")
    last = len(shape_of(sums.type)) - 1
    return node.clamped(add_bias(node.emit, sums, bias, last, f32))


CONVERTERS: dict[str, Converter] = {
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise_conv,
    "TRANSPOSE_CONV": _transpose_conv,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
}
