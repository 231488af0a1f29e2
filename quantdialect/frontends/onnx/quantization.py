"""QuantizeLinear and DequantizeLinear."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from onnx import TensorProto
from xdsl.dialects.builtin import AnyFloat, IntegerType, f32
from xdsl.ir import Attribute, SSAValue

from quantdialect import dialect
from quantdialect.builder.emitter import Emitter, Indexed, Size, Table
from quantdialect.builder.shapes import DYNAMIC, element_of, merge_shapes, shape_of
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.tensors import Computed, element_type, is_unsigned
from quantdialect.params import Storage
from quantdialect.params.floats import round_to
from quantdialect.params.promotion import compute_type
from quantdialect.support.elements import Array, bit_width, dtype_of


@dataclass(frozen=True)
class _Layout:
    """Which parameter goes with which element."""

    axis: int | None
    block: int = 0

    @staticmethod
    def of(node: Node) -> "_Layout":
        shape, parameters = shape_of(node.input(0).type), shape_of(node.input(1).type)
        block = node.attribute("block_size", 0)
        if parameters in ((), (1,)) or (set(parameters) == {1} and not block):
            return _Layout(None)
        axis = node.axis(node.attribute("axis", 1))
        if block and (block < 0 or DYNAMIC in (shape[axis], *parameters)):
            raise ValueError("its blocks must have a positive size, along a static axis")
        needed = [*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]] if block else None
        if merge_shapes(needed or [shape[axis]], parameters) is None:
            raise ValueError(f"its scale of shape {list(parameters)} does not fit {list(shape)}")
        return _Layout(axis, min(block, shape[axis]))

    def in_whole_blocks(
        self, emit: Emitter, value: SSAValue, convert: Callable[[SSAValue], SSAValue]
    ) -> SSAValue:
        """A sub-channel type has no short blocks, so the last is padded and then cut again."""
        shape = shape_of(value.type)
        if not self.block or not (missing := -shape[self.axis or 0] % self.block):
            return convert(value)
        after = [missing * (axis == self.axis) for axis in range(len(shape))]
        return emit.corner(convert(emit.pad(value, [0] * len(shape), after, 0)), emit.sizes(value))

    def on_axes(
        self, emit: Emitter, value: SSAValue, convert: Callable[[SSAValue, list[int]], SSAValue]
    ) -> SSAValue:
        """Gives `convert` a view of `value`, and the axes of it that index the parameters."""
        if self.axis is None or not self.block:
            return convert(value, [] if self.axis is None else [self.axis])
        groups: list[list[Size]] = [[size] for size in emit.sizes(value)]
        groups[self.axis] = [shape_of(value.type)[self.axis] // self.block, self.block]
        axes = [axis for axis in range(len(groups) + 1) if axis != self.axis + 1]
        return emit.collapse(convert(emit.expand(value, groups), axes), list(map(len, groups)))

    def type(
        self, storage: Storage, expressed: AnyFloat, scales: Array, zeros: Array
    ) -> UniformType:
        if not self.block:
            return uniform_type(storage, expressed, scales.ravel(), zeros.ravel(), self.axis)
        axes = [axis for axis, size in enumerate(scales.shape) if size > 1 or axis == self.axis]
        blocks = {axis: self.block if axis == self.axis else 1 for axis in axes}
        return dialect.UniformQuantizedSubChannelType(storage, expressed, scales, zeros, blocks)

    def times(self, emit: Emitter, value: SSAValue, factors: Array) -> SSAValue:
        if (factors == 1).all():
            return value

        def multiply(view: SSAValue, axes: list[int]) -> SSAValue:
            sizes = iter(factors.shape)
            shape = [next(sizes) if a in axes else 1 for a in range(len(shape_of(view.type)))]
            table = Table(factors.reshape(shape), element := element_of(view.type))
            return emit.elementwise(view, element, Emitter.mul, table)

        return self.on_axes(emit, value, multiply)


def _storage(data_type: int) -> Storage:
    element = element_type(data_type)
    if isinstance(element, IntegerType):
        return Storage.integer(bit_width(element), not is_unsigned(data_type))
    return Storage.floating(element.name)


def _converted(emit: Emitter, value: SSAValue, element: Attribute) -> SSAValue:
    if element_of(value.type) == element:
        return value
    return emit.elementwise(value, element, lambda emit, x: emit.convert(x, element))


def _constant_parameters(node: Node, expressed: AnyFloat) -> tuple[Array, Array] | None:
    """The scales and zero points, if a type can hold them."""
    scales, zeros = node.constant(1), node.constant(2) if node.has(2) else np.array(0)
    if scales is None or zeros is None or ((zeros := zeros.astype(np.float64)) % 1 != 0).any():
        return None
    scales = round_to(scales.astype(np.float64), dtype_of(expressed)).astype(np.float64)
    zeros = zeros.reshape(scales.shape) if node.has(2) else np.zeros(scales.shape)
    return scales, zeros.astype(np.int64)


def _operands(node: Node, axes: Sequence[int], real: Attribute, code: Attribute) -> list[SSAValue]:
    """The scale and zero point as values, with one axis for each of `axes`."""
    emit = node.emit
    scale = _converted(emit, node.input(1), real)
    zero_point = node.input(2) if node.has(2) else emit.filled(emit.sizes(scale), 0, code)
    return [value if axes else emit.collapse(value, []) for value in (scale, zero_point)]


def _quantize(node: Node) -> Computed:
    stated = node.attribute("output_dtype", 0) or TensorProto.UINT8
    data_type = node.data_type(2) if node.has(2) else stated
    emit, layout, storage = node.emit, _Layout.of(node), _storage(data_type)
    real = cast(AnyFloat, element_type(node.attribute("precision", 0) or node.data_type(1)))
    code = element_type(data_type)
    saturates = node.attribute("saturate", 1) or storage.bits != 8 or not storage.float_format
    known = _constant_parameters(node, real) if saturates else None

    def with_type(value: SSAValue, scales: Array, zeros: Array) -> SSAValue:
        # A type's scales are positive, and ONNX's need not be.
        value = layout.times(emit, value, np.sign(scales))
        type = layout.type(storage, real, np.abs(scales), zeros)
        is_promoted = compute_type(dtype_of(real), storage, np.abs(scales), zeros) != dtype_of(real)
        qcast = dialect.QuantizeCastOp(value, type, precision=real if is_promoted else None)
        return emit.value(dialect.StorageCastOp(emit.insert(qcast)))

    def with_operands(value: SSAValue, axes: list[int]) -> SSAValue:
        scale, zero_point = _operands(node, axes, real, code)
        if not storage.float_format:
            op = dialect.QuantizeOp(
                value, scale, zero_point, axes, is_signed=storage.is_signed, precision=real
            )
            return emit.value(op)

        def body(emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
            # Subtracting 0 - zero keeps the sign of a quotient of -0.
            return emit.sub(
                emit.div(x, scale), emit.sub(emit.constant(0, real), emit.convert(zero, real))
            )

        steps = emit.elementwise(value, real, body, Indexed(scale, axes), Indexed(zero_point, axes))
        if not saturates:
            return _converted(emit, steps, code)
        qcast = dialect.QuantizeCastOp(steps, dialect.UniformQuantizedType(storage, real, 1.0))
        return emit.value(dialect.StorageCastOp(emit.insert(qcast)))

    def convert(value: SSAValue) -> SSAValue:
        return with_type(value, *known) if known else layout.on_axes(emit, value, with_operands)

    codes = layout.in_whole_blocks(emit, _converted(emit, node.input(0), real), convert)
    return Computed(codes, data_type)


def _dequantize(node: Node) -> SSAValue:
    emit, layout, storage = node.emit, _Layout.of(node), _storage(node.data_type(0))
    result = element_type(node.attribute("output_dtype", 0) or node.data_type(1))
    real = cast(AnyFloat, result if result == element_of(node.input(1).type) else f32)
    known = _constant_parameters(node, real)

    def with_type(codes: SSAValue, scales: Array, zeros: Array) -> SSAValue:
        # ONNX Runtime's weight quantizers write negative scales, and zero for a block of zeros.
        type = layout.type(storage, real, np.where(scales == 0, 1, np.abs(scales)), zeros)
        dcast = dialect.DequantizeCastOp(emit.insert(dialect.StorageCastOp(codes, type)))
        return layout.times(emit, emit.value(dcast), np.sign(scales))

    def with_operands(codes: SSAValue, axes: list[int]) -> SSAValue:
        scale, zero_point = _operands(node, axes, real, element_of(codes.type))
        if not storage.float_format:
            op = dialect.DequantizeOp(codes, scale, zero_point, axes, is_signed=storage.is_signed)
            return emit.value(op)

        def body(emit: Emitter, code: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
            return emit.mul(emit.sub(emit.convert(code, real), emit.convert(zero, real)), scale)

        return emit.elementwise(codes, real, body, Indexed(scale, axes), Indexed(zero_point, axes))

    def convert(codes: SSAValue) -> SSAValue:
        return with_type(codes, *known) if known else layout.on_axes(emit, codes, with_operands)

    return _converted(emit, layout.in_whole_blocks(emit, node.input(0), convert), result)


CONVERTERS: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    # ONNX Runtime's own copies of these two add 4 and 16 bits to older opsets.
    "com.microsoft.QuantizeLinear": _quantize,
    "com.microsoft.DequantizeLinear": _dequantize,
}
