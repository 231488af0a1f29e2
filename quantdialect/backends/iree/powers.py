"""Powers. IREE's f32 `exp` gives no subnormals, and its `powf` misses the special cases."""

import math
from fractions import Fraction

import numpy as np
from xdsl.dialects import math as ops
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import SSAValue

from quantdialect.backends.iree.floats import (
    DoubleWord,
    from_bits,
    fused_polynomial,
    is_whole,
    magnitude,
    polynomial,
    precise_product,
    precise_sum,
    signed_as,
    to_bits,
)
from quantdialect.builder.scalars import ScalarEmitter

_LN_2 = sum((Fraction(1, n << n) for n in range(1, 128)), Fraction())
_EXPONENTIAL = [1 / math.factorial(n) for n in range(8)]
_LOGARITHM_TAIL = [2 / n for n in range(5, 29, 2)]
_ROUNDER = 1.5 * 2**23 + 2 * 127
"""Adding this rounds an f32 to an integer, which the low bits then hold with two biases."""
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


def _split(number: Fraction, bits: int) -> tuple[float, float]:
    """A part that has only so many bits after the point, and the rest."""
    high = Fraction(round(number * 2**bits), 2**bits)
    return float(high), float(number - high)


def exp_in_f32(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """2^n * exp(x - n * ln 2). No step needs its multiply-add to be fused."""
    # At the lower end a factor is 0, so that a masked softmax pays for no underflow.
    x = emit.select(emit.compare("olt", x, -176), -176, x)
    x = emit.select(emit.compare("ogt", x, 89), 89, x)
    rounded = emit.apply(ops.FmaOp, x, 1 / math.log(2), _ROUNDER)
    n = emit.sub(rounded, _ROUNDER)
    for part in _split(_LN_2, 15):
        x = emit.apply(ops.FmaOp, n, -part, x)
    value = fused_polynomial(emit, x, _EXPONENTIAL)
    # 2^n may be no normal number, but each of its halves is. Shifting drops the rounder's bits.
    exponents = to_bits(emit, rounded)
    half = emit.shift_right(exponents, 1)
    for exponent in (half, emit.sub(exponents, half)):
        value = emit.mul(value, from_bits(emit, emit.shift_left(exponent, 23), f32))
    return value


def power(emit: ScalarEmitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """Raises `x` to `y` in f64, whatever their types. `y` may be an integer."""
    type, x, y = x.type, emit.convert(x, f64), emit.convert(y, f64)
    base = magnitude(emit, x)
    exponent = emit.mul(y, emit.apply(ops.LogOp, base))
    if type == f64:
        # A little too small, so that it overflows only if the result does.
        value = _refined(emit, emit.apply(ops.ExpOp, emit.sub(exponent, 2.0**-40)), base, y)
    else:
        value = _without_noise(emit, emit.apply(ops.ExpOp, exponent))
    is_one = emit.bit_or(emit.compare("oeq", y, 0), emit.compare("oeq", base, 1))
    value = emit.select(is_one, 1, value)
    with_sign = emit.select(is_whole(emit, emit.mul(y, 0.5)), value, signed_as(emit, value, x))
    is_complex = emit.bit_and(emit.compare("olt", x, 0), emit.compare("ogt", x, -math.inf))
    value = emit.select(is_whole(emit, y), with_sign, emit.select(is_complex, math.nan, value))
    return emit.convert(value, type)


def _without_noise(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """Rounded to 41 bits, so that a power which lies halfway between two f32s is seen to."""
    rounded = from_bits(emit, emit.bit_and(emit.add(to_bits(emit, x), 1 << 11), -1 << 12), f64)
    return emit.select(emit.compare("uno", x, x), x, rounded)


def _refined(emit: ScalarEmitter, guess: SSAValue, base: SSAValue, y: SSAValue) -> SSAValue:
    """A step of Newton's method on the logarithms, which need more bits than f64 has."""
    wanted, reached = precise_product(emit, _logarithm(emit, base), y), _logarithm(emit, guess)
    gap = emit.add(emit.sub(wanted.high, reached.high), emit.sub(wanted.low, reached.low))
    step = emit.mul(guess, gap)
    # Not so for 0, infinity and NaN.
    is_near = emit.compare("olt", magnitude(emit, step), emit.mul(guess, 2.0**-30))
    return emit.select(is_near, emit.add(guess, step), guess)


def _logarithm(emit: ScalarEmitter, x: SSAValue) -> DoubleWord:
    """Takes ln(2^n * m) to 64 bits, as n * ln 2 + 2 * atanh(s), where s = (m - 1) / (m + 1)."""
    zero, is_subnormal = emit.constant(0, f64), emit.compare("olt", x, 2.0**-1022)
    bits = to_bits(emit, emit.select(is_subnormal, emit.mul(x, 2.0**54), x))
    exponent = emit.shift_right(emit.sub(bits, _ROOT_HALF_BITS), 52)
    m = from_bits(emit, emit.sub(bits, emit.shift_left(exponent, 52)), f64)
    n = emit.sub(
        emit.convert(emit.convert(exponent, i32), f64), emit.select(is_subnormal, 54, zero)
    )
    above, below = emit.sub(m, 1), precise_sum(emit, m, emit.constant(1, f64))
    s = emit.div(above, below.high)
    back = precise_product(emit, below, s)
    s_error = emit.div(emit.sub(emit.sub(above, back.high), back.low), below.high)
    square = precise_product(emit, DoubleWord(s, zero), s)
    cube = precise_product(emit, square, s)
    two_thirds, its_rest = _split(Fraction(2, 3), 53)
    cubic, (ln_2, ln_2_rest) = precise_product(emit, cube, two_thirds), _split(_LN_2, 42)
    tail = emit.add(emit.mul(square.high, polynomial(emit, square.high, _LOGARITHM_TAIL)), its_rest)
    small = emit.div(emit.mul(s_error, -2), emit.sub(square.high, 1))
    for term in (cubic.low, emit.mul(n, ln_2_rest), emit.mul(cube.high, tail)):
        small = emit.add(small, term)
    return precise_sum(emit, emit.mul(n, ln_2), emit.mul(s, 2), cubic.high, small)
