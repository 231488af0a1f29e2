"""The ops that Vulkan defines more loosely than MLIR does."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.builder.shapes import is_tensor
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import bit_width

_ROUNDED_TWICE = {"math.fma": "a fused multiply-add, as in a sine", "arith.remf": "a remainder"}
_SIGN_OF_EQUALS = {arith.MaximumfOp: arith.AndIOp, arith.MinimumfOp: arith.OrIOp}


class ForShaders(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name in _ROUNDED_TWICE:
            raise QuantError(f"Vulkan cannot compute exactly {_ROUNDED_TWICE[op.name]}", op)
        if isinstance(op, arith.SIToFPOp | arith.UIToFPOp) and not is_tensor(op.result.type):
            # A driver may take a float to an integer and back as a truncation, which keeps -0.
            emit = ScalarEmitter.before(op)
            is_zero = emit.compare("eq", op.input, 0)
            rewriter.replace(op, [], [emit.select(is_zero, 0, emit.value(op.clone()))])
        elif isinstance(op, arith.MaximumfOp | arith.MinimumfOp) and not is_tensor(op.result.type):
            # A shader takes -0 and +0 to be equal, and gives either.
            emit, real = ScalarEmitter.before(op), op.result.type
            bits = [
                emit.cast(arith.BitcastOp, x, IntegerType(bit_width(real))) for x in op.operands
            ]
            zero = emit.cast(arith.BitcastOp, emit.apply(_SIGN_OF_EQUALS[type(op)], *bits), real)
            chosen = emit.apply(type(op), op.lhs, op.rhs)
            rewriter.replace(
                op, [], [emit.select(emit.compare("oeq", op.lhs, op.rhs), zero, chosen)]
            )
