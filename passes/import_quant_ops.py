"""`import-quant-ops`."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import replace
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.passes._common import live_ops
from quantdialect.passes.importers import casts, tensorflow
from quantdialect.support.diagnostics import blame, op_name

_IMPORTERS = casts.IMPORTERS | tensorflow.IMPORTERS


@dataclass(frozen=True)
class ImportQuantOpsPass(ModulePass):
    """Turn the quantization ops of TensorFlow, LiteRT and StableHLO into quant ops."""

    name = "import-quant-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for foreign in live_ops(op, Operation):
            if entry := _IMPORTERS.get(op_name(foreign)):
                with blame(foreign, "cannot be imported"):
                    _import(foreign, *entry)


def _import(op: Operation, operand_count: int, importer: casts.Importer) -> None:
    if len(op.operands) != operand_count or len(op.results) != 1:
        raise ValueError(
            f"it must have one result, and {operand_count} operand{'s' * (operand_count != 1)}"
        )
    emit = Emitter.before(op)
    if (result := importer(emit, op)) is None:
        return
    declared = op.results[0].type
    if result.type != declared:
        is_castable = is_tensor(result.type) and is_tensor(declared)
        if not is_castable or element_of(result.type) != element_of(declared):
            raise ValueError(f"it gives {result.type}, but its result is declared as {declared}")
        result = emit.as_type(result, declared)
        cast(Operation, result.owner).verify_()
    replace(op, result)
