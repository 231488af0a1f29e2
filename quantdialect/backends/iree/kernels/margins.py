"""
The products of a convolution that fall on a padding of zeros, and need not be computed.

After a ReLU the zero point is the lowest code, which a step on unsigned bytes reads as 0. In a 3x3
convolution of a 7x7 image, that is 18% of the products.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.extents import are_fixed, fixed
from quantdialect.backends.iree.kernels.memory import Loops, View, parts_of
from quantdialect.backends.iree.kernels.operations import Index

Runs = Sequence[tuple[int, int]]
"""The size and the stride of nested loops, the outermost first."""

_MAX_LINE = 16
_MAX_STRETCHES = 3
"""Each has a loop of its own."""


class Stretch(NamedTuple):
    """Steps of the innermost run, and the rows of a tile that have inputs there."""

    steps: range
    rows: Sequence[int]


@dataclass(frozen=True)
class Margins:
    x: View
    inside: View
    """Where its buffer has more than zeros."""
    rows: Runs
    groups: Runs
    terms: Runs
    depth: int

    @staticmethod
    def of(x: View, rows: Loops, groups: Loops, terms: Runs, depth: int) -> "Margins | None":
        inside = x.buffer.nonzero
        if inside is None or len(terms) < 2 or not are_fixed(x.offset, *x.shape, *x.strides):
            return None
        runs = _runs(x, rows)
        # The first and the last row of a tile must bound the others.
        if any(_span(runs[n + 1 :]) > apart + 1 for n, (_, apart) in enumerate(runs)):
            return None
        return Margins(x, inside, runs, _runs(x, groups), terms, depth) if terms[0][1] else None

    def lines(self, code: Code, inputs: Sequence[Index]) -> tuple[Index, Index]:
        """The turns of the outermost run in which a tile with these offsets has inputs."""
        (count, stride), start = self.terms[0], fixed(self.inside.offset)

        def turns_before(limit: int, offset: Index) -> Index:
            ends = code.value_of(offset), code.value_of(max(limit + stride - 1, 0))
            turns = code.quotient(Index.of(code.apply("arith.maxui", *ends)) + offset * -1, stride)
            return code.least(turns, count)

        first = turns_before(start - _span(self.terms[1:]) + 1, inputs[-1])
        return first, turns_before(start + _span(self._inside_runs), inputs[0])

    @property
    def _inside_runs(self) -> Runs:
        return _runs(self.inside, tuple(self.inside.order))

    @property
    def width(self) -> int:
        """The rows of a tile that is one line of the image."""
        return self.rows[-1][0] if self.rows else 1

    @cached_property
    def stretches(self) -> list[Stretch] | None:
        """For a tile that is one line of the image, unless that skips nothing at its sides."""
        inside, steps = self._inside_runs, parts_of(self.terms[-1][0], self.depth)
        if len(inside) < 2 or inside[-1][1] != 1 or not 1 < self.width <= _MAX_LINE:
            return None
        (_, pitch), (length, _) = inside[-2:]
        if any(stride % pitch for _, stride in (*self.rows[:-1], *self.groups, *self.terms[:-1])):
            return None
        starts = np.arange(self.width) * self.rows[-1][1] + fixed(
            self.x.offset - self.inside.offset
        )
        is_inside = (np.arange(steps * self.depth)[:, None] + starts) % pitch < length
        used = np.asarray(is_inside.reshape(steps, self.depth, -1).any(1))
        stretches: list[Stretch] = []
        for rows, alike in groupby(range(steps), lambda step: np.flatnonzero(used[step]).tolist()):
            numbers = [*alike]
            stretches += [Stretch(range(numbers[0], numbers[-1] + 1), rows)] if rows else []
        return stretches if not used.all() and 0 < len(stretches) <= _MAX_STRETCHES else None

    @property
    def share_of_a_line(self) -> float:
        """Of its products, those that `stretches` leaves."""
        left = sum(len(steps) * len(rows) for steps, rows in self.stretches or ())
        return left / (self.width * parts_of(self.terms[-1][0], self.depth))


def _runs(view: View, loops: Loops) -> Runs:
    return [(fixed(size), fixed(stride)) for size, stride in view.runs(loops)]


def _span(runs: Runs) -> int:
    """The elements from the first to the last."""
    return 1 + sum((size - 1) * stride for size, stride in runs)
