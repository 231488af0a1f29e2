"""The fixed-point logistic, tanh, hard swish and leaky ReLU of TFLite Micro and LiteRT."""

import math
from functools import cache

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import shift_to_nearest
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double, single
from quantdialect.support.arrays import Array


def leaky_relu(emit: FormulaEmitter, x: Codes, alpha: float, to: Target) -> SSAValue:
    """Emits a leaky ReLU, with a multiplier for each side of zero."""
    steps, slope = x.centered(emit, i32), double(x.scale) * double(abs(alpha))
    above = fixed.multiply(emit, steps, QuantizedMultiplier.of(fixed.ratio(x, to)))
    below = fixed.multiply(emit, steps, QuantizedMultiplier.of(slope / double(to.scale)))
    below = _negated(emit, below) if alpha < 0 else below
    return fixed.code_of(emit, emit.select(emit.compare("slt", steps, 0), below, above), to)


def hard_swish(emit: FormulaEmitter, x: Codes, to: Target, real: type[np.floating]) -> SSAValue:
    """
    Emits x times a ramp from 0 at -3 to 1 at 3, both in 16 bits. Factors are formed in `real`.
    """
    if x.storage.bits != 8:
        raise ValueError("neither TFLite Micro nor LiteRT has a hard swish for 16 bits")
    fine, fine_scale = emit.shift_left(x.centered(emit, i64), 7), single(x.scale).astype(real) / 128
    to_result = QuantizedMultiplier.of(fine_scale / single(to.scale))
    to_ramp = QuantizedMultiplier.of(fine_scale / single(3 / 32768))
    if to_result.exponent.item() > 0:
        raise ValueError("its input's scale must be below 128 times its result's")

    if (exponent := to_ramp.exponent.item()) > 0:
        early = fixed.saturating_shift(emit, fine, exponent - 1, 16)
        ramp = fixed.times(emit, early, to_ramp.short_mantissa.item(), 15)
        ramp = fixed.saturating_shift(emit, ramp, 1, 16)
    else:
        ramp = fixed.times(emit, fine, to_ramp.short_mantissa.item(), 15)
        ramp = fixed.shift_away(emit, ramp, -exponent)
    ramp = emit.shift_right(emit.add(ramp, 1 << 15), 1)
    scaled = fixed.times(emit, fine, to_result.short_mantissa.item(), 15)
    truncated = emit.apply(arith.DivSIOp, emit.mul(scaled, ramp), 1 << 15)
    return fixed.code_of(emit, fixed.shift_away(emit, truncated, -to_result.exponent.item()), to)


def logistic8(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    """Emits the logistic of an 8-bit code, in steps of 1/256."""
    value, radius = _with_four_integer_bits(emit, x)
    fraction = logistic_of_fraction(emit, value, 4)
    steps = _saturated(emit, x, radius, fixed.shift_away(emit, fraction, 23), 0, 255)
    return fixed.regridded(emit, steps, 1 / 256, to)


def tanh8(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    """Emits the tanh of an 8-bit code, in steps of 1/128."""
    value, radius = _with_four_integer_bits(emit, x)
    fraction = tanh_of_fraction(emit, value, 4)
    steps = _saturated(emit, x, radius, fixed.shift_away(emit, fraction, 24), -128, 127)
    return fixed.regridded(emit, steps, 1 / 128, to)


def logistic_of_fraction(emit: Emitter, x: SSAValue, integer_bits: int) -> SSAValue:
    """Emits 1 / (1 + exp(-|x|)), mirrored below zero: gemmlowp's `logistic`."""
    power = fixed.exp_of_negative(emit, _negated(emit, _magnitude(emit, x)), integer_bits)
    above = fixed.one_over_one_plus(emit, power)
    below = emit.sub(emit.constant(fixed.fraction_like(x, 1), x.type), above)
    result = emit.select(emit.compare("slt", x, 0), below, above)
    return emit.select(emit.compare("eq", x, 0), fixed.fraction_like(x, 1 / 2), result)


def tanh_of_fraction(emit: Emitter, x: SSAValue, integer_bits: int) -> SSAValue:
    """Emits 2 / (1 + exp(-2|x|)) - 1, with the sign of x: gemmlowp's `tanh`."""
    # The same bits with one more of them whole are twice the value.
    power = fixed.exp_of_negative(emit, _negated(emit, _magnitude(emit, x)), integer_bits + 1)
    above = emit.sub(fixed.two_over_one_plus(emit, power), fixed.fraction_like(x, 1, 2))
    above = fixed.saturating_shift(emit, above, 2)
    result = emit.select(emit.compare("slt", x, 0), _negated(emit, above), above)
    return emit.select(emit.compare("eq", x, 0), 0, result)


def _with_four_integer_bits(emit: FormulaEmitter, x: Codes) -> tuple[SSAValue, int]:
    """Emits the real value as a fraction, and says how many steps from zero that form holds."""
    factor = QuantizedMultiplier.of(np.minimum(double(x.scale) * 2**27, fixed.ONE))
    radius = math.floor(math.ldexp(15, 27 - factor.exponent.item()))
    return emit.convert(fixed.multiply(emit, x.centered(emit, i32), factor), i64), radius


def _saturated(
    emit: FormulaEmitter, x: Codes, radius: int, result: SSAValue, low: int, high: int
) -> SSAValue:
    steps = x.centered(emit, i64)
    result = emit.select(emit.compare("sge", steps, radius), high, emit.clamp(result, low, high))
    return emit.select(emit.compare("sle", steps, -radius), low, result)


def logistic16(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    """Emits the logistic of a 16-bit code from a table, in steps of 1/32768."""
    place = _place_in_table(emit, x, exact_exponents=[-12])
    above = shift_to_nearest(emit, _sigmoid(emit, place, 9, beyond=0x7FFF << 10), 10)
    below = emit.sub(emit.constant(1 << 15, i32), above)
    steps = emit.select(emit.compare("slt", place, 0), below, above)
    return fixed.regridded(emit, steps, 1 / 32768, to)


def tanh16(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    """Emits 2 * logistic(2 * x) - 1, in steps of 1/32768."""
    place = _place_in_table(emit, x, exact_exponents=[-12, -11])
    above = emit.sub(shift_to_nearest(emit, _sigmoid(emit, place, 8, 0xFFFF << 8), 8), 1 << 15)
    steps = emit.select(emit.compare("slt", place, 0), _negated(emit, above), above)
    return fixed.regridded(emit, steps, 1 / 32768, to)


def power_of_two(scale: float) -> int | None:
    """Gives the exponent of a scale that the kernels take for a power of two, or else None."""
    exponent = round(math.log2(scale))
    return exponent if abs(math.log2(scale) - exponent) < 1e-3 else None


def _place_in_table(emit: FormulaEmitter, x: Codes, exact_exponents: list[int]) -> SSAValue:
    """Emits the real value in steps of 1 / (3 * 4096)."""
    scale = double(x.scale).item()
    if (exponent := power_of_two(scale)) is not None and exponent in exact_exponents:
        scale = 2.0**exponent
    multiplier, shift = scale * 3 * 4096, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return shift_to_nearest(emit, emit.mul(x.centered(emit, i32), int(multiplier)), shift)


def _sigmoid(emit: FormulaEmitter, place: SSAValue, bits: int, beyond: int) -> SSAValue:
    """Emits the table at |place| / 2^bits, interpolated without rounding, with 16 + `bits` bits."""
    magnitude = _magnitude(emit, place)
    entry = emit.shift_right(magnitude, bits, is_signed=False)
    index = emit.min(entry, 254)
    left, right = (emit.look_up(_sigmoid_table(), i32, at) for at in (index, emit.add(index, 1)))
    rise = emit.mul(emit.sub(right, left), emit.bit_and(magnitude, (1 << bits) - 1))
    inside = emit.add(emit.shift_left(left, bits), rise)
    return emit.select(emit.compare("sgt", entry, 254), beyond, inside)


@cache
def _sigmoid_table() -> Array:
    """
    Tabulates 65536 * logistic(n / 24), raised by half of what a chord falls short in the middle.
    """
    left, middle, right = (65536 / (1 + np.exp(-(np.arange(256) + n) / 24)) for n in (0, 0.5, 1))
    table = np.rint(left + (middle - (left + right) / 2) / 2).astype(np.int32)
    table[-1] = 65535
    return table


def _negated(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.sub(emit.constant(0, x.type), x)


def _magnitude(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.max(x, _negated(emit, x))
