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

import numpy as np

from quantdialect.backends.iree.kernels.code import Code, Index, Value
from quantdialect.backends.iree.kernels.evaluation import Place
from quantdialect.backends.iree.kernels.extents import (
    Count,
    Extent,
    fixed,
    greatest,
    least,
    typical,
    whole_parts,
)
from quantdialect.backends.iree.kernels.kernel import COLUMNS_OF_A_WORKGROUP, VectorKernel
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    bits_of,
    even_part,
    parts_of,
)
from quantdialect.backends.iree.kernels.processors import DotStep, Processor
from quantdialect.support.arrays import Array

_MAX_TILE_ROWS = 8
_MAX_TILE_VECTORS = 6
_CACHED_INPUT_BYTES = 128 << 10
_LATENCY = 4
"""Of a step, so fewer sums than this take as long."""
_LONG_LOOP = 192
_CACHED_WEIGHTS = 64 << 10
_MAX_ROWS_OF_A_WORKGROUP = 192
_MIN_ROWS_FOR_WIDE_WEIGHTS = 64


class Tile(NamedTuple):
    rows: int
    vectors: int
    lanes: int
    last_lanes: int
    """Those of the last vector, which may have half as many."""

    @property
    def lengths(self) -> list[int]:
        return [self.lanes] * (self.vectors - 1) + [self.last_lanes]

    @property
    def columns(self) -> int:
        return sum(self.lengths)

    @staticmethod
    def best(processor: Processor, step: DotStep, rows: Extent, columns: int) -> "Tile":
        many = rows if isinstance(rows, int) else _MAX_ROWS_OF_A_WORKGROUP

        def largest(vectors: int) -> Tile:
            # Beside the sums: the weights, one input, and the products if they are apart.
            room = processor.registers - vectors - (1 if step.accumulates else 2)
            height = even_part(rows, min(room // vectors, _MAX_TILE_ROWS))
            last = step.lanes_for(columns - (vectors - 1) * processor.lanes, processor.lanes)
            return Tile(height, vectors, processor.lanes, last)

        def cost(tile: Tile) -> float:
            count = parts_of(many, tile.rows) * parts_of(columns, tile.columns)
            steps = max(tile.rows * tile.columns / tile.lanes, _LATENCY)
            return count * (steps + (tile.rows + tile.vectors) / 2 + 1)

        return min(map(largest, range(1, _MAX_TILE_VECTORS + 1)), key=cost)


class Turn(NamedTuple):
    """One tile of a workgroup's work."""

    place: Place
    first_row: Index
    panel: Index
    share: Index
    shares: Count
    """The tiles that use a panel each fetch a share of the next one into the cache."""


def panels(weights: Array, tile: Tile, depth: int) -> Array:
    """Packs (groups, columns, runs, run) as (groups, panels, runs, steps, tile columns, depth)."""
    groups, columns, runs, run = weights.shape
    missing = [(0, 0), (0, max(0, tile.columns - columns)), (0, 0), (0, -run % depth)]
    weights = np.pad(weights, missing)
    starts = [min(n, max(0, columns - tile.columns)) for n in range(0, columns, tile.columns)]
    chosen = np.stack([weights[:, start : start + tile.columns] for start in starts], 1)
    steps = chosen.reshape(groups, len(starts), tile.columns, runs, -1, depth)
    return steps.transpose(0, 1, 3, 4, 2, 5)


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
        return Tile.best(self.processor, self.step, self.row_count, fixed(self.count(self.columns)))

    def write_loops(self, code: Code) -> None:
        runs = runs_of(self.x, self.reduced)
        packed = self._packed(runs[-1][0])
        with self.turns(code, self.x.buffer) as turn:

            def sums(places: list[Place]) -> list[list[Value]]:
                inputs = [place.offset(code, self.x) for place in places]
                return self.sums(code, turn, self.x.buffer, inputs, runs, packed)

            self.run_tile(code, turn.place, self.rows, turn.first_row, self.tile.rows, sums)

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
            parts_of(rows, _MAX_ROWS_OF_A_WORKGROUP),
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
        loops = [*outer, (parts_of(run, step.depth), step.depth)]
        _, panel_size, _, step_size, _, _ = map(fixed, weights.strides)
        steps = panel_size // step_size
        fetches_ahead = turn.shares != 1 and fixed(weights.buffer.size) > _CACHED_WEIGHTS
        share_size = parts_of(step_size, turn.shares)
        at_once = _steps_at_once(step, loops[-1][0])

        def one_step(offset: Index, number: Index, totals: list[Value]) -> list[Value]:
            if fetches_ahead and fixed(number.constant) % at_once == 0:
                fetched = code.scaled(turn.share * steps + number, share_size)
                code.prefetch(weights.buffer, (turn.panel + 1) * panel_size + fetched)
            at = turn.panel * panel_size + number * step_size
            loaded = [
                code.load(weights.buffer, at + n * tile.lanes * step.depth, lanes * step.depth)
                for n, lanes in enumerate(tile.lengths)
            ]
            columns = [code.extend(column, step.element) for column in loaded]
            results: list[Value] = []
            for row in inputs:
                word = code.bitcast(code.load(x, row + offset, step.depth), "i32")
                spread = code.bitcast(code.spread(word, tile.lanes), step.element)
                for column in columns:
                    part = code.shuffle(spread, range(column.lanes))
                    results.append(step.apply(code, totals[len(results)], part, column))
            return results

        def over(level: int, offset: Index, number: Index, totals: list[Value]) -> list[Value]:
            if level == len(loops):
                return one_step(offset, number, totals)
            count, stride = loops[level]

            def inner(index: Index, totals: list[Value]) -> list[Value]:
                return over(level + 1, offset + index * stride, number * count + index, totals)

            return code.fold(count, totals, inner, at_once if level == len(loops) - 1 else 1)

        zeros = [code.spread(code.constant(0, "i32"), lanes) for lanes in tile.lengths]
        totals = over(0, Index(), Index() + first_run, zeros * len(inputs))
        return [totals[n : n + tile.vectors] for n in range(0, len(totals), tile.vectors)]


def _steps_at_once(step: DotStep, count: int) -> int:
    """A step of two instructions leaves the processor no room for the loop's own."""
    return 1 if step.accumulates else math.gcd(count, 4 if count >= _LONG_LOOP else 2)


def runs_of(x: View, reduced: Loops) -> list[tuple[int, Extent]]:
    """The inputs of one sum. The last run is contiguous, if only by having a single element."""
    runs = [(fixed(size), stride) for size, stride in x.runs(reduced)]
    return runs if runs and runs[-1][1] == 1 else [*runs, (1, 1)]
