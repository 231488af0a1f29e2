"""`lower-qnn-ops`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from quantdialect.builder.editing import erase_dead_ops, replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect import StorageCastOp
from quantdialect.dialect.binding import OWN, mark_arithmetic, marked_arithmetic
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.qnn import AccumulatorType, RequantizeOp
from quantdialect.dialect.qnn.base import QnnOp, RescalingOp
from quantdialect.passes.qnn_lowering import lower
from quantdialect.passes.qnn_lowering.elementwise import lower_requantize
from quantdialect.passes.qnn_lowering.operands import Lowering, centered
from quantdialect.rewriting.retyping import cancel_storage_casts
from quantdialect.rewriting.sizes import measure_further_up
from quantdialect.semantics.codes import Codes
from quantdialect.support.diagnostics import blame
from quantdialect.support.runtime_registry import TFLITE_MICRO


@dataclass(frozen=True)
class LowerQnnOpsPass(ModulePass):
    """Lower qnn ops to integer linalg and arith; scast stays at the borders."""

    name = "lower-qnn-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Not a pattern: a sum and its rescaling are lowered together, to share a constant.
        sums: dict[SSAValue, Codes] = {}
        for qnn_op in live_ops(op, QnnOp):
            with blame(qnn_op, "cannot be lowered"):
                lowered = lower(Lowering(Emitter.before(qnn_op), sums), qnn_op)
            if isinstance(lowered, Codes):
                sums[qnn_op.result] = lowered
            else:
                _replace(qnn_op, lowered)
        # Those that another kind of op reads.
        for product in live_ops(op, QnnOp):
            stored = element_of(storage_of(product.result.type))
            _replace(product, centered(Emitter.before(product), sums[product.result], stored))
        for dim in live_ops(op, tensor.DimOp) if sums else ():
            if isinstance(element_of(dim.source.type), AccumulatorType):
                dim.result.replace_all_uses_with(measure_further_up(dim) or dim.result)
        cancel_storage_casts(op)
        erase_dead_ops(op)


def lower_tflite_casts(module: ModuleOp) -> None:
    """Lowers only the cast that a `tfl.quantize` between integer types is imported as."""
    casts = [
        op
        for op in live_ops(module, RequantizeOp)
        if op.runtime == TFLITE_MICRO
        and op.kernel is None
        and not isinstance(element_of(op.input.type), AccumulatorType)
    ]
    for op in casts:
        with blame(op, "cannot be lowered"):
            _replace(op, lower_requantize(Lowering(Emitter.before(op), {}), op))


def _replace(op: QnnOp, codes: SSAValue) -> None:
    emit, type = Emitter.before(op), op.result.type
    arithmetic = (op.runtime or OWN) if isinstance(op, RescalingOp) else marked_arithmetic(op)
    if arithmetic and (loop := defining_op(codes)):
        mark_arithmetic(loop, arithmetic)
    replace(op, emit.value(StorageCastOp(emit.as_type(codes, storage_of(type)), type)))
