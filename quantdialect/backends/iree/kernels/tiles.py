"""A tile of sums in registers: its shape, the layout of its weights, and its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.margins import Margins, Stretch
from quantdialect.backends.iree.kernels.memory import KernelBuffer, even_part, parts_of
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.processors import DotStep, Processor
from quantdialect.support.arrays import Array

MAX_ROWS_OF_A_WORKGROUP = 192
_MAX_TILE_ROWS = 8
_MAX_TILE_VECTORS = 6
_LATENCY = 4
"""Of a step, so fewer sums than this take as long."""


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

    def can_pair(self, step: DotStep, stretches: Sequence[Stretch]) -> bool:
        """Whether `two_steps` serves. On words, it would spill or lose `vpdpwssd` on Intel."""
        are_even = all(len(stretch.steps) % 2 == 0 for stretch in stretches)
        return self.last_lanes < self.lanes and step.element == "i8" and are_even

    @staticmethod
    def best(
        processor: Processor, step: DotStep, rows: Extent, columns: int, margins: Margins | None
    ) -> "Tile":
        many = rows if isinstance(rows, int) else MAX_ROWS_OF_A_WORKGROUP

        line = margins.width if margins and margins.stretches else None

        def tiles_of(vectors: int) -> list[Tile]:
            # Beside the sums: the weights, one input, and the products if they are apart.
            room = processor.registers - vectors - (1 if step.accumulates else 2)
            height = even_part(rows, min(room // vectors, _MAX_TILE_ROWS))
            last = step.lanes_for(columns - (vectors - 1) * processor.lanes, processor.lanes)
            heights = [height, line] if line and line * vectors <= room else [height]
            return [Tile(height, vectors, processor.lanes, last) for height in heights]

        # Beside a step of one instruction, the loads and the loop run almost for free.
        overhead = 0.15 if step.accumulates else 1

        def cost(tile: Tile) -> float:
            count = parts_of(many, tile.rows) * parts_of(columns, tile.columns)
            steps = max(tile.rows * tile.columns / tile.lanes, _LATENCY)
            if margins and tile.rows == line:
                # It also skips more above and below than a tile that lies across lines.
                count *= margins.share_of_a_line**2
            return count * (steps + ((tile.rows + tile.vectors) / 2 + 1) * overhead)

        return min(chain(*map(tiles_of, range(1, _MAX_TILE_VECTORS + 1))), key=cost)


def panels(weights: Array, tile: Tile, depth: int) -> Array:
    """Packs (groups, columns, runs, run) as (groups, panels, runs, steps, tile columns, depth)."""
    groups, columns, runs, run = weights.shape
    missing = [(0, 0), (0, max(0, tile.columns - columns)), (0, 0), (0, -run % depth)]
    weights = np.pad(weights, missing)
    starts = [min(n, max(0, columns - tile.columns)) for n in range(0, columns, tile.columns)]
    chosen = np.stack([weights[:, start : start + tile.columns] for start in starts], 1)
    steps = chosen.reshape(groups, len(starts), tile.columns, runs, -1, depth)
    return steps.transpose(0, 1, 3, 4, 2, 5)


@dataclass
class Registers:
    """The running sums of the rows whose next inputs lie at `starts`, row after row."""

    code: Code
    step: DotStep
    tile: Tile
    x: KernelBuffer
    starts: Sequence[Index]
    totals: list[Value]

    def one_step(self, columns: Sequence[Value]) -> None:
        self._add(dict(enumerate(columns)), range(1))

    def two_steps(self, columns_of: Callable[[int], Sequence[Value]]) -> None:
        """
        Fills a last vector of half the width with both steps, as two lanes for each column. A half
        vector may take as long as a whole one.
        """
        code, halves = self.code, list[Value]()
        for number in range(2):
            *whole, half = columns_of(number)
            self._add(dict(enumerate(whole)), range(number, number + 1))
            halves.append(code.bitcast(half, "i32"))
        both = code.bitcast(code.interleave(*halves), self.step.element)
        self._add({self.tile.vectors - 1: both}, range(2))

    def _add(self, columns: dict[int, Value], steps: range) -> None:
        """Adds each row's inputs of these steps, times the columns, to their vectors."""
        code, step, tile = self.code, self.step, self.tile
        for row, start in enumerate(self.starts):
            inputs = code.load(self.x, start + steps.start * step.depth, len(steps) * step.depth)
            word = code.bitcast(inputs, f"i{32 * len(steps)}")
            spread = code.bitcast(code.spread(word, tile.lanes // len(steps)), step.element)
            for vector, column in columns.items():
                at, part = row * tile.vectors + vector, code.shuffle(spread, range(column.lanes))
                self.totals[at] = step.apply(code, self.totals[at], part, column)


def unpaired(code: Code, row: Sequence[Value]) -> list[Value]:
    """Adds the lanes that `two_steps` kept apart in a row's last vector."""
    # Shuffles would become `vphaddd`, which has only 16 registers, so the tile would spill.
    pairs = code.bitcast(row[-1], "i64")
    upper = code.apply("arith.shrui", pairs, code.constant(32, "i64"))
    sums = code.apply("arith.addi", pairs, upper)
    return [*row[:-1], code.apply("arith.trunci", sums, element="i32")]
