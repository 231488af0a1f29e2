"""Reductions that run a loop's own body on vectors, as for pooling and attention."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code, LoopTurn
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.extents import (
    Count,
    Extent,
    are_fixed,
    fixed,
    times,
    whole_parts,
)
from quantdialect.backends.iree.kernels.formulas import (
    Apply,
    Formula,
    element_in,
    parts_in,
    views_in,
)
from quantdialect.backends.iree.kernels.kernel import (
    COLUMNS_OF_A_WORKGROUP,
    VectorKernel,
    rows_in_groups,
)
from quantdialect.backends.iree.kernels.loops import split_off_run, workgroups_for
from quantdialect.backends.iree.kernels.memory import (
    Loops,
    bits_of,
    even_part,
    lanes_for,
    parts_of,
)
from quantdialect.backends.iree.kernels.nibbles import NibbleFunction
from quantdialect.backends.iree.kernels.operations import Index, Value

_MAX_UNROLLED_TERMS = 36
TILE_ROWS = 4
_SHORT_SUM, _SHORT_FORMULA = 128, 24
_F32_TERMS = 512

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


def _at_once(count: Count, terms: Count) -> int:
    """A loop with few terms in all is unrolled."""
    return fixed(count) if isinstance(terms, int) and terms <= _MAX_UNROLLED_TERMS else 1


class RowTiling(NamedTuple):
    outer: Loops
    outer_count: Extent
    tiled: Loops
    length: Extent
    height: int
    rows_stay: bool = False
    """Whether the outer loops run inside the tiled one, while its rows stay in the cache."""
    is_long: bool = False
    """Whether a dynamic length is known to fill a tile, so that the last one can be moved back."""

    @property
    def tiles(self) -> Count:
        return times(self.outer_count, parts_of(self.length, self.height))

    def locate(self, code: Code, place: Place, tile: Index) -> tuple[Place, Index]:
        """The tile's place in the outer loops, and its first row."""
        parts = parts_of(self.length, self.height)
        if self.rows_stay:
            part, outer = code.split(tile, parts, self.outer_count)
        else:
            outer, part = code.split(tile, self.outer_count, parts)
        first = code.tile_start(part, self.height, self.length)
        if self.is_long:
            first = code.least(first, self.length - self.height)
        return place.at(self.outer, outer), first


@dataclass(eq=False)
class VectorReduction(VectorKernel):
    reduced: Loops
    combine: str
    term: Formula
    _is_one_piece: bool = field(default=False, init=False)

    def write(self, code: Code) -> None:
        if not self._may_drift:
            super().write(code)
            return
        for is_one_piece in code.branches(code.is_less(self.count(self.reduced), _F32_TERMS + 1)):
            case = copy(self)
            case._is_one_piece = is_one_piece
            VectorKernel.write(case, code)

    def _tiling(
        self, loops: Loops, height: Callable[[int], int], among: Loops | None = None
    ) -> RowTiling:
        """Tiles lie along the loop on which the terms share the most operands."""
        if not loops:
            return RowTiling((), 1, (), 1, 1)
        views = views_in(self.term)

        def shared(loop: int) -> list[bool]:
            return [not view.strides[loop] for view in views]

        best = max(reversed(among or loops), key=lambda loop: sum(shared(loop)))
        tiled = (best,)
        if not are_fixed(self.sizes[best]):
            # Either of a batch and a length may be 1, so they count as one.
            alike = tuple(loop for loop in loops if shared(loop) == shared(best))
            tiled = alike if all(len(view.runs(alike)) == 1 for view in views) else tiled
        outer, length = tuple(loop for loop in loops if loop not in tiled), self.count(tiled)
        rows, rows_stay = even_part(length, height(best)), loops[-1] not in tiled
        return RowTiling(outer, self.count(outer), tiled, length, rows, rows_stay)

    @property
    def _may_drift(self) -> bool:
        """Whether it is an f32 sum of any length. Its pieces are then added in f64."""
        is_sum = self.combine == "arith.addf" and element_in(self.term) == "f32"
        return is_sum and not self._is_one_piece and not are_fixed(self.count(self.reduced))

    def _start(self, code: Code, lanes: int) -> Value:
        start = self._identity(code, lanes)
        return self._widened(code, start) if self._may_drift else start

    def _widened(self, code: Code, total: Value) -> Value:
        return code.apply("arith.extf", total, element="f64")

    def _end(self, code: Code, total: Value) -> Value:
        return code.apply("arith.truncf", total, element="f32") if self._may_drift else total

    def _fold(
        self,
        code: Code,
        count: Count,
        lanes: int,
        totals: list[Value],
        step: LoopTurn,
        at_once: int = 1,
    ) -> list[Value]:
        """The innermost loop over the terms."""
        if not self._may_drift:
            return code.fold(count, totals, step, at_once)

        def piece(number: Index, totals: list[Value]) -> list[Value]:
            first, start = number * _F32_TERMS, [self._identity(code, lanes)]
            turns = code.least(code.index(count) + first * -1, _F32_TERMS)
            sums = code.fold(turns, start * len(totals), lambda n, sums: step(first + n, sums))
            wide = (self._widened(code, value) for value in sums)
            return list(map(partial(code.apply, "arith.addf"), totals, wide))

        return code.fold(parts_of(count, _F32_TERMS), totals, piece)

    def _lanes(self) -> int:
        return 2 * self.processor.lanes * 32 // max(16, bits_of(element_in(self.term)))

    def _identity(self, code: Code, lanes: int) -> Value:
        element = element_in(self.term)
        number = IDENTITIES[self.combine](bits_of(element))
        return code.spread(code.constant(number, element), lanes)

    def _combined(self, code: Code, total: Value, place: Place) -> Value:
        evaluate, term = Evaluation(code, place), self.term
        if self.combine == "arith.addf" and isinstance(term, Apply) and term.name == "arith.mulf":
            factors = [self._factor(evaluate, factor) for factor in term.operands]
            return code.apply("math.fma", *factors, total)
        return code.apply(self.combine, total, evaluate(term))

    def _factor(self, evaluate: Evaluation, factor: Formula) -> Value:
        shuffle = self.processor.shuffle
        if shuffle and (weights := NibbleFunction.of(factor, evaluate.place)):
            return weights.evaluate(evaluate.code, evaluate.place, shuffle)
        return evaluate(factor)

    def _over(
        self,
        code: Code,
        loops: Loops,
        terms: Count,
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

        count = self.sizes[loops[0]]
        at_once = _at_once(count, times(self.count(loops) * len(totals), terms))
        return code.fold(count, totals, step, at_once)

    def _add_terms(self, code: Code, totals: list[Value], places: list[Place]) -> list[Value]:
        return list(map(partial(self._combined, code), totals, places))


@dataclass(eq=False)
class ReductionInLanes(VectorReduction):
    """A reduction in which each lane has a result of its own, as each channel has in a pool."""

    @property
    def kind(self) -> str:
        return "window"

    def write_loops(self, code: Code) -> None:
        rows, vector = split_off_run(self.order, [*self.stored_views(), *views_in(self.term)])
        # A float sum waits longer for its last step, so more of them run side by side.
        is_float_sum = self.combine == "arith.addf"
        tiling = self._tiling(rows, lambda _: 6 if is_float_sum else TILE_ROWS)
        length = self.count(vector)
        lanes = lanes_for(length, self._lanes())
        if is_float_sum and self._is_bound_by_stores:
            self._write_by_rows(code, tiling, vector, lanes)
            return
        strips = parts_of(length, COLUMNS_OF_A_WORKGROUP)
        with code.shared_loop(parts_of(length, lanes), strips) as part:
            for place in Place().vectors(code, vector, part, lanes, length):
                self.hoist(code, place, rows)
                workgroups = whole_parts(workgroups_for(self), strips)
                with code.shared_loop(tiling.tiles, workgroups, 1) as tile:
                    inner, first = tiling.locate(code, place, tile)
                    sums = partial(self._sums, code, lanes)
                    self.run_tile(code, inner, tiling.tiled, first, tiling.height, sums)

    @property
    def _is_bound_by_stores(self) -> bool:
        """Whether a result takes little work, as each of attention's scores does."""
        terms, ops = self.count(self.reduced), [*parts_in(*(s.formula for s in self.stores))]
        return isinstance(terms, int) and terms <= _SHORT_SUM and len(ops) <= _SHORT_FORMULA

    def _write_by_rows(self, code: Code, tiling: RowTiling, vector: Loops, lanes: int) -> None:
        """Stores each tile's rows from end to end, straight from the registers."""
        length, workgroups = self.count(vector), workgroups_for(self)
        strips = whole_parts(workgroups, tiling.tiles)
        with code.shared_loop(tiling.tiles, workgroups, 1) as tile:
            outer, first = tiling.locate(code, Place(), tile)
            left = code.left(first, tiling.height, tiling.length)
            for group in rows_in_groups(code, tiling.height, left):
                with code.shared_loop(parts_of(length, lanes), strips) as part:
                    for place in outer.vectors(code, vector, part, lanes, length):
                        rows = [place.at(tiling.tiled, first + row) for row in group]
                        for row, (total,) in zip(rows, self._sums(code, lanes, rows), strict=True):
                            self.finish(code, row, total)

    def _sums(self, code: Code, lanes: int, places: list[Place]) -> list[list[Value]]:
        start = [self._start(code, lanes)] * len(places)
        if self._may_drift:
            outer, add = self.reduced[:-1], partial(self._add_line, code)
        else:
            outer, add = self.reduced, partial(self._add_terms, code)
        return [[self._end(code, x)] for x in self._over(code, outer, 1, add, start, places)]

    def _add_line(self, code: Code, totals: list[Value], places: list[Place]) -> list[Value]:
        def step(position: Index, totals: list[Value]) -> list[Value]:
            moved = [place.at(self.reduced[-1:], position) for place in places]
            return self._add_terms(code, totals, moved)

        return self._fold(code, self.sizes[self.reduced[-1]], totals[0].lanes, totals, step)
