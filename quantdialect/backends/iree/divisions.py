"""Integer divisions that fail with a message, where a processor would trap or make up a value."""

from functools import reduce

import numpy as np
from xdsl.dialects import arith, cf, scf
from xdsl.dialects.builtin import AffineMapAttr, i1, i8
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.constants import NotConstant, splat_of, value_of
from quantdialect.analysis.dataflow import operand_behind
from quantdialect.backends.iree.engine import marked_failure
from quantdialect.builder import reductions
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import DIVIDED_BY_ZERO, is_division
from quantdialect.builder.shapes import is_tensor, shape_of
from quantdialect.builder.values import constant_value
from quantdialect.support.diagnostics import op_error
from quantdialect.support.elements import as_signed, dtype_of


def may_trap(op: Operation) -> bool:
    """Whether the op may divide integers by 0, or the lowest one by -1."""
    if not is_division(op):
        return False
    traps = (0, -1) if op.name.endswith("si") else (0,)
    return not all(_is_never(op.operands[1], number) for number in traps)


def _is_never(value: SSAValue, number: int) -> bool:
    operand, loop = operand_behind(value), value.owner.parent_op()
    is_running = isinstance(loop, linalg.GenericOp) and operand in loop.outputs
    if not is_running and (values := constant_value(operand or value)) is not None:
        return not (as_signed(values) == number).any()
    match op := value.owner:
        case arith.MaxSIOp() if (least := splat_of(op.rhs)) is not None:
            return int(as_signed(least)) > number
        case arith.MaxUIOp() if number == 0:
            return _is_never(op.rhs, 0)
        case arith.ExtSIOp():
            return _is_never(op.input, number)
        case arith.SelectOp() if not is_tensor(value.type) and _is_never(op.lhs, number):
            given = {op.rhs: np.array(number).astype(dtype_of(value.type))}
            try:
                return bool(value_of(op.cond, given))
            except NotConstant:
                return False
        case _:
            return False


def guard_division(op: Operation) -> None:
    """Guards a scalar division that is in no loop's body."""
    emit = Emitter.before(op)
    _fail_if(emit, _made_harmless(op), op)


def guard_loop(op: linalg.GenericOp) -> None:
    """Gives the loop one more result, which marks where it divides by zero, and checks that."""
    body, emit = op.body.block, Emitter.before(op)
    first, found = next(filter(may_trap, op.walk())), _zero_in(body)
    *_, end = body.ops
    inner, so_far = Emitter.before(end), body.insert_arg(i8, len(body.args))
    end.operands = [*end.operands, inner.bit_or(so_far, inner.convert(found, i8, is_signed=False))]
    clear = emit.filled(emit.sizes(op.outputs[-1]), 0, i8)
    maps: list[AffineMapAttr] = [*op.indexing_maps, op.indexing_maps.data[-1]]
    outputs, types = [*op.outputs, clear], [*op.result_types, clear.type]
    loop = linalg.GenericOp(op.inputs, outputs, op.detach_region(0), maps, op.iterator_types, types)
    *results, marks = emit.insert(loop).results
    axes = range(len(shape_of(marks.type)))
    mark = reductions.reduce(emit, marks, axes, reductions.Accumulator.maximum(i8)).value
    _fail_if(emit, emit.compare("sgt", emit.scalar(mark), 0), first)
    replace(op, *results)


def _fail_if(emit: Emitter, is_zero: SSAValue, division: Operation) -> None:
    message = marked_failure(op_error(division, f"cannot run: {DIVIDED_BY_ZERO}"))
    emit.insert(cf.AssertOp(emit.compare("eq", is_zero, 0), message))


def _zero_in(block: Block) -> SSAValue:
    """Makes the block's divisions harmless, and tells at its end whether a divisor was zero."""
    found: list[SSAValue] = []
    for op in list(block.ops):
        if may_trap(op):
            found.append(_made_harmless(op))
        elif division := next(filter(may_trap, op.walk()), None):
            if not isinstance(op, scf.IfOp) or not op.results:
                raise op_error(division, f"cannot run inside this '{op.name}' on the IREE engine")
            found.append(_zero_in_branch(op))
    *_, end = block.ops
    emit = Emitter.before(end)
    return reduce(emit.bit_or, found, emit.constant(0, i1))


def _zero_in_branch(op: scf.IfOp) -> SSAValue:
    sides = op.detach_region(0), op.detach_region(0)
    for side in sides:
        *_, end = side.block.ops
        found = _zero_in(side.block)
        end.operands = [*end.operands, found]
    branch = Emitter.before(op).insert(scf.IfOp(op.cond, [*op.result_types, i1], *sides))
    replace(op, *branch.results[:-1])
    return branch.results[-1]


def _made_harmless(op: Operation) -> SSAValue:
    """Makes the op divide by 1 in place of 0 and -1, and tells whether its divisor was zero."""
    emit, (dividend, divisor) = Emitter.before(op), op.operands
    is_zero = traps = emit.compare("eq", divisor, 0)
    if op.name.endswith("si"):
        negates = emit.compare("eq", divisor, -1)
        traps = emit.bit_or(is_zero, negates)
        dividend = emit.select(negates, emit.mul(dividend, -1), dividend)
    op.operands = [dividend, emit.select(traps, 1, divisor)]
    return is_zero
