"""
The fixed-point steps that the kernels of TFLite Micro and LiteRT are made of.

Their fractions are 32-bit numbers with 31 fraction bits, less any integer bits. Here each is held
in an i64, so that no product needs a conversion. LiteRT's LSTM has 16-bit ones, held in an i32.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.scalars import Operand
from quantdialect.dialect.qnn.types import SumStorage
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.fixed_point import apply_scale
from quantdialect.semantics.functions import shift_to_nearest
from quantdialect.support.arrays import Array
from quantdialect.support.elements import bit_width

ONE = (1 << 31) - 1
"""The fraction that stands for 1."""


def single(values: ArrayLike) -> Array:
    """Rounds scales to f32, as a .tflite file holds them."""
    return np.asarray(values, np.float32)


def double(values: ArrayLike) -> Array:
    """Rounds scales to f32 and widens them, for arithmetic in f64."""
    return single(values).astype(np.float64)


def ratio(x: Codes, to: Target) -> Array:
    """Divides the scale of `x` by that of `to`, in f64. A sum's scale is not rounded first."""
    return (x.scale if isinstance(x.storage, SumStorage) else double(x.scale)) / double(to.scale)


def away(values: Array) -> Array:
    """Rounds to whole f64 numbers with ties away from zero, as C's `round` does."""
    fraction, whole = np.modf(np.asarray(values, np.float64))
    return whole + np.trunc(2 * fraction)


class QuantizedMultiplier(NamedTuple):
    """The real factors `mantissa * 2^(exponent - 31)`, as tables."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(real: ArrayLike) -> "QuantizedMultiplier":
        """Splits factors as TFLite's `QuantizeMultiplier` does. Below 2^-32 they become zero."""
        real = np.asarray(real, np.float64)
        if not (real < 2**31 - 0.5).all():
            raise ValueError(f"its scales differ by a factor of {real.max():g}, which is over 2^31")
        fraction, exponent = np.frexp(real)
        mantissa = away(np.ldexp(fraction, 31)).astype(np.int64)
        carry = mantissa >> 31
        mantissa, exponent = mantissa >> carry, exponent + carry
        vanishes = exponent < -31
        return QuantizedMultiplier(np.where(vanishes, 0, mantissa), np.where(vanishes, 0, exponent))

    @property
    def short_mantissa(self) -> Array:
        """Rounds the mantissa to 15 bits, as TFLite's `DownScaleInt32ToInt16Multiplier` does."""
        return np.minimum((self.mantissa + (1 << 15)) >> 16, (1 << 15) - 1)


def multiply(emit: FormulaEmitter, x: SSAValue, factor: QuantizedMultiplier) -> SSAValue:
    """
    Multiplies an i32 by a factor, as TFLite's `MultiplyByQuantizedMultiplier` does. That rounds
    twice: in gemmlowp's `SaturatingRoundingDoublingHighMul`, and in its `RoundingDivideByPOT`. It
    wraps if `x * 2^exponent` needs more than 32 bits.
    """
    if (factor.exponent > 0).any():
        x = emit.shift_left(x, emit.table(np.maximum(factor.exponent, 0), i32))
    shift = 31 - np.minimum(factor.exponent, 0)
    return _scaled(emit, emit.convert(x, i64), factor.mantissa, shift, double_rounding=True)


def multiply_wide(emit: FormulaEmitter, x: SSAValue, factor: QuantizedMultiplier) -> SSAValue:
    """
    Multiplies an i64 by a factor with a 15-bit mantissa, and rounds once, to an i32. It is TFLite's
    `MultiplyByQuantizedMultiplier` for `int64_t`.
    """
    if (factor.exponent >= 15).any():
        raise ValueError("its 64-bit sums are scaled up by 2^14 or more")
    return _scaled(emit, x, factor.short_mantissa, 15 - factor.exponent, double_rounding=False)


def _scaled(
    emit: FormulaEmitter, x: SSAValue, mantissa: Array, shift: Array, double_rounding: bool
) -> SSAValue:
    parameters = [emit.convert(emit.table(table, i32), i64) for table in (mantissa, shift)]
    return emit.convert(apply_scale(emit, x, *parameters, double_rounding=double_rounding), i32)


def code_of(emit: FormulaEmitter, steps: SSAValue, to: Target) -> SSAValue:
    """Adds the zero point, and clamps to the codes of the activation."""
    if to.storage.bits > 16 and steps.type == i32:
        steps = emit.convert(steps, i64)
    if to.zero_point.any():
        steps = emit.add(steps, emit.table(to.zero_point, steps.type))
    with np.errstate(over="ignore"):
        low, high = (away(single(bound) / single(to.scale)) for bound in to.clamp)
    return to.saturate(emit, steps, to.bounds((low, high)))


def regridded(emit: FormulaEmitter, steps: SSAValue, scale: ArrayLike, to: Target) -> SSAValue:
    """
    Emits the code for a kernel's result, which counts steps of a scale that the kernel fixes. Where
    the target has another, a converter would put a QUANTIZE after the kernel.
    """
    steps = emit.convert(steps, i32)
    if (double(scale) != double(to.scale)).any():
        steps = multiply(emit, steps, QuantizedMultiplier.of(double(scale) / double(to.scale)))
    return code_of(emit, steps, to)


def point_of(x: SSAValue) -> int:
    """Gives the bits after the sign of the fraction that `x` holds: 31 in an i64, 15 in an i32."""
    return bit_width(x.type) // 2 - 1


def times(emit: Emitter, a: SSAValue, b: Operand, fraction_bits: int | None = None) -> SSAValue:
    """
    Multiplies two fractions, with ties upward, and so adds their integer bits. It is gemmlowp's
    `SaturatingRoundingDoublingHighMul`, but does not saturate -1 times -1.
    """
    return shift_to_nearest(emit, emit.mul(a, b), fraction_bits or point_of(a))


def shift_away(emit: Emitter, x: SSAValue, bits: int) -> SSAValue:
    """Divides by 2^bits, with ties away from zero: gemmlowp's `RoundingDivideByPOT`."""
    if not bits:
        return x
    return shift_to_nearest(emit, emit.add(x, emit.shift_right(x, bit_width(x.type) - 1)), bits)


def saturating_shift(emit: Emitter, x: SSAValue, bits: int, width: int | None = None) -> SSAValue:
    """
    Multiplies by 2^bits, and clamps to a signed integer of `width` bits, by default the
    fraction's. It is gemmlowp's `SaturatingRoundingMultiplyByPOT`.
    """
    width = width or point_of(x) + 1
    return emit.clamp(emit.shift_left(x, bits), -(1 << (width - 1)), (1 << (width - 1)) - 1)


def fraction_like(x: SSAValue, real: float, integer_bits: int = 0) -> int:
    """Rounds a real number to a fraction as wide as that of `x`. 1 becomes the largest."""
    return min(round(math.ldexp(real, point_of(x) - integer_bits)), (1 << point_of(x)) - 1)


def exp_of_negative(emit: Emitter, x: SSAValue, integer_bits: int) -> SSAValue:
    """
    Emits exp(x) for x <= 0, as gemmlowp's `exp_on_negative_values` does: a polynomial for the last
    quarter, and a factor for each higher bit.
    """
    fraction = partial(fraction_like, x)
    quarter = fraction(1 / 4, integer_bits)
    rest = emit.sub(emit.bit_and(x, quarter - 1), quarter)
    # Taylor's series around -1/8, to the fourth power.
    t = emit.add(emit.shift_left(rest, integer_bits), fraction(1 / 8))
    square = times(emit, t, t)
    higher = emit.add(shift_away(emit, times(emit, square, square), 2), times(emit, square, t))
    curve = shift_away(emit, emit.add(times(emit, higher, fraction(1 / 3)), square), 1)
    center = fraction(math.exp(-1 / 8))
    result = emit.add(times(emit, emit.add(t, curve), center), center)
    if point_of(x) == 15:
        result = emit.min(result, fraction(1))

    quarters = emit.sub(rest, x)
    for bit in range(integer_bits + 2):
        is_set = emit.compare("ne", emit.bit_and(quarters, quarter << bit), 0)
        smaller = times(emit, result, fraction(math.exp(-(1 << bit) / 4)))
        result = emit.select(is_set, smaller, result)
    return emit.select(emit.compare("eq", x, 0), fraction(1), result)


def two_over_one_plus(emit: Emitter, x: SSAValue) -> SSAValue:
    """
    Emits 2 / (1 + x) for x in [0, 1], with two integer bits. These are the three steps of Newton's
    method in gemmlowp's `one_over_one_plus_x_for_x_in_0_1`.
    """
    fraction = partial(fraction_like, x)
    half = emit.shift_right(emit.add(x, 1 << point_of(x)), 1)
    estimate = emit.add(times(emit, half, fraction(-32 / 17, 2)), fraction(48 / 17, 2))
    for _ in range(3):
        error = emit.sub(emit.constant(fraction(1, 2), x.type), times(emit, half, estimate))
        estimate = emit.add(estimate, emit.shift_left(times(emit, estimate, error), 2))
    return estimate


def one_over_one_plus(emit: Emitter, x: SSAValue) -> SSAValue:
    """Emits 1 / (1 + x) for x in [0, 1]: gemmlowp's `one_over_one_plus_x_for_x_in_0_1`."""
    return saturating_shift(emit, two_over_one_plus(emit, x), 1)
