"""Checking the scales and zero points of a uniform type, and holding them as bytes."""

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import AnyFloat, BytesAttr, tf32
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from quantdialect.dialect.types import StorageAttr, StorageLike, as_storage
from quantdialect.params.floats import F64, limits
from quantdialect.params.storage import Storage
from quantdialect.support.arrays import Array, DType
from quantdialect.support.elements import optional_dtype


def is_wrapped_negative(zero_points: Array, storage: Storage) -> Array:
    """Finds the zero points that MLIR has printed as signed, such as -56 for a u8's 200."""
    return (zero_points < 0) & (zero_points >= -(1 << (storage.bits - 1))) & (not storage.is_signed)


def packed_parameters(
    storage: StorageLike, expressed: AnyFloat, scales: ArrayLike, zero_points: ArrayLike
) -> tuple[Attribute, ...]:
    scales = np.asarray(scales, np.float64)
    zero_points = checked_zero_points(zero_points, scales).astype(np.int64)
    packed = BytesAttr(scales.tobytes()), BytesAttr(zero_points.tobytes())
    return StorageAttr(as_storage(storage)), expressed, *packed


def checked_zero_points(zero_points: ArrayLike, scales: Array) -> Array:
    zero_points = np.asarray(zero_points)
    if zero_points.size and (zero_points.dtype.kind not in "iu" or zero_points.max() >= 2**63):
        raise VerifyException("zero points must be integers that fit 64 bits, signed")
    return zero_points if zero_points.ndim else np.broadcast_to(zero_points, scales.shape)


def narrowest(integers: Array) -> Array:
    reach = max(int(integers.max(initial=0)), -1 - int(integers.min(initial=0)))
    return integers.astype(np.min_scalar_type(-1 - reach), copy=False)


def held_dtype(expressed: AnyFloat) -> DType:
    return optional_dtype(expressed) or F64


def check_scales(scales: Array, expressed: AnyFloat) -> None:
    if expressed == tf32:
        smallest, largest = 2.0**-136, (2 - 2.0**-10) * 2.0**127
    else:
        smallest, _, largest, _ = limits(held_dtype(expressed))
    is_held = (smallest <= scales) & (scales <= largest)
    if is_held.all():
        return
    scale = float(scales[~is_held][0])
    if not 0 < scale < np.inf:
        raise VerifyException(f"scale {scale:g} must be finite and positive")
    raise VerifyException(
        f"scale {scale:g} is outside the range of {expressed}, {smallest:g} to {largest:g}"
    )
