"""
How well a quantized model's results match the float model's.

One ratio over all values is blind to whatever is small beside something large. So each result is
judged apart, and so is each group of small values in it, and the worst figure counts.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np

from quantdialect.accuracy.simulation import SnrMeter, judged_results
from quantdialect.support.arrays import Array

_MEDIAN_MARGIN_DB = 3
"""How much worse than all together the median sample must be to count. A little is usual."""
_LOWEST_OCTAVE, _OCTAVES = -150, 280
_GROUP_OCTAVES, _GAP_OCTAVES, _FAR_OCTAVES = 4, 3, 7
_VALUE_CONTRASTS, _CHANNEL_CONTRASTS = (20, 6), (4, 2)
"""How many times fuller than its gap a group is: near the largest values, and far under them."""
_FEWEST_VALUES = 8
_STRAYS = 0.05
_FAINT, _LOUDEST_SIGNAL = 1 / 32, 16


@dataclass(frozen=True, eq=False)
class Part:
    """Some of the values of one result."""

    result: int
    description: str = ""
    """Its name in messages, such as "the small channels of". Empty for the whole result."""
    channels: Array | None = None
    """A mask that broadcasts against the result."""
    bound: float | None = None
    """What the float model's values stay under."""
    offset: float = 0
    """A level that all its values share, and that is no signal."""
    by_sample: bool = False
    """Whether the median sample is judged too."""

    def values(self, exact: Array, actual: Array) -> tuple[Array, Array]:
        x, y = (np.asarray(side.astype(np.float64) - self.offset) for side in (exact, actual))
        if x.shape == y.shape and self.channels is not None:
            mask = np.broadcast_to(self.channels, x.shape)
            return x[mask], y[mask]
        if x.shape == y.shape and self.bound is not None:
            mask = np.abs(x) < self.bound
            x, y = x[mask], np.clip(y[mask], -self.bound, self.bound)
            # A few are large values that happen to be near zero, and have a large value's error.
            strays = math.ceil(
                _STRAYS * np.count_nonzero(np.abs(x) * 2**_GROUP_OCTAVES > self.bound)
            )
            if 0 < strays < x.size:
                worst = np.argpartition(np.abs(x - y), -strays)[-strays:]
                y[worst] = x[worst]
        return x, y


class Score:
    """The signal-to-noise ratios of `parts`, over the samples that are added."""

    def __init__(self, parts: Iterable[Part]):
        self._totals = {part: SnrMeter() for part in parts}
        self._ratios = defaultdict[Part, list[float]](list)

    def add_results(self, exact: Sequence[Array], actual: Sequence[Array]) -> None:
        for part in self._totals:
            powers = SnrMeter()
            powers.add(*part.values(exact[part.result], actual[part.result]))
            self._totals[part] += powers
            if part.by_sample and powers.signal:
                self._ratios[part].append(powers.decibels)

    def of(self, part: Part) -> float:
        total = self._totals[part].decibels
        typical = median_high(self._ratios[part] or [total])
        return typical if typical < total - _MEDIAN_MARGIN_DB else total

    def keep(self, parts: Iterable[Part]) -> None:
        self._totals = {part: self._totals[part] for part in parts}

    @property
    def decibels(self) -> float:
        return min(map(self.of, self._totals), default=math.inf)

    def describe_worst(self, labels: Sequence[str]) -> str | None:
        """Names the part that `decibels` is the figure of, unless that is simply the one result."""
        if (part := min(self._totals, key=self.of, default=None)) is None:
            return None
        is_median = self.of(part) != self._totals[part].decibels
        description = "the median sample of" if is_median else part.description
        if not description and len(labels) == 1:
            return None
        return f"{description} {labels[part.result]}".lstrip()


def parts_of(samples: Iterable[Sequence[Array]], has_pauses: bool) -> list[Part]:
    """Splits the float model's results into parts. `has_pauses` says that inputs have silence."""
    surveys = defaultdict[int, _Survey](_Survey)
    for results in samples:
        for number in judged_results(results):
            surveys[number].add(results[number])
    return [part for number, survey in surveys.items() for part in survey.parts(number, has_pauses)]


class _Survey:
    """How the magnitudes of one result are spread, over all samples."""

    def __init__(self) -> None:
        self._low, self._high = math.inf, -math.inf
        self._count, self._sum, self._squares = 0, 0.0, 0.0
        self._octaves = np.zeros(_OCTAVES, np.int64)
        self._shape: tuple[int, ...] = ()
        self._channels: dict[int, Array] = {}
        """The sum of squares and the nonzero count at each index of each axis of a fixed size."""

    def add(self, result: Array) -> None:
        if not result.size:
            return
        x = np.nan_to_num(result.astype(np.float64), posinf=0, neginf=0)
        squares, nonzero = x * x, x != 0
        if not self._count:
            self._shape = x.shape
            self._channels = {axis: np.zeros((2, n)) for axis, n in enumerate(x.shape) if n > 1}
        self._low, self._high = min(self._low, x.min()), max(self._high, x.max())
        self._count, self._sum = self._count + x.size, self._sum + x.sum()
        self._squares += squares.sum()
        self._octaves += _by_octave(x[nonzero])
        for axis in list(self._channels):
            if x.ndim == len(self._shape) and x.shape[axis] == self._shape[axis]:
                others = tuple(other for other in range(x.ndim) if other != axis)
                self._channels[axis] += squares.sum(others), nonzero.sum(others)
            else:
                del self._channels[axis]

    def parts(self, result: int, has_pauses: bool) -> Iterator[Part]:
        if not self._squares:
            return
        # A probability near zero is meant to be negligible.
        are_probabilities = self._low >= 0 and self._high <= 1
        yield Part(result, by_sample=not are_probabilities)
        if are_probabilities:
            return
        mean = self._sum / self._count
        if 1e-10 * mean**2 < self._squares / self._count - mean**2 < 1e-2 * mean**2:
            yield Part(result, "the variation of", offset=mean)
        # What a pause in a signal or a silent row of a batch gives is faint too, but no loss.
        floor = _FAINT if has_pauses else 0
        is_signal = max(-self._low, self._high) < _LOUDEST_SIGNAL
        for axis, (squares, nonzero) in self._channels.items():
            is_dense = nonzero >= max(0.9 * self._count / len(nonzero), _FEWEST_VALUES)
            levels = np.sqrt(squares / np.maximum(nonzero, 1))
            shape = [-1, *[1] * (len(self._shape) - axis - 1)]
            counts, least = _by_octave(levels[is_dense]), floor if is_signal or not axis else 0
            for bound in _group_bounds(counts, 1, _CHANNEL_CONTRASTS, least):
                channels = (is_dense & (levels < bound)).reshape(shape)
                yield Part(result, "the small channels of", channels=channels)
        fewest = max(2 * _FEWEST_VALUES, self._octaves.sum() // 100)
        for bound in _group_bounds(self._octaves, fewest, _VALUE_CONTRASTS, floor):
            yield Part(result, "the small values of", bound=bound)


def _by_octave(values: Array) -> Array:
    """How many of the magnitudes each octave has."""
    octaves = np.clip(np.frexp(values)[1] - _LOWEST_OCTAVE, 0, _OCTAVES - 1)
    return np.bincount(octaves, minlength=_OCTAVES)


def _group_bounds(
    counts: Array, fewest: int, contrasts: tuple[int, int], floor: float
) -> list[float]:
    """The tops of the groups of magnitudes that a nearly empty gap parts from larger ones."""
    bounds: list[float] = []
    octave = _GROUP_OCTAVES
    while counts[octave + _GAP_OCTAVES :].any():
        group = counts[octave - _GROUP_OCTAVES : octave].sum()
        contrast = contrasts[bool(counts[octave + _FAR_OCTAVES :].any())]
        if group >= fewest and group > contrast * counts[octave : octave + _GAP_OCTAVES].sum():
            bounds.append(2.0 ** (octave - 1 + _LOWEST_OCTAVE))
            octave += _GAP_OCTAVES
        octave += 1
    # Under a group of scores, there are only more scores that are meant to be negligible.
    bounds = bounds[max(sum(bound <= 1 for bound in bounds) - 1, 0) :]
    return [bound for bound in bounds if bound > floor]
