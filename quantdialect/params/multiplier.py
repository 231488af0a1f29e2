"""Real factors as fixed-point multipliers, for targets without floats."""

import math
from typing import NamedTuple

from quantdialect.params.floats import round_away

MIN_SHIFT, MAX_SHIFT = 2, 62


class Multiplier(NamedTuple):
    """The factor `mantissa / 2^shift`, as TOSA's `apply_scale` takes it."""

    mantissa: int
    shift: int


def quantize_multiplier(factor: float) -> Multiplier:
    """The nearest multiplier with a 31-bit mantissa. Below 2^-32 the mantissa loses bits."""
    if not 0 <= factor < math.inf:
        raise ValueError(f"factor {factor:g} must be finite and not negative")
    fraction, exponent = math.frexp(factor)
    mantissa, shift = round_away(math.ldexp(fraction, 31)), 31 - exponent
    if mantissa == 1 << 31:
        mantissa, shift = 1 << 30, shift - 1
    if shift < MIN_SHIFT:
        raise ValueError(f"factor {factor:g} is too large for a fixed-point multiplier")
    if shift > MAX_SHIFT:
        return Multiplier(round_away(math.ldexp(factor, MAX_SHIFT)), MAX_SHIFT)
    return Multiplier(mantissa, shift)
