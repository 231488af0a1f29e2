"""From quantized types to bare codes, in place."""

from collections.abc import Iterable
from functools import partial

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from quantdialect.builder.editing import erase_unused, interpose, retype, retype_signature
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import all_ops
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.casts import before_storage_cast, storage_of
from quantdialect.rewriting.casts import codes_of
from quantdialect.rewriting.patterns import Replacement


def referenced_names(ops: Iterable[Operation]) -> set[str]:
    """The symbols that the ops' attributes name, at any depth."""
    pending = [attr for op in ops for attr in (op.properties | op.attributes).values()]
    for attr in pending:
        if isa(attr, ArrayAttr):
            pending += attr
        elif isinstance(attr, DictionaryAttr):
            pending += attr.data.values()
    references = (attr for attr in pending if isinstance(attr, SymbolRefAttr))
    return {name.data for r in references for name in (r.root_reference, *r.nested_references)}


def bound_by_foreign_callers(module: Operation) -> set[Operation]:
    """
    The functions that an op other than `func.call` uses, with their calls and returns. That op
    keeps its quantized types, so these must too.
    """
    ops = all_ops(module)
    names = referenced_names(
        op for op in ops if (op.operands or op.results) and not isinstance(op, func.CallOp)
    )

    def function_of(op: Operation) -> str | None:
        if isinstance(op, func.CallOp):
            return op.callee.string_value()
        function = op.parent_op() if isinstance(op, func.ReturnOp) else op
        return function.sym_name.data if isinstance(function, func.FuncOp) else None

    return {op for op in ops if function_of(op) in names}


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
        if value.first_use is None:
            retype(value, stored)
            continue
        owner = value.owner
        point = InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(op)
        interpose(
            value, partial(Emitter(point, op.location).cast, StorageCastOp, to=value.type), stored
        )


class _CancelStorageCast(Replacement):
    ops = (StorageCastOp,)
    failure = "cannot be cancelled"

    def replacement(self, emit: Emitter, op: Operation) -> SSAValue | None:
        return before_storage_cast(op.operands[0], op.results[0].type)


def cancel_storage_casts(root: Operation) -> None:
    _CancelStorageCast().apply(root)
