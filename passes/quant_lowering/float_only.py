"""`quantize_and_dequantize`."""

import numpy as np
from xdsl.dialects.builtin import f16
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import QuantizeAndDequantizeOp
from quantdialect.params.promotion import float_grid_compute_type
from quantdialect.passes.quant_lowering.ranks import ranked
from quantdialect.semantics.float_only import quantize_and_dequantize
from quantdialect.support.diagnostics import warn
from quantdialect.support.elements import dtype_of, float_type_of

# TFLite's GPU kernel keeps an f16 scale just above the smallest normal number.
_F16_SCALE_FLOOR = float(np.float32(0.000062))
_F16_EXACT_STEPS = 2048


def lower_quantize_and_dequantize(emit: Emitter, op: QuantizeAndDequantizeOp) -> SSAValue:
    low, high, scale = op.min.value.data, op.max.value.data, op.scale.value.data
    element = element_of(op.input.type)
    promoted = float_type_of(float_grid_compute_type(dtype_of(element), low, high, scale))
    if op.precision == f16:
        scale = _f16_scale(op, low, high, scale)

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        return quantize_and_dequantize(emit, x, low, high, scale, op.precision or promoted)

    return emit.elementwise(ranked(emit, op.input), element, body)


def _f16_scale(op: QuantizeAndDequantizeOp, low: float, high: float, scale: float) -> float:
    advice = "drop 'precision' to compute in a wider type"
    if scale < _F16_SCALE_FLOOR:
        warn(op, f"has its scale {scale:g} raised to {_F16_SCALE_FLOOR:g} in f16; {advice}")
        scale = _F16_SCALE_FLOOR
    if (steps := round((high - low) / scale)) > _F16_EXACT_STEPS:
        warn(op, f"has {steps + 1} levels, which do not fit f16; {advice}")
    return scale
