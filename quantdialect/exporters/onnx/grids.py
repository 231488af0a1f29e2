"""QuantizeLinear and DequantizeLinear for a wire's quantized type."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.dialect import UniformQuantizedSubChannelType
from quantdialect.dialect.qnn.base import UNCLAMPED
from quantdialect.exporters.onnx.nodes import F32, I32, U8, Held, Input, NodeWriter, Order, plain
from quantdialect.exporters.steps import Wire
from quantdialect.semantics.codes import Target
from quantdialect.support.arrays import Array, DType
from quantdialect.support.elements import compact


class CastOperands(NamedTuple):
    scale: Array
    zero_point: Array
    attributes: dict[str, Any]


def held_type(codes: Wire) -> DType:
    """ONNX Runtime's kernels for x86-64 want activations as uint8."""
    return U8 if codes.dtype.itemsize == 1 else codes.dtype


def check_is_integer(codes: Wire) -> None:
    if codes.dtype.kind not in "iu" or not hasattr(codes.quantized, "scale_array"):
        raise Unwritable(f"its codes of {codes.quantized} are not integers with a scale")


def block_tables(codes: Wire) -> tuple[Array, Array, list[int]]:
    """The scales and zero points of a sub-channel type, and the size of a block on each axis."""
    type = codes.quantized
    assert isinstance(type, UniformQuantizedSubChannelType)
    blocks = [type.blocks().get(axis, (1, size)) for axis, size in enumerate(codes.shape)]
    counts = [count for count, _ in blocks]
    tables = type.scale_array.reshape(counts), type.zero_point_array.reshape(counts)
    return *tables, [size for _, size in blocks]


def cast_operands(codes: Wire, order: Order, dtype: DType, scale: Array | None) -> CastOperands:
    """Describes codes that are held in `dtype`. `scale` stands in for their own."""
    check_is_integer(codes)
    _, own_scale, zero_point = codes.grids
    zero_point = zero_point + (128 if dtype != codes.dtype else 0)
    if not np.array_equal(zero_point.astype(dtype), zero_point):
        raise Unwritable(f"its zero point is no {codes.dtype}")
    scale = np.asarray(own_scale if scale is None else scale, F32)
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise Unwritable("its scale is outside the range of float32")
    tables = np.broadcast_arrays(compact(scale), zero_point.astype(dtype))
    scale, zero_point = (t[(None,) * (len(order) - t.ndim)].transpose(order) for t in tables)
    match [axis for axis, size in enumerate(scale.shape) if size > 1]:
        case []:
            return CastOperands(scale.reshape(()), zero_point.reshape(()), {})
        case [axis]:
            return CastOperands(scale.ravel(), zero_point.ravel(), {"axis": axis})
        case _:
            raise Unwritable("its scales change along several axes")


def dequantized(
    writer: NodeWriter,
    codes: Wire,
    order: Order | None = None,
    dtype: DType | None = None,
    scale: Array | None = None,
    value: str | None = None,
) -> str:
    """Adds a DequantizeLinear of the codes in `dtype`, or of `value`, which holds those."""
    order, dtype = order or plain(codes), dtype or held_type(codes)
    if order == tuple(range(len(order))) or not codes.rank:
        order = plain(codes)
    scale, zero_point, attributes = cast_operands(codes, order, dtype, scale)
    if dtype.itemsize > 2 and (dtype != I32 or zero_point.any()):
        return spelled_out(writer, codes, order)
    value = value or writer.read(codes, order, dtype)
    stated = None if dtype == I32 else zero_point
    return writer.node("DequantizeLinear", value, scale, stated, **attributes)


def spelled_out(writer: NodeWriter, codes: Wire, order: Order, to: DType = F32) -> str:
    """Dequantizes by arithmetic, which the session merges with no other node."""
    check_is_integer(codes)
    if codes.values is not None and isinstance(codes.quantized, UniformQuantizedSubChannelType):
        scale, zero_point, sizes = block_tables(codes)
        view = [n for pair in zip(scale.shape, sizes, strict=True) for n in pair]
        inner = tuple(range(1, len(view), 2))
        scale, zero_point = (compact(np.expand_dims(t, inner)) for t in (scale, zero_point))
        value = writer.stored(codes.values.reshape(view), codes, codes.dtype)
        real = scaled(writer, value, codes.dtype, scale, zero_point, to)
        real = writer.node("Reshape", real, writer.lengths(codes.shape))
        return real if order == plain(codes) else writer.node("Transpose", real, perm=order)
    _, *tables = codes.grids
    scale, zero_point = (t[(None,) * (len(order) - t.ndim)].transpose(order) for t in tables)
    dtype = writer.held(codes).dtype
    zero_point = zero_point + (128 if dtype != codes.dtype else 0)
    return scaled(writer, writer.read(codes, order, dtype), dtype, scale, zero_point, to)


def scaled(
    writer: NodeWriter, codes: str, dtype: DType, scale: Array, zero_point: Array, to: DType
) -> str:
    """Emits `(codes - zero_point) * scale`, with tables that broadcast."""
    if zero_point.any():
        exact = to if dtype.itemsize <= 2 else np.dtype(np.int64)
        is_small = zero_point.size > 1 and np.array_equal(zero_point.astype(dtype), zero_point)
        held = writer.constant(_squeezed(zero_point).astype(dtype if is_small else exact))
        offset = writer.cast(held, dtype if is_small else exact, exact)
        codes, dtype = writer.node("Sub", writer.cast(codes, dtype, exact), offset), exact
    return writer.node("Mul", writer.cast(codes, dtype, to), _squeezed(scale).astype(to))


def _squeezed(table: Array) -> Array:
    while table.shape[:1] == (1,):
        table = table[0, ...]
    return table


def quantized(
    writer: NodeWriter,
    real: str,
    codes: Wire,
    order: Order,
    clamp: tuple[float, float] = UNCLAMPED,
    dtype: DType | None = None,
    scale: Array | None = None,
) -> Held:
    """Adds a QuantizeLinear, and a Clip of its codes if the type or `clamp` leaves some out."""
    if (dtype := dtype or held_type(codes)).itemsize > 2:
        raise Unwritable("QuantizeLinear gives at most 16 bits")
    scale, zero_point, attributes = cast_operands(codes, order, dtype, scale)
    value = writer.node("QuantizeLinear", real, scale, zero_point, **attributes)
    offset = 128 if dtype != codes.dtype else 0
    low, high = (compact(end + offset) for end in Target(*codes.grids, clamp).bounds())
    if low.max() > np.iinfo(dtype).min or high.min() < np.iinfo(dtype).max:
        wide = dtype if dtype.itemsize == 1 else I32
        value = writer.cast(value, dtype, wide)
        if low.size == high.size == 1:
            value = writer.node("Clip", value, *(n.reshape(()).astype(wide) for n in (low, high)))
        else:
            for kind, bound in (("Max", low), ("Min", high)):
                value = writer.node(kind, value, bound.transpose(order).astype(wide))
        value = writer.cast(value, wide, dtype)
    return Held(value, dtype, order)


def kernel(
    writer: NodeWriter,
    kind: str,
    codes: str,
    dequantize: Callable[[str], str],
    *others: Input,
    **attributes: Any,
) -> str:
    """
    Adds the float node of a group, with `dequantize(codes)` as its first input. The session would
    merge it with an equal node, and then make a kernel of neither, so that input is made to differ.
    """
    while writer.has_node(kind, dequantize(codes), *others, **attributes):
        codes = writer.node("BitwiseOr", codes, codes)
    return writer.node(kind, dequantize(codes), *others, **attributes)


def dequantizer(
    writer: NodeWriter, codes: Wire, dtype: DType | None = None, scale: Array | None = None
) -> Callable[[str], str]:
    """Dequantizes values that have the elements of `codes`, which have one scale."""

    def dequantize(value: str) -> str:
        return dequantized(writer, codes, None, dtype, scale, value)

    return dequantize
