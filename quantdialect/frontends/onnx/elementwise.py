"""Ops that work on each element, with broadcasting."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, f64, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.arithmetic import (
    compare,
    floor_remainder,
    harmless_divisor,
    magnitude,
    negate,
    remainder,
)
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.reductions import promoted
from quantdialect.builder.scalars import is_float_type
from quantdialect.frontends.onnx.node import Converter, Node, Result
from quantdialect.frontends.onnx.tensors import is_unsigned

_MAX_MULTIPLIED_POWER = 16

ScalarFormula = Callable[..., SSAValue]
"""Takes an emitter, the node, and one scalar of each input."""

UnaryFormula = Callable[[Emitter, Node, SSAValue], SSAValue]


def each(formula: ScalarFormula, element: Attribute | None = None) -> Converter:
    def convert(node: Node) -> SSAValue:
        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            return formula(emit, node, *scalars)

        return broadcasting(node.emit, body, *node.all_inputs(), element=element)

    return convert


def _plain(body: Body) -> Converter:
    return lambda node: broadcasting(node.emit, body, *node.all_inputs())


def _op(kind: type[Operation]) -> Converter:
    def body(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
        return emit.apply(kind, a, b)

    return _plain(body)


def real(formula: UnaryFormula) -> Converter:
    """A function of a float. A narrow one is computed in f32 and rounded once."""

    def widened(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
        wide = promoted(x.type) if is_float_type(x.type) else f32
        return emit.convert(formula(emit, node, emit.convert(x, wide)), x.type)

    return each(widened)


def _math(kind: type[Operation]) -> Converter:
    return real(lambda emit, _, x: emit.apply(kind, x))


def _comparison(relation: str) -> Converter:
    def formula(emit: Emitter, node: Node, a: SSAValue, b: SSAValue) -> SSAValue:
        return compare(emit, relation, a, b, node.is_signed)

    return each(formula, i1)


def _is_nan(emit: Emitter, _: Node, x: SSAValue) -> SSAValue:
    return emit.compare("uno", x, x)


def _complement(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.apply(arith.XOrIOp, x, -1)


def _sum(emit: Emitter, _: Node, *terms: SSAValue, divisor: int = 1) -> SSAValue:
    total = reduce(emit.add, [emit.convert(x, promoted(x.type)) for x in terms])
    # ONNX Runtime's Mean multiplies too.
    return emit.convert(total if divisor == 1 else emit.mul(total, 1 / divisor), terms[0].type)


def _is_infinite(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    x, found = emit.convert(x, promoted(x.type)), emit.constant(0, i1)
    for name, infinity in (("detect_positive", math.inf), ("detect_negative", -math.inf)):
        if node.attribute(name, 1):
            found = emit.bit_or(found, emit.compare("oeq", x, infinity))
    return found


def _absolute(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    return magnitude(emit, x, node.is_signed)


def _sign(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    is_positive, is_negative = (compare(emit, r, x, 0, node.is_signed) for r in ("gt", "lt"))
    return emit.select(is_positive, 1, emit.select(is_negative, -1, x))


def reciprocal(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.div(emit.constant(1, x.type), x)


def whole_power(emit: Emitter, x: SSAValue, exponent: int) -> SSAValue:
    if exponent < 2:
        return x if exponent else emit.constant(1, x.type)
    root = whole_power(emit, x, exponent // 2)
    square = emit.mul(root, root)
    return emit.mul(square, x) if exponent % 2 else square


def _integer_power(emit: Emitter, x: SSAValue, exponent: SSAValue) -> SSAValue:
    """
    Raises to a power by squaring, as IREE has no `math.ipowi`. Past six bits, all but 0, 1 and -1
    overflow.
    """
    is_small = emit.compare("ult", exponent, 64)
    bits = emit.select(is_small, exponent, emit.bit_or(emit.bit_and(exponent, 1), 62))
    power, factor = emit.constant(1, x.type), x
    for bit in range(6):
        is_set = emit.compare("ne", emit.bit_and(bits, 1 << bit), 0)
        power = emit.select(is_set, emit.mul(power, factor), power)
        factor = emit.mul(factor, factor)
    is_fraction = emit.bit_and(
        emit.compare("slt", exponent, 0), emit.compare("ugt", emit.add(x, 1), 2)
    )
    return emit.select(is_fraction, 0, power)


def _power(node: Node) -> SSAValue:
    element, known = node.element(), node.constant(1)
    exponent = float(known.item()) if known is not None and known.size == 1 else math.nan
    is_signed = not is_unsigned(node.data_type(1))
    fits_f32 = abs(exponent) < 2**24 and float(np.float32(exponent)) == exponent

    def body(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
        x = emit.convert(x, promoted(element))
        if exponent.is_integer() and 0 <= exponent <= _MAX_MULTIPLIED_POWER:
            return emit.convert(whole_power(emit, x, int(exponent)), element)
        if is_float_type(y.type):
            is_narrow = is_float_type(element) and (y.type != f64 or fits_f32)
            wide = x.type if is_narrow else f64
            power = emit.apply(math_ops.PowFOp, emit.convert(x, wide), emit.convert(y, wide))
        elif is_float_type(element):
            power = emit.apply(math_ops.PowFOp, x, emit.convert(y, x.type, is_signed))
            # As a float, a large odd exponent is even.
            is_odd = emit.compare("ne", emit.bit_and(y, 1), 0)
            power = emit.select(is_odd, emit.apply(math_ops.CopySignOp, power, x), power)
        else:
            power = _integer_power(emit, x, emit.convert(y, i64, is_signed))
        return emit.convert(power, element)

    return broadcasting(node.emit, body, node.input(0), node.input(1))


def _dividing(formula: ScalarFormula) -> Converter:
    def convert(node: Node) -> Result | Sequence[Result]:
        if not is_float_type(node.element()):
            node.require(1, lambda emit, x: emit.compare("ne", x, 0), "it divides by zero")
        return each(formula)(node)

    return convert


def _quotient(emit: Emitter, node: Node, a: SSAValue, b: SSAValue) -> SSAValue:
    if is_float_type(a.type):
        return emit.div(a, b)
    if not node.is_signed:
        return emit.div(a, harmless_divisor(emit, b, node.is_signed))
    quotient = emit.apply(arith.DivSIOp, a, harmless_divisor(emit, b, node.is_signed))
    return emit.select(emit.compare("eq", b, -1), negate(emit, a), quotient)


def _remainder(emit: Emitter, node: Node, a: SSAValue, b: SSAValue) -> SSAValue:
    if node.attribute("fmod", 0) or not node.is_signed:
        return remainder(emit, a, b, node.is_signed)
    return floor_remainder(emit, a, b)


def _extremum(choose: Callable[[Emitter, SSAValue, SSAValue, bool], SSAValue]) -> Converter:
    def formula(emit: Emitter, node: Node, *scalars: SSAValue) -> SSAValue:
        return reduce(lambda a, b: choose(emit, a, b, node.is_signed), scalars)

    return each(formula)


def _where(node: Node) -> SSAValue:
    return broadcasting(node.emit, Emitter.select, *node.all_inputs(), element=node.element(1))


_MATH: dict[str, type[Operation]] = {
    "Acos": math_ops.AcosOp,
    "Asin": math_ops.AsinOp,
    "Atan": math_ops.AtanOp,
    "Ceil": math_ops.CeilOp,
    "Cos": math_ops.CosOp,
    "Cosh": math_ops.CoshOp,
    "Erf": math_ops.ErfOp,
    "Exp": math_ops.ExpOp,
    "Expm1": math_ops.ExpM1Op,
    "Floor": math_ops.FloorOp,
    "Log": math_ops.LogOp,
    "Log1p": math_ops.Log1pOp,
    "Round": math_ops.RoundEvenOp,
    "Sin": math_ops.SinOp,
    "Sinh": math_ops.SinhOp,
    "Sqrt": math_ops.SqrtOp,
    "Tan": math_ops.TanOp,
    "Tanh": math_ops.TanhOp,
}

CONVERTERS: dict[str, Converter] = {
    **{name: _math(kind) for name, kind in _MATH.items()},
    "Add": _plain(Emitter.add),
    "Sub": _plain(Emitter.sub),
    "Mul": _plain(Emitter.mul),
    "Div": _dividing(_quotient),
    "Mod": _dividing(_remainder),
    "Pow": _power,
    "Neg": _plain(negate),
    "Abs": each(_absolute),
    "Sign": each(_sign),
    "Reciprocal": _plain(reciprocal),
    "Min": _extremum(Emitter.min),
    "Max": _extremum(Emitter.max),
    "Sum": each(_sum),
    "Mean": lambda node: each(partial(_sum, divisor=len(node.inputs)))(node),
    "Equal": _comparison("eq"),
    "Less": _comparison("lt"),
    "LessOrEqual": _comparison("le"),
    "Greater": _comparison("gt"),
    "GreaterOrEqual": _comparison("ge"),
    "IsNaN": each(_is_nan, i1),
    "IsInf": each(_is_infinite, i1),
    **dict.fromkeys(("And", "BitwiseAnd"), _op(arith.AndIOp)),
    **dict.fromkeys(("Or", "BitwiseOr"), _op(arith.OrIOp)),
    **dict.fromkeys(("Xor", "BitwiseXor"), _op(arith.XOrIOp)),
    **dict.fromkeys(("Not", "BitwiseNot"), _plain(_complement)),
    "Where": _where,
}
