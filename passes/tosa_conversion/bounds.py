"""Ranges of integers, kept apart for the channels of a tensor or the pieces of a range."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from quantdialect.support.arrays import Array

_CHANNELS = "channels"
_PIECES = 32


@dataclass(frozen=True, eq=False)
class Bounds:
    """The least and the greatest value in each of some cases, as vectors of Python's integers."""

    lows: Array
    highs: Array
    cases: Hashable = None
    """What tells the cases apart: the channel, or the piece of one term's range. None for one."""

    @staticmethod
    def of(low: ArrayLike, high: ArrayLike) -> "Bounds":
        """Takes numbers or tables, and has a case for each channel if no other axis varies."""
        low, high = np.broadcast_arrays(low, high)
        if low.size > 1 and low.size == low.shape[-1]:
            return Bounds(low.ravel().astype(object), high.ravel().astype(object), _CHANNELS)
        return Bounds(np.array([int(low.min())], object), np.array([int(high.max())], object))

    def hull(self) -> "Bounds":
        return Bounds(self.lows.min(keepdims=True), self.highs.max(keepdims=True))

    def per_channel(self) -> "Bounds":
        return self if self.cases == _CHANNELS else self.hull()

    def in_pieces(self) -> "Bounds":
        """Cuts the range up. Bounds on an iteration, such as Newton's, diverge on a whole one."""
        low, high = self.lows.min(), self.highs.max()
        ends = low + np.arange(_PIECES + 1).astype(object) * (high - low) // _PIECES
        return Bounds(ends[:-1], ends[1:], object())
