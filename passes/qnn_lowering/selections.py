"""Maxima, minima and gathers, which work on codes as on any integers."""

from xdsl.ir import SSAValue

from quantdialect.analysis.constants import read_codes
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import take
from quantdialect.builder.reductions import Accumulator, reduce, with_unit_axes
from quantdialect.builder.shapes import element_of, is_tensor, shape_of
from quantdialect.builder.windows import pool
from quantdialect.dialect.base import is_set
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import MaximumOp, MaxPoolOp, MinimumOp, ReduceMaxOp, TakeOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.passes.qnn_lowering.operands import Lowering
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.elements import compact


def lower_max_pool(lowering: Lowering, op: MaxPoolOp) -> SSAValue:
    emit = lowering.emit
    return pool(emit, codes_of(emit, op.input), op.window, op.layout, _greatest(op.input))


def lower_reduce_max(lowering: Lowering, op: ReduceMaxOp) -> SSAValue:
    emit = lowering.emit
    codes = reduce(emit, codes_of(emit, op.input), op.axes, _greatest(op.input)).value
    return with_unit_axes(emit, codes, op.axes) if is_set(op.keep_axes) else codes


def _greatest(value: SSAValue) -> Accumulator:
    is_signed = grids_of(value.type).storage.is_signed
    return Accumulator.maximum(element_of(storage_of(value.type)), is_signed)


def lower_extremum(lowering: Lowering, op: MaximumOp | MinimumOp) -> SSAValue:
    emit, is_signed = lowering.emit, grids_of(op.result.type).storage.is_signed
    pick = Emitter.max if isinstance(op, MaximumOp) else Emitter.min
    # A ReLU's bound is a number in the loop, and no tensor.
    is_whole = shape_of(op.lhs.type) == shape_of(op.result.type)
    constant = read_codes(op.rhs) if is_whole else None
    bound = None if constant is None or compact(constant).size != 1 else compact(constant)

    def body(emit: Emitter, *codes: SSAValue) -> SSAValue:
        return pick(emit, codes[0], codes[1] if bound is None else bound.item(), is_signed)

    codes = [codes_of(emit, value) for value in (op.operands if bound is None else [op.lhs])]
    return broadcasting(emit, body, *codes) if is_tensor(op.result.type) else body(emit, *codes)


def lower_take(lowering: Lowering, op: TakeOp) -> SSAValue:
    return take(lowering.emit, codes_of(lowering.emit, op.input), op.indices)
