"""A layer's sum of products, and what each of the layer's loops is to it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from numpy.lib.stride_tricks import as_strided

from quantdialect.backends.c import integers
from quantdialect.backends.c.expressions import (
    INT32,
    Counter,
    DataExpr,
    Expr,
    Reduction,
    nodes_of,
    rewrite,
)
from quantdialect.backends.c.indices import terms_of
from quantdialect.backends.c.integers import uncast
from quantdialect.backends.c.memory import ConstantBuffer, Load, buffers_in
from quantdialect.backends.c.schedule import added_term
from quantdialect.backends.c.steps import LoopNest
from quantdialect.support.arrays import Array

Place = Mapping[Counter, Expr]
"""The values of some loops."""

_COMPARISONS = {f"{{0}} {symbol} {{1}}": symbol for symbol in (">=", "<", "==")}
_BOTH = "{0} && {1}"


@dataclass(frozen=True, eq=False)
class Product:
    """The sum, over `taps`, of `input * weight`. The weight is made of constants."""

    layer: LoopNest
    total: Reduction
    input: Expr
    weight: Expr
    pool: Reduction | None
    """A reduction that takes in the sums of several pixels."""

    @staticmethod
    def of(layer: LoopNest) -> "Product | None":
        reductions = nodes_of(Reduction, layer.value)
        if len(reductions) not in (1, 2) or (factors := factors_of(reductions[0])) is None:
            return None
        total, pool = reductions[0], reductions[1] if len(reductions) > 1 else None
        if pool is not None and not is_pool_of(pool, total):
            return None
        product = Product(layer, total, *factors, pool)
        return product if not pool or set(product.pixels).isdisjoint(product.weight.free) else None

    @property
    def taps(self) -> tuple[Counter, ...]:
        return self.total.loops

    @property
    def channels(self) -> list[Counter]:
        """The loops along which the weights change."""
        return [loop for loop in self.layer.loops if loop in self.weight.free]

    @property
    def groups(self) -> list[Counter]:
        """Those of the channels along which the input changes too."""
        return [loop for loop in self.channels if loop in self.input.free]

    @property
    def pixels(self) -> list[Counter]:
        """The loops that a tile may share weights along."""
        return list(self.pool.loops) if self.pool else self.places

    @property
    def places(self) -> list[Counter]:
        """The layer's own loops, but for the channels."""
        return [loop for loop in self.layer.loops if loop not in self.weight.free]

    @property
    def guard(self) -> Expr | None:
        """What holds unless the input is padding."""
        conditions = {node.condition for node in nodes_of(Load, self.input) if node.condition}
        return conditions.pop() if len(conditions) == 1 else None


def factors_of(reduction: Reduction) -> tuple[Expr, Expr] | None:
    """The input and the weight, if it sums their products in 32 bits that cannot wrap."""
    if len(reduction.running) != 1 or reduction.dtype != INT32:
        return None
    if nodes_of(Reduction, *reduction.operands):
        return None
    term = added_term(reduction.steps[0], reduction.running[0])
    if term is None or uncast(term).template != "{0} * {1}":
        return None
    weight, x = sorted(map(uncast, uncast(term).operands), key=lambda x: bool(buffers_in(x)))
    is_product = buffers_in(x) and not buffers_in(weight) and weight.free >= set(reduction.loops)
    return (x, weight) if is_product else None


def is_pool_of(pool: Reduction, total: Reduction) -> bool:
    factors = factors_of(total)
    return (
        factors is not None
        and len(pool.running) == 1
        and not total.free.isdisjoint(pool.loops)
        and factors[1].free.isdisjoint(pool.loops)
        and pool.running[0] not in total.free
    )


def size_of(loops: Iterable[Counter]) -> int:
    return math.prod(loop.extent for loop in loops)


def placed(root: Expr, place: Mapping[Counter, Expr] | Mapping[Expr, Expr]) -> Expr:
    """Substitutes, and settles the guards that the new bounds decide."""
    values = dict[Expr, Expr](place.items())

    def change(node: Expr) -> Expr:
        if isinstance(node, DataExpr) and node.template == _BOTH:
            return integers.both(*node.operands)
        if node.template in _COMPARISONS and node.operands[0].dtype == INT32:
            return integers.compare(_COMPARISONS[node.template], *node.operands)
        return values.get(node, node)

    return rewrite(root, change)


def conjuncts(condition: Expr | None) -> list[Expr]:
    if condition is None:
        return []
    if condition.template != _BOTH:
        return [condition]
    return [part for side in condition.operands for part in conjuncts(side)]


def strides_of(address: Expr, loops: Sequence[Counter]) -> list[int] | None:
    """How far an address moves with each loop, if it does so evenly."""
    factors = terms_of(address)[0]
    if any(not isinstance(part, Counter) and not part.free.isdisjoint(loops) for part in factors):
        return None
    return [factors.get(loop, 0) for loop in loops]


def flat_stride(address: Expr, loops: Sequence[Counter]) -> int | None:
    """How far an address moves with each step of a nest of loops, if it does so evenly."""
    if not (strides := strides_of(address, loops)):
        return None if strides is None else 0
    even = [strides[-1] * size_of(loops[number + 1 :]) for number in range(len(loops))]
    return strides[-1] if strides == even else None


def values_of(node: Load, loops: Sequence[Counter]) -> Array:
    """What a load of constants gives along these loops, which are all that it depends on."""
    assert isinstance(node.memory, ConstantBuffer)
    values, (factors, offset) = node.memory.values, terms_of(node.address)
    strides = [factors.get(loop, 0) * values.itemsize for loop in loops]
    return as_strided(values[offset:], [loop.extent for loop in loops], strides)
