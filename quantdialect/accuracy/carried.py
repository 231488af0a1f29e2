"""Lets fractions of codes pass where codes are carried: round a loop, and from call to call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f64
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.dataflow import data_of
from quantdialect.builder.broadcasting import converted, mapped
from quantdialect.builder.editing import interpose
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_tensor, with_element
from quantdialect.builder.values import live_ops
from quantdialect.dialect import StorageCastOp, UniformQuantizedType
from quantdialect.dialect.state import state_of
from quantdialect.rewriting.casts import codes_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import as_unsigned


class Widened(NamedTuple):
    """What was carried as `codes` now comes as `fractions`, in f64."""

    codes: SSAValue
    fractions: SSAValue
    type: UniformQuantizedType


def widen_carried(module: Operation, entry: func.FuncOp) -> tuple[list[Widened], list[Array]]:
    """Gives the values that it has widened, and the entry's initial state as it now takes it."""
    widened: list[Widened] = []
    initial = [variable.initial for variable in state_of(entry)]
    for place in range(-len(initial), 0) if (end := entry.get_return_op()) else ():
        assert end is not None
        if type := _type_of_codes(end.operands[place]):
            widened += _widen(type, [(end, place)], [entry.args[place]])
            codes = initial[place]
            codes = codes if type.is_signed else as_unsigned(codes, type.storage.bits)
            initial[place] = codes.astype(np.float64)
    for loop in live_ops(module, scf.ForOp):
        last = loop.body.block.last_op
        assert last is not None
        for place in range(-len(loop.results), 0):
            if type := _type_of_codes(last.operands[place]):
                values = [loop.body.block.args[place], loop.results[place]]
                widened += _widen(type, [(loop, place), (last, place)], values)
    return widened, initial


def _type_of_codes(value: SSAValue) -> UniformQuantizedType | None:
    """The type that a tensor has, or that some of its codes had before they were moved."""
    stored, values = element_of(value.type), [value]
    for each in values if is_tensor(value.type) else ():
        if isinstance(type := element_of(each.type), UniformQuantizedType):
            return None if type.storage.float_format else type
        if type != stored or not isinstance(each, OpResult):
            continue
        if isinstance(op := each.op, scf.ForOp) and (last := op.body.block.last_op):
            sources = [last.operands[each.index]]
        else:
            sources = data_of(op)
        values += [source for source in sources if source not in values]
    return None


def _widen(
    type: UniformQuantizedType, uses: Sequence[tuple[Operation, int]], values: Sequence[SSAValue]
) -> list[Widened]:
    """Makes these operands, and the values that they arrive as, f64."""
    for op, place in uses:
        emit, value = Emitter.before(op), op.operands[place]
        codes = codes_of(emit, value) if element_of(value.type) == type else value
        op.operands[place % len(op.operands)] = converted(emit, codes, f64, type.is_signed)
    return [_widened(value, type) for value in values]


def _widened(value: SSAValue, type: UniformQuantizedType) -> Widened:
    owner, is_typed, made = value.owner, element_of(value.type) == type, list[Widened]()
    first = owner.first_op if isinstance(owner, Block) else owner.next_op
    assert first is not None
    emit = Emitter(InsertPoint.before(first), first.location)

    def rounded(emit: Emitter, x: SSAValue) -> SSAValue:
        return emit.convert(emit.apply(math_ops.RoundEvenOp, x), type.storage_type, type.is_signed)

    def restored(fractions: SSAValue) -> SSAValue:
        codes = mapped(emit, fractions, rounded, type.storage_type)
        made.append(Widened(codes, fractions, type))
        return emit.value(StorageCastOp(codes, type)) if is_typed else codes

    interpose(value, restored, with_element(value.type, f64))
    return made[0]
