"""Sines of any angle, and the inverse functions. IREE's own drift, or exist only in f32."""

import math
from functools import cache

import numpy as np
from xdsl.dialects import math as ops
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.backends.iree.floats import (
    magnitude,
    polynomial,
    precise_product,
    precise_sum,
    signed_as,
    to_bits,
)
from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.support.elements import dtype_of

_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(9)]
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(10)]
_ARCTANGENT = [(-1) ** n / (2 * n + 1) for n in range(14)]
_TERMS_FOR_F32 = 6
_DIGIT = (1 << 32) - 1
_PI_BITS = 1400


def sine(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.convert(_sine_and_cosine(emit, x)[0], x.type)


def cosine(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.convert(_sine_and_cosine(emit, x)[1], x.type)


def tangent(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.convert(emit.div(*_sine_and_cosine(emit, x)), x.type)


def _sine_and_cosine(emit: ScalarEmitter, x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """Computes both functions in f64, as precisely as `x`'s type needs."""
    type, x = x.type, emit.convert(x, f64)
    size = magnitude(emit, x)
    quadrant, angle = _reduced(emit, size, type)
    is_small = emit.compare("olt", size, math.pi / 4)
    quadrant, angle = emit.select(is_small, 0, quadrant), emit.select(is_small, size, angle)
    angle = emit.select(emit.compare("ueq", size, math.inf), math.nan, angle)
    square, terms = emit.mul(angle, angle), _TERMS_FOR_F32 if type == f32 else None
    odd = emit.mul(angle, polynomial(emit, square, _SINE[:terms]))
    even = polynomial(emit, square, _COSINE[:terms])

    def turned(quarters: SSAValue) -> SSAValue:
        is_across, is_opposite = (emit.compare("ne", emit.bit_and(quarters, n), 0) for n in (1, 2))
        value = emit.select(is_across, even, odd)
        return emit.select(is_opposite, emit.mul(value, -1), value)

    sign = signed_as(emit, emit.constant(1, f64), x)
    return emit.mul(turned(quadrant), sign), turned(emit.add(quadrant, 1))


def _reduced(emit: ScalarEmitter, x: SSAValue, type: Attribute) -> tuple[SSAValue, SSAValue]:
    """
    The nearest number of quarter turns, modulo 4, and the angle that is left, for `x` from 1/2.

    This is Payne and Hanek's reduction: `x` is an integer times a power of two, so only a window
    of the bits of 2/pi matters. The product is in digits of 32 bits, the lowest first.
    """
    precision, bits = np.finfo(dtype_of(type)).nmant + 1, to_bits(emit, x)
    window = _window(emit, emit.sub(emit.shift_right(bits, 52, is_signed=False), 1022), type)
    significand = emit.bit_or(emit.bit_and(bits, (1 << 52) - 1), 1 << 52)
    digits = [emit.constant(0, i64)] * len(window)
    for place, start in enumerate(range(53 - precision, 53, 32)):
        factor = emit.bit_and(emit.shift_right(significand, start, is_signed=False), _DIGIT)
        carry = emit.constant(0, i64)
        for n in range(place, len(window)):
            total = emit.add(emit.add(emit.mul(factor, window[n - place]), digits[n]), carry)
            digits[n] = emit.bit_and(total, _DIGIT)
            carry = emit.shift_right(total, 32, is_signed=False)
    # The top two bits count quarter turns. The rest, read as signed, is the part of one.
    top, *rest = (emit.convert(digit, i32) for digit in reversed(digits))
    quadrant = emit.shift_right(emit.add(top, 1 << 29), 30, is_signed=False)
    parts = [emit.convert(emit.sub(top, emit.shift_left(quadrant, 30)), f64)]
    for n, digit in enumerate(rest, 1):
        parts.append(emit.mul(emit.convert(digit, f64, is_signed=False), 2.0 ** (-32 * n)))
    turns, unit = precise_sum(emit, *parts), math.pi / 2**31
    if type == f32:
        return quadrant, emit.mul(turns.high, unit)
    return quadrant, emit.add(*precise_product(emit, turns, unit))


def _window(emit: ScalarEmitter, exponent: SSAValue, type: Attribute) -> list[SSAValue]:
    """The digits of 2/pi by which to multiply the significand of a number below 2^`exponent`."""
    limits = np.finfo(dtype_of(type))
    # They must outlast the significand's bits, as many that cancel, and as many for the result.
    length, step = (3 if type == f32 else 6), limits.maxexp // 32
    shifts = (_PI_BITS + limits.nmant + 3 - 64 - 32 * n for n in range(step + length))
    words = [emit.constant(_two_over_pi() >> shift & (1 << 64) - 1, i64) for shift in shifts]
    while step:
        is_beyond = emit.compare("ne", emit.bit_and(exponent, 32 * step), 0)
        moved = zip(words[step:], words[: length + step - 1], strict=False)
        chosen = [emit.select(is_beyond, later, word) for later, word in moved]
        words, step = [*chosen, *words[len(chosen) : length + step - 1]], step // 2
    offset = emit.bit_and(exponent, 31)
    return [
        emit.shift_right(emit.shift_left(word, offset), 32, is_signed=False)
        for word in reversed(words)
    ]


@cache
def _two_over_pi() -> int:
    """Times 2^`_PI_BITS`, by Machin's formula."""
    one = 1 << _PI_BITS

    def arccotangent(x: int) -> int:
        return sum((-1) ** (n // 2) * (one // (n * x**n)) for n in range(1, _PI_BITS // 2, 2))

    return 2 * one * one // (16 * arccotangent(5) - 4 * arccotangent(239))


def angle_of(emit: ScalarEmitter, y: SSAValue, x: SSAValue) -> SSAValue:
    """atan2, by a series about the nearest of the slopes 0, 1/2 and 1."""
    rise, run, zero = magnitude(emit, y), magnitude(emit, x), emit.constant(0, x.type)
    is_steep = emit.compare("ogt", rise, run)
    slope = emit.div(emit.select(is_steep, run, rise), emit.select(is_steep, rise, run))
    diagonal = emit.select(emit.compare("oeq", run, 0), 0, emit.constant(1, x.type))
    slope = emit.select(emit.compare("oeq", rise, run), diagonal, slope)
    centre, start = zero, zero
    for near in (0.5, 1):
        is_near = emit.compare("ogt", slope, near - 0.25)
        centre = emit.select(is_near, near, centre)
        start = emit.select(is_near, math.atan(near), start)
    rest = emit.div(emit.sub(slope, centre), emit.add(emit.mul(slope, centre), 1))
    terms = _ARCTANGENT[: _TERMS_FOR_F32 if x.type == f32 else None]
    angle = emit.add(start, emit.mul(rest, polynomial(emit, emit.mul(rest, rest), terms)))
    angle = emit.select(is_steep, emit.sub(emit.constant(math.pi / 2, x.type), angle), angle)
    mirrored = emit.sub(emit.constant(math.pi, x.type), angle)
    return signed_as(
        emit, emit.select(emit.compare("slt", to_bits(emit, x), 0), mirrored, angle), y
    )


def arctangent(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return angle_of(emit, x, emit.constant(1, x.type))


def arcsine(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return angle_of(emit, x, _other_side(emit, x))


def arccosine(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return angle_of(emit, _other_side(emit, x), x)


def _other_side(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """sqrt(1 - x^2), which does not cancel."""
    return emit.apply(ops.SqrtOp, emit.mul(emit.sub(emit.constant(1, x.type), x), emit.add(x, 1)))
