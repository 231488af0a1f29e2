"""Wraps the formulas of `semantics` in loops, one op family to a file."""

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from quantdialect import dialect
from quantdialect.builder.emitter import Emitter
from quantdialect.params import Rounding
from quantdialect.passes.quant_lowering import blocks, casts, float_only, operands, packed, rows
from quantdialect.rewriting.patterns import Replacement

__all__: list[str] = []

_LOWERED_OPS = (
    dialect.QuantizeCastOp,
    dialect.DequantizeCastOp,
    dialect.QuantizeOp,
    dialect.DequantizeOp,
    dialect.QuantizeAndDequantizeOp,
    dialect.PackOp,
    dialect.DequantizePackedOp,
    dialect.StatisticsOp,
)


@dataclass
class LowerQuantOp(Replacement):
    rounding: Rounding
    """It applies if the op does not name a mode."""

    ops = _LOWERED_OPS
    failure = "cannot be lowered"

    def replacement(self, emit: Emitter, op: Operation) -> SSAValue | None:
        if isinstance(op, dialect.QuantizeCastOp) and casts.is_only_dequantized(op):
            return None
        if isinstance(op, dialect.DequantizeCastOp):
            blocks.sink_block_weights(op)
            rows.sink_into_gathers(op)
        if op.parent is None:
            return None
        return emit.as_type(_lowered(emit, op, self.rounding), op.results[0].type)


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
