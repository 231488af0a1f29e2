"""
Kernels that run a loop's own body on vectors: elementwise ops, pooling, depthwise convolution,
sums along rows, and products with weights that the body unpacks.
"""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code, Index, Value
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.formulas import Apply, Formula, element_in, views_in
from quantdialect.backends.iree.kernels.kernel import COLUMNS_OF_A_WORKGROUP, VectorKernel
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    bits_of,
    even_part,
    parts_of,
    power_of_two_in,
)

_WORK_OF_A_WORKGROUP = 1 << 14
_MAX_WORKGROUPS = 64
_MAX_UNROLLED_TERMS = 36
_TILE_ROWS = 4

IDENTITIES: dict[str, Callable[[int], float]] = {
    "arith.addi": lambda bits: 0,
    "arith.addf": lambda bits: -0.0,
    "arith.maxsi": lambda bits: -(1 << bits - 1),
    "arith.minsi": lambda bits: (1 << bits - 1) - 1,
    "arith.maxui": lambda bits: 0,
    "arith.minui": lambda bits: -1,
    "arith.maximumf": lambda bits: -math.inf,
    "arith.minimumf": lambda bits: math.inf,
    "arith.maxnumf": lambda bits: math.nan,
    "arith.minnumf": lambda bits: math.nan,
}
"""The ops that a reduction may combine its terms with, in any order."""


def _workgroups(kernel: VectorKernel) -> int:
    return min(parts_of(math.prod(kernel.sizes), _WORK_OF_A_WORKGROUP), _MAX_WORKGROUPS)


def _split_off_run(loops: Loops, views: Sequence[View]) -> tuple[Loops, Loops]:
    """The outer loops, and the inner ones that every view sees as a single loop."""
    first = 0
    while any(len(view.runs(loops[first:])) > 1 for view in views):
        first += 1
    return loops[:first], loops[first:]


@dataclass(eq=False)
class Elementwise(VectorKernel):
    @property
    def kind(self) -> str:
        return "map"

    def write_loops(self, code: Code) -> None:
        rows, vector = _split_off_run(self.order, self.stored_views())
        length, workgroups = self.count(vector), _workgroups(self)
        is_contiguous = all(view.strides[n] == 1 for _, view in self.stores for n in vector[-1:])
        lanes = min(power_of_two_in(length), 2 * self.processor.lanes) if is_contiguous else 1
        with (
            code.shared_loop(self.count(rows), workgroups, 1) as row,
            code.shared_loop(parts_of(length, lanes), workgroups // self.count(rows)) as part,
        ):
            start = code.tile_start(part, lanes, length)
            self.finish(code, Place().at(rows, row).along(vector, start, lanes))


@dataclass(eq=False)
class Concatenation(VectorKernel):
    parts: list[VectorKernel]
    """Copies into one buffer."""

    @property
    def kind(self) -> str:
        return "concatenation"

    def keep_only(self, needed: Set[KernelBuffer]) -> list[KernelBuffer]:
        return self.parts[0].keep_only(needed)

    def write_loops(self, code: Code) -> None:
        for part in self.parts:
            part.write_loops(code)


class _Tiling(NamedTuple):
    outer: Loops
    outer_count: int
    tiled: Loops
    length: int
    height: int
    rows_stay: bool = False
    """Whether the outer loops run inside the tiled one, while its rows stay in the cache."""

    @property
    def tiles(self) -> int:
        return self.outer_count * parts_of(self.length, self.height)

    def locate(self, code: Code, place: Place, tile: Index) -> tuple[Place, Index, list[Place]]:
        """The tile's place in the outer loops, its first row, and the place of each row."""
        parts = parts_of(self.length, self.height)
        if self.rows_stay:
            part, outer = code.split(tile, parts, self.outer_count)
        else:
            outer, part = code.split(tile, self.outer_count, parts)
        place, first = place.at(self.outer, outer), code.tile_start(part, self.height, self.length)
        return place, first, [place.at(self.tiled, first + row) for row in range(self.height)]


@dataclass(eq=False)
class VectorReduction(VectorKernel):
    reduced: Loops
    combine: str
    term: Formula

    def _tiling(self, loops: Loops, height: Callable[[int], int]) -> _Tiling:
        """Tiles lie along the loop on which the terms share the most operands."""
        if not loops:
            return _Tiling((), 1, (), 1, 1)
        views = views_in(self.term)
        tiled = max(reversed(loops), key=lambda loop: sum(not v.strides[loop] for v in views))
        outer, length = tuple(loop for loop in loops if loop != tiled), self.sizes[tiled]
        rows, rows_stay = even_part(length, height(tiled)), tiled != loops[-1]
        return _Tiling(outer, self.count(outer), (tiled,), length, rows, rows_stay)

    def _lanes(self) -> int:
        return 2 * self.processor.lanes * 32 // max(16, bits_of(element_in(self.term)))

    def _identity(self, code: Code, lanes: int) -> Value:
        element = element_in(self.term)
        number = IDENTITIES[self.combine](bits_of(element))
        return code.spread(code.constant(number, element), lanes)

    def _combined(self, code: Code, total: Value, place: Place) -> Value:
        evaluate, term = Evaluation(code, place), self.term
        if self.combine == "arith.addf" and isinstance(term, Apply) and term.name == "arith.mulf":
            return code.apply("math.fma", *map(evaluate, term.operands), total)
        return code.apply(self.combine, total, evaluate(term))

    def _over(
        self,
        code: Code,
        loops: Loops,
        terms: int,
        inner: Callable[[list[Value], list[Place]], list[Value]],
        totals: list[Value],
        places: list[Place],
    ) -> list[Value]:
        """Runs `inner`, which adds that many `terms` to each total, at each point of `loops`."""
        if not loops:
            return inner(totals, places)

        def step(position: Index, totals: list[Value]) -> list[Value]:
            moved = [place.at(loops[:1], position) for place in places]
            return self._over(code, loops[1:], terms, inner, totals, moved)

        is_short = self.count(loops) * terms * len(totals) <= _MAX_UNROLLED_TERMS
        count = self.sizes[loops[0]]
        return code.fold(count, totals, step, count if is_short else 1)

    def _add_terms(self, code: Code, totals: list[Value], places: list[Place]) -> list[Value]:
        return list(map(partial(self._combined, code), totals, places))


@dataclass(eq=False)
class ReductionInLanes(VectorReduction):
    """A reduction in which each lane has a result of its own, as each channel has in a pool."""

    @property
    def kind(self) -> str:
        return "window"

    def write_loops(self, code: Code) -> None:
        rows, vector = _split_off_run(self.order, [*self.stored_views(), *views_in(self.term)])
        # A float sum waits longer for its last step, so more of them run side by side.
        tiling = self._tiling(rows, lambda _: 6 if self.combine == "arith.addf" else _TILE_ROWS)
        length = self.count(vector)
        lanes = min(power_of_two_in(length), self._lanes())
        strips = parts_of(length, COLUMNS_OF_A_WORKGROUP)
        with code.shared_loop(parts_of(length, lanes), strips) as part:
            place = Place().along(vector, code.tile_start(part, lanes, length), lanes)
            self.hoist(code, place, rows)
            with code.shared_loop(tiling.tiles, _workgroups(self) // strips, 1) as tile:
                place, first, places = tiling.locate(code, place, tile)
                start = [self._identity(code, lanes)] * tiling.height
                add = partial(self._add_terms, code)
                totals = self._over(code, self.reduced, 1, add, start, places)
                self.finish_tile(code, place, tiling.tiled, first, [[total] for total in totals])


@dataclass(eq=False)
class ReductionAcrossLanes(VectorReduction):
    """The lanes lie along the last reduced loop, and are combined at the end."""

    @property
    def kind(self) -> str:
        return "rows"

    def write_loops(self, code: Code) -> None:
        reduced, vector = _split_off_run(self.reduced, views_in(self.term))
        tiling, length = self._tiling(self.order, self._height), self.count(vector)
        # A lone row has more lanes, so that no step waits for the one before.
        most = self._lanes() * (2 if tiling.height == 1 else 1)
        lanes = min(most, power_of_two_in(length))
        with code.shared_loop(tiling.tiles, _workgroups(self)) as tile:
            place, first, places = tiling.locate(code, Place(), tile)
            start = [self._identity(code, lanes)] * tiling.height
            inner = partial(self._add_run, code, vector, lanes)
            totals = self._over(code, reduced, parts_of(length, lanes), inner, start, places)
            results = [[self._across(code, total)] for total in totals]
            self.finish_tile(code, place, tiling.tiled, first, results)

    def _height(self, tiled: int) -> int:
        """Rows that each unpack weights of their own need more registers."""
        is_crowded = sum(bool(view.strides[tiled]) for view in views_in(self.term)) > 1
        return self.processor.registers // 8 if is_crowded else _TILE_ROWS

    def _add_run(
        self, code: Code, vector: Loops, lanes: int, totals: list[Value], places: list[Place]
    ) -> list[Value]:
        def step(part: Index, totals: list[Value]) -> list[Value]:
            moved = [place.along(vector, part * lanes, lanes) for place in places]
            return self._add_terms(code, totals, moved)

        length = self.count(vector)
        parts, rest = divmod(length, lanes)
        totals = code.fold(parts, totals, step, parts if parts <= 2 else 1)
        if not rest:
            return totals
        # The last vector overlaps the one before, so only its new lanes count.
        is_new = code.vector([int(lane >= lanes - rest) for lane in range(lanes)], "i1")
        last = [place.along(vector, Index(length - lanes), lanes) for place in places]
        with_last = self._add_terms(code, totals, last)
        return [
            code.apply("arith.select", is_new, *pair)
            for pair in zip(with_last, totals, strict=True)
        ]

    def _across(self, code: Code, total: Value) -> Value:
        while half := total.lanes // 2:
            low, high = (code.shuffle(total, range(start, start + half)) for start in (0, half))
            total = code.apply(self.combine, low, high)
        return code.lane(total, 0)
