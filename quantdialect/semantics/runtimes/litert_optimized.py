"""LiteRT's optimized kernels on x86-64 with AVX2, where they differ from its reference kernels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import Shape, shape_of
from quantdialect.dialect.qnn import ConvOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import Grids
from quantdialect.params.functions import Activation, Function
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import FloatSoftmax, SoftmaxSteps
from quantdialect.semantics.runtimes import tflite_activations as activations
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.arithmetic import Average
from quantdialect.semantics.runtimes.litert import Litert
from quantdialect.semantics.runtimes.tflite_fixed_point import QuantizedMultiplier, double, single
from quantdialect.semantics.runtimes.tflite_micro import check_kernel
from quantdialect.semantics.vectors import count_left_over, is_left_over

LAYER_KERNELS = {"conv": "gemm", "matmul": "gemm", "transpose_conv": "col2im"}
"""The optimized kernel that takes the place of each reference kernel."""

_FIXED_POINT = {
    Function.LOGISTIC: (activations.logistic_of_fraction, (-12,)),
    Function.TANH: (activations.tanh_of_fraction, (-12, -11)),
}
"""The 16-bit kernels that take the table's place, where a scale is 2 to one of these powers."""


class LitertOptimized(Litert):
    """The kernels that run what a delegate leaves. It lacks those that XNNPACK always takes."""

    def check_product(self, kernel: str, x: Grids, w: Grids, to: Grids) -> None:
        super().check_product("matmul" if kernel in LAYER_KERNELS.values() else kernel, x, w, to)

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Takes the second tie upward, but for the elements after the last whole vector."""
        layer = x.product
        if kernel is None and are_bytes(x, to):
            return _ties_upward(emit, x, to, x.shape, 16)
        if kernel == "col2im":
            return _ties_upward(emit, x, to, *_col2im_vectors(layer, x, to))
        if kernel == "gemm" and not (isinstance(layer, ConvOp) and layer.groups > 1):
            return _ties_upward(emit, x, to)
        return super().requantize(emit, x, to, kernel)

    def sum(self, emit: FormulaEmitter, of: Average, to: Target) -> SSAValue:
        """Rescales the sum in f32, with ties away from zero."""
        check_kernel(of.input, to)
        factor, count, zero = ratio(of.input, to), of.count.item(), of.input.zero_point.item()
        total = emit.convert(emit.add(of.total.centered(emit, i32), count * zero), f32)
        offset = -np.float32(zero) * factor * np.float32(count)
        steps = emit.add(emit.mul(total, factor.item()), offset.item())
        return fixed.code_of(emit, emit.apply(math_ops.RoundOp, steps), to)

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        if x.storage.bits == 16 and activation.function in _FIXED_POINT:
            check_kernel(x, to)
            formula, exponents = _FIXED_POINT[activation.function]
            if (exponent := activations.power_of_two(x.scale.item()) or 0) in exponents:
                value = fixed.saturating_shift(emit, x.centered(emit, i32), exponent + 12, 16)
                return fixed.regridded(emit, formula(emit, value, 3), 2**-15, to)
        return super().activation(emit, x, activation, to)

    def softmax(self, x: Codes, beta: float, length: int, to: Target) -> SoftmaxSteps:
        check_kernel(x, to)
        if x.storage.bits != 8:
            return super().softmax(x, beta, length, to)
        return _Softmax(x, beta, length, to, self)

    def log_softmax(self, x: Codes, length: int, to: Target) -> SoftmaxSteps:
        # For its checks of the types.
        super().log_softmax(x, length, to)
        return _LogSoftmax(x, 1, length, to, self)

    def regridded(
        self,
        emit: FormulaEmitter,
        grid: Codes | Target,
        kernel: Callable[[Target], SSAValue],
        to: Target,
    ) -> SSAValue:
        """Runs a kernel whose result must have `grid`, and the QUANTIZE that a converter adds."""
        own = Target(grid.storage, grid.scale, grid.zero_point, to.clamp)
        if _grid(own) == _grid(to):
            return kernel(to)
        low, high = (end - own.zero_point.item() for end in own.storage.full_range)
        codes = Codes(kernel(own), own.storage, own.scale, own.zero_point, low, high)
        return self.requantize(emit, codes, to, None)


@dataclass(frozen=True)
class _Softmax(FloatSoftmax):
    """Emits round(power * (1 / (sum(powers) * sy))) + zy, all in f32."""

    runtime: LitertOptimized

    def power(self, emit: FormulaEmitter, distance: SSAValue) -> SSAValue:
        exponents = -single(self.x.scale.item()) * single(self.beta) * single(np.arange(256))
        return emit.look_up(single(np.exp(double(exponents))), f32, distance)

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        return emit.div(emit.constant(1, f32), emit.mul(total, single(self._grid.scale).item()))

    def share(
        self, emit: FormulaEmitter, power: SSAValue, total: SSAValue, reciprocal: SSAValue
    ) -> SSAValue:
        share = emit.mul(power, reciprocal)
        if self.to.storage.is_signed:
            return self._code(emit, emit.apply(math_ops.RoundOp, share))
        return self._code(emit, emit.apply(math_ops.FloorOp, emit.add(share, 0.5)))

    def _code(self, emit: FormulaEmitter, steps: SSAValue) -> SSAValue:
        def kernel(to: Target) -> SSAValue:
            return fixed.code_of(emit, steps, to)

        return self.runtime.regridded(emit, self._grid, kernel, self.to)

    @property
    def _grid(self) -> Target:
        """Gives the kernel's grid. For int8 it takes none but about the usual one."""
        to = self.to
        is_usual = abs(to.scale.item() * 256 - 1) <= 1e-3 and to.zero_point.item() == -128
        if is_usual or to.storage.name != "i8":
            return to
        return replace(to, scale=single(1 / 256), zero_point=np.array(-128))


class _LogSoftmax(_Softmax):
    """Emits round(16 * sx * code - 16 * (sx * largest + log(sum(powers)))) + zy, in f32."""

    def reciprocal(self, emit: FormulaEmitter, total: SSAValue) -> SSAValue:
        # In f64, so that every engine gives the nearest f32.
        return emit.convert(emit.apply(math_ops.LogOp, emit.convert(total, f64)), f32)

    def log_share(
        self, emit: FormulaEmitter, distance: SSAValue, largest: SSAValue, *row: SSAValue
    ) -> SSAValue:
        scale, (_, logarithm) = single(self.x.scale).item(), row
        code, top = (emit.convert(x, f32) for x in (emit.sub(largest, distance), largest))
        offset = emit.mul(emit.add(emit.mul(top, scale), logarithm), 16)
        steps = emit.sub(emit.mul(code, 16 * scale), offset)
        return self._code(emit, emit.apply(math_ops.RoundEvenOp, steps))

    @property
    def _grid(self) -> Target:
        highest = self.to.storage.full_range[1]
        return replace(self.to, scale=single(1 / 16), zero_point=np.array(highest))


def _col2im_vectors(layer: ProductOp | None, total: Codes, to: Target) -> tuple[Shape | None, int]:
    """Gives the shape that a TRANSPOSE_CONV rescales at once, and the lanes of its vectors."""
    if to.storage.name == "u8" or not isinstance(layer, ConvOp):
        return total.shape, 16
    sizes = zip(layer.layout, shape_of(layer.result.type), strict=True)
    return tuple(size if axis == "C" else 1 for axis, size in sizes), 8


def _ties_upward(
    emit: FormulaEmitter, x: Codes, to: Target, shape: Shape | None = (), lanes: int = 1
) -> SSAValue:
    """
    Rounds twice as the reference does, but takes the second tie upward, except in what is left of
    `shape` after its whole vectors.
    """
    factor = QuantizedMultiplier.of(fixed.ratio(x, to))
    if (factor.exponent >= 0).all() or x.low >= 0:
        return fixed.code_of(emit, fixed.multiply(emit, x.centered(emit, i32), factor), to)
    if shape is None:
        raise ValueError("the QUANTIZE that would follow it rounds by an element's place")
    steps, bits = x.centered(emit, i32), (-factor.exponent).clip(min=0).astype(np.int64)
    if (factor.exponent > 0).any():
        steps = emit.shift_left(steps, emit.table(factor.exponent.clip(min=0), i32))
    high = fixed.times(emit, emit.convert(steps, i64), emit.table(factor.mantissa, i64))
    half = emit.table((1 << bits) >> 1, i64)
    if count_left_over(shape, lanes):
        is_down = emit.bit_and(is_left_over(emit, shape, lanes), emit.compare("slt", high, 0))
        half = emit.select(is_down, emit.table(((1 << bits) - 1) >> 1, i64), half)
    return fixed.code_of(emit, emit.shift_right(emit.add(high, half), emit.table(bits, i64)), to)


def ratio(x: Codes | Grids, to: Target | Grids) -> np.float32:
    """Divides two tensors' scales in f32."""
    return np.float32(x.scale.item()) / np.float32(to.scale.item())


def are_bytes(*sides: Codes | Target | Grids) -> bool:
    """Whether each side has 8 bits, with one scale and zero point."""
    return all(s.storage.bits == 8 and s.scale.size == s.zero_point.size == 1 for s in sides)


def _grid(to: Target) -> tuple[str, float, int]:
    return to.storage.name, single(to.scale).item(), to.zero_point.item()
