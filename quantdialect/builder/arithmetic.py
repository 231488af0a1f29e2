"""Scalar bodies that take integers and floats alike."""

from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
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
