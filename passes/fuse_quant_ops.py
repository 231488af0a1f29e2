"""`fuse-quant-ops`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from quantdialect.passes.form_qnn_ops import FormQnnOpsPass
from quantdialect.passes.lower_qnn_ops import LowerQnnOpsPass


@dataclass(frozen=True)
class FuseQuantOpsPass(FormQnnOpsPass):
    """Replace the float ops between a dcast and a qcast by integer arithmetic."""

    name = "fuse-quant-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        super().apply(ctx, op)
        LowerQnnOpsPass().apply(ctx, op)
