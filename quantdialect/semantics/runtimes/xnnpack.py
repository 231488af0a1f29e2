"""
A default LiteRT interpreter on x86-64. It hands what XNNPACK takes to that delegate, and runs the
rest on its optimized kernels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import Shape
from quantdialect.dialect.qnn.types import Grids, SumStorage
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.functions import Activation, Coordinates, Function, Resizing
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.semantics import functions
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import SoftmaxSteps, Taps, shift_to_nearest
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.litert import Litert
from quantdialect.semantics.runtimes.onnxruntime import rescale
from quantdialect.semantics.runtimes.own import product
from quantdialect.semantics.runtimes.runtime import Runtime, TfliteOperator
from quantdialect.semantics.runtimes.tflite_activations import power_of_two
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double, single
from quantdialect.semantics.runtimes.tflite_functions import tanhf
from quantdialect.semantics.runtimes.tflite_micro import check_kernel, is_asymmetric
from quantdialect.semantics.vectors import count_left_over, is_left_over
from quantdialect.support.arrays import Array

# Xnnpack does not derive from it, so that it has only the kernels that were compared.
_REFERENCE = Litert()

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
_COMPARED = {
    *("ADD", "SUB", "MUL", "PRELU", "MAXIMUM", "MINIMUM", "QUANTIZE", "DEQUANTIZE", "SOFTMAX"),
    *("LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "RELU", "RELU6", "RELU_N1_TO_1", "MEAN"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", *_LAYERS),
    *("CONCATENATION", "PACK", "UNPACK", "PAD", "PADV2", "RESHAPE", "SQUEEZE", "EXPAND_DIMS"),
    *("SHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "TILE"),
}
"""The operators that the tests compare with the interpreter. Any other is refused on codes."""

_DELEGATED = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "BATCH_MATMUL", "MAX_POOL_2D"), ()),
    **dict.fromkeys(("QUANTIZE", "LEAKY_RELU", "LOGISTIC", "TANH"), ()),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (1, 2)),
    **dict.fromkeys(("MEAN", "RESIZE_BILINEAR"), (1,)),
    "TRANSPOSE_CONV": (0, 1, 3),
}
"""The operators with XNNPACK's arithmetic, and which of their inputs must be constants."""

_OPTIMIZED_TRANSPOSE = "optimized_transpose_conv"
_TINY = np.finfo(np.float32).tiny
_SAME, _INT64 = 0, 4
_MAX_RANK = 6
_RESIZE_BITS = 11


class Xnnpack(Runtime):
    """LiteRT as `Interpreter(model)` runs it on x86-64, with the XNNPACK delegate."""

    name = "xnnpack"
    functions = Litert.functions
    calibration = Litert.calibration
    tflite = replace(Litert.tflite, takes_literts_loops=True)

    def check_operator(self, operator: TfliteOperator) -> None:
        kind, output = operator.kind, operator.outputs[0]
        if not any(tensor and tensor.scales.size for tensor in (*operator.inputs, output)):
            return
        if kind not in _COMPARED:
            raise ValueError(f"its {kind} kernel is not reproduced")
        if kind in _LAYERS and output.type == "FLOAT32":
            raise ValueError(f"its hybrid {kind} is not reproduced")
        if kind == "FULLY_CONNECTED" and output.type == "INT16":
            _check_wide_layer(operator)
        if output.type not in ("INT8", "UINT8") and kind != "SOFTMAX":
            return
        if (obstacle := _obstacle(operator)) and kind not in ("MAX_POOL_2D", "TRANSPOSE_CONV"):
            raise _not_delegated(obstacle)
        _check_grids(operator, is_delegated=not obstacle)

    def rescaling_kernel(self, operator: TfliteOperator, usual: str) -> str | None:
        is_delegated = operator.outputs[0].type in ("INT8", "UINT8") and not _obstacle(operator)
        if operator.kind == "MAX_POOL_2D" and is_delegated:
            # It clamps as the delegate's QUANTIZE does, and not as RELU.
            return None
        return _OPTIMIZED_TRANSPOSE if usual == "transpose_conv" and not is_delegated else usual

    def quantize_rounding(self, to: UniformType) -> Rounding:
        reference = _REFERENCE.quantize_rounding(to)
        return reference if to.blocks() else Rounding.NEAREST_EVEN

    def quantize_kernel(self, to: UniformType, shape: Shape) -> Kernel | None:
        if to.blocks():
            return None
        has_rest = to.storage.bits == 16 and count_left_over(shape, 8)
        return Kernel.RECIPROCAL_IN_EIGHTS if has_rest else Kernel.RECIPROCAL

    def check_product(self, kernel: str, x: Grids, w: Grids, to: Grids) -> None:
        _REFERENCE.check_product(kernel, x, w, to)

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        if kernel in ("conv", "transpose_conv", "matmul", "batch_matmul", _OPTIMIZED_TRANSPOSE):
            return _end_of_layer(emit, x, to, kernel)
        if kernel not in (None, "relu") or isinstance(x.storage, SumStorage):
            raise ValueError("its kernel for such a sum is not reproduced")
        if kernel == "relu" or not _are_bytes(x, to):
            return _REFERENCE.requantize(emit, x, to, kernel)
        if x.storage.name == to.storage.name and 2**-8 <= (ratio := _ratio(x, to)) <= 128:
            return _in_256ths(emit, x, ratio, ratio, to)
        return _in_vectors(emit, x, to, 16)

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _combined(emit, a, b, to, 1) or _REFERENCE.add(emit, a, b, to)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _combined(emit, a, b, to, -1) or _REFERENCE.sub(emit, a, b, to)

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Rescales the product as a layer's sum. A square comes from a table."""
        factor = single(a.scale) * single(b.scale) / single(to.scale)
        if not (_are_bytes(a, b, to) and 2**-16 <= factor.item() < 256):
            return _REFERENCE.mul(emit, a, b, to)
        if a is b:
            return _through_floats(emit, a, np.square, to)
        return _rescaled(emit, product(emit, a, b), factor, to)

    def prelu(self, emit: FormulaEmitter, x: Codes, alpha: Codes, to: Target) -> SSAValue:
        return _REFERENCE.prelu(emit, x, alpha, to)

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        check_kernel(of.input, to)
        return self._regridded(emit, of.input, lambda to: _REFERENCE.average_pool(emit, of, to), to)

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits round(f32(sum(x)) * m + (zy - count * zx * m)), on the codes as they are."""
        if not _are_bytes(of.input, to):
            return _REFERENCE.mean(emit, of, to)
        factor = _ratio(of.input, to) * (1 / single(of.count))
        zeros = of.count.item() * of.input.zero_point.item()
        offset = single(to.zero_point) - single(zeros) * factor
        total = emit.convert(emit.add(of.total.centered(emit, i32), zeros), f32)
        code = emit.add(emit.mul(total, factor.item()), offset.item())
        return _saturated(emit, emit.apply(math_ops.RoundEvenOp, code), to)

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        match activation.function, _are_bytes(x, to):
            case Function.LOGISTIC, True:
                return _through_floats(emit, x, _logistic, to)
            case Function.TANH, True:
                return _through_floats(emit, x, lambda real: tanhf(single(real)), to)
            case Function.LEAKY_RELU, True:
                below = (above := _ratio(x, to)) * np.float32(activation.alpha)
                if min(above, abs(below)) >= 2**-8 and max(above, below, 2**-8 - below) <= 128:
                    return _in_256ths(emit, x, above, below, to)
            case Function.LOGISTIC | Function.TANH, False if power_of_two(x.scale.max()) in (
                -12,
                -11,
            ):
                raise _not_delegated(f"a 16-bit {activation.function} of this scale")
            case Function.ELU, True:
                return _through_floats(emit, x, _elu, to)
            case _:
                pass
        return _REFERENCE.activation(emit, x, activation, to)

    def softmax(self, x: Codes, beta: float, length: int, to: Target) -> SoftmaxSteps:
        check_kernel(x, to)
        kind = _Softmax if x.storage.bits == 8 else _REFERENCE.softmax
        return kind(x, beta, length, to)

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        if x.storage.bits != 8:
            return _REFERENCE.resize_taps(x, resizing)
        step = np.divide(*single(resizing.spacing))
        places = np.arange(resizing.after, dtype=np.float32) * step
        if resizing.coordinates == Coordinates.HALF_PIXEL:
            places += step / 2 - np.float32(0.5)
        below, above, weight = Taps.around(places.clip(0, resizing.before - 1), resizing.before)
        return Taps(below, above, np.rint(np.ldexp(weight, _RESIZE_BITS)).astype(np.int32))

    def resize(
        self, emit: FormulaEmitter, corners: Sequence[Codes], weights: Sequence[Array], to: Target
    ) -> SSAValue:
        """Emits the exact blend of the codes, with ties upward."""
        if (x := corners[0]).storage.bits != 8:
            return _REFERENCE.resize(emit, corners, weights, to)
        check_kernel(x, to)
        if len(weights) > 2:
            raise ValueError(f"XNNPACK resizes two axes, not {len(weights)}")
        codes = [corner.raw(emit, i32) for corner in corners]
        tables = [emit.table(weight, i32) for weight in weights]
        total = functions.exact_blend(emit, codes, tables, _RESIZE_BITS)
        code = shift_to_nearest(emit, total, _RESIZE_BITS * len(weights))
        return self._regridded(emit, x, lambda to: _saturated(emit, code, to), to)

    def _regridded(
        self, emit: FormulaEmitter, x: Codes, kernel: Callable[[Target], SSAValue], to: Target
    ) -> SSAValue:
        """Runs a kernel that keeps the grid of `x`, and then the QUANTIZE that a converter adds."""
        own = Target(x.storage, x.scale, x.zero_point, to.clamp)
        if _grid(own) == _grid(to):
            return kernel(to)
        return self.requantize(emit, replace(x, value=kernel(own), constant=None), to, None)


class _Softmax(functions.FloatSoftmax):
    """Emits round(power * (1 / (sum(powers) * sy))) + zy, all in f32."""

    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        exponents = -single(self.x.scale.item()) * single(self.beta) * single(np.arange(256))
        return emit.look_up(single(np.exp(double(exponents))), f32, distance)

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        return emit.div(emit.constant(1, f32), emit.mul(total, single(self.to.scale).item()))

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        share = emit.mul(power, reciprocal)
        if self.to.storage.is_signed:
            steps = emit.apply(math_ops.RoundOp, share)
        else:
            steps = emit.apply(math_ops.FloorOp, emit.add(share, 0.5))
        return self.to.saturate(emit, emit.add(steps, self.to.zero_point.item()))


def _end_of_layer(emit: FormulaEmitter, total: Codes, to: Target, kernel: str) -> SSAValue:
    if total.storage.bits == 16:
        return _REFERENCE.requantize(emit, total, to, kernel)
    if total.factors is None:
        raise ValueError("its kernel depends on the factors of the sums, which are not known")
    (x, w), is_batch = total.factors, kernel == "batch_matmul"
    if total.storage.bits <= 32 and kernel.endswith("transpose_conv"):
        if kernel == _OPTIMIZED_TRANSPOSE or x.storage.bits > 8:
            is_flat = not to.storage.is_signed
            return _in_vectors(emit, total, to, 16 if is_flat else 8, by_channel=not is_flat)
    elif total.storage.bits <= 32 and x.storage.bits > 8:
        raise _not_delegated("16x8 sums of 32 bits")
    if x.storage.bits > 8 or (is_batch and is_asymmetric(w)):
        return _REFERENCE.requantize(emit, total, to, kernel)
    if w.storage.name == "i8" and is_asymmetric(w):
        raise _not_delegated("int8 weights with a zero point")
    if ((factor := single(total.scale) / single(to.scale)) >= 256).any():
        raise ValueError("XNNPACK fails on a layer that scales its sums by 256 or more")
    return _rescaled(emit, total, factor, to)


def _rescaled(emit: FormulaEmitter, total: Codes, factor: Array, to: Target) -> SSAValue:
    """Emits round(f32(total) * factor) + zy, as ONNX Runtime does."""
    zero = emit.table(to.zero_point, f32) if to.zero_point.any() else None
    sums = emit.convert(total.centered(emit, i32), f32)
    return _saturated(emit, rescale(emit, sums, emit.table(factor, f32), zero), to)


def _combined(emit: FormulaEmitter, a: Codes, b: Codes, to: Target, sign: int) -> SSAValue | None:
    """Emits `a + sign * b`, by multipliers of at most 21 bits. None if it is not delegated."""
    if not _are_bytes(a, b, to):
        return None
    ratios = np.array([_ratio(a, to), _ratio(b, to)])
    if ratios.min() < 2**-10 or ratios.max() >= 256:
        return None
    bits = 21 - math.frexp(ratios.max())[1]
    first, second = map(int, np.rint(np.ldexp(ratios, bits)))
    terms = emit.mul(a.centered(emit, i32), first), emit.mul(b.centered(emit, i32), sign * second)
    return _code_of(emit, shift_to_nearest(emit, emit.add(*terms), bits), to)


def _in_256ths(
    emit: FormulaEmitter, x: Codes, above: np.float32, below: np.float32, to: Target
) -> SSAValue:
    """Multiplies by a factor with 8 fraction bits, which is `below` for negative values."""
    steps, factor = x.centered(emit, i32), round(256 * above)
    if below != above:
        is_negative = emit.compare("slt", steps, 0)
        factor = emit.select(is_negative, round(256 * below), emit.constant(factor, i32))
    return _code_of(emit, shift_to_nearest(emit, emit.mul(steps, factor), 8), to)


def _in_vectors(
    emit: FormulaEmitter, x: Codes, to: Target, lanes: int, by_channel: bool = False
) -> SSAValue:
    """
    Rounds twice as the reference does, but takes the second tie upward in each whole vector of
    the tensor, or of its last axis.
    """
    factor = QuantizedMultiplier.of(fixed.ratio(x, to))
    if (factor.exponent >= 0).all() or x.low >= 0:
        return _REFERENCE.requantize(emit, x, to, None)
    if x.shape is None:
        raise ValueError("the QUANTIZE that would follow it rounds by an element's place")
    steps = emit.shift_left(x.centered(emit, i32), emit.table(factor.exponent.clip(min=0), i32))
    high = fixed.times(emit, emit.convert(steps, i64), emit.table(factor.mantissa, i64))
    bits = (-factor.exponent).clip(min=0).astype(np.int64)
    # Half a step rounds ties upward, and one less than that downward.
    half, less = (emit.table(((1 << bits) - n) >> 1, i64) for n in (0, 1))
    shape = [1] * (len(x.shape) - 1) + [x.shape[-1]] if by_channel else x.shape
    is_down = emit.bit_and(is_left_over(emit, (*shape,), lanes), emit.compare("slt", high, 0))
    nudged = emit.add(high, emit.select(is_down, less, half))
    return fixed.code_of(emit, emit.shift_right(nudged, emit.table(bits, i64)), to)


def _through_floats(
    emit: FormulaEmitter, x: Codes, function: Callable[[Array], Array], to: Target
) -> SSAValue:
    """Looks up round(function(X * sx) * (1 / sy) + zy), which is computed in f32."""
    with np.errstate(over="ignore", invalid="ignore"):
        reals = single(function(single(functions.every_step(x)) * single(x.scale.item())))
        codes = reals * (1 / single(to.scale.item())) + single(to.zero_point.item())
    table = np.rint(codes.clip(*to.storage.full_range)).astype(np.int32)
    return _saturated(emit, functions.look_up_code(emit, x, table), to)


def _logistic(x: Array) -> Array:
    power = np.exp(double(x).clip(-100, 100))
    return power / (1 + power)


def _elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(double(x)), x)


def _code_of(emit: FormulaEmitter, steps: SSAValue, to: Target) -> SSAValue:
    zero_point = to.zero_point.item()
    return _saturated(emit, emit.add(steps, zero_point) if zero_point else steps, to)


def _saturated(emit: FormulaEmitter, code: SSAValue, to: Target) -> SSAValue:
    """Clamps to an activation, whose bound `b` is the code round(b / sy + zy)."""
    with np.errstate(over="ignore"):
        low, high = (
            np.rint(single(bound) / single(to.scale) + single(to.zero_point)) - to.zero_point
            for bound in to.clamp
        )
    return to.saturate(emit, code, to.bounds((low, high)))


def _ratio(x: Codes, to: Target) -> np.float32:
    return np.float32(x.scale.item()) / np.float32(to.scale.item())


def _grid(to: Target) -> tuple[str, float, int]:
    return to.storage.name, single(to.scale).item(), to.zero_point.item()


def _are_bytes(*sides: Codes | Target) -> bool:
    """Whether each side has what the delegate needs: 8 bits, with one scale and zero point."""
    return all(s.storage.bits == 8 and s.scale.size == s.zero_point.size == 1 for s in sides)


def _not_delegated(what: str) -> ValueError:
    return ValueError(f"XNNPACK does not take {what}, and LiteRT's own kernel is not reproduced")


def _obstacle(operator: TfliteOperator) -> str | None:
    """Says what keeps an 8-bit operator from the delegate, of what a formula cannot see."""
    kind, options, inputs = operator.kind, operator.options, [*operator.inputs, None, None]
    x, y = inputs[2 if kind == "TRANSPOSE_CONV" else 0], operator.outputs[0]
    if x is None or kind not in _DELEGATED:
        return None
    if any(t.axis and t.scales.size == 1 for t in (x, y)):
        return "one scale with an axis"
    if kind not in _LAYERS and max(len(x.shape), len(y.shape)) > _MAX_RANK:
        return f"more than {_MAX_RANK} axes"
    if any(t and t.data is None for t in (inputs[n] for n in _DELEGATED[kind])):
        return f"a {kind} whose parameters are no constants"
    if kind in ("MAX_POOL_2D", "TRANSPOSE_CONV"):
        weights, is_pool = inputs[1], kind == "MAX_POOL_2D"
        sizes = weights.shape[1:3] if weights else (options["FilterHeight"], options["FilterWidth"])
        has_gaps = np.greater([options["StrideH"], options["StrideW"]], sizes).any()
        if has_gaps and (is_pool or options["Padding"] == _SAME):
            return "strides beyond the window"
    if kind in _LAYERS and kind != "BATCH_MATMUL" and (weights := inputs[1]):
        bias = inputs[3 if kind == "TRANSPOSE_CONV" else 2]
        if bias is None and kind.endswith("CONV_2D"):
            return f"a {kind} without a bias"
        if any(t and not (t.scales.size and (t.scales >= _TINY).all()) for t in (weights, bias)):
            return "weights or a bias with a scale of 0 or none"
        if weights.type == "INT4" and (kind != "FULLY_CONNECTED" or weights.shape[-1] % 2):
            return "int4 weights but for a FULLY_CONNECTED of even depth"
        if kind == "DEPTHWISE_CONV_2D" and options.get("DepthMultiplier", 0) < 1:
            return "an implied depth multiplier"
    return None


def _check_wide_layer(operator: TfliteOperator) -> None:
    """A 16x8 FULLY_CONNECTED takes the reference kernel only if it has, or states, a wide bias."""
    _, weights, bias, *_ = *operator.inputs, None, None
    is_wide = bias is not None or operator.options.get("QuantizedBiasType") == _INT64
    if weights and weights.type != "INT16" and not is_wide:
        raise _not_delegated("a 16x8 FULLY_CONNECTED without a bias")


def _check_grids(operator: TfliteOperator, is_delegated: bool) -> None:
    kind, y = operator.kind, operator.outputs[0]
    grids = {(*t.scales, *t.zero_points) for t in (operator.inputs[0], y) if t}
    if kind in ("MAX_POOL_2D", "RESIZE_BILINEAR") and is_delegated and len(grids) > 1:
        raise ValueError(f"XNNPACK fails on a {kind} that changes the scale")
    if kind == "SOFTMAX" and (x := operator.inputs[0]) and x.type != "INT16":
        codes = np.iinfo(y.type.lower())
        if (*y.scales, *y.zero_points) != (2.0**-codes.bits, codes.min):
            raise ValueError("its SOFTMAX is reproduced only for results that span 0 to 1 exactly")
