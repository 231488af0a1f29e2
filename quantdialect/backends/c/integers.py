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
    Expr,
    Formula,
    Literal,
    c_type,
    formula,
    limits,
    literal,
)
from quantdialect.support.elements import DType, container_bits

Bounds = tuple[int, int]

INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
_ARITHMETIC_TYPES: list[DType] = [INT32, np.dtype(np.uint32), INT64, UINT64]


def bounds_of(bits: int) -> Bounds:
    return (0, 1) if bits == 1 else (-(1 << bits - 1), (1 << bits - 1) - 1)


def container(bits: int, kind: str = "i") -> DType:
    return np.dtype(f"{kind}{container_bits(bits) // 8}")


def lies_within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def span(*values: Expr) -> Bounds:
    return min(value.low for value in values), max(value.high for value in values)


def _holding(*bounds: Bounds) -> DType:
    return next(
        dtype
        for dtype in _ARITHMETIC_TYPES
        if all(lies_within(each, limits(dtype)) for each in bounds)
    )


def number(value: int) -> Expr:
    return literal(value, _holding((value, value)))


def cast(x: Expr, dtype: DType, bounds: Bounds | None = None) -> Expr:
    """C's conversion between integers, which keeps the low bits."""
    if x.dtype == dtype:
        return x
    low, high = limits(dtype)
    if isinstance(x, Literal):
        return literal((x.low - low) % (high - low + 1) + low, dtype)
    bounds = bounds or (span(x) if lies_within(span(x), (low, high)) else (low, high))
    if _is_cast(x) and x.dtype.itemsize >= dtype.itemsize:
        x = x.operands[0]
        if x.dtype == dtype:
            return x
    return formula(f"({c_type(dtype)}){{0}}", [x], dtype, bounds)


def _is_cast(x: Expr) -> bool:
    is_conversion = isinstance(x, Formula) and x.template == f"({c_type(x.dtype)}){{0}}"
    return is_conversion and x.operands[0].dtype.kind != "f"


def promoted(x: Expr, dtype: DType) -> Expr:
    return x if dtype == INT32 and x.dtype.itemsize < 4 else cast(x, dtype)


def _exact(template: str, operands: Sequence[Expr], bounds: Bounds) -> Expr:
    """An operation in the first C type that holds its operands and its result."""
    dtype = _holding(span(*operands), bounds)
    return formula(template, [promoted(x, dtype) for x in operands], dtype, bounds)


def _corners(operation: Callable[[int, int], int], a: Expr, b: Expr) -> Bounds:
    results = [operation(x, y) for x in span(a) for y in span(b)]
    return min(results), max(results)


def signed(x: Expr, bits: int) -> Expr:
    return _exact("0 - {0}", [x], (-x.high, -x.low)) if bits == 1 else x


def unsigned(x: Expr, bits: int) -> Expr:
    """The low bits, as a number that is not negative."""
    mask = (1 << bits) - 1
    if lies_within(span(x), (0, mask)):
        return x
    if isinstance(x, Literal):
        return number(x.low & mask)
    if bits == container_bits(bits):
        return cast(x, container(bits, "u"))
    return _exact("{0} & {1}", [x, number(mask)], (0, mask))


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
    return _exact("({0} ^ {1}) - {1}", [unsigned(x, bits), number(-low)], (low, high))


def _ring(symbol: str, operation: Callable[[int, int], int], bits: int, a: Expr, b: Expr) -> Expr:
    """An operation whose low bits depend only on the low bits of its operands."""
    neutral = 1 if symbol == "*" else 0
    if span(b) == (neutral, neutral):
        return a
    if span(a) == (neutral, neutral) and symbol != "-":
        return b
    template, bounds = f"{{0}} {symbol} {{1}}", _corners(operation, a, b)
    word = max(bits, 32)
    if lies_within(bounds, limits(container(word))):
        return _exact(template, [a, b], bounds)
    if bounds[0] == bounds[1]:
        return unsigned(literal(bounds[0] % (1 << 64), container(64, "u")), bits)
    modular = container(word, "u")
    return formula(template, [cast(a, modular), cast(b, modular)], modular)


add = partial(_ring, "+", operator.add)
_subtract = partial(_ring, "-", operator.sub)
_multiply = partial(_ring, "*", operator.mul)


def _bitwise(symbol: str, operation: Callable[[int, int], int], _: int, a: Expr, b: Expr) -> Expr:
    if isinstance(a, Literal) and isinstance(b, Literal):
        return number(operation(a.low, b.low))
    low, high = span(a, b)
    size = 1 << max(high, ~low, 0).bit_length()
    bounds = (-size if low < 0 else 0, size - 1)
    if symbol == "&" and (masks := [x.high for x in (a, b) if x.low >= 0]):
        bounds = (0, min(masks))
    return _exact(f"{{0}} {symbol} {{1}}", [a, b], bounds)


def _shift_count(count: Expr, bits: int) -> Expr:
    """Too long a shift is poison in MLIR, which a select may drop, but is undefined in C."""
    if not lies_within(span(count), (0, bits - 1)):
        count = unsigned(count, (container_bits(bits) - 1).bit_length())
    return promoted(count, INT32)


def _shift_left(bits: int, x: Expr, count: Expr) -> Expr:
    count = _shift_count(count, bits)
    if isinstance(count, Literal) and count.low < bits - 1:
        return _multiply(bits, x, number(1 << count.low))
    bounds = _corners(operator.lshift, x, count)
    word = 32 if bits <= 32 or (lies_within(bounds, limits(INT32)) and count.high < 32) else 64
    modular = container(word, "u")
    shifted = formula("{0} << {1}", [cast(x, modular), count], modular)
    is_exact = lies_within(bounds, limits(container(word)))
    return cast(shifted, container(word), bounds) if is_exact else shifted


def _shift_right(bits: int, x: Expr, count: Expr) -> Expr:
    count = _shift_count(count, bits)
    if count.high == 0:
        return x
    dtype = _holding(span(x))
    dtype = INT64 if count.high >= dtype.itemsize * 8 else dtype
    bounds = _corners(operator.rshift, x, count)
    return formula("{0} >> {1}", [promoted(x, dtype), count], dtype, bounds)


def compare(symbol: str, a: Expr, b: Expr) -> Expr:
    low, high = (0, 0) if a is b else _corners(operator.sub, a, b)
    signs = {"<": low < 0, "=": low <= 0 <= high, ">": high > 0}
    wanted = "<>" if symbol == "!=" else symbol
    outcomes = [int(sign in wanted) for sign, is_possible in signs.items() if is_possible]
    dtype = _holding(span(a, b))
    operands = [promoted(a, dtype), promoted(b, dtype)]
    return formula(f"{{0}} {symbol} {{1}}", operands, TRUTH, (min(outcomes), max(outcomes)))


def both(a: Expr, b: Expr) -> Expr:
    if isinstance(a, Literal) or isinstance(b, Literal):
        decided, other = (a, b) if isinstance(a, Literal) else (b, a)
        return other if decided.low else decided
    return formula("{0} && {1}", [a, b], TRUTH)


def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    """Of floats too."""
    if condition.dtype != TRUTH:
        condition = compare("!=", condition, literal(0))
    if isinstance(condition, Literal) or a is b:
        return a if condition.low else b
    dtype = a.dtype if a.dtype.kind == "f" else _holding(span(a, b))
    operands = [condition, promoted(a, dtype), promoted(b, dtype)]
    return formula("{0} ? {1} : {2}", operands, dtype, span(a, b))


def maximum(a: Expr, b: Expr) -> Expr:
    if a.low >= b.high or b.low >= a.high:
        return a if a.low >= b.high else b
    return a if a is b else _exact("{0} > {1} ? {0} : {1}", [a, b], _corners(max, a, b))


def minimum(a: Expr, b: Expr) -> Expr:
    if a.high <= b.low or b.high <= a.low:
        return a if a.high <= b.low else b
    return a if a is b else _exact("{0} < {1} ? {0} : {1}", [a, b], _corners(min, a, b))


def clamped(x: Expr, low: int, high: int) -> Expr:
    """As an index."""
    return promoted(minimum(maximum(x, number(low)), number(high)), INT32)


def _divisor(bits: int, a: Expr, b: Expr) -> Expr:
    """1 takes the place of a divisor on which the processor would trap."""
    one, least = literal(1), number(-(1 << bits - 1))
    overflows = both(compare("==", a, least), compare("==", b, literal(-1))) if a.low < 0 else None
    b = select(compare("==", b, literal(0)), one, b)
    return b if overflows is None else select(overflows, one, b)


def _divide(bits: int, a: Expr, b: Expr) -> Expr:
    b = _divisor(bits, a, b)
    if b.low > 0:
        bounds = _corners(lambda x, y: -(-x // y) if x < 0 else x // y, a, b)
    elif min(a.low, b.low) >= 0:
        bounds = (0, a.high)
    else:
        size = max(a.high, -a.low)
        bounds = (-size, min(size, (1 << bits - 1) - 1))
    return _exact("{0} / {1}", [a, b], bounds)


def _remainder(bits: int, a: Expr, b: Expr) -> Expr:
    b = _divisor(bits, a, b)
    if isinstance(a, Literal) and isinstance(b, Literal):
        return number(a.low - _divide(bits, a, b).low * b.low)
    size = max(b.high, -b.low) - 1
    bounds = max(min(a.low, 0), -size), min(max(a.high, 0), size)
    # C requires the quotient to fit too.
    dtype = _holding(span(a, b, _divide(bits, a, b)))
    return formula("{0} % {1}", [promoted(a, dtype), promoted(b, dtype)], dtype, bounds)


def _divide_rounding(direction: int, bits: int, a: Expr, b: Expr) -> Expr:
    zero = literal(0)
    is_inexact = compare("!=", _remainder(bits, a, b), zero)
    signs = compare("==" if direction > 0 else "!=", compare("<", a, zero), compare("<", b, zero))
    step = add if direction > 0 else _subtract
    return step(bits, _divide(bits, a, b), both(is_inexact, signs))


def _absolute(bits: int, x: Expr) -> Expr:
    return maximum(x, wrapped(_subtract(bits, literal(0), x), max(bits, 2)))


def _leading_zeros(bits: int, x: Expr) -> Expr:
    bounds = bits - x.high.bit_length(), bits - x.low.bit_length()
    return formula(f"{bits} - bit_length({{0}})", [x], INT32, bounds)


def _trailing_zeros(bits: int, x: Expr) -> Expr:
    below = unsigned(_subtract(bits, x, literal(1)), bits)
    return _ones(bits, formula("{0} & ~{1}", [cast(below, UINT64), cast(x, UINT64)], UINT64))


def _ones(bits: int, x: Expr) -> Expr:
    return formula("count_ones({0})", [x], INT32, (0, bits))


_Operation = Callable[..., Expr]

_ON_BITS: dict[str, _Operation] = {
    "arith.addi": add,
    "arith.subi": _subtract,
    "arith.muli": _multiply,
    "arith.andi": partial(_bitwise, "&", operator.and_),
    "arith.ori": partial(_bitwise, "|", operator.or_),
    "arith.xori": partial(_bitwise, "^", operator.xor),
    "arith.shli": _shift_left,
    "arith.trunci": lambda _, x: x,
}
_ON_SIGNED: dict[str, _Operation] = {
    "arith.divsi": _divide,
    "arith.remsi": _remainder,
    "arith.floordivsi": partial(_divide_rounding, -1),
    "arith.ceildivsi": partial(_divide_rounding, 1),
    "arith.shrsi": _shift_right,
    "arith.maxsi": lambda _, a, b: maximum(a, b),
    "arith.minsi": lambda _, a, b: minimum(a, b),
    "arith.extsi": lambda _, x: x,
    "arith.index_cast": lambda _, x: x,
    "math.absi": _absolute,
    "math.ipowi": lambda _, a, b: formula("integer_power({0}, {1})", [a, b], UINT64),
}
_ON_UNSIGNED: dict[str, _Operation] = {
    "arith.divui": _divide,
    "arith.remui": _remainder,
    "arith.ceildivui": partial(_divide_rounding, 1),
    "arith.shrui": _shift_right,
    "arith.maxui": lambda _, a, b: maximum(a, b),
    "arith.minui": lambda _, a, b: minimum(a, b),
    "arith.extui": lambda _, x: x,
    "arith.index_castui": lambda _, x: x,
    "math.ctpop": _ones,
    "math.cttz": _trailing_zeros,
    "math.ctlz": _leading_zeros,
}


def integer_op(name: str, operands: Sequence[Expr], bits: int, result_bits: int) -> Expr | None:
    """None if there is no such op."""
    if operation := _ON_SIGNED.get(name):
        operands = [signed(x, bits) for x in operands]
    elif operation := _ON_UNSIGNED.get(name):
        operands = [unsigned(x, bits) for x in operands]
    elif (operation := _ON_BITS.get(name)) is None:
        return None
    return wrapped(operation(bits, *operands), result_bits)
