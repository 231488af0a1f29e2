"""What MLIR has as one op and NumPy lacks, or defines less exactly."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from quantdialect.support.arrays import Array, DType

_ERF_STEPS = 256
_ERF_END = 4.0
"""Beyond this, erf is 1 in f32."""


class SignedZeroExtremum(NamedTuple):
    """A maximum or minimum that takes -0 to be less than +0. NumPy's gives either."""

    choose: np.ufunc
    combine_signs: np.ufunc

    def __call__(self, a: Array, b: Array, out: Array | None = None) -> Array:
        if a.itemsize == 1:
            # Some 8-bit floats have no sign bit, or no -0.
            wide = self(a.astype(np.float32), b.astype(np.float32))
            return Conversion(wide.dtype, a.dtype, a.dtype)(wide, out)
        bits = np.dtype(f"i{a.itemsize}")
        signs = np.asarray(self.combine_signs(a.view(bits), b.view(bits)))
        if self.combine_signs is np.bitwise_and:
            signs |= np.iinfo(bits).max
        else:
            signs &= np.iinfo(bits).min
        result = np.asarray(self.choose(a, b, out=out))
        self.combine_signs(result.view(bits), signs, out=result.view(bits))
        return result

    def reduce(self, terms: Array, axes: tuple[int, ...], dtype: DType, keepdims: bool) -> Array:
        result = self.choose.reduce(terms, axes, dtype, keepdims=keepdims)
        if result.all():
            return result
        is_negative = self.combine_signs.reduce(np.signbit(terms), axes, keepdims=keepdims)
        sizes: Array = np.abs(result)
        return np.where(is_negative, np.negative(sizes), sizes)


MAXIMUM = SignedZeroExtremum(np.maximum, np.bitwise_and)
MINIMUM = SignedZeroExtremum(np.minimum, np.bitwise_or)


class Conversion(NamedTuple):
    """Reads bits as `source`, converts to `target`, and holds those bits as `result`."""

    source: DType
    target: DType
    result: DType

    def __call__(self, values: Array, out: Array | None = None) -> Array:
        values = values.view(self.source)
        out = np.empty(values.shape, self.result) if out is None else out
        np.copyto(out.view(self.target), values, casting="unsafe")
        return out


def round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.copysign((np.abs(x - whole) >= 0.5).astype(x.dtype), x)


def divide_toward_zero(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def divide_up(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


def reciprocal_root(x: Array) -> Array:
    return np.reciprocal(np.sqrt(x))


def power(x: Array, exponent: Array) -> Array:
    """C's `pow`. NumPy may take a square root for 0.5, which is another number at -inf and -0."""
    if (is_root := exponent == 0.5).any():
        x = np.where(is_root & (np.isinf(x) | (x == 0)), np.abs(x), x)
    return np.power(x, exponent)


def float_power(x: Array, exponent: Array) -> Array:
    return np.power(x.astype(np.float64), exponent).astype(x.dtype)


def integer_power(x: Array, exponent: Array) -> Array:
    """A negative power is a fraction, which is truncated to 0, unless `x` is 1 or -1."""
    is_negative = exponent < 0
    power = np.power(x, np.where(is_negative, exponent & 1, exponent))
    return np.where(is_negative & (np.abs(x) != 1), 0, power)


def leading_zeros(x: Array, bits: int) -> Array:
    for doubling in range((bits - 1).bit_length()):
        x = x | x >> (1 << doubling)
    return bits - np.bitwise_count(x)


def trailing_zeros(x: Array, bits: int) -> Array:
    return np.minimum(np.bitwise_count(~x & (x - 1)), bits)


def erf(x: Array) -> Array:
    """Below f64, three terms of the Taylor series about the nearest of 1,025 points."""
    if x.dtype == np.float64:
        return np.vectorize(math.erf, [np.float64])(x)
    values, slopes = _erf_table()
    size = np.minimum(np.abs(x, dtype=np.float64), _ERF_END)
    steps = np.rint(size * _ERF_STEPS)
    place, point = steps.astype(np.intp), steps / _ERF_STEPS
    gap = size - point
    series = gap * (1 - gap * (point - gap * (2 * point * point - 1) / 3))
    result = values.take(place, mode="clip") + slopes.take(place, mode="clip") * series
    return np.copysign(result.astype(x.dtype), x)


@cache
def _erf_table() -> tuple[Array, Array]:
    points = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    return erf(points), 2 / math.sqrt(math.pi) * np.exp(-points * points)


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Computes `a * b + c`, rounded once."""
    if a.dtype != np.float64:
        exact_product = a.astype(np.float64) * b.astype(np.float64)
        return _sum_to_odd(exact_product, c.astype(np.float64)).astype(a.dtype)
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, sum_error = _sum_and_error(product, c)
    correction = _sum_to_odd(sum_error, product_error)
    return np.where(np.isfinite(correction) & (correction != 0), total + correction, total)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two parts of at most 26 bits, whose products are exact in f64."""
    scaled = x * (2**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def _sum_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sum_to_odd(a: Array, b: Array) -> Array:
    """An inexact sum ends in a 1 bit, so that a second rounding sees no false tie."""
    total, error = _sum_and_error(a, b)
    is_inexact = np.abs(error) > 0
    toward_zero = total.view(np.int64) - (is_inexact & (np.signbit(error) != np.signbit(total)))
    return np.asarray(toward_zero | is_inexact).view(np.float64)


def element_at(source: Array, *indices: Array) -> Array:
    """Unlike NumPy's indexing, this does not count from the end."""
    check_inside(source, *indices)
    return np.asarray(source[indices])


def check_inside(source: Array, *indices: Array) -> None:
    for axis, (index, size) in enumerate(zip(indices, source.shape, strict=True)):
        for end in (index.min(), index.max()):
            if not 0 <= end < size:
                raise ValueError(f"index {end} is outside axis {axis}, which has size {size}")
