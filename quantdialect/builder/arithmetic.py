"""Scalar bodies that take integers and floats alike."""

from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.missing_ops import RemFOp
from quantdialect.builder.scalars import Operand, is_float_type


def compare(
    emit: Emitter, relation: str, a: SSAValue, b: Operand, is_signed: bool = True
) -> SSAValue:
    """Compares by eq, ne, lt, le, gt or ge. Only ne holds of a NaN."""
    if is_float_type(a.type):
        return emit.compare("une" if relation == "ne" else f"o{relation}", a, b)
    return emit.compare(relation if relation in ("eq", "ne") else "us"[is_signed] + relation, a, b)


def negate(emit: Emitter, x: SSAValue) -> SSAValue:
    if is_float_type(x.type):
        return emit.apply(arith.NegfOp, x)
    return emit.sub(emit.constant(0, x.type), x)


def magnitude(emit: Emitter, x: SSAValue, is_signed: bool = True) -> SSAValue:
    if is_float_type(x.type):
        return emit.apply(math_ops.AbsFOp, x)
    return emit.max(x, negate(emit, x)) if is_signed else x


def squared_difference(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    difference = emit.sub(a, b)
    return emit.mul(difference, difference)


def harmless_divisor(emit: Emitter, b: SSAValue, is_signed: bool = True) -> SSAValue:
    """1 in place of the integers 0 and -1, on which a processor may trap."""
    traps = emit.compare("ule", emit.add(b, 1), 1) if is_signed else emit.compare("eq", b, 0)
    return emit.select(traps, 1, b)


def remainder(emit: Emitter, a: SSAValue, b: SSAValue, is_signed: bool = True) -> SSAValue:
    """The remainder that has the sign of the dividend."""
    if is_float_type(a.type):
        return emit.apply(RemFOp, a, b)
    kind = arith.RemSIOp if is_signed else arith.RemUIOp
    return emit.apply(kind, a, harmless_divisor(emit, b, is_signed))


def floor_remainder(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    """The remainder that has the sign of the divisor."""
    rest = remainder(emit, a, b)
    is_opposite = emit.select(
        compare(emit, "lt", b, 0), compare(emit, "gt", rest, 0), compare(emit, "lt", rest, 0)
    )
    return emit.select(is_opposite, emit.add(rest, b), rest)
