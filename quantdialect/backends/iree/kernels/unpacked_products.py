"""Products of many rows with blocks of weights, which are dequantized once for all of them."""

from dataclasses import dataclass
from functools import cached_property

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.extents import are_fixed, fixed, times
from quantdialect.backends.iree.kernels.formulas import Apply, Formula, views_in
from quantdialect.backends.iree.kernels.loops import split_off_run, workgroups_for
from quantdialect.backends.iree.kernels.memory import KernelBuffer, parts_of
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.prefetching import Prefetcher, is_streamed
from quantdialect.backends.iree.kernels.row_reductions import ReductionAcrossLanes

_MIN_ROWS = 12
"""Fewer are faster with weights that each tile dequantizes in its registers."""
_TILE_ROWS, _TILES_OF_A_BLOCK, _COLUMNS = 4, 36, 16
_MIN_TERMS, _MAX_TERMS = 128, 1024


@dataclass(eq=False)
class UnpackedProducts(ReductionAcrossLanes):
    """
    A panel on the stack has a piece of the sum for a few columns, as floats. All the tiles in a
    block of rows multiply by it. The last loop of `order` counts the columns.
    """

    def write_loops(self, code: Code) -> None:
        rows = self.count(self.order[:-1])
        if not self._factors or not self._piece or (isinstance(rows, int) and rows < _MIN_ROWS):
            super().write_loops(code)
        elif isinstance(rows, int):
            self._write_blocks(code, *self._factors)
        else:
            for has_few_rows in code.branches(code.is_less(rows, _MIN_ROWS)):
                if has_few_rows:
                    super().write_loops(code)
                else:
                    self._write_blocks(code, *self._factors)

    @cached_property
    def _factors(self) -> tuple[Formula, Formula] | None:
        """The input and the weights, if it is a product of matrices whose weights take work."""
        term, rows, columns = self.term, self.order[:-1], self.order[-1:]
        if not isinstance(term, Apply) or (term.name, term.element) != ("arith.mulf", "f32"):
            return None
        if self.combine != "arith.addf" or not are_fixed(self.count((*columns, *self.reduced))):
            return None
        for x, weights in (term.operands, term.operands[::-1]):
            moves = [view.strides[loop] for view in views_in(x) for loop in columns]
            moves += [view.strides[loop] for view in views_in(weights) for loop in rows]
            if isinstance(weights, Apply) and not any(moves):
                return (x, weights) if fixed(self.count(columns)) >= _COLUMNS else None
        return None

    @cached_property
    def _piece(self) -> int:
        """The turns of the first reduced loop that a panel holds, or 0 if none would pay."""
        outer, vector = split_off_run(self.reduced, views_in(self.term))
        if not outer or fixed(self.count(vector)) % self.processor.lanes:
            return 0
        turns, terms = fixed(self.sizes[outer[0]]), fixed(self.count(self.reduced[1:]))
        fitting = range(parts_of(_MIN_TERMS, terms), _MAX_TERMS // terms + 1)
        return max((piece for piece in fitting if turns % piece == 0), default=0)

    @property
    def _panel_columns(self) -> int:
        return self.processor.registers // 8

    def _write_blocks(self, code: Code, x: Formula, weights: Formula) -> None:
        rows, columns, width = self.order[:-1], self.order[-1:], self._panel_columns
        tiles, strips = (
            parts_of(self.count(rows), _TILE_ROWS),
            parts_of(self.count(columns), _COLUMNS),
        )
        blocks = parts_of(tiles, _TILES_OF_A_BLOCK)
        panel = code.scratch("f32", self._piece * fixed(self.count(self.reduced[1:])) * width)
        sums = code.scratch("f32", _TILES_OF_A_BLOCK * _TILE_ROWS * _COLUMNS)
        with code.shared_loop(times(blocks, strips), workgroups_for(self)) as number:
            block, strip = code.split(number, blocks, strips)
            first, stop = (code.quotient(code.scaled(block + n, tiles), blocks) for n in (0, 1))
            count = stop + first * -1
            column = code.tile_start(strip, _COLUMNS, self.count(columns))

            def top(tile: Index) -> Index:
                return code.least((first + tile) * _TILE_ROWS, self.count(rows) - _TILE_ROWS)

            with code.loop(count * _TILE_ROWS) as row:
                code.store(self._identity(code, _COLUMNS), sums, row * _COLUMNS)
            with (
                code.loop(fixed(self.sizes[self.reduced[0]]) // self._piece) as piece,
                code.loop(_COLUMNS // width) as part,
            ):
                with code.loop(width) as own:
                    place = Place().at(columns, column + part * width + own)
                    self._unpack(code, weights, place, piece, panel, own)
                with code.loop(count) as tile:
                    places = [Place().at(rows, top(tile) + row) for row in range(_TILE_ROWS)]
                    self.fetch_rows(code, [row.along(columns, column, _COLUMNS) for row in places])
                    totals = self._multiply(code, x, places, piece, panel)
                    self._add_to(code, sums, tile * (_TILE_ROWS * _COLUMNS) + part * width, totals)
            with code.loop(count) as tile, code.loop(_TILE_ROWS) as row:
                place = Place().at(rows, top(tile) + row).along(columns, column, _COLUMNS)
                self.finish_from(code, place, sums, (tile * _TILE_ROWS + row) * _COLUMNS)

    def _add_to(self, code: Code, sums: KernelBuffer, at: Index, totals: list[Value]) -> None:
        for row in self._rows_of(code, totals, self._panel_columns):
            code.store(code.apply(self.combine, code.load(sums, at, row.lanes), row), sums, at)
            at += _COLUMNS

    def _vectors(self, place: Place, piece: Index, turn: Index) -> list[tuple[Place, Index]]:
        """Those in a turn of the first reduced loop, each with where a panel's columns have it."""
        outer, vector = split_off_run(self.reduced, views_in(self.term))
        place, lanes = place.at(outer[:1], piece * self._piece + turn), self.processor.lanes
        places = [
            place.at(outer[1:], Index(run)).along(vector, Index(start), lanes)
            for run in range(fixed(self.count(outer[1:])))
            for start in range(0, fixed(self.count(vector)), lanes)
        ]
        step = self._panel_columns * lanes
        return [(place, (turn * len(places) + n) * step) for n, place in enumerate(places)]

    def _unpack(
        self,
        code: Code,
        weights: Formula,
        place: Place,
        piece: Index,
        panel: KernelBuffer,
        column: Index,
    ) -> None:
        streams = [view for view in views_in(weights) if is_streamed(view, self.order[-1:])]
        ahead, lanes = Prefetcher(code, streams, place, 1), self.processor.lanes
        with code.loop(self._piece) as turn:
            for moved, at in self._vectors(place, piece, turn):
                ahead.fetch(moved)
                value = self._factor(Evaluation(code, moved), weights)
                code.store(code.spread(value, lanes), panel, at + column * lanes)

    def _multiply(
        self, code: Code, x: Formula, rows: list[Place], piece: Index, panel: KernelBuffer
    ) -> list[Value]:
        width, lanes = self._panel_columns, self.processor.lanes

        def step(turn: Index, totals: list[Value]) -> list[Value]:
            for vectors in zip(*(self._vectors(row, piece, turn) for row in rows), strict=True):
                columns = [code.load(panel, vectors[0][1] + n * lanes, lanes) for n in range(width)]
                inputs = (Evaluation(code, place)(x) for place, _ in vectors)
                pairs = ((value, column) for value in inputs for column in columns)
                totals = [
                    code.apply("math.fma", *pair, total)
                    for pair, total in zip(pairs, totals, strict=True)
                ]
            return totals

        return code.fold(self._piece, [self._identity(code, lanes)] * len(rows) * width, step)
