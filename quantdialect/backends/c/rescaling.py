"""
A fixed-point rescaling in 32 bits, found in the 64-bit arithmetic that the IR spells it with.

In `(x * m + b) >> s`, with `s` of 31 or more, the low 31 bits of the product count only through
their carry. So a high multiply, a constant and a short shift give the same bits. `m`, `b` and `s`
are whatever the IR computes from constants, and are evaluated here: no rounding is known by name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quantdialect.backends.c import integers
from quantdialect.backends.c.expressions import (
    INT32,
    Expr,
    Literal,
    formula,
    limits,
    literal,
    nodes,
    rewrite,
)
from quantdialect.backends.c.integers import (
    INT64,
    MAXIMUM,
    MINIMUM,
    Bounds,
    is_cast,
    lies_within,
    span,
    uncast,
)
from quantdialect.backends.c.memory import ConstantBuffer, Load, load
from quantdialect.support.arrays import Array

HIGH_PRODUCTS = {
    (True, True): "rounded_high({0} * 2, {1}, {2})",
    (False, True): "floored_high({0} * 2, {1}, {2})",
    (True, False): "(int32_t)(((int64_t){0} * {1} + 1073741824) >> 31) + {2}",
    (False, False): "(int32_t)(((int64_t){0} * {1}) >> 31) + {2}",
}
"""`{0} * {1} / 2^31 + {2}`, by whether it rounds to nearest, and whether `{0}` can be doubled."""

_HALF = 1 << 30
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "{0} + {1}": np.add,
    "{0} - {1}": np.subtract,
    "{0} * {1}": np.multiply,
    "{0} & {1}": np.bitwise_and,
    "{0} << {1}": np.left_shift,
    "{0} >> {1}": np.right_shift,
    "{0} > {1}": np.greater,
    "{0} ? {1} : {2}": np.where,
    MAXIMUM: np.maximum,
    MINIMUM: np.minimum,
}


@dataclass(frozen=True, eq=False)
class _Rescaling:
    """`(x * multiplier / 2^31 + addend - (x < 0 and drops)) >> shift`, with tables at `address`."""

    x: Expr
    address: Expr
    multiplier: Array
    rounds: bool
    addend: Array
    drops: Array
    shift: Array
    bounds: Bounds

    @property
    def _sum_bounds(self) -> Bounds:
        reach = (max(-self.x.low, self.x.high) * self.multiplier >> 31) + 2
        return int((self.addend - reach).min()), int((self.addend + reach).max())

    @property
    def fits(self) -> bool:
        return lies_within(self._sum_bounds, limits(INT32))

    def plus(self, number: int) -> "_Rescaling":
        low, high = self.bounds
        addend = self.addend + (np.int64(number) << self.shift)
        return replace(self, addend=addend, bounds=(low + number, high + number))

    def above(self, least: int) -> "_Rescaling":
        """The same wherever it exceeds `least`, which a negative `x` may never do."""
        if (self.addend >> self.shift).max() > least:
            return self
        low, high = self.bounds
        return replace(self, drops=np.zeros_like(self.drops), bounds=(low, max(high, least)))

    def expression(self) -> Expr:
        x, (low, high) = self.x, self._sum_bounds
        template = HIGH_PRODUCTS[self.rounds, lies_within(span(x), (-_HALF, _HALF - 1))]
        operands = [x, table(self.multiplier, self.address), table(self.addend, self.address)]
        total = formula(template, operands, INT32, (low, high))
        if self.drops.any():
            sign = formula("{0} >> {1}", [x, literal(31)], INT32, (-1, 0))
            if not self.drops.all():
                mask = table(-self.drops.astype(np.int64), self.address)
                sign = formula("{0} & {1}", [sign, mask], INT32, (-1, 0))
            total = formula("{0} + {1}", [total, sign], INT32, (low, high))
        bounds = max(self.bounds[0], min(low, 0)), min(self.bounds[1], max(high, 0))
        return formula("{0} >> {1}", [total, table(self.shift, self.address)], INT32, bounds)


def table(values: Array, address: Expr) -> Expr:
    """Reads from 32-bit constants, unless they are all equal."""
    low, high = int(values.min()), int(values.max())
    if low == high:
        return literal(low)
    return load(ConstantBuffer(INT32, values.size, (low, high), values.astype(INT32)), address)


def with_short_rescalings(value: Expr) -> Expr:
    """Also moves a zero point into the rounding, and drops the rounding that a ReLU hides."""
    found: dict[Expr, _Rescaling] = {}

    def change(node: Expr) -> Expr:
        inner = found.get(uncast(node.operands[0])) if node.operands else None
        number = node.operands[-1] if node.operands else None
        if inner is None:
            rescaling = _rescaling_in(node)
        elif is_cast(node):
            return integers.cast(node.operands[0], node.dtype)
        elif not isinstance(number, Literal) or not lies_within(span(number), (-_HALF, _HALF)):
            return node
        elif node.template == MAXIMUM:
            shorter = integers.cast(inner.above(number.low).expression(), node.dtype)
            return node.rebuilt([shorter, number])
        else:
            rescaling = inner.plus(number.low) if node.template == "{0} + {1}" else None
        if rescaling is None or not rescaling.fits:
            return node
        found[shorter := rescaling.expression()] = rescaling
        return integers.cast(shorter, node.dtype)

    return rewrite(value, change)


def _rescaling_in(node: Expr) -> _Rescaling | None:
    if node.template != "{0} >> {1}" or node.dtype != INT64:
        return None
    total, shift = node.operands
    if total.template != "{0} + {1}" or total.operands[0].template != "{0} * {1}":
        return None
    product, bias = total.operands
    x, multiplier = map(uncast, product.operands)
    if not lies_within(span(x), limits(INT32)):
        return None
    signs = {
        part
        for part in nodes([bias], {x})
        if part.template == "{0} < {1}"
        and uncast(part.operands[0]) is x
        and span(part.operands[1]) == (0, 0)
    }
    loads = [part for part in nodes([multiplier, bias, shift], signs) if isinstance(part, Load)]
    known: dict[Expr, Array] = {
        part: part.memory.values
        for part in loads
        if isinstance(part.memory, ConstantBuffer) and part.condition is None
    }
    if len(known) < len(loads) or len({(part.address, part.memory.size) for part in loads}) > 1:
        return None
    tables = [
        _evaluated(root, known | dict.fromkeys(signs, np.array([is_negative])))
        for root, is_negative in ((multiplier, False), (shift, False), (bias, False), (bias, True))
    ]
    if len(numbers := [each for each in tables if each is not None]) < len(tables):
        return None
    address = loads[0].address if loads else literal(0)
    x, (factors, shifts, *biases) = integers.promoted(x, INT32), np.broadcast_arrays(*numbers)
    if found := _split(x, address, span(node), factors, shifts, *biases):
        return found
    # A short shift grows with a small `x`.
    more = 32 - int(shifts.min())
    if not 0 < more < 31 or not lies_within(span(x), integers.bounds_of(32 - more)):
        return None
    if any(np.abs(each).max() >> (62 - more) for each in biases):
        return None
    x, biases = integers.multiply(32, x, literal(1 << more)), [each << more for each in biases]
    return _split(x, address, span(node), factors, shifts + more, *biases)


def _split(
    x: Expr, address: Expr, bounds: Bounds, multiplier: Array, shift: Array, up: Array, down: Array
) -> _Rescaling | None:
    """`up` is what is added to the product of an `x` from 0, and `down` to that of one below."""
    is_idle = multiplier == 0
    carry, drop = (up % (1 << 31))[~is_idle], (up - down)[~is_idle]
    if (
        not 0 <= multiplier.min() <= multiplier.max() < 1 << 31
        or not 31 <= shift.min() <= shift.max() < 63
        or is_idle.all()
        or not (np.all(carry == 0) or np.all(carry == _HALF))
        or not np.isin(drop, (0, 1 << 31)).all()
        or np.any(((up >> shift) | (down >> shift))[is_idle])
    ):
        return None
    # A channel without a multiplier gives 0 whether it drops or not, once it has a bit to lose.
    addend, shift = np.where(is_idle, 1, up >> 31), np.where(is_idle, 1, shift - 31)
    drops = np.where(is_idle, drop.any(), up != down)
    return _Rescaling(x, address, multiplier, bool(carry.any()), addend, drops, shift, bounds)


def _evaluated(root: Expr, known: Mapping[Expr, Array]) -> Array | None:
    """The values of arithmetic on literals and on what is `known`, or None if it has more."""
    values = dict(known)
    for node in nodes([root], known):
        operands = [values[operand].astype(np.int64) for operand in node.operands]
        if node.dtype.kind == "f" or (node.dtype.kind == "u" and node.template == "{0} >> {1}"):
            return None
        if isinstance(node, Literal):
            values[node] = np.array([node.low], node.dtype)
        elif is_cast(node):
            values[node] = operands[0].astype(node.dtype)
        elif node.template in _OPERATIONS and all(x.high < 1 << 63 for x in _compared(node)):
            values[node] = _OPERATIONS[node.template](*operands).astype(node.dtype)
        else:
            return None
    return values[root].astype(np.int64)


def _compared(node: Expr) -> tuple[Expr, ...]:
    return node.operands if " > " in node.template or " < " in node.template else ()


def with_saturations(value: Expr) -> Expr:
    """Makes one instruction of each clamp to the range of a signed or an unsigned integer."""

    def change(node: Expr) -> Expr:
        if node.template != MINIMUM or node.dtype != INT32:
            return node
        floored, top = node.operands
        if floored.template != MAXIMUM or floored.dtype != INT32:
            return node
        x, bottom = floored.operands
        bits = top.low.bit_length()
        if span(top) != ((1 << bits) - 1,) * 2 or bottom.low != bottom.high or not bits:
            return node
        templates = {0: f"USAT({{0}}, {bits})", -1 << bits: f"SSAT({{0}}, {bits + 1})"}
        template = templates.get(bottom.low)
        return formula(template, [x], INT32, span(node)) if template else node

    return rewrite(value, change)
