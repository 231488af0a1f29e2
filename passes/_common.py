"""Steps that several passes take."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from xdsl.dialects import tensor
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import all_ops, constant_value, defining_op, same_shaped_source
from quantdialect.builder.shapes import element_of, is_unranked, shape_of
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.casts import before_storage_cast, storage_of
from quantdialect.dialect.types import StoredType
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params import Nudged, Rounding
from quantdialect.support.diagnostics import warn
from quantdialect.support.elements import Array, as_signed, as_unsigned

_Op = TypeVar("_Op", bound=Operation)


def live_ops(root: Operation, kind: type[_Op] | tuple[type[_Op], ...]) -> Iterator[_Op]:
    """The ops of a kind that are there now, less any that is erased before its turn."""
    for op in [op for op in all_ops(root) if isinstance(op, kind)]:
        if op.parent is not None:
            yield op


def codes_of(emit: Emitter, quantized: SSAValue) -> SSAValue:
    """A quantized value as its storage type."""
    codes = before_storage_cast(quantized, storage_of(quantized.type))
    return codes or emit.value(StorageCastOp(quantized))


def constant_codes(value: SSAValue) -> Array | None:
    """The elements of a constant, or its codes if it has a quantized type."""
    for _ in range(2):
        if isinstance(cast := defining_op(value), StorageCastOp):
            value = cast.input
    return constant_value(value)


def read_codes(value: SSAValue) -> Array | None:
    """The codes of a constant, signed or not as its type says. None if it is not a constant."""
    codes, element = constant_codes(value), element_of(value.type)
    if codes is None or not isinstance(element, StoredType) or element.storage.float_format:
        return codes
    return as_signed(codes) if element.is_signed else as_unsigned(codes, element.storage.bits)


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
