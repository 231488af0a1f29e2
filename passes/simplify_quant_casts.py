"""`simplify-quant-casts`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier, PatternRewriteWalker, RewritePattern

from quantdialect.builder.editing import erase_dead_ops
from quantdialect.params import Rounding
from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.qnn_forming.onnxruntime.choices import watching_session_choices
from quantdialect.passes.quant_lowering.folding import settle_rounding
from quantdialect.passes.simplification.moves import HoistQuantize, MeasureCodes, SinkDequantize
from quantdialect.passes.simplification.round_trips import CancelRoundTrip
from quantdialect.rewriting.retyping import cancel_storage_casts


@dataclass(frozen=True)
class SimplifyQuantCastsPass(ModulePass):
    """Move data as codes, and cancel each qcast of a dcast that provably keeps every code."""

    name = "simplify-quant-casts"

    rounding: str = Rounding.NEAREST_EVEN.value
    """The mode of the ops that do not name one. It is written onto them if a proof needs it."""

    def __post_init__(self) -> None:
        Rounding(self.rounding)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ConvertFakeQuantPass().apply(ctx, op)
        cancel = CancelRoundTrip(Rounding(self.rounding))
        patterns: list[RewritePattern] = [cancel, SinkDequantize(), HoistQuantize(), MeasureCodes()]
        with watching_session_choices(op, self.name):
            PatternRewriteWalker(GreedyRewritePatternApplier(patterns)).rewrite_module(op)
            cancel_storage_casts(op)
            erase_dead_ops(op)
        if cancel.has_assumed_the_default:
            settle_rounding(op, Rounding(self.rounding))
