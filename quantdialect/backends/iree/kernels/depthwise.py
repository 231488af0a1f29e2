"""
Depthwise convolution, with a channel in each lane.

The inputs of a column of the window are interleaved, so that one step of the dot product takes
several taps. As the window slides along a row, the columns that it keeps stay in registers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.extents import divided, fixed, whole_parts
from quantdialect.backends.iree.kernels.formulas import VectorLoad
from quantdialect.backends.iree.kernels.kernel import COLUMNS_OF_A_WORKGROUP, VectorKernel
from quantdialect.backends.iree.kernels.loops import workgroups_for
from quantdialect.backends.iree.kernels.memory import DTYPES, Loops, View, lanes_for, parts_of
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.processors import DotStep
from quantdialect.support.arrays import Array

MAX_COLUMN = 64
"""The taps of a column, each of which has its own code."""
_MAX_KEPT_COLUMNS = 7


@dataclass(eq=False)
class Depthwise(VectorKernel):
    """The last loop of `order` counts the channels."""

    step: DotStep
    x: View
    is_signed: bool
    weights: Array
    """With an axis for each loop, of size 1 for the rows."""
    down: Loops
    """The taps of a column."""
    across: Loops
    """The one loop over the columns, if there are several."""

    @property
    def kind(self) -> str:
        return "depthwise"

    @property
    def terms_in_a_lane(self) -> int:
        return min(self.step.depth, fixed(self.count(self.down)))

    @property
    def _width(self) -> int:
        return fixed(self.count(self.across))

    @cached_property
    def _slide(self) -> tuple[Loops, int]:
        """The loop along which windows share columns, if any, and the new ones at each turn."""
        for loop in reversed(self.order[:-1] if 1 < self._width <= _MAX_KEPT_COLUMNS else ()):
            apart = self.x.strides[self.across[0]]
            new = divided(self.x.strides[loop], apart) if apart else None
            if self.weights.shape[loop] == 1 and isinstance(new, int) and 0 < new < self._width:
                return (loop,), new
        return (), self._width

    @cached_property
    def _words(self) -> list[VectorLoad]:
        """For each step down a column, the weights that lie in a lane."""
        channel, depth = self.order[-1], self.step.depth
        others = [loop for loop in range(len(self.sizes)) if loop not in (*self.down, channel)]
        shape = [1 if loop in self.down else size for loop, size in enumerate(self.weights.shape)]
        weights = self.weights.astype(DTYPES[self.step.element])
        taps = weights.transpose(*others, channel, *self.down).reshape(np.prod(shape), -1)
        taps = np.pad(taps, [(0, 0), (0, -taps.shape[1] % depth)])
        words = View.of_array(np.ascontiguousarray(taps).view(np.int32).T, "i32")
        first = View.whole(words.buffer, shape, [*self.down, *others, channel])
        view = first.indexed(np.diag(np.array(shape) > 1), self.sizes)
        return [
            VectorLoad(View(view.buffer, view.shape, view.strides, offset))
            for offset in range(0, fixed(view.buffer.size), len(taps))
        ]

    def write_loops(self, code: Code) -> None:
        channels, (slide, _) = self.order[-1:], self._slide
        rows = tuple(loop for loop in self.order[:-1] if loop not in slide)
        length = fixed(self.count(channels))
        # The columns and their weights must fit the registers.
        lanes = lanes_for(length, self.processor.lanes * self.processor.registers // 16)
        strips = parts_of(length, COLUMNS_OF_A_WORKGROUP)
        with code.shared_loop(parts_of(length, lanes), strips) as part:
            place = Place().along(channels, code.tile_start(part, lanes, length), lanes)
            self.hoist(code, place, self.order[:-1])
            for column in range(self._width if self._width <= _MAX_KEPT_COLUMNS else 0):
                evaluate = Evaluation(code, place.at(self.across, Index(column)))
                evaluate.hoist(self._words, self.order[:-1])
            workgroups = whole_parts(workgroups_for(self), strips)
            with code.shared_loop(self.count(rows), workgroups, 1) as row:
                (self._write_row if slide else self._write_one)(code, place.at(rows, row))

    def _write_one(self, code: Code, place: Place) -> None:
        def add(column: Index, totals: list[Value]) -> list[Value]:
            at = place.at(self.across, column)
            return self._added(code, totals, at, self._column(code, at))

        at_once = self._width if self._width <= _MAX_KEPT_COLUMNS else 1
        totals = code.fold(self._width, self._zeros(code, place), add, at_once)
        self._finish(code, place, totals)

    def _write_row(self, code: Code, start: Place) -> None:
        (slide, new), size = self._slide, len(self._words) * len(self._zeros(code, start))

        def columns(place: Place, numbers: range) -> list[Value]:
            places = (place.at(self.across, Index(number)) for number in numbers)
            return [vector for at in places for vector in self._column(code, at)]

        def turn(position: Index, kept: list[Value]) -> list[Value]:
            place, totals = start.at(slide, position), self._zeros(code, start)
            window = [*kept, *columns(place, range(self._width - new, self._width))]
            for number in range(self._width):
                at = start.at(self.across, Index(number))
                totals = self._added(code, totals, at, window[number * size : (number + 1) * size])
            self._finish(code, place, totals)
            return window[new * size :]

        code.fold(self.count(slide), columns(start, range(self._width - new)), turn)

    def _vectors(self, lanes: int) -> list[list[int]]:
        """The lanes of each register. One that is too long repeats the last."""
        length = self.step.lanes_for(lanes, self.processor.lanes)
        starts = range(0, lanes, length)
        return [[min(start + lane, lanes - 1) for lane in range(length)] for start in starts]

    def _zeros(self, code: Code, place: Place) -> list[Value]:
        zero = code.constant(0, "i32")
        return [code.spread(zero, len(lanes)) for lanes in self._vectors(place.lanes)]

    def _column(self, code: Code, place: Place) -> list[Value]:
        """The inputs of each step down a column, for each register."""
        places = (place.at(self.down, Index(tap)) for tap in range(fixed(self.count(self.down))))
        taps = [code.spread(Evaluation(code, at)(VectorLoad(self.x)), at.lanes) for at in places]
        return [
            self._interleaved(code, taps[first : first + self.step.depth], lanes)
            for first in range(0, len(taps), self.step.depth)
            for lanes in self._vectors(place.lanes)
        ]

    def _interleaved(self, code: Code, taps: Sequence[Value], lanes: Sequence[int]) -> Value:
        """Where a lane has room for more taps, their weights are 0."""
        step, length = self.step, taps[0].lanes
        if len(taps) == 1:
            wide = code.extend(code.shuffle(taps[0], lanes), "i32", self.is_signed)
            return code.bitcast(wide, step.element)
        starts = [min(tap, len(taps) - 1) * length for tap in range(step.depth)]
        if len(taps) > 2:
            joined = partial(code.shuffle, lanes=range(2 * length))
            taps = [joined(taps[0], more=taps[1]), joined(taps[2], more=taps[-1])]
        mixed = code.shuffle(taps[0], [at + lane for lane in lanes for at in starts], taps[1])
        return code.extend(mixed, step.element, self.is_signed)

    def _added(
        self, code: Code, totals: list[Value], place: Place, column: Sequence[Value]
    ) -> list[Value]:
        inputs, totals = iter(column), [*totals]
        for words in map(Evaluation(code, place), self._words):
            for number, lanes in enumerate(self._vectors(place.lanes)):
                weights = code.bitcast(code.shuffle(words, lanes), self.step.element)
                totals[number] = self.step.apply(code, totals[number], next(inputs), weights)
        return totals

    def _finish(self, code: Code, place: Place, totals: Sequence[Value]) -> None:
        self.finish(code, place, code.shuffle(totals[0], range(place.lanes), totals[-1]))
