"""Sums and maxima along rows, and products with weights that the loop's body unpacks."""

from dataclasses import dataclass, replace
from functools import partial

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Place
from quantdialect.backends.iree.kernels.extents import (
    Derived,
    are_fixed,
    divided,
    fixed,
    least,
    times,
    whole_parts,
)
from quantdialect.backends.iree.kernels.formulas import views_in
from quantdialect.backends.iree.kernels.loops import split_off_run, workgroups_for
from quantdialect.backends.iree.kernels.memory import (
    Loops,
    lanes_for,
    parts_of,
    power_of_two_in,
)
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.prefetching import Prefetcher, is_streamed
from quantdialect.backends.iree.kernels.vector_reductions import (
    TILE_ROWS,
    RowTiling,
    VectorReduction,
)

_WIDE_LANES = 4


@dataclass(eq=False)
class ReductionAcrossLanes(VectorReduction):
    """The lanes lie along the last reduced loop, and are combined at the end."""

    @property
    def kind(self) -> str:
        return "rows"

    def write_loops(self, code: Code) -> None:
        tiling = self._tiling(self.order, self._height)
        others = tuple(loop for loop in self.order if are_fixed(self.sizes[loop]))
        if are_fixed(tiling.length) or not others or len(views_in(self.term)) == 1:
            self._write_tiles(code, tiling)
            return
        # A decoder's step has one row, so its tiles lie along the weights.
        for has_few_rows in code.branches(code.is_less(tiling.length, tiling.height)):
            few = self._tiling(self.order, self._height, others)
            self._write_tiles(code, few if has_few_rows else tiling._replace(is_long=True))

    def _write_tiles(self, code: Code, tiling: RowTiling) -> None:
        reduced, vector = split_off_run(self.reduced, views_in(self.term))
        length = self.count(vector)
        # A lone row has more lanes, so that no step waits for the one before.
        lanes = lanes_for(length, self._lanes() * (2 if tiling.height == 1 else 1))
        width = self._width(tiling, lanes)
        columns = self.order[-1:] if width > 1 else ()
        outer = tuple(loop for loop in tiling.outer if loop not in columns)
        tiling = tiling._replace(outer=outer, outer_count=self.count(outer))
        views = views_in(self.term)
        # Beside weights, an input is read many times, so it is in the cache.
        fresh = [view for view in views if view.buffer.constant is not None] or views
        streams = [view for view in fresh if is_streamed(view, columns or tiling.tiled)]

        def sums(rows: list[Place]) -> list[list[Value]]:
            places = [place for row in rows for place in row.each_lane()]
            start = [self._start(code, lanes)] * len(places)
            side_by_side = width if columns else len(rows)
            ahead = Prefetcher(code, streams if side_by_side > 1 else [], places[0], side_by_side)
            inner = partial(self._add_run, code, vector, lanes, ahead)
            totals = self._over(code, reduced, parts_of(length, lanes), inner, start, places)
            return [[self._end(code, x)] for x in self._rows_of(code, totals, width)]

        parts = parts_of(self.count(columns), width)
        with code.shared_loop(times(tiling.tiles, parts), workgroups_for(self)) as number:
            tile, part = code.split(number, tiling.tiles, parts)
            place, first = tiling.locate(code, Place(), tile)
            if columns:
                start = code.tile_start(part, width, self.count(columns))
                place = place.along(columns, start, width)
            self.run_tile(code, place, tiling.tiled, first, tiling.height, sums, tiling.is_long)

    def _width(self, tiling: RowTiling, lanes: int) -> int:
        """A product of many rows has several columns in a tile, which share its inputs."""
        if not tiling.rows_stay or not are_fixed(size := self.sizes[column := self.order[-1]]):
            return 1
        if all(view.strides[column] for view in views_in(self.term)):
            return 1
        used = tiling.height * parts_of(lanes, self.processor.lanes)
        fitting = max(1, self.processor.registers // 2 // used)
        # A row's totals end up in one vector, so they are no more than its lanes.
        return power_of_two_in(min(fitting, fixed(size), TILE_ROWS, lanes))

    def _height(self, tiled: int) -> int:
        """Rows that each unpack weights of their own need more registers."""
        is_crowded = sum(bool(view.strides[tiled]) for view in views_in(self.term)) > 1
        return self.processor.registers // 8 if is_crowded else TILE_ROWS

    def _add_run(
        self,
        code: Code,
        vector: Loops,
        lanes: int,
        ahead: Prefetcher,
        totals: list[Value],
        places: list[Place],
    ) -> list[Value]:
        def step(part: Index, totals: list[Value]) -> list[Value]:
            moved = [place.along(vector, part * lanes, lanes) for place in places]
            ahead.fetch(moved[0])
            return self._add_terms(code, totals, moved)

        def last_step(_: Index, totals: list[Value]) -> list[Value]:
            if isinstance(length, int):
                # The last vector overlaps the one before, so only its new lanes count.
                is_new = code.vector([int(n >= -length % lanes) for n in range(lanes)], "i1")
                last = [place.along(vector, Index(length - lanes), lanes) for place in places]
            else:
                start = code.index(parts) * lanes
                is_new = code.mask(used := start * -1 + length, lanes)
                last = [replace(place.along(vector, start, lanes), used=used) for place in places]
            pairs = zip(self._add_terms(code, totals, last), totals, strict=True)
            return [code.apply("arith.select", is_new, *pair) for pair in pairs]

        length = self.count(vector)
        parts = whole_parts(length, lanes)
        totals = self._fold(
            code, parts, lanes, totals, step, fixed(parts) if parts in (1, 2) else 1
        )
        if divided(length, lanes) is not None:
            return totals
        rest = Derived("arith.remui", (length, lanes))
        return self._fold(
            code, 1 if are_fixed(length) else least(rest, 1), lanes, totals, last_step
        )

    def _widened(self, code: Code, total: Value) -> Value:
        return super()._widened(code, *self._halved(code, [total], _WIDE_LANES))

    def _rows_of(self, code: Code, totals: list[Value], width: int) -> list[Value]:
        """Combines the lanes of each total, and gives a vector for each row of `width` totals."""
        if self.combine == "arith.addi" and width == 1:
            # On x86, LLVM takes halved bytes for `vpdpbusd` or `psadbw`, and then drops lanes.
            return [code.spread(code.sum_of_lanes(total), 1) for total in totals]
        vectors = self._halved(code, totals, 1)
        return [
            code.shuffle(vector, range(first, first + width))
            for vector in vectors
            for first in range(0, vector.lanes, width)
        ][: len(totals) // width]

    def _halved(self, code: Code, totals: list[Value], lanes: int) -> list[Value]:
        """Leaves each total that many `lanes`. As they shrink, they share vectors."""

        def halve(pair: list[Value], half: int) -> Value:
            low = [n for n in range(len(pair) * pair[0].lanes) if not n & half]
            parts = (code.shuffle(pair[0], [n + up for n in low], pair[-1]) for up in (0, half))
            return code.apply(self.combine, *parts)

        half = totals[0].lanes
        while (half := half // 2) >= lanes:
            totals = totals + totals[-1:] if len(totals) > 1 and len(totals) % 2 else totals
            totals = [halve(totals[n : n + 2], half) for n in range(0, len(totals), 2)]
        return totals
