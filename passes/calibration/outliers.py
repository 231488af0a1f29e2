"""The samples that would mislead calibration: those with stray values, and silent ones."""

import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, func
from xdsl.ir import SSAValue

from quantdialect.analysis.dataflow import readers_of, scalar_ops
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import picks_greater
from quantdialect.passes.calibration.samples import blame_sample, check_finite
from quantdialect.support.diagnostics import QuantWarning
from quantdialect.support.elements import Array, is_float

_GAP = 8
"""A stray value is this many times the largest of the other samples'."""
_RARE = 1 / 8
_SILENCE = 0.01
"""Silence is under this level, and under this share of the loudest sample's."""
_PAUSE_SHARE = 0.03


class _Levels(NamedTuple):
    """Of one input in one sample."""

    extreme: float = 0
    bulk: float = 0
    """What nine in ten of its distinct magnitudes stay under, or 0 if it is constant."""
    has_pauses: bool = False

    @staticmethod
    def of(array: Array) -> "_Levels":
        if not is_float(array.dtype) or not array.size:
            return _Levels()
        values = array.astype(np.promote_types(array.dtype, np.float32), copy=False).ravel()
        magnitudes = np.abs(values)
        distinct = np.unique(magnitudes)
        nonzero = distinct[distinct > 0]
        bulk = nonzero[(nonzero.size - 1) * 9 // 10] if values.min() < values.max() else 0
        faint = np.count_nonzero(magnitudes < distinct[-1] / 1000)
        has_pauses = faint > _PAUSE_SHARE * values.size
        return _Levels(float(values[magnitudes.argmax()]), float(bulk), bool(has_pauses))


class Screening:
    """One pass over a function's samples, which it also checks for NaN and infinities."""

    def __init__(self, function: func.FuncOp, samples: Iterable[Sequence[Array]]):
        levels: list[list[_Levels]] = []
        for number, arguments in enumerate(samples):
            with blame_sample(number):
                check_finite(arguments, "input")
            levels.append(list(map(_Levels.of, arguments)))

        self.outliers: set[int] = set()
        """The numbers of the samples that are to be left out."""
        for argument, column in zip(function.args, zip(*levels, strict=True), strict=False):
            # A model that tests its input may be looking for just such a mark.
            if not _is_compared(argument):
                self.outliers.update(_outliers(argument.index, column))
        kept = {number: row for number, row in enumerate(levels) if number not in self.outliers}
        loudest = np.max([[level.bulk for level in row] for row in kept.values()] or [0], axis=0)
        silence = _SILENCE * np.minimum(loudest, 1)
        silent = {n for n, row in kept.items() if ([level.bulk for level in row] <= silence).all()}
        self.silent = silent if len(silent) < len(kept) else set[int]()
        """Those whose results say nothing about a model's accuracy."""
        self.has_pauses = any(level.has_pauses for row in kept.values() for level in row)
        """Whether parts of a sample are silent."""


def _outliers(input: int, levels: Sequence[_Levels]) -> list[int]:
    """The few samples in which a few values are far larger than any in the other samples."""
    numbers = [number for number, level in enumerate(levels) if level.extreme]
    numbers.sort(key=lambda number: -abs(levels[number].extreme))
    peaks = [abs(levels[number].extreme) for number in numbers]
    for count in range((len(numbers) - 1) // 2, 0, -1):
        # One value that recurs is a mark, such as -9999 for "missing", and need not be rare.
        is_plausible = count <= _RARE * len(numbers) or peaks[0] == peaks[count - 1]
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


def _is_compared(value: SSAValue) -> bool:
    """Whether an op tests its elements, other than to clamp them."""
    pending = [value]
    for moved in pending:
        for op in readers_of(moved):
            if kind_of(op) is Kind.MOVE:
                pending += op.results
            elif any(
                isinstance(step, arith.CmpfOp)
                and not all(picks_greater(use.operation) is not None for use in step.result.uses)
                and kind_of(op) is Kind.ELEMENTWISE
                for step in scalar_ops(op)
            ):
                return True
    return False
