"""Index arithmetic, kept as sums of multiples so that reshapes and views cancel."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)

from quantdialect.backends.c.expressions import INT32, Expr, Literal, literal, shared


@dataclass(frozen=True, eq=False, repr=False)
class LinearExpr(Expr):
    """A loop's counter is only ever used through one of these."""

    factors: tuple[int, ...]
    offset: int

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return linear(zip(operands, self.factors, strict=True), self.offset)


@dataclass(frozen=True, eq=False, repr=False)
class Quotient(Expr):
    divisor: int

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        return quotient(operands[0], self.divisor)


def terms_of(index: Expr) -> tuple[dict[Expr, int], int]:
    """The factor of each part of an index, and the constant that is added."""
    if isinstance(index, LinearExpr):
        return dict(zip(index.operands, index.factors, strict=True)), index.offset
    return ({}, index.low) if index.low == index.high else ({index: 1}, 0)


def linear(terms: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    factors: dict[Expr, int] = {}
    for term, multiple in terms:
        parts, constant = terms_of(term)
        offset += constant * multiple
        for part, factor in parts.items():
            factors[part] = factors.get(part, 0) + factor * multiple
    kept = sorted((part for part in factors if factors[part]), key=lambda part: -abs(factors[part]))
    if not kept:
        return literal(offset)
    ends = [(part.low * factors[part], part.high * factors[part]) for part in kept]
    low, high = offset + sum(map(min, ends)), offset + sum(map(max, ends))
    multiples = tuple(factors[part] for part in kept)
    template = _sum_template(multiples, offset)
    return shared(LinearExpr(template, tuple(kept), INT32, low, high, multiples, offset))


def _sum_template(factors: Sequence[int], offset: int) -> str:
    text = ""
    for number, factor in enumerate(factors):
        text += f" {'-' if factor < 0 else '+'} {{{number}}}"
        text += "" if abs(factor) == 1 else f" * {abs(factor)}"
    if offset:
        text += f" {'-' if offset < 0 else '+'} {abs(offset)}"
    return text.removeprefix(" + ") if factors[0] > 0 else f"0{text}"


def index_of(value: Expr) -> Expr:
    return linear([(value, 1)])


def quotient(index: Expr, divisor: int) -> Expr:
    """Rounded down."""
    parts, offset = terms_of(index)
    whole = [(part, factor // divisor) for part, factor in parts.items() if factor % divisor == 0]
    rest = linear([(part, factor) for part, factor in parts.items() if factor % divisor], offset)
    # C rounds toward zero, so what it divides must not be negative.
    least = rest.low // divisor
    rest = linear([(rest, 1)], -least * divisor)
    divided = Quotient(f"{{0}} / {divisor}", (rest,), INT32, 0, rest.high // divisor, divisor)
    return linear([*whole, (shared(divided), 1)], least)


def remainder(index: Expr, divisor: int) -> Expr:
    return linear([(index, 1), (quotient(index, divisor), -divisor)])


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def flatten(indices: Sequence[Expr], shape: Sequence[int]) -> Expr:
    return linear(zip(indices, _strides(shape), strict=True))


def unflatten(position: Expr, shape: Sequence[int]) -> list[Expr]:
    """Written as differences of quotients, which `flatten` cancels exactly."""
    quotients = [literal(0), *(quotient(position, stride) for stride in _strides(shape))]
    return [
        linear([(inner, 1), (outer, -size)])
        for outer, inner, size in zip(quotients, quotients[1:], shape, strict=False)
    ]


def from_affine(index: AffineExpr, loops: Sequence[Expr]) -> Expr:
    if isinstance(index, AffineDimExpr):
        return index_of(loops[index.position])
    if isinstance(index, AffineConstantExpr):
        return literal(index.value)
    if isinstance(index, AffineBinaryOpExpr):
        left, right = from_affine(index.lhs, loops), from_affine(index.rhs, loops)
        if index.kind == AffineBinaryOpKind.Add:
            return linear([(left, 1), (right, 1)])
        if index.kind == AffineBinaryOpKind.Mul and isinstance(left, Literal):
            return linear([(right, left.low)])
        if index.kind == AffineBinaryOpKind.Mul and isinstance(right, Literal):
            return linear([(left, right.low)])
        if isinstance(right, Literal) and right.low > 0:
            if index.kind == AffineBinaryOpKind.Mod:
                return remainder(left, right.low)
            nudge = right.low - 1 if index.kind == AffineBinaryOpKind.CeilDiv else 0
            return quotient(linear([(left, 1)], nudge), right.low)
    raise ValueError(f"the index {index} is not affine in its loops")
