"""`quant-to-arith`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from quantdialect.builder.values import defined_values, live_ops
from quantdialect.dialect.binding import Binding
from quantdialect.params import Rounding
from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
from quantdialect.passes.importing import import_everything
from quantdialect.passes.lower_qnn_ops import LowerQnnOpsPass
from quantdialect.passes.lower_quant_ops import LowerQuantOpsPass
from quantdialect.rewriting.retyping import (
    bound_by_foreign_callers,
    cancel_storage_casts,
    use_storage_types,
)

_STRUCTURAL_DIALECTS = ("func", "scf", "cf", "affine", "tensor", "linalg", "arith")


@dataclass(frozen=True)
class QuantToArithPass(ModulePass):
    """Import, convert, fold, lower, strip and clean up, so that no quant is left."""

    name = "quant-to-arith"

    rounding: str = Rounding.NEAREST_EVEN.value
    """The mode of the ops that do not name one."""

    def __post_init__(self) -> None:
        Rounding(self.rounding)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if Binding.of(op).needs_forming:
            # Imported here, so that other modules do not pay for forming.
            from quantdialect.passes.form_qnn_ops import FormQnnOpsPass

            FormQnnOpsPass(rounding=self.rounding).apply(ctx, op)
        import_everything(ctx, op)
        ConvertFakeQuantPass().apply(ctx, op)
        # Quantized and packed weights stay small.
        FoldQuantConstantsPass(self.rounding, dequantize=False).apply(ctx, op)
        # This also removes the ops that are dead.
        LowerQnnOpsPass().apply(ctx, op)
        LowerQuantOpsPass(self.rounding).apply(ctx, op)
        # Signatures, and also ops that only pass values along, such as scf.for and tensor.cast.
        bound = bound_by_foreign_callers(op)
        for inner in live_ops(op, Operation):
            if _only_passes_codes_along(inner) and inner not in bound:
                use_storage_types(inner, list(defined_values(inner)))
        cancel_storage_casts(op)


def _only_passes_codes_along(op: Operation) -> bool:
    """Whether the op ignores the scales in its types, as one of another dialect may not."""
    if op.has_trait(IsTerminator, value_if_unregistered=False):
        op = op.parent_op() or op
    return op.name.partition(".")[0] in _STRUCTURAL_DIALECTS
