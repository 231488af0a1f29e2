"""TensorFlow's fake-quant kernels, step for step. Every value has the type of the input."""

from xdsl.dialects import math
from xdsl.ir import SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.params.floats import limits
from quantdialect.params.rounding import Rounding
from quantdialect.params.storage import Storage
from quantdialect.semantics.rounding import round_to_whole
from quantdialect.support.elements import dtype_of


def fake_quant_steps(
    emit: ScalarEmitter,
    x: SSAValue,
    lowest_steps: SSAValue,
    scale: SSAValue,
    inverse_scale: SSAValue | None,
    rounding: Rounding,
) -> SSAValue:
    """The whole steps from zero to `x`. The kernel counts them from the lowest code first."""
    above_lowest = emit.sub(x, emit.mul(lowest_steps, scale))
    steps = _in_steps(emit, above_lowest, scale, inverse_scale)
    return _round(emit, emit.add(steps, lowest_steps), rounding)


def quantize_and_dequantize_steps(
    emit: ScalarEmitter,
    x: SSAValue,
    scale: SSAValue,
    inverse_scale: SSAValue | None,
    rounding: Rounding,
) -> SSAValue:
    return _round(emit, _in_steps(emit, x, scale, inverse_scale), rounding)


def fake_quant(
    emit: ScalarEmitter,
    x: SSAValue,
    low: SSAValue,
    high: SSAValue,
    storage: Storage,
    multiplies: bool,
) -> SSAValue:
    """The whole kernel, for a range that is known only at run time."""
    width, levels = emit.sub(high, low), emit.constant(storage.max - storage.min, x.type)
    scale = emit.div(width, levels)
    inverse_scale = emit.div(levels, width) if multiplies else None
    lowest, highest = emit.constant(storage.min, x.type), emit.constant(storage.max, x.type)
    zero_point = emit.clamp(emit.sub(lowest, emit.div(low, scale)), lowest, highest)
    zero_point = round_to_whole(emit, zero_point, Rounding.NEAREST_AWAY)
    lowest_steps, highest_steps = emit.sub(lowest, zero_point), emit.sub(highest, zero_point)
    x = _between(emit, x, emit.mul(lowest_steps, scale), emit.mul(highest_steps, scale))
    steps = fake_quant_steps(emit, x, lowest_steps, scale, inverse_scale, Rounding.NEAREST_UP)
    is_empty = emit.bit_and(emit.compare("oeq", low, 0), emit.compare("oeq", high, 0))
    return emit.select(is_empty, 0, emit.mul(steps, scale))


def quantize_and_dequantize(
    emit: ScalarEmitter,
    x: SSAValue,
    low: SSAValue,
    high: SSAValue,
    lowest: SSAValue,
    highest: SSAValue,
    rounding: Rounding,
    clamps: bool,
) -> SSAValue:
    """The whole kernel, from a range and the lowest and highest code."""

    def codes_per_unit(code: SSAValue, end: SSAValue) -> SSAValue:
        is_one_sided = emit.compare("ule", emit.mul(code, end), 0)
        return emit.select(is_one_sided, limits(dtype_of(x.type)).largest, emit.div(code, end))

    below, above = codes_per_unit(lowest, low), codes_per_unit(highest, high)
    is_set_by_low = emit.compare("olt", below, above)
    inverse_scale = emit.select(is_set_by_low, below, above)
    scale = emit.select(is_set_by_low, emit.div(low, lowest), emit.div(high, highest))
    if clamps:
        low = emit.select(is_set_by_low, low, emit.mul(lowest, scale))
        high = emit.select(is_set_by_low, emit.mul(highest, scale), high)
        x = _between(emit, x, low, high)
    return emit.mul(quantize_and_dequantize_steps(emit, x, scale, inverse_scale, rounding), scale)


def _in_steps(
    emit: ScalarEmitter, x: SSAValue, scale: SSAValue, inverse_scale: SSAValue | None
) -> SSAValue:
    return emit.div(x, scale) if inverse_scale is None else emit.mul(x, inverse_scale)


def _round(emit: ScalarEmitter, x: SSAValue, rounding: Rounding) -> SSAValue:
    if rounding == Rounding.NEAREST_UP:
        # The addition rounds too, so this is not the exact mode: 0.49999997 becomes 1.
        return emit.apply(math.FloorOp, emit.add(x, 0.5))
    return round_to_whole(emit, x, rounding)


def _between(emit: ScalarEmitter, x: SSAValue, low: SSAValue, high: SSAValue) -> SSAValue:
    """A clamp that keeps a NaN and the sign of a zero."""
    x = emit.select(emit.compare("ogt", x, high), high, x)
    return emit.select(emit.compare("olt", x, low), low, x)
