"""Division, squares, signs, roundings and trigonometry."""

from functools import partial

from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.arithmetic import floor_remainder, negate, squared_difference
from quantdialect.builder.broadcasting import broadcasting, mapped
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import QuantizeCastOp
from quantdialect.dialect.base import flag
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import DivOp, SquaredDifferenceOp, SubOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.tflite.elementwise import binary
from quantdialect.frontends.tflite.late_operands import require_each
from quantdialect.frontends.tflite.node import (
    Converter,
    Node,
    bare,
    is_quantized,
    is_real,
    one_grid,
    retyped,
)
from quantdialect.params import Rounding


def _quotient(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    return emit.apply(arith.DivfOp if is_float_type(a.type) else arith.DivSIOp, a, b)


def _floor_quotient(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
    if is_float_type(a.type):
        # The kernels divide in f64, so a quotient just below a whole number stays below it.
        exact = emit.div(emit.convert(a, f64), emit.convert(b, f64))
        return emit.convert(emit.apply(math_ops.FloorOp, exact), a.type)
    whole = emit.apply(arith.FloorDivSIOp, emit.convert(a, i32), emit.convert(b, i32))
    return emit.convert(whole, a.type)


def _div(node: Node) -> SSAValue:
    result = binary(DivOp, _quotient, node)
    if isinstance(op := defining_op(result), DivOp):
        op.guarded = flag(not node.scope.is_named)
    return result


def _floored(body: Body, node: Node) -> SSAValue:
    """The kernel divides codes, whatever their scales."""
    emit, inputs = node.emit, node.broadcast_inputs()
    has_scales = all(map(is_quantized, inputs)) and isinstance(node.type, UniformType)
    if has_scales and node.mends("of codes"):
        reals = broadcasting(emit, body, *map(node.reals, inputs))
        return node.checked(QuantizeCastOp(reals, node.type, rounding=Rounding.NEAREST_AWAY))
    a, b = (bare(emit, value) for value in inputs)
    if body is floor_remainder and not is_real(b):
        require_each(node, b, lambda emit, x: emit.compare("ne", x, 0), "it divides by zero")
    return broadcasting(emit, body, a, b)


def _negated(node: Node) -> SSAValue:
    """The kernel negates codes, whatever their scale and zero point, and wraps."""
    x = node.input(0)
    if not (is_quantized(x) and isinstance(node.type, UniformType) and node.mends("of codes")):
        return _on_codes(negate, node)
    grid = one_grid(element_of(x.type))
    zero = retyped(node.emit, node.emit.filled([], grid.zero_point, storage_of(grid)), grid)
    return node.checked(SubOp(zero, x, node.type, runtime=node.runtime))


def _squared_difference(node: Node) -> SSAValue:
    if node.output.type == "INT8":
        largest = max(one_grid(element_of(node.input(n).type)).scale for n in (0, 1))
        if (2 * largest) ** 2 >= 2**14 * one_grid(node.type).scale:
            node.not_in_litert("result scale this fine in")
    return binary(SquaredDifferenceOp, squared_difference, node)


def _on_codes(body: Body, node: Node) -> SSAValue:
    """The kernel takes codes as they are, whatever their scale and zero point."""
    return mapped(node.emit, node.codes(0), body)


def _square(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.mul(x, x)


def _applied(kind: type[Operation], emit: Emitter, x: SSAValue) -> SSAValue:
    """An f16 is computed in f32, and rounded once."""
    return emit.convert(emit.apply(kind, emit.convert(x, f32)), x.type)


_OF_FLOATS: dict[str, type[Operation]] = {
    "FLOOR": math_ops.FloorOp,
    "CEIL": math_ops.CeilOp,
    "ROUND": math_ops.RoundEvenOp,
    "SIN": math_ops.SinOp,
    "COS": math_ops.CosOp,
}
UNARY: dict[str, Converter] = {
    "NEG": _negated,
    "SQUARE": partial(_on_codes, _square),
    **{name: partial(_on_codes, partial(_applied, kind)) for name, kind in _OF_FLOATS.items()},
}
CONVERTERS: dict[str, Converter] = {
    "DIV": _div,
    "FLOOR_DIV": partial(_floored, _floor_quotient),
    "FLOOR_MOD": partial(_floored, floor_remainder),
    "SQUARED_DIFFERENCE": _squared_difference,
    **UNARY,
}
