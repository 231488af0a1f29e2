"""
Sums of integer products with constant weights: matrix products and convolutions.

The weights are packed in panels, each as wide as a tile of registers. A row of the tile is one
output position, whose inputs are read where they lie and broadcast to all of the panel's columns.
"""

import math
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.extents import (
    Count,
    Extent,
    are_fixed,
    fixed,
    greatest,
    least,
    typical,
    whole_parts,
)
from quantdialect.backends.iree.kernels.formulas import Lookup, parts_in
from quantdialect.backends.iree.kernels.kernel import COLUMNS_OF_A_WORKGROUP, VectorKernel
from quantdialect.backends.iree.kernels.margins import Margins, Stretch
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    bits_of,
    parts_of,
    power_of_two_in,
)
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.processors import DotStep
from quantdialect.backends.iree.kernels.tiles import (
    MAX_ROWS_OF_A_WORKGROUP,
    Registers,
    Tile,
    panels,
    unpaired,
)
from quantdialect.support.arrays import Array

_CACHED_INPUT_BYTES = 128 << 10
_MAX_UNROLLED_OPS = 900
_LONG_LOOP = 192
_CACHED_WEIGHTS = 64 << 10
_MIN_ROWS_FOR_WIDE_WEIGHTS = 64


class Turn(NamedTuple):
    """One tile of a workgroup's work."""

    place: Place
    first_row: Index
    panel: Index
    share: Index
    shares: Count
    """The tiles that use a panel each fetch a share of the next one into the cache."""


@dataclass(eq=False)
class Products(VectorKernel):
    """The last loop of `order` counts the columns, and those before it the rows and `groups`."""

    step: DotStep
    x: View
    weights: Array
    """With an axis for each loop, of size 1 for the rows."""
    groups: Loops
    """The other loops that the weights vary along."""
    reduced: Loops
    """As they lie in `x`."""

    @property
    def kind(self) -> str:
        return "products"

    @property
    def terms_in_a_lane(self) -> int:
        return self.step.depth

    @property
    def rows(self) -> Loops:
        return tuple(loop for loop in self.order[:-1] if loop not in self.groups)

    @property
    def columns(self) -> Loops:
        return self.order[-1:]

    @property
    def row_count(self) -> Extent:
        return self.count(self.rows)

    @cached_property
    def tile(self) -> Tile:
        columns = fixed(self.count(self.columns))
        return Tile.best(self.processor, self.step, self.row_count, columns, self.margins)

    @cached_property
    def margins(self) -> Margins | None:
        terms = [(size, typical(stride)) for size, stride in runs_of(self.x, self.reduced)]
        return Margins.of(self.x, self.rows, self.groups, terms, self.step.depth)

    def write_loops(self, code: Code) -> None:
        runs = runs_of(self.x, self.reduced)
        packed = self._packed(runs[-1][0])
        with self.turns(code, self.x.buffer) as turn:

            def sums(places: list[Place]) -> list[list[Value]]:
                if fixed(self.count(self.columns)) > self.tile.columns and self._has_wide_results:
                    self.fetch_rows(code, places)
                inputs = [place.offset(code, self.x) for place in places]
                if (margins := self.margins) and margins.rows and margins.width % len(places) == 0:
                    # They lie in one line, so one register can address them all.
                    inputs = [inputs[0] + n * margins.rows[-1][1] for n in range(len(places))]
                return self.sums(code, turn, self.x.buffer, inputs, runs, packed)

            if not self._finishes_in_registers:
                self.run_tile(code, turn.place, self.rows, turn.first_row, self.tile.rows, sums)
                return
            places = [turn.place.at(self.rows, turn.first_row + n) for n in range(self.tile.rows)]
            rows = [
                Evaluation(code, place, code.shuffle(row[0], range(place.lanes), row[-1]))
                for place, row in zip(places, sums(places), strict=True)
            ]
            together = self.processor.registers // 4 // self.tile.vectors
            for first in range(0, len(rows), together):
                self.finish_together(code, rows[first : first + together])

    @property
    def _has_wide_results(self) -> bool:
        return any(bits_of(view.buffer.element) >= 32 for _, view in self.stores)

    @property
    def _finishes_in_registers(self) -> bool:
        """A loop over rows as short as these would leave the processor too little to overlap."""
        lanes = min(self.tile.columns, fixed(self.count(self.columns)))
        parts = [*parts_in(*(store.formula for store in self.stores))]
        return (
            self.tile.vectors <= 2
            and lanes == power_of_two_in(lanes)
            and are_fixed(self.row_count)
            and len(parts) * self.tile.rows * self.tile.vectors <= _MAX_UNROLLED_OPS
            and not any(isinstance(part, Lookup) for part in parts)
        )

    def weights_by_column(self) -> Array:
        used = [*self.groups, *self.columns, *self.reduced]
        return self.weights.transpose(used + [n for n in range(len(self.sizes)) if n not in used])

    def _packed(self, run: int) -> View:
        shape = fixed(self.count(self.groups)), fixed(self.count(self.columns)), -1, run
        weights = self.weights_by_column().reshape(shape)
        # Weights that few rows use are bound by memory, so bytes are widened as they are read.
        is_narrow = weights.itemsize == 1 and typical(self.row_count) < _MIN_ROWS_FOR_WIDE_WEIGHTS
        element = "i8" if is_narrow else self.step.element
        return View.of_array(panels(weights, self.tile, self.step.depth), element)

    @contextmanager
    def turns(self, code: Code, x: KernelBuffer) -> Generator[Turn]:
        tile, rows, columns = self.tile, self.row_count, fixed(self.count(self.columns))
        in_a_group = parts_of(columns, tile.columns)
        panel_count = fixed(self.count(self.groups)) * in_a_group
        lanes = min(tile.columns, columns)
        blocks = greatest(
            parts_of(x.size * (bits_of(x.element) // 8), _CACHED_INPUT_BYTES),
            parts_of(rows, MAX_ROWS_OF_A_WORKGROUP),
        )
        blocks = least(blocks, parts_of(rows, 4 * tile.rows))
        row_tiles = parts_of(rows, tile.rows)
        strips = parts_of(panel_count * lanes, COLUMNS_OF_A_WORKGROUP)
        with code.shared_loop(panel_count, strips) as panel:
            group, part = code.split(panel, fixed(self.count(self.groups)), in_a_group)
            column = code.tile_start(part, tile.columns, columns)
            place = Place().at(self.groups, group).along(self.columns, column, lanes)
            self.hoist(code, place, self.rows)
            with code.shared_loop(row_tiles, blocks, 1) as row_tile:
                shares = whole_parts(row_tiles, blocks)
                _, share = code.split(row_tile, parts_of(row_tiles, shares), shares)
                yield Turn(place, code.tile_start(row_tile, tile.rows, rows), panel, share, shares)

    def sums(
        self,
        code: Code,
        turn: Turn,
        x: KernelBuffer,
        inputs: Sequence[Index],
        runs: Sequence[tuple[int, Extent]],
        weights: View,
        first_run: Index | int = 0,
    ) -> list[list[Value]]:
        """A tile of sums. Each row's inputs lie in `runs`, from its offset in `inputs`."""
        tile, step = self.tile, self.step
        *outer, (run, _) = runs
        margins, in_a_run = self.margins, parts_of(run, step.depth)
        stretches = margins.stretches if margins and margins.width == len(inputs) else None
        stretches = stretches or [Stretch(range(in_a_run), range(len(inputs)))]
        is_paired = tile.can_pair(step, stretches)
        together = 2 if is_paired else 1
        _, panel_size, _, step_size, _, _ = map(fixed, weights.strides)
        steps = panel_size // step_size
        fetches_ahead = turn.shares != 1 and fixed(weights.buffer.size) > _CACHED_WEIGHTS
        share_size = parts_of(step_size, turn.shares)

        def columns_of(number: Index) -> list[Value]:
            at = turn.panel * panel_size + number * step_size
            loaded = [
                code.load(weights.buffer, at + n * tile.lanes * step.depth, lanes * step.depth)
                for n, lanes in enumerate(tile.lengths)
            ]
            return [code.extend(column, step.element) for column in loaded]

        def along(stretch: Stretch, offset: Index, run: Index, totals: list[Value]) -> list[Value]:
            count = len(stretch.steps) // together

            def inner(index: Index, totals: list[Value]) -> list[Value]:
                position = index * together + stretch.steps.start
                number = run * in_a_run + position
                for n in range(together if fetches_ahead and index.constant == 0 else 0):
                    fetched = code.scaled(turn.share * steps + number + n, share_size)
                    code.prefetch(weights.buffer, (turn.panel + 1) * panel_size + fetched)
                starts = [inputs[row] + offset + position * step.depth for row in stretch.rows]
                registers = Registers(code, step, tile, x, starts, list(totals))
                if is_paired:
                    registers.two_steps(lambda n: columns_of(number + n))
                else:
                    registers.one_step(columns_of(number))
                return registers.totals

            used = [row * tile.vectors + n for row in stretch.rows for n in range(tile.vectors)]
            at_once = _steps_at_once(step, count)
            results = code.fold(count, [totals[n] for n in used], inner, at_once)
            changed = dict(zip(used, results, strict=True))
            return [changed.get(n, total) for n, total in enumerate(totals)]

        def over(level: int, offset: Index, run: Index, totals: list[Value]) -> list[Value]:
            if level == len(outer):
                for stretch in stretches:
                    totals = along(stretch, offset, run, totals)
                return totals
            count, stride = outer[level]

            def inner(index: Index, totals: list[Value]) -> list[Value]:
                return over(level + 1, offset + index * stride, run * count + index, totals)

            first, stop = margins.lines(code, inputs) if margins and not level else (None, count)
            return code.fold(stop, totals, inner, skipped=first)

        lengths = [tile.lanes] * tile.vectors if is_paired else tile.lengths
        zeros = [code.spread(code.constant(0, "i32"), lanes) for lanes in lengths]
        totals = over(0, Index(), Index() + first_run, zeros * len(inputs))
        rows = [totals[n : n + tile.vectors] for n in range(0, len(totals), tile.vectors)]
        return [unpaired(code, row) for row in rows] if is_paired else rows


def _steps_at_once(step: DotStep, count: int) -> int:
    """A step of two instructions leaves the processor no room for the loop's own."""
    return 1 if step.accumulates else math.gcd(count, 4 if count >= _LONG_LOOP else 2)


def runs_of(x: View, reduced: Loops) -> list[tuple[int, Extent]]:
    """The inputs of one sum. The last run is contiguous, if only by having a single element."""
    runs = [(fixed(size), stride) for size, stride in x.runs(reduced)]
    return runs if runs and runs[-1][1] == 1 else [*runs, (1, 1)]
