"""Float literals, spelled character for character as MLIR spells them."""

import math
import struct
from functools import cache
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import AnyFloat, f64

_SIGNIFICANT_BITS = {"f64": 53, "f32": 24}
SHORT_DIGITS = 6

_Integers = TypeVar("_Integers")


def full_digits(type: AnyFloat) -> int:
    """Enough to tell any two values of `type` apart."""
    return 2 + _SIGNIFICANT_BITS.get(type.name, 11) * 59 // 196


def digits_to_cut(bits: _Integers, precision: int) -> _Integers:
    """How many digits LLVM drops from an integer of `bits` bits, before it rounds the rest."""
    return (cast(Any, bits) - (precision * 196 + 58) // 59) * 59 // 196


def format_float(value: float, type: AnyFloat = f64) -> str | None:
    """A decimal literal for a value of `type`, or None if MLIR would print its bits in hex."""
    rounded = float if type is f64 else type.round
    if not math.isfinite(value):
        return None
    sign = "-" if math.copysign(1, value) < 0 else ""
    value = abs(value)
    if value == 0:
        return f"{sign}0.000000e+00"
    if rounded(float(f"{value:.5e}")) == value:
        digits, power = _digits(value, SHORT_DIGITS)
        short = f"{digits[0]}.{digits[1:]:0<6}e{power + len(digits) - 1:+03}"
        if rounded(float(short)) == value:
            return sign + short

    precision = full_digits(type)
    digits, power = _digits(value, precision)
    whole_digits = power + len(digits)
    if power > 3 or (power >= 0 and whole_digits > precision) or whole_digits < -2:
        return f"{sign}{digits[0]}.{digits[1:] or '0'}E{whole_digits - 1:+}"
    if power >= 0:
        return None
    if whole_digits > 0:
        return f"{sign}{digits[:whole_digits]}.{digits[whole_digits:]}"
    return f"{sign}0.{'0' * -whole_digits}{digits}"


def format_f64(value: float, precision: AnyFloat = f64) -> str:
    """Spells a float for syntax that reads an f64, and may then round it to `precision`."""
    return format_float(value, precision) or f"0x{struct.pack('>d', value).hex().upper()}"


def _digits(value: float, precision: int) -> tuple[str, int]:
    """
    Gives at most `precision` digits, and the power of ten that they are multiplied by.

    LLVM first cuts to about that many digits and only then rounds, so the last digit is not always
    the nearest: to six digits, 0.7 is 0.699999.
    """
    numerator, denominator = value.as_integer_ratio()
    power = 1 - denominator.bit_length()
    exact = numerator * _power(5, -power)
    cut = max(0, digits_to_cut(exact.bit_length(), precision))
    digits = str(exact // _power(10, cut))
    power += cut
    if len(digits) > precision:
        power += len(digits) - precision
        digits = str(int(digits[:precision]) + (digits[precision] >= "5"))
    significant = digits.rstrip("0")
    return significant, power + len(digits) - len(significant)


@cache
def _power(base: int, exponent: int) -> int:
    return base**exponent
