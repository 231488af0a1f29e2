"""Scalar C expressions as a graph. Equal ones are one object, and none has an effect."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from quantdialect.support.arrays import DType

TRUTH: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)

UNBOUNDED = 1 << 1024
"""The bound of a float that may be anything. One with a higher `low` is never NaN."""


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    template: str
    """C text, with `{0}` for the first operand."""
    operands: tuple["Expr", ...]
    dtype: DType
    low: int
    high: int
    free: frozenset["Expr"] = field(init=False)
    """The variables that it depends on."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "free", self._free())

    def _free(self) -> frozenset["Expr"]:
        return frozenset[Expr]().union(*(operand.free for operand in self.operands))

    def rebuilt(self, operands: Sequence["Expr"]) -> "Expr":
        """The same operation on other operands."""
        return shared(replace(self, operands=tuple(operands)))


class Literal(Expr):
    """A number. An integer's value is its `low`."""


class DataExpr(Expr):
    """Arithmetic on data, as opposed to that on addresses."""


class Variable(Expr):
    def _free(self) -> frozenset[Expr]:
        return frozenset([self])


class Counter(Variable):
    """A loop's variable, which counts from 0."""

    @property
    def extent(self) -> int:
        return self.high + 1


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(Expr):
    """
    The last value of `running[0]`. The operands are the first value of each running variable,
    and then its next value at each step of `loops`.
    """

    loops: tuple[Counter, ...]
    running: tuple[Variable, ...]

    def _free(self) -> frozenset[Expr]:
        return super()._free() - {*self.loops, *self.running}

    @property
    def starts(self) -> tuple[Expr, ...]:
        return self.operands[: len(self.running)]

    @property
    def steps(self) -> tuple[Expr, ...]:
        return self.operands[len(self.running) :]


_Expr = TypeVar("_Expr", bound=Expr)
_SHARED: WeakValueDictionary[tuple[object, ...], Expr] = WeakValueDictionary()


def shared(node: _Expr) -> _Expr:
    return cast(_Expr, _SHARED.setdefault((type(node), *vars(node).values()), node))


def counter(extent: int) -> Counter:
    return Counter("", (), INT32, 0, extent - 1)


def limits(dtype: DType) -> tuple[int, int]:
    if dtype.kind == "f":
        return -UNBOUNDED, UNBOUNDED
    return (0, 1) if dtype == TRUTH else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def c_type(dtype: DType) -> str:
    return {"bool": "int", "float32": "float", "float64": "double"}.get(dtype.name, f"{dtype}_t")


def spell(number: float, dtype: DType) -> str:
    """A C constant that has the type of `dtype`, after C's promotion."""
    if dtype.kind == "f":
        if np.isfinite(number):
            return str(dtype.type(number)) + ("f" if dtype.itemsize == 4 else "")
        return "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    if dtype.kind == "i" and dtype.itemsize >= 4 and number == limits(dtype)[0]:
        return f"{dtype.name.upper()}_MIN"
    return str(int(number)) + {"uint32": "u", "int64": "LL", "uint64": "uLL"}.get(dtype.name, "")


def literal(number: float, dtype: DType = INT32) -> Literal:
    is_finite = dtype.kind != "f" or np.isfinite(number)
    low, high = (int(number // 1), -int(-number // 1)) if is_finite else limits(dtype)
    return shared(Literal(spell(number, dtype), (), dtype, low, high))


def formula(
    template: str, operands: Sequence[Expr], dtype: DType, bounds: tuple[int, int] | None = None
) -> Expr:
    low, high = bounds or limits(dtype)
    if low == high and dtype.kind != "f":
        return literal(low, dtype)
    return shared(DataExpr(template, tuple(operands), dtype, low, high))


def nodes(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Lists the nodes of `roots`, operands first, without entering what is `known`."""
    ordered: list[Expr] = []
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_complete = pending.pop()
        if is_complete:
            ordered.append(node)
        elif node not in seen and node not in known:
            seen.add(node)
            pending.append((node, True))
            pending += [(operand, False) for operand in reversed(node.operands)]
    return ordered


def nodes_of(kind: type[_Expr], *roots: Expr) -> list[_Expr]:
    return [node for node in nodes(roots) if isinstance(node, kind)]


def rewrite(root: Expr, change: Callable[[Expr], Expr], kept: Container[Expr] = ()) -> Expr:
    """Applies `change` to each node that is not `kept`, after the node's operands."""
    changed: dict[Expr, Expr] = {}
    for node in nodes([root], kept):
        operands = tuple(changed.get(operand, operand) for operand in node.operands)
        changed[node] = change(node if operands == node.operands else node.rebuilt(operands))
    return changed.get(root, root)


def substitute(root: Expr, values: Mapping[_Expr, Expr]) -> Expr:
    return rewrite(root, lambda node: values.get(cast(_Expr, node), node))
