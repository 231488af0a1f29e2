"""The ops that are one formula in one loop."""

from dataclasses import replace

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.analysis.walk import stored
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect.base import is_set
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import (
    AddOp,
    DivOp,
    LookupOp,
    MulOp,
    RequantizeOp,
    SquaredDifferenceOp,
    SubOp,
    WeightedSumOp,
)
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.passes.qnn_lowering.operands import (
    Lowering,
    arithmetic_of,
    each,
    own_arithmetic_of,
    target_of,
)
from quantdialect.semantics.codes import Codes
from quantdialect.support.arrays import Array


def lower_requantize(lowering: Lowering, op: RequantizeOp) -> SSAValue:
    def formula(emit: FormulaEmitter, x: Codes) -> SSAValue:
        return arithmetic_of(op).requantize(emit, x, target_of(op), op.kernel)

    x = replace(lowering.codes(op.input), shape=shape_of(op.input.type))
    if isinstance(sums := stored(op.input).owner, ProductOp):
        x = replace(x, product=sums)
    return each(lowering.emit, formula, x)


def lower_binary(
    lowering: Lowering, op: AddOp | SubOp | MulOp | DivOp | SquaredDifferenceOp
) -> SSAValue:
    arithmetic = arithmetic_of(op)
    method = {
        AddOp: arithmetic.add,
        SubOp: arithmetic.sub,
        MulOp: arithmetic.mul,
        DivOp: arithmetic.div,
        SquaredDifferenceOp: arithmetic.squared_difference,
    }[type(op)]
    if isinstance(op, DivOp) and is_set(op.guarded):
        method = arithmetic.guarded_div

    def formula(emit: FormulaEmitter, a: Codes, b: Codes) -> SSAValue:
        return method(emit, a, b, target_of(op))

    def of_one(emit: FormulaEmitter, x: Codes) -> SSAValue:
        return formula(emit, x, x)

    a, b = op.operands
    if a is b:
        # A runtime may have another kernel for a square, so the formula gets one operand twice.
        return each(lowering.emit, of_one, lowering.codes(a))
    if isinstance(op, AddOp) and arithmetic.exchanges_addends(shape_of(a.type), shape_of(b.type)):
        a, b = b, a
    return each(lowering.emit, formula, lowering.codes(a), lowering.codes(b))


def lower_weighted_sum(lowering: Lowering, op: WeightedSumOp) -> SSAValue:
    weights, offset = op.weights, op.offset

    def formula(emit: FormulaEmitter, *inputs: Codes) -> SSAValue:
        pairs = zip(inputs, weights, strict=True)
        terms = [replace(input, scale=input.scale * weight) for input, weight in pairs]
        return own_arithmetic_of(op).weighted_sum(emit, terms, target_of(op), offset)

    shapes = [table.shape for table in (*weights, offset)]
    return each(lowering.emit, formula, *map(lowering.codes, op.inputs), shapes=shapes)


def lower_lookup(lowering: Lowering, op: LookupOp) -> SSAValue:
    return look_up(lowering, op.input, op.table, op.result)


def look_up(lowering: Lowering, input: SSAValue, table: Array, result: SSAValue) -> SSAValue:
    """Emits the loop that reads `table`, which has a result for each code from the lowest on."""

    def formula(emit: FormulaEmitter, x: Codes) -> SSAValue:
        lowest, _ = x.storage.full_range
        index = emit.sub(x.raw(emit, i32), lowest) if lowest else x.raw(emit, i32)
        return emit.look_up(table, element_of(storage_of(result.type)), index)

    return each(lowering.emit, formula, lowering.codes(input))
