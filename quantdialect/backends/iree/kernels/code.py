"""
The text of one kernel, written as calls.

It is text because xDSL has neither IREE's dialects nor `arith` on vectors, and because a model's
kernels have tens of thousands of ops that nothing here reads again.
"""

from collections import ChainMap
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantdialect.backends.iree.kernels.memory import DTYPES, KernelBuffer, bits_of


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

    constant: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    @staticmethod
    def of(value: Value) -> "Index":
        return Index(0, ((value, 1),))

    def __add__(self, other: "Index | int") -> "Index":
        other = Index(other) if isinstance(other, int) else other
        return Index(self.constant + other.constant, self.terms + other.terms)

    def __mul__(self, factor: int) -> "Index":
        terms = tuple((value, times * factor) for value, times in self.terms if factor)
        return Index(self.constant * factor, terms)


LoopTurn = Callable[[Index, list[Value]], list[Value]]
"""One turn of a loop: from its index and the running values to the next ones."""


class Code:
    def __init__(self, outputs: Sequence[KernelBuffer]):
        self.inputs: list[KernelBuffer] = []
        self.outputs = outputs
        self._memories: dict[KernelBuffer, str] = {}
        self._scratch: list[KernelBuffer] = []
        self._workgroups: dict[int, int] = {}
        self._lines: list[str] = []
        self._known = ChainMap[str, Value]()
        self._names = 0

    def executable(self, name: str) -> str:
        """The rest of a `stream.executable` op, whose one entry point has the same name."""
        bound = [*self.inputs, *self.outputs]
        arguments = ", ".join(f"%binding{n}: !stream.binding" for n in range(len(bound)))
        counts = [f"%{n} = arith.constant {self._workgroups.get(n, 1)} : index" for n in range(3)]
        spans = [
            f"{self._memory(buffer)} = stream.binding.subspan %binding{number}[%start]"
            f" : !stream.binding -> {_memref(buffer)}"
            for number, buffer in enumerate(bound)
        ]
        allocations = [
            f'{self._memory(buffer)} = "memref.alloca"() <{{alignment = 64,'
            f" operandSegmentSizes = array<i32: 0, 0>}}> : () -> {_memref(buffer)}"
            for buffer in self._scratch
        ]
        lines = [
            f"private @{name} {{",
            f"stream.executable.export public @{name} workgroups() -> (index, index, index) {{",
            *counts,
            "stream.return %0, %1, %2 : index, index, index }",
            f"builtin.module {{ func.func @{name}({arguments}) {{",
            "%start = arith.constant 0 : index",
            *spans,
            *allocations,
            *self._lines,
            "return } } }",
        ]
        return "\n".join(lines)

    def _fresh(self, element: str, lanes: int = 0) -> Value:
        self._names += 1
        return Value(f"%v{self._names}", element, lanes)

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

    def value_of(self, index: Index | int) -> Value:
        index = Index() + index
        parts = [
            value if times == 1 else self.apply("arith.muli", value, self.constant(times, "index"))
            for value, times in index.terms
        ]
        if index.constant or not parts:
            parts.append(self.constant(index.constant, "index"))
        total, *rest = parts
        for part in rest:
            total = self.apply("arith.addi", total, part)
        return total

    def quotient(self, index: Index, divisor: int) -> Index:
        if divisor == 1 or not index.terms:
            return Index(index.constant // divisor, index.terms)
        return Index.of(self.apply("arith.divui", self.value_of(index), self.value_of(divisor)))

    def split(self, index: Index, outer: int, inner: int) -> tuple[Index, Index]:
        """The indices of two nested loops with these counts, from one that counts through both."""
        if outer == 1:
            return Index(), index
        quotient = self.quotient(index, inner)
        return quotient, index + quotient * -inner if inner > 1 else Index()

    def tile_start(self, tile: Index, length: int, size: int) -> Index:
        """The last tile is moved back to end at `size`, so it repeats work and needs no mask."""
        if size % length == 0:
            return tile * length
        last = self.value_of(max(0, size - length))
        return Index.of(self.apply("arith.minui", self.value_of(tile * length), last))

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
        vector = type_of(buffer.element, lanes)
        text = f"vector.load {text}, {vector}" if lanes else f"memref.load {text}"
        if buffer in self._scratch:
            # Scratch memory changes, so a comment makes the text of each read a new one.
            text += f" // {len(self._lines)}"
        return self.define(text, buffer.element, lanes)

    def gather(self, buffer: KernelBuffer, indices: Sequence[Index]) -> Value:
        names = ", ".join(self.load(buffer, index).name for index in indices)
        text = f"vector.from_elements {names} : {type_of(buffer.element, len(indices))}"
        return self.define(text, buffer.element, len(indices))

    def store(self, value: Value, buffer: KernelBuffer, index: Index) -> None:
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

    def _counting(self, start: Index, stop: Index) -> tuple[Index, str]:
        first, end, one = (self.value_of(index).name for index in (start, stop, 1))
        counter = self._fresh("index")
        return Index.of(counter), f"scf.for {counter.name} = {first} to {end} step {one}"

    @contextmanager
    def loop(self, count: int) -> Generator[Index]:
        if count == 1:
            yield Index()
            return
        counter, header = self._counting(Index(), Index(count))
        with self._scope(header):
            yield counter

    @contextmanager
    def shared_loop(self, count: int, workgroups: int, axis: int = 0) -> Generator[Index]:
        """A loop that the workgroups along an axis share. The first such loop sets their number."""
        workgroups = self._workgroups.setdefault(axis, max(1, min(workgroups, count)))
        if workgroups == 1:
            with self.loop(count) as counter:
                yield counter
            return
        group = self._workgroup(axis)
        start, stop = (self.quotient((group + n) * count, workgroups) for n in (0, 1))
        counter, header = self._counting(start, stop)
        with self._scope(header):
            yield counter

    def _workgroup(self, axis: int) -> Index:
        return Index.of(self.define(f"stream.dispatch.workgroup.id[{axis}] : index", "index"))

    @contextmanager
    def first_workgroup(self) -> Generator[None]:
        ids = self.value_of(self._workgroup(0) + self._workgroup(1))
        is_first = self.define(f"arith.cmpi eq, {ids.name}, %start : index", "i1")
        with self._scope(f"scf.if {is_first.name}"):
            yield

    def fold(self, count: int, start: list[Value], step: LoopTurn, at_once: int = 1) -> list[Value]:
        """A loop that keeps running values in registers. `at_once` divides `count`."""

        def turns(first: Index, values: list[Value]) -> list[Value]:
            for turn in range(at_once):
                values = step(first + turn, values)
            return values

        if at_once == count:
            return turns(Index(), start)
        counter, header = self._counting(Index(), Index(count // at_once))
        running, results = ([self._fresh(v.element, v.lanes) for v in start] for _ in range(2))
        pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(running, start, strict=True))
        types = ", ".join(value.type for value in start)
        names = ", ".join(value.name for value in results)
        with self._scope(f"{names} = {header} iter_args({pairs}) -> ({types})"):
            yielded = ", ".join(value.name for value in turns(counter * at_once, running))
            self._lines.append(f"scf.yield {yielded} : {types}")
        return results


def _memref(buffer: KernelBuffer) -> str:
    return f"memref<{buffer.size + buffer.slack}x{buffer.element}>"


def _hex(number: float, element: str) -> str:
    return "0x" + np.array([number], DTYPES[element]).tobytes()[::-1].hex()
