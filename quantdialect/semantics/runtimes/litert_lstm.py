"""The steps of LiteRT's integer LSTM, which round unlike its ops of the same names."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import i16, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, whole
from quantdialect.builder.formulas import FormulaEmitter, apply_formula
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import shape_of
from quantdialect.params.functions import Activation, Function
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.fixed_point import apply_scale
from quantdialect.semantics.runtimes import tflite_activations as activations
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.tflite_elementary import inverse_sqrt
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double, single

CELL_EXPONENTS = range(-15, -8)
"""LiteRT's LSTM has a tanh for a cell state whose scale is 2 to one of these powers."""

_GATE_BITS = 15
_MEAN_BITS = 10


class LitertLstmSteps(Arithmetic):
    """The formulas of the ops that are `part_of` an LSTM."""

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Multiplies in fixed point, by a factor that is formed in f32."""
        factor = QuantizedMultiplier.of(single(x.scale) / single(to.scale))
        if x.storage.bits > 32:
            return fixed.code_of(emit, fixed.multiply_wide(emit, x.centered(emit, i64), factor), to)
        return fixed.code_of(emit, fixed.multiply(emit, x.centered(emit, i32), factor), to)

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
        if exponent not in CELL_EXPONENTS and activation.function == Function.TANH:
            # The reader has marked such a layer as one that LiteRT lacks.
            return activations.tanh16(emit, x, to)
        if exponent not in CELL_EXPONENTS:
            raise ValueError(f"LiteRT's LSTM has no {activation.function} in steps of 2^{exponent}")
        fraction = formula(emit, x.centered(emit, i32), _GATE_BITS + exponent)
        return fixed.regridded(emit, fraction, 2.0**-_GATE_BITS, to)


def lstm_layer_norm(
    emit: Emitter, rows: SSAValue, weights: SSAValue, scale: float, bias: SSAValue
) -> SSAValue:
    """
    Emits LiteRT's layer norm of a matrix of 16-bit codes, in steps of 2^-12. The codes of `weights`
    count steps of `scale`, and those of `bias` are 2^10 times finer.
    """
    _, count = shape = shape_of(rows.type)
    factor = QuantizedMultiplier.of(double(scale))
    factor = factor._replace(exponent=factor.exponent + 12)
    least_variance = max(1, int(min(single(10000) * single(scale), 2**30)))

    def add_square(emit: Emitter, x: SSAValue, total: SSAValue) -> SSAValue:
        return Accumulator.products(i64).body(emit, x, x, total)

    def mean_of(emit: Emitter, total: SSAValue) -> SSAValue:
        return emit.apply(arith.DivSIOp, emit.shift_left(total, _MEAN_BITS), count)

    def inverse_deviation(emit: Emitter, mean: SSAValue, squares: SSAValue) -> SSAValue:
        """Packs the shift above the mantissa, so that one loop finds both."""
        # The kernel divides by the count exactly only if that is a power of two.
        spread = emit.sub(emit.mul(squares, (1 << 2 * _MEAN_BITS) // count), emit.mul(mean, mean))
        variance = emit.shift_right(spread, 2 * _MEAN_BITS)
        variance = emit.select(emit.compare("slt", variance, 1), least_variance, variance)
        mantissa, exponent = inverse_sqrt(emit, variance)
        shift = emit.sub(emit.constant(31, i64), exponent)
        return emit.bit_or(emit.shift_left(shift, 32), mantissa)

    def normalized(emit: FormulaEmitter, *scalars: SSAValue) -> SSAValue:
        x, mean, inverse, weight, offset = scalars
        centered = emit.sub(emit.shift_left(emit.convert(x, i64), _MEAN_BITS), mean)
        mantissa, shift = emit.bit_and(inverse, fixed.ONE), emit.shift_right(inverse, 32)
        unit = emit.convert(apply_scale(emit, centered, mantissa, shift, double_rounding=True), i32)
        fine = emit.add(emit.mul(unit, emit.convert(weight, i32)), emit.convert(offset, i32))
        steps = emit.convert(fixed.shift_away(emit, emit.convert(fine, i64), _MEAN_BITS), i32)
        return emit.convert(emit.clamp(fixed.multiply(emit, steps, factor), -32768, 32767), i16)

    means = emit.elementwise(reduce(emit, rows, [1], Accumulator.sum(i64)).value, i64, mean_of)
    squares = reduce(emit, rows, [1], Accumulator(i64, 0, add_square))
    inverses = emit.elementwise(means, i64, inverse_deviation, squares)
    per_row = [Indexed(value, [0]) for value in (means, inverses)]
    per_column = [Indexed(value, [1]) for value in (weights, bias)]
    return apply_formula(emit, shape, normalized, whole(rows), *per_row, *per_column)


def _check_one_scale(a: Codes, b: Codes, to: Target) -> None:
    if (a.scale != to.scale).any() or (b.scale != to.scale).any():
        raise ValueError("LiteRT's LSTM adds only codes that have the scale of their sum")
