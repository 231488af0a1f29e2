"""Recognizing the terms that `tosa.rescale`, a shifting `tosa.mul` or a rounding shift computes."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i8

from quantdialect.builder.shapes import element_of
from quantdialect.params.multiplier import MAX_SHIFT, MIN_SHIFT
from quantdialect.passes.tosa_conversion.terms import Term, TermKind, constant, offset_of
from quantdialect.support.arrays import Array

_NUDGE = 1 << 30


class Scaling(NamedTuple):
    """TOSA's `apply_scale` of a term, by tables."""

    x: Term
    mantissa: Array
    shift: Array
    rounds_twice: bool = False

    def if_defined(self) -> "Scaling | None":
        """Gives itself if it meets the conditions of `tosa.rescale`, for every value of `x`."""
        x, mantissa, shift, _ = self
        if x.bits > 32 or mantissa.min() < 0 or mantissa.max() >= 2**31:
            return None
        if shift.min() < MIN_SHIFT or shift.max() > MAX_SHIFT:
            return None
        half = constant(1 << (shift - 1))
        return self if (x < half).number == 1 and (x < -half).number == 0 else None


class Clamped(NamedTuple):
    """`clamp(x + offset, low, high)`."""

    x: Term
    offset: int
    low: int
    high: int


def as_clamped(term: Term, low: int, high: int) -> Clamped:
    """Takes the constant offsets and bounds off a term that lies between `low` and `high`."""
    offset = 0
    while term.kind in (TermKind.ADD, TermKind.MIN, TermKind.MAX):
        if (number := term.operands[1].number) is None:
            break
        if term.kind is TermKind.ADD:
            offset += number
        else:
            bound = min(max(number + offset, low), high)
            low, high = (bound, high) if term.kind is TermKind.MAX else (low, bound)
        term = term.operands[0]
    return Clamped(term, offset, low, high)


def as_centered_bytes(term: Term) -> tuple[Term, int] | None:
    """Reads a tensor of i8 less a zero point, which `tosa.rescale` subtracts itself."""
    codes, offset = offset_of(term)
    if codes.tensor is None or element_of(codes.tensor.type) != i8 or offset.number is None:
        return None
    return (codes, -offset.number) if -128 <= -offset.number < 128 else None


def as_rounding_shift(term: Term) -> tuple[Term, int] | None:
    """Reads `(x + 2^(bits - 1)) >> bits`."""
    if term.kind is not TermKind.RIGHT or not (bits := term.operands[1].number):
        return None
    x, half = offset_of(term.operands[0])
    return (x, bits) if half.number == 1 << (bits - 1) else None


def power_scaling(x: Term, exponent: int) -> Scaling | None:
    """The rescaling by `2^exponent`."""
    return Scaling(x, np.array(1 << 30), np.array(30 - exponent)).if_defined()


def as_scaling(term: Term) -> Scaling | None:
    """Reads what `semantics.fixed_point.apply_scale` emits, or codes that gain fraction bits."""
    if (shifted := _as_left_shift(term)) and as_centered_bytes(shifted[0]):
        return power_scaling(shifted[0], shifted[1].item()) if shifted[1].size == 1 else None
    if term.kind is not TermKind.RIGHT or (shift := term.operands[1].constant) is None:
        return None
    rest, bias = offset_of(term.operands[0])
    scaled, nudge = rest.operands if rest.kind is TermKind.ADD else (rest, constant(0))
    if scaled.kind is not TermKind.MUL or (mantissa := scaled.operands[1].constant) is None:
        return None
    x, (nudge, more) = scaled.operands[0], offset_of(nudge)
    if shift.min() < 1 or shift.max() > MAX_SHIFT or (sides := _by_sign(nudge, x)) is None:
        return None
    half = 1 << (shift.astype(np.int64) - 1)
    excess = [(side + bias + more - half, sign) for side, sign in sides]
    rounds_twice = any(each.number != 0 for each, _ in excess)
    expected = np.where(shift > 31, _NUDGE, 0) * rounds_twice
    if any((each - sign * expected).number != 0 for each, sign in excess):
        return None
    if mantissa.min() < 0 and not rounds_twice:
        x, mantissa = x * np.where(mantissa < 0, -1, 1), np.abs(mantissa)
    # TFLite shifts `x` up for a factor above 1, where TOSA shifts the product down by less.
    if (shifted := _as_left_shift(x)) and not (expected * shifted[1]).any():
        x, shift = shifted[0], shift - shifted[1]
    return Scaling(x, mantissa, shift, rounds_twice).if_defined()


def _as_left_shift(term: Term) -> tuple[Term, Array] | None:
    if term.kind is not TermKind.MUL or (factor := term.operands[1]).constant is None:
        return None
    if factor.low < 1 or factor.bits > 32 or (factor & (factor - 1)).number != 0:
        return None
    return term.operands[0], np.frexp(factor.constant.astype(np.float64))[1] - 1


def _by_sign(nudge: Term, x: Term) -> list[tuple[Term, int]] | None:
    """The constant that a term is for each sign that `x` may have, with that sign."""
    below = above = nudge
    if nudge.kind is TermKind.SELECT:
        test, below, above = nudge.operands
        if test.kind is not TermKind.GREATER or test.operands[0].number != 0:
            return None
        if test.operands[1] is not x:
            return None
    if below.constant is None or above.constant is None:
        return None
    return [(below, -1)] * (x.low < 0) + [(above, 1)] * (x.high >= 0)
