"""
Tiles of pixels in a row: for sums whose channels share no window, as in a depthwise convolution,
and for numbers that no dot step takes.

Inputs are read in place. A row of taps is written out, so that neighbours share their loads, and so
that the tiles at both ends know their padding beforehand.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from quantdialect.backends.c import integers
from quantdialect.backends.c.checks import TRUE
from quantdialect.backends.c.expressions import (
    INT32,
    Counter,
    Expr,
    Variable,
    counter,
    nodes_of,
)
from quantdialect.backends.c.indices import linear, terms_of
from quantdialect.backends.c.integers import span
from quantdialect.backends.c.memory import Load, assuming
from quantdialect.backends.c.tiles.cores import Core
from quantdialect.backends.c.tiles.products import Place, Product, conjuncts, placed
from quantdialect.backends.c.tiles.results import Results, Total, new_lane
from quantdialect.backends.c.tiles.vectors import VectorVariable, vectorized
from quantdialect.backends.c.tiles.writer import TileWriter

_MAX_ROW = 12
"""Taps that are written out in a row."""
_MAX_WRITTEN_TAPS = 16
_MAX_EDGE_TILES = 2


@dataclass(frozen=True, eq=False)
class SlidingKernel:
    product: Product
    core: Core
    pixels: int
    scratch = None

    @staticmethod
    def of(product: Product, core: Core) -> "SlidingKernel | None":
        if not product.pixels:
            return None
        extent = product.pixels[-1].extent
        return SlidingKernel(product, core, -(-extent // -(-extent // core.sliding_pixels)))

    def write(self, code: TileWriter, results: Results) -> None:
        product, lanes = self.product, self.core.lanes
        *rows, column = product.pixels
        for outer in results.passes():
            for row in code.points(rows):
                for first, count in self._spans(code):
                    columns = [linear([(first, 1)], number) for number in range(count)]
                    for run in code.points(product.channels[:-1]):
                        pixels = [{**outer, **row, **run, column: each} for each in columns]
                        self._write_channels(code, results, pixels, lanes)

    def _write_channels(
        self, code: TileWriter, results: Results, pixels: Sequence[Place], lanes: int
    ) -> None:
        last, done = self.product.channels[-1:], 0
        extent = last[0].extent if last else 1
        if self.has_vectors:
            with code.counting(extent // lanes) as index:
                lane, channel = new_lane(lanes, linear([(index, lanes)]))
                self._write_tile(code, results, [{**x, last[0]: channel} for x in pixels], lane)
            done = extent // lanes * lanes
        for channel, _ in code.spans(extent - done, 1, done):
            places = [{**pixel, **dict.fromkeys(last, channel)} for pixel in pixels]
            self._write_tile(code, results, places, None)

    @cached_property
    def has_vectors(self) -> bool:
        product, lanes = self.product, self.core.lanes
        if lanes == 1 or not product.channels or (last := product.channels[-1]).extent < lanes:
            return False
        lane, channel = new_lane(lanes, linear([(counter(last.extent // lanes), lanes)]))
        parts = product.input, product.weight, product.total.starts[0]
        return all(vectorized(placed(part, {last: channel}), lane, {}) for part in parts)

    def _spans(self, code: TileWriter) -> Iterator[tuple[Expr, int]]:
        """The tiles of a row. Those that have padding stand outside the loop."""
        column, size = self.product.pixels[-1], self.pixels
        known = {column, *self.product.taps}
        guards = [x for x in conjuncts(self.product.guard) if column in x.free and x.free <= known]

        def has_padding(tile: int) -> bool:
            at = {column: linear([(counter(size), 1)], tile * size)}
            return not all(placed(guard, at).low for guard in guards)

        first, end = 0, column.extent // size
        while first < min(end, _MAX_EDGE_TILES) and has_padding(first):
            first += 1
        while end > max(first, column.extent // size - _MAX_EDGE_TILES) and has_padding(end - 1):
            end -= 1
        parts = [(start, size) for start in range(0, first * size, size)]
        parts += [(first * size, (end - first) * size)]
        parts += [(x, min(size, column.extent - x)) for x in range(end * size, column.extent, size)]
        for start, length in parts:
            yield from code.spans(length, size, start)

    def _write_tile(
        self, code: TileWriter, results: Results, pixels: Sequence[Place], lane: Counter | None
    ) -> None:
        product = self.product
        kind = VectorVariable if lane else Variable
        sums = [kind("", (), INT32, *span(product.total)) for _ in pixels]
        starts = [_in_lanes(placed(product.total.starts[0], place), lane) for place in pixels]
        names = list(map(code.variable, sums, code.texts(starts)))
        *outer, last = product.taps
        guard, moving = product.guard, {last, product.pixels[-1]}
        of_row = [part for part in conjuncts(guard) if part.free.isdisjoint(moving)]
        inside = placed(product.input, dict.fromkeys(of_row, TRUE))
        for row in code.points(outer, _MAX_WRITTEN_TAPS // last.extent):
            for first, count in code.spans(last.extent, _MAX_ROW):
                taps = [{**row, last: linear([(first, 1)], number)} for number in range(count)]
                places = [[{**pixel, **tap} for tap in taps] for pixel in pixels]
                holds = placed(reduce(integers.both, of_row, TRUE), places[0][0])
                if holds.high:
                    with code.block("" if holds.low else f"if ({code.text(holds)})"):
                        self._write_row(code, names, inside, places, lane)
                if guard is not None and not holds.low:
                    with code.block("else" if holds.high else ""):
                        padding = assuming(product.input, guard, False)
                        self._write_row(code, names, padding, places, lane)
        totals: list[Total] = []
        for place, total in zip(pixels, sums, strict=True):
            value = Variable("", (), INT32, *span(total)) if lane else total
            totals.append(Total(place, value, {value: total} if lane else {}))
        results.finish(totals, lane)

    def _write_row(
        self,
        code: TileWriter,
        sums: Sequence[str],
        x: Expr,
        places: Sequence[Sequence[Place]],
        lane: Counter | None,
    ) -> None:
        """Takes the inputs in their order, each for all the pixels that need it."""
        weights = [placed(self.product.weight, place) for place in places[0]]
        inputs = [placed(x, place) for row in places for place in row]
        moved = code.through_pointers([*weights, *inputs])
        weights, inputs = moved[: len(weights)], moved[len(weights) :]
        padding: dict[int, dict[Expr, list[Expr]]] = {}
        users: dict[Expr, list[tuple[int, Expr]]] = {}
        for number, value in enumerate(inputs):
            pixel, weight = number // len(weights), weights[number % len(weights)]
            if value.low != value.high:
                users.setdefault(value, []).append((pixel, weight))
            elif value.low:
                padding.setdefault(pixel, {}).setdefault(value, []).append(weight)

        def accumulate(pixel: int, *factors: Expr) -> None:
            code.name_all(parts := [_in_lanes(factor, lane) for factor in factors])
            total, (a, b) = sums[pixel], code.texts(parts)
            if lane is None:
                code.line(f"{total} += {a} * {b}; KEEP({total});")
            else:
                code.line(
                    f"{total} = vaddq_s32({total}, vmulq_s32({a}, {b})); KEEP_VECTOR({total});"
                )

        for value in sorted(users, key=_first_offset):
            for pixel, weight in users[value]:
                accumulate(pixel, value, weight)
        for pixel, by_value in padding.items():
            for value, some in by_value.items():
                accumulate(pixel, reduce(lambda a, b: integers.add(32, a, b), some), value)


def _first_offset(value: Expr) -> int:
    return min((terms_of(node.address)[1] for node in nodes_of(Load, value)), default=0)


def _in_lanes(value: Expr, lane: Counter | None) -> Expr:
    lanes = value if lane is None else vectorized(value, lane, {})
    assert lanes is not None
    return lanes
