"""
bf16 and the floats of 8 bits or fewer, converted to and from f32 by integer arithmetic.

IREE keeps bf16 intermediates in f32, and misrounds the smallest values of the others.
"""

import struct
from typing import NamedTuple

from xdsl.dialects import arith, builtin, math
from xdsl.dialects.builtin import IntegerType, bf16, f32, f64, i8, i16, i32
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.support.elements import bit_width

_F32_FRACTION, _F32_BIAS, _F32_INFINITY = 23, 127, 0x7F800000
_SIGN_OF_BYTE = 0x80


class _Format(NamedTuple):
    fraction: int
    bias: int
    overflow: int
    """The code of a value that is too large: infinity, NaN or the largest number."""
    nan: int
    first_special: int | None
    """The lowest code that is not a finite number."""

    @property
    def has_one_zero(self) -> bool:
        """The code of -0 is then that of NaN."""
        return self.nan == _SIGN_OF_BYTE

    @property
    def dropped(self) -> int:
        return _F32_FRACTION - self.fraction

    @property
    def rebias(self) -> int:
        return (_F32_BIAS - self.bias) << self.fraction

    @property
    def smallest(self) -> float:
        return 2.0 ** (1 - self.bias - self.fraction)


_FORMATS: dict[Attribute, _Format] = {
    builtin.f8E4M3FN: _Format(3, 7, 0x7F, 0x7F, 0x7F),
    builtin.f8E5M2: _Format(2, 15, 0x7C, 0x7E, 0x7C),
    builtin.f8E4M3: _Format(3, 7, 0x78, 0x7C, 0x78),
    builtin.f8E3M4: _Format(4, 3, 0x70, 0x78, 0x70),
    builtin.f8E4M3FNUZ: _Format(3, 8, 0x80, 0x80, None),
    builtin.f8E5M2FNUZ: _Format(2, 16, 0x80, 0x80, None),
    builtin.f8E4M3B11FNUZ: _Format(3, 11, 0x80, 0x80, None),
    builtin.f6E2M3FN: _Format(3, 1, 0x1F, 0x1F, None),
    builtin.f6E3M2FN: _Format(2, 3, 0x1F, 0x1F, None),
    builtin.f4E2M1FN: _Format(1, 1, 0x7, 0x7, None),
}
_POWER_OF_TWO = builtin.f8E8M0FNU
CARRIERS: dict[Attribute, IntegerType] = {
    bf16: i16,
    _POWER_OF_TWO: i8,
    **dict.fromkeys(_FORMATS, i8),
}


def decode(emit: ScalarEmitter, carrier: SSAValue, type: Attribute) -> SSAValue:
    code = emit.convert(carrier, i32, is_signed=False)
    if type == bf16:
        return _as_float(emit, emit.shift_left(code, 16))
    if type == _POWER_OF_TWO:
        power = emit.max(emit.shift_left(code, _F32_FRACTION), _bits_of(2.0**-_F32_BIAS))
        return emit.select(emit.compare("eq", code, 0xFF), float("nan"), _as_float(emit, power))
    format, sign_bit = _FORMATS[type], bit_width(type) - 1
    magnitude = emit.bit_and(code, (1 << sign_bit) - 1)
    normal = emit.shift_left(emit.add(magnitude, format.rebias), format.dropped)
    subnormal = _as_bits(emit, emit.mul(emit.convert(magnitude, f32), format.smallest))
    bits = emit.select(emit.compare("slt", magnitude, 1 << format.fraction), subnormal, normal)
    if format.first_special is not None:
        fraction = emit.bit_and(magnitude, (1 << format.fraction) - 1)
        special = emit.bit_or(emit.shift_left(fraction, format.dropped), _F32_INFINITY)
        bits = emit.select(emit.compare("sge", magnitude, format.first_special), special, bits)
    if format.has_one_zero:
        bits = emit.select(emit.compare("eq", code, format.nan), _bits_of(float("nan")), bits)
    return _as_float(emit, emit.bit_or(bits, emit.shift_left(emit.shift_right(code, sign_bit), 31)))


def encode(emit: ScalarEmitter, value: SSAValue, type: Attribute, any_nan: bool) -> SSAValue:
    """
    The nearest value of `type`, ties to even. Without `any_nan`, a NaN must have come from
    arithmetic on that type, so that rounding cannot carry out of its payload.
    """
    value = narrow_to_odd(emit, value) if value.type == f64 else value
    bits = _as_bits(emit, value)
    if type == bf16:
        code = _shift_to_even(emit, bits, 16)
        if any_nan:
            code = emit.select(emit.compare("uno", value, value), 0x7FC0, code)
        return emit.convert(code, i16)
    if type == _POWER_OF_TWO:
        return _nearest_power(emit, value, bits)
    format, sign_bit = _FORMATS[type], bit_width(type) - 1
    magnitude = emit.bit_and(bits, 0x7FFFFFFF)
    normal = emit.sub(_shift_to_even(emit, magnitude, format.dropped), format.rebias)
    steps = emit.apply(math.RoundEvenOp, emit.mul(_as_float(emit, magnitude), 1 / format.smallest))
    is_subnormal = emit.compare("slt", magnitude, _bits_of(2.0 ** (1 - format.bias)))
    code = emit.select(is_subnormal, emit.convert(steps, i32), emit.min(normal, format.overflow))
    code = emit.select(emit.compare("uno", value, value), format.nan, code)
    sign = emit.shift_left(emit.shift_right(bits, 31, is_signed=False), sign_bit)
    if format.has_one_zero:
        sign = emit.select(emit.compare("eq", code, 0), 0, sign)
    return emit.convert(emit.bit_or(code, sign), i8)


def _nearest_power(emit: ScalarEmitter, value: SSAValue, bits: SSAValue) -> SSAValue:
    """Ties go up. The type has no zero and no sign, so those give NaN."""
    half = 1 << (_F32_FRACTION - 1)
    code = emit.min(emit.shift_right(emit.add(bits, half), _F32_FRACTION, is_signed=False), 0xFF)
    code = emit.select(emit.compare("slt", bits, _bits_of(1.5 * 2.0**-_F32_BIAS)), 0, code)
    return emit.convert(emit.select(emit.compare("ule", value, 0), 0xFF, code), i8)


def encode_exact_bf16(emit: ScalarEmitter, value: SSAValue) -> SSAValue:
    return emit.convert(emit.shift_right(_as_bits(emit, value), 16, is_signed=False), i16)


def narrow_to_odd(emit: ScalarEmitter, value: SSAValue) -> SSAValue:
    """An f64 as an f32 whose last bit records any loss, so that a second rounding is harmless."""
    nearest = emit.convert(value, f32)
    back = emit.convert(nearest, f64)
    bits = _as_bits(emit, nearest)
    went_up = emit.compare("ogt", emit.apply(math.AbsFOp, back), emit.apply(math.AbsFOp, value))
    truncated = emit.select(went_up, emit.sub(bits, 1), bits)
    is_inexact = emit.compare("one", back, value)
    return _as_float(emit, emit.select(is_inexact, emit.bit_or(truncated, 1), bits))


def _shift_to_even(emit: ScalarEmitter, bits: SSAValue, dropped: int) -> SSAValue:
    last_kept = emit.bit_and(emit.shift_right(bits, dropped, is_signed=False), 1)
    rounded = emit.add(emit.add(bits, (1 << (dropped - 1)) - 1), last_kept)
    return emit.shift_right(rounded, dropped, is_signed=False)


def _as_bits(emit: ScalarEmitter, value: SSAValue) -> SSAValue:
    return emit.cast(arith.BitcastOp, value, i32)


def _as_float(emit: ScalarEmitter, bits: SSAValue) -> SSAValue:
    return emit.cast(arith.BitcastOp, bits, f32)


def _bits_of(value: float) -> int:
    return int.from_bytes(struct.pack(">f", value))
