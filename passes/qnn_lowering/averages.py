"""An exact sum, and then the runtime's way to divide it."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.reductions import Accumulator, reduce, with_unit_axes
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.windows import pool, spatial_axes
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn import AveragePoolOp, MeanOp
from quantdialect.dialect.qnn.types import SumStorage
from quantdialect.passes.qnn_lowering.operands import Lowering, arithmetic_of, each, target_of
from quantdialect.passes.qnn_lowering.products import largest_code, paddable
from quantdialect.semantics.codes import Codes, integer_type
from quantdialect.semantics.runtimes.own import Average


def lower_average_pool(lowering: Lowering, op: AveragePoolOp) -> SSAValue:
    emit, window, x = lowering.emit, op.window, lowering.codes(op.input)
    padded = paddable(emit, x)

    def add_up(accumulator: Accumulator) -> SSAValue:
        return pool(emit, padded.value, window, op.layout, accumulator, padded.zero_point.item())

    def formula(emit: FormulaEmitter, total: Codes) -> SSAValue:
        average = Average(total, op.counts, x, tuple(spatial_axes(op.layout)))
        return arithmetic_of(op).average_pool(emit, average, target_of(op))

    return each(emit, formula, summed(padded, math.prod(axis.size for axis in window), add_up))


def lower_mean(lowering: Lowering, op: MeanOp) -> SSAValue:
    emit, axes, x = lowering.emit, op.axes, lowering.codes(op.input)
    count = math.prod(shape_of(op.input.type)[axis] for axis in axes)
    total = summed(x, count, lambda accumulator: reduce(emit, x.value, axes, accumulator).value)
    if is_set(op.keep_axes):
        total = replace(total, value=with_unit_axes(emit, total.value, axes))
    else:
        scale, zero_point = total.scale.squeeze(axes), total.zero_point.squeeze(axes)
        total = replace(total, scale=scale, zero_point=zero_point)

    def formula(emit: FormulaEmitter, total: Codes) -> SSAValue:
        average = Average(total, np.array(count), x, axes)
        return arithmetic_of(op).mean(emit, average, target_of(op))

    return each(emit, formula, total)


def summed(x: Codes, length: int, add_up: Callable[[Accumulator], SSAValue]) -> Codes:
    """Sums of `length` codes each."""
    low, high = min(x.low, 0) * length, max(x.high, 0) * length
    type = integer_type(0, largest_code(x) * length, at_least=32)
    total = add_up(Accumulator.sum(type, x.storage.is_signed))
    return Codes(total, SumStorage.of(type.bitwidth), x.scale, x.zero_point * length, low, high)
