"""Each `arith` and `math` op as an expression."""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Operation

from quantdialect.backends.c import floats, integers
from quantdialect.backends.c.expressions import Expr, limits
from quantdialect.backends.c.integer_ops import integer_op
from quantdialect.backends.c.integers import Bounds
from quantdialect.builder.shapes import element_of
from quantdialect.support.arrays import DType
from quantdialect.support.diagnostics import op_error, op_name
from quantdialect.support.elements import bit_width, dtype_of

_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def held_as(element: Attribute) -> tuple[DType, Bounds]:
    """The C type that stores an element, and the values that it takes there."""
    dtype = dtype_of(element)
    if floats.is_native(dtype):
        return dtype, limits(dtype)
    bits = dtype.itemsize * 8 if isinstance(element, AnyFloat) else bit_width(element)
    return integers.container(bits), integers.bounds_of(bits)


def is_scalar_op(op: Operation) -> bool:
    return op_name(op).startswith(("arith.", "math.")) and len(op.results) == 1


def scalar_op(op: Operation, operands: Sequence[Expr]) -> Expr:
    result = _expression(op, operands) if is_scalar_op(op) and operands else None
    if result is None:
        raise op_error(op, "cannot be compiled to C")
    return result


def _expression(op: Operation, operands: Sequence[Expr]) -> Expr | None:
    name, x = op_name(op), operands[0]
    source, target = element_of(op.operands[0].type), element_of(op.results[0].type)
    before, after, bits = dtype_of(source), dtype_of(target), bit_width(source)
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        read = integers.unsigned if predicate.startswith("u") else integers.signed
        return integers.compare(_SYMBOLS[predicate[-2:]], read(x, bits), read(operands[1], bits))
    if isinstance(op, arith.CmpfOp):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        return floats.compare(predicate, operands, before)
    match name:
        case "arith.select":
            return integers.select(*operands)
        case "arith.extf" | "arith.truncf":
            return floats.encoded(floats.decoded(x, before), after)
        case "arith.sitofp":
            return floats.encoded(integers.signed(x, bits), after)
        case "arith.uitofp":
            return floats.encoded(integers.unsigned(x, bits), after)
        case "arith.fptosi" | "arith.fptoui":
            is_signed = name == "arith.fptosi"
            return floats.to_integer(floats.decoded(x, before), bit_width(target), is_signed)
        case "arith.bitcast" if floats.is_native(before) != floats.is_native(after):
            return floats.reinterpreted(x, after)
        case "arith.bitcast" if floats.is_native(after):
            return x
        case "arith.bitcast":
            read = (
                integers.unsigned if isinstance(target, AnyFloat) and bits < 8 else integers.wrapped
            )
            return read(x, bits)
        case _ if isinstance(source, AnyFloat):
            return floats.float_op(name, operands, before)
        case _:
            return integer_op(name, operands, bits, bit_width(target))
