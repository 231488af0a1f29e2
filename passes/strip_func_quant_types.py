"""`strip-func-quant-types`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from quantdialect.builder.values import live_ops
from quantdialect.rewriting.retyping import (
    bound_by_foreign_callers,
    cancel_storage_casts,
    use_storage_types,
)


@dataclass(frozen=True)
class StripFuncQuantTypesPass(ModulePass):
    """Replace quantized types by their storage types in signatures, calls and returns."""

    name = "strip-func-quant-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        bound = bound_by_foreign_callers(op)
        for user in live_ops(op, (func.FuncOp, func.CallOp, func.ReturnOp)):
            if user in bound:
                continue
            has_body = isinstance(user, func.FuncOp) and not user.is_declaration
            use_storage_types(
                user, list(user.regions[0].blocks[0].args if has_body else user.results)
            )
        cancel_storage_casts(op)
