"""
The functions of `math` that IREE lacks or gets wrong, from those that it gets right.

Its `exp` and `log` in f64 are the C library's. Its sines drift with the size of the angle, its
powers miss the special cases, and its inverse and hyperbolic functions cancel near zero.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects import math as ops
from xdsl.dialects.builtin import f16, f32, f64, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.scalars import ScalarEmitter

_HALF_PI_PARTS = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_MAX_ANGLE = 2.0**48
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(9)]
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(10)]
_MAX_ROUNDED_POWER = 2.0**44
_LARGE = 2.0**28
"""Beside this, 1 is lost in a sum of squares."""


def _abs(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.apply(ops.AbsFOp, x)


def _exp(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.apply(ops.ExpOp, x)


def _log(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.apply(ops.LogOp, x)


def _signed_as(emit: ScalarEmitter, magnitude: SSAValue, x: SSAValue) -> SSAValue:
    return emit.apply(ops.CopySignOp, magnitude, x)


def _is_whole(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.compare("oeq", emit.apply(ops.FloorOp, x), x)


def _is_negative(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """Also of -0."""
    return emit.compare("olt", _signed_as(emit, emit.constant(1, x.type), x), 0)


def _polynomial(emit: ScalarEmitter, x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
    total = emit.constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = emit.add(emit.mul(total, x), coefficient)
    return total


def _sine(emit: ScalarEmitter, x: SSAValue, quarter_turns: int = 0) -> SSAValue:
    """Of an angle that is too large to reduce, NaN."""
    is_too_large = emit.compare("ugt", _abs(emit, x), _MAX_ANGLE)
    angle = emit.select(is_too_large, 0, x)
    turns = emit.apply(ops.RoundEvenOp, emit.mul(angle, 2 / math.pi))
    for part in _HALF_PI_PARTS:
        angle = emit.apply(ops.FmaOp, turns, -part, angle)
    angle = emit.select(emit.compare("oeq", x, 0), x, angle)
    square = emit.mul(angle, angle)
    sine = emit.mul(angle, _polynomial(emit, square, _SINE))
    quadrant = emit.add(emit.convert(turns, i64), quarter_turns)
    is_odd, is_opposite = (emit.compare("ne", emit.bit_and(quadrant, bit), 0) for bit in (1, 2))
    value = emit.select(is_odd, _polynomial(emit, square, _COSINE), sine)
    return emit.select(is_too_large, math.nan, emit.select(is_opposite, emit.mul(value, -1), value))


def _cosine(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return _sine(emit, x, quarter_turns=1)


def _tangent(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.div(_sine(emit, x), _cosine(emit, x))


def _power(emit: ScalarEmitter, x: SSAValue, y: SSAValue) -> SSAValue:
    base = _abs(emit, x)
    value = _exp(emit, emit.mul(y, _log(emit, base)))
    is_whole = _is_whole(emit, y)
    # A whole power of a whole number is exact.
    is_exact = emit.bit_and(is_whole, _is_whole(emit, x))
    is_exact = emit.bit_and(is_exact, emit.compare("ogt", y, 0))
    is_exact = emit.bit_and(is_exact, emit.compare("olt", value, _MAX_ROUNDED_POWER))
    value = emit.select(is_exact, emit.apply(ops.RoundEvenOp, value), value)
    is_one = emit.bit_or(emit.compare("oeq", y, 0), emit.compare("oeq", base, 1))
    value = emit.select(is_one, 1, value)
    with_sign = emit.select(_is_whole(emit, emit.mul(y, 0.5)), value, _signed_as(emit, value, x))
    is_complex = emit.bit_and(emit.compare("olt", x, 0), emit.compare("ogt", x, -math.inf))
    return emit.select(is_whole, with_sign, emit.select(is_complex, math.nan, value))


def _log1p(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """The logarithm of the rounded sum, corrected by what the rounding did."""
    total = emit.add(x, 1)
    value = emit.mul(_log(emit, total), emit.div(x, emit.sub(total, 1)))
    is_itself = emit.bit_or(emit.compare("oeq", total, 1), emit.compare("oeq", x, math.inf))
    return emit.select(is_itself, x, value)


def _expm1(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    power = _exp(emit, x)
    plain = emit.sub(power, 1)
    corrected = emit.mul(plain, emit.div(x, _log(emit, power)))
    near_zero = emit.select(emit.compare("oeq", power, 1), x, corrected)
    return emit.select(emit.compare("olt", _abs(emit, x), 1), near_zero, plain)


def _cosh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    # By way of its root, a power that overflows can still be halved.
    root = _exp(emit, emit.mul(_abs(emit, x), 0.5))
    half = emit.mul(emit.mul(root, 0.5), root)
    return emit.add(half, emit.div(emit.constant(0.25, f64), half))


def _tanh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    less_one = _expm1(emit, emit.mul(_abs(emit, x), -2))
    return _signed_as(emit, emit.div(less_one, emit.add(less_one, 2)), x)


def _sinh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.mul(_tanh(emit, x), _cosh(emit, x))


def _asinh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    size = _abs(emit, x)
    square = emit.mul(x, x)
    excess = emit.div(square, emit.add(emit.apply(ops.SqrtOp, emit.add(square, 1)), 1))
    return _signed_as(emit, _area(emit, size, emit.add(size, excess)), x)


def _acosh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    above = emit.sub(x, 1)
    less_one = emit.add(above, emit.apply(ops.SqrtOp, emit.mul(above, emit.add(x, 1))))
    return emit.select(emit.compare("olt", x, 1), math.nan, _area(emit, x, less_one))


def _area(emit: ScalarEmitter, x: SSAValue, less_one: SSAValue) -> SSAValue:
    """log(1 + `less_one`), which for a large x is log(2x)."""
    when_large = emit.add(_log(emit, x), math.log(2))
    return emit.select(emit.compare("ogt", x, _LARGE), when_large, _log1p(emit, less_one))


def _atanh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.mul(emit.sub(_log1p(emit, x), _log1p(emit, emit.mul(x, -1))), 0.5)


def _cbrt(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    guess = _signed_as(emit, _exp(emit, emit.div(_log(emit, _abs(emit, x)), 3)), x)
    step = emit.div(emit.sub(emit.div(x, emit.mul(guess, guess)), guess), 3)
    return emit.select(emit.compare("uno", step, step), x, emit.add(guess, step))


def _atan2(emit: ScalarEmitter, y: SSAValue, x: SSAValue) -> SSAValue:
    rise, run = _abs(emit, y), _abs(emit, x)
    slope = emit.select(emit.compare("oeq", rise, run), 1, emit.div(rise, run))
    is_flat = emit.bit_and(emit.compare("oeq", y, 0), emit.compare("ord", x, x))
    angle = emit.apply(ops.AtanOp, emit.select(is_flat, 0, slope))
    mirrored = emit.sub(emit.constant(math.pi, x.type), angle)
    return _signed_as(emit, emit.select(_is_negative(emit, x), mirrored, angle), y)


def _log_of_subnormals_too(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    is_small = emit.compare("olt", x, 2.0**-126)
    value = _log(emit, emit.select(is_small, emit.mul(x, 2.0**32), x))
    return emit.select(is_small, emit.sub(value, 32 * math.log(2)), value)


def _logarithm(base: int) -> Callable[[ScalarEmitter, SSAValue], SSAValue]:
    def formula(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
        value = emit.div(_log(emit, x), math.log(base))
        # That of a power of the base must be whole, since it is often rounded down next.
        whole = emit.apply(ops.RoundEvenOp, value)
        gap = _abs(emit, emit.sub(value, whole))
        return emit.select(
            emit.compare("olt", gap, emit.mul(_abs(emit, whole), 2.0**-51)), whole, value
        )

    return formula


def _exp2(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    x = emit.select(
        emit.compare("ogt", _abs(emit, x), 2000), _signed_as(emit, emit.constant(2000, f64), x), x
    )
    half = emit.apply(ops.FloorOp, emit.select(emit.compare("uno", x, x), 0, emit.mul(x, 0.5)))
    bits = emit.shift_left(emit.add(emit.convert(half, i64), 1023), 52)
    scale = emit.cast(arith.BitcastOp, bits, f64)
    rest = emit.sub(x, emit.mul(half, 2))
    return emit.mul(emit.mul(_exp(emit, emit.mul(rest, math.log(2))), scale), scale)


def _extremum(predicate: str, emit: ScalarEmitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """LLVM may make the op a call of a function that IREE cannot link."""
    takes_first = emit.bit_or(emit.compare(predicate, x, y), emit.compare("uno", y, y))
    return emit.select(takes_first, x, y)


class _Formula(NamedTuple):
    emit: Callable[..., SSAValue]
    types: Sequence[Attribute] = (f16, f32, f64)
    """Those for which it is needed."""
    working: Attribute | None = f64
    """None is the op's own type."""


_FORMULAS = {
    "arith.maxnumf": _Formula(partial(_extremum, "ogt"), [f16, f64], None),
    "arith.minnumf": _Formula(partial(_extremum, "olt"), [f16, f64], None),
    "math.sin": _Formula(_sine),
    "math.cos": _Formula(_cosine),
    "math.tan": _Formula(_tangent),
    "math.powf": _Formula(_power),
    "math.exp2": _Formula(_exp2),
    "math.expm1": _Formula(_expm1, [f64]),
    "math.log": _Formula(_log_of_subnormals_too, [f32], f32),
    "math.log1p": _Formula(_log1p, [f64]),
    "math.log2": _Formula(_logarithm(2)),
    "math.log10": _Formula(_logarithm(10)),
    "math.cbrt": _Formula(_cbrt),
    "math.sinh": _Formula(_sinh),
    "math.cosh": _Formula(_cosh),
    "math.tanh": _Formula(_tanh, [f64]),
    "math.asinh": _Formula(_asinh),
    "math.acosh": _Formula(_acosh),
    "math.atanh": _Formula(_atanh),
    "math.atan2": _Formula(_atan2, [f16, f32], f32),
}


def has_formula(op: Operation, element: Attribute) -> bool:
    return op.name in _FORMULAS and element in _FORMULAS[op.name].types


class ExpandFunctions(RewritePattern):
    """The ops must be scalar."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name in _FORMULAS and has_formula(op, type := op.results[0].type):
            emit, formula = ScalarEmitter.before(op), _FORMULAS[op.name]
            value = formula.emit(
                emit, *(emit.convert(x, formula.working or type) for x in op.operands)
            )
            rewriter.replace(op, [], [emit.convert(value, type)])
