"""
4-bit constants in half the text. MLIR spells each `i4` as a byte, so a file holds an `i8` constant
and a loop that unpacks it. Any MLIR tool runs that loop, and our reader makes it a constant again.
"""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, ModuleOp, UnknownLoc, i8
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_static, is_tensor, shape_of
from quantdialect.builder.values import constant_value, live_ops
from quantdialect.support.elements import without_repeats
from quantdialect.support.nibbles import pack_nibbles
from quantdialect.text.dense import dense_from_nibbles

_I4 = IntegerType(4)
_FEWEST_PACKED = 2048
"""Fewer codes save less text than their loop takes."""


def pack_constants(module: ModuleOp) -> None:
    """Replaces each large constant of `i4` by its packed form."""
    for op in live_ops(module, arith.ConstantOp):
        codes = constant_value(op.result) if _has_nibbles(op.result) else None
        if codes is not None and without_repeats(codes).size >= _FEWEST_PACKED:
            emit = Emitter.before(op)
            packed = emit.tensor_constant(pack_nibbles(codes).view(np.int8), i8)
            replace(op, _unpacked(emit, packed, codes.shape))


def fold_unpacking(op: Operation) -> None:
    """Replaces `op` by the constant that it gives, if it is a loop that `pack_constants` wrote."""
    if len(op.results) != 1 or not _has_nibbles(result := op.results[0]):
        return
    shape = shape_of(result.type)
    read = [step.operands[0] for step in op.walk() if step.name == "tensor.extract"]
    if len(read) != 1 or element_of(read[0].type) != i8:
        return
    packed = constant_value(read[0])
    if packed is None or packed.shape != (-(-math.prod(shape) // 2),):
        return
    scratch = Block(arg_types=[read[0].type])
    emit = Emitter(InsertPoint.at_end(scratch), UnknownLoc())
    expected = cast(Operation, _unpacked(emit, scratch.args[0], shape).owner)
    twins: dict[Any, Any] = {scratch: op.parent, scratch.args[0]: read[0]}
    twins.update(zip(expected.operands, op.operands, strict=False))
    if expected.is_structurally_equivalent(op, twins):
        codes = dense_from_nibbles(packed.tobytes(), shape, _I4)
        replace(op, Emitter.before(op).value(arith.ConstantOp(codes)))


def _has_nibbles(value: SSAValue) -> bool:
    return is_tensor(value.type) and element_of(value.type) == _I4 and is_static(value.type)


def _unpacked(emit: Emitter, packed: SSAValue, shape: Sequence[int]) -> SSAValue:
    """The codes are in row-major order, and the first of two is in the low bits."""

    def code(emit: Emitter) -> SSAValue:
        place = emit.index(0)
        for axis, size in enumerate(shape):
            place = emit.add(emit.mul(place, size), emit.loop_index(axis))
        byte = emit.scalar(packed, emit.shift_right(place, 1))
        bits = emit.convert(emit.mul(emit.bit_and(place, 1), 4), i8)
        return emit.convert(emit.shift_right(byte, bits), _I4)

    return emit.map(shape, _I4, code)
