"""Kernels without a reduction: elementwise loops and copies."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Place
from quantdialect.backends.iree.kernels.extents import (
    Count,
    are_fixed,
    fixed,
    least,
    whole_parts,
)
from quantdialect.backends.iree.kernels.formulas import VectorLoad
from quantdialect.backends.iree.kernels.kernel import VectorKernel
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    lanes_for,
    parts_of,
)
from quantdialect.backends.iree.kernels.operations import Value
from quantdialect.support.polynomials import product

_WORK_OF_A_WORKGROUP = 1 << 14
_MAX_WORKGROUPS = 64


def workgroups_for(kernel: VectorKernel) -> Count:
    return least(parts_of(product(kernel.sizes), _WORK_OF_A_WORKGROUP), _MAX_WORKGROUPS)


def split_off_run(loops: Loops, views: Sequence[View]) -> tuple[Loops, Loops]:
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
        rows, vector = split_off_run(self.order, self.stored_views())
        length, workgroups = self.count(vector), workgroups_for(self)
        is_contiguous = all(view.strides[n] == 1 for _, view in self.stores for n in vector[-1:])
        if is_contiguous and vector and (turned := self._turned(rows, vector)):
            self._transpose(code, rows, vector, *turned)
            return
        lanes = lanes_for(length, 2 * self.processor.lanes) if is_contiguous else 1
        with (
            code.shared_loop(self.count(rows), workgroups, 1) as row,
            code.shared_loop(
                parts_of(length, lanes), whole_parts(workgroups, self.count(rows))
            ) as part,
        ):
            for place in Place().at(rows, row).vectors(code, vector, part, lanes, length):
                self.finish(code, place)

    def _turned(self, rows: Loops, vector: Loops) -> tuple[View, int] | None:
        """The source of a copy that transposes 32-bit numbers, and its innermost loop."""
        source, side = self.stores[0].formula, self.processor.lanes
        if not isinstance(source, VectorLoad) or any(s.formula is not source for s in self.stores):
            return None
        view = source.view
        if view.buffer.element not in ("i32", "f32") or lanes_for(self.count(vector), side) < side:
            return None
        inner = (n for n in rows if view.strides[n] == 1 and are_fixed(self.sizes[n]))
        return next(((view, loop) for loop in inner if fixed(self.sizes[loop]) >= side), None)

    def _transpose(self, code: Code, rows: Loops, vector: Loops, source: View, inner: int) -> None:
        """Turns squares in registers, where picking each lane would take several times as long."""
        side, length, depth = self.processor.lanes, self.count(vector), self.sizes[inner]
        outer = tuple(loop for loop in rows if loop != inner)
        with (
            code.shared_loop(self.count(outer), workgroups_for(self), 1) as row,
            code.shared_loop(parts_of(length, side), 1) as part,
            code.loop(parts_of(depth, side)) as square,
        ):
            first = code.tile_start(square, side, depth)
            for place in Place().at(outer, row).vectors(code, vector, part, side, length):
                corner, stride = place.offset(code, source) + first, place.lane_stride(source)
                starts = (corner + lane * stride for lane in place.lane_numbers(code))
                lines = _transposed(code, [code.load(source.buffer, at, side) for at in starts])
                for number, line in enumerate(lines):
                    for _, view in self.stores:
                        at = place.at((inner,), first + number)
                        at.store(code, line, view)
                        # The lines are scattered, so those of the next matrix are fetched.
                        code.prefetch(view.buffer, at.offset(code, view) + depth * length)


def _transposed(code: Code, lines: list[Value]) -> list[Value]:
    """Each round interleaves the first half of the lines with the second."""
    side, half = len(lines), len(lines) // 2
    for _ in range(half.bit_length()):
        lines = [
            code.shuffle(
                a, [n + other for n in range(start, start + half) for other in (0, side)], b
            )
            for a, b in zip(lines[:half], lines[half:], strict=True)
            for start in (0, half)
        ]
    return lines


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
            part.write(code)
