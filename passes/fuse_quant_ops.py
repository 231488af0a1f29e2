"""`fuse-quant-ops`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import constant_value, erase_dead_ops
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked
from quantdialect.builder.structured import Structured
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StatisticsOp
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.passes._common import live_ops
from quantdialect.passes._retyping import cancel_storage_casts
from quantdialect.passes.convert_fake_quant import ConvertFakeQuantPass
from quantdialect.passes.fold_quant_constants import FoldQuantConstantsPass
from quantdialect.passes.fusion.elementwise import fuse_arithmetic, fuse_elementwise
from quantdialect.passes.fusion.linear import Linear, Unfusable
from quantdialect.passes.fusion.movement import RESHAPES, fuse_pad, fuse_reshape
from quantdialect.passes.fusion.reductions import fuse_reduction
from quantdialect.passes.fusion.requantize import requantize
from quantdialect.passes.fusion.terms import from_dcast
from quantdialect.support.diagnostics import blame, warn


@dataclass(frozen=True)
class FuseQuantOpsPass(ModulePass):
    """Replace the float ops between a dcast and a qcast by integer arithmetic."""

    name = "fuse-quant-ops"

    double_rounding: bool = False
    """Requantize as gemmlowp and TFLite's reference kernels do."""

    explain: bool = False
    """Warn at each op that stays in floats, with the reason."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ConvertFakeQuantPass().apply(ctx, op)
        for untyped in live_ops(op, OperandGridOp):
            if casts := untyped.as_typed_casts():
                Rewriter.replace_op(untyped, casts)
        FoldQuantConstantsPass(dequantize=False).apply(ctx, op)
        fuser = _Fuser(self.double_rounding)
        for inner in live_ops(op, Operation):
            with blame(inner, "cannot be fused"):
                fuser.visit(inner)
        erase_dead_ops(op)
        cancel_storage_casts(op)
        if self.explain:
            fuser.explain(op)


def _measure_further_up(op: tensor.DimOp) -> None:
    """Otherwise the float tensor would be computed just for its size."""
    if (axis := constant_value(op.index)) is not None:
        emit = Emitter.before(op)
        op.result.replace_all_uses_with(emit.index(emit.size(op.source, int(axis))))


class _Fuser:
    """Emits an integer twin beside each float op. Whichever of the two is not needed then dies."""

    def __init__(self, double_rounding: bool):
        self._double_rounding = double_rounding
        self._sums: dict[SSAValue, Linear] = {}
        self._after_a_dcast: set[SSAValue] = set()
        self._reasons: dict[Operation, str] = {}

    def visit(self, op: Operation) -> None:
        if isinstance(op, tensor.DimOp) and op.source in self._sums:
            _measure_further_up(op)
        if len(op.results) != 1 or not is_tensor((result := op.results[0]).type):
            return
        is_downstream = any(operand in self._after_a_dcast for operand in op.operands)
        is_float = is_float_type(element_of(result.type))
        try:
            if isinstance(op, QuantizeCastOp):
                if op.input in self._sums and is_downstream:
                    fused = requantize(
                        Emitter.before(op), op, self._sum(op.input), self._double_rounding
                    )
                    op.result.replace_all_uses_with(fused)
            elif is_float and not isinstance(op, tensor.EmptyOp):
                if is_downstream or isinstance(op, DequantizeCastOp):
                    self._after_a_dcast.add(result)
                self._sums[result] = self._fused(Emitter.before(op), op)
        except Unfusable as reason:
            # An op behind another failure has nothing to add.
            is_first = all(o in self._sums for o in op.operands if o in self._after_a_dcast)
            if is_first and (is_downstream or isinstance(op, DequantizeCastOp)):
                self._reasons[op] = str(reason)

    def _fused(self, emit: Emitter, op: Operation) -> Linear:
        if (constant := constant_value(op.results[0])) is not None and constant.size:
            return Linear.of_constant(constant)
        if isinstance(op, DequantizeCastOp):
            return from_dcast(emit, op)
        if isinstance(op, StatisticsOp):
            return self._sum(op.input)
        if isinstance(op, RESHAPES):
            return fuse_reshape(emit, op, self._sum(op.operands[0]))
        if isinstance(op, tensor.PadOp):
            return fuse_pad(emit, op, self._sum(op.source))
        if (structured := Structured.of(op)) is not None:
            if structured.reductions:
                return fuse_reduction(emit, structured, self._sum, self._padded_sum)
            return fuse_elementwise(emit, structured, self._sum)
        if op.name.startswith("arith.") and op.operands and not is_unranked(op.results[0].type):
            return fuse_arithmetic(emit, op, self._sum, emit.sizes(op.operands[-1]))
        raise Unfusable("it has no integer form")

    def _padded_sum(self, value: SSAValue) -> Linear:
        if value in self._sums:
            return self._sums[value]
        if not is_tensor(value.type) and (constant := constant_value(value)) is not None:
            return Linear.of_constant(constant)
        raise Unfusable("it has an operand that is neither dequantized nor constant")

    def _sum(self, value: SSAValue) -> Linear:
        if (linear := self._padded_sum(value)).padding_for_max:
            raise Unfusable("it reads padding of -infinity")
        return linear

    def explain(self, module: ModuleOp) -> None:
        for op in module.walk():
            reason = self._reasons.get(op)
            if reason is None and op.results and op.results[0] in self._sums:
                result = op.results[0]
                is_last = result in self._after_a_dcast and not isinstance(op, DequantizeCastOp)
                if is_last and all(not use.operation.results for use in result.uses):
                    reason = "its result is not quantized"
            if reason is not None:
                warn(op, f"is not fused: {reason}")
