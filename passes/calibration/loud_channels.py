"""How much to turn down the loud channels of a tensor that has one grid for them all."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from quantdialect.support.arrays import Array

_WORTHWHILE = 2
"""The factor by which the noise must fall. Less is within the error of its estimate."""
_QUIET_SHARES = (0.1, 0.5)
_STRENGTHS = (0.5, 0.75, 1)
"""The powers of a channel's loudness that it may be divided by."""


class Weighting(NamedTuple):
    """The weights that a layer multiplies the tensor by."""

    values: Array
    axis: int
    """The axis that goes with the tensor's channels."""
    summed_axes: tuple[int, ...]


def along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape([-1 if each == axis else 1 for each in range(rank)])


class Channels:
    """The range and the power of each channel of a tensor."""

    def __init__(self, axis: int):
        self._axis, self._count = axis, 0
        self._lows = self._highs = self._squares = np.zeros(1)

    def observe(self, values: Array) -> list[Array]:
        others = tuple(axis for axis in range(values.ndim) if axis != self._axis)
        reals = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        self._lows = np.minimum(self._lows, reals.min(others, initial=0))
        self._highs = np.maximum(self._highs, reals.max(others, initial=0))
        self._squares = self._squares + np.square(reals).sum(others)
        self._count += values.size // values.shape[self._axis]
        return [values]

    def divisors(
        self, layers: Sequence[Weighting], activation_bits: int, weight_bits: int
    ) -> Array | None:
        """
        Finds what to divide each channel by, and multiply its weights by, for the least noise in
        the layers' sums. They are powers of two, so that the float function keeps its results.
        """
        peaks = np.maximum(self._highs, -self._lows)
        if not (np.isfinite(self._squares).all() and peaks.any()):
            return None
        candidates = [np.ones_like(peaks)]
        for share, strength in product(_QUIET_SHARES, _STRENGTHS):
            # No channel is turned up, since a quiet one may be loud on other inputs.
            loudness = np.maximum(peaks / np.quantile(peaks[peaks > 0], share), 1)
            candidates.append(np.exp2(np.rint(strength * np.log2(loudness))))
        noises = [
            sum(self._noise(layer, each, activation_bits, weight_bits) for layer in layers)
            for each in candidates
        ]
        best = int(np.argmin(noises))
        return candidates[best] if _WORTHWHILE * noises[best] < noises[0] else None

    def _noise(
        self, layer: Weighting, divisors: Array, activation_bits: int, weight_bits: int
    ) -> float:
        """Estimates the power of the rounding errors in the layer's sums, up to a factor."""
        rank, summed = layer.values.ndim, layer.summed_axes
        weights = np.abs(layer.values) * along(divisors.astype(np.float32), layer.axis, rank)
        span = (self._highs / divisors).max() - (self._lows / divisors).min()
        of_input = (span / 2**activation_bits) ** 2 * np.square(weights).sum(dtype=np.float64)
        powers = along(self._squares / self._count / divisors**2, layer.axis, rank)
        steps = weights.max(summed).astype(np.float64) / 2 ** (weight_bits - 1)
        of_weights = (steps**2 * np.broadcast_to(powers, weights.shape).sum(summed)).sum()
        return float(of_input + of_weights)
