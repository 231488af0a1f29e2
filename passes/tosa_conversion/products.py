"""Convolutions and matrix products. TOSA multiplies bytes, so a wider factor is split into some."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import SSAValue

from quantdialect.analysis.rearrangements import Reshape
from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.windows import Window, spatial_axes
from quantdialect.dialect.qnn import ConvOp, MatmulOp
from quantdialect.dialect.qnn.base import integer_array
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.passes.tosa_conversion.bounds import Bounds
from quantdialect.passes.tosa_conversion.layers import LayerReader
from quantdialect.passes.tosa_conversion.tensors import MAX_WINDOW, TosaEmitter, sizes_of
from quantdialect.passes.tosa_conversion.terms import Term, constant, offset_of, total
from quantdialect.passes.tosa_conversion.windows import (
    as_planes,
    fitted,
    from_planes,
    image_order,
    is_within_level,
    planar,
    positions_of,
    spread_out,
    without_padding,
)
from quantdialect.support.arrays import Array


class Bytes(NamedTuple):
    """A tensor of i8, which adds `(codes - zero_point) << shift` to a factor."""

    codes: SSAValue
    zero_point: int
    shift: int
    largest: int
    """The greatest magnitude of `codes - zero_point`."""


def bytes_of(
    reader: LayerReader, codes: Term, zero_point: Array, shape: Sequence[int]
) -> list[Bytes]:
    """Splits `codes - zero_point`. Padding a part with its own zero point stands for zero."""

    def part(x: Term, zero_point: int, shift: int) -> Bytes:
        largest = max(x.high - zero_point, zero_point - x.low)
        return Bytes(reader.select.whole(x, shape, i8), zero_point, shift, largest)

    if zero_point.size == 1:
        for offset in (-(offset_of(codes)[1].number or 0), 0, -128):
            if (codes + offset).bits <= 8 and -128 <= zero_point.item() + offset < 128:
                return [part(codes + offset, zero_point.item() + offset, 0)]
    rest, parts = codes - zero_point, list[Bytes]()
    while rest.bits > 8:
        parts.append(part(rest.unsigned(8) - 128, -128, 8 * len(parts)))
        rest >>= 8
    return [*parts, part(rest, 0, 8 * len(parts))]


def convert_conv(reader: LayerReader, op: ConvOp) -> Term:
    emit, order = reader.emit, image_order(op.layout)
    letters = ["O", *(op.layout[axis] for axis in spatial_axes(op.layout)), "I"]
    filter_order = [*map(op.filter_layout.index, letters)]

    def multiply(x: Bytes, w: Bytes, bias: Array) -> SSAValue:
        x = x._replace(codes=as_planes(emit, x.codes, order))
        w = w._replace(codes=as_planes(emit, w.codes, filter_order))
        return from_planes(emit, convolve(emit, x, w, bias, planar(op.window)), order)

    return _sums(reader, op, multiply, channels=op.layout.index("C"))


def convolve(emit: TosaEmitter, x: Bytes, w: Bytes, bias: Array, window: Window) -> SSAValue:
    """Convolves a channels-last image with an O…I filter, in as many groups as their sizes say."""
    (batch, *_, channels), (outputs, *taps, inputs) = sizes_of(x.codes), sizes_of(w.codes)
    groups, shape = channels // inputs, [batch, *positions_of(x.codes, window), outputs]
    is_planar, bias = len(window) == 2, np.broadcast_to(bias, outputs)
    if len(window) > 3:
        raise Unwritable(f"it has {len(window)} spatial axes, and TOSA's convolutions at most 3")
    if groups > 1 and not (inputs == 1 and is_planar):
        images = np.split(np.arange(channels), groups)
        filters = np.split(np.arange(outputs), groups)
        parts = [
            convolve(
                emit,
                x._replace(codes=emit.take(x.codes, len(shape) - 1, image)),
                w._replace(codes=emit.take(w.codes, 0, filter)),
                bias[filter],
                window,
            )
            for image, filter in zip(images, filters, strict=True)
        ]
        return emit.concat(parts, len(shape) - 1)

    rest = [
        emit.constant(bias, i32),
        *(emit.number(each.zero_point, each.codes) for each in (x, w)),
    ]
    if groups == 1 and is_planar and _is_transposed(window):
        flipped = w.codes
        for axis, size in enumerate(taps, 1):
            flipped = emit.take(flipped, axis, np.arange(size)[::-1])
        padding = (side + 1 - axis.size for axis in window for side in (axis.before, axis.after))
        return emit.op(
            "transpose_conv2d",
            [x.codes, flipped, *rest],
            shape,
            i32,
            out_pad=integer_array(padding),
            stride=integer_array(axis.input_dilation for axis in window),
            acc_type=i32,
        )
    image = spread_out(emit, x.codes, window, x.zero_point)
    image, window = without_padding(emit, image, window, x.zero_point)
    image, placement = fitted(emit, image, window, x.zero_point)
    name, filter = f"conv{len(window)}d", w.codes
    if groups > 1:
        filter = emit.transpose(filter, [1, 2, 0, 3])
        name, filter = "depthwise_conv2d", emit.reshape(filter, [*taps, groups, outputs // groups])
    dilation = integer_array(axis.dilation for axis in window)
    operands = [image, filter, *rest]
    return emit.op(name, operands, shape, i32, **placement, dilation=dilation, acc_type=i32)


def _is_transposed(window: Window) -> bool:
    """Whether the window is one that `tosa.transpose_conv2d` can express."""
    is_plain = all(a.stride == a.dilation == 1 and min(a.before, a.after) >= 0 for a in window)
    spacing = max(axis.input_dilation for axis in window)
    return is_plain and 1 < spacing <= MAX_WINDOW and is_within_level(window)


def convert_matmul(reader: LayerReader, op: MatmulOp) -> Term:
    emit, shape = reader.emit, shape_of(op.result.type)
    if len(shape_of(op.rhs.type)) == 2 and reader.walk.is_constant(op.rhs):
        return _sums(reader, op, partial(_dense_layer, emit, op), channels=len(shape) - 1)

    def multiply(a: Bytes, b: Bytes, _: Array) -> SSAValue:
        factors = _matrices(emit, op, 0, a.codes), _matrices(emit, op, 1, b.codes)
        batch = np.broadcast_shapes(*(sizes_of(each)[:-2] for each in factors))
        lhs, rhs = (
            emit.reshape(emit.broadcast(each, [*batch, *sizes]), [math.prod(batch), *sizes])
            for each in factors
            for sizes in [sizes_of(each)[-2:]]
        )
        operands = [lhs, rhs, emit.number(a.zero_point, lhs), emit.number(b.zero_point, rhs)]
        sums = emit.op("matmul", operands, [*sizes_of(lhs)[:2], sizes_of(rhs)[2]], i32)
        return emit.reshape(sums, shape)

    return _sums(reader, op, multiply, channels=None)


def _matrices(emit: TosaEmitter, op: MatmulOp, number: int, x: SSAValue) -> SSAValue:
    """A factor as matrices, with the summed axis where a plain product has it."""
    rank, (summed,) = len(sizes_of(x)), op.summed_axes(number)
    if rank == 1:
        return emit.reshape(x, [*sizes_of(x), 1] if number else [1, *sizes_of(x)])
    is_in_place = summed == rank - 1 - number
    return x if is_in_place else emit.transpose(x, [*range(rank - 2), rank - 1, rank - 2])


def _dense_layer(emit: TosaEmitter, op: MatmulOp, x: Bytes, w: Bytes, bias: Array) -> SSAValue:
    """A product with constant weights is a convolution of single pixels, which takes the bias."""
    *rows, length = sizes_of(lhs := _matrices(emit, op, 0, x.codes))
    filter = emit.transpose(_matrices(emit, op, 1, w.codes), [1, 0])
    x = x._replace(codes=emit.reshape(lhs, [math.prod(rows), 1, 1, length]))
    w = w._replace(codes=emit.reshape(filter, [sizes_of(filter)[0], 1, 1, length]))
    return emit.reshape(convolve(emit, x, w, bias, planar([])), shape_of(op.result.type))


def _sums(
    reader: LayerReader,
    op: ProductOp,
    multiply: Callable[[Bytes, Bytes, Array], SSAValue],
    channels: int | None,
) -> Term:
    """Emits the sums and their bias. `multiply` adds a vector along the axis `channels`, if any."""
    reader.draft(op)
    lhs, rhs = (
        bytes_of(reader, reader.codes(x), grids_of(x.type).zero_point, shape_of(x.type))
        for x in op.operands[:2]
    )
    bias, parts = _bias(reader, op), list[Term]()
    for a, b in product(lhs, rhs):
        reach = a.largest * _magnitudes(reader.emit, op, b)
        if reach.max() >= 2**31:
            raise Unwritable("its sums of products could overflow TOSA's 32 bits")
        inner = np.zeros((), np.int64)
        if not a.shift + b.shift and _is_channel_vector(bias, op, channels):
            is_safe = (bias + reach).bits <= 32 and (bias - reach).bits <= 32
            if is_safe and bias.constant is not None:
                inner, bias = bias.constant.astype(np.int64), constant(0)
        bounds = Bounds.of(inner - reach, inner + reach)
        parts.append(reader.select.term(multiply(a, b, inner.ravel()), bounds) << a.shift + b.shift)
    return (total(parts) + bias).wrapped(grids_of(op.result.type).storage.bits)


def _is_channel_vector(bias: Term, op: ProductOp, channels: int | None) -> bool:
    if bias.constant is None or channels is None:
        return False
    shape = np.broadcast_shapes(bias.constant.shape, [1] * len(shape_of(op.result.type)))
    return shape[channels] == bias.constant.size


def _magnitudes(emit: TosaEmitter, op: ProductOp, w: Bytes) -> Array:
    """Bounds the sums of the magnitudes of the second factor, as a table along the result."""
    axes = op.summed_axes(1)
    if (values := emit.values(w.codes)) is None:
        return np.array(w.largest * math.prod(sizes_of(w.codes)[axis] for axis in axes))
    steps = np.abs(values.astype(np.int16) - w.zero_point)
    return op.on_result(1, steps.sum(axes, np.int64, keepdims=True))


def _bias(reader: LayerReader, op: ProductOp) -> Term:
    if len(op.operands) < 3:
        return constant(0)
    bias = op.operands[2]
    term = (
        reader.codes(bias) if isinstance(element_of(bias.type), StoredType) else reader.term(bias)
    )
    shape = shape_of(bias.type)
    return reader.rearranged(term, shape, [Reshape(op.bias_shape(shape))])
