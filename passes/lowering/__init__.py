"""Wraps the formulas of `semantics` in loops, one op family to a file."""

from xdsl.ir import Operation, SSAValue

from quantdialect import dialect
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.rewriting import replace
from quantdialect.params import Rounding
from quantdialect.passes.lowering import blocks, casts, float_only, operands, packed
from quantdialect.support.diagnostics import blame

__all__: list[str] = []

LOWERED_OPS = (
    dialect.QuantizeCastOp,
    dialect.DequantizeCastOp,
    dialect.QuantizeOp,
    dialect.DequantizeOp,
    dialect.QuantizeAndDequantizeOp,
    dialect.PackOp,
    dialect.DequantizePackedOp,
    dialect.StatisticsOp,
)


def lower_op(op: Operation, rounding: Rounding) -> None:
    """Replaces one of LOWERED_OPS. `rounding` applies if the op does not name a mode."""
    if isinstance(op, dialect.QuantizeCastOp) and casts.is_only_dequantized(op):
        return
    emit = Emitter.before(op)
    with blame(op, "cannot be lowered"):
        if isinstance(op, dialect.DequantizeCastOp):
            blocks.sink_block_weights(op)
        if op.parent is None:
            return
        result = _lowered(emit, op, rounding)
    replace(op, emit.as_type(result, op.results[0].type))


def _lowered(emit: Emitter, op: Operation, rounding: Rounding) -> SSAValue:
    match op:
        case dialect.QuantizeCastOp():
            return casts.lower_qcast(emit, op, rounding)
        case dialect.DequantizeCastOp():
            return casts.lower_dcast(emit, op, rounding)
        case dialect.QuantizeOp():
            return operands.lower_quantize(emit, op, rounding)
        case dialect.DequantizeOp():
            return operands.lower_dequantize(emit, op)
        case dialect.QuantizeAndDequantizeOp():
            return float_only.lower_quantize_and_dequantize(emit, op)
        case dialect.PackOp():
            return packed.lower_pack(emit, op)
        case dialect.DequantizePackedOp():
            return packed.lower_dequantize_packed(emit, op)
        case _:
            return op.operands[0]
