"""TFLite Micro's reference kernels: integers alone, by factors formed in f64 from f32 scales."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.dialect.qnn.types import Grids
from quantdialect.dialect.uniform import UniformType
from quantdialect.params import Rounding
from quantdialect.params.functions import (
    COMMON_FUNCTIONS,
    Activation,
    Coordinates,
    Function,
    Resizing,
)
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import SoftmaxSteps, Taps, exact_blend
from quantdialect.semantics.normalizations import NormSteps
from quantdialect.semantics.runtimes import tflite_activations as activations
from quantdialect.semantics.runtimes import tflite_binary as binary
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes import tflite_functions as kernels
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.runtime import CalibrationLimits, Runtime, TfliteRules
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double, ratio
from quantdialect.semantics.runtimes.tflite_normalizations import LogSoftmax8, Norm8
from quantdialect.semantics.runtimes.tflite_softmax import Softmax8, Softmax16
from quantdialect.support.arrays import Array

_RESIZE_BITS = 10


class TfliteMicro(Runtime):
    """TFLite Micro with its reference kernels."""

    name = "tflite-micro"
    calibration = CalibrationLimits(
        weight_widths=(4, 8),
        symmetric_widths=(16,),
        fixed_ranges={"softmax": (0, 1), "logistic": (0, 1), "tanh": (-1, 1)},
        shares_grids=True,
        mixes_widths=False,
    )
    tflite = TfliteRules(
        operators="tflite-micro",
        fills_declared_shapes=True,
        fixes_activation_grids=True,
        relu6_only_clamps=True,
        widens_transposed_sums=True,
        casts_nan_to_zero=True,
        keeps_leading_nan=True,
    )

    hard_swish_factor_type: ClassVar[type[np.floating]] = np.float64
    softmax_table_type: ClassVar[type[np.floating]] = np.float32
    functions = (*COMMON_FUNCTIONS, Function.ABS, Function.ELU, Function.RSQRT)
    asymmetric_kernels: ClassVar[tuple[str, ...]] = ("matmul",)
    """The layers whose weights may have a zero point, if they have one scale."""
    batch_weight_widths: ClassVar[tuple[int, ...]] = ()
    """Those that the second factor of a BATCH_MATMUL may have, besides the first one's."""
    quantized_axes: ClassVar[int] = 0
    """Along how many axes the scale of a QUANTIZE may change."""

    def quantize_rounding(self, to: UniformType) -> Rounding:
        """Rounds `x / scale` in f32, with ties away from zero."""
        if to.expressed_type != f32 or to.storage.float_format or to.storage.bits not in (8, 16):
            raise ValueError("TFLite quantizes only f32, and to integers of 8 or 16 bits")
        if len(to.blocks()) > self.quantized_axes or any(n > 1 for _, n in to.blocks().values()):
            raise ValueError("its QUANTIZE kernel does not take these scales for one tensor")
        return Rounding.NEAREST_AWAY

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Multiplies in fixed point: 32-bit sums round twice, and wider ones once."""
        if "u32" in (x.storage.name, to.storage.name):
            raise ValueError("TFLite has no unsigned codes of 32 bits")
        factor = QuantizedMultiplier.of(ratio(x, to))
        fits_32_bits = max(-x.low - 1, x.high) < 2**31
        if x.storage.bits > 32 and (to.storage.bits > 8 or not fits_32_bits):
            return fixed.code_of(emit, fixed.multiply_wide(emit, x.centered(emit, i64), factor), to)
        return fixed.code_of(emit, fixed.multiply(emit, x.centered(emit, i32), factor), to)

    def check_product(self, kernel: str, x: Grids, w: Grids, to: Grids) -> None:
        """Takes unsigned codes as the signed ones that a converter would move them to."""
        check_kernel(x, to)
        bits, is_batch = x.storage.bits, kernel == "batch_matmul"
        widths = (bits, *self.batch_weight_widths) if is_batch else range(1, 9)
        if to.storage.bits != bits or w.storage.bits not in widths:
            product = f"{bits} by {w.storage.bits} bits that gives {to.storage.bits}"
            raise ValueError(f"TFLite has no kernel for a product of {product}")
        if any(side.storage.bits == 16 and is_asymmetric(side) for side in (x, w, to)):
            raise ValueError("TFLite's products of 16-bit codes need zero points of 0")
        if is_batch:
            check_kernel(w)
        # Narrower weights fit int8 without their zero point.
        elif w.storage.bits == 8 and is_asymmetric(w):
            is_per_tensor = w.scale.size == w.zero_point.size == 1
            if not (bits == 8 and is_per_tensor and kernel in self.asymmetric_kernels):
                raise ValueError("TFLite's kernel needs symmetric weights")

    def add(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _combined(emit, a, b, to, emit.add)

    def sub(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return _combined(emit, a, b, to, emit.sub)

    def mul(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        return fixed.code_of(emit, _product(emit, a, b, to), to)

    def div(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        check_kernel(a, b, to)
        return binary.quotient(emit, a, b, to, is_guarded=False)

    def guarded_div(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        check_kernel(a, b, to)
        return binary.quotient(emit, a, b, to, is_guarded=True)

    def squared_difference(self, emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
        check_alike(a, b, to)
        return binary.squared_difference(emit, a, b, to)

    def prelu(self, emit: FormulaEmitter, x: Codes, alpha: Codes, to: Target) -> SSAValue:
        below, steps = _product(emit, x, alpha, to), x.centered(emit, i32)
        above = fixed.multiply(emit, steps, QuantizedMultiplier.of(ratio(x, to)))
        return fixed.code_of(emit, emit.select(emit.compare("slt", steps, 0), below, above), to)

    def average_pool(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Emits the mean of the codes as they are, with ties away from zero."""
        check_kernel(of.input, to)
        zero_point = self.kernel_zero_point(of.input)
        total = emit.add(of.total.centered(emit, i32), emit.table(zero_point * of.count, i32))
        half = emit.table(of.count // 2, i32)
        nudged = emit.select(
            emit.compare("slt", total, 0), emit.sub(total, half), emit.add(total, half)
        )
        code = emit.apply(arith.DivSIOp, nudged, emit.table(of.count, i32))
        return fixed.regridded(emit, emit.sub(code, zero_point), of.input.scale, to)

    def kernel_zero_point(self, x: Codes) -> int:
        """
        Gives the zero point that the kernel sees. It takes only signed codes, so a converter would
        move unsigned ones.
        """
        return x.zero_point.item() - (0 if x.storage.is_signed else 1 << (x.storage.bits - 1))

    def mean(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """
        Rescales the sum by a mantissa that is moved up as far as is safe, and divided by the count.
        """
        check_kernel(of.input, to)
        mantissa, exponent = QuantizedMultiplier.of(ratio(of.input, to))
        count: int = of.count.item()
        shift = np.minimum(min(count.bit_length() - 1, 32), 31 + exponent)
        factor = QuantizedMultiplier((mantissa << shift) // count, exponent - shift)
        return fixed.code_of(emit, fixed.multiply(emit, of.total.centered(emit, i32), factor), to)

    def sum(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        check_kernel(of.input, to)
        factor = QuantizedMultiplier.of(ratio(of.input, to))
        return fixed.code_of(emit, fixed.multiply(emit, of.total.centered(emit, i32), factor), to)

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        (check_kernel if activation.function in COMMON_FUNCTIONS else check_alike)(x, to)
        is_wide = x.storage.bits == 16
        match activation.function:
            case Function.LOGISTIC:
                return (activations.logistic16 if is_wide else activations.logistic8)(emit, x, to)
            case Function.TANH:
                return (activations.tanh16 if is_wide else activations.tanh8)(emit, x, to)
            case Function.HARD_SWISH:
                return activations.hard_swish(emit, x, to, self.hard_swish_factor_type)
            case Function.LEAKY_RELU:
                return activations.leaky_relu(emit, x, activation.alpha, to)
            case Function.ABS:
                return kernels.absolute(emit, x, to)
            case Function.RSQRT:
                return kernels.rsqrt(emit, x, to)
            case Function.ELU if not is_wide:
                return kernels.from_table(emit, x, kernels.elu_by_exp, to)
            case other:
                raise ValueError(f"the runtime has no {x.storage.bits}-bit kernel for {other}")

    def softmax(self, x: Codes, beta: float, length: int, to: Target) -> SoftmaxSteps:
        check_kernel(x, to)
        if x.storage.bits == 8:
            return Softmax8(x, beta, length, to)
        return Softmax16(x, beta, length, to, self.softmax_table_type)

    def log_softmax(self, x: Codes, length: int, to: Target) -> SoftmaxSteps:
        _check_bytes("log-softmax", x, to)
        return LogSoftmax8(x, 1, length, to)

    def l2_normalize(self, x: Codes, to: Target) -> NormSteps:
        _check_bytes("L2 normalization", x, to)
        return Norm8(to)

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        """Finds the places with 10 fraction bits, which the distance between them has too."""
        numerator, denominator = resizing.spacing
        one = 1 << _RESIZE_BITS
        spacing = (numerator * one + denominator // 2) // denominator
        is_centered = resizing.coordinates == Coordinates.HALF_PIXEL
        places = np.arange(resizing.after) * spacing + (spacing // 2 - one // 2) * is_centered
        below, above, weight = Taps.around(places / one, resizing.before)
        return Taps(below, above, (weight * one).astype(np.int64))

    def resize(
        self, emit: FormulaEmitter, corners: Sequence[Codes], weights: Sequence[Array], to: Target
    ) -> SSAValue:
        """Emits the exact blend of the codes as they are, with ties away from zero."""
        check_kernel(corners[0], to)
        zero_point = self.kernel_zero_point(corners[0])
        codes = [emit.add(corner.centered(emit, i64), zero_point) for corner in corners]
        total = exact_blend(emit, codes, [emit.table(w, i64) for w in weights], _RESIZE_BITS)
        code = fixed.shift_away(emit, total, _RESIZE_BITS * len(weights))
        return fixed.regridded(emit, emit.sub(code, zero_point), corners[0].scale, to)


def _product(emit: FormulaEmitter, a: Codes, b: Codes, to: Target) -> SSAValue:
    check_kernel(a, b, to)
    if max(-a.low, a.high) * max(-b.low, b.high) >= 2**31:
        raise ValueError("TFLite's kernels multiply 16-bit codes only if zero points are 0")
    factor = QuantizedMultiplier.of(double(a.scale) * double(b.scale) / double(to.scale))
    return fixed.multiply(emit, emit.mul(a.centered(emit, i32), b.centered(emit, i32)), factor)


def _combined(
    emit: FormulaEmitter,
    a: Codes,
    b: Codes,
    to: Target,
    combine: Callable[[SSAValue, SSAValue], SSAValue],
) -> SSAValue:
    """
    Adds or subtracts, after both operands gain fraction bits and go to twice the larger scale.
    """
    check_kernel(a, b, to)
    if double(a.scale) == double(b.scale) == double(to.scale):
        # No step below rounds then.
        return fixed.code_of(emit, combine(a.centered(emit, i32), b.centered(emit, i32)), to)
    bits = 15 if max(a.storage.bits, b.storage.bits) == 16 else 20
    common = 2 * max(double(a.scale).item(), double(b.scale).item())
    total = combine(binary.widened(emit, a, bits, common), binary.widened(emit, b, bits, common))
    factor = QuantizedMultiplier.of(common / ((1 << bits) * double(to.scale)))
    return fixed.code_of(emit, fixed.multiply(emit, total, factor), to)


def is_asymmetric(side: Codes | Target | Grids) -> bool:
    """Whether a zero point is not 0, or for unsigned codes not the middle one."""
    middle = 0 if side.storage.is_signed else 1 << (side.storage.bits - 1)
    return bool((side.zero_point != middle).any())


def check_kernel(*sides: Codes | Target | Grids) -> None:
    """
    Raises ValueError unless each side has 8 or 16 bits, one scale, and a zero point that fits.
    """
    for side in sides:
        if side.storage.bits not in (8, 16):
            raise ValueError(f"TFLite's kernel takes 8 or 16 bits, not {side.storage.bits}")
        if side.scale.size > 1 or side.zero_point.size > 1:
            raise ValueError("TFLite's kernel takes one scale and zero point for a tensor")
        lowest, highest = side.storage.full_range
        if not lowest <= side.zero_point.item() <= highest:
            raise ValueError(f"TFLite's kernel cannot take the zero point {side.zero_point.item()}")


def check_alike(*sides: Codes | Target) -> None:
    """Is `check_kernel` for a kernel with one width, whose 16-bit codes have no zero point."""
    check_kernel(*sides)
    if len({side.storage.bits for side in sides}) > 1:
        raise ValueError("TFLite's kernel takes and gives codes of one width")
    if any(side.storage.bits == 16 and is_asymmetric(side) for side in sides):
        raise ValueError("TFLite's kernel needs the zero point 0 for 16-bit codes")


def _check_bytes(job: str, *sides: Codes | Target) -> None:
    check_kernel(*sides)
    if any(side.storage.bits != 8 for side in sides):
        raise ValueError(f"TFLite's {job} takes and gives 8 bits")
