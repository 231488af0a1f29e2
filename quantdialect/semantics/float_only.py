"""Simulated quantization with no integers at all."""

from xdsl.dialects import math
from xdsl.dialects.builtin import AnyFloat, f64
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


def is_clipped(emit: ScalarEmitter, x: SSAValue, low: float, high: float, scale: float) -> SSAValue:
    """Whether the clamp moves `x` further than rounding could, as it does a NaN."""
    x = emit.convert(x, f64)
    excess = emit.apply(math.AbsFOp, emit.sub(x, emit.clamp(x, low, high)))
    return emit.compare("ugt", excess, scale / 2)
