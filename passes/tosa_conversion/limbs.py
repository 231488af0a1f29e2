"""Integers of any width, computed in TOSA's 32 bits as digits of base 2^14."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.passes.tosa_conversion.terms import (
    Term,
    TermKind,
    apply,
    constant,
    look_up,
    total,
)

LIMB_BITS = 14
"""Seven products of two limbs add up in 32 bits."""

_MASK = (1 << LIMB_BITS) - 1


def limb_count(*terms: Term) -> int:
    return max(1, *(-(-(term.bits - 1) // LIMB_BITS) for term in terms))


def joined(limbs: Sequence[Term], low: int, high: int) -> Term:
    """The number with these limbs, which is known to lie between two bounds."""
    *lower, number = limbs
    for place in reversed(range(len(lower))):
        shift = place * LIMB_BITS
        number = ((number << LIMB_BITS) + lower[place]).within(low >> shift, high >> shift)
    return number.within(low, high)


def _carried(columns: Sequence[Term]) -> list[Term]:
    """Turns sums for each place into limbs."""
    limbs, carry = list[Term](), constant(0)
    for column in columns[:-1]:
        limbs.append((column := column + carry) & _MASK)
        carry = column >> LIMB_BITS
    return [*limbs, columns[-1] + carry]


class Limbs:
    """Finds the limbs of terms, from the lowest on. The last is signed, and the others are not."""

    def __init__(self, is_native: Callable[[Term], bool]):
        """`is_native` says whether TOSA's ops compute a term of 32 bits without limbs."""
        self._is_native = is_native
        self._known: dict[Term, list[Term]] = {}

    def of(self, term: Term, count: int = 0) -> list[Term]:
        """Gives as many limbs as the term needs, or `count` if that is more."""
        if term not in self._known:
            is_whole = term.constant is not None or (term.bits <= 32 and self._is_native(term))
            limbs = [term] if is_whole else self._computed(term)
            needed = limb_count(term)
            shift = (needed - 1) * LIMB_BITS
            limbs = _extended(limbs, needed)
            top = joined(limbs[needed - 1 :], term.low >> shift, term.high >> shift)
            self._known[term] = [*limbs[: needed - 1], top]
        return _extended(self._known[term], count)

    def _side_by_side(self, a: Term, b: Term) -> list[tuple[Term, Term]]:
        count = limb_count(a, b)
        return list(zip(self.of(a, count), self.of(b, count), strict=True))

    def _computed(self, term: Term) -> list[Term]:
        kind, a, b = term.kind, term.operands[0], term.operands[-1]
        match kind:
            case TermKind.ADD | TermKind.SUB:
                return _carried([apply(kind, x, y) for x, y in self._side_by_side(a, b)])
            case TermKind.MUL:
                return _product(self.of(a), self.of(b))
            case TermKind.AND | TermKind.OR | TermKind.XOR:
                return [apply(kind, x, y) for x, y in self._side_by_side(a, b)]
            case TermKind.SELECT:
                return [a.select(x, y) for x, y in self._side_by_side(*term.operands[1:])]
            case TermKind.GREATER:
                return [self.of(b - a)[-1] < 0]
            case TermKind.EQUAL:
                alike = (apply(kind, x, y) for x, y in self._side_by_side(a, b))
                return [reduce(lambda both, one: both.select(one, 0), alike)]
            case TermKind.MAX | TermKind.MIN:
                return self.of((a > b if kind is TermKind.MAX else a < b).select(a, b))
            case TermKind.LOOK_UP if term.values is not None:
                tables = self.of(constant(term.values))
                shape = term.values.shape
                return [look_up(np.broadcast_to(np.asarray(t.constant), shape), a) for t in tables]
            case TermKind.LEFT:
                return self.of(a * _power_of_two(b))
            case TermKind.RIGHT if b.number is None:
                return self.of((a * _power_of_two(constant(b.high) - b)) >> b.high)
            case TermKind.RIGHT:
                places, bits = divmod(b.low, LIMB_BITS)
                *lower, top = self.of(a, places + 1)[places:]
                shifted = [
                    (limb >> bits) + (above.unsigned(bits) << (LIMB_BITS - bits))
                    for limb, above in zip(lower, [*lower, top][1:], strict=True)
                ]
                return [*shifted, top >> bits]
            case TermKind.DIV:
                quotient = _quotient(_magnitude(a), _magnitude(b))
                return self.of(apply(TermKind.XOR, a < 0, b < 0).select(-quotient, quotient))
            case _:
                raise Unwritable(f"it needs TOSA's {kind} on more than 32 bits")


def _extended(limbs: Sequence[Term], count: int) -> list[Term]:
    """Splits the last limb until there are `count`."""
    *lower, top = limbs
    for _ in range(count - len(limbs)):
        lower.append(top & _MASK)
        top >>= LIMB_BITS
    return [*lower, top]


def _product(a: Sequence[Term], b: Sequence[Term]) -> list[Term]:
    places = range(len(a) + len(b) - 1)
    return _carried(
        [total([x * b[n - i] for i, x in enumerate(a) if 0 <= n - i < len(b)]) for n in places]
    )


def _power_of_two(exponent: Term) -> Term:
    return look_up(1 << np.arange(exponent.high + 1).astype(object), exponent)


def _magnitude(x: Term) -> Term:
    return (x < 0).select(-x, x).within(0, max(-x.low, x.high))


def _quotient(rest: Term, divisor: Term) -> Term:
    """
    Long division of numbers that are not negative. Each step divides the leading bits of the rest
    by those of the divisor, rounded up, so it never takes too much.
    """
    least, most = max(divisor.low, 1), divisor.high
    kept_bits = max((31 - (most // least).bit_length()) // 2, 1)
    dropped = max(least.bit_length() - kept_bits, 0)
    leading = (divisor >> dropped) + 1 if dropped else divisor.within(least, most)
    quotient, missing = constant(0), rest.high // least
    whole = missing
    while missing > 2:
        shift = max(rest.bits - 32, dropped)
        part = apply(TermKind.DIV, rest >> shift, leading) << (shift - dropped)
        # What the rounding of the divisor, of the step's quotient and of the rest leaves over.
        left = (missing + 1) // leading.low * bool(dropped) + (1 << (shift - dropped))
        left += (1 << shift) // least + 1
        is_exact = shift == 0
        if leading.bits > 32 or (left >= missing and not is_exact):
            raise Unwritable("it divides by a number whose range is too wide for 32-bit steps")
        missing = 0 if is_exact else left
        quotient += part
        rest = (rest - part * divisor).within(0, (missing + 1) * most)
    for multiple in range(1, missing + 1):
        quotient += rest > divisor * multiple - 1
    return quotient.within(0, whole)
