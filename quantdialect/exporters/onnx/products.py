"""Convolutions and matrix products of codes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import f32

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.windows import spatial_axes
from quantdialect.dialect import UniformQuantizedType, qnn
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.uniform import uniform_type
from quantdialect.exporters.onnx.grids import (
    cast_operands,
    dequantized,
    dequantizer,
    held_type,
    kernel,
    quantized,
    scaled,
    spelled_out,
)
from quantdialect.exporters.onnx.movement import reshaped, shape_of_result
from quantdialect.exporters.onnx.nodes import (
    F32,
    I32,
    U8,
    Held,
    NodeWriter,
    Order,
    StepWriter,
    plain,
)
from quantdialect.exporters.onnx.windows import channels_first, plain_window, window_attributes
from quantdialect.exporters.steps import Step, Wire, constant
from quantdialect.params import Storage
from quantdialect.support.arrays import Array, DType
from quantdialect.support.elements import compact
from quantdialect.support.runtime_registry import ONNXRUNTIME


class _Scales(NamedTuple):
    """Those of the two factors, whose product in float32 is the scale of the sums."""

    input: Array
    weights: Array


def _scales(step: Step, channel_axis: int) -> _Scales | None:
    """Finds the scales of a group. None unless they change along the channels alone."""
    x, sums = step.inputs[0].grids, step.options["sums"].grids.scale
    is_per_channel = not sums.ndim or sums.size == sums.shape[channel_axis]
    if not is_per_channel or max(x.scale.size, x.zero_point.size) > 1:
        return None
    steps, own = sums.ravel().astype(F32), x.scale.reshape(()).astype(F32)
    weights = (sums.ravel() / x.scale.item()).astype(F32)
    # A factor that forming has put into the sums' scale, or a scale that is no float32.
    is_product = np.array_equal(own * weights, steps)
    return _Scales(own, weights) if is_product else _Scales(np.ones((), F32), steps)


def _weights(writer: NodeWriter, w: Wire, order: Order, scale: Array, axis: int) -> str:
    shape = [scale.size if each == order[axis] else 1 for each in range(w.rank)]
    return dequantized(writer, w, order, _weights_type(writer, w), scale.reshape(shape))


def _weights_type(writer: NodeWriter, w: Wire) -> DType:
    """Int8 weights have the fastest kernels, but only uint8 ones can be shared between layers."""
    is_own = w.values is not None and len(writer.graph.readers.get(w, ())) < 2
    return w.dtype if is_own else held_type(w)


def _bias(writer: NodeWriter, step: Step, scales: _Scales, channels: int) -> str | None:
    if len(step.inputs) < 3:
        return None
    bias, steps = step.inputs[2], compact(scales.input * scales.weights)
    assert bias.values is not None
    codes = np.broadcast_to(bias.values.reshape(-1), channels)
    # The 8-bit kernels add in 32 bits.
    if step.inputs[0].dtype.itemsize > 1 and not np.array_equal(codes.astype(I32), codes):
        return writer.constant((codes * steps).astype(F32))
    if steps.size == 1:
        return writer.node("DequantizeLinear", codes.astype(I32), steps.reshape(()))
    return writer.node("DequantizeLinear", codes.astype(I32), steps, axis=0)


def _has_kernel(step: Step) -> bool:
    """Whether the session makes one integer kernel of the casts around a float product."""
    x, w, *bias = step.inputs
    if "requantize" not in step.options or any(b.values is None for b in bias):
        return False
    is_narrow = all(wire.dtype.itemsize == 1 for wire in (x, w, step.result))
    return is_narrow and isinstance(step.result.quantized, UniformQuantizedType)


def _with_narrow_weights(step: Step) -> Step:
    """Gives 8 bits back to constant weights from which a frontend has subtracted a zero point."""
    op, (x, w, *bias) = step.op, step.inputs
    assert isinstance(op, ProductOp)
    if w.values is None or w.dtype.itemsize == 1 or w.grids.zero_point.any() or not w.values.size:
        return step
    for axes in (None, op.summed_axes(1))[: 1 + (w.rank == 2)]:
        zero_point = -w.values.min(axes, keepdims=True, initial=0).astype(np.int64)
        codes, scale = w.values + zero_point, w.grids.scale
        scale, zero_point = np.broadcast_arrays(scale, zero_point)
        along = [axis for axis, size in enumerate(scale.shape) if size > 1]
        if max(codes.max(), zero_point.max()) <= 255 and len(along) < 2:
            tables = scale.ravel(), zero_point.ravel()
            type = uniform_type(Storage.unsigned(8), f32, *tables, along[0] if along else None)
            return replace(step, inputs=(x, Wire(U8, w.shape, type, codes.astype(U8)), *bias))
    return step


def _conv(writer: NodeWriter, step: Step) -> Held:
    step = _with_narrow_weights(step)
    op, (x, w, *_), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.ConvOp)
    order, dtype = channels_first(op.layout), held_type(x)
    letters = ("O", "I", *(op.layout[axis] for axis in spatial_axes(op.layout)))
    filter_order = tuple(map(op.filter_layout.index, letters))
    zero_point = cast_operands(x, order, dtype, None).zero_point
    lengths = [x.shape[axis] for axis in order[2:]]
    image, window = plain_window(
        writer, writer.read(x, order, dtype), lengths, op.window, zero_point
    )
    attributes = window_attributes(window, has_kernel=False)
    attributes |= {"group": op.groups} if op.groups > 1 else {}
    is_narrow = x.dtype.itemsize == w.dtype.itemsize == 1
    if is_narrow and w.grids.zero_point.size > 1:
        raise Unwritable("ONNX Runtime's convolutions need one zero point for all filters")
    has_bytes = is_narrow or (w.dtype.itemsize == 1 and dtype == np.int16 and not zero_point)
    has_integer_form = has_bytes and _sums_of(step).dtype == I32
    is_group = "requantize" in step.options and all(b.values is not None for b in step.inputs[2:])
    scales = _scales(step, order[1]) if is_group else None
    if scales and (_has_kernel(step) or not has_integer_form):
        if not _has_kernel(step) and step.options["requantize"].runtime == ONNXRUNTIME:
            writer.inexact("ONNX Runtime convolves more than 8 bits in floats")
        weights = _weights(writer, w, filter_order, scales.weights, 0)
        bias = _bias(writer, step, scales, y.shape[order[1]])
        dequantize = dequantizer(writer, x, dtype, scales.input)
        real = kernel(writer, "Conv", image, dequantize, weights, bias, **attributes)
        return quantized(writer, real, y, order, step.options["requantize"].clamp)
    if not has_integer_form or w.grids.zero_point.size > 1:
        raise Unwritable("ConvInteger takes 8 bits and one zero point, and sums in 32")
    zero = cast_operands(w, filter_order, U8, np.ones(())).zero_point
    weights = writer.read(w, filter_order, U8)

    def convolved(codes: str, zero_point: Array) -> str:
        return writer.node("ConvInteger", codes, weights, zero_point, zero, **attributes)

    sums = convolved(image, zero_point) if is_narrow else _by_bytes(writer, image, convolved)
    return _finished(writer, step, sums, order)


def _by_bytes(writer: NodeWriter, image: str, convolved: Callable[[str, Array], str]) -> str:
    """Convolves the high and the low bytes of int16 codes apart."""
    codes = writer.node("Add", writer.cast(image, np.dtype(np.int16), I32), np.array(2**15, I32))
    high = writer.cast(writer.node("Div", codes, np.array(256, I32)), I32, U8)
    upper = writer.node("Mul", convolved(high, np.array(128, U8)), np.array(256, I32))
    return writer.node("Add", upper, convolved(writer.cast(codes, I32, U8), np.array(0, U8)))


def _matmul(writer: NodeWriter, step: Step) -> Held:
    step = _with_narrow_weights(step)
    op, (x, w, *bias), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.MatmulOp)
    x_order = _matrix_order(x, is_set(op.transpose_lhs))
    w_order = _matrix_order(w, is_set(op.transpose_rhs))
    is_layer = w.rank == 2 and w.values is not None
    scales = _scales(step, -1) if _has_kernel(step) else None
    if scales and not is_layer and (bias or scales.weights.size > 1 or w.grids.zero_point.size > 1):
        scales = None
    if scales is None or any(np.prod(b.shape[:-1]) > 1 for b in bias):
        return _finished(writer, step, _integer_product(writer, step, x_order, w_order), plain(y))

    dtype, clamp = held_type(x), step.options["requantize"].clamp
    dequantize = dequantizer(writer, x, dtype, scales.input)
    weights, rows = _weights(writer, w, w_order, scales.weights, -1), writer.read(x, x_order, dtype)
    if not bias:
        real = kernel(writer, "MatMul", rows, dequantize, weights)
        return quantized(writer, real, y, plain(y), clamp)
    # Only a Gemm takes a bias into its kernel, and it takes matrices.
    flat = [-1, w.shape[w_order[0]]]
    if x.rank != 2:
        is_plain = x_order == plain(x)
        rows = (
            reshaped(writer, x, dtype, flat)
            if is_plain
            else writer.node("Reshape", rows, writer.lengths(flat))
        )
    real = kernel(
        writer, "Gemm", rows, dequantize, weights, _bias(writer, step, scales, y.shape[-1])
    )
    if x.rank == 2:
        return quantized(writer, real, y, plain(y), clamp)
    codes = quantized(writer, real, replace(y, shape=(DYNAMIC, y.shape[-1])), (0, 1), clamp)
    shape = shape_of_result(writer, [*((x, axis) for axis in x_order[:-1]), y.shape[-1]])
    return Held(writer.node("Reshape", codes.name, shape), codes.dtype, plain(y))


def _matrix_order(x: Wire, is_transposed: bool) -> Order:
    order = plain(x)
    return (*order[:-2], *order[:-3:-1]) if is_transposed else order


def _sums_of(step: Step) -> Wire:
    return step.options.get("sums", step.result)


def _integer_product(writer: NodeWriter, step: Step, *orders: Order) -> str:
    factors, total = step.inputs[:2], _sums_of(step).dtype
    x, w = factors
    has_zeros = x.grids.zero_point.size == 1 and (w.grids.zero_point.size == 1 or w.rank == 2)
    if total == I32 and x.dtype.itemsize == w.dtype.itemsize == 1 and has_zeros:
        dtypes = U8, _weights_type(writer, w)
        sides = list(zip(factors, orders, dtypes, strict=True))
        zeros = (cast_operands(*side, np.ones(())).zero_point for side in sides)
        return writer.node("MatMulInteger", *(writer.read(*side) for side in sides), *zeros)

    def centered(x: Wire, order: Order) -> str:
        value, zero = writer.cast(writer.read(x, order), x.dtype, total), x.grids.zero_point
        return (
            writer.node("Sub", value, zero.transpose(order).astype(total)) if zero.any() else value
        )

    return writer.node("MatMul", *map(centered, factors, orders))


def _finished(writer: NodeWriter, step: Step, value: str, order: Order) -> Held:
    """Adds the bias to integer sums, and rescales them if the step does."""
    op, sums = step.op, _sums_of(step)
    assert isinstance(op, ProductOp)
    for bias in step.inputs[2:]:
        shape = op.bias_shape(bias.shape)
        if bias.values is not None:
            addend = writer.read(constant(bias.values.reshape(shape), sums.dtype), order)
        else:
            addend = writer.cast(writer.read(bias), bias.dtype, sums.dtype)
            if isinstance(op, qnn.ConvOp):
                addend = writer.node(
                    "Reshape", addend, writer.lengths([-1, *[1] * (sums.rank - 2)])
                )
        value = writer.node("Add", value, addend)
    if "requantize" not in step.options:
        return Held(value, sums.dtype, order)
    return _rescaled(
        writer, value, sums.dtype, sums, step.result, order, step.options["requantize"]
    )


def _rescaled(
    writer: NodeWriter,
    value: str,
    dtype: DType,
    x: Wire,
    y: Wire,
    order: Order,
    op: qnn.RequantizeOp,
) -> Held:
    """The last step of the runtime's kernels: round(f32(sum) * ratio) + zy."""
    ratio = x.grids.scale.astype(F32) / y.grids.scale.astype(F32)
    if dtype.itemsize > 4 and y.dtype.itemsize == 1 and op.runtime == ONNXRUNTIME:
        value, dtype = writer.cast(value, dtype, I32), I32
    zero_point = x.grids.zero_point.transpose(order)
    steps = scaled(writer, value, dtype, ratio.transpose(order), zero_point, F32)
    return quantized(writer, steps, y, order, op.clamp, scale=np.ones(()))


def _requantize(writer: NodeWriter, step: Step) -> Held:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.RequantizeOp)
    order = writer.held(x).order
    if op.runtime == ONNXRUNTIME:
        return _rescaled(writer, writer.read(x, order), x.dtype, x, y, order, op)
    # The session would merge a DequantizeLinear here with the casts around it, on another grid.
    return quantized(writer, spelled_out(writer, x, order), y, order, op.clamp)


WRITERS: dict[str, StepWriter] = {
    qnn.ConvOp.name: _conv,
    qnn.MatmulOp.name: _matmul,
    qnn.RequantizeOp.name: _requantize,
}
