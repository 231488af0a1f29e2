"""Making constants of the tensors that follow from sizes alone, once those are fixed."""

import math
from collections.abc import Collection
from contextlib import suppress

from xdsl.dialects import cf, tensor
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.analysis.constants import MAX_FOLDED_GROWTH, computed_constant
from quantdialect.analysis.dataflow import Dataflow, data_of, operands_of
from quantdialect.analysis.moves import Move, Movement
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, is_static, is_tensor, shape_of
from quantdialect.interpreter.engine import Interpreter, UnsupportedOpError
from quantdialect.support.arrays import Array


def ops_on_sizes(block: Block) -> set[Operation]:
    """Finds the ops that need dynamic sizes but no input's elements, such as a causal mask's."""
    flow = Dataflow(block)
    others = flow.constant | flow.varying
    return {
        op
        for op in block.ops
        if op.name.startswith(("arith.", "math.", "tensor.", "linalg.", "cf.assert"))
        and others.isdisjoint(op.results or op.operands)
    }


def fold_ops(block: Block, ops: Collection[Operation]) -> None:
    """Runs those of `ops` whose operands are known, and gives their users constants."""
    known: dict[SSAValue, Array] = {}
    for op in [op for op in block.ops if op in ops]:
        with suppress(UnsupportedOpError):
            if (operands := _known_operands(op, known)) is None:
                continue
            known.update(zip(op.results, Interpreter().run_op(op, operands), strict=True))
            if isinstance(op, cf.AssertOp):
                block.erase_op(op)
    for value, array in known.items():
        if isinstance(op := value.owner, Operation) and not _only_repeats(op):
            emit, element = Emitter.before(op), element_of(value.type)
            value.replace_all_uses_with(
                emit.tensor_constant(array, element)
                if is_tensor(value.type)
                else emit.constant(array.item(), element)
            )


def _known_operands(op: Operation, known: dict[SSAValue, Array]) -> dict[SSAValue, Array] | None:
    """Gives the operands' elements, unless some are unknown or the results are far larger."""
    if not all(map(is_static, (*op.operand_types, *op.result_types))):
        return None
    growth = _elements(op.results) - _elements(data_of(op))
    if growth > MAX_FOLDED_GROWTH and not isinstance(op, tensor.EmptyOp):
        return None
    arrays: dict[SSAValue, Array] = {}
    for operand in operands_of(op):
        if (array := known[operand] if operand in known else computed_constant(operand)) is None:
            return None
        arrays[operand] = array
    return arrays


def _elements(values: Collection[SSAValue]) -> int:
    return sum(math.prod(shape_of(value.type)) for value in values)


def _only_repeats(op: Operation) -> bool:
    """Whether the op is smaller than its result would be as a constant."""
    move = Move.of(op)
    return isinstance(op, tensor.EmptyOp) or (move is not None and move.kind is Movement.COPY)
