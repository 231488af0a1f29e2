"""Sizes, strides and counts that may be known only at run time."""

import math
from dataclasses import dataclass
from typing import overload

from quantdialect.support.polynomials import Polynomial, exact_quotient, terms_of

Extent = int | Polynomial
"""A number, or a formula in the function's dynamic sizes."""

_TYPICAL_SIZE = 64


@dataclass(frozen=True)
class Derived:
    """An `arith` op on counts, which a kernel computes for itself."""

    name: str
    operands: tuple["Count", "Count"]


Count = Extent | Derived


def fixed(extent: Count) -> int:
    """An extent that is known not to be dynamic."""
    assert isinstance(extent, int)
    return extent


def are_fixed(*extents: Count) -> bool:
    return all(isinstance(extent, int) for extent in extents)


def typical(extent: Extent) -> int:
    """A number for choosing layouts and tiles. Nothing but speed may depend on it."""
    return sum(abs(factor) * _TYPICAL_SIZE ** len(names) for names, factor in terms_of(extent))


def known_factor(extent: Extent) -> int:
    """The largest number that always divides it."""
    return math.gcd(*(factor for _, factor in terms_of(extent)))


def divided(extent: Extent, divisor: Extent) -> Extent | None:
    """The quotient, if nothing is ever left over."""
    if isinstance(extent, int) and isinstance(divisor, int):
        return None if extent % divisor else extent // divisor
    return exact_quotient(extent, divisor)


@overload
def least(a: int, b: int) -> int: ...
@overload
def least(a: Count, b: Count) -> Count: ...
def least(a: Count, b: Count) -> Count:
    is_fixed = isinstance(a, int) and isinstance(b, int)
    return min(fixed(a), fixed(b)) if is_fixed else Derived("arith.minui", (a, b))


@overload
def greatest(a: int, b: int) -> int: ...
@overload
def greatest(a: Count, b: Count) -> Count: ...
def greatest(a: Count, b: Count) -> Count:
    is_fixed = isinstance(a, int) and isinstance(b, int)
    return max(fixed(a), fixed(b)) if is_fixed else Derived("arith.maxui", (a, b))


@overload
def times(a: int, b: int) -> int: ...
@overload
def times(a: Count, b: Count) -> Count: ...
def times(a: Count, b: Count) -> Count:
    if a == 1 or b == 1:
        return b if a == 1 else a
    return (
        Derived("arith.muli", (a, b)) if isinstance(a, Derived) or isinstance(b, Derived) else a * b
    )


@overload
def whole_parts(size: int, part: int) -> int: ...
@overload
def whole_parts(size: Count, part: Count) -> Count: ...
def whole_parts(size: Count, part: Count) -> Count:
    """Divides and rounds down. A `part` of 0 counts as 1."""
    if isinstance(size, int) and isinstance(part, int):
        return size // max(part, 1)
    return size if part == 1 else Derived("arith.divui", (size, greatest(part, 1)))
