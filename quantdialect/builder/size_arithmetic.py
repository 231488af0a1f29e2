"""Arithmetic on a function's dynamic sizes, done once, before any of its tensors is computed."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import IndexType, LocationAttr, UnknownLoc
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.movement import DynamicSizeError
from quantdialect.support.diagnostics import shorten
from quantdialect.support.polynomials import (
    Formula,
    Interval,
    Polynomial,
    exact_quotient,
    format_formula,
    interval_of,
    substituted,
    terms_of,
)


@dataclass
class _Unknown:
    """The size of an argument's axis, or a function of sizes that is no polynomial."""

    value: SSAValue
    name: str
    range: Interval
    equal_to: Formula | None = None
    """What stands for it, since a check has made them equal."""

    @property
    def is_given(self) -> bool:
        return isinstance(self.value.owner, tensor.DimOp)


class SizeArithmetic:
    """
    Writes sizes as polynomials in those of the arguments. Equal polynomials get the same value.
    The ops and the checks go into `prologue`, and plain numbers need none.
    """

    def __init__(self) -> None:
        self.prologue = Block()
        self.location: LocationAttr = UnknownLoc()
        """Of the op that is being read, which a failed check names."""
        self._unknowns: list[_Unknown] = []
        self._functions: dict[Hashable, Polynomial] = {}
        self._quotients: dict[Polynomial, tuple[Formula, Formula]] = {}
        self._values: dict[Formula, SSAValue] = {}
        self._zeros: set[Formula] = {0}
        self._not_negative: set[Formula] = set()

    @property
    def _emit(self) -> Emitter:
        return Emitter(InsertPoint.at_end(self.prologue), self.location)

    def measured(self, argument: SSAValue, axis: int, name: str) -> Formula:
        """Makes an unknown for a dynamic axis of an argument."""
        value = self._emit.value(tensor.DimOp(argument, self.index(axis)))
        return self._unknown(value, f"{name}.shape[{axis}]", (0, math.inf))

    def simplified(self, formula: Formula) -> Formula:
        """Rewrites a formula by the equalities that are checked so far."""

        def meaning(number: int) -> Formula:
            equal = self._unknowns[number].equal_to
            return Polynomial.unknown(number) if equal is None else self.simplified(equal)

        return formula if isinstance(formula, int) else substituted(formula, meaning)

    def size(self, formula: Formula) -> Size:
        formula = self.simplified(formula)
        return formula if isinstance(formula, int) else self.index(formula)

    def index(self, formula: Formula) -> SSAValue:
        """The one `index` value that holds a formula."""
        formula = self.simplified(formula)
        if formula not in self._values:
            self._values[formula] = self._computed(formula)
        return self._values[formula]

    def _computed(self, formula: Formula) -> SSAValue:
        if isinstance(formula, int):
            return self._emit.index(formula)
        *others, (monomial, coefficient) = formula.terms
        if others:
            rest = Polynomial(tuple(others))
            return self._emit.add(self.index(rest), self.index(formula - rest))
        factor = coefficient if coefficient != 1 else Polynomial.unknown(monomial[-1])
        rest = Polynomial(((monomial if coefficient != 1 else monomial[:-1], 1),))
        return self._emit.mul(self.index(rest), self.index(factor))

    def range(self, formula: Formula) -> Interval:
        """The least and the greatest value that a formula may have once the checks have passed."""
        simple = self.simplified(formula)
        (a, b), (c, d) = (
            interval_of(form, lambda n: self._unknowns[n].range) for form in (formula, simple)
        )
        low = 0 if simple in self._not_negative else -math.inf
        high = 0 if -simple in self._not_negative else math.inf
        return max(a, c, low), min(b, d, high)

    def text(self, formula: Formula) -> str:
        return shorten(format_formula(formula, lambda number: self._unknowns[number].name), 200)

    def minimum(self, a: Formula, b: Formula) -> Formula:
        low, high = self.range(a - b)
        if low >= 0 or high <= 0:
            return b if low >= 0 else a
        lows, highs = zip(self.range(a), self.range(b), strict=True)
        return self._function("min({}, {})", Emitter.min, (min(lows), min(highs)), a, b)

    def maximum(self, a: Formula, b: Formula) -> Formula:
        low, high = self.range(a - b)
        if low >= 0 or high <= 0:
            return a if low >= 0 else b
        lows, highs = zip(self.range(a), self.range(b), strict=True)
        return self._function("max({}, {})", Emitter.max, (max(lows), max(highs)), a, b)

    def is_less(self, a: Formula, b: Formula) -> Formula:
        """Gives 1 or 0."""
        low, high = self.range(a - b)
        if low >= 0 or high < 0:
            return int(high < 0)

        def flag(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
            return emit.select(emit.compare("slt", a, b), 1, emit.constant(0, IndexType()))

        return self._function("({} < {})", flag, (0, 1), a, b)

    def quotient(self, a: Formula, b: Formula) -> Formula:
        """Divides, and rounds toward zero. A divisor that is not a number must be positive."""
        a, b = self.simplified(a), self.simplified(b)
        if isinstance(b, int) and b < 0:
            return -self.quotient(a, -b)
        self.require_at_most(1, b, "it divides by zero")
        if (exact := exact_quotient(a, b)) is not None:
            return exact
        if isinstance(a, int) and isinstance(b, int):
            return abs(a) // b * (1 if a > 0 else -1)
        low, high = self.range(a)

        def divide(emit: Emitter, above: SSAValue, below: SSAValue) -> SSAValue:
            # An engine guards a divisor that may be 0, and the quotient then has no formula.
            return emit.apply(
                arith.DivSIOp, above, below if isinstance(b, int) else emit.max(below, 1)
            )

        result = self._function("({}) / ({})", divide, (min(low, 0), max(high, 0)), a, b)
        self._quotients[result] = a, b
        return result

    def _function(
        self,
        template: str,
        build: Callable[[Emitter, SSAValue, SSAValue], SSAValue],
        range: Interval,
        a: Formula,
        b: Formula,
    ) -> Polynomial:
        key = template, self.simplified(a), self.simplified(b)
        if key not in self._functions:
            name = template.format(self.text(a), self.text(b))
            value = build(self._emit, self.index(a), self.index(b))
            self._functions[key] = self._unknown(value, name, range)
        return self._functions[key]

    def _unknown(self, value: SSAValue, name: str, range: Interval) -> Polynomial:
        formula = Polynomial.unknown(len(self._unknowns))
        self._unknowns.append(_Unknown(value, name, range))
        self._values[formula] = value
        return formula

    def require_at_most(self, a: Formula, b: Formula, complaint: str) -> None:
        """Refuses sizes for which `a` is more than `b`: now if all are such, or at run time."""
        low, high = self.range(gap := self.simplified(b - a))
        if high < 0:
            raise self._refusal(complaint)
        if low >= 0:
            return
        self._check("sle", a, b, complaint, "is more than")
        self._not_negative.add(gap)
        if isinstance(gap, Polynomial) and len(gap.unknowns) == 1:
            (_, factor), *constant = gap.terms
            unknown, offset = self._unknowns[gap.unknowns[0]], sum(n for _, n in constant)
            low, high = unknown.range
            if abs(factor) == 1:
                unknown.range = (
                    (max(low, -offset), high) if factor > 0 else (low, min(high, offset))
                )

    def require_equal(self, a: Formula, b: Formula, complaint: str) -> None:
        """Refuses sizes for which two formulas differ. From then on, one stands for both."""
        gap = self.simplified(a - b)
        if gap in self._zeros:
            return
        if isinstance(gap, int):
            raise self._refusal(f"{complaint}: {self.text(a)} is not {self.text(b)}")
        self._check("eq", a, b, complaint, "is not")
        self._zeros.update((gap, -gap))
        self._solve(gap)

    def _refusal(self, complaint: str) -> ValueError:
        """Fixed sizes may fit where dynamic ones do not, since a fixed 1 is broadcast."""
        return DynamicSizeError(complaint) if self._unknowns else ValueError(complaint)

    def _check(self, predicate: str, a: Formula, b: Formula, complaint: str, verb: str) -> None:
        holds = self._emit.compare(predicate, self.index(a), self.index(b))
        self._emit.insert(cf.AssertOp(holds, f"{complaint}: {self.text(a)} {verb} {self.text(b)}"))

    def _solve(self, zero: Polynomial) -> None:
        """Writes one unknown in terms of the others: the latest, as a sum if there is a choice."""
        numbers = zero.unknowns
        derived = [number for number in numbers if not self._unknowns[number].is_given]
        solutions = {
            monomial[0]: Polynomial.unknown(monomial[0]) - zero * coefficient
            for monomial, coefficient in zero.terms
            if len(monomial) == abs(coefficient) == numbers.count(max(monomial, default=-1)) == 1
            and (not derived or monomial[0] == max(derived))
        }
        if solutions:
            number = max(
                solutions, key=lambda n: (min(c for _, c in terms_of(solutions[n])) > 0, n)
            )
            self._unknowns[number].equal_to = solutions[number]
            self._divide_again()

    def _divide_again(self) -> None:
        """An equality may make a quotient exact, as a mask's size over the batch of the tokens."""
        for result, operands in self._quotients.items():
            unknown = self._unknowns[result.unknowns[0]]
            if unknown.equal_to is None:
                unknown.equal_to = exact_quotient(*map(self.simplified, operands))
