"""Emitting casts, and the types that they cast to."""

from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import AnyFloat, f32
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_unranked, shape_of, with_element
from quantdialect.builder.values import defining_op, same_shaped_source
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.casts import before_storage_cast, storage_of
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params import Nudged, Rounding, Storage
from quantdialect.support.diagnostics import warn
from quantdialect.support.elements import bit_width


def codes_of(emit: Emitter, quantized: SSAValue) -> SSAValue:
    """A quantized value as its storage type."""
    codes = before_storage_cast(quantized, storage_of(quantized.type))
    return codes or emit.value(StorageCastOp(quantized))


def as_whole_numbers(
    emit: Emitter, integers: SSAValue, is_signed: bool = True, zero_point: int = 0
) -> SSAValue:
    """Integers in a quantized type with the scale 1, for a `qnn` op whose scales come later."""
    storage = Storage.integer(bit_width(element_of(integers.type)), is_signed)
    return emit.value(StorageCastOp(integers, uniform_type(storage, f32, 1.0, zero_point, None)))


def with_known_rank(emit: Emitter, value: SSAValue) -> SSAValue:
    """An unranked tensor as a ranked one, if its producers tell the rank."""
    source, seen = value, {value}
    while is_unranked(source.type):
        if (source := same_shaped_source(source)) is None or source in seen:
            return value
        seen.add(source)
    if isinstance(cast := defining_op(value), tensor.CastOp) and cast.source is source:
        return source
    return value if source is value else emit.as_shape(value, shape_of(source.type))


def nudged_type(grids: Sequence[Nudged], value: SSAValue, axis: int | None) -> UniformType:
    expressed = element_of(value.type)
    if not isinstance(expressed, AnyFloat):
        raise ValueError(f"its input must be floats, not {expressed}")
    scales, zero_points = [g.scale for g in grids], [g.zero_point for g in grids]
    quantized = uniform_type(grids[0].storage, expressed, scales, zero_points, axis)
    quantized.verify_container(value.type)
    return quantized


def cast_pair(
    emit: Emitter, value: SSAValue, quantized: UniformType, rounding: Rounding | None = None
) -> SSAValue:
    qcast = emit.insert(QuantizeCastOp(value, quantized, rounding=rounding))
    return emit.value(DequantizeCastOp(qcast))


def warn_if_slid(
    op: Operation, ranges: Sequence[tuple[float, float]], grids: Sequence[Nudged]
) -> None:
    slid = [channel for channel, (low, high) in enumerate(ranges) if low > 0 or high < 0]
    if not slid:
        return
    (low, high), grid = ranges[slid[0]], grids[slid[0]]
    where = f" in channel {slid[0]}" if len(ranges) > 1 else ""
    others = f" (and likewise in {len(slid) - 1} more)" if len(slid) > 1 else ""
    warn(
        op,
        f"has the range [{low:g}, {high:g}]{where}, which misses zero, so it is slid to "
        f"[{grid.min:g}, {grid.max:g}] and values outside that are clipped{others}",
    )


def repeated(
    emit: Emitter, op: Operation, operands: Sequence[SSAValue], element: Attribute | None = None
) -> SSAValue:
    """An elementwise op again, on operands of another shape."""
    type = with_element(operands[-1].type, element or element_of(op.results[0].type))
    copy = op.create(
        operands=operands, result_types=[type], properties=op.properties, attributes=op.attributes
    )
    return emit.value(copy)
