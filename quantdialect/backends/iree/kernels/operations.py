"""The part of a kernel's text that has no effects: ops on values, and arithmetic on indices."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from quantdialect.backends.iree.kernels.extents import (
    Count,
    Derived,
    Extent,
    divided,
)
from quantdialect.backends.iree.kernels.memory import DTYPES, bits_of
from quantdialect.support.polynomials import Polynomial, terms_of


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


class Operations:
    def __init__(self, prefix: str = "v"):
        self._unknowns: dict[int, Value] = {}
        self._lines: list[str] = []
        self._known = ChainMap[str, Value]()
        self._prefix, self._names = prefix, 0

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

    def sum_of_lanes(self, value: Value) -> Value:
        text = f"vector.reduction <add>, {value.name} : {value.type} into {value.element}"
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
        quotient = self.apply("arith.divui", self.value_of(index), self.value_of(divisor))
        # LLVM hoists nothing that it sees depend on a division by what might be 0, so it would
        # compute every address anew in the innermost loop.
        return Index.of(quotient if isinstance(divisor, int) else self._hidden(quotient))

    def _hidden(self, index: Value) -> Value:
        """The same number, but LLVM does not know where it came from."""
        word = self.apply("arith.index_castui", index, element="i64")
        word = self.define(f'llvm.inline_asm "", "=r,0" {word.name} : (i64) -> i64', "i64")
        return self.apply("arith.index_castui", word, element="index")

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

    def mask(self, count: Index, lanes: int) -> Value:
        """Is set in the first `count` lanes."""
        text = f"vector.create_mask {self.value_of(count).name} : {type_of('i1', lanes)}"
        return self.define(text, "i1", lanes)


def _hex(number: float, element: str) -> str:
    return "0x" + np.array([number], DTYPES[element]).tobytes()[::-1].hex()
