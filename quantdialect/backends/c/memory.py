"""Arrays in RAM and in constant memory, and reading them."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quantdialect.backends.c.expressions import (
    Expr,
    Literal,
    limits,
    literal,
    nodes_of,
    rewrite,
    shared,
)
from quantdialect.backends.c.integers import Bounds, both, cast, lies_within, select, span
from quantdialect.support.arrays import Array, DType

_SMALLEST_FIRST: list[DType] = [np.dtype(name) for name in ("i1", "u1", "i2", "u2", "i4", "i8")]


def smallest_type(bounds: Bounds) -> DType:
    return next(each for each in _SMALLEST_FIRST if lies_within(bounds, limits(each)))


@dataclass(frozen=True, eq=False)
class Memory:
    dtype: DType
    size: int
    bounds: Bounds

    @cached_property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


class Buffer(Memory):
    """An input, an output, or a part of the arena."""


@dataclass(frozen=True, eq=False)
class ConstantBuffer(Memory):
    values: Array

    @staticmethod
    def of(values: Array) -> "ConstantBuffer":
        """Integers take the smallest type that holds them."""
        dtype, bounds = values.dtype, limits(values.dtype)
        if dtype.kind != "f":
            bounds = int(values.min()), int(values.max())
            dtype = smallest_type(bounds)
        return ConstantBuffer(dtype, values.size, bounds, values.astype(dtype, copy=False).ravel())


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr):
    """
    The operands are the address and, for a load that may lie outside the array, the condition
    that it does not and the value that it has otherwise.
    """

    memory: Memory

    @property
    def address(self) -> Expr:
        return self.operands[0]

    @property
    def condition(self) -> Expr | None:
        return self.operands[1] if len(self.operands) > 1 else None

    def rebuilt(self, operands: Sequence[Expr]) -> Expr:
        if len(operands) == 1:
            return load(self.memory, operands[0])
        return _guarded_load(self.memory, *operands)


def load(memory: Memory, address: Expr) -> Expr:
    if isinstance(memory, ConstantBuffer) and isinstance(address, Literal):
        return literal(memory.values[address.low].item(), memory.dtype)
    return shared(Load("{memory}[{0}]", (address,), memory.dtype, *memory.bounds, memory))


def _guarded_load(memory: Memory, address: Expr, condition: Expr, otherwise: Expr) -> Expr:
    if address.high < 0 or address.low >= memory.size or condition.high == 0:
        return cast(otherwise, memory.dtype)
    if condition.low:
        return load(memory, address)
    low, high = min(memory.bounds[0], otherwise.low), max(memory.bounds[1], otherwise.high)
    operands = (address, condition, cast(otherwise, memory.dtype))
    return shared(Load("{1} ? {memory}[{0}] : {2}", operands, memory.dtype, low, high, memory))


def guarded(condition: Expr, value: Expr, otherwise: Expr) -> Expr:
    """Gives `value` if the condition holds. If it does not, nothing of `value` is read."""
    is_plain = isinstance(value, Load) and len(nodes_of(Load, value)) == 1
    fits = lies_within(span(otherwise), limits(value.dtype))
    if isinstance(value, Load) and is_plain and fits and value.operands[2:] in ((), (otherwise,)):
        return _further_guarded(value, condition, otherwise)

    def guard(node: Expr) -> Expr:
        if not isinstance(node, Load):
            return node
        harmless = literal(0 if node.dtype.kind == "f" else node.low, node.dtype)
        return _further_guarded(node, condition, node.operands[2] if node.condition else harmless)

    return select(condition, rewrite(value, guard), otherwise)


def _further_guarded(node: Load, condition: Expr, otherwise: Expr) -> Expr:
    condition = condition if node.condition is None else both(condition, node.condition)
    return _guarded_load(node.memory, node.address, condition, otherwise)


def assuming(root: Expr, condition: Expr, holds: bool, kept: Container[Expr] = ()) -> Expr:
    """Settles the loads that have this condition."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.condition is condition:
            return load(node.memory, node.address) if holds else node.operands[2]
        return node

    return rewrite(root, change, kept)


def buffers_in(*roots: Expr) -> list[Buffer]:
    read = (node.memory for node in nodes_of(Load, *roots))
    return list(dict.fromkeys(memory for memory in read if isinstance(memory, Buffer)))
