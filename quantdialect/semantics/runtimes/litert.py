"""LiteRT's reference kernels, where they differ from TFLite Micro's."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np
from xdsl.dialects import math
from xdsl.dialects.builtin import f32, f64, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.params.functions import Activation, Function, Resizing
from quantdialect.semantics.codes import Codes, Target
from quantdialect.semantics.functions import Taps, every_step
from quantdialect.semantics.runtimes import tflite_fixed_point as fixed
from quantdialect.semantics.runtimes.arithmetic import Arithmetic
from quantdialect.semantics.runtimes.runtime import TfliteRules
from quantdialect.semantics.runtimes.tflite_fixed_point import away, double, single
from quantdialect.semantics.runtimes.tflite_functions import look_up_steps
from quantdialect.semantics.runtimes.tflite_micro import TfliteMicro, check_kernel
from quantdialect.semantics.runtimes.tflite_recurrent import LitertLstmSteps
from quantdialect.support.arrays import Array


class Litert(TfliteMicro):
    """LiteRT with its reference kernels and no delegate."""

    name = "litert"
    tflite = TfliteRules(operators="litert", shifts_int16_addends=True)

    hard_swish_factor_type: ClassVar[type[np.floating]] = np.float32
    softmax_table_type: ClassVar[type[np.floating]] = np.float64
    function_kinds: ClassVar[tuple[str, ...]] = (
        *TfliteMicro.function_kinds,
        "EXP",
        "GELU",
        "LOG",
        "SQRT",
    )
    asymmetric_kernels: ClassVar[tuple[str, ...]] = ("matmul", "conv", "transpose_conv")
    batch_weight_widths: ClassVar[tuple[int, ...]] = (8,)
    quantized_axes: ClassVar[int] = 1

    def inside(self, layer: str) -> Arithmetic:
        return LitertLstmSteps() if layer == "lstm" else super().inside(layer)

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
        """Looks up an 8-bit logistic or tanh in a table that is filled in f32."""
        if x.storage.bits != 8 or activation.function not in (Function.LOGISTIC, Function.TANH):
            return super().activation(emit, x, activation, to)
        check_kernel(x, to)
        # NumPy's f32 functions vary with the processor, so these are rounded from f64.
        real = double(single(x.scale.item()) * single(every_step(x)))
        with np.errstate(over="ignore", invalid="ignore"):
            if activation.function == Function.TANH:
                results = tanhf(real)
            else:
                results = 1 / (1 + single(np.exp(-real)))
            steps = away(results * (1 / single(to.scale.item())))
        return look_up_steps(emit, x, np.nan_to_num(steps), to)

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


def tanhf(x: Array) -> Array:
    """Computes tanh in f32 by glibc's steps, since the last bit can tip a code."""
    growth, decay = (single(np.expm1(sign * 2 * np.abs(x))) for sign in (1, -1))
    return np.copysign(
        np.where(np.abs(x) >= 1, 1 - 2 / (growth + 2), -decay / (decay + 2)), single(x)
    )


def _is_uint8(side: Codes | Target) -> bool:
    return side.storage.name == "u8"
