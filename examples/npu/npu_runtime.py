"""
The imaginary chip's bits, as a runtime. Convolutions get the chip's rounding, and the other layers
run beside it on TFLite Micro.

    pip install examples/npu
    quant-run model.tflite --runtime npu ...
"""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from quantdialect.runtimes import Codes, FormulaEmitter, Target, TfliteMicro

MULTIPLIER_BITS = 15


class NpuRuntime(TfliteMicro):
    name = "npu"
    calibration = replace(TfliteMicro.calibration, activation_widths=(8,), weight_widths=(8,))

    def requantize(
        self, emit: FormulaEmitter, x: Codes, to: Target, kernel: str | None
    ) -> SSAValue:
        """Emits `(sum * multiplier >> shift) + zero_point`, which rounds down."""
        if kernel != "conv":
            return super().requantize(emit, x, to, kernel)
        if (x.storage.bits, to.storage.bits) != (32, 8):
            raise ValueError("the chip rescales only 32-bit sums, and only to 8 bits")

        # NumPy works at compile time, on a scale for each channel.
        fraction, exponent = np.frexp(x.scale / to.scale)
        multiplier = np.ldexp(fraction, MULTIPLIER_BITS).astype(np.int64)
        shift = np.minimum(MULTIPLIER_BITS - exponent, 63)
        if (shift < 0).any():
            raise ValueError(f"the chip cannot scale sums up by 2^{MULTIPLIER_BITS} or more")

        # `emit` writes the ops for one element, and `table` gives that element's constant.
        product = emit.mul(x.centered(emit, i64), emit.table(multiplier, i64))
        steps = emit.shift_right(product, emit.table(shift, i64))
        return to.saturate(emit, emit.add(steps, emit.table(to.zero_point, i64)))
