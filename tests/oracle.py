"""
The rules of docs/numerics.md in exact arithmetic. Nothing of the product is imported.

Values are Python floats, which hold every value of every format. Each step is done on fractions
and then rounded to its format.
"""

import math
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

HALF = Fraction(1, 2)
MODES = {
    "nearest_even": round,
    "nearest_away": lambda v: _sign(v) * math.floor(abs(v) + HALF),
    "nearest_toward_zero": lambda v: _sign(v) * math.ceil(abs(v) - HALF),
    "nearest_up": lambda v: math.floor(v + HALF),
    "nearest_down": lambda v: math.ceil(v - HALF),
    "away": lambda v: _sign(v) * math.ceil(abs(v)),
    "toward_zero": math.trunc,
    "up": math.ceil,
    "down": math.floor,
}
# Significant bits, and the exponent of the largest binade.
FORMATS = {"f16": (11, 15), "bf16": (8, 127), "f32": (24, 127), "f64": (53, 1023)}


def _sign(value):
    return -1 if value < 0 else 1


@cache
def _power_of_two(exponent):
    return Fraction(2) ** exponent


@lru_cache(maxsize=256)
def rounded(value, format):
    """The nearest value of a format, ties to even."""
    if isinstance(value, float) and not math.isfinite(value):
        return value
    value = Fraction(value)
    if value == 0:
        return 0.0
    bits, top = FORMATS[format]
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < _power_of_two(exponent)
    step = _power_of_two(max(exponent, 1 - top) - bits + 1)
    nearest = round(value / step) * step
    return _sign(value) * (math.inf if abs(nearest) >= 2 ** (top + 1) else float(abs(nearest)))


def is_normal(value, format):
    return 2.0 ** (1 - FORMATS[format][1]) <= rounded(value, format) < math.inf


class Codes(NamedTuple):
    bits: int
    signed: bool
    low: int
    high: int

    @staticmethod
    def of(name):
        """`i8` or `u16`, with its whole range."""
        bits, signed = int(name[1:]), name[0] == "i"
        low = -(2 ** (bits - 1)) if signed else 0
        return Codes(bits, signed, low, low + 2**bits - 1)

    def __str__(self):
        return f"{'i' if self.signed else 'u'}{self.bits}<{self.low}:{self.high}>"


def compute_format(expressed, codes, scales, zero_points, dequantizing=False):
    """The promotion rule."""
    for format in {"f64": [], "f32": ["f32"]}.get(expressed, [expressed, "f32"]):
        if codes.bits >= 16 and format != "f32":
            continue
        # Of any two neighbours one is odd, so the two outermost at each end decide for the rest.
        ends = [codes.low, codes.low + 1, codes.high - 1, codes.high]
        needed = [*zero_points, *ends, *(end - zero for end in ends for zero in zero_points)]
        is_exact = all(rounded(number, format) == number for number in needed)
        is_bias = dequantizing and codes.bits == 32
        if (is_exact or is_bias) and all(is_normal(scale, format) for scale in scales):
            return format
    return "f64"


def quantize(x, scale, zero_point, codes, format, mode="nearest_even"):
    """`format` is that of the division."""
    x = rounded(x, format)
    steps = (
        x
        if not math.isfinite(x)
        else rounded(Fraction(x) / Fraction(rounded(scale, format)), format)
    )
    if not math.isfinite(steps):
        return codes.high if steps > 0 else codes.low
    return min(max(MODES[mode](Fraction(steps)) + zero_point, codes.low), codes.high)


def dequantize(code, scale, zero_point, format, expressed):
    product = Fraction(rounded(code - zero_point, format)) * Fraction(rounded(scale, format))
    return rounded(rounded(product, format), expressed)


def quantize_and_dequantize(x, low, high, scale, format, expressed):
    def step(value):
        return Fraction(rounded(value, format))

    x = rounded(x, format)
    low, high, scale = step(low), step(high), step(scale)
    clamped = low if math.isnan(x) else Fraction(min(max(x, low), high))
    steps = rounded(step(clamped - low) / scale, format)
    if math.isinf(steps):
        return steps
    return rounded(step(step(MODES["nearest_away"](Fraction(steps)) * scale) + low), expressed)


def pack(codes, bits):
    """One row."""
    digits = "".join(format(code % 2**bits, f"0{bits}b") for code in codes)
    return [int(digits[i : i + 32].ljust(32, "0"), 2) for i in range(0, len(digits), 32)]


def packed_dequantizer(low, high, bits, signed, result):
    format = "f32" if (result, bits) == ("f16", 16) else result

    def step(value):
        return Fraction(rounded(value, format))

    low, high = (step(rounded(bound, "f32")) for bound in (low, high))
    scale = step(step(high - low) / step(2**bits - 1))

    @cache
    def from_steps(steps):
        return rounded(step(step(step(steps + signed * 2 ** (bits - 1)) * scale) + low), result)

    return lambda code: from_steps(step(code))


def multiplier(factor):
    """The mantissa and the shift."""
    shift = 0
    while Fraction(factor) * 2**shift < 2**30:
        shift += 1
    mantissa = MODES["nearest_away"](Fraction(factor) * 2**shift)
    return (2**30, shift - 1) if mantissa == 2**31 else (mantissa, shift)


def apply_scale(x, mantissa, shift, double_rounding=False):
    nudge = _sign(x) * 2**30 if double_rounding and shift > 31 else 0
    return math.floor(Fraction(x * mantissa + nudge, 2**shift) + HALF)
