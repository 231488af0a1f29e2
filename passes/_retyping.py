"""From quantized types to bare codes, in place."""

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import (
    erase_unused,
    retype,
    retype_signature,
)
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.casts import before_storage_cast, storage_of
from quantdialect.passes._common import codes_of
from quantdialect.passes._patterns import Replacement


def use_storage_types(op: Operation, values: list[SSAValue]) -> None:
    """Makes `op` take, and define `values` as, bare codes. Its neighbours see casts."""
    retype_signature(op, storage_of)
    for number, operand in enumerate(op.operands):
        if storage_of(operand.type) is not operand.type:
            op.operands[number] = codes_of(Emitter.before(op), operand)
            erase_unused([operand])
    for value in values:
        if (stored := storage_of(value.type)) is value.type:
            continue
        quantized, owner = value.type, value.owner
        codes = retype(value, stored)
        if uses := list(codes.uses):
            point = (
                InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(op)
            )
            cast = Emitter(point, op.location).value(StorageCastOp(codes, quantized))
            for use in uses:
                use.operation.operands[use.index] = cast


class _CancelStorageCast(Replacement):
    ops = (StorageCastOp,)
    failure = "cannot be cancelled"

    def replacement(self, emit: Emitter, op: Operation) -> SSAValue | None:
        return before_storage_cast(op.operands[0], op.results[0].type)


def cancel_storage_casts(root: Operation) -> None:
    _CancelStorageCast().apply(root)
