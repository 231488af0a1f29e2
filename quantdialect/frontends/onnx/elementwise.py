"""Ops that work on each element, with broadcasting."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import ml_dtypes
from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f8E8M0FNU, f32, f64, i1, i32
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.missing_ops import RemFOp
from quantdialect.builder.reductions import promoted, value_range
from quantdialect.builder.scalars import Operand, is_float_type
from quantdialect.frontends.onnx.node import Converter, Node, Result
from quantdialect.frontends.onnx.tensors import Computed, element_type, is_unsigned
from quantdialect.support.elements import bit_width, dtype_of

_MAX_MULTIPLIED_POWER = 16

Formula = Callable[..., SSAValue]
"""Takes an emitter, the node, and one scalar of each input."""


def _each(formula: Formula) -> Converter:
    def convert(node: Node) -> SSAValue:
        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            return formula(emit, node, *scalars)

        return broadcasting(node.emit, body, *node.all_inputs())

    return convert


def _plain(body: Body) -> Converter:
    return lambda node: broadcasting(node.emit, body, *node.all_inputs())


def _op(kind: type[Operation]) -> Converter:
    return _plain(lambda emit, *scalars: emit.apply(kind, *scalars))


def _real(formula: Formula) -> Converter:
    """A function of floats. Narrow ones are computed in f32 and rounded once."""

    def widened(emit: Emitter, node: Node, *scalars: SSAValue) -> SSAValue:
        wide = promoted(node.element()) if is_float_type(node.element()) else f32
        result = formula(emit, node, *(emit.convert(x, wide) for x in scalars))
        return emit.convert(result, node.element())

    return _each(widened)


def _math(kind: type[Operation]) -> Converter:
    return _real(lambda emit, _, x: emit.apply(kind, x))


def _test(formula: Formula) -> Converter:
    def convert(node: Node) -> SSAValue:
        def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            return formula(emit, node, *scalars)

        return broadcasting(node.emit, body, *node.all_inputs(), element=i1)

    return convert


def compare(emit: Emitter, relation: str, a: SSAValue, b: Operand, is_signed: bool = True):
    """`relation` is eq, lt, le, gt or ge, none of which holds of a NaN."""
    if is_float_type(a.type):
        return emit.compare(f"o{relation}", a, b)
    return emit.compare(relation if relation == "eq" else "us"[is_signed] + relation, a, b)


def _comparison(relation: str) -> Converter:
    return _test(lambda emit, node, a, b: compare(emit, relation, a, b, node.is_signed))


def _is_infinite(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    x, found = emit.convert(x, promoted(x.type)), emit.constant(0, i1)
    for name, infinity in (("detect_positive", math.inf), ("detect_negative", -math.inf)):
        if node.attribute(name, 1):
            found = emit.bit_or(found, emit.compare("oeq", x, infinity))
    return found


def _negate(emit: Emitter, x: SSAValue) -> SSAValue:
    if is_float_type(x.type):
        return emit.apply(arith.NegfOp, x)
    return emit.sub(emit.constant(0, x.type), x)


def magnitude(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    if is_float_type(x.type):
        return emit.apply(math_ops.AbsFOp, x)
    return emit.max(x, _negate(emit, x)) if node.is_signed else x


def _sign(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    is_positive, is_negative = (compare(emit, r, x, 0, node.is_signed) for r in ("gt", "lt"))
    return emit.select(is_positive, 1, emit.select(is_negative, -1, x))


def _reciprocal(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.div(emit.constant(1, x.type), x)


def _sigmoid(emit: Emitter, _: Node, x: SSAValue) -> SSAValue:
    return _reciprocal(emit, emit.add(emit.apply(math_ops.ExpOp, _negate(emit, x)), 1))


def _softplus(emit: Emitter, _: Node, x: SSAValue) -> SSAValue:
    # This form cannot overflow.
    small = emit.apply(math_ops.ExpOp, _negate(emit, emit.apply(math_ops.AbsFOp, x)))
    return emit.add(emit.max(x, 0), emit.apply(math_ops.Log1pOp, small))


def _ramp(emit: Emitter, x: SSAValue, slope: float, offset: float) -> SSAValue:
    return emit.min(emit.max(emit.add(emit.mul(x, slope), offset), 0), 1)


def _hard_sigmoid(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    return _ramp(emit, x, node.attribute("alpha", 0.2), node.attribute("beta", 0.5))


def _leaky(emit: Emitter, node: Node, x: SSAValue, slope: Operand | None = None) -> SSAValue:
    slope = node.attribute("alpha", 0.01) if slope is None else slope
    return emit.select(compare(emit, "lt", x, 0, node.is_signed), emit.mul(x, slope), x)


def _gelu(emit: Emitter, node: Node, x: SSAValue) -> SSAValue:
    if node.attribute("approximate", "none") == "tanh":
        cubic = emit.add(x, emit.mul(_whole_power(emit, x, 3), 0.044715))
        step = emit.apply(math_ops.TanhOp, emit.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = emit.apply(math_ops.ErfOp, emit.mul(x, math.sqrt(0.5)))
    return emit.mul(emit.mul(x, 0.5), emit.add(step, 1))


def _whole_power(emit: Emitter, x: SSAValue, exponent: int) -> SSAValue:
    if exponent < 2:
        return x if exponent else emit.constant(1, x.type)
    root = _whole_power(emit, x, exponent // 2)
    square = emit.mul(root, root)
    return emit.mul(square, x) if exponent % 2 else square


def _power(node: Node) -> SSAValue:
    element, known = node.element(), node.constant(1)
    exponent = float(known.item()) if known is not None and known.size == 1 else math.nan
    is_signed = not is_unsigned(node.data_type(1))

    def body(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
        x = emit.convert(x, promoted(element))
        if exponent.is_integer() and 0 <= exponent <= _MAX_MULTIPLIED_POWER:
            return emit.convert(_whole_power(emit, x, int(exponent)), element)
        if is_float_type(element):
            power = emit.apply(math_ops.PowFOp, x, emit.convert(y, x.type, is_signed))
        elif is_float_type(y.type):
            power = emit.apply(math_ops.PowFOp, emit.convert(x, f64), emit.convert(y, f64))
        else:
            power = emit.apply(math_ops.IPowIOp, x, emit.convert(y, element, is_signed))
        return emit.convert(power, element)

    return broadcasting(node.emit, body, node.input(0), node.input(1))


def _dividing(formula: Formula) -> Converter:
    def convert(node: Node) -> Result | Sequence[Result]:
        if not is_float_type(node.element()):
            node.require(1, lambda emit, x: emit.compare("ne", x, 0), "it divides by zero")
        return _each(formula)(node)

    return convert


def _harmless_divisor(emit: Emitter, node: Node, b: SSAValue) -> SSAValue:
    """1 in place of 0 and -1, on which a processor may trap."""
    traps = emit.compare("ule", emit.add(b, 1), 1) if node.is_signed else emit.compare("eq", b, 0)
    return emit.select(traps, 1, b)


def _quotient(emit: Emitter, node: Node, a: SSAValue, b: SSAValue) -> SSAValue:
    if is_float_type(a.type):
        return emit.div(a, b)
    if not node.is_signed:
        return emit.div(a, _harmless_divisor(emit, node, b))
    quotient = emit.apply(arith.DivSIOp, a, _harmless_divisor(emit, node, b))
    return emit.select(emit.compare("eq", b, -1), _negate(emit, a), quotient)


def _remainder(emit: Emitter, node: Node, a: SSAValue, b: SSAValue) -> SSAValue:
    if is_float_type(a.type):
        rest = emit.apply(RemFOp, a, b)
    else:
        kind = arith.RemSIOp if node.is_signed else arith.RemUIOp
        rest = emit.apply(kind, a, _harmless_divisor(emit, node, b))
    if node.attribute("fmod", 0) or not node.is_signed:
        return rest
    # The result takes the sign of the divisor.
    is_opposite = emit.select(
        compare(emit, "lt", b, 0), compare(emit, "gt", rest, 0), compare(emit, "lt", rest, 0)
    )
    return emit.select(is_opposite, emit.add(rest, b), rest)


def _extremum(choose: Callable[[Emitter, SSAValue, SSAValue, bool], SSAValue]) -> Converter:
    return _each(
        lambda emit, node, *xs: reduce(lambda a, b: choose(emit, a, b, node.is_signed), xs)
    )


def _clip(node: Node) -> SSAValue:
    low, high = (
        node.scalar(number) if node.has(number) else node.attributes.get(name)
        for number, name in ((1, "min"), (2, "max"))
    )

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        x = x if low is None else emit.max(x, low, node.is_signed)
        return x if high is None else emit.min(x, high, node.is_signed)

    return broadcasting(node.emit, body, node.input(0))


def _where(node: Node) -> SSAValue:
    return broadcasting(node.emit, Emitter.select, *node.all_inputs(), element=node.element(1))


def _cast(node: Node, data_type: int) -> Result:
    if data_type == node.data_type(0):
        return node.tensor(0)
    target = element_type(data_type)
    if target == f8E8M0FNU:
        raise ValueError("a cast to FLOAT8E8M0 is not supported")
    is_tiny_float = is_float_type(target) and bit_width(target) <= 8
    saturates = is_tiny_float and (node.attribute("saturate", 1) or bit_width(target) < 8)

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        if target == i1:
            return emit.compare("une" if is_float_type(x.type) else "ne", x, 0)
        if saturates:
            largest = float(ml_dtypes.finfo(dtype_of(target)).max)
            x = emit.convert(x, f64 if x.type == f64 else f32, node.is_signed)
            x = emit.min(emit.max(x, -largest), largest)
        if is_float_type(target) or not is_float_type(x.type):
            return emit.convert(x, target, node.is_signed)
        if bit_width(target) < 8:
            x = emit.clamp(x, *value_range(target, not is_unsigned(data_type)))
        if bit_width(target) < 32:
            # Runtimes wrap what does not fit, where a direct conversion would be poison.
            return emit.convert(emit.convert(x, i32), target)
        return emit.convert(x, target, not is_unsigned(data_type))

    return Computed(node.emit.elementwise(node.input(0), target, body), data_type)


def _dropout(node: Node) -> list[Result]:
    if node.has(2) and node.known(2, "training_mode").any():
        raise ValueError("training mode is not supported")
    if node.output_count == 1:
        return [node.tensor(0)]
    return [node.tensor(0), node.emit.filled(node.emit.sizes(node.input(0)), 1, i1)]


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
    "Neg": _plain(_negate),
    "Abs": _each(magnitude),
    "Sign": _each(_sign),
    "Reciprocal": _plain(_reciprocal),
    "Min": _extremum(Emitter.min),
    "Max": _extremum(Emitter.max),
    "Sum": _real(lambda emit, _, *xs: reduce(emit.add, xs)),
    "Mean": _real(lambda emit, _, *xs: emit.div(reduce(emit.add, xs), len(xs))),
    "Equal": _comparison("eq"),
    "Less": _comparison("lt"),
    "LessOrEqual": _comparison("le"),
    "Greater": _comparison("gt"),
    "GreaterOrEqual": _comparison("ge"),
    "IsNaN": _test(lambda emit, _, x: emit.compare("uno", x, x)),
    "IsInf": _test(_is_infinite),
    **dict.fromkeys(("And", "BitwiseAnd"), _op(arith.AndIOp)),
    **dict.fromkeys(("Or", "BitwiseOr"), _op(arith.OrIOp)),
    **dict.fromkeys(("Xor", "BitwiseXor"), _op(arith.XOrIOp)),
    **dict.fromkeys(("Not", "BitwiseNot"), _plain(lambda e, x: e.apply(arith.XOrIOp, x, -1))),
    "Where": _where,
    "Cast": lambda node: _cast(node, node.attributes["to"]),
    "CastLike": lambda node: node.on(node.tensor(0)).evaluate(
        partial(_cast, data_type=node.data_type(1))
    ),
    "Relu": _plain(lambda emit, x: emit.max(x, 0)),
    "Clip": _clip,
    "LeakyRelu": _each(_leaky),
    "PRelu": _each(_leaky),
    "Sigmoid": _real(_sigmoid),
    "Softplus": _real(_softplus),
    "HardSigmoid": _real(_hard_sigmoid),
    "HardSwish": _real(lambda emit, _, x: emit.mul(x, _ramp(emit, x, 1 / 6, 0.5))),
    **dict.fromkeys(("Gelu", "com.microsoft.Gelu"), _real(_gelu)),
    "Dropout": _dropout,
}
