"""An exact sum, and then the runtime's way to divide it."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from quantdialect.builder.editing import erase_unused
from quantdialect.builder.emitter import Size
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.reductions import Accumulator, reduce, with_unit_axes
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.builder.windows import Window, WindowAxis, pool, spatial_axes
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn import AveragePoolOp, MeanOp, SumOp
from quantdialect.dialect.qnn.types import SumStorage
from quantdialect.passes.qnn_lowering.operands import Lowering, arithmetic_of, each, target_of
from quantdialect.passes.qnn_lowering.products import largest_code, paddable
from quantdialect.semantics.codes import Codes, integer_type
from quantdialect.semantics.runtimes.arithmetic import Average


def lower_average_pool(lowering: Lowering, op: AveragePoolOp) -> SSAValue:
    emit, window, x = lowering.emit, op.window, lowering.codes(op.input)
    padded, axes = paddable(emit, x), tuple(spatial_axes(op.layout))
    terms, shape = partial(_window_terms, padded, axes, window), shape_of(op.input.type)
    along = dict(zip(axes, window, strict=True))
    dynamic = [axis for axis in axes if shape[axis] == DYNAMIC]
    may_be_whole = all(
        moves.before == moves.after == 0 and shape[axis] in (moves.size, DYNAMIC)
        for axis, moves in along.items()
    )
    # Forming leaves the padding of a dynamic image in it, and says so by counting it.
    may_be_whole &= not (dynamic and is_set(op.counts_padding))

    def is_whole(body: FormulaEmitter) -> SSAValue:
        lengths = {axis: emit.index(emit.size(x.value, axis)) for axis in dynamic}
        fits = (body.compare("eq", length, along[axis].size) for axis, length in lengths.items())
        return functools.reduce(partial(body.apply, arith.AndIOp), fits)

    def add_up(accumulator: Accumulator) -> SSAValue:
        return pool(emit, padded.value, window, op.layout, accumulator, padded.zero_point.item())

    def formula(emit: FormulaEmitter, total: Codes) -> SSAValue:
        average = Average(total, op.counts, x, axes, terms)
        if may_be_whole and dynamic:
            average = replace(average, is_whole=is_whole)
        elif may_be_whole:
            average = replace(average, terms=None)
        return arithmetic_of(op).average_pool(emit, average, target_of(op))

    total = summed(padded, math.prod(axis.size for axis in window), add_up)
    result = each(emit, formula, total)
    # A runtime that reads the terms itself has no use for their exact sum.
    erase_unused([total.value])
    return result


def _window_terms(
    x: Codes, axes: Sequence[int], window: Window, emit: FormulaEmitter
) -> Iterator[Codes]:
    place = [emit.loop_index(axis) for axis in range(len(shape_of(x.value.type)))]
    taps = [
        list(_taps(emit, place[axis], moves, emit.size(x.value, axis)))
        for axis, moves in zip(axes, window, strict=True)
    ]
    for chosen in product(*taps):
        moved = {axis: index for axis, (index, _) in zip(axes, chosen, strict=True)}
        code = emit.scalar(x.value, *(moved.get(axis, own) for axis, own in enumerate(place)))
        for is_padding in filter(None, (is_padding for _, is_padding in chosen)):
            code = emit.select(is_padding, x.zero_point.item(), code)
        yield replace(x, value=code)


def _taps(
    emit: FormulaEmitter, position: SSAValue, moves: WindowAxis, length: Size
) -> Iterator[tuple[SSAValue, SSAValue | None]]:
    """Emits each index that the window reads along one axis, and whether it stands for padding."""
    start = emit.mul(position, moves.stride)
    for tap in range(moves.size):
        index = emit.add(start, tap * moves.dilation - moves.before)
        is_padding = emit.compare("uge", index, length) if moves.before or moves.after else None
        yield emit.select(is_padding, 0, index) if is_padding else index, is_padding


def lower_total(lowering: Lowering, op: MeanOp | SumOp) -> SSAValue:
    emit, axes, x = lowering.emit, op.axes, lowering.codes(op.input)
    count = math.prod(shape_of(op.input.type)[axis] for axis in axes)
    total = summed(x, count, lambda accumulator: reduce(emit, x.value, axes, accumulator).value)
    if is_set(op.keep_axes):
        total = replace(total, value=with_unit_axes(emit, total.value, axes))
    else:
        scale, zero_point = total.scale.squeeze(axes), total.zero_point.squeeze(axes)
        total = replace(total, scale=scale, zero_point=zero_point)

    def formula(emit: FormulaEmitter, total: Codes) -> SSAValue:
        method = arithmetic_of(op).mean if isinstance(op, MeanOp) else arithmetic_of(op).sum
        return method(emit, Average(total, np.array(count), x, axes), target_of(op))

    return each(emit, formula, total)


def summed(x: Codes, length: int, add_up: Callable[[Accumulator], SSAValue]) -> Codes:
    """Emits sums of `length` codes each."""
    low, high = min(x.low, 0) * length, max(x.high, 0) * length
    type = integer_type(0, largest_code(x) * length, at_least=32)
    total = add_up(Accumulator.sum(type, x.storage.is_signed))
    return Codes(total, SumStorage.of(type.bitwidth), x.scale, x.zero_point * length, low, high)
