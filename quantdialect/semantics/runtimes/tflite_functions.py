"""The kernels of TFLite Micro and LiteRT for tabulated functions, roots and the absolute value."""

import math
from collections.abc import Callable

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, i16, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.arithmetic import magnitude
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.functions import Activation, Function, erfc
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import every_step, look_up_code, shift_to_nearest
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.tflite_elementary import inverse_sqrt, multiply_by
from quantdialect.semantics.runtimes.tflite_fixed_point import (
    QuantizedMultiplier,
    away,
    double,
    single,
)
from quantdialect.support.arrays import Array

RealFunction = Callable[[Array], Array]


def _rounded(function: RealFunction, x: Array) -> Array:
    """NumPy's f32 functions vary with the processor, so these are rounded from f64."""
    return single(function(double(x)))


def tanhf(x: Array) -> Array:
    """Computes tanh in f32 by glibc's steps, since the last bit can tip a code."""
    growth, decay = (_rounded(np.expm1, sign * 2 * np.abs(x)) for sign in (1, -1))
    return np.copysign(np.where(np.abs(x) >= 1, 1 - 2 / (growth + 2), -decay / (decay + 2)), x)


def _erfcf(x: Array) -> Array:
    """Computes erfc in f32 with the roundings of glibc's last steps, on exact series."""
    size, at_one = np.abs(x), np.float32(0.84506291151)
    erf = 1 - erfc(double(size))
    excess = x * single(erf / np.maximum(size, 1e-30) - 1)
    small = np.where(x < 0.25, 1 - (x + excess), 0.5 - (excess + (x - 0.5)))
    rest, tail = single(erf - at_one), _rounded(erfc, size)
    middle = np.where(x < 0, 1 + (at_one + rest), (1 - at_one) - rest)
    return np.select([size < 0.84375, size < 1.25, x < 0], [small, middle, 2 - tail], tail)


def _gelu_by_tanh(x: Array) -> Array:
    return x / 2 * (1 + tanhf(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


IN_F32: dict[Function, RealFunction] = {
    Function.LOGISTIC: lambda x: 1 / (1 + _rounded(np.exp, -x)),
    Function.TANH: tanhf,
    Function.ELU: lambda x: np.where(x < 0, _rounded(np.expm1, x), x),
    Function.EXP: lambda x: _rounded(np.exp, x),
    Function.GELU: lambda x: x / 2 * _erfcf(x * -math.sqrt(0.5)),
    Function.GELU_TANH: _gelu_by_tanh,
    Function.LOG: lambda x: _rounded(Activation(Function.LOG).of, x),
    Function.RSQRT: Activation(Function.RSQRT).of,
}
"""The functions that LiteRT fills tables with, each step rounded as its own is."""


def elu_by_exp(x: Array) -> Array:
    """Computes TFLite Micro's ELU, which takes no `expm1`."""
    return np.where(x < 0, _rounded(np.exp, x) - 1, x)


def from_table(emit: FormulaEmitter, x: Codes, function: RealFunction, to: Target) -> SSAValue:
    """Looks up a code in what `LUTPopulate` makes of `function`, as `LUTLookup` does."""
    scale, result_scale = single(x.scale.item()), single(to.scale.item())
    if x.storage.bits == 8:
        with np.errstate(all="ignore"):
            steps = away(function(scale * single(every_step(x))) * (1 / result_scale))
        table = np.clip(np.nan_to_num(steps), -(2**30), 2**30).astype(np.int32)
        return fixed.code_of(emit, look_up_code(emit, x, table), to)

    def bounded(at: Array) -> Array:
        # At a pole and beyond it, the kernel takes an end of the result's range.
        values, has_pole = function(at), at <= 0
        values = np.where(has_pole & (values == math.inf), result_scale * 32767, values)
        return np.where(has_pole & (values == -math.inf), result_scale * -32768, values)

    knots, place = knots_of(bounded, scale, 0, result_scale), emit.add(x.centered(emit, i32), 32768)
    index = emit.shift_right(place, 7)
    left, right = (emit.look_up(knots, i16, at) for at in (index, emit.add(index, 1)))
    # The slope and the sum wrap at 16 bits.
    rise = emit.mul(emit.convert(emit.sub(right, left), i32), emit.bit_and(place, 127))
    steps = emit.add(left, emit.convert(shift_to_nearest(emit, rise, 7), i16))
    return fixed.code_of(emit, emit.convert(steps, i32), to)


def knots_of(function: RealFunction, scale: Array, zero_point: int, result_scale: Array) -> Array:
    """
    Tabulates a function at every 128th 16-bit code, in the float type of the scales. Each knot
    moves by half of what its chord misses in the middle.
    """
    real = scale.dtype
    first, last = (scale * real.type(code - zero_point) for code in (-32768, 32767))
    step, per_one = (last - first) / 512, 65536 / (result_scale * 32767 - result_scale * -32768)

    def scaled(at: Array) -> Array:
        return np.clip(function(at).astype(real) * per_one, -(2**60), 2**60)

    with np.errstate(all="ignore"):
        places = first + np.arange(513, dtype=real) * step
        ends, middles = scaled(places), away(scaled(places[:-1] + step / 2))
        knots = away(np.append(ends[:-1], scaled(np.array([last]))))
        chords = away((ends[1:] + knots[:-1].astype(real)) / 2)
    knots[:-1] -= away((chords - middles).astype(real) / 2)
    return np.clip(np.nan_to_num(knots), -32768, 32767).astype(np.int16)


def absolute(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    factor = QuantizedMultiplier.of(fixed.ratio(x, to))
    steps = magnitude(emit, x.centered(emit, i32))
    return fixed.code_of(emit, fixed.multiply(emit, steps, factor), to)


def sqrt(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    """Computes the root in f32, and truncates its steps."""
    real = emit.mul(emit.convert(emit.max(x.centered(emit, i32), 0), f32), x.scale.item())
    steps = emit.div(emit.apply(math_ops.SqrtOp, real), to.scale.item())
    return fixed.code_of(emit, emit.convert(emit.clamp(steps, 0, 2**30), i32), to)


def rsqrt(emit: FormulaEmitter, x: Codes, to: Target) -> SSAValue:
    """Rescales the steps' inverse root, which has 20 fraction bits."""
    steps = x.centered(emit, i64)
    mantissa, exponent = inverse_sqrt(emit, emit.max(steps, 0))
    root = multiply_by(emit, emit.constant(1, i64), mantissa, emit.add(exponent, 20))
    unit = np.sqrt(double(x.scale)) * double(to.scale)
    root = fixed.multiply(emit, emit.convert(root, i32), QuantizedMultiplier.of(2**-20 / unit))
    return fixed.code_of(emit, emit.select(emit.compare("sle", steps, 0), 2**30, root), to)
