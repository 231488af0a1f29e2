"""What each float format can hold."""

from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from quantdialect.support.arrays import Array, DType

F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)


class Limits(NamedTuple):
    smallest: float
    smallest_normal: float
    largest: float
    significant_bits: int


@cache
def limits(dtype: DType) -> Limits:
    info = (np if dtype in (F16, F32, F64) else import_module("ml_dtypes")).finfo(dtype)
    return Limits(float(info.smallest_subnormal), float(info.tiny), float(info.max), info.nmant + 1)


def round_to(values: ArrayLike, dtype: DTypeLike) -> Array:
    """The nearest values of `dtype`, ties to even, overflowing to infinity."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(dtype)


def all_normal(values: ArrayLike, dtype: DType) -> bool:
    """Whether every value rounds to a positive normal number."""
    _, smallest, largest, _ = limits(dtype)
    if np.size(values) == 1 and smallest <= np.asarray(values).item() <= largest:
        return True
    rounded = round_to(values, dtype).astype(np.float64)
    return bool(np.all((rounded >= smallest) & np.isfinite(rounded)))


def round_away(value: float) -> int:
    """The nearest integer, ties away from zero."""
    whole = int(value)
    if abs(value - whole) < 0.5:
        return whole
    return whole + (1 if value > 0 else -1)


def lowest_bit(*tables: Array) -> Array:
    """The largest power of two that divides all the tables, which broadcast. 0 and inf give inf."""
    least = np.array(np.inf)
    for table in tables:
        fraction, exponent = np.frexp(np.where(np.isfinite(table), table, 0).astype(np.float64))
        digits = np.ldexp(fraction, 53).astype(np.int64)
        bit = np.ldexp((digits & -digits).astype(np.float64), exponent - 53)
        least = np.minimum(least, np.where(digits, bit, np.inf))
    return np.asarray(least)


def are_powers_of_two(values: Array) -> bool:
    return bool((np.frexp(values)[0] == 0.5).all())
