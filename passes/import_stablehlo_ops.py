"""`import-stablehlo-ops`. It is a frontend's pass, since most ops are lowered by IREE."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.analysis.constants import constant_codes
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.values import live_ops
from quantdialect.dialect import DequantizeCastOp
from quantdialect.frontends.mlir.importers import (
    ImportPattern,
    is_needed,
    is_stablehlo,
    is_unknown,
    warn_that_left,
)
from quantdialect.frontends.mlir.input_signs import mark_signed_inputs
from quantdialect.frontends.stablehlo import ops as stablehlo
from quantdialect.frontends.stablehlo.checks import check_types, reason_to_leave
from quantdialect.frontends.stablehlo.iree_lowering import inline_lowering, lower_in_iree
from quantdialect.frontends.stablehlo.plain_types import UsePlainTypes, WidenSums
from quantdialect.frontends.stablehlo.repairs import RepairOps
from quantdialect.frontends.stablehlo.signedness import is_signless, make_signless
from quantdialect.params import Rounding
from quantdialect.passes.import_quant_ops import ImportQuantOpsPass
from quantdialect.passes.quant_lowering.casts import lower_dcast
from quantdialect.rewriting.folding import folded
from quantdialect.support.diagnostics import blame, op_error, op_name


@dataclass(frozen=True)
class ImportStablehloOpsPass(ModulePass):
    """Turn StableHLO into casts around linalg. Most ops need the [iree] extra."""

    name = "import-stablehlo-ops"

    strict: bool = False
    """An op that has to be left is an error, not a warning."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ImportQuantOpsPass().apply(ctx, op)
        mark_signed_inputs(op)
        own_lowerings = ImportPattern(stablehlo.IMPORTERS, lambda op, reason: None)
        refused = {outer: reason for outer in _outermost(op) if (reason := _checked(outer))}

        def accepted() -> list[Operation]:
            return [outer for outer in _outermost(op) if outer not in refused]

        given = set(live_ops(op, DequantizeCastOp))
        _rewrite(UsePlainTypes(), accepted())
        _fold_scalars(cast for cast in live_ops(op, DequantizeCastOp) if cast not in given)
        _rewrite(RepairOps(), [inner for outer in accepted() for inner in outer.walk()])
        _rewrite(own_lowerings, accepted())
        _rewrite(WidenSums(), accepted())

        lowerings = refused | lower_in_iree(accepted())
        reasons = {key: found for key, found in lowerings.items() if isinstance(found, str)}
        for left, reason in reasons.items():
            if not self.strict:
                warn_that_left(left, reason)
            elif is_needed(left):
                raise op_error(left, f"cannot run, since {reason}")
        # The ops that are left would change their meaning without their unsigned types.
        others = [inner for inner in op.walk() if is_unknown(inner) and not is_stablehlo(inner)]
        if not reasons and not all(map(is_signless, lowerings)) and all(map(is_signless, others)):
            make_signless(op)
        for foreign, function in lowerings.items():
            if isinstance(function, func.FuncOp) and is_signless(foreign):
                inline_lowering(function, foreign)


def _checked(op: Operation) -> str | None:
    """Checks the op and those in it, and gives any reason to leave them."""
    for inner in filter(is_stablehlo, op.walk()):
        with blame(inner, "cannot be imported"):
            check_types(inner)
            reason = reason_to_leave(inner)
        if reason:
            return reason if inner is op else f"it holds a '{op_name(inner)}', and {reason}"
    return None


def _rewrite(pattern: RewritePattern, ops: list[Operation]) -> None:
    for op in ops:
        pattern.match_and_rewrite(op, PatternRewriter(op))


def _fold_scalars(casts: Iterable[DequantizeCastOp]) -> None:
    """Folds each cast of one code, since a bound or a start is recognized only as a number."""
    for cast in casts:
        if (codes := constant_codes(cast.input)) is not None and codes.ndim == 0:
            emit = Emitter.before(cast)
            replace(cast, folded(emit, lower_dcast(emit, cast, Rounding.NEAREST_EVEN)))


def _outermost(module: ModuleOp) -> list[Operation]:
    """An op of StableHLO is lowered together with the ops in its regions."""
    ops = [op for op in module.walk() if is_stablehlo(op)]
    inner = {inner for op in ops for region in op.regions for inner in region.walk()}
    return [op for op in ops if op not in inner]
