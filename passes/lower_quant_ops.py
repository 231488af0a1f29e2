"""`lower-quant-ops`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from quantdialect.dialect.binding import Binding
from quantdialect.params import Rounding
from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.fuse_quant_ops import FuseQuantOpsPass
from quantdialect.passes.lower_qnn_ops import lower_tflite_casts
from quantdialect.passes.quant_lowering import LowerQuantOp
from quantdialect.rewriting.retyping import cancel_storage_casts


@dataclass(frozen=True)
class LowerQuantOpsPass(ModulePass):
    """Lower quant ops to arith, math, linalg and tensor; scast stays at the borders."""

    name = "lower-quant-ops"

    rounding: str = Rounding.NEAREST_EVEN.value
    """The mode of the ops that do not name one."""

    def __post_init__(self) -> None:
        Rounding(self.rounding)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if Binding.of(op).needs_forming:
            FuseQuantOpsPass(rounding=self.rounding).apply(ctx, op)
        ConvertFakeQuantPass().apply(ctx, op)
        lower_tflite_casts(op)
        LowerQuantOp(Rounding(self.rounding)).apply(op)
        cancel_storage_casts(op)
