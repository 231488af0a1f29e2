"""
Elementwise expressions of exact integers, with bounds on their values.

Nothing here wraps unless it says so. The bounds show which of TOSA's ops may compute a term, since
most of them leave an overflow undefined.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.passes.tosa_conversion.bounds import Bounds
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact, wrap


class TermKind(StrEnum):
    """What a term computes. Where TOSA has an op for that, the value is its name."""

    CONSTANT = "constant"
    TENSOR = "tensor"
    LOOK_UP = "look_up"
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "intdiv"
    MAX = "maximum"
    MIN = "minimum"
    AND = "bitwise_and"
    OR = "bitwise_or"
    XOR = "bitwise_xor"
    LEFT = "left"
    WRAPPING_LEFT = "logical_left_shift"
    RIGHT = "arithmetic_right_shift"
    CLZ = "clz"
    GREATER = "greater"
    EQUAL = "equal"
    SELECT = "select"


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor of integers. Operands broadcast as NumPy's do, and a comparison is 0 or 1."""

    kind: TermKind
    operands: tuple["Term", ...]
    bounds: Bounds
    values: Array | None = None
    """A constant's elements, or the vector that is looked up."""
    tensor: SSAValue | None = None

    @cached_property
    def low(self) -> int:
        return self.bounds.lows.min()

    @cached_property
    def high(self) -> int:
        return self.bounds.highs.max()

    @property
    def bits(self) -> int:
        """The width of the narrowest signed integer that holds it."""
        return max(-self.low - 1, self.high, 0).bit_length() + 1

    @property
    def constant(self) -> Array | None:
        return self.values if self.kind is TermKind.CONSTANT else None

    @property
    def number(self) -> int | None:
        """The one value of all its elements."""
        return self.low if self.low == self.high else None

    def within(self, low: int, high: int) -> "Term":
        """The same term, of which the caller knows better bounds."""
        if low <= self.low and self.high <= high:
            return self
        if low == high:
            return constant(low)
        lows, highs = (np.clip(ends, _exact(low), _exact(high)) for ends in _ends(self.bounds))
        return replace(self, bounds=Bounds(lows, highs, self.bounds.cases))

    def wrapped(self, bits: int) -> "Term":
        """The low bits, read as signed."""
        half = 1 << (bits - 1)
        return self if self.bits <= bits else (self + half).unsigned(bits) - half

    def unsigned(self, bits: int) -> "Term":
        """The low bits, read as unsigned."""
        return self & ((1 << bits) - 1)

    def __add__(self, other: "TermLike") -> "Term":
        return apply(TermKind.ADD, self, other)

    def __sub__(self, other: "TermLike") -> "Term":
        return apply(TermKind.SUB, self, other)

    def __mul__(self, other: "TermLike") -> "Term":
        return apply(TermKind.MUL, self, other)

    def __and__(self, other: "TermLike") -> "Term":
        return apply(TermKind.AND, self, other)

    def __lshift__(self, other: "TermLike") -> "Term":
        return apply(TermKind.LEFT, self, other)

    def __rshift__(self, other: "TermLike") -> "Term":
        return apply(TermKind.RIGHT, self, other)

    def __gt__(self, other: "TermLike") -> "Term":
        return apply(TermKind.GREATER, self, other)

    def __lt__(self, other: "TermLike") -> "Term":
        return apply(TermKind.GREATER, other, self)

    def __neg__(self) -> "Term":
        return apply(TermKind.SUB, 0, self)

    def select(self, if_true: "TermLike", if_false: "TermLike") -> "Term":
        return apply(TermKind.SELECT, self, if_true, if_false)

    def clamp(self, low: int, high: int) -> "Term":
        return apply(TermKind.MIN, apply(TermKind.MAX, self, low), high)


TermLike = Term | int | Array


def constant(values: ArrayLike) -> Term:
    values = np.asarray(values)
    values = compact(values.astype(np.int8) if values.dtype == np.bool_ else values)
    values = values.reshape(()) if values.size == 1 else values
    return Term(TermKind.CONSTANT, (), Bounds.of(values, values), values)


def of_tensor(tensor: SSAValue, bounds: Bounds) -> Term:
    term = Term(TermKind.TENSOR, (), bounds, tensor=tensor)
    return term if term.number is None else constant(term.number)


def look_up(vector: Array, index: Term) -> Term:
    """`vector[index]`, for an index that lies inside it."""
    index = index.within(0, len(vector) - 1)
    if index.constant is not None:
        return constant(vector[index.constant.astype(np.int64)])
    vector = vector[: index.high + 1]
    if vector.min() == vector.max():
        return constant(vector[0])
    return Term(TermKind.LOOK_UP, (index,), Bounds.of(vector, vector).hull(), vector)


def total(terms: Sequence[Term]) -> Term:
    return reduce(operator.add, terms, constant(0))


def _quotient(a: Array, b: Array) -> Array:
    """Divides toward zero."""
    return abs(a) // np.maximum(abs(b), 1) * np.where((a < 0) == (b < 0), 1, -1)


def _leading_zeros(x: Array) -> Array:
    return 32 - np.frexp((x.astype(np.int64) & 0xFFFFFFFF).astype(np.float64))[1]


def _wrapping_left(x: Array, bits: Array) -> Array:
    return wrap(x << bits, i32)


_MEANINGS: dict[TermKind, Callable[..., Any]] = {
    TermKind.ADD: np.add,
    TermKind.SUB: np.subtract,
    TermKind.MUL: np.multiply,
    TermKind.DIV: _quotient,
    TermKind.MAX: np.maximum,
    TermKind.MIN: np.minimum,
    TermKind.AND: np.bitwise_and,
    TermKind.OR: np.bitwise_or,
    TermKind.XOR: np.bitwise_xor,
    TermKind.LEFT: np.left_shift,
    TermKind.WRAPPING_LEFT: _wrapping_left,
    TermKind.RIGHT: np.right_shift,
    TermKind.CLZ: _leading_zeros,
    TermKind.GREATER: np.greater,
    TermKind.EQUAL: np.equal,
    TermKind.SELECT: np.where,
}
_COMMUTATIVE = {
    TermKind.ADD,
    TermKind.MUL,
    TermKind.MAX,
    TermKind.MIN,
    TermKind.AND,
    TermKind.OR,
    TermKind.XOR,
    TermKind.EQUAL,
}


def apply(kind: TermKind, *arguments: TermLike) -> Term:
    """Makes a term, in its simplest form. A constant operand comes second, if it may."""
    operands = tuple(each if isinstance(each, Term) else constant(each) for each in arguments)
    if kind in _COMMUTATIVE and operands[0].constant is not None:
        operands = operands[::-1]
    term = Term(kind, operands, _bounds(kind, operands))
    if term.number is not None:
        return constant(term.number)
    tables = [each.constant for each in operands if each.constant is not None]
    if len(tables) == len(operands):
        return constant(_computed(term, tables))
    return (_simplified(kind, *operands) or term).within(term.low, term.high)


def _computed(term: Term, arrays: Sequence[Array]) -> Array:
    is_wide = max(each.bits for each in (term, *term.operands)) > 63
    dtype = object if is_wide else np.int64
    result = _MEANINGS[term.kind](*(np.atleast_1d(array).astype(dtype) for array in arrays))
    return result.astype(object if term.bits > 63 else np.int64)


def evaluate(term: Term, given: Callable[[Term], Array]) -> Array:
    """Computes a term, where `given` has the elements of each tensor and constant in it."""
    known: dict[Term, Array] = {}
    for each in parts_of(term):
        if not each.operands:
            known[each] = given(each)
        elif each.values is not None:
            known[each] = each.values.take(known[each.operands[0]], mode="clip")
        else:
            known[each] = _computed(each, [known[operand] for operand in each.operands])
    return known[term]


def parts_of(term: Term, seen: set[Term] | None = None) -> Iterator[Term]:
    """Lists the terms that make one up, each once and after its operands."""
    seen = set() if seen is None else seen
    if term not in seen:
        seen.add(term)
        for operand in term.operands:
            yield from parts_of(operand, seen)
        yield term


def offset_of(term: Term) -> tuple[Term, Term]:
    """Splits a term into what varies and a constant that is added to it."""
    if term.kind is TermKind.ADD and term.operands[1].constant is not None:
        return term.operands[0], term.operands[1]
    return term, constant(0)


def _simplified(
    kind: TermKind, a: Term, b: Term | None = None, c: Term | None = None
) -> Term | None:
    if b is None:
        return None
    number, (inner, offset) = b.number, offset_of(a)
    match kind:
        case TermKind.SELECT if a.number is not None:
            return b if a.number else c
        case TermKind.ADD | TermKind.OR | TermKind.XOR | TermKind.RIGHT if number == 0:
            return a
        case TermKind.MUL | TermKind.DIV if number == 1:
            return a
        case TermKind.SUB if b.constant is not None:
            return a + -b
        case TermKind.ADD if b.constant is not None and inner is not a:
            return inner + (offset + b)
        case TermKind.LEFT if b.constant is not None:
            return a * (constant(1) << b)
        case TermKind.MAX | TermKind.MIN if a.low >= b.high or b.low >= a.high:
            return a if (a.low >= b.high) == (kind is TermKind.MAX) else b
        case TermKind.MIN if a.kind is TermKind.MUL and a.bits > 32 and number is not None:
            # A saturating shift needs no wide product.
            x, factor = a.operands[0], a.operands[1].number or 0
            if factor <= 0:
                return None
            return (x > number // factor).select(b, apply(kind, x, number // factor) * factor)
        case TermKind.RIGHT if number is not None and (whole := (offset.number or 0) >> number):
            return ((a - (whole << number)) >> number) + whole
        case TermKind.AND if number is not None and number > 0 and not number & (number + 1):
            if a.low >= 0 and a.high <= number:
                return a
            if inner.kind is not TermKind.AND or inner.operands[1].number != number:
                return None
            # One mask does for two, unless that takes limbs, which are themselves made by masks.
            return (
                unmasked & number if (unmasked := inner.operands[0] + offset).bits <= 32 else None
            )
        case _:
            return None


def _exact(number: int) -> Array:
    return np.array([number], object)


def _ends(bounds: Bounds) -> list[Array]:
    return [bounds.lows, bounds.highs]


def _bounds(kind: TermKind, operands: Sequence[Term]) -> Bounds:
    a, b = operands[0], operands[-1]
    widest = 1 << (max(a.bits, b.bits) - 1)
    match kind:
        case TermKind.EQUAL:
            return Bounds.of(0, int(a.low <= b.high and b.low <= a.high))
        case TermKind.WRAPPING_LEFT:
            return Bounds.of(-(2**31), 2**31 - 1)
        case TermKind.CLZ:
            most = 32 - max(a.low, 0).bit_length()
            return Bounds.of(32 - a.high.bit_length() if a.low >= 0 else 0, most)
        case TermKind.DIV if b.low <= 0:
            return Bounds(_exact(-max(-a.low, a.high)), _exact(max(-a.low, a.high)))
        case TermKind.AND if a.low >= 0 or b.low >= 0:
            high = min(each.high for each in operands if each.low >= 0)
            bounds = Bounds(_exact(0), _exact(high))
            return bounds.in_pieces() if high >= 2**30 else bounds
        case TermKind.AND | TermKind.OR | TermKind.XOR:
            low = max(a.low, b.low) if kind is TermKind.OR else 0
            return Bounds(_exact(low if min(a.low, b.low) >= 0 else -widest), _exact(widest - 1))
        case _:
            pass
    # The other kinds are monotonic in each operand, so their extremes lie at the corners.
    cases = {each.bounds.cases for each in operands} - {None}
    sides = [each.bounds if len(cases) < 2 else each.bounds.hull() for each in operands]
    corners = [
        _MEANINGS[kind](*corner).astype(object) + 0 for corner in product(*map(_ends, sides))
    ]
    lows, highs = reduce(np.minimum, corners), reduce(np.maximum, corners)
    return Bounds(lows, highs, cases.pop() if len(cases) == 1 else None)
