"""LiteRT's reference kernels, where they differ from TFLite Micro's."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np
from xdsl.dialects import math
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.functions import COMMON_FUNCTIONS, Activation, Function, Resizing
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import Taps
from quantdialect.semantics.normalizations import NormSteps
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes import tflite_functions as kernels
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.litert_lstm import LitertLstmSteps
from quantdialect.semantics.runtimes.runtime import TfliteRules
from quantdialect.semantics.runtimes.tflite_micro import TfliteMicro, check_alike, check_kernel
from quantdialect.semantics.runtimes.tflite_normalizations import Norm8
from quantdialect.support.arrays import Array

_ALWAYS_TABULATED = (Function.EXP, Function.GELU, Function.GELU_TANH, Function.LOG)
_TABULATED = {
    8: (*_ALWAYS_TABULATED, Function.LOGISTIC, Function.TANH, Function.ELU),
    16: (*_ALWAYS_TABULATED, Function.RSQRT),
}


class Litert(TfliteMicro):
    """LiteRT with its reference kernels and no delegate."""

    name = "litert"
    tflite = TfliteRules(operators="litert", shifts_int16_addends=True)

    hard_swish_factor_type: ClassVar[type[np.floating]] = np.float32
    softmax_table_type: ClassVar[type[np.floating]] = np.float64
    functions = tuple(Function)
    asymmetric_kernels: ClassVar[tuple[str, ...]] = ("matmul", "conv", "transpose_conv")
    batch_weight_widths: ClassVar[tuple[int, ...]] = (8,)
    quantized_axes: ClassVar[int] = 1

    def inside(self, layer: str) -> Arithmetic:
        """Its SVDF rescales as TFLite Micro's FULLY_CONNECTED does, and not as its own."""
        return LitertLstmSteps() if layer == "lstm" else TfliteMicro()

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """
        Rescales as TFLite Micro does, but for FULLY_CONNECTED: that rounds an f64 product, with
        ties away from zero.
        """
        if kernel != "matmul":
            return super().requantize(emit, x, to, kernel)
        total = x.centered(emit, i64 if x.storage.bits > 32 else i32)
        steps = emit.mul(emit.convert(total, f64), emit.table(fixed.ratio(x, to), f64))
        # Bounded first, since an out-of-range fptosi is poison.
        whole, limit = (i32, 2**30) if to.storage.bits <= 16 else (i64, 2**62)
        steps = emit.select(emit.compare("olt", steps, -limit), -limit, steps)
        steps = emit.select(emit.compare("ogt", steps, limit), limit, steps)
        return fixed.code_of(emit, emit.convert(emit.apply(math.RoundOp, steps), whole), to)

    def kernel_zero_point(self, x: Codes) -> int:
        return x.zero_point.item() if _is_uint8(x) else super().kernel_zero_point(x)

    def activation(
        self, emit: FormulaEmitter, x: Codes, activation: Activation, to: Target
    ) -> SSAValue:
        """Looks most functions up in a table that is filled in f32."""
        function = activation.function
        if function == Function.SQRT:
            check_alike(x, to)
            return kernels.sqrt(emit, x, to)
        if function not in _TABULATED.get(x.storage.bits, ()):
            return super().activation(emit, x, activation, to)
        (check_kernel if function in COMMON_FUNCTIONS else check_alike)(x, to)
        return kernels.from_table(emit, x, kernels.IN_F32[function], to)

    def l2_normalize(self, x: Codes, to: Target) -> NormSteps:
        steps = super().l2_normalize(x, to)
        return Norm8(to, early_bits=7) if _is_uint8(x) else steps

    def resize_taps(self, x: Codes, resizing: Resizing) -> Taps:
        if _is_uint8(x):
            return Taps.around(resizing.places(np.float32), resizing.before)
        return super().resize_taps(x, resizing)

    def resize(
        self, emit: FormulaEmitter, corners: Sequence[Codes], weights: Sequence[Array], to: Target
    ) -> SSAValue:
        """Blends uint8 codes in f32, and others as TFLite Micro does."""
        if not _is_uint8(x := corners[0]):
            return super().resize(emit, corners, weights, to)
        check_kernel(x, to)
        if len(weights) != 2:
            raise ValueError(f"LiteRT resizes two axes, not {len(weights)}")
        rows, columns = ([emit.table(side, f32) for side in (1 - w, w)] for w in weights)
        terms = [
            emit.mul(emit.mul(corners[2 * row + column].raw(emit, f32), rows[row]), columns[column])
            for column in (0, 1)
            for row in (0, 1)
        ]
        code = emit.convert(emit.add(reduce(emit.add, terms), 0.5), i32)
        return fixed.regridded(emit, emit.sub(code, x.zero_point.item()), x.scale, to)


def _is_uint8(side: Codes | Target) -> bool:
    return side.storage.name == "u8"
