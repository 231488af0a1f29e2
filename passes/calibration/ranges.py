"""The range that quantizes a tensor with the least error, from one pass over its values."""

import math
from functools import cache

import numpy as np

from quantdialect.params.floats import F32, limits
from quantdialect.support.arrays import Array

# A bin is the upper half of an f32, so there are 128 to an octave and no range is needed first.
_BINS = 1 << 16
_TAIL_SAMPLES = 8
_FEW_SAMPLES = 3
_TAIL_STEPS = {8: np.arange(0.25, 2.5, 0.5), 16: np.arange(0.25, 8, 0.5)}
"""How far past the peak to provide for, in mean distances. Room costs more at 8 bits."""
_SILENT = 0.01
"""The share of the largest peak under which a sample says nothing about the tail."""
_CANDIDATES = 160
_CLIPPING_WEIGHT = 2
"""How much more clipping counts than rounding: its errors have one sign, so they add up."""


class Histogram:
    def __init__(self) -> None:
        self.is_finite = True
        self._bins, self._tallies = np.empty(0, np.uint16), np.empty(0, np.int64)
        """The bins that are not empty, and their counts."""
        self._peaks = np.empty((2, 0))
        """The largest few of the samples' -minima, and of their maxima, largest first."""

    def add(self, values: Array) -> None:
        if not values.size:
            return
        values = np.asarray(values, np.float32).ravel()
        peaks = [[-float(values.min())], [float(values.max())]]
        self.is_finite &= bool(np.isfinite(peaks).all())
        self._peaks = -np.sort(-np.hstack([self._peaks, peaks]))[:, :_TAIL_SAMPLES]
        values = values[values != 0]
        counts = np.bincount(values.view(np.uint32) >> 16, minlength=_BINS)
        counts[self._bins] += self._tallies
        self._bins = np.flatnonzero(counts != 0).astype(np.uint16)
        self._tallies = counts[self._bins]

    @property
    def _counts(self) -> Array:
        counts = np.zeros(_BINS, np.int64)
        counts[self._bins] = self._tallies
        return counts

    @property
    def lowest(self) -> float:
        """The least value, or zero if that is less."""
        return -float(self._peaks[0].max(initial=0))

    def best_range(self, bits: int, low: float, high: float) -> tuple[float, float]:
        """The range with the least error, for values known to stay between `low` and `high`."""
        if not self._peaks.any():
            # Nothing but zeros says nothing about a scale.
            return max(low, -1.0), min(high, 1.0)
        above, below = np.split(self._counts, 2)
        lows, low_errors = _ends(below, self._peaks[0], -low, _TAIL_STEPS[bits])
        highs, high_errors = _ends(above, self._peaks[1], high, _TAIL_STEPS[bits])
        widths = lows[:, None] + highs
        errors = _CLIPPING_WEIGHT * (low_errors[:, None] + high_errors)
        errors += self._rounding_errors(widths / (2**bits - 1))
        errors[widths == 0] = math.inf
        best_low, best_high = np.unravel_index(np.argmin(errors), errors.shape)
        return -float(lows[best_low]), float(highs[best_high])

    def _rounding_errors(self, steps: Array) -> Array:
        """The squared error for each step size. A value near zero cannot lose more than itself."""
        counts, magnitudes = self._counts.reshape(2, -1).sum(axis=0), _magnitudes()
        used = np.flatnonzero(counts)
        counts, magnitudes = counts[used], magnitudes[used]
        small = np.searchsorted(magnitudes, steps / 2)
        lost = np.append(0, np.cumsum(counts * magnitudes**2))[small]
        rounded = counts.sum() - np.append(0, np.cumsum(counts))[small]
        return lost + rounded * steps**2 / 12


@cache
def _magnitudes() -> Array:
    """The middle of each bin of one sign."""
    bits = np.arange(_BINS // 2, dtype=np.uint32) << 16 | 1 << 15
    with np.errstate(invalid="ignore"):
        return bits.view(np.float32).astype(np.float64)


def _ends(counts: Array, peaks: Array, bound: float, tail: Array) -> tuple[Array, Array]:
    """Candidates for one end of the range, as magnitudes, and the error of clipping at each."""
    used = np.flatnonzero(counts)
    if not used.size:
        return np.zeros(1), np.zeros(1)
    peak = float(peaks[0])
    magnitudes, counts = np.minimum(_magnitudes()[used], peak), counts[used]
    # Unseen inputs will pass the peak. A second set of as many samples is expected to do so once,
    # by an exponentially distributed distance, whose mean the gaps between the peaks estimate.
    peaks = peaks[np.abs(peaks) >= peak * _SILENT]
    reach = _mean_excess(peaks)
    if len(peaks) < _FEW_SAMPLES:
        # Each may be a whole batch, so the gaps between the largest values count too.
        largest = np.repeat(magnitudes[::-1], np.minimum(counts[::-1], _TAIL_SAMPLES))
        reach = max(reach, _mean_excess(largest[:_TAIL_SAMPLES]))
    unseen = np.minimum(peak + reach * tail, max(min(bound, limits(F32).largest), peak))
    chances = np.exp(-tail) / np.exp(-tail).sum()
    magnitudes, counts = np.append(magnitudes, unseen), np.append(counts, chances)

    ends = np.append(peak * np.geomspace(1, 1 / 32, _CANDIDATES), unseen)
    return ends, np.square(np.maximum(magnitudes - ends[:, None], 0)) @ counts


def _mean_excess(descending: Array) -> float:
    return float(descending[:-1].mean() - descending[-1]) if len(descending) > 1 else 0.0
