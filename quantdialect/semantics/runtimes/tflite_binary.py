"""The fixed-point division and squared difference of TFLite Micro and LiteRT."""

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.arithmetic import negate
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.tflite_elementary import leading_zeros, reciprocal
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double

_RECIPROCAL_OF_ZERO = round(-12 / 17 * 2**31)
"""Where Newton's method ends for a divisor of 0, after it has wrapped three times."""


def quotient(emit: FormulaEmitter, a: Codes, b: Codes, to: Target, is_guarded: bool) -> SSAValue:
    """
    Multiplies the dividend, moved up as far as it goes, by the divisor's reciprocal. A guard makes
    the smallest quotients zero, and saturates those of a divisor of 0.
    """
    factor = QuantizedMultiplier.of(double(a.scale) / (double(b.scale) * double(to.scale)))
    dividend, divisor = a.centered(emit, i64), b.centered(emit, i64)
    is_negative = emit.compare("slt", divisor, 0)
    dividend, divisor = (emit.select(is_negative, negate(emit, x), x) for x in (dividend, divisor))
    inverse, exponent = reciprocal(emit, divisor)
    inverse = emit.select(emit.compare("eq", divisor, 0), _RECIPROCAL_OF_ZERO, inverse)
    without_sign = emit.max(dividend, emit.sub(negate(emit, dividend), 1))
    headroom = emit.sub(leading_zeros(emit, without_sign), 1)
    fraction = fixed.times(emit, emit.shift_left(dividend, headroom), inverse)
    shift = emit.sub(emit.sub(headroom, exponent), factor.exponent.item())
    scaled = fixed.times(emit, fraction, factor.mantissa.item())
    steps = _shifted_away(emit, scaled, emit.max(shift, 0) if is_guarded else shift)
    if is_guarded:
        steps = emit.select(emit.compare("sgt", shift, 31), 0, steps)
        steps = emit.select(emit.compare("eq", divisor, 0), emit.shift_left(dividend, 20), steps)
    return fixed.code_of(emit, steps, to)


def _shifted_away(emit: Emitter, x: SSAValue, bits: SSAValue) -> SSAValue:
    """
    Is gemmlowp's `RoundingDivideByPOT` as x86-64 runs it. DIV asks it for more than 31 bits if a
    quotient is below half a code. The processor then takes the count modulo 32.
    """
    mask = emit.sub(emit.shift_left(emit.constant(1, i64), emit.bit_and(bits, 63)), 1)
    mask = emit.convert(emit.convert(mask, i32), i64)
    threshold = emit.sub(emit.shift_right(mask, 1), emit.shift_right(x, 63))
    floor = emit.shift_right(x, emit.bit_and(bits, 31))
    is_above = emit.compare("sgt", emit.bit_and(x, mask), threshold)
    return emit.select(is_above, emit.add(floor, 1), floor)


def widened(emit: FormulaEmitter, x: Codes, bits: int, unit: float) -> SSAValue:
    """Emits the real value in steps of `unit` / 2^bits, as an i32."""
    steps = emit.shift_left(x.centered(emit, i32), bits) if bits else x.centered(emit, i32)
    return fixed.multiply(emit, steps, QuantizedMultiplier.of(double(x.scale) / unit))


def squared_difference(emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
    """Subtracts as SUB does, but with no more fraction bits than the square has room for."""
    bits = 0 if max(a.storage.bits, b.storage.bits) == 16 else 7
    common = 2 * max(double(a.scale).item(), double(b.scale).item())
    gap = emit.sub(widened(emit, a, bits, common), widened(emit, b, bits, common))
    factor = QuantizedMultiplier.of(common**2 / (4**bits * double(to.scale)))
    return fixed.code_of(emit, fixed.multiply(emit, emit.mul(gap, gap), factor), to)
