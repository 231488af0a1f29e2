"""Formulas as vector code."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.formulas import (
    EXTENSIONS,
    Apply,
    Formula,
    Lookup,
    LoopIndex,
    Number,
    Total,
    VectorLoad,
    parts_in,
)
from quantdialect.backends.iree.kernels.memory import Loops, View, power_of_two_in
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.support.polynomials import product

_UP_TO_32_BITS = ("i8", "i16", "i32")


@dataclass(frozen=True)
class Place:
    """A point of a kernel's loops, and the lanes that follow it along the `vector` loops."""

    positions: tuple[tuple[Loops, Index], ...] = ()
    vector: Loops = ()
    lanes: int = 0
    used: Index | None = None
    """
    How many lanes lie before the end of a dynamic run. The others repeat the first lane, so that
    they read nothing and trap on nothing that it does not, and they are not stored.
    """

    def at(self, loops: Loops, position: Index) -> "Place":
        return replace(self, positions=(*self.positions, (loops, position)))

    def along(self, loops: Loops, start: Index, lanes: int) -> "Place":
        return replace(self.at(loops, start), vector=loops, lanes=lanes)

    def vectors(
        self, code: Code, loops: Loops, part: Index, lanes: int, length: Extent
    ) -> Iterator["Place"]:
        """Yields a part of a run. If that may be cut short, it does so once for each case."""
        start = code.tile_start(part, lanes, length)
        place = self.along(loops, start, lanes)
        if (used := code.left(start, lanes, length)) is None:
            yield place
            return
        for is_short in code.branches(code.is_less(used, lanes)):
            yield replace(place, used=used) if is_short else place

    def pieces(self) -> Iterator[tuple[int, "Place"]]:
        """Vectors that make up the lanes, each with the number of its first lane."""
        if not self.lanes or self.used:
            yield 0, self
            return
        done = 0
        while done < self.lanes:
            # The last one overlaps the others, unless it fits.
            lanes = min(power_of_two_in(self.lanes), power_of_two_in(2 * (self.lanes - done) - 1))
            first = min(done, self.lanes - lanes)
            loops, start = self.vector, dict(self.positions)[self.vector]
            others = tuple(position for position in self.positions if position[0] != loops)
            yield first, Place(others).along(loops, start + first, lanes)
            done += lanes

    def each_lane(self) -> list["Place"]:
        """The points that its lanes stand for."""
        if not self.lanes:
            return [self]
        others = Place(tuple(position for position in self.positions if position[0] != self.vector))
        start = dict(self.positions)[self.vector]
        return [others.at(self.vector, start + lane) for lane in range(self.lanes)]

    def offset(self, code: Code, view: View) -> Index:
        offset = Index(view.offset)
        for loops, position in self.positions:
            runs = view.runs(loops)
            while runs:
                size, stride = runs.pop()
                position, inner = code.split(position, product(n for n, _ in runs), size)
                offset += inner * stride
        return offset

    def lane_stride(self, view: View) -> Extent:
        return view.strides[self.vector[-1]] if self.vector else 0

    def lane_numbers(self, code: Code) -> list[Index]:
        if self.used is None:
            return [*map(Index, range(self.lanes))]
        numbers = self.lane_vector(code)
        return [Index.of(code.lane(numbers, lane)) for lane in range(self.lanes)]

    def lane_vector(self, code: Code) -> Value:
        numbers = code.vector(range(self.lanes), "index")
        if self.used is None:
            return numbers
        return code.apply(
            "arith.select", code.mask(self.used, self.lanes), numbers, code.value_of(0)
        )

    def store(self, code: Code, value: Value, view: View) -> None:
        value, offset = code.spread(value, self.lanes), self.offset(code, view)
        if self.used is None:
            code.store(value, view.buffer, offset)
        else:
            code.store_first(value, view.buffer, offset, code.mask(self.used, self.lanes))


class _Halves(NamedTuple):
    """
    The even and the odd lanes of a vector that was widened to 64 bits. Widening them in order would
    move each across its register, and back again after the rescaling.
    """

    even: Value
    odd: Value


class Evaluation:
    """Formulas at one place. What is the same in all lanes stays a scalar."""

    def __init__(
        self,
        code: Code,
        place: Place,
        total: Value | None = None,
        given: Mapping[Formula, Value] | None = None,
    ):
        self.code, self.place, self._total = code, place, total
        self._values: dict[Formula, Value | _Halves] = dict(given or {})

    def __call__(self, formula: Formula) -> Value:
        value = self.find(formula)
        return self.code.interleave(*value) if isinstance(value, _Halves) else value

    def hoist(self, formulas: Sequence[Formula], moving: Loops) -> None:
        """Computes here the parts that do not change along the `moving` loops, which are inside."""
        fixed: set[Formula] = set()
        for part in parts_in(*formulas):
            is_still = isinstance(part, VectorLoad) and not any(
                part.view.strides[n] for n in moving
            )
            if is_still or isinstance(part, Number):
                fixed.add(part)
                self.find(part)
            elif isinstance(part, Apply) and fixed.issuperset(part.operands):
                fixed.add(part)
                # LLVM picks a narrow multiply only if it sees the extension beside it.
                if part.name not in EXTENSIONS:
                    self.find(part)

    def find(self, formula: Formula) -> Value | _Halves:
        if formula not in self._values:
            for part in parts_in(formula, without=self._values):
                self._values[part] = self._evaluate(part)
        return self._values[formula]

    def _evaluate(self, formula: Formula) -> Value | _Halves:
        code, place = self.code, self.place
        match formula:
            case Number(number, element):
                return code.constant(number, element)
            case Apply():
                return self._apply(formula)
            case VectorLoad(view):
                value = self._load(view, place.offset(code, view), place.lane_stride(view))
                is_wide_table = value.element == "i64" and view.buffer.constant is not None
                return self._halves(value) if is_wide_table and value.lanes > 1 else value
            case LoopIndex(view):
                first = code.value_of(place.offset(code, view))
                if not (stride := place.lane_stride(view)):
                    return first
                steps = code.apply("arith.muli", place.lane_vector(code), code.value_of(stride))
                return code.apply("arith.addi", first, steps)
            case Lookup():
                return self._look_up(formula)
            case Total():
                assert self._total is not None
                return self._total

    def _apply(self, op: Apply) -> Value | _Halves:
        operands = [self._values[operand] for operand in op.operands]
        first = operands[0]

        def apply(*operands: Value) -> Value:
            return self.code.apply(op.name, *operands, element=op.element, properties=op.properties)

        if isinstance(first, Value):
            is_widened = op.name in EXTENSIONS and op.element == "i64"
            if (
                is_widened
                and first.element in _UP_TO_32_BITS
                and first.lanes
                and not first.lanes % 2
            ):
                return self._widened(first, op.name == "arith.extsi")
        elif (
            op.name == "arith.trunci"
            and first.even.element == "i64"
            and op.element in _UP_TO_32_BITS
        ):
            words = self._narrowed(first)
            return words if op.element == "i32" else apply(words)
        if not any(isinstance(operand, _Halves) for operand in operands):
            return apply(*map(self, op.operands))
        evens, odds = zip(*map(self._halves, operands), strict=True)
        return _Halves(apply(*evens), apply(*odds))

    def _halves(self, value: Value | _Halves) -> _Halves:
        if isinstance(value, _Halves):
            return value
        if not value.lanes:
            return _Halves(value, value)
        return _Halves(*(self.code.shuffle(value, range(n, value.lanes, 2)) for n in (0, 1)))

    def _widened(self, value: Value, is_signed: bool) -> _Halves:
        code, shift = self.code, "arith.shrsi" if is_signed else "arith.shrui"
        pairs = code.bitcast(code.extend(value, "i32", is_signed), "i64")
        half = code.constant(32, "i64")
        even = code.apply(shift, code.apply("arith.shli", pairs, half), half)
        return _Halves(even, code.apply(shift, pairs, half))

    def _narrowed(self, halves: _Halves) -> Value:
        even, odd = (self.code.bitcast(half, "i32") for half in halves)
        lanes = [n + side for n in range(0, even.lanes, 2) for side in (0, even.lanes)]
        return self.code.shuffle(even, lanes, odd)

    def _load(self, view: View, offset: Index, stride: Extent) -> Value:
        code, place = self.code, self.place
        if stride == 1 and place.used:
            return code.load_first(view.buffer, offset, code.mask(place.used, place.lanes))
        if stride in (0, 1):
            return code.load(view.buffer, offset, place.lanes if stride else 0)
        return code.gather(view.buffer, [offset + n * stride for n in place.lane_numbers(code)])

    def _look_up(self, lookup: Lookup) -> Value:
        code, place, table = self.code, self.place, lookup.table
        offset, lane_stride = Index(table.offset), 0
        scattered: list[tuple[Value, Extent]] = []
        for index, stride in zip(lookup.indices, table.strides, strict=True):
            if isinstance(index, LoopIndex):
                offset += place.offset(code, index.view) * stride
                lane_stride += place.lane_stride(index.view) * stride
            elif self(index).lanes:
                scattered.append((self(index), stride))
            else:
                offset += Index.of(self(index)) * stride
        if not scattered:
            return self._load(table, offset, lane_stride)
        offsets = [offset + lane * lane_stride for lane in place.lane_numbers(code)]
        for indices, stride in scattered:
            offsets = [
                at + Index.of(code.lane(indices, n)) * stride for n, at in enumerate(offsets)
            ]
        return code.gather(table.buffer, offsets)
