"""Real factors as fixed-point multipliers, for targets without floats."""

from typing import NamedTuple

import numpy as np

from quantdialect.support.arrays import Array

MIN_SHIFT, MAX_SHIFT = 2, 62


class Multiplier(NamedTuple):
    """The factor `mantissa / 2^shift`, as TOSA's `apply_scale` takes it."""

    mantissa: int
    shift: int


def quantize_multiplier(factor: float) -> Multiplier:
    """The nearest multiplier with a 31-bit mantissa. Below 2^-32 the mantissa loses bits."""
    mantissa, shift = quantize_multipliers(np.array(factor, np.float64))
    return Multiplier(int(mantissa), int(shift))


def quantize_multipliers(factors: Array) -> tuple[Array, Array]:
    """The mantissa and the shift of each factor."""
    is_valid = (factors >= 0) & np.isfinite(factors)
    if not is_valid.all():
        raise ValueError(f"factor {factors[~is_valid][0]:g} must be finite and not negative")
    _, exponents = np.frexp(factors)
    shifts = np.minimum(31 - exponents.astype(np.int64), MAX_SHIFT)
    exact = np.ldexp(factors, shifts)
    mantissas = (np.floor(exact) + (exact % 1 >= 0.5)).astype(np.int64)
    carries = mantissas >> 31
    mantissas, shifts = mantissas >> carries, shifts - carries
    if (shifts < MIN_SHIFT).any():
        raise ValueError(f"factor {factors.max():g} is too large for a fixed-point multiplier")
    return np.asarray(mantissas), np.asarray(shifts)
