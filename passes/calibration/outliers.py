"""The samples that would mislead calibration: those with stray values, and silent ones."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, func, math
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import readers_of, scalar_ops
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import picks_greater
from quantdialect.passes.calibration.samples import blame_sample, check_finite
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantWarning
from quantdialect.support.elements import is_float

_GAP = 8
"""A stray value is this many times the largest of the other samples'."""
_MARK_GAP = 256
"""A mark is this many times any other value, so that 16 bits would leave the others only 8."""
SMALLEST_MARK = 999
"""A smaller value that recurs is taken for data, such as a flag of 1 or a pixel of 255."""
_RARE = 1 / 8
_SILENCE = 0.01
"""Silence is under this level, and under this share of the loudest sample's."""
_PAUSE_SHARE = 0.03


class _Levels(NamedTuple):
    """The magnitudes of one input in one sample."""

    extreme: float = 0
    """The value that is furthest from zero."""
    runner_up: float = 0
    """The largest magnitude under that."""
    bulk: float = 0
    """What nine in ten of its distinct magnitudes stay under, or 0 if it is constant."""
    has_pauses: bool = False
    rows: int = 1
    extreme_rows: int = 0
    """How many of the rows, along the first axis, hold the extreme value, of either sign."""

    @staticmethod
    def of(array: Array) -> "_Levels":
        if not is_float(array.dtype) or not array.size:
            return _Levels()
        values = array.astype(np.promote_types(array.dtype, np.float32), copy=False).ravel()
        magnitudes = np.abs(values)
        extreme, distinct = values[magnitudes.argmax()], np.unique(magnitudes)
        nonzero = distinct[distinct > 0]
        bulk = nonzero[(nonzero.size - 1) * 9 // 10] if values.min() < values.max() else 0
        faint = np.count_nonzero(magnitudes < distinct[-1] / 1000)
        is_extreme = magnitudes == distinct[-1]
        rows = is_extreme.reshape(len(array) if array.ndim > 1 else 1, -1).any(axis=1)
        return _Levels(
            extreme=float(extreme),
            runner_up=float(distinct[:-1].max(initial=0)),
            bulk=float(bulk),
            has_pauses=bool(faint > _PAUSE_SHARE * values.size),
            rows=rows.size,
            extreme_rows=int(rows.sum()),
        )


class Screening:
    """Finds stray values and silence in one pass over the samples, and refuses NaN and infinity."""

    def __init__(self, function: func.FuncOp, samples: Iterable[Sequence[Array]]):
        levels: list[list[_Levels]] = []
        for number, arguments in enumerate(samples):
            with blame_sample(number):
                check_finite(arguments, "input")
            levels.append(list(map(_Levels.of, arguments)))

        self._outliers: set[int] = set()
        """The numbers of the samples that are to be left out."""
        self._marks: dict[int, float] = {}
        """By input, a value that is to be left out of the other samples."""
        for argument, column in zip(function.args, zip(*levels, strict=True), strict=False):
            if _may_expect_marks(argument):
                continue
            if outliers := _outliers(argument.index, column):
                self._outliers.update(outliers)
            elif mark := _stray_mark(argument.index, column):
                self._marks[argument.index] = mark
        kept = {number: row for number, row in enumerate(levels) if number not in self._outliers}
        loudest = np.max([[level.bulk for level in row] for row in kept.values()] or [0], axis=0)
        silence = _SILENCE * np.minimum(loudest, 1)
        silent = {n for n, row in kept.items() if ([level.bulk for level in row] <= silence).all()}
        self.silent = silent if len(silent) < len(kept) else set[int]()
        """The numbers of the samples whose results say nothing about a model's accuracy."""
        self.has_pauses = any(level.has_pauses for row in kept.values() for level in row)
        """Whether parts of a sample are silent."""

    def cleaned(self, samples: Iterable[Sequence[Array]]) -> Iterator[tuple[int, list[Array]]]:
        """Numbers the same samples, and leaves the stray values out."""
        for number, sample in enumerate(samples):
            if number not in self._outliers:
                arguments = list(sample)
                for input, mark in self._marks.items():
                    arguments[input] = _without(mark, arguments[input])
                yield number, arguments


def _without(mark: float, array: Array) -> Array:
    """Puts the median of the other values in the place of `mark` and of its negative."""
    is_marked = np.abs(array) == abs(mark)
    others = array[~is_marked].astype(np.float64)
    usual = np.array(np.median(others) if others.size else 0, array.dtype)
    return np.where(is_marked, usual, array)


def _stray_mark(input: int, levels: Sequence[_Levels]) -> float | None:
    """The one value that dwarfs all others, if it is in under half the rows of a batch or two."""
    mark = max((level.extreme for level in levels), key=abs)
    size = abs(mark)
    rest = max(e.runner_up if abs(e.extreme) == size else abs(e.extreme) for e in levels)
    if size < SMALLEST_MARK or not 0 < _MARK_GAP * rest <= size:
        return None
    marked = sum(level.extreme_rows for level in levels if abs(level.extreme) == size)
    rows = sum(level.rows for level in levels)
    # With more samples, `_outliers` has found that it belongs to the typical one.
    is_stray = len(levels) <= 2 and 2 * marked < rows
    outcome = (
        "that value will not set the ranges"
        if is_stray
        else "among the samples it is too common to leave out, "
        "and may need floats unless you replace it"
    )
    message = (
        f"input {input} has {mark:g} in {marked} of {rows} rows, and otherwise stays within "
        f"{rest:.3g} of zero; {outcome}"
    )
    warnings.warn(QuantWarning(message), stacklevel=2)
    return mark if is_stray else None


def _outliers(input: int, levels: Sequence[_Levels]) -> list[int]:
    """The few samples in which a few values are far larger than any in the other samples."""
    numbers = [number for number, level in enumerate(levels) if level.extreme]
    numbers.sort(key=lambda number: -abs(levels[number].extreme))
    peaks = [abs(levels[number].extreme) for number in numbers]
    for count in range((len(numbers) - 1) // 2, 0, -1):
        # One value that recurs is a mark, such as -9999 for "missing", and need not be rare.
        if peaks[0] == peaks[count - 1]:
            is_plausible = count == 1 or peaks[0] >= SMALLEST_MARK
        else:
            is_plausible = count <= _RARE * len(numbers)
        if not is_plausible or peaks[count - 1] < _GAP * peaks[count]:
            continue
        if all(levels[number].bulk <= 2 * peaks[count] for number in numbers[:count]):
            first, more = min(numbers[:count]), f" and {count - 1} more like it" * (count > 1)
            message = (
                f"sample {first}{more} will not set the ranges: input {input} has "
                f"{levels[first].extreme:g} there, and stays within {peaks[count]:.3g} of zero in "
                "the other samples"
            )
            warnings.warn(QuantWarning(message), stacklevel=2)
            return numbers[:count]
    return []


def _may_expect_marks(input: SSAValue) -> bool:
    """Whether the input's elements reach a test or an exponential, which give a mark a meaning."""
    values = [input]
    for value in values:
        for op in readers_of(value):
            kind = kind_of(op)
            if kind is Kind.ELEMENTWISE and any(map(_reads_marks, scalar_ops(op))):
                return True
            if kind in (Kind.MOVE, Kind.JOIN, Kind.ELEMENTWISE):
                values += [result for result in op.results if result not in values]
    return False


def _reads_marks(step: Operation) -> bool:
    """Whether `step` is an exponential, as in a masked softmax, or a test that is not a clamp's."""
    if isinstance(step, arith.CmpfOp):
        return any(picks_greater(use.operation) is None for use in step.result.uses)
    return isinstance(step, math.ExpOp)
