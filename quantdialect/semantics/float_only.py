"""Simulated quantization with no integers at all."""

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.rounding import Rounding
from quantdialect.semantics.rounding import round_to_whole


def quantize_and_dequantize(
    emit: ScalarEmitter, x: SSAValue, low: float, high: float, scale: float, compute: AnyFloat
) -> SSAValue:
    """away((clamp(x, low, high) - low) / scale) * scale + low, with every step in `compute`."""
    start, step = emit.constant(low, compute), emit.constant(scale, compute)
    distance = emit.sub(emit.clamp(emit.convert(x, compute), start, high, [x.type]), start)
    steps = round_to_whole(emit, emit.div(distance, step), Rounding.NEAREST_AWAY)
    return emit.convert(emit.add(emit.mul(steps, step), start), x.type)
