"""Seeing through the powers of two by which calibration turns loud channels down."""

import numpy as np

from quantdialect.support.arrays import Array

_ROUNDS = 3


def nearest_power_of_two(ratios: Array) -> Array:
    """Gives 1 for a ratio that is not positive and finite."""
    is_usable = np.isfinite(ratios) & (ratios > 0)
    return np.exp2(np.rint(np.log2(np.where(is_usable, ratios, 1))))


def rescaled_to(array: Array, target: Array) -> list[Array]:
    """Fits `array` to `target` with a power of two for each index of one axis, or of all axes."""
    axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    choices = [*([axis] for axis in axes), axes * _ROUNDS]
    return [array * nearest_power_of_two(_factors(array, target, each)) for each in choices]


def _factors(array: Array, target: Array, axes: list[int]) -> Array:
    """Least squares, along each of `axes` in turn."""
    factors = np.ones([1] * array.ndim)
    with np.errstate(all="ignore"):
        for axis in axes:
            others = tuple(each for each in range(array.ndim) if each != axis)
            scaled = array * factors
            step = (scaled * target).sum(others, keepdims=True)
            step /= (scaled * scaled).sum(others, keepdims=True)
            factors = factors * np.where(np.isfinite(step) & (step > 0), step, 1)
    return factors
