"""Multiplying by a real factor with integers alone."""

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from quantdialect.builder.scalars import ScalarEmitter


def apply_scale(
    emit: ScalarEmitter,
    x: SSAValue,
    mantissa: SSAValue,
    shift: SSAValue,
    *,
    double_rounding: bool,
    excess_bits: int = 0,
) -> SSAValue:
    """
    (x * mantissa + 2^(shift - 1) + c) >> shift on i64 values, which is TOSA's `apply_scale`.

    `c` is 0, or under double rounding with a shift above 31, 2^30 with the sign of `x`.
    `x` must fit 32 + `excess_bits` bits, and `shift` must be at least `excess_bits`.
    """
    bias = emit.shift_left(emit.constant(1, i64), emit.sub(shift, 1))
    if double_rounding:
        # Only the last choice depends on x, so a kernel makes the others once for a channel.
        is_long, zero = emit.compare("sgt", shift, 31), emit.constant(0, i64)
        down, up = (emit.select(is_long, nudge, zero) for nudge in (-(1 << 30), 1 << 30))
        bias = emit.add(bias, emit.select(emit.compare("slt", x, 0), down, up))
    if not excess_bits:
        return emit.shift_right(emit.add(emit.mul(x, mantissa), bias), shift)
    # The product would overflow. In two halves, the low one is shifted early and loses nothing.
    low = emit.mul(emit.bit_and(x, (1 << excess_bits) - 1), mantissa)
    high = emit.mul(emit.shift_right(x, excess_bits), mantissa)
    carried = emit.shift_right(emit.add(low, bias), excess_bits)
    return emit.shift_right(emit.add(high, carried), emit.sub(shift, excess_bits))
