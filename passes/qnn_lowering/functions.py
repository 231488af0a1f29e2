"""Activations, softmax, normalization and resizing."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from xdsl.dialects.builtin import IndexType, i32, i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.constants import run
from quantdialect.builder.emitter import Emitter, Indexed, whole
from quantdialect.builder.formulas import FormulaEmitter, apply_formula
from quantdialect.builder.movement import take
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect.qnn import (
    ActivationOp,
    L2NormalizeOp,
    LogSoftmaxOp,
    PreluOp,
    ResizeOp,
    SoftmaxOp,
)
from quantdialect.passes.qnn_lowering.elementwise import look_up
from quantdialect.passes.qnn_lowering.operands import (
    Lowering,
    arithmetic_of,
    check_gives_codes,
    each,
    target_of,
)
from quantdialect.semantics.codes import Codes
from quantdialect.support.arrays import Array
from quantdialect.support.elements import wrap

_TABLE_BITS = 8
"""A function of a code with at most this many bits is computed at compile time."""


def lower_activation(lowering: Lowering, op: ActivationOp) -> SSAValue:
    x = lowering.codes(op.input)

    def formula(emit: FormulaEmitter, x: Codes) -> SSAValue:
        return arithmetic_of(op).activation(emit, x, op.activation, target_of(op))

    if x.storage.bits > _TABLE_BITS:
        return each(lowering.emit, formula, x)
    lowest, highest = x.storage.full_range
    zero_point = x.zero_point.item()
    any_code = replace(x, low=lowest - zero_point, high=highest - zero_point, constant=None)
    table, element = _tabulate(
        lambda emit, code: formula(emit, replace(any_code, value=code)),
        np.arange(lowest, highest + 1),
        element_of(x.value.type),
    )
    check_gives_codes(op, element)
    return look_up(lowering, op.input, table, op.result)


def lower_prelu(lowering: Lowering, op: PreluOp) -> SSAValue:
    def formula(emit: FormulaEmitter, x: Codes, alpha: Codes) -> SSAValue:
        return arithmetic_of(op).prelu(emit, x, alpha, target_of(op))

    return each(lowering.emit, formula, lowering.codes(op.lhs), lowering.codes(op.rhs))


def lower_softmax(lowering: Lowering, op: SoftmaxOp | LogSoftmaxOp) -> SSAValue:
    emit, x, axes = lowering.emit, lowering.codes(op.input), [op.axis]
    sizes, is_signed = emit.sizes(x.value), x.storage.is_signed
    arithmetic, length, to = arithmetic_of(op), shape_of(op.input.type)[op.axis], target_of(op)
    if isinstance(op, SoftmaxOp):
        steps = arithmetic.softmax(x, op.beta, length, to)
    else:
        steps = arithmetic.log_softmax(x, length, to)

    size = sizes[op.axis]
    table = None if isinstance(size, int) else steps.powers_at_run_time(emit, size)

    def distance_of(emit: FormulaEmitter, code: SSAValue, largest: SSAValue) -> SSAValue:
        return emit.sub(*(emit.convert(value, i32, is_signed) for value in (largest, code)))

    def log_share(emit: FormulaEmitter, code: SSAValue, top: SSAValue, *row: SSAValue) -> SSAValue:
        largest = emit.convert(top, i32, is_signed)
        return steps.log_share(emit, distance_of(emit, code, top), largest, *row)

    def power(emit: FormulaEmitter, code: SSAValue, largest: SSAValue) -> SSAValue:
        distance = distance_of(emit, code, largest)
        if table is not None:
            return emit.scalar(table, emit.convert(distance, IndexType()))
        if x.storage.bits > _TABLE_BITS:
            return steps.power(emit, distance)
        return emit.look_up(*_tabulate(steps.power, np.arange(1 << x.storage.bits), i32), distance)

    largest = reduce(emit, x.value, axes, Accumulator.maximum(element_of(x.value.type), is_signed))
    powers = apply_formula(emit, sizes, power, whole(x.value), largest)
    total = reduce(emit, powers, axes, Accumulator(element_of(powers.type), 0, steps.add_to_total))
    reciprocal = apply_formula(emit, emit.sizes(total.value), steps.reciprocal, whole(total.value))
    per_row = total, Indexed(reciprocal, total.indices)
    if isinstance(op, LogSoftmaxOp):
        return apply_formula(emit, sizes, log_share, whole(x.value), largest, *per_row)
    return apply_formula(emit, sizes, steps.share, whole(powers), *per_row)


def lower_l2_normalize(lowering: Lowering, op: L2NormalizeOp) -> SSAValue:
    emit, x = lowering.emit, lowering.codes(op.input)
    steps = arithmetic_of(op).l2_normalize(x, target_of(op))

    def add_square(emit: Emitter, code: SSAValue, total: SSAValue) -> SSAValue:
        centered = emit.sub(emit.convert(code, i64, x.storage.is_signed), x.zero_point.item())
        return emit.add(total, emit.mul(centered, centered))

    def normalized(emit: FormulaEmitter, code: SSAValue, *row: SSAValue) -> SSAValue:
        return steps.normalized(emit, replace(x, value=code), *row)

    total = reduce(emit, x.value, [op.axis], Accumulator(i64, 0, add_square))
    root = apply_formula(emit, emit.sizes(total.value), steps.inverse_root, whole(total.value))
    per_row = total, Indexed(root, total.indices)
    return apply_formula(emit, emit.sizes(x.value), normalized, whole(x.value), *per_row)


def lower_resize(lowering: Lowering, op: ResizeOp) -> SSAValue:
    x, arithmetic = lowering.codes(op.input), arithmetic_of(op)
    taps = {axis: arithmetic.resize_taps(x, resizing) for axis, resizing in op.resizings.items()}
    corners = [
        replace(x, value=take(lowering.emit, x.value, dict(zip(taps, corner, strict=True))))
        for corner in product(*((along.below, along.above) for along in taps.values()))
    ]
    rank = len(shape_of(op.input.type))
    weights = [along.weight.reshape(-1, *[1] * (rank - 1 - axis)) for axis, along in taps.items()]

    def formula(emit: FormulaEmitter, *corners: Codes) -> SSAValue:
        return arithmetic.resize(emit, corners, weights, target_of(op))

    return each(lowering.emit, formula, *corners)


def _tabulate(
    formula: Callable[[FormulaEmitter, SSAValue], SSAValue], inputs: Array, element: Attribute
) -> tuple[Array, Attribute]:
    """Runs a formula on each of some integers. Gives the results, and their type."""
    results: list[SSAValue] = []

    def build(emit: Emitter, codes: SSAValue) -> SSAValue:
        results.append(apply_formula(emit, inputs.shape, formula, whole(codes)))
        return results[0]

    return run(build, (wrap(inputs, element), element)), element_of(results[0].type)
