"""The steps of TFLite's SVDF and LSTM kernels that round unlike the ops of the same name."""

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.functions import Activation, Function
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.runtimes import tflite_activations as activations
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double, single

CELL_EXPONENTS = range(-15, -8)
"""LiteRT's LSTM has a tanh for a cell state whose scale is 2 to one of these powers."""

_GATE_BITS = 15


class SvdfSteps(Arithmetic):
    """The SVDF of TFLite Micro and of LiteRT."""

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Multiplies in fixed point, by a factor that is formed in f32."""
        factor = QuantizedMultiplier.of(single(x.scale) / single(to.scale))
        if x.storage.bits > 32:
            return fixed.code_of(emit, fixed.multiply_wide(emit, x.centered(emit, i64), factor), to)
        return fixed.code_of(emit, fixed.multiply(emit, x.centered(emit, i32), factor), to)


class LitertLstmSteps(SvdfSteps):
    """LiteRT's LSTM, which rescales its sums as an SVDF does."""

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        _check_one_scale(a, b, to)
        return fixed.code_of(emit, emit.add(a.centered(emit, i32), b.centered(emit, i32)), to)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        _check_one_scale(a, b, to)
        return fixed.code_of(emit, emit.sub(a.centered(emit, i32), b.centered(emit, i32)), to)

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Rounds once on the way to the cell state, by a shift, and else twice."""
        if max(-a.low, a.high) * max(-b.low, b.high) > 2**30:
            raise ValueError("LiteRT's LSTM multiplies codes of 16 bits with the zero point 0")
        product = emit.mul(a.centered(emit, i32), b.centered(emit, i32))
        factor = double(double(a.scale) * double(b.scale) / double(to.scale))
        exponent = activations.power_of_two(factor.item()) if factor.size == 1 else None
        if to.storage.bits == 16 and exponent is not None and -31 < exponent < 0:
            return fixed.code_of(emit, fixed.shift_away(emit, product, -exponent), to)
        return fixed.code_of(
            emit, fixed.multiply(emit, product, QuantizedMultiplier.of(factor)), to
        )

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        """Computes a logistic or a tanh in 16-bit fixed point."""
        formula = {
            Function.LOGISTIC: activations.logistic_of_fraction,
            Function.TANH: activations.tanh_of_fraction,
        }.get(activation.function)
        exponent = activations.power_of_two(x.scale.item())
        if formula is None or exponent is None or x.zero_point.any():
            raise ValueError("LiteRT's LSTM has only a logistic and a tanh, of fixed-point numbers")
        if exponent not in CELL_EXPONENTS:
            raise ValueError(f"LiteRT's LSTM has no {activation.function} in steps of 2^{exponent}")
        fraction = formula(emit, x.centered(emit, i32), _GATE_BITS + exponent)
        return fixed.regridded(emit, fraction, 2.0**-_GATE_BITS, to)


def _check_one_scale(a: Codes, b: Codes, to: Target) -> None:
    if (a.scale != to.scale).any() or (b.scale != to.scale).any():
        raise ValueError("LiteRT's LSTM adds only codes that have the scale of their sum")
