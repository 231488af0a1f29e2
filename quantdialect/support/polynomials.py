"""Polynomials with integer coefficients, in which dynamic sizes are written."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Monomial = tuple[int, ...]
"""The numbers of the unknowns that are multiplied, in order."""
Term = tuple[Monomial, int]
Interval = tuple[float, float]

MAX_FACTORS = 256


class TooManyTerms(ValueError):
    pass


@dataclass(frozen=True)
class Polynomial:
    """A sum that has an unknown in it. Arithmetic gives a plain `int` if they all cancel."""

    terms: tuple[Term, ...]

    @staticmethod
    def unknown(number: int) -> "Polynomial":
        return Polynomial((((number,), 1),))

    @property
    def unknowns(self) -> list[int]:
        """Lists them as often as they occur."""
        return [number for monomial, _ in self.terms for number in monomial]

    def __add__(self, other: "Formula") -> "Formula":
        return _sum([*self.terms, *terms_of(other)])

    def __mul__(self, other: "Formula") -> "Formula":
        return _sum((a + b, m * n) for a, m in self.terms for b, n in terms_of(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Formula":
        return self * -1

    def __sub__(self, other: "Formula") -> "Formula":
        return self + -other

    def __rsub__(self, other: "Formula") -> "Formula":
        return -self + other


Formula = int | Polynomial


def terms_of(formula: Formula) -> tuple[Term, ...]:
    return formula.terms if isinstance(formula, Polynomial) else (((), formula),)


def _sum(terms: Iterable[Term]) -> Formula:
    totals = Counter[Monomial]()
    for monomial, coefficient in terms:
        totals[tuple(sorted(monomial))] += coefficient
    # The constant comes last, as one would write it.
    kept = sorted((term for term in totals.items() if term[1]), key=lambda t: (not t[0], t[0]))
    if sum(len(monomial) for monomial, _ in kept) > MAX_FACTORS:
        raise TooManyTerms(f"a size's formula has more than {MAX_FACTORS} factors")
    return Polynomial(tuple(kept)) if kept and kept[0][0] else totals[()]


def product(formulas: Iterable[Formula]) -> Formula:
    total: Formula = 1
    for formula in formulas:
        total = total * formula
    return total


def substituted(formula: Formula, meaning: Callable[[int], Formula]) -> Formula:
    """Puts `meaning(number)` in the place of each unknown."""
    parts = (product(map(meaning, monomial)) * factor for monomial, factor in terms_of(formula))
    return _sum(term for part in parts for term in terms_of(part))


def exact_quotient(dividend: Formula, divisor: Formula) -> Formula | None:
    """Divides by long division. None if something is left over."""

    def leading(formula: Formula) -> Term:
        return max(terms_of(formula), key=lambda term: (len(term[0]), term[0]))

    quotient: Formula = 0
    below, denominator = leading(divisor)
    while dividend != 0:
        above, numerator = leading(dividend)
        if not denominator or numerator % denominator or Counter(below) - Counter(above):
            return None
        left = tuple((Counter(above) - Counter(below)).elements())
        step = _sum([(left, numerator // denominator)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def interval_of(formula: Formula, range_of: Callable[[int], Interval]) -> Interval:
    """Bounds a formula, given the least and the greatest value of each unknown."""
    low, high = 0, 0
    for monomial, coefficient in terms_of(formula):
        ends: list[float] = [coefficient]
        for number in monomial:
            corners = [a * b if a and b else 0 for a in ends for b in range_of(number)]
            ends = [min(corners), max(corners)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def format_formula(formula: Formula, name_of: Callable[[int], str]) -> str:
    text = ""
    for monomial, coefficient in terms_of(formula):
        number = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
        sign = (" - " if text else "-") if coefficient < 0 else " + " if text else ""
        text += sign + " * ".join([*number, *map(name_of, monomial)])
    return text
