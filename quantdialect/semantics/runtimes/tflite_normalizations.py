"""The fixed-point log-softmax and L2 normalization of TFLite Micro and LiteRT."""

from dataclasses import dataclass

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.codes import Codes
from quantdialect.semantics.normalizations import NormSteps
from quantdialect.semantics.runtimes import tflite_elementary as elementary
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.tflite_softmax import SUM_INTEGER_BITS, Softmax8


class LogSoftmax8(Softmax8):
    """The log-softmax of 8-bit codes, from the sum that their softmax has, in steps of 1/16."""

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        # A total wraps in a row of 4096 equal codes.
        total = emit.max(emit.convert(total, i64), 1 << (31 - SUM_INTEGER_BITS))
        return emit.convert(elementary.logarithm(emit, total, SUM_INTEGER_BITS), i32)

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        exponent, is_too_far = self._exponent(emit, power)
        result = emit.sub(emit.convert(exponent, i64), emit.convert(reciprocal, i64))
        steps = emit.select(is_too_far, -255, emit.max(fixed.shift_away(emit, result, 22), -255))
        return fixed.regridded(emit, steps, 1 / 16, self.to)


@dataclass(frozen=True)
class Norm8(NormSteps):
    """The L2 normalization of 8-bit codes, in steps of 1/128."""

    early_bits: int = 0
    """How many of the seven bits a code gains before the product, whatever the exponent is."""

    def inverse_root(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        mantissa, _ = elementary.inverse_sqrt(emit, emit.min(total, fixed.ONE))
        return emit.convert(mantissa, i32)

    def normalized(
        self, emit: FormulaEmitter, x: Codes, total: SSAValue, inverse_root: SSAValue
    ) -> SSAValue:
        exponent = elementary.inverse_sqrt_exponent(emit, emit.min(total, fixed.ONE))
        steps = elementary.multiply_by(
            emit,
            emit.shift_left(x.centered(emit, i64), self.early_bits),
            emit.convert(inverse_root, i64),
            emit.add(exponent, 7 - self.early_bits),
        )
        return fixed.regridded(emit, emit.clamp(steps, -128, 127), 1 / 128, self.to)
