"""ONNX Runtime's x86-64 kernels: exact sums, rescaled in f32 and rounded to even."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest

import numpy as np
from xdsl.dialects import math
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Rounding
from quantdialect.params.functions import Activation, Function, Resizing
from quantdialect.semantics import affine
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import FloatSoftmax, SoftmaxSteps, Taps, real_activation
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.own import product
from quantdialect.semantics.runtimes.runtime import CalibrationLimits, OnnxRules, Runtime
from quantdialect.support.arrays import Array

# Each element of a window takes its own ops, since the order of the sum matters.
_MAX_WINDOW = 4096

# The coefficients of x^8 down to x^0, and of x^10 down to x^0.
_LOGISTIC_ABOVE = (
    4.37031012579801e-11,
    1.15627324459942e-07,
    6.08574864600143e-05,
    8.51377133304701e-03,
    2.48287947061529e-01,
)
_LOGISTIC_BELOW = (
    6.10247389755681e-13,
    5.76102136993427e-09,
    6.29106785017040e-06,
    1.70198817374094e-03,
    1.16817656904453e-01,
    9.93151921023180e-01,
)


class OnnxRuntime(Runtime):
    """A default session of ONNX Runtime on x86-64."""

    name = "onnxruntime"
    # It leaves some groups of signed activations in floats.
    calibration = CalibrationLimits(
        activation_widths=(8,),
        weight_widths=(4, 8),
        is_signed=False,
        fixed_ranges={"softmax": (0, 1)},
    )
    tflite = None
    onnx = OnnxRules(rewrites_as_onnxruntime=True, concatenates_by_table=True)
    falls_back_to_floats = True

    def quantize_rounding(self, to: UniformType) -> Rounding:
        return Rounding.NEAREST_EVEN

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Emits round(f32(sum) * (sx * sw / sy)) + zy."""
        if kernel in (None, "relu"):
            raise ValueError("ONNX Runtime requantizes only sums of products")
        return _rescaled(emit, x, _single(x.scale) / _single(to.scale), to)

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits round(fma(a, A, fma(b, B, zy - fma(A, za, B * zb)))), on the codes as they are."""
        _check_kernel(to, a, b)
        a_ratio, b_ratio = (_single(x.scale) / _single(to.scale) for x in (a, b))
        # The product of an f32 and a code is exact in f64, and so is its sum with another.
        zeros = a_ratio.astype(np.float64) * a.zero_point + b_ratio * _single(b.zero_point)
        total = emit.table(_single(to.zero_point) - _single(zeros), f32)
        for x, ratio in ((b, b_ratio), (a, a_ratio)):
            total = emit.apply(math.FmaOp, x.raw(emit, f32), emit.table(ratio, f32), total)
        return to.saturate(emit, emit.apply(math.RoundEvenOp, total))

    def exchanges_addends(self, a: Sequence[int], b: Sequence[int]) -> bool:
        """Puts second the operand that repeats along the innermost axis, as its kernel needs."""
        pairs = zip_longest(reversed(a), reversed(b), fillvalue=1)
        return next((a_size == 1 for a_size, b_size in pairs if (a_size, b_size) != (1, 1)), True)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        raise ValueError("ONNX Runtime subtracts in floats")

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Emits round(f32((a - za) * (b - zb)) * (sa * sb / sy) + zy)."""
        _check_kernel(to, a, b)
        ratio = emit.table(_single(a.scale) * _single(b.scale) / _single(to.scale), f32)
        scaled = emit.mul(product(emit, a, b).centered(emit, f32), ratio)
        shifted = emit.add(scaled, emit.table(to.zero_point, f32))
        return to.saturate(emit, emit.apply(math.RoundEvenOp, shifted))

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits round(sum((x - zx) * sx) / count / sy + zy), summed in f32 and in order."""
        _check_kernel(to, of.input)
        if of.terms is None:
            return self.mean(emit, of, to)
        if of.count.max() > _MAX_WINDOW:
            raise ValueError(f"its window has more than {_MAX_WINDOW} elements")
        total = reduce(emit.add, (_real(emit, term) for term in of.terms(emit)))
        mean = emit.div(total, emit.table(of.count, f32))
        code = affine.quantize(emit, mean, _grid(emit, to), Rounding.NEAREST_EVEN, add_first=True)
        if of.is_whole is None:
            return code
        return emit.select(of.is_whole(emit), self.mean(emit, of, to), code)

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits round(f32(sum(x - zx)) * (sx / (sy * count))) + zy."""
        _check_kernel(to, of.input)
        ratio = _single(of.total.scale) / (_single(to.scale) * _single(of.count))
        return _rescaled(emit, of.total, ratio, to)

    def prelu(self, emit: FormulaEmitter, x: Codes, alpha: Codes, to: Target) -> SSAValue:
        raise ValueError("ONNX Runtime computes PRelu in floats")

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        """Emits the float function of the dequantized code, quantized."""
        _check_kernel(to, x)
        match activation.function:
            case Function.LOGISTIC:
                y = _logistic(emit, _real(emit, x))
            case Function.LEAKY_RELU:
                y = real_activation(emit, _real(emit, x), activation)
            case other:
                raise ValueError(f"ONNX Runtime computes {other} in floats")
        return affine.quantize(emit, y, _grid(emit, to), Rounding.NEAREST_EVEN, add_first=False)

    def softmax(self, x: Codes, beta: float, length: int, to: Target) -> SoftmaxSteps:
        _check_kernel(to, x)
        if beta != 1:
            raise ValueError("ONNX Runtime's softmax has no beta")
        return _Softmax(x, beta, length, to)

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        raise ValueError("ONNX Runtime's linear resizing of codes is not reproduced")


class _Softmax(FloatSoftmax):
    """
    Emits round(power * floor(1 / sy) / sum(powers)) + zy in f64, from powers and their sum in f32.
    """

    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        return self._power(emit, distance, emit.constant(self.length, i64))

    def powers_at_run_time(self, emit: Emitter, length: SSAValue) -> SSAValue:
        def entry(emit: Emitter) -> SSAValue:
            return self._power(emit, *(emit.convert(n, i64) for n in (emit.loop_index(0), length)))

        return emit.map([256], f32, entry)

    def _power(self, emit: Emitter, distance: SSAValue, length: SSAValue) -> SSAValue:
        """The powers are as large as they can be without a row's sum overflowing."""
        scale = float(_single(self.x.scale).item())
        room = emit.div(
            emit.constant(np.finfo(np.float32).max.item(), f32), emit.convert(length, f32)
        )
        logarithm = emit.convert(emit.apply(math.LogOp, emit.convert(room, f64)), f32)
        headroom = emit.max(emit.sub(emit.convert(logarithm, f64), 5), 0)
        steps = emit.sub(emit.div(headroom, scale), emit.convert(distance, f64))
        return emit.convert(emit.apply(math.ExpOp, emit.mul(steps, scale)), f32)

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        return total

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        levels = emit.table(np.floor(1 / _single(self.to.scale)), f64)
        power, total = emit.convert(power, f64), emit.convert(total, f64)
        steps = emit.apply(math.RoundEvenOp, emit.div(emit.mul(power, levels), total))
        return self.to.saturate(emit, emit.add(steps, emit.table(self.to.zero_point, f64)))


def rescale(emit: Emitter, total: SSAValue, ratio: SSAValue, zero: SSAValue | None) -> SSAValue:
    """Emits round(total * ratio) + zero, in f32."""
    steps = emit.apply(math.RoundEvenOp, emit.mul(total, ratio))
    return steps if zero is None else emit.add(steps, zero)


def real_sum(emit: FormulaEmitter, total: Codes) -> SSAValue:
    """Emits f32(sum) * (sx * sw), as MatMulIntegerToFloat and QGemm give it."""
    return emit.mul(emit.convert(total.centered(emit, i32), f32), emit.table(total.scale, f32))


def _logistic(emit: Emitter, x: SSAValue) -> SSAValue:
    """
    Emits the logistic as a ratio of polynomials, each by Horner's rule with fused multiply-adds.
    """
    x = emit.clamp(x, -18, 18)
    square = emit.mul(x, x)

    def polynomial(coefficients: Sequence[float]) -> SSAValue:
        value = emit.constant(coefficients[0], f32)
        for coefficient in coefficients[1:]:
            value = emit.apply(math.FmaOp, value, square, coefficient)
        return value

    ratio = emit.div(emit.mul(polynomial(_LOGISTIC_ABOVE), x), polynomial(_LOGISTIC_BELOW))
    return emit.clamp(emit.add(ratio, 0.5), 0, 1)


def _grid(emit: FormulaEmitter, side: Codes | Target) -> affine.Grid:
    scale, zero_point = emit.table(_single(side.scale), f32), emit.table(side.zero_point, f32)
    return affine.Grid(side.storage, f32, scale, zero_point)


def _real(emit: FormulaEmitter, x: Codes) -> SSAValue:
    return affine.dequantize(emit, x.value, _grid(emit, x), f32)


def _single(values: Array) -> Array:
    return np.asarray(values, np.float32)


def _rescaled(emit: FormulaEmitter, total: Codes, ratio: Array, to: Target) -> SSAValue:
    if to.storage.bits > 16:
        raise ValueError("ONNX Runtime has no integer kernel that gives more than 16 bits")
    # Its 8-bit kernels add the bias in 32 bits, where a dead channel's may wrap.
    sums = emit.convert(total.centered(emit, i32 if to.storage.bits <= 8 else f32), f32)
    factor = emit.table(ratio, f32)
    zero = emit.table(to.zero_point, f32) if to.zero_point.any() else None
    return to.saturate(emit, rescale(emit, sums, factor, zero))


def _check_kernel(to: Target, *operands: Codes) -> None:
    """Raises ValueError unless all sides have one 8-bit type, per tensor, and no clamp."""
    for side in (to, *operands):
        is_per_tensor = side.scale.size == side.zero_point.size == 1
        if side.storage.bits != 8 or side.storage.name != to.storage.name or not is_per_tensor:
            raise ValueError("ONNX Runtime's kernel needs one 8-bit type, with one scale a tensor")
    if [bound.item() for bound in to.bounds()] != list(to.storage.full_range):
        raise ValueError("ONNX Runtime's kernel cannot clamp to fewer codes than its type has")
