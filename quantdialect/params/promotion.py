"""Which float type the arithmetic of a cast runs in."""

import numpy as np

from quantdialect.params.floats import F32, F64, all_normal, limits, round_to
from quantdialect.params.storage import Storage
from quantdialect.support.arrays import Array, DType


def compute_type(
    expressed: DType,
    storage: Storage,
    scales: Array | None = None,
    zero_points: Array | None = None,
    *,
    dequantizing: bool = False,
) -> DType:
    """
    The first of (expressed, f32, f64) that holds each zero point, code and difference of the two
    exactly, and in which every scale is normal.

    Parameters that are only known at run time are None: such a zero point may be any code, and
    such a scale already has the expressed type.
    """
    if zero_points is None:
        zero_points = np.array([storage.min, storage.max])
    lowest_zero, highest_zero = int(zero_points.min()), int(zero_points.max())
    span = max(-storage.min, storage.max, highest_zero - storage.min, storage.max - lowest_zero)

    def is_exact(dtype: DType) -> bool:
        if storage.bits >= 16 and dtype.itemsize < 4:
            return False
        if dequantizing and subtracts_as_integers(storage):
            return span < 2**63
        if storage.float_format:
            return dtype.itemsize >= 4 or not zero_points.any()
        most = 2 ** limits(dtype).significant_bits
        if span > most or max(-lowest_zero, highest_zero) <= most:
            return span <= most
        return np.array_equal(round_to(zero_points, dtype).astype(np.int64), zero_points)

    exact = [dtype for dtype in _candidates(expressed) if is_exact(dtype)]
    if not exact:
        worst = max(lowest_zero, highest_zero, key=abs)
        raise ValueError(f"zero point {worst} is too far from the codes to be exact even in f64")
    return next((dtype for dtype in exact if scales is None or all_normal(scales, dtype)), F64)


def subtracts_as_integers(storage: Storage) -> bool:
    """Whether dequantizing takes `code - zero_point` before the conversion to float."""
    return storage.bits == 32


def float_grid_compute_type(expressed: DType, low: float, high: float, scale: float) -> DType:
    """The same rule for a grid that has no storage, only bounds and a step."""
    steps = round((high - low) / scale)

    def is_exact(dtype: DType) -> bool:
        reach = round_to([low, high, high - low + scale], dtype)
        return (
            steps <= 2 ** limits(dtype).significant_bits
            and all_normal(scale, dtype)
            and bool(np.isfinite(reach).all())
        )

    return next(filter(is_exact, _candidates(expressed)), F64)


def _candidates(expressed: DType) -> list[DType]:
    return [expressed, *(dtype for dtype in (F32, F64) if dtype.itemsize > expressed.itemsize)]
