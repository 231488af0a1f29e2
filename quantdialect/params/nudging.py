"""From a real range to a grid on which zero is exact, by each producer's rule."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from quantdialect.params.floats import F32, limits, round_away, round_to
from quantdialect.params.storage import MAX_BITS, Storage, integer_range


@dataclass(frozen=True)
class Nudged:
    """A grid: code `q` stands for `(q - zero_point) * scale`."""

    storage: Storage
    scale: float
    zero_point: int
    inverse_scale: float | None = field(default=None, compare=False, repr=False)
    """What TensorFlow multiplies by. It is rounded on its own, so it may not be `1 / scale`."""

    @property
    def min(self) -> float:
        """The real value of the lowest code."""
        return (self.storage.min - self.zero_point) * self.scale

    @property
    def max(self) -> float:
        """The real value of the highest code."""
        return (self.storage.max - self.zero_point) * self.scale


def check_range(min: float, max: float) -> None:
    if not (math.isfinite(min) and math.isfinite(max)):
        raise ValueError(f"range [{min:g}, {max:g}] must be finite")
    if min > max:
        raise ValueError(f"min {min:.9g} must not be above max {max:.9g}")


def fake_quant_storage(
    num_bits: int, narrow_range: bool, is_signed: bool, full_storage: bool = False
) -> Storage:
    """Puts `2^num_bits` levels in the smallest of 8, 16 and 32 bits that holds them."""
    if not 1 <= num_bits <= MAX_BITS:
        raise ValueError(f"num_bits must be 1 to {MAX_BITS}, not {num_bits}")
    if num_bits == 1 and narrow_range:
        raise ValueError("num_bits 1 with narrow_range leaves one level, and a grid needs two")
    container = next(bits for bits in (8, 16, 32) if num_bits <= bits)
    lowest, highest = integer_range(container if full_storage else num_bits, is_signed)
    return Storage(container, is_signed, lowest + narrow_range, highest)


def nudge(
    min: float,
    max: float,
    num_bits: int = 8,
    *,
    narrow_range: bool = False,
    is_signed: bool = False,
    full_storage: bool = False,
) -> Nudged:
    """
    Nudges a range by MLIR's rule: the bounds are rounded to f32, and every step after that is f64.

    A range that misses zero is slid to touch it and keeps its width. `full_storage` spreads the
    range over the whole container whatever `num_bits` is, as MLIR 15 does.
    """
    low, high = round_to([min, max], F32).tolist()
    check_range(low, high)
    storage = fake_quant_storage(num_bits, narrow_range, is_signed, full_storage)
    if high - low < 2.0**-52:
        return Nudged(storage, 1.0, storage.min)
    scale = (high - low) / (storage.max - storage.min)
    # Both ends give the same zero point but for rounding, so take the one with smaller terms.
    if abs(storage.min) + abs(low / scale) < abs(storage.max) + abs(high / scale):
        zero = storage.min - low / scale
    else:
        zero = storage.max - high / scale
    return Nudged(storage, scale, _nearest_code(zero, storage))


def nudge_tensorflow(
    min: float, max: float, num_bits: int = 8, *, narrow_range: bool = False
) -> Nudged:
    """The rule of TensorFlow's `FakeQuantWithMinMax` kernels: every step is f32."""
    if not 2 <= num_bits <= 16:
        raise ValueError(f"num_bits must be 2 to 16, not {num_bits}")
    low, high = round_to([min, max], F32)
    check_range(float(low), float(high))
    storage = fake_quant_storage(num_bits, narrow_range, is_signed=False)
    steps = np.float32(storage.max - storage.min)
    with np.errstate(all="ignore"):
        scale, inverse_scale = (high - low) / steps, steps / (high - low)
    if not 0 < scale < math.inf:
        raise ValueError(f"range [{low:g}, {high:g}] gives the scale {scale:g}")
    zero = np.float32(storage.min) - low / scale
    return Nudged(storage, float(scale), _nearest_code(float(zero), storage), float(inverse_scale))


def scale_tensorflow_qdq(
    min: float,
    max: float,
    num_bits: int = 8,
    *,
    narrow_range: bool = False,
    is_signed: bool = True,
    dtype: DTypeLike = np.float32,
) -> Nudged:
    """
    The rule of TensorFlow's `QuantizeAndDequantize` kernels, with every step in `dtype`.

    The zero point is 0, and the end of the range that needs the larger step sets the scale.
    """
    check_range(min, max)
    storage = fake_quant_storage(num_bits, narrow_range and is_signed, is_signed)
    low, high, lowest, highest = round_to([min, max, storage.min, storage.max], dtype)
    unbounded = limits(np.dtype(dtype)).largest
    with np.errstate(all="ignore"):
        codes_per_unit_below = lowest / low if storage.min * min > 0 else unbounded
        codes_per_unit_above = highest / high if storage.max * max > 0 else unbounded
        scale = low / lowest if codes_per_unit_below < codes_per_unit_above else high / highest
    if not 0 < scale < math.inf:
        raise ValueError(f"range [{min:g}, {max:g}] gives the scale {float(scale):g}")
    sides = float(codes_per_unit_below), float(codes_per_unit_above)
    return Nudged(storage, float(scale), 0, sorted(sides)[0])


def _nearest_code(value: float, storage: Storage) -> int:
    return round_away(min(max(value, storage.min), storage.max))
