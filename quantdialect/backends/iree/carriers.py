"""
Rewrites a module so that every element is a machine integer, f16, f32 or f64.

Odd integer widths travel sign-extended, which is how NumPy holds them, where IREE would pack them.
Narrow floats travel as their bits, and each op on them runs in f32 and is rounded again.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, ModuleOp, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.backends.iree import narrow_floats
from quantdialect.builder.editing import retype, retype_signature
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor, with_element
from quantdialect.builder.values import attribute_value, defined_values
from quantdialect.support.diagnostics import op_error
from quantdialect.support.elements import bit_width, container_bits, dtype_of, is_integer

_CONVERSIONS = (
    "extf",
    "truncf",
    "sitofp",
    "uitofp",
    "fptosi",
    "fptoui",
    "extsi",
    "extui",
    "trunci",
)
_UNSIGNED = ("uitofp", "fptoui", "extui", "divui", "ceildivui", "remui", "maxui", "minui", "shrui")


@cache
def carrier_of(element: Attribute) -> Attribute:
    if is_integer(element) and element.bitwidth > 1:
        return IntegerType(container_bits(element.bitwidth))
    return narrow_floats.CARRIERS.get(element, element)


def needs_carrier(op: Operation) -> bool:
    elements = [element_of(value.type) for value in (*op.operands, *op.results)]
    # IREE's own conversion from f64 to f16 goes through f32, and so rounds twice.
    is_f64_to_f16 = isinstance(op, arith.TruncFOp) and elements == [f64, f16]
    return is_f64_to_f16 or any(carrier_of(element) != element for element in elements)


def is_arithmetic(op: Operation) -> bool:
    return op.name.startswith(("arith.", "math.")) and not isinstance(op, arith.ConstantOp)


def use_carriers(module: ModuleOp) -> None:
    """Holds narrow types in their carriers. Their arithmetic must be scalar, in no named op."""
    ops = list(module.walk())
    affected = [(op, op.operand_types, op.result_types) for op in ops if needs_carrier(op)]
    for op in ops:
        for value in list(defined_values(op)):
            if carrier_of(element_of(value.type)) != element_of(value.type):
                retype(value, _carried(value.type))
        retype_signature(op, _carried)
    for op, operand_types, result_types in affected:
        emit = Emitter.before(op)
        if isinstance(op, arith.ConstantOp):
            result = _constant(emit, op)
        elif is_arithmetic(op) and not isinstance(op, arith.SelectOp):
            result = _arithmetic(emit, op, operand_types, result_types[0])
        else:
            continue
        op.results[0].replace_all_uses_with(result)
        op.detach()
        op.erase()


def _carried(type: Attribute) -> Attribute:
    return with_element(type, carrier_of(element_of(type)))


def _constant(emit: Emitter, op: arith.ConstantOp) -> SSAValue:
    if (values := attribute_value(op.value)) is None:
        raise op_error(op, "has no data")
    carrier = element_of(op.result.type)
    bits = values.view(dtype_of(carrier))
    if is_tensor(op.result.type):
        return emit.tensor_constant(bits, carrier)
    return emit.constant(np.asarray(bits).item(), carrier)


def _arithmetic(
    emit: Emitter, op: Operation, sources: Sequence[Attribute], result: Attribute
) -> SSAValue:
    name, source = op.name.partition(".")[2], sources[0]
    if name == "bitcast":
        bits = _read(emit, op.operands[0], IntegerType(bit_width(source)), is_signed=False)
        return bits if is_float_type(result) else _write(emit, bits, result)
    if (source, result) == (f64, f16):
        return emit.convert(narrow_floats.narrow_to_odd(emit, op.operands[0]), f16)
    is_signed = name not in _UNSIGNED
    operands = [_read(emit, *pair, is_signed) for pair in zip(op.operands, sources, strict=True)]
    is_narrow = result in narrow_floats.CARRIERS
    working = f32 if is_narrow else carrier_of(result)
    if name in _CONVERSIONS:
        # What f32 cannot hold goes through f64, so that only the last step rounds.
        if is_narrow and (source == f64 or (not is_float_type(source) and bit_width(source) > 24)):
            working = f64
        value = emit.convert(operands[0], working, is_signed)
    else:
        copy = op.create(operands=operands, result_types=[working], properties=op.properties)
        value = emit.value(copy)
    if result == bf16 and name.endswith("itofp") and bit_width(source) <= 8:
        return narrow_floats.encode_exact_bf16(emit, value)
    if is_narrow:
        return narrow_floats.encode(emit, value, result, any_nan=name == "truncf")
    return _write(emit, value, result)


def _read(emit: Emitter, carrier: SSAValue, type: Attribute, is_signed: bool) -> SSAValue:
    if type in narrow_floats.CARRIERS:
        return narrow_floats.decode(emit, carrier, type)
    if is_signed or carrier_of(type) == type:
        return carrier
    return emit.bit_and(carrier, (1 << bit_width(type)) - 1)


def _write(emit: Emitter, value: SSAValue, type: Attribute) -> SSAValue:
    if spare := bit_width(value.type) - bit_width(type):
        return emit.shift_right(emit.shift_left(value, spare), spare)
    return value
