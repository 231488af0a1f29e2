"""
MLIR's wrapping integers in C, with no undefined behaviour for any operands.

An integer is held sign-extended, and an i1 as 0 or 1. Each expression has bounds, so plain signed
arithmetic is printed where it cannot overflow, in 32 bits where those are enough.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from quantdialect.backends.c.expressions import (
    INT32,
    TRUTH,
    DataExpr,
    Expr,
    Literal,
    c_type,
    formula,
    limits,
    literal,
)
from quantdialect.support.arrays import DType
from quantdialect.support.elements import container_bits

Bounds = tuple[int, int]

INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
MAXIMUM = "{0} > {1} ? {0} : {1}"
MINIMUM = "{0} < {1} ? {0} : {1}"
_ARITHMETIC_TYPES: list[DType] = [INT32, np.dtype(np.uint32), INT64, UINT64]


def bounds_of(bits: int) -> Bounds:
    return (0, 1) if bits == 1 else (-(1 << bits - 1), (1 << bits - 1) - 1)


def container(bits: int, kind: str = "i") -> DType:
    return np.dtype(f"{kind}{container_bits(bits) // 8}")


def lies_within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def span(*values: Expr) -> Bounds:
    return min(value.low for value in values), max(value.high for value in values)


def holding(*bounds: Bounds) -> DType:
    return next(
        dtype
        for dtype in _ARITHMETIC_TYPES
        if all(lies_within(each, limits(dtype)) for each in bounds)
    )


def number(value: int) -> Expr:
    return literal(value, holding((value, value)))


def cast(x: Expr, dtype: DType, bounds: Bounds | None = None) -> Expr:
    """C's conversion between integers, which keeps the low bits."""
    if x.dtype == dtype:
        return x
    low, high = limits(dtype)
    if isinstance(x, Literal):
        return literal((x.low - low) % (high - low + 1) + low, dtype)
    bounds = bounds or (span(x) if lies_within(span(x), (low, high)) else (low, high))
    if is_cast(x) and x.dtype.itemsize >= dtype.itemsize:
        x = x.operands[0]
        if x.dtype == dtype:
            return x
    return formula(f"({c_type(dtype)}){{0}}", [x], dtype, bounds)


def is_cast(x: Expr) -> bool:
    is_conversion = isinstance(x, DataExpr) and x.template == f"({c_type(x.dtype)}){{0}}"
    return is_conversion and x.operands[0].dtype.kind != "f"


def uncast(x: Expr) -> Expr:
    """The same number, without the conversions that keep it."""
    while is_cast(x) and lies_within(span(x.operands[0]), limits(x.dtype)):
        x = x.operands[0]
    return x


def promoted(x: Expr, dtype: DType) -> Expr:
    return x if dtype == INT32 and x.dtype.itemsize < 4 else cast(x, dtype)


def exact(template: str, operands: Sequence[Expr], bounds: Bounds) -> Expr:
    """An operation in the first C type that holds its operands and its result."""
    dtype = holding(span(*operands), bounds)
    return formula(template, [promoted(x, dtype) for x in operands], dtype, bounds)


def corners(operation: Callable[[int, int], int], a: Expr, b: Expr) -> Bounds:
    results = [operation(x, y) for x in span(a) for y in span(b)]
    return min(results), max(results)


def signed(x: Expr, bits: int) -> Expr:
    return exact("0 - {0}", [x], (-x.high, -x.low)) if bits == 1 else x


def unsigned(x: Expr, bits: int) -> Expr:
    """The low bits, as a number that is not negative."""
    mask = (1 << bits) - 1
    if lies_within(span(x), (0, mask)):
        return x
    if isinstance(x, Literal):
        return number(x.low & mask)
    if bits == container_bits(bits):
        return cast(x, container(bits, "u"))
    return exact("{0} & {1}", [x, number(mask)], (0, mask))


def wrapped(x: Expr, bits: int) -> Expr:
    """The low bits, as an integer of that width is held."""
    low, high = bounds_of(bits)
    if lies_within(span(x), (low, high)):
        return x
    if isinstance(x, Literal):
        return number((x.low - low) % (1 << bits) + low)
    if bits == container_bits(bits):
        return cast(x, container(bits))
    if bits == 1:
        return unsigned(x, 1)
    return exact("({0} ^ {1}) - {1}", [unsigned(x, bits), number(-low)], (low, high))


def _ring(symbol: str, operation: Callable[[int, int], int], bits: int, a: Expr, b: Expr) -> Expr:
    """An operation whose low bits depend only on the low bits of its operands."""
    neutral = 1 if symbol == "*" else 0
    if span(b) == (neutral, neutral):
        return a
    if span(a) == (neutral, neutral) and symbol != "-":
        return b
    template, bounds = f"{{0}} {symbol} {{1}}", corners(operation, a, b)
    word = max(bits, 32)
    if lies_within(bounds, limits(container(word))):
        return exact(template, [a, b], bounds)
    if bounds[0] == bounds[1]:
        return unsigned(literal(bounds[0] % (1 << 64), container(64, "u")), bits)
    modular = container(word, "u")
    return formula(template, [cast(a, modular), cast(b, modular)], modular)


add = partial(_ring, "+", operator.add)
subtract = partial(_ring, "-", operator.sub)
multiply = partial(_ring, "*", operator.mul)


def compare(symbol: str, a: Expr, b: Expr) -> Expr:
    low, high = (0, 0) if a is b else corners(operator.sub, a, b)
    signs = {"<": low < 0, "=": low <= 0 <= high, ">": high > 0}
    wanted = "<>" if symbol == "!=" else symbol
    outcomes = [int(sign in wanted) for sign, is_possible in signs.items() if is_possible]
    dtype = holding(span(a, b))
    operands = [promoted(a, dtype), promoted(b, dtype)]
    return formula(f"{{0}} {symbol} {{1}}", operands, TRUTH, (min(outcomes), max(outcomes)))


def both(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Literal) or isinstance(b, Literal):
        decided, other = (a, b) if isinstance(a, Literal) else (b, a)
        return other if decided.low else decided
    return formula("{0} && {1}", [a, b], TRUTH)


def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    """Chooses `a` if the condition holds, and otherwise `b`. They may be floats."""
    if condition.dtype != TRUTH:
        condition = compare("!=", condition, literal(0))
    if isinstance(condition, Literal) or a is b:
        return a if condition.low else b
    dtype = a.dtype if a.dtype.kind == "f" else holding(span(a, b))
    operands = [condition, promoted(a, dtype), promoted(b, dtype)]
    return formula("{0} ? {1} : {2}", operands, dtype, span(a, b))


def maximum(a: Expr, b: Expr) -> Expr:
    if a.low >= b.high or b.low >= a.high:
        return a if a.low >= b.high else b
    return a if a is b else exact(MAXIMUM, [a, b], corners(max, a, b))


def minimum(a: Expr, b: Expr) -> Expr:
    if a.high <= b.low or b.high <= a.low:
        return a if a.high <= b.low else b
    return a if a is b else exact(MINIMUM, [a, b], corners(min, a, b))


def clamped(x: Expr, low: int, high: int) -> Expr:
    """Clamps `x` to a range, and gives it the type of an index."""
    return promoted(minimum(maximum(x, number(low)), number(high)), INT32)
