"""
A default LiteRT interpreter on x86-64. It hands what XNNPACK takes to that delegate, and runs the
rest on its optimized kernels.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import Shape
from quantdialect.dialect.qnn.types import Grids, SumStorage, grids_of
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.functions import Activation, Coordinates, Function, Resizing
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.semantics import functions
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import Taps, shift_to_nearest
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.litert_optimized import (
    LAYER_KERNELS,
    LitertOptimized,
    are_bytes,
    ratio,
)
from quantdialect.semantics.runtimes.onnxruntime import rescale
from quantdialect.semantics.runtimes.own import product
from quantdialect.semantics.runtimes.runtime import TfliteOperator, TfliteRules
from quantdialect.semantics.runtimes.tflite_fixed_point import double, single
from quantdialect.semantics.runtimes.tflite_functions import tanhf
from quantdialect.semantics.runtimes.tflite_micro import check_kernel, is_asymmetric
from quantdialect.semantics.vectors import count_left_over
from quantdialect.support.arrays import Array

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
_COMPARED = {
    *("ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "SQUARED_DIFFERENCE", "PRELU", "MAXIMUM", "MINIMUM"),
    *("QUANTIZE", "DEQUANTIZE", "CAST", "SOFTMAX", "L2_NORMALIZATION", "LOGISTIC", "TANH", "ELU"),
    *("HARD_SWISH", "LEAKY_RELU", "RELU", "RELU6", "RELU_N1_TO_1", "GELU", "EXP", "LOG", "SQRT"),
    *("RSQRT", "ABS", "NEG", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "ARG_MIN"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "SELECT"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", *_LAYERS),
    *("CONCATENATION", "PACK", "UNPACK", "PAD", "PADV2", "RESHAPE", "SQUEEZE", "EXPAND_DIMS"),
    *("SHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "TILE", "SELECT_V2"),
    *("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "BROADCAST_TO", "MIRROR_PAD", "REVERSE_V2"),
    *("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "SPACE_TO_DEPTH", "DEPTH_TO_SPACE", "FILL"),
    *("ZEROS_LIKE", "DYNAMIC_UPDATE_SLICE", "STABLEHLO_COMPOSITE", "READ_VARIABLE"),
    *("ASSIGN_VARIABLE", "UNIDIRECTIONAL_SEQUENCE_LSTM", "SVDF", "LOG_SOFTMAX", "FLOOR_MOD"),
}
"""The operators that the tests compare with the interpreter. Any other is refused on codes."""

_DELEGATED = {
    **dict.fromkeys(("ADD", "SUB", "MUL", "BATCH_MATMUL", "MAX_POOL_2D"), ()),
    **dict.fromkeys(("QUANTIZE", "LEAKY_RELU", "LOGISTIC", "TANH", "ELU"), ()),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (1, 2)),
    **dict.fromkeys(("MEAN", "SUM", "RESIZE_BILINEAR"), (1,)),
    "TRANSPOSE_CONV": (0, 1, 3),
}
"""The operators with XNNPACK's arithmetic, and which of their inputs must be constants."""

_REPRODUCED_WITHOUT = ("CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "MAX_POOL_2D")
"""Those whose optimized kernel is reproduced too."""

_BYTES = ("INT8", "UINT8")
_TINY = np.finfo(np.float32).tiny
_SAME, _INT64 = 0, 4
_MAX_RANK = 6
_RESIZE_BITS = 11


def _logistic(x: Array) -> Array:
    power = np.exp(double(x).clip(-100, 100))
    return power / (1 + power)


def _elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(double(x)), x)


_TABULATED: dict[Function, Callable[[Array], Array]] = {
    Function.LOGISTIC: _logistic,
    Function.TANH: tanhf,
    Function.ELU: _elu,
}


class Xnnpack(LitertOptimized):
    """LiteRT as `Interpreter(model)` runs it on x86-64, with the XNNPACK delegate."""

    name = "xnnpack"
    tflite = TfliteRules(
        shifts_int16_addends=True,
        takes_literts_loops=True,
        reads_softmax_scale=True,
        keeps_infinite_extrema=True,
    )

    def check_operator(self, operator: TfliteOperator) -> None:
        kind, y = operator.kind, operator.outputs[0]
        has_codes = [t and (t.scales.size or t.type == "INT4") for t in (*operator.inputs, y)]
        if not any(has_codes):
            return
        if kind not in _COMPARED:
            raise ValueError(f"its {kind} kernel is not reproduced")
        if kind in _LAYERS and y.type == "FLOAT32":
            raise ValueError(f"its hybrid {kind} is not reproduced")
        x, obstacle = operator.inputs[0], _obstacle(operator)
        if obstacle and kind not in _REPRODUCED_WITHOUT:
            raise _not_delegated(obstacle)
        keeps_grid = kind in ("MAX_POOL_2D", "RESIZE_BILINEAR") and _is_delegated(operator)
        if keeps_grid and x and (*x.scales, *x.zero_points) != (*y.scales, *y.zero_points):
            raise ValueError(f"XNNPACK fails on a {kind} that changes the scale")

    def rescaling_kernel(self, operator: TfliteOperator, usual: str) -> str | None:
        if _is_delegated(operator):
            # A maximum is clamped as by the delegate's QUANTIZE, and not as by RELU.
            return None if operator.kind == "MAX_POOL_2D" else usual
        if operator.outputs[0].type in _BYTES:
            return LAYER_KERNELS.get(usual, usual)
        has_bias = any(operator.inputs[2:])
        is_narrow = not has_bias and operator.options.get("QuantizedBiasType") != _INT64
        return LAYER_KERNELS[usual] if usual == "matmul" and is_narrow else usual

    def quantize_rounding(self, to: UniformType) -> Rounding:
        reference = super().quantize_rounding(to)
        return reference if to.blocks() else Rounding.NEAREST_EVEN

    def quantize_kernel(self, to: UniformType, shape: Shape) -> Kernel | None:
        if to.blocks():
            return None
        has_rest = to.storage.bits == 16 and count_left_over(shape, 8)
        return Kernel.RECIPROCAL_IN_EIGHTS if has_rest else Kernel.RECIPROCAL

    def rounds_by_place(self, x: Grids, to: Grids) -> bool:
        return are_bytes(x, to) and not _takes_requantizing(x, to)

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        if isinstance(x.storage, SumStorage):
            if (kernel := _kernel_of_layer(x, kernel)) is None:
                return _end_of_layer(emit, x, to)
        elif kernel is None and are_bytes(x, to) and _takes_requantizing(x, to):
            return _in_256ths(emit, x, ratio(x, to), ratio(x, to), to)
        return super().requantize(emit, x, to, kernel)

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        if code := _combined(emit, a, b, to, 1):
            return code
        if are_bytes(a, b, to) and 255 * (ratio(a, to) + ratio(b, to) + 1) >= 2**15:
            # That kernel wraps at 16 bits.
            raise _not_delegated("an ADD of such different scales")
        return super().add(emit, a, b, to)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _combined(emit, a, b, to, -1) or super().sub(emit, a, b, to)

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        """Rescales the product as a layer's sum. A square comes from a table."""
        factor = single(a.scale) * single(b.scale) / single(to.scale)
        if not are_bytes(a, b, to) or factor.item() < 2**-16:
            return super().mul(emit, a, b, to)
        if factor.item() >= 256:
            raise _not_delegated("a MUL that scales its products by 256 or more")
        if a is b:
            return _through_floats(emit, a, np.square, to)
        return _rescaled(emit, product(emit, a, b), factor, to)

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        check_kernel(of.input, to)
        return self.regridded(emit, of.input, partial(super().average_pool, emit, of), to)

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        return _reduced(emit, of, 1 / single(of.count), to) or super().mean(emit, of, to)

    def sum(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        return _reduced(emit, of, single(1), to) or super().sum(emit, of, to)

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        function = activation.function
        if function in _TABULATED and are_bytes(x, to):
            return _through_floats(emit, x, _TABULATED[function], to)
        if function == Function.LEAKY_RELU and are_bytes(x, to):
            below = (above := ratio(x, to)) * np.float32(activation.alpha)
            if min(above, abs(below)) >= 2**-8 and max(above, below, 2**-8 - below) <= 128:
                return _in_256ths(emit, x, above, below, to)
        elif function == Function.LEAKY_RELU and activation.alpha < 0:
            raise _not_delegated("a 16-bit LEAKY_RELU with a negative slope")
        return super().activation(emit, x, activation, to)

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        if x.storage.bits != 8:
            return super().resize_taps(x, resizing)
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
            return super().resize(emit, corners, weights, to)
        check_kernel(x, to)
        if len(weights) > 2:
            raise ValueError(f"XNNPACK resizes two axes, not {len(weights)}")
        codes = [corner.raw(emit, i32) for corner in corners]
        tables = [emit.table(weight, i32) for weight in weights]
        total = functions.exact_blend(emit, codes, tables, _RESIZE_BITS)
        code = shift_to_nearest(emit, total, _RESIZE_BITS * len(weights))
        return self.regridded(emit, x, partial(_saturated, emit, code), to)


def _takes_requantizing(x: Codes | Grids, to: Target | Grids) -> bool:
    return x.storage.name == to.storage.name and 2**-8 <= float(ratio(x, to)) <= 128


def _kernel_of_layer(total: Codes, kernel: str | None) -> str | None:
    """Names the kernel of LiteRT's that rescales a layer's sums. None if the delegate does."""
    if kernel not in (*LAYER_KERNELS, *LAYER_KERNELS.values(), "batch_matmul"):
        raise ValueError("its kernel for such a sum is not reproduced")
    if (layer := total.product) is None:
        raise ValueError("its kernel depends on the product of the sums, which is not known")
    x, w = (grids_of(operand.type) for operand in layer.operands[:2])
    is_wide = x.storage.bits > 8
    has_offset = kernel == "matmul" and w.storage.name == "i8" and is_asymmetric(w)
    if has_offset or (is_wide and total.storage.bits <= 32):
        return LAYER_KERNELS.get(kernel or "", kernel)
    is_left = kernel in LAYER_KERNELS.values() or (kernel == "batch_matmul" and is_asymmetric(w))
    return kernel if is_wide or is_left else None


def _end_of_layer(emit: FormulaEmitter, total: Codes, to: Target) -> SSAValue:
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
    if not are_bytes(a, b, to):
        return None
    ratios = np.array([ratio(a, to), ratio(b, to)])
    if ratios.min() < 2**-10 or ratios.max() >= 256:
        return None
    bits = 21 - math.frexp(ratios.max())[1]
    first, second = map(int, np.rint(np.ldexp(ratios, bits)))
    terms = emit.mul(a.centered(emit, i32), first), emit.mul(b.centered(emit, i32), sign * second)
    return _code_of(emit, shift_to_nearest(emit, emit.add(*terms), bits), to)


def _reduced(emit: FormulaEmitter, of: Average, weight: Array, to: Target) -> SSAValue | None:
    """Emits round(f32(sum(x)) * m + (zy - count * zx * m)). None if it is not delegated."""
    if not are_bytes(of.input, to):
        return None
    factor, zeros = ratio(of.input, to) * weight, of.count.item() * of.input.zero_point.item()
    offset = single(to.zero_point) - single(zeros) * factor
    total = emit.convert(emit.add(of.total.centered(emit, i32), zeros), f32)
    code = emit.add(emit.mul(total, factor.item()), offset.item())
    return _saturated(emit, emit.apply(math_ops.RoundEvenOp, code), to)


def _in_256ths(
    emit: FormulaEmitter, x: Codes, above: np.float32, below: np.float32, to: Target
) -> SSAValue:
    """Multiplies by a factor with 8 fraction bits, which is `below` for negative values."""
    steps, factor = x.centered(emit, i32), round(256 * above)
    if below != above:
        is_negative = emit.compare("slt", steps, 0)
        factor = emit.select(is_negative, round(256 * below), emit.constant(factor, i32))
    return _code_of(emit, shift_to_nearest(emit, emit.mul(steps, factor), 8), to)


def _through_floats(
    emit: FormulaEmitter, x: Codes, function: Callable[[Array], Array], to: Target
) -> SSAValue:
    """Looks up round(function(X * sx) * (1 / sy) + zy), which is computed in f32."""
    with np.errstate(over="ignore", invalid="ignore"):
        reals = single(function(single(functions.every_step(x)) * single(x.scale.item())))
        codes = reals * (1 / single(to.scale.item())) + single(to.zero_point.item())
    table = np.rint(codes.clip(*to.storage.full_range)).astype(np.int32)
    return _saturated(emit, functions.look_up_code(emit, x, table), to)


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


def _not_delegated(what: str) -> ValueError:
    return ValueError(f"XNNPACK does not take {what}, and LiteRT's own kernel is not reproduced")


def _obstacle(operator: TfliteOperator) -> str | None:
    """Says what keeps an 8-bit operator from the delegate, of what a formula cannot see."""
    kind, options, inputs = operator.kind, operator.options, [*operator.inputs, None, None]
    x, y = inputs[2 if kind == "TRANSPOSE_CONV" else 0], operator.outputs[0]
    if x is None or kind not in _DELEGATED or y.type not in _BYTES:
        return None
    needs_no_axis = x, y, *(t for t in inputs if t and t.type == "UINT8")
    if any(t.axis and t.scales.size == 1 for t in needs_no_axis):
        return "a tensor that has one scale but names an axis"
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


def _is_delegated(operator: TfliteOperator) -> bool:
    return operator.outputs[0].type in _BYTES and not _obstacle(operator)
