"""Between real values and the codes of a grid with a zero point."""

from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, f32, i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.dialect.types import container_type
from quantdialect.params.promotion import subtracts_as_integers
from quantdialect.params.rounding import Rounding
from quantdialect.params.storage import Storage
from quantdialect.semantics.rounding import round_to_whole
from quantdialect.support.elements import bit_width


@dataclass(frozen=True)
class Grid:
    storage: Storage
    compute: AnyFloat
    """The promoted type, which holds every code and its distance from the zero point."""
    scale: SSAValue
    """In the type of the division, which is `compute` unless the op sets a precision."""
    zero_point: SSAValue | None
    """In `zero_point_type`, or None for zero."""


def zero_point_type(storage: Storage, compute: AnyFloat, dequantizing: bool) -> Attribute:
    return i64 if dequantizing and subtracts_as_integers(storage) else compute


def unclamped_code(
    emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding, add_first: bool
) -> SSAValue:
    """round(x / scale) + zero_point, as a float."""

    def shifted(value: SSAValue) -> SSAValue:
        value = emit.convert(value, _common_type(value.type, grid.compute))
        if grid.zero_point is None:
            return value
        return emit.add(value, emit.convert(grid.zero_point, value.type))

    steps = emit.div(emit.convert(x, grid.scale.type), grid.scale)
    if grid.storage.float_format:
        # The conversion to storage is the rounding.
        return shifted(steps)
    if add_first:
        return round_to_whole(emit, shifted(steps), rounding)
    return shifted(round_to_whole(emit, steps, rounding))


def quantize(
    emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding, add_first: bool
) -> SSAValue:
    """clamp(round(x / scale) + zero_point), in the storage type."""
    code, storage = unclamped_code(emit, x, grid, rounding, add_first), grid.storage
    # Clamp while still a float: an out-of-range fptosi is poison.
    if storage.float_format and storage.bits == 8:
        # Of all storage, only the 8-bit floats can keep a NaN.
        code = emit.min(emit.max(code, storage.min), storage.max)
    else:
        code = emit.clamp(code, storage.min, storage.max, [x.type, grid.scale.type])
    return emit.convert(code, container_type(storage), storage.is_signed)


def is_clipped(
    emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding, add_first: bool
) -> SSAValue:
    """Whether `quantize` has to clamp, as it does for NaN."""
    code = unclamped_code(emit, x, grid, rounding, add_first)
    return emit.compare("une", code, emit.clamp(code, grid.storage.min, grid.storage.max))


def dequantize(emit: ScalarEmitter, code: SSAValue, grid: Grid, expressed: AnyFloat) -> SSAValue:
    """(code - zero_point) * scale."""
    is_signed = grid.storage.is_signed
    if grid.zero_point is not None:
        code = emit.sub(emit.convert(code, grid.zero_point.type, is_signed), grid.zero_point)
        is_signed = True
    steps = emit.convert(code, grid.compute, is_signed)
    return emit.convert(emit.mul(steps, grid.scale), expressed)


def _common_type(a: Attribute, b: Attribute) -> Attribute:
    """A float type that holds every value of both."""
    if a != b and bit_width(a) == bit_width(b):
        return f32
    return max(a, b, key=bit_width)
