"""
`format_f64` for thousands of scales at once.

A column is a matrix of ASCII bytes with a row for each entry, in which zero bytes are blanks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat

from quantdialect.support.arrays import Array
from quantdialect.support.elements import optional_dtype
from quantdialect.text.floats import SHORT_DIGITS, digits_to_cut, format_f64, full_digits

# In this range a literal has at most one digit before its point, and every power of ten that it
# takes is the exact sum of two floats. Other values are spelled one by one.
_LOWEST, _HIGHEST = 1e-16, 9.0
_FEWEST_VALUES = 64
_TENS = 10 ** np.arange(19, dtype=np.int64)
_HIGH_TENS = np.array([float(10**power) for power in range(45)])
_LOW_TENS = np.array([float(10**power - int(float(10**power))) for power in range(45)])
_DOUBT = 2.0**-30


def column_of(keys: Array, spell: Callable[[Any], str]) -> Array:
    """Spells each distinct key once."""
    distinct, places = np.unique(keys, return_inverse=True)
    words = np.array([spell(key) for key in distinct.tolist()], np.bytes_)
    return words[places].view(np.uint8).reshape(len(keys), -1)


def text_of_columns(*columns: Array) -> str:
    return np.hstack(columns).tobytes().translate(None, b"\0").decode()


def float_column(values: Array, type: AnyFloat) -> Array:
    """The literals of a vector of f64 values that `type` can hold."""
    dtype = optional_dtype(type)
    if len(values) < _FEWEST_VALUES or dtype is None:
        return column_of(values, lambda value: format_f64(value, type))
    is_usual = (values >= _LOWEST) & (values <= _HIGHEST)
    usual = np.where(is_usual, values, 1.0)
    short, short_power, is_short_sure = _digits(usual, SHORT_DIGITS)
    full, full_power, is_full_sure = _digits(usual, full_digits(type))
    is_short = (short / _HIGH_TENS[-short_power]).astype(dtype).astype(np.float64) == usual
    digits, power = np.where(is_short, short, full), np.where(is_short, short_power, full_power)
    column = _literals(digits, power, is_short, max(full_digits(type), SHORT_DIGITS + 1))

    is_done = is_usual & is_short_sure & (is_short | is_full_sure)
    if is_done.all():
        return column
    column[~is_done] = 0
    others = column_of(values[~is_done], lambda value: format_f64(value, type))
    column = np.pad(column, [(0, 0), (0, max(others.shape[1] - column.shape[1], 0))])
    column[~is_done, : others.shape[1]] = others
    return column


def _digits(values: Array, precision: int) -> tuple[Array, Array, Array]:
    """LLVM's digits as integers, their powers of ten, and which of them are beyond doubt."""
    fraction, exponent = np.frexp(values)
    significand = np.ldexp(fraction, 53).astype(np.int64)
    trailing_zeros = np.frexp(significand & -significand)[1] - 1
    decimals = np.maximum(53 - exponent - trailing_zeros, 0)
    bits = np.log2(values) + decimals * np.log2(10)
    cut = np.maximum(digits_to_cut(bits.astype(np.int64) + 1, precision), 0)
    shift = decimals - cut

    product, error = _exact_product(values, _HIGH_TENS[shift])
    whole = np.floor(product)
    rest = product - whole + error + values * _LOW_TENS[shift]
    # With nothing cut the product is an integer, and otherwise it is rounded down.
    digits = whole.astype(np.int64) + np.where(cut, np.floor(rest), np.rint(rest)).astype(np.int64)
    is_cut_sure = (decimals == 0) | _is_far_from_integer(bits)
    is_sure = is_cut_sure & ((cut == 0) | _is_far_from_integer(rest))

    excess = np.maximum(_length(digits) - precision, 0)
    return (digits + _TENS[excess] // 2) // _TENS[excess], excess - shift, is_sure


def _literals(digits: Array, power: Array, is_short: Array, width: int) -> Array:
    """Spells floats as `1.250000e-03`, `1.2345678E-4`, `0.012345678` or `1.2345678`."""
    length = _length(digits)
    exponent = power + length - 1
    is_scientific = ~is_short & (exponent < -3)
    is_fraction = ~is_short & ~is_scientific & (exponent < 0)
    fewest = np.where(is_short, SHORT_DIGITS + 1, np.where(is_fraction, 1, 2))

    # Rounding up may have made a one and `width` zeros.
    digits = digits * _TENS[width + 1 - length] // 10
    figures = np.empty((width, len(digits)), np.uint8)
    is_shown = np.zeros(len(digits), np.bool_)
    for place in reversed(range(width)):
        digits, figure = np.divmod(digits, 10)
        is_shown |= (figure != 0) | (place < fewest)
        figures[place] = (figure + ord("0")) * is_shown

    before = np.array(["", "0.", "0.0", "0.00"], np.bytes_)[-exponent * is_fraction]
    point = np.where(is_fraction, 0, ord(".")).astype(np.uint8)
    after = _EXPONENTS[is_short + 2 * is_scientific, -exponent]
    parts = before.view(np.uint8), figures[0], point, figures[1:].T, after.view(np.uint8)
    return np.hstack([part.reshape(len(point), -1) for part in parts])


_EXPONENTS = np.array(
    [[form.format(-power) for power in range(20)] for form in ("", "e{:+03}", "E{}")], np.bytes_
)


def _length(digits: Array) -> Array:
    return np.searchsorted(_TENS, digits, side="right")


def _is_far_from_integer(values: Array) -> Array:
    return np.abs(values - np.rint(values)) > _DOUBT


def _exact_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's: the rounded product, and what the rounding left out."""
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(values: Array) -> tuple[Array, Array]:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high
