"""One dispatch: loops, perhaps a reduction, and the values that it stores."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code, Index, Value
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.formulas import Formula, views_in
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    bits_of,
    parts_of,
    power_of_two_in,
)
from quantdialect.backends.iree.kernels.processors import Processor

MAX_BINDINGS = 32
"""IREE's limit on the buffers of a dispatch."""
MAX_BUFFERS = MAX_BINDINGS - 2
"""Those that the loops of one kernel may name. It adds some of its own."""
COLUMNS_OF_A_WORKGROUP = 64
"""A cache line of codes, so that no two threads write to the same one."""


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
    sizes: tuple[int, ...]
    """Of every loop."""
    order: Loops
    """The parallel loops longer than 1, as the results lie in memory."""
    stores: list[Store] = field(default_factory=list[Store], init=False)
    borders: list[Border] = field(default_factory=list[Border], init=False)

    @property
    def kind(self) -> str:
        """A word for the kernel's name, which profiles show."""
        raise NotImplementedError

    def write_loops(self, code: Code) -> None:
        raise NotImplementedError

    def keep_only(self, needed: Set[KernelBuffer]) -> list[KernelBuffer]:
        """Drops the stores that nothing reads, and gives the buffers of the rest."""
        self.stores = [store for store in self.stores if store.view.buffer in needed]
        self.borders = [border for border in self.borders if border.view.buffer in needed]
        return [store.view.buffer for store in self.stores]

    def code(self, outputs: Sequence[KernelBuffer]) -> Code:
        code = Code(outputs)
        if self.borders:
            with code.first_workgroup():
                for border in self.borders:
                    self._fill(code, border)
        self.write_loops(code)
        return code

    def count(self, loops: Loops) -> int:
        return math.prod(self.sizes[loop] for loop in loops)

    def stored_views(self) -> list[View]:
        """The views that the stores write, and those that their formulas read."""
        formulas = [store.formula for store in self.stores]
        return [*views_in(*formulas), *(store.view for store in self.stores)]

    def hoist(self, code: Code, place: Place, moving: Loops) -> None:
        for _, piece in place.pieces():
            Evaluation(code, piece).hoist([store.formula for store in self.stores], moving)

    def finish_from(self, code: Code, place: Place, totals: KernelBuffer, at: Index) -> None:
        for first, piece in place.pieces():
            self.finish(code, piece, code.load(totals, at + first, piece.lanes))

    def finish(self, code: Code, place: Place, total: Value | None = None) -> None:
        evaluate = Evaluation(code, place, total)
        for formula, view in self.stores:
            value = code.spread(evaluate(formula), place.lanes)
            code.store(value, view.buffer, place.offset(code, view))

    def finish_tile(
        self, code: Code, place: Place, rows: Loops, first: Index, totals: Sequence[list[Value]]
    ) -> None:
        """Stores the totals. Each row goes through memory, so the formulas are written once."""
        width = sum(value.lanes or 1 for value in totals[0])
        tile = code.scratch(totals[0][0].element, len(totals) * width)
        for number, value in enumerate(value for row in totals for value in row):
            code.store(value, tile, Index(number * (value.lanes or 1)))
        with code.loop(len(totals)) as row:
            self.finish_from(code, place.at(rows, first + row), tile, row * width)

    def _fill(self, code: Code, border: Border) -> None:
        view = border.view
        *outer, (length, stride) = view.runs(tuple(view.order)) or [(1, 1)]
        if stride != 1:
            outer, length = [*outer, (length, stride)], 1
        rows = View(
            view.buffer, tuple(n for n, _ in outer), tuple(s for _, s in outer), view.offset
        )
        lanes = min(
            power_of_two_in(length), 32 * self.processor.lanes // bits_of(view.buffer.element)
        )
        value = code.spread(Evaluation(code, Place())(border.formula), lanes)
        with code.loop(math.prod(rows.shape)) as row, code.loop(parts_of(length, lanes)) as part:
            offset = Place().at(tuple(range(len(outer))), row).offset(code, rows)
            code.store(value, view.buffer, offset + code.tile_start(part, lanes, length))
