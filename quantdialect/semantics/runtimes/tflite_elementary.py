"""
TFLite's fixed-point reciprocal, inverse square root and logarithm, of integers that are known only
at run time. Every value is an i64 that holds 32 bits.
"""

import math

from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.semantics.fixed_point import apply_scale
from quantdialect.semantics.runtimes.tflite_fixed_point import (
    ONE,
    one_over_one_plus,
    saturating_shift,
    shift_away,
    times,
)

_SQRT_HALF = round(math.sqrt(0.5) * 2**31)


def leading_zeros(emit: Emitter, x: SSAValue) -> SSAValue:
    """Counts them in the 32 bits of a number that is not negative."""
    return emit.convert(emit.apply(math_ops.CountLeadingZerosOp, emit.convert(x, i32)), i64)


def _less(emit: Emitter, number: int, x: SSAValue) -> SSAValue:
    return emit.sub(emit.constant(number, i64), x)


def multiply_by(emit: Emitter, x: SSAValue, mantissa: SSAValue, exponent: SSAValue) -> SSAValue:
    """Is `multiply` for a factor that is found at run time, with an exponent of -31 or more."""
    x = emit.shift_left(x, emit.max(exponent, 0))
    shift = _less(emit, 31, emit.min(exponent, 0))
    return apply_scale(emit, x, mantissa, shift, double_rounding=True)


def reciprocal(emit: Emitter, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """Emits the mantissa and the exponent of 1 / x for x > 0: TFLite's `GetReciprocal`."""
    zeros = leading_zeros(emit, x)
    fraction = emit.bit_and(emit.shift_left(x, zeros), ONE)
    return one_over_one_plus(emit, fraction), emit.sub(zeros, 31)


def inverse_sqrt_exponent(emit: Emitter, x: SSAValue) -> SSAValue:
    """Emits the second result of `inverse_sqrt`, which takes no iteration."""
    exponent = emit.min(emit.sub(_leading_pairs(emit, x), 12), 0)
    return emit.select(emit.compare("sle", x, 1), 0, exponent)


def inverse_sqrt(emit: Emitter, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """
    Emits the mantissa and the exponent of 1 / sqrt(x), by five steps of Newton's method. It gives
    1 for 0. It is TFLite's `GetInvSqrtQuantizedMultiplierExp`.
    """
    pairs = _leading_pairs(emit, x)
    # A fraction in [1/4, 1), which like the estimate has three integer bits.
    fraction = emit.shift_right(emit.shift_left(x, emit.mul(pairs, 2)), 3)
    half, root = shift_away(emit, fraction, 1), emit.constant(1 << 28, i64)
    for _ in range(5):
        cube = saturating_shift(emit, times(emit, times(emit, root, root), root), 6)
        root = emit.sub(times(emit, root, 3 << 27), times(emit, half, cube))
        root = saturating_shift(emit, root, 3)
    mantissa = emit.shift_left(times(emit, root, _SQRT_HALF), emit.max(emit.sub(pairs, 12), 0))
    return emit.select(emit.compare("sle", x, 1), ONE, mantissa), inverse_sqrt_exponent(emit, x)


def _leading_pairs(emit: Emitter, x: SSAValue) -> SSAValue:
    """Counts the pairs of zeros after the sign bit."""
    return emit.shift_right(emit.max(emit.sub(leading_zeros(emit, x), 1), 0), 1)


def logarithm(emit: Emitter, x: SSAValue, integer_bits: int) -> SSAValue:
    """
    Emits log(x) with five integer bits, for x >= 1 with `integer_bits`. It is TFLite's
    `log_x_for_x_greater_than_or_equal_to_1`: a power of sqrt(2), and a rational function of the
    rest.
    """

    def raw(real: float) -> int:
        return round(real * 2**31)

    def power(shift: SSAValue, quarters: int) -> SSAValue:
        return emit.add(emit.shift_left(_less(emit, integer_bits, shift), 25), quarters << 23)

    # Of two ways to bring x near 2^-1/4, the one that does not saturate is taken.
    zeros = leading_zeros(emit, x)
    first = times(emit, emit.shift_left(x, emit.sub(zeros, 1)), _SQRT_HALF)
    headroom = emit.sub(leading_zeros(emit, times(emit, x, _SQRT_HALF)), 1)
    rest = emit.min(saturating_shift(emit, first, 1), emit.shift_left(x, headroom))
    exponent = emit.max(power(zeros, 1), power(headroom, -1))

    root = 2**0.25
    middle = emit.shift_right(emit.add(rest, raw(1 / root) + 1), 1)
    gap = emit.mul(emit.sub(rest, raw(1 / root)), 2)
    square = times(emit, gap, gap)
    cubic = times(emit, times(emit, gap, square), raw(root * 11 / 240))
    numerator = shift_away(emit, emit.add(times(emit, gap, rest), cubic), 6)
    curve = emit.add(emit.add(gap, raw(2 / root - root)), times(emit, square, raw(root / 20)))
    above_one = emit.add(times(emit, middle, curve), times(emit, gap, raw(root / 4)))
    quotient = times(emit, numerator, one_over_one_plus(emit, above_one))
    return saturating_shift(emit, emit.add(times(emit, exponent, raw(math.log(2))), quotient), 1)
