"""The integer ops of `arith` and `math`, which in C are defined for all operands."""

from collections.abc import Callable, Sequence
from functools import partial

from quantdialect.backends.c.expressions import INT32, Expr, Literal, formula, limits, literal
from quantdialect.backends.c.integers import (
    INT64,
    UINT64,
    add,
    both,
    cast,
    compare,
    container,
    corners,
    exact,
    holding,
    lies_within,
    maximum,
    minimum,
    multiply,
    number,
    promoted,
    select,
    signed,
    span,
    subtract,
    unsigned,
    wrapped,
)
from quantdialect.support.elements import container_bits


def _bitwise(symbol: str, operation: Callable[[int, int], int], _: int, a: Expr, b: Expr) -> Expr:
    if isinstance(a, Literal) and isinstance(b, Literal):
        return number(operation(a.low, b.low))
    low, high = span(a, b)
    size = 1 << max(high, ~low, 0).bit_length()
    bounds = (-size if low < 0 else 0, size - 1)
    if symbol == "&" and (masks := [x.high for x in (a, b) if x.low >= 0]):
        bounds = (0, min(masks))
    return exact(f"{{0}} {symbol} {{1}}", [a, b], bounds)


def _shift_count(count: Expr, bits: int) -> Expr:
    """Too long a shift is poison in MLIR, which a select may drop, but is undefined in C."""
    if not lies_within(span(count), (0, bits - 1)):
        count = unsigned(count, (container_bits(bits) - 1).bit_length())
    return promoted(count, INT32)


def _shift_left(bits: int, x: Expr, count: Expr) -> Expr:
    count = _shift_count(count, bits)
    if isinstance(count, Literal) and count.low < bits - 1:
        return multiply(bits, x, number(1 << count.low))
    bounds = corners(int.__lshift__, x, count)
    word = 32 if bits <= 32 or (lies_within(bounds, limits(INT32)) and count.high < 32) else 64
    modular = container(word, "u")
    shifted = formula("{0} << {1}", [cast(x, modular), count], modular)
    is_exact = lies_within(bounds, limits(container(word)))
    return cast(shifted, container(word), bounds) if is_exact else shifted


def _shift_right(bits: int, x: Expr, count: Expr) -> Expr:
    count = _shift_count(count, bits)
    if count.high == 0:
        return x
    dtype = holding(span(x))
    dtype = INT64 if count.high >= dtype.itemsize * 8 else dtype
    bounds = corners(int.__rshift__, x, count)
    return formula("{0} >> {1}", [promoted(x, dtype), count], dtype, bounds)


def _divisor(bits: int, a: Expr, b: Expr) -> Expr:
    """1 takes the place of a divisor on which the processor would trap."""
    one, least = literal(1), number(-(1 << bits - 1))
    overflows = both(compare("==", a, least), compare("==", b, literal(-1))) if a.low < 0 else None
    b = select(compare("==", b, literal(0)), one, b)
    return b if overflows is None else select(overflows, one, b)


def _divide(bits: int, a: Expr, b: Expr) -> Expr:
    b = _divisor(bits, a, b)
    if b.low > 0:
        bounds = corners(lambda x, y: -(-x // y) if x < 0 else x // y, a, b)
    elif min(a.low, b.low) >= 0:
        bounds = (0, a.high)
    else:
        size = max(a.high, -a.low)
        bounds = (-size, min(size, (1 << bits - 1) - 1))
    return exact("{0} / {1}", [a, b], bounds)


def _remainder(bits: int, a: Expr, b: Expr) -> Expr:
    b = _divisor(bits, a, b)
    if isinstance(a, Literal) and isinstance(b, Literal):
        return number(a.low - _divide(bits, a, b).low * b.low)
    size = max(b.high, -b.low) - 1
    bounds = max(min(a.low, 0), -size), min(max(a.high, 0), size)
    # C requires the quotient to fit too.
    dtype = holding(span(a, b, _divide(bits, a, b)))
    return formula("{0} % {1}", [promoted(a, dtype), promoted(b, dtype)], dtype, bounds)


def _divide_rounding(direction: int, bits: int, a: Expr, b: Expr) -> Expr:
    zero = literal(0)
    is_inexact = compare("!=", _remainder(bits, a, b), zero)
    signs = compare("==" if direction > 0 else "!=", compare("<", a, zero), compare("<", b, zero))
    step = add if direction > 0 else subtract
    return step(bits, _divide(bits, a, b), both(is_inexact, signs))


def _absolute(bits: int, x: Expr) -> Expr:
    return maximum(x, wrapped(subtract(bits, literal(0), x), max(bits, 2)))


def _leading_zeros(bits: int, x: Expr) -> Expr:
    bounds = bits - x.high.bit_length(), bits - x.low.bit_length()
    return formula(f"{bits} - bit_length({{0}})", [x], INT32, bounds)


def _trailing_zeros(bits: int, x: Expr) -> Expr:
    below = unsigned(subtract(bits, x, literal(1)), bits)
    return _ones(bits, formula("{0} & ~{1}", [cast(below, UINT64), cast(x, UINT64)], UINT64))


def _ones(bits: int, x: Expr) -> Expr:
    return formula("count_ones({0})", [x], INT32, (0, bits))


def _power(_: int, base: Expr, exponent: Expr) -> Expr:
    return formula("integer_power({0}, {1})", [base, exponent], UINT64)


def _maximum(_: int, a: Expr, b: Expr) -> Expr:
    return maximum(a, b)


def _minimum(_: int, a: Expr, b: Expr) -> Expr:
    return minimum(a, b)


def _same(_: int, x: Expr) -> Expr:
    return x


_Operation = Callable[..., Expr]
"""Takes the width and the operands, and gives a number whose low bits are the result."""

_ON_BITS: dict[str, _Operation] = {
    "arith.addi": add,
    "arith.subi": subtract,
    "arith.muli": multiply,
    "arith.andi": partial(_bitwise, "&", int.__and__),
    "arith.ori": partial(_bitwise, "|", int.__or__),
    "arith.xori": partial(_bitwise, "^", int.__xor__),
    "arith.shli": _shift_left,
    "arith.trunci": _same,
}
_ON_SIGNED: dict[str, _Operation] = {
    "arith.divsi": _divide,
    "arith.remsi": _remainder,
    "arith.floordivsi": partial(_divide_rounding, -1),
    "arith.ceildivsi": partial(_divide_rounding, 1),
    "arith.shrsi": _shift_right,
    "arith.maxsi": _maximum,
    "arith.minsi": _minimum,
    "arith.extsi": _same,
    "arith.index_cast": _same,
    "math.absi": _absolute,
    "math.ipowi": _power,
}
_ON_UNSIGNED: dict[str, _Operation] = {
    "arith.divui": _divide,
    "arith.remui": _remainder,
    "arith.ceildivui": partial(_divide_rounding, 1),
    "arith.shrui": _shift_right,
    "arith.maxui": _maximum,
    "arith.minui": _minimum,
    "arith.extui": _same,
    "arith.index_castui": _same,
    "math.ctpop": _ones,
    "math.cttz": _trailing_zeros,
    "math.ctlz": _leading_zeros,
}


def integer_op(name: str, operands: Sequence[Expr], bits: int, result_bits: int) -> Expr | None:
    """Applies the integer op of that name, or gives None if there is none."""
    if operation := _ON_SIGNED.get(name):
        operands = [signed(x, bits) for x in operands]
    elif operation := _ON_UNSIGNED.get(name):
        operands = [unsigned(x, bits) for x in operands]
    elif (operation := _ON_BITS.get(name)) is None:
        return None
    return wrapped(operation(bits, *operands), result_bits)
