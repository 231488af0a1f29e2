"""One dispatch: loops, perhaps a reduction, and the values that it stores."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.formulas import (
    Formula,
    Lookup,
    VectorLoad,
    parts_in,
    views_in,
)
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    bits_of,
    lanes_for,
    parts_of,
)
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.prefetching import fetch_run, is_large
from quantdialect.backends.iree.kernels.processors import Processor
from quantdialect.backends.iree.kernels.shortening import Shortener
from quantdialect.support.polynomials import product

MAX_BINDINGS = 32
"""IREE's limit on the buffers of a dispatch."""
MAX_BUFFERS = MAX_BINDINGS - 2
"""Those that the loops of one kernel may name. It adds some of its own."""
COLUMNS_OF_A_WORKGROUP = 64
"""A cache line of codes, so that no two threads write to the same one."""
_MAX_UNPAIRED_ROWS = 4

TileSums = Callable[[list[Place]], Sequence[list[Value]]]
"""From the places of some rows to the totals of each."""


class Store(NamedTuple):
    formula: Formula
    view: View


class Border(NamedTuple):
    """Padding, which the kernel writes around its result."""

    formula: Formula
    view: View


@dataclass(eq=False)
class VectorKernel:
    processor: Processor
    sizes: tuple[Extent, ...]
    """Of every loop."""
    order: Loops
    """The parallel loops that may be longer than 1, as the results lie in memory."""
    stores: list[Store] = field(default_factory=list[Store], init=False)
    borders: list[Border] = field(default_factory=list[Border], init=False)

    @property
    def kind(self) -> str:
        """A word for the kernel's name, which profiles show."""
        raise NotImplementedError

    @property
    def terms_in_a_lane(self) -> int:
        """How many one instruction adds to a sum."""
        return 1

    def write_loops(self, code: Code) -> None:
        raise NotImplementedError

    def keep_only(self, needed: Set[KernelBuffer]) -> list[KernelBuffer]:
        """Drops the stores that nothing reads, and gives the buffers of the rest."""
        self.stores = [store for store in self.stores if store.view.buffer in needed]
        self.borders = [border for border in self.borders if border.view.buffer in needed]
        return [store.view.buffer for store in self.stores]

    def shorten(self) -> None:
        """Rewrites the stores' formulas, unless their new tables would be too many buffers."""
        shorter = Shortener(self.sizes, self.order)
        stores = [Store(shorter.stored(formula), view) for formula, view in self.stores]
        if _tables_in(stores) <= max(_tables_in(self.stores), MAX_BUFFERS // 2):
            self.stores = stores

    def code(self, outputs: Sequence[KernelBuffer]) -> Code:
        code = Code(outputs)
        if self.borders:
            with code.first_workgroup():
                for border in self.borders:
                    self._fill(code, border)
        self.write(code)
        return code

    def write(self, code: Code) -> None:
        with code.unless_empty(self.count(self.order)):
            self.write_loops(code)

    def count(self, loops: Loops) -> Extent:
        return product(self.sizes[loop] for loop in loops)

    def stored_views(self) -> list[View]:
        """The views that the stores write, and those that their formulas read."""
        formulas = [store.formula for store in self.stores]
        return [*views_in(*formulas), *(store.view for store in self.stores)]

    def hoist(self, code: Code, place: Place, moving: Loops) -> None:
        for _, piece in place.pieces():
            Evaluation(code, piece).hoist([store.formula for store in self.stores], moving)

    def fetch_rows(self, code: Code, rows: Sequence[Place]) -> None:
        """Fetches what finishing will touch in rows too far apart for the processor to foresee."""
        for view in dict.fromkeys(self.stored_views()):
            if is_large(view) and view.buffer.constant is None and rows[0].lane_stride(view) == 1:
                for place in rows:
                    fetch_run(code, view, place.offset(code, view), place.lanes)

    def finish_from(self, code: Code, place: Place, totals: KernelBuffer, at: Index) -> None:
        for first, piece in place.pieces():
            self.finish(code, piece, code.load(totals, at + first, piece.lanes))

    def finish(self, code: Code, place: Place, total: Value | None = None) -> None:
        self.finish_together(code, [Evaluation(code, place, total)])

    def finish_together(self, code: Code, evaluations: Sequence[Evaluation]) -> None:
        """Writes each op for all places before the next, so that none waits for the one before."""
        for part in parts_in(*(store.formula for store in self.stores)) if evaluations[1:] else ():
            for evaluate in evaluations:
                evaluate.find(part)
        for evaluate in evaluations:
            for formula, view in self.stores:
                evaluate.place.store(code, evaluate(formula), view)

    def run_tile(
        self,
        code: Code,
        place: Place,
        rows: Loops,
        first: Index,
        height: int,
        sums: TileSums,
        is_whole: bool = False,
    ) -> None:
        """
        Computes and stores a tile of rows. Each goes through memory, so the formulas are written
        once.
        """
        tile, width = KernelBuffer("", 0), 0
        left = None if is_whole else code.left(first, height, self.count(rows))
        for group in rows_in_groups(code, height, left):
            totals = sums([place.at(rows, first + row) for row in group])
            if not width:
                width = sum(value.lanes or 1 for value in totals[0])
                tile = code.scratch(totals[0][0].element, height * width)
            at = group[0] * width
            for value in (value for row in totals for value in row):
                code.store(value, tile, at)
                at += value.lanes or 1
        with code.loop(left or height) as row:
            self.finish_from(code, place.at(rows, first + row), tile, row * width)

    def _fill(self, code: Code, border: Border) -> None:
        view = border.view
        *outer, (length, stride) = view.runs(tuple(view.order)) or [(1, 1)]
        if stride != 1:
            outer, length = [*outer, (length, stride)], 1
        sizes, strides = zip(*outer, (length, 1), strict=True)
        rows = View(view.buffer, sizes, strides, view.offset)
        lanes = lanes_for(length, 32 * self.processor.lanes // max(8, bits_of(view.buffer.element)))
        value = code.spread(Evaluation(code, Place())(border.formula), lanes)
        with code.loop(product(sizes[:-1])) as row, code.loop(parts_of(length, lanes)) as part:
            start = Place().at(tuple(range(len(outer))), row)
            for place in start.vectors(code, (len(outer),), part, lanes, length):
                place.store(code, value, rows)


def rows_in_groups(code: Code, height: int, left: Index | None) -> Iterator[list[Index]]:
    """Yields the rows of a tile that are computed together: all, unless fewer are `left`."""
    for is_short in [False] if left is None else code.branches(code.is_less(left, height)):
        if left is None or not is_short:
            yield [*map(Index, range(height))]
            continue
        paired = Index()
        # A lone row of a tall tile waits for its weights as long as two do.
        if height > _MAX_UNPAIRED_ROWS:
            with code.loop(pairs := code.quotient(left, 2)) as pair:
                yield [pair * 2, pair * 2 + 1]
            paired = pairs * 2
        with code.loop(left + paired * -1) as row:
            yield [paired + row]


def _tables_in(stores: Sequence[Store]) -> int:
    parts = parts_in(*(store.formula for store in stores))
    return sum(isinstance(part, VectorLoad | Lookup) for part in parts)
