"""`form-qnn-ops`."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from quantdialect.builder.values import live_ops
from quantdialect.dialect.binding import Binding
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.params import Rounding
from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
from quantdialect.passes.importing import import_everything
from quantdialect.passes.qnn_forming.clipped_weights import widen_clipped_weights
from quantdialect.passes.qnn_forming.dynamic import form_dynamic_products
from quantdialect.passes.qnn_forming.float_layers import products_left_in_floats
from quantdialect.passes.qnn_forming.former import QnnFormer
from quantdialect.passes.qnn_forming.inexact import InexactLayers
from quantdialect.passes.qnn_forming.onnxruntime.session import Session
from quantdialect.passes.qnn_forming.sums import FormingState
from quantdialect.passes.quant_lowering.folding import settle_rounding
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.support.diagnostics import op_error
from quantdialect.support.limits import room_to_recurse
from quantdialect.support.runtime_registry import checked_runtime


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
    """Whose bits to give. None is the module's stored runtime, or else our own arithmetic."""

    approximate: bool = False
    """Accept the layers that cannot have the runtime's bits, with a warning for each."""

    def __post_init__(self) -> None:
        Rounding(self.rounding)
        if self.runtime is not None:
            checked_runtime(self.runtime)
            if self.double_rounding:
                raise ValueError("a runtime rounds in its own way, so drop double_rounding")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        stored = Binding.of(op)
        name = self.runtime or stored.runtime
        runtime = None if name is None else runtime_named(name)
        if runtime and self.double_rounding:
            raise op_error(op, f"is bound to {name}, so drop double_rounding")
        approximate = self.approximate or (self.runtime is None and stored.approximate)
        inexact = None if runtime is None else InexactLayers(op, runtime, approximate)
        if inexact:
            inexact.note_marks()
        self._make_casts_uniform(ctx, op)
        if runtime:
            widen_clipped_weights(op)
        forming = FormingState(name, self.double_rounding)
        former = QnnFormer(forming)
        has_session = runtime is not None and runtime.onnx.rewrites_as_onnxruntime
        if runtime is None or has_session:
            form_dynamic_products(op)
        session = Session(op, forming) if has_session and name not in stored.fixed_by else None
        # Constants may be infinite, which is found out by looking at the results.
        with room_to_recurse(), np.errstate(all="ignore"):
            if session:
                session.prepare(ctx)
            if inexact:
                inexact.before_forming()
            former.form(op)
            if session:
                session.finish(former)
            elif runtime is None:
                former.form_real_sums(op, products_left_in_floats(op) - former.reasons.keys())
            if inexact:
                inexact.after_forming(former.reasons)
        if self.explain:
            former.explain(op)
        if inexact:
            inexact.settle()

    def _make_casts_uniform(self, ctx: Context, module: ModuleOp) -> None:
        """Leaves typed casts that name their rounding, and weights as codes."""
        import_everything(ctx, module)
        ConvertFakeQuantPass().apply(ctx, module)
        for untyped in live_ops(module, OperandGridOp):
            if casts := untyped.as_typed_casts():
                Rewriter.replace_op(untyped, casts)
        settle_rounding(module, Rounding(self.rounding))
        FoldQuantConstantsPass(dequantize=False).apply(ctx, module)
