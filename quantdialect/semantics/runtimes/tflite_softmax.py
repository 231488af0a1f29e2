"""The fixed-point softmax of TFLite Micro and LiteRT."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.semantics.functions import SoftmaxSteps, interpolate, shift_to_nearest
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double
from quantdialect.semantics.runtimes.tflite_functions import knots_of
from quantdialect.support.arrays import Array

SUM_INTEGER_BITS = 12


class Softmax8(SoftmaxSteps):
    """
    The softmax of 8-bit codes, in fractions. It gives steps of 1/256, or of 1/65536 in 16 bits.
    """

    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        exponent, is_too_far = self._exponent(emit, distance)
        power = emit.convert(fixed.exp_of_negative(emit, emit.convert(exponent, i64), 5), i32)
        return emit.select(is_too_far, 0, power)

    def _exponent(self, emit: FormulaEmitter, distance: SSAValue) -> tuple[SSAValue, SSAValue]:
        """Emits the exponent with five integer bits, and whether the code lies too far down."""
        factor = QuantizedMultiplier.of(
            np.minimum(double(self.x.scale) * double(self.beta) * 2**26, fixed.ONE)
        )
        radius = math.floor(math.ldexp(31, 26 - max(factor.exponent.item(), 0)))
        exponent = fixed.multiply(emit, emit.mul(distance, -1), factor)
        return exponent, emit.compare("sgt", distance, radius)

    def term(self, emit: Emitter, power: SSAValue) -> SSAValue:
        # In two steps, since adding a half to the largest power would wrap.
        return shift_to_nearest(emit, emit.shift_right(power, SUM_INTEGER_BITS - 1), 1)

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        # The bits after the leading one are a fraction in [0, 1).
        fraction = emit.bit_and(emit.shift_left(total, _leading_zeros(emit, total)), fixed.ONE)
        return emit.convert(fixed.one_over_one_plus(emit, emit.convert(fraction, i64)), i32)

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        bits = 16 if self.to.storage.bits > 8 else 8
        fraction = fixed.times(emit, emit.convert(power, i64), emit.convert(reciprocal, i64))
        steps = _shift_less_leading_zeros(emit, fraction, 31 - bits + SUM_INTEGER_BITS, total)
        return fixed.regridded(emit, emit.min(steps, (1 << bits) - 1), 2.0**-bits, self.to)


@dataclass(frozen=True)
class Softmax16(SoftmaxSteps):
    """
    The softmax of 16-bit codes, by tables of exp and of 1 / (1 + x). It gives steps of 1/32768.
    """

    table_type: type[np.floating]
    """What the runtime fills the tables in."""

    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        factor = QuantizedMultiplier.of(double(self.x.scale) * double(self.beta) / (10 / 65535))
        below_top = fixed.multiply(emit, emit.mul(distance, -1), factor)
        return self._look_up(emit, emit.add(below_top, 65535), np.exp, 10, is_negative=True)

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        shift = emit.convert(emit.sub(_leading_zeros(emit, total), 1), i64)
        leading = shift_to_nearest(emit, emit.shift_left(emit.convert(total, i64), shift), 14)
        fraction = emit.sub(emit.convert(leading, i32), 1 << 16)
        return self._look_up(emit, fraction, self._one_over_one_plus, 1, is_negative=False)

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        product = emit.convert(emit.mul(power, reciprocal), i64)
        steps = emit.clamp(_shift_less_leading_zeros(emit, product, 31, total), 0, 32767)
        return fixed.regridded(emit, steps, 1 / 32768, self.to)

    def _one_over_one_plus(self, x: Array) -> Array:
        return 1 / (1 + x.astype(self.table_type))

    def _look_up(
        self,
        emit: FormulaEmitter,
        place: SSAValue,
        function: Callable[[Array], Array],
        width: int,
        is_negative: bool,
    ) -> SSAValue:
        """
        Interpolates `function` on a range that starts or ends at zero, which places 0 to 65535
        span.
        """
        real = self.table_type
        scale, unit = (np.array(real(span) / 65535) for span in (width, 2))
        zero_point = 32767 if is_negative else -32768
        knots = knots_of(lambda at: function(at.astype(np.float64)), scale, zero_point, unit)
        return interpolate(emit, knots, emit.clamp(place, 0, 65535), 7)


def _leading_zeros(emit: Emitter, total: SSAValue) -> SSAValue:
    return emit.apply(math_ops.CountLeadingZerosOp, emit.bit_or(total, 1))


def _shift_less_leading_zeros(emit: Emitter, x: SSAValue, bits: int, total: SSAValue) -> SSAValue:
    """Divides an i64 that is not negative by 2^(bits - the total's leading zeros), and rounds."""
    zeros = emit.convert(_leading_zeros(emit, total), i64)
    return shift_to_nearest(emit, emit.shift_left(x, zeros), bits)
