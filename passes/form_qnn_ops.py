"""`form-qnn-ops`."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.params import Rounding
from quantdialect.params.runtime import Runtime
from quantdialect.passes._common import live_ops
from quantdialect.passes._folding import settle_rounding
from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
from quantdialect.passes.fusion.former import Former
from quantdialect.passes.fusion.linear import Forming
from quantdialect.passes.importing import import_everything
from quantdialect.support.diagnostics import warn
from quantdialect.support.limits import room_to_recurse


@dataclass(frozen=True)
class FormQnnOpsPass(ModulePass):
    """Replace the float ops between a dcast and a qcast by qnn ops."""

    name = "form-qnn-ops"

    double_rounding: bool = False
    """Without a runtime, round twice when rescaling, as gemmlowp does."""

    explain: bool = False
    """Warn at each op that stays in floats, with the reason."""

    rounding: str = Rounding.NEAREST_EVEN.value
    """The mode of the ops that do not name one. It is written onto those that stay."""

    runtime: str | None = None
    """Whose arithmetic the new ops mean. None is this project's own."""

    def __post_init__(self) -> None:
        Rounding(self.rounding)
        if self.runtime is not None:
            Runtime(self.runtime)
            if self.double_rounding:
                raise ValueError("a runtime rounds in its own way, so drop double_rounding")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        import_everything(ctx, op)
        ConvertFakeQuantPass().apply(ctx, op)
        for untyped in live_ops(op, OperandGridOp):
            if casts := untyped.as_typed_casts():
                Rewriter.replace_op(untyped, casts)
        settle_rounding(op, Rounding(self.rounding))
        FoldQuantConstantsPass(dequantize=False).apply(ctx, op)
        runtime = None if self.runtime is None else Runtime(self.runtime)
        former = Former(Forming(runtime, self.double_rounding))
        given = set(live_ops(op, RescalingOp))
        # Constants may be infinite, which is found out by looking at the results.
        with room_to_recurse(), np.errstate(all="ignore"):
            former.form(op)
        if runtime is not None:
            _warn_of_own_arithmetic(op, given, runtime)
        if self.explain:
            former.explain(op)


def _warn_of_own_arithmetic(module: ModuleOp, given: set[RescalingOp], runtime: Runtime) -> None:
    own = [op for op in live_ops(module, RescalingOp) if op.runtime is None and op not in given]
    if own:
        others = f", and so do {len(own) - 1} more" if len(own) > 1 else ""
        warn(own[0], f"has no kernel in {runtime}, so it gets our own arithmetic{others}")
