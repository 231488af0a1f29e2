"""
The functions of `math` that IREE lacks or gets wrong, from those that it gets right.

Its `exp` and `log` in f64 are the C library's. Its hyperbolic functions cancel near zero.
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

from quantdialect.backends.iree import powers, trigonometry
from quantdialect.backends.iree.floats import fused_polynomial, magnitude, polynomial, signed_as
from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.support.elements import bit_width

_ERF_SERIES = [
    (-1) ** n / (math.factorial(n) * (2 * n + 1)) * (2 / math.sqrt(math.pi)) for n in range(25)
]
_ERF_EXCESS = [
    0.12837917,
    -0.37612626,
    0.11283579,
    -0.026853347,
    0.005187162,
    -0.0007997853,
    7.806903e-05,
]
"""A minimax fit of erf(x) / x - 1 in x^2, up to 1."""
_ERFC_ROOT = [
    0.6297695,
    -0.4154854,
    0.0043242257,
    0.050809886,
    -0.003728485,
    -0.00549253,
    0.0013283845,
    2.174167e-05,
    -2.4998639e-05,
]
"""A fit of the fourth root of 1 - erf(x) in x - 1, for the least error of erf from 1 to 4."""
_ERFC_LEVELS = 80
_LARGE = 2.0**28
"""Beside this, 1 is lost in a sum of squares."""


def _exp(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.apply(ops.ExpOp, x) if x.type == f64 else powers.exp_in_f32(emit, x)


def _log(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.apply(ops.LogOp, x)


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
    return emit.select(emit.compare("olt", magnitude(emit, x), 1), near_zero, plain)


def _cosh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    # By way of its root, a power that overflows can still be halved.
    root = _exp(emit, emit.mul(magnitude(emit, x), 0.5))
    half = emit.mul(emit.mul(root, 0.5), root)
    return emit.add(half, emit.div(emit.constant(0.25, f64), half))


def _tanh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    less_one = _expm1(emit, emit.mul(magnitude(emit, x), -2))
    return signed_as(emit, emit.div(less_one, emit.add(less_one, 2)), x)


def _sinh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    return emit.mul(_tanh(emit, x), _cosh(emit, x))


def _asinh(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    size = magnitude(emit, x)
    square = emit.mul(x, x)
    excess = emit.div(square, emit.add(emit.apply(ops.SqrtOp, emit.add(square, 1)), 1))
    return signed_as(emit, _area(emit, size, emit.add(size, excess)), x)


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
    guess = signed_as(emit, _exp(emit, emit.div(_log(emit, magnitude(emit, x)), 3)), x)
    step = emit.div(emit.sub(emit.div(x, emit.mul(guess, guess)), guess), 3)
    return emit.select(emit.compare("uno", step, step), x, emit.add(guess, step))


def _log_of_subnormals_too(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    is_small = emit.compare("olt", x, 2.0**-126)
    value = _log(emit, emit.select(is_small, emit.mul(x, 2.0**32), x))
    return emit.select(is_small, emit.sub(value, 32 * math.log(2)), value)


def _logarithm(base: int) -> Callable[[ScalarEmitter, SSAValue], SSAValue]:
    def formula(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
        value = emit.div(_log(emit, x), math.log(base))
        # That of a power of the base must be whole, since it is often rounded down next.
        whole = emit.apply(ops.RoundEvenOp, value)
        gap = magnitude(emit, emit.sub(value, whole))
        return emit.select(
            emit.compare("olt", gap, emit.mul(magnitude(emit, whole), 2.0**-51)), whole, value
        )

    return formula


def _exp2(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    x = emit.select(
        emit.compare("ogt", magnitude(emit, x), 2000),
        signed_as(emit, emit.constant(2000, f64), x),
        x,
    )
    half = emit.apply(ops.FloorOp, emit.select(emit.compare("uno", x, x), 0, emit.mul(x, 0.5)))
    bits = emit.shift_left(emit.add(emit.convert(half, i64), 1023), 52)
    scale = emit.cast(arith.BitcastOp, bits, f64)
    rest = emit.sub(x, emit.mul(half, 2))
    return emit.mul(emit.mul(_exp(emit, emit.mul(rest, math.log(2))), scale), scale)


def _erf(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """In f64 it is a series and then a continued fraction."""
    if x.type == f32:
        return _erf_in_f32(emit, x)
    size, square = magnitude(emit, x), emit.mul(x, x)
    near_zero = emit.mul(size, polynomial(emit, square, _ERF_SERIES))
    fraction = size
    for level in range(_ERFC_LEVELS, 0, -1):
        fraction = emit.add(size, emit.div(emit.constant(level / 2, f64), fraction))
    excess = emit.div(_exp(emit, emit.mul(square, -1)), emit.mul(fraction, -math.sqrt(math.pi)))
    value = emit.select(emit.compare("olt", size, 1.5), near_zero, emit.add(excess, 1))
    return signed_as(emit, value, x)


def _erf_in_f32(emit: ScalarEmitter, x: SSAValue) -> SSAValue:
    """It needs no division, and is nearer than IREE's own, which also loses the sign of -0."""
    size = magnitude(emit, x)
    size = emit.select(emit.compare("ogt", size, 4), 4, size)
    excess = fused_polynomial(emit, emit.mul(size, size), _ERF_EXCESS)
    near_zero = emit.apply(ops.FmaOp, excess, size, size)
    root = fused_polynomial(emit, emit.sub(size, 1), _ERFC_ROOT)
    root = emit.mul(root, root)
    near_one = emit.apply(ops.FmaOp, emit.apply(arith.NegfOp, root), root, 1)
    return signed_as(emit, emit.select(emit.compare("olt", size, 1), near_zero, near_one), x)


def _extremum(predicate: str, emit: ScalarEmitter, x: SSAValue, y: SSAValue) -> SSAValue:
    """LLVM may make the op a call of a function that IREE cannot link."""
    takes_first = emit.bit_or(emit.compare(predicate, x, y), emit.compare("uno", y, y))
    return emit.select(takes_first, x, y)


class _Formula(NamedTuple):
    emit: Callable[..., SSAValue]
    types: Sequence[Attribute] = (f16, f32, f64)
    """Those for which it is needed."""
    working: Attribute = f64
    """The narrowest type in which it works."""


_FORMULAS = {
    "arith.maxnumf": _Formula(partial(_extremum, "ogt"), [f16, f64], f16),
    "arith.minnumf": _Formula(partial(_extremum, "olt"), [f16, f64], f16),
    "math.sin": _Formula(trigonometry.sine, working=f32),
    "math.cos": _Formula(trigonometry.cosine, working=f32),
    "math.tan": _Formula(trigonometry.tangent, working=f32),
    "math.asin": _Formula(trigonometry.arcsine, working=f32),
    "math.acos": _Formula(trigonometry.arccosine, working=f32),
    "math.atan": _Formula(trigonometry.arctangent, working=f32),
    "math.atan2": _Formula(trigonometry.angle_of, working=f32),
    "math.powf": _Formula(powers.power, working=f32),
    "math.fpowi": _Formula(powers.power, working=f32),
    "math.exp": _Formula(_exp, [f16, f32], f32),
    "math.erf": _Formula(_erf, working=f32),
    "math.exp2": _Formula(_exp2),
    "math.expm1": _Formula(_expm1, working=f32),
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
}


def has_formula(op: Operation, element: Attribute) -> bool:
    return op.name in _FORMULAS and element in _FORMULAS[op.name].types


def is_approximated(op: Operation) -> bool:
    """Whether two right implementations may differ in the last bits."""
    return op.name == "math.rsqrt" or (op.name.startswith("math.") and op.name in _FORMULAS)


class ExpandFunctions(RewritePattern):
    """Replaces each scalar function that has a formula here."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name in _FORMULAS and has_formula(op, type := op.results[0].type):
            emit, formula = ScalarEmitter.before(op), _FORMULAS[op.name]
            working = max(type, formula.working, key=bit_width)
            operands = (emit.convert(x, working) if x.type == type else x for x in op.operands)
            value = formula.emit(emit, *operands)
            rewriter.replace(op, [], [emit.convert(value, type)])
