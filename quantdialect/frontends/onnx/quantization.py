"""QuantizeLinear and DequantizeLinear."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from onnx import TensorProto
from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, f32
from xdsl.ir import Attribute, SSAValue

from quantdialect import dialect
from quantdialect.builder.blocks import in_blocks, times_signs
from quantdialect.builder.broadcasting import converted
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.movement import static_size
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import Shape, element_of, format_shape, merge_shapes, shape_of
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.onnx.microsoft import microsoft_ops
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.packed import packed_constant
from quantdialect.frontends.onnx.tensors import Computed, element_type, is_unsigned
from quantdialect.params import Rounding, Storage
from quantdialect.params.floats import round_to
from quantdialect.params.promotion import compute_type
from quantdialect.semantics import affine
from quantdialect.semantics.affine import Grid
from quantdialect.support.arrays import Array
from quantdialect.support.elements import bit_width, dtype_of, is_float, is_integer


@dataclass(frozen=True)
class _Layout:
    """Which parameter goes with which element."""

    axis: int | None
    block: int = 0

    @staticmethod
    def of(node: Node) -> "_Layout":
        shape, parameters, block = node.shape(0), node.shape(1), node.attribute("block_size", 0)
        if parameters in ((), (1,)) or (set(parameters) == {1} and not block):
            return _Layout(None)
        axis = node.axis(node.attribute("axis", 1))
        needed = [shape[axis]]
        if block < 0:
            raise ValueError(f"its block size {block} is negative")
        if block:
            needed = [*shape[:axis], -(-static_size(shape[axis]) // block), *shape[axis + 1 :]]
            block = min(block, shape[axis])
        if merge_shapes(needed, parameters) is None:
            shapes = format_shape(parameters), format_shape(shape)
            raise ValueError(f"its scale of shape {shapes[0]} does not fit {shapes[1]}")
        return _Layout(axis, block)

    def in_whole_blocks(
        self, node: Node, convert: Callable[[SSAValue], SSAValue], element: Attribute
    ) -> SSAValue:
        """A sub-channel type has no short blocks, so the last is padded and then cut again."""
        emit, shape = node.emit, node.shape()
        missing = -shape[self.axis or 0] % self.block if self.block else 0
        after = [missing * (axis == self.axis) for axis in range(len(shape))]
        if self.block and (codes := packed_constant(emit, node.tensor(0), after)):
            return emit.corner(convert(codes), shape) if missing else convert(codes)
        value = converted(emit, node.input(0), element)
        if not missing:
            return convert(value)
        return emit.corner(convert(emit.pad(value, [0] * len(shape), after, 0)), emit.sizes(value))

    def on_axes(
        self, emit: Emitter, value: SSAValue, convert: Callable[[SSAValue, list[int]], SSAValue]
    ) -> SSAValue:
        """Gives `convert` a view of `value`, and the axes of it that index the parameters."""
        if self.axis is None or not self.block:
            return convert(value, [] if self.axis is None else [self.axis])
        count = shape_of(value.type)[self.axis] // self.block
        return in_blocks(emit, value, {self.axis: (count, self.block)}, convert)

    def type(
        self, storage: Storage, expressed: AnyFloat, scales: Array, zeros: Array
    ) -> UniformType:
        """A type's scales are positive. ONNX's need not be, and the caller makes up for that."""
        scales = np.abs(scales, out=np.ones_like(scales), where=scales != 0)
        if not self.block:
            return uniform_type(storage, expressed, scales.ravel(), zeros.ravel(), self.axis)
        axes = [axis for axis, size in enumerate(scales.shape) if size > 1 or axis == self.axis]
        blocks = {axis: self.block if axis == self.axis else 1 for axis in axes}
        return dialect.UniformQuantizedSubChannelType(storage, expressed, scales, zeros, blocks)

    def shape_of_table(self, table: Array) -> Shape:
        return () if self.axis is None else table.shape


def storage_of_data_type(data_type: int) -> Storage:
    element = element_type(data_type)
    if is_integer(element):
        return Storage.integer(bit_width(element), not is_unsigned(data_type))
    return Storage.floating(element.name)


def _constant_scales(node: Node, real: AnyFloat) -> Array | None:
    """The scales, if they are known and finite. Quantizers write inf for a mask of -inf."""
    if (scales := node.constant(1)) is None:
        return None
    if scales.dtype != dtype_of(real):
        scales = round_to(scales, dtype_of(real))
    return scales if np.isfinite(scales).all() else None


def _whole_zero_points(node: Node, shape: Shape) -> Array | None:
    """The zero points, if a type can hold them."""
    if not node.has(2):
        return np.broadcast_to(np.int8(0), shape)
    if (zeros := node.constant(2)) is None:
        return None
    if zeros.size != np.prod(shape):
        raise ValueError(f"it has {zeros.size} zero points for {np.prod(shape)} scales")
    zeros = zeros.reshape(shape)
    if not is_float(zeros.dtype):
        # NumPy has no arithmetic for integers of under 8 bits.
        return zeros if zeros.dtype.kind in "iu" else zeros.astype(np.int8)
    zeros = zeros.astype(np.float64)
    is_whole = (np.abs(zeros) < 2**31).all() and not (zeros % 1).any()
    return zeros.astype(np.int64) if is_whole else None


def _operands(node: Node, axes: Sequence[int], real: Attribute, code: Attribute) -> list[SSAValue]:
    """The scale and zero point as values, with one axis for each of `axes`."""
    emit = node.emit
    if node.has(2) and node.element(2) != code and not is_float_type(node.element(2)):
        raise ValueError(f"its zero point is {node.element(2)}, but its codes are {code}")
    if node.has(2) and axes and merge_shapes(node.shape(1), node.shape(2)) is None:
        shapes = format_shape(node.shape(2)), format_shape(node.shape(1))
        raise ValueError(f"its zero point has the shape {shapes[0]}, and its scale {shapes[1]}")
    if node.has(2) and not axes and set(node.shape(2)) - {1}:
        raise ValueError("it has one scale, but several zero points")
    scale = converted(emit, node.input(1), real)
    zero_point = node.input(2) if node.has(2) else emit.filled(emit.sizes(scale), 0, code)
    return [value if axes else emit.collapse(value, []) for value in (scale, zero_point)]


def _has_op(node: Node, storage: Storage, real: AnyFloat) -> bool:
    """
    Whether `quant.quantize` or `quant.dequantize` fits: integer codes, positive finite scales.
    """
    scales = _constant_scales(node, real)
    is_positive = scales is not None and bool((scales > 0).all())
    has_floats = storage.float_format or (node.has(2) and is_float_type(node.element(2)))
    return not has_floats and (is_positive or not node.tensor(1).is_constant)


def _quantize(node: Node) -> Computed:
    stated = node.attribute("output_dtype", 0)
    data_type = node.data_type(2) if node.has(2) else stated or TensorProto.UINT8
    if stated not in (0, data_type):
        raise ValueError("its output_dtype is not the type of its zero point")
    emit, layout, storage = node.emit, _Layout.of(node), storage_of_data_type(data_type)
    asked = element_type(node.attribute("precision", 0) or node.data_type(1))
    real = next(t for t in (asked, node.element(), f32) if t in ARITHMETIC_TYPES)
    real, code = cast(AnyFloat, real), element_type(data_type)
    # Only opset 23 says which type the division is in. Before it, ONNX Runtime's is in f32.
    divided_in = f32 if node.opset < 23 and bit_width(real) < 32 else real
    saturates = node.attribute("saturate", 1) or storage.bits != 8 or not storage.float_format
    scales = _constant_scales(node, real)
    zeros = _whole_zero_points(node, scales.shape) if scales is not None and saturates else None

    def without_nan(emit: Emitter, steps: SSAValue) -> SSAValue:
        # ONNX sends NaN to the highest code of float4, and to the lowest of an integer.
        return emit.select(emit.compare("uno", steps, steps), np.inf, steps)

    def with_type(value: SSAValue, scales: Array, zeros: Array) -> SSAValue:
        if not (scales > 0).all():
            # x / 0 is x * inf, and x / -s is -x / s.
            factors = np.copysign(np.where(scales == 0, np.inf, 1), scales.astype(np.float64))
            table = emit.tensor_constant(factors.reshape(layout.shape_of_table(scales)), real)

            def times(view: SSAValue, axes: list[int]) -> SSAValue:
                return emit.elementwise(view, real, Emitter.mul, Indexed(table, axes))

            value = layout.on_axes(emit, value, times)
        if storage.float_format and storage.bits == 4:
            value = emit.elementwise(value, real, without_nan)
        type = layout.type(storage, real, scales, zeros)
        compute = compute_type(dtype_of(real), storage, type.scale_array, zeros)
        precision = None if compute == dtype_of(divided_in) else divided_in
        qcast = dialect.QuantizeCastOp(value, type, precision=precision)
        return emit.value(dialect.StorageCastOp(emit.insert(qcast)))

    def formula(emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
        compute = divided_in if storage.float_format else f32
        x, scale = emit.convert(x, divided_in), emit.convert(scale, divided_in)
        # Adding -0, unlike 0, keeps the sign of a quotient of -0.
        zero = emit.sub(emit.constant(0, compute), emit.convert(zero, compute, storage.is_signed))
        grid = Grid(storage, compute, scale, emit.apply(arith.NegfOp, zero))
        steps = affine.unclamped_code(emit, x, grid, Rounding.NEAREST_EVEN, add_first=False)
        if storage.float_format and storage.bits == 4:
            steps = without_nan(emit, steps)
        return affine.saturate(emit, steps, storage) if saturates else emit.convert(steps, code)

    def with_operands(value: SSAValue, axes: list[int]) -> SSAValue:
        scale, zero_point = _operands(node, axes, real, code)
        if not _has_op(node, storage, real):
            parameters = Indexed(scale, axes), Indexed(zero_point, axes)
            return emit.elementwise(value, code, formula, *parameters)
        op = dialect.QuantizeOp(
            value, scale, zero_point, axes, is_signed=storage.is_signed, precision=divided_in
        )
        return emit.value(op)

    def convert(value: SSAValue) -> SSAValue:
        if scales is None or zeros is None:
            return layout.on_axes(emit, value, with_operands)
        return with_type(value, scales, zeros)

    return Computed(layout.in_whole_blocks(node, convert, real), data_type)


def reads_nibbles(node: Node) -> bool:
    """Whether a DequantizeLinear takes its clipped weights as a 4-bit type."""
    if (nibbles := node.tensor(0).nibbles) is None or node.element(1) not in ARITHMETIC_TYPES:
        return False
    scales, storage = node.constant(1), storage_of_data_type(nibbles.data_type)
    if scales is None or not ((scales > 0) & np.isfinite(scales)).all():
        return False
    zeros = _whole_zero_points(node, scales.shape)
    is_whole = not (block := node.attribute("block_size", 0)) or (
        node.shape()[node.axis(node.attribute("axis", 1))] % block == 0
    )
    is_direct = is_whole and not node.attribute("output_dtype", 0)
    return (
        is_direct and zeros is not None and storage.min <= zeros.min() <= zeros.max() <= storage.max
    )


def dequantize(node: Node) -> SSAValue:
    if reads_nibbles(node):
        node = node.on(node.tensor(0).nibbles, *node.inputs[1:])
    emit, layout, storage = node.emit, _Layout.of(node), storage_of_data_type(node.data_type(0))
    result = element_type(node.attribute("output_dtype", 0) or node.data_type(1))
    if result not in ARITHMETIC_TYPES:
        raise ValueError(f"it cannot give {result}")
    real = cast(AnyFloat, result if result == node.element(1) else f32)
    scales = _constant_scales(node, real)
    zeros = None if scales is None else _whole_zero_points(node, scales.shape)

    def with_type(codes: SSAValue, scales: Array, zeros: Array) -> SSAValue:
        cast = emit.insert(dialect.StorageCastOp(codes, layout.type(storage, real, scales, zeros)))
        value = emit.value(dialect.DequantizeCastOp(cast))
        if (scales > 0).all():
            return value
        # ONNX Runtime's weight quantizers write negative scales, and zero for a block of zeros.
        signs = np.subtract(scales > 0, scales < 0, dtype=np.int8)
        signs = np.reshape(signs, layout.shape_of_table(scales))
        return layout.on_axes(emit, value, lambda view, axes: times_signs(emit, view, signs, axes))

    def formula(emit: Emitter, code: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
        type = affine.zero_point_type(storage, f32, dequantizing=True)
        zero = emit.convert(zero, type, storage.is_signed)
        grid = Grid(storage, f32, emit.convert(scale, f32), zero)
        return affine.dequantize(emit, code, grid, real)

    def with_operands(codes: SSAValue, axes: list[int]) -> SSAValue:
        scale, zero_point = _operands(node, axes, real, element_of(codes.type))
        if not _has_op(node, storage, real):
            parameters = Indexed(scale, axes), Indexed(zero_point, axes)
            return emit.elementwise(codes, real, formula, *parameters)
        op = dialect.DequantizeOp(codes, scale, zero_point, axes, is_signed=storage.is_signed)
        return emit.value(op)

    def convert(codes: SSAValue) -> SSAValue:
        if scales is None or zeros is None:
            return layout.on_axes(emit, codes, with_operands)
        return with_type(codes, scales, zeros)

    return converted(emit, layout.in_whole_blocks(node, convert, node.element()), result)


_STANDARD: dict[str, Converter] = {"QuantizeLinear": _quantize, "DequantizeLinear": dequantize}

# ONNX Runtime's own copies of the two add 4 and 16 bits to older opsets.
CONVERTERS = _STANDARD | microsoft_ops(_STANDARD)
