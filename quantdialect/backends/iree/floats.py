"""Steps that the formulas for `math`'s functions share, and sums that are more precise than f64."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects import math as ops
from xdsl.dialects.builtin import IntegerType, f64
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.scalars import Operand, ScalarEmitter
from quantdialect.support.elements import bit_width


def magnitude(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.apply(ops.AbsFOp, x)


def signed_as(emit: ScalarEmitter, size: SSAValue, x: SSAValue) -> SSAValue:
    return emit.apply(ops.CopySignOp, size, x)


def is_whole(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.compare("oeq", emit.apply(ops.FloorOp, x), x)


def to_bits(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.cast(arith.BitcastOp, x, IntegerType(bit_width(x.type)))


def from_bits(emit: ScalarEmitter, bits: SSAValue, type: Attribute) -> SSAValue:
    return emit.cast(arith.BitcastOp, bits, type)


def polynomial(emit: ScalarEmitter, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
    """The constant term comes first."""
    total = emit.constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = emit.add(emit.mul(total, x), coefficient)
    return total


def fused_polynomial(emit: ScalarEmitter, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
    """The same by multiply-adds, which are fused where the processor has them."""
    total = emit.constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = emit.apply(ops.FmaOp, total, x, coefficient)
    return total


class DoubleWord(NamedTuple):
    """A number as an f64, and what rounding to that left over."""

    high: SSAValue
    low: SSAValue


def precise_sum(emit: ScalarEmitter, first: SSAValue, *terms: SSAValue) -> DoubleWord:
    """Adds the terms, and keeps each addition's error by Knuth's two-sum."""
    high, low = first, emit.constant(0, f64)
    for term in terms:
        total = emit.add(high, term)
        taken = emit.sub(total, high)
        error = emit.add(emit.sub(high, emit.sub(total, taken)), emit.sub(term, taken))
        high, low = total, emit.add(low, error)
    return DoubleWord(high, low)


def precise_product(emit: ScalarEmitter, a: DoubleWord, b: Operand) -> DoubleWord:
    """Dekker's product, which needs no fused multiply-add."""
    b = emit.operand(b, f64)
    high = emit.mul(a.high, b)
    low = emit.mul(high, -1)
    for a_part in _halves(emit, a.high):
        for b_part in _halves(emit, b):
            low = emit.add(low, emit.mul(a_part, b_part))
    return DoubleWord(high, emit.add(low, emit.mul(a.low, b)))


def _halves(emit: ScalarEmitter, x: SSAValue) -> DoubleWord:
    high = from_bits(emit, emit.bit_and(to_bits(emit, x), -1 << 27), f64)
    return DoubleWord(high, emit.sub(x, high))
