"""
The text of one kernel, written as calls.

It is text because xDSL has neither IREE's dialects nor `arith` on vectors, and because a model's
kernels have tens of thousands of ops that nothing here reads again.
"""

from collections import ChainMap
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from quantdialect.backends.iree.kernels.extents import (
    Count,
    Derived,
    Extent,
    divided,
    greatest,
    least,
)
from quantdialect.backends.iree.kernels.memory import DTYPES, KernelBuffer, bits_of
from quantdialect.support.polynomials import Polynomial, terms_of

_CALLER = "<caller>"
"""Stands for an executable's name in those of its functions, which IREE links into one library."""
_START = "%start = arith.constant 0 : index"


class Value(NamedTuple):
    name: str
    element: str
    lanes: int = 0
    """0 for a scalar, which stands for the same value in every lane."""

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)


def type_of(element: str, lanes: int) -> str:
    return f"vector<{lanes}x{element}>" if lanes else element


@dataclass(frozen=True)
class Index:
    """A constant plus multiples of values. Equal addresses thus have equal text."""

    constant: Extent = 0
    terms: tuple[tuple[Value, Extent], ...] = ()

    @staticmethod
    def of(value: Value) -> "Index":
        return Index(0, ((value, 1),))

    def __add__(self, other: "Index | Extent") -> "Index":
        other = other if isinstance(other, Index) else Index(other)
        return Index(self.constant + other.constant, self.terms + other.terms)

    def __mul__(self, factor: Extent) -> "Index":
        terms = tuple((value, times * factor) for value, times in self.terms if factor)
        return Index(self.constant * factor, terms)


LoopTurn = Callable[[Index, list[Value]], list[Value]]
"""One turn of a loop: from its index and the running values to the next ones."""


class Code:
    def __init__(self, outputs: Sequence[KernelBuffer], prefix: str = "v"):
        self.inputs: list[KernelBuffer] = []
        self.outputs = outputs
        self._memories: dict[KernelBuffer, str] = {}
        self._scratch: list[KernelBuffer] = []
        self._workgroups: dict[int, Count] = {}
        self._unknowns: dict[int, Value] = {}
        self._functions: dict[str, str] = {}
        self._lines: list[str] = []
        self._known = ChainMap[str, Value]()
        self._prefix, self._names = prefix, 0

    @property
    def unknowns(self) -> list[int]:
        """The numbers of the dynamic sizes that it takes, after its inputs and as its workload."""
        sizes = Code([])
        for count in (*self._workgroups.values(), *(b.size for b in (*self.inputs, *self.outputs))):
            sizes.value_of(count)
        return sorted({*self._unknowns, *sizes._unknowns})

    def executable(self, name: str) -> str:
        """The rest of a `stream.executable` op, whose one entry point has the same name."""
        bound, sizes = [*self.inputs, *self.outputs], [f"%size{n}: index" for n in self.unknowns]
        bindings = [f"%binding{n}: !stream.binding" for n in range(len(bound))]
        arguments = ", ".join(
            [*bindings[: len(self.inputs)], *sizes, *bindings[len(self.inputs) :]]
        )
        workload, header = Code([], "count"), Code([], "length")
        counts = ", ".join(workload.value_of(self._workgroups.get(n, 1)).name for n in range(3))
        spans = [
            f"{self._memory(buffer)} = stream.binding.subspan %binding{number}[%start]"
            f" : !stream.binding -> {_memref(buffer)}{header._length_of(buffer)}"
            for number, buffer in enumerate(bound)
        ]
        lines = [
            f"private @{name} {{",
            f"stream.executable.export public @{name} workgroups({', '.join(sizes)})",
            "-> (index, index, index) {",
            *workload._lines,
            f"stream.return {counts} : index, index, index }}",
            "builtin.module {",
            *(f"func.func private @{callee}{text}" for text, callee in self._functions.items()),
            f"func.func @{name}({arguments}) {{",
            *(f"%group{n} = stream.dispatch.workgroup.id[{n}] : index" for n in range(2)),
            _START,
            *header._lines,
            *spans,
            *self._body(),
            "} }",
        ]
        return "\n".join(lines).replace(_CALLER, name)

    def _body(self) -> list[str]:
        allocations = [
            f'{self._memory(buffer)} = "memref.alloca"() <{{alignment = 64,'
            f" operandSegmentSizes = array<i32: 0, 0>}}> : () -> {_memref(buffer)}"
            for buffer in self._scratch
        ]
        return [*allocations, *self._lines, "return }"]

    def call(self, kind: str, callee: "Code") -> None:
        """Runs the workgroups of a kernel without dynamic sizes, one after another."""
        buffers = [*callee.inputs, *callee.outputs]
        types = [*map(_memref, buffers), "index", "index"]
        names = [*map(callee._memory, buffers), "%group0", "%group1"]
        arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types, strict=True))
        text = "\n".join([f"({arguments}) attributes {{no_inline}} {{", _START, *callee._body()])
        name = self._functions.setdefault(text, f"{_CALLER}_{len(self._functions)}_{kind}")
        across, down = (callee._workgroups.get(axis, 1) for axis in range(2))
        with self.loop(down) as y, self.loop(across) as x:
            operands = [*map(self._memory, buffers), self.value_of(x).name, self.value_of(y).name]
            call = f"func.call @{name}({', '.join(operands)}) : ({', '.join(types)}) -> ()"
            self._lines.append(call)

    def place(self, buffer: KernelBuffer, within: KernelBuffer, offset: int) -> None:
        """Makes a buffer a part of one of bytes."""
        view = f"memref.view {self._address(within, Index(offset))}[]"
        self._memories[buffer] = name = f"%memory{len(self._memories)}"
        self._lines.append(f"{name} = {view} : {_memref(within)} to {_memref(buffer)}")

    def _length_of(self, buffer: KernelBuffer) -> str:
        is_fixed = isinstance(buffer.size, int)
        return "" if is_fixed else f"{{{self.value_of(buffer.size + buffer.slack).name}}}"

    def _fresh(self, element: str, lanes: int = 0) -> Value:
        self._names += 1
        return Value(f"%{self._prefix}{self._names}", element, lanes)

    def define(self, text: str, element: str, lanes: int = 0) -> Value:
        """The result of an op without effects, which is written once in a scope."""
        if text not in self._known:
            self._known[text] = value = self._fresh(element, lanes)
            self._lines.append(f"{value.name} = {text}")
        return self._known[text]

    def apply(
        self, name: str, *operands: Value, element: str | None = None, properties: str = ""
    ) -> Value:
        """An op on each lane. Its result has the last operand's `element` unless one is given."""
        lanes = max(operand.lanes for operand in operands)
        operands = tuple(self.spread(operand, lanes) for operand in operands)
        element = element or operands[-1].element
        names = ", ".join(operand.name for operand in operands)
        types = ", ".join(operand.type for operand in operands)
        text = f'"{name}"({names}) {properties} : ({types}) -> {type_of(element, lanes)}'
        return self.define(text, element, lanes)

    def constant(self, number: float, element: str) -> Value:
        literal = str(int(number)) if element.startswith("i") else _hex(number, element)
        literal = ("true" if number else "false") if element == "i1" else f"{literal} : {element}"
        return self.define(f"arith.constant {literal}", element)

    def vector(self, numbers: Sequence[int], element: str) -> Value:
        type = type_of(element, len(numbers))
        return self.define(f"arith.constant dense<{[*numbers]}> : {type}", element, len(numbers))

    def spread(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        text = f"vector.broadcast {value.name} : {value.type} to {type_of(value.element, lanes)}"
        return self.define(text, value.element, lanes)

    def extend(self, value: Value, element: str, is_signed: bool = True) -> Value:
        if value.element == element:
            return value
        return self.apply("arith.extsi" if is_signed else "arith.extui", value, element=element)

    def bitcast(self, value: Value, element: str) -> Value:
        lanes = value.lanes * bits_of(value.element) // bits_of(element)
        text = f"vector.bitcast {value.name} : {value.type} to {type_of(element, lanes)}"
        return self.define(text, element, lanes)

    def shuffle(self, value: Value, lanes: Sequence[int], more: Value | None = None) -> Value:
        """The lanes of `more` are numbered after those of `value`."""
        if list(lanes) == list(range(value.lanes)):
            return value
        more = more or value
        text = f"vector.shuffle {value.name}, {more.name} {[*lanes]} : {value.type}, {more.type}"
        return self.define(text, value.element, len(lanes))

    def interleave(self, even: Value, odd: Value) -> Value:
        lanes = [n + side for n in range(even.lanes) for side in (0, even.lanes)]
        return self.shuffle(even, lanes, odd)

    def pinned(self, value: Value) -> Value:
        """The same x86 register, but LLVM may not put off computing it."""
        text = f'llvm.inline_asm has_side_effects "", "=v,0" {value.name}'
        return self.define(f"{text} : ({value.type}) -> {value.type}", value.element, value.lanes)

    def lane(self, value: Value, lane: int) -> Value:
        text = f"vector.extract {value.name}[{lane}] : {value.element} from {value.type}"
        return self.define(text, value.element)

    def intrinsic(self, name: str, operands: Sequence[Value], like: Value) -> Value:
        names = ", ".join(operand.name for operand in operands)
        types = ", ".join(operand.type for operand in operands)
        text = f'llvm.call_intrinsic "{name}"({names}) : ({types}) -> {like.type}'
        return self.define(text, like.element, like.lanes)

    def value_of(self, index: Index | Count) -> Value:
        if isinstance(index, Derived):
            return self.apply(index.name, *map(self.value_of, index.operands))
        index = Index() + index
        parts = [
            value if times == 1 else self.apply("arith.muli", value, self._extent(times))
            for value, times in index.terms
        ]
        if index.constant or not parts:
            parts.append(self._extent(index.constant))
        return reduce(partial(self.apply, "arith.addi"), parts)

    def _extent(self, extent: Extent) -> Value:
        if not isinstance(extent, Polynomial):
            return self.constant(extent, "index")
        terms: list[Value] = []
        for numbers, factor in terms_of(extent):
            factors = [self._unknowns.setdefault(n, Value(f"%size{n}", "index")) for n in numbers]
            factors += [self._extent(factor)] if factor != 1 or not factors else []
            terms.append(reduce(partial(self.apply, "arith.muli"), factors))
        return reduce(partial(self.apply, "arith.addi"), terms)

    def index(self, count: Count) -> Index:
        return Index.of(self.value_of(count)) if isinstance(count, Derived) else Index(count)

    def scaled(self, index: Index, count: Count) -> Index:
        if isinstance(count, Derived):
            return Index.of(self.apply("arith.muli", self.value_of(index), self.value_of(count)))
        return index * count

    def quotient(self, index: Index, divisor: Count) -> Index:
        if divisor == 1:
            return index
        if not index.terms and isinstance(index.constant, int) and isinstance(divisor, int):
            return Index(index.constant // divisor)
        return Index.of(self.apply("arith.divui", self.value_of(index), self.value_of(divisor)))

    def split(self, index: Index, outer: Count, inner: Count) -> tuple[Index, Index]:
        """The indices of two nested loops with these counts, from one that counts through both."""
        if outer == 1:
            return Index(), index
        quotient = self.quotient(index, inner)
        return quotient, index + self.scaled(quotient, inner) * -1 if inner != 1 else Index()

    def tile_start(self, tile: Index, length: int, size: Extent) -> Index:
        """
        The last tile is moved back to end at `size`, so it repeats work and needs no mask. A
        dynamic size may be too small for that, so its last tile has only what is `left`.
        """
        if not isinstance(size, int) or size % length == 0:
            return tile * length
        return self.least(tile * length, max(0, size - length))

    def least(self, a: Index | Count, b: Index | Count) -> Index:
        return Index.of(self.apply("arith.minui", self.value_of(a), self.value_of(b)))

    def left(self, start: Index, length: int, size: Extent) -> Index | None:
        """How much of a tile lies before `size`, or None if all of it always does."""
        if isinstance(size, int) or divided(size, length) is not None:
            return None
        return self.least(start * -1 + size, length)

    def is_less(self, a: Index | Count, b: Index | Count) -> Value:
        names = f"{self.value_of(a).name}, {self.value_of(b).name}"
        return self.define(f"arith.cmpi ult, {names} : index", "i1")

    def branches(self, condition: Value) -> Iterator[bool]:
        """Yields True in the code for when the condition holds, and then False in the rest."""
        with self._scope(f"scf.if {condition.name}"):
            yield True
        with self._scope("else"):
            yield False

    @contextmanager
    def unless_empty(self, count: Extent) -> Generator[None]:
        is_fixed = isinstance(count, int)
        with nullcontext() if is_fixed else self._scope(f"scf.if {self.is_less(0, count).name}"):
            yield

    def mask(self, count: Index, lanes: int) -> Value:
        """Is set in the first `count` lanes."""
        text = f"vector.create_mask {self.value_of(count).name} : {type_of('i1', lanes)}"
        return self.define(text, "i1", lanes)

    def scratch(self, element: str, size: int) -> KernelBuffer:
        self._scratch.append(KernelBuffer(element, size))
        return self._scratch[-1]

    def _memory(self, buffer: KernelBuffer) -> str:
        if buffer not in self._memories:
            self._memories[buffer] = f"%memory{len(self._memories)}"
            if buffer not in self.outputs and buffer not in self._scratch:
                self.inputs.append(buffer)
        return self._memories[buffer]

    def _address(self, buffer: KernelBuffer, index: Index) -> str:
        return f"{self._memory(buffer)}[{self.value_of(index).name}]"

    def load(self, buffer: KernelBuffer, index: Index, lanes: int = 0) -> Value:
        text = f"{self._address(buffer, index)} : {_memref(buffer)}"
        vector = type_of(_stored(buffer), lanes)
        text = f"vector.load {text}, {vector}" if lanes else f"memref.load {text}"
        if buffer in self._scratch:
            # Scratch memory changes, so a comment makes the text of each read a new one.
            text += f" // {len(self._lines)}"
        return self._as_loaded(self.define(text, _stored(buffer), lanes), buffer)

    def _as_loaded(self, value: Value, buffer: KernelBuffer) -> Value:
        return self.apply("arith.trunci", value, element="i1") if buffer.element == "i1" else value

    def _as_stored(self, value: Value) -> Value:
        return self.extend(value, "i8", is_signed=False) if value.element == "i1" else value

    def load_first(self, buffer: KernelBuffer, index: Index, mask: Value) -> Value:
        """Reads the lanes that are set. The others repeat the first."""
        first = self.spread(self._as_stored(self.load(buffer, index)), mask.lanes)
        operands = f"{self._address(buffer, index)}, {mask.name}, {first.name}"
        types = f"{_memref(buffer)}, {mask.type}, {first.type} into {first.type}"
        value = self.define(f"vector.maskedload {operands} : {types}", first.element, mask.lanes)
        return self._as_loaded(value, buffer)

    def store_first(self, value: Value, buffer: KernelBuffer, index: Index, mask: Value) -> None:
        value = self._as_stored(value)
        operands = f"{self._address(buffer, index)}, {mask.name}, {value.name}"
        types = f"{_memref(buffer)}, {mask.type}, {value.type}"
        self._lines.append(f"vector.maskedstore {operands} : {types}")

    def gather(self, buffer: KernelBuffer, indices: Sequence[Index]) -> Value:
        names = ", ".join(self.load(buffer, index).name for index in indices)
        text = f"vector.from_elements {names} : {type_of(buffer.element, len(indices))}"
        return self.define(text, buffer.element, len(indices))

    def store(self, value: Value, buffer: KernelBuffer, index: Index) -> None:
        value = self._as_stored(value)
        text = f"{value.name}, {self._address(buffer, index)} : {_memref(buffer)}"
        self._lines.append(
            f"vector.store {text}, {value.type}" if value.lanes else f"memref.store {text}"
        )

    def prefetch(self, buffer: KernelBuffer, index: Index) -> None:
        address = self._address(buffer, index)
        self._lines.append(
            f"memref.prefetch {address}, read, locality<2>, data : {_memref(buffer)}"
        )

    @contextmanager
    def _scope(self, header: str) -> Generator[None]:
        self._lines.append(f"{header} {{")
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self._lines.append("}")

    def _counting(self, start: Index, stop: Index | Count) -> tuple[Index, str]:
        first, end, one = (self.value_of(index).name for index in (start, stop, 1))
        counter = self._fresh("index")
        return Index.of(counter), f"scf.for {counter.name} = {first} to {end} step {one}"

    @contextmanager
    def loop(self, count: Index | Count) -> Generator[Index]:
        if count == 1:
            yield Index()
            return
        counter, header = self._counting(Index(), count)
        with self._scope(header):
            yield counter

    @contextmanager
    def shared_loop(self, count: Count, workgroups: Count, axis: int = 0) -> Generator[Index]:
        """A loop that the workgroups along an axis share. The first such loop sets their number."""
        workgroups = self._workgroups.setdefault(axis, greatest(1, least(workgroups, count)))
        if workgroups == 1:
            with self.loop(count) as counter:
                yield counter
            return
        group = self._workgroup(axis)
        start, stop = (self.quotient(self.scaled(group + n, count), workgroups) for n in (0, 1))
        counter, header = self._counting(start, stop)
        with self._scope(header):
            yield counter

    def _workgroup(self, axis: int) -> Index:
        return Index.of(Value(f"%group{axis}", "index"))

    @contextmanager
    def first_workgroup(self) -> Generator[None]:
        ids = self.value_of(self._workgroup(0) + self._workgroup(1))
        is_first = self.define(f"arith.cmpi eq, {ids.name}, %start : index", "i1")
        with self._scope(f"scf.if {is_first.name}"):
            yield

    def fold(
        self,
        count: Index | Count,
        start: list[Value],
        step: LoopTurn,
        at_once: int = 1,
        skipped: Index | None = None,
    ) -> list[Value]:
        """
        A loop that keeps running values in registers. `at_once` divides a fixed `count`. With 1 at
        once, the first turns may be `skipped`.
        """

        def turns(first: Index, values: list[Value]) -> list[Value]:
            for turn in range(at_once):
                values = step(first + turn, values)
            return values

        if at_once == count:
            return turns(Index(), start)
        stop = count // at_once if isinstance(count, int) else count
        counter, header = self._counting(skipped or Index(), stop)
        running, results = ([self._fresh(v.element, v.lanes) for v in start] for _ in range(2))
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(running, start, strict=True))
        types = ", ".join(value.type for value in start)
        names = ", ".join(value.name for value in results)
        with self._scope(f"{names} = {header} iter_args({pairs}) -> ({types})"):
            yielded = ", ".join(value.name for value in turns(counter * at_once, running))
            self._lines.append(f"scf.yield {yielded} : {types}")
        return results


def _memref(buffer: KernelBuffer) -> str:
    size = buffer.size + buffer.slack if isinstance(buffer.size, int) else "?"
    return f"memref<{size}x{_stored(buffer)}>"


def _stored(buffer: KernelBuffer) -> str:
    return "i8" if buffer.element == "i1" else buffer.element


def _hex(number: float, element: str) -> str:
    return "0x" + np.array([number], DTYPES[element]).tobytes()[::-1].hex()
