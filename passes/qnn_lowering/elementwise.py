"""The ops that are one formula in one loop."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from quantdialect.analysis.walk import stored
from quantdialect.builder.broadcasting import broadcast_sizes
from quantdialect.builder.emitter import Size
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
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
    if isinstance(op, AddOp):
        return _lower_add(lowering, op)
    return each(lowering.emit, formula, lowering.codes(a), lowering.codes(b))


def _lower_add(lowering: Lowering, op: AddOp) -> SSAValue:
    """The order of the addends may change at run time, as the innermost dynamic sizes become 1."""
    arithmetic, result = arithmetic_of(op), shape_of(op.result.type)
    dynamic = [-back for back in range(1, len(result) + 1) if result[-back] == DYNAMIC]

    def with_ones(addend: SSAValue, axes: Sequence[int]) -> list[int]:
        shape = shape_of(addend.type)
        return [1 if axis in axes else shape[axis] for axis in range(-len(shape), 0)]

    exchanges = [
        arithmetic.exchanges_addends(*(with_ones(x, dynamic[:count]) for x in op.operands))
        for count in range(len(dynamic) + 1)
    ]
    a, b = map(lowering.codes, op.operands[::-1] if exchanges[0] else op.operands)
    sizes: Sequence[Size] = ()
    if len({*exchanges}) > 1:
        sizes, _ = broadcast_sizes(lowering.emit.sizes(a.value), lowering.emit.sizes(b.value))

    def formula(emit: FormulaEmitter, a: Codes, b: Codes) -> SSAValue:
        usual = arithmetic.add(emit, a, b, target_of(op))
        if not sizes:
            return usual
        other = arithmetic.add(emit, b, a, target_of(op))
        *earlier, total = (usual if case == exchanges[0] else other for case in exchanges)
        for axis, unless_one in zip(reversed(dynamic), reversed(earlier), strict=True):
            is_one = emit.compare("eq", emit.index(sizes[axis]), 1)
            total = emit.select(is_one, total, unless_one)
        return total

    return each(lowering.emit, formula, a, b)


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
