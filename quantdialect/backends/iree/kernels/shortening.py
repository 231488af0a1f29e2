"""
Rewrites the formulas that a kernel stores, to give the same bits in fewer instructions.

No rounding is known by name. The constants are whatever the loop's body computes, and a rewrite
applies only where they, and the bounds of the sums, prove it exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.formulas import (
    Apply,
    Formula,
    Lookup,
    Number,
    VectorLoad,
    clamped,
    element_in,
    operation,
    parts_in,
)
from quantdialect.backends.iree.kernels.known import (
    IS_LESS,
    Known,
    are_few,
    lie_within,
    limits_of,
)
from quantdialect.backends.iree.kernels.memory import Loops, View
from quantdialect.backends.iree.kernels.planes import as_plane
from quantdialect.support.arrays import Array

_ROUNDER = np.float32(3 << 22)
"""Adding it rounds a float of less than 2^22 to nearest even, and leaves that in the low bits."""


@dataclass(frozen=True)
class _Rescaling:
    """`(x * multiplier + up >> shift) + after`, with `down` for `up` where `x` is negative."""

    x: Formula
    multiplier: Array
    up: Array
    down: Array
    shift: Array
    after: int = 0

    def above(self, least: int) -> "_Rescaling":
        """The same wherever it exceeds `least`, which under a ReLU no negative `x` does."""
        is_hidden = (self.multiplier >= 0) & ((self.up >> self.shift) + self.after <= least)
        is_slight = (self.up - self.down) >> self.shift == 0
        return replace(self, down=self.up) if is_hidden.all() and is_slight.all() else self

    def flattened(self, low: Array, high: Array) -> "_Rescaling":
        """Drops the multiplier where it is too small to matter, as in a channel of no weights."""
        addends = (self.up, self.down)
        ends = [
            x * self.multiplier + addend >> self.shift for x in (low, high) for addend in addends
        ]
        value = np.min(np.broadcast_arrays(*ends), 0)
        is_flat = (value == np.max(np.broadcast_arrays(*ends), 0)) & (np.abs(value) < 1 << 20)
        if not is_flat.any():
            return self
        up, down = (np.where(is_flat, value << 32, addend) for addend in addends)
        multiplier, shift = np.where(is_flat, 0, self.multiplier), np.where(is_flat, 32, self.shift)
        return replace(self, multiplier=multiplier, up=up, down=down, shift=shift)

    @property
    def is_in_range(self) -> bool:
        """Whether nothing wraps in 64 bits."""
        return (
            lie_within((self.multiplier, self.multiplier), *limits_of(32))
            and all(lie_within((addend, addend), *limits_of(63)) for addend in (self.up, self.down))
            and lie_within((self.shift, self.shift), 0, 62)
        )


class Shortener:
    def __init__(self, sizes: Sequence[Extent], order: Loops):
        self._sizes = sizes
        self._order = [*(loop for loop in range(len(sizes)) if loop not in order), *order]
        self._known = Known()
        self._shorter: dict[Formula, Formula] = {}

    def __call__(self, formula: Formula) -> Formula:
        for part in parts_in(formula, without=self._shorter):
            self._shorter[part] = self._rewritten(part)
        return self._shorter[formula]

    def stored(self, formula: Formula) -> Formula:
        """Also clamps a byte after it has been narrowed, which saturates and fills vectors."""
        match shorter := self(formula):
            case Apply("arith.xori", [code, Number() as bits], "i8"):
                return operation("xori", _clamped_last(code), bits)
            case _:
                return _clamped_last(shorter)

    def _rewritten(self, formula: Formula) -> Formula:
        if isinstance(formula, Lookup):
            return replace(formula, indices=[*map(self, formula.indices)])
        if not isinstance(formula, Apply):
            return formula
        shorter = (
            as_plane(formula, self._known, self)
            or self._floored(formula)
            or self._in_high_words(self._rescaling(formula), formula.element)
            or self._rounded(formula)
            or self._with_one_offset(formula)
        )
        return shorter or replace(formula, operands=[*map(self, formula.operands)])

    def _table(self, values: ArrayLike, element: str) -> Formula:
        values = np.asarray(values)
        if values.size == 1:
            return Number(values.item(), element)
        buffer = View.of_array(values.transpose(self._order), element).buffer
        table = View.whole(buffer, values.shape, self._order)
        return VectorLoad(table.indexed(np.diag(np.array(values.shape) > 1), self._sizes))

    def _offset(self, formula: Formula) -> tuple[Formula, Array]:
        """Splits an i32 into a part that varies and the constants that are added to it."""
        offset = np.array(0)
        while isinstance(formula, Apply) and formula.name in ("arith.addi", "arith.subi"):
            (a, b), is_sum = formula.operands, formula.name == "arith.addi"
            a, b = (b, a) if is_sum and self._known.values(b) is None else (a, b)
            if (term := self._known.values(b)) is None or not are_few(offset, term):
                break
            formula, offset = a, offset + (term if is_sum else -term)
        return formula, np.asarray(offset).astype(np.int32).astype(np.int64)

    def _plus(self, formula: Formula, offset: Array) -> Formula:
        return operation("addi", formula, self._table(offset, "i32")) if offset.any() else formula

    def _with_one_offset(self, formula: Apply) -> Formula | None:
        if formula.element != "i32":
            return None
        base, offset = self._offset(formula)
        return None if base is formula else self._plus(self(base), offset)

    def _floored(self, formula: Apply) -> Formula | None:
        match formula:
            case Apply("arith.maxsi", [x, bound]) if rescaling := self._rescaling(x):
                least = self._known.number(bound)
                rescaling = None if least is None else rescaling.above(least)
                shorter = self._in_high_words(rescaling, formula.element)
                return shorter and operation("maxsi", shorter, self(bound))
            case _:
                return None

    def _rescaling(self, formula: Formula) -> _Rescaling | None:
        """Finds one, perhaps cut to 32 bits and with a zero point."""
        after = 0
        match formula:
            case Apply("arith.addi", [x, Number(number)]) if abs(number) < 1 << 20:
                formula, after = x, int(number)
            case _:
                pass
        match formula:
            case Apply("arith.trunci", [x], "i32"):
                formula = x
            case _:
                pass
        match formula:
            case Apply(
                "arith.shrsi",
                [Apply("arith.addi", [Apply("arith.muli", [wide, multiplier]), bias]), shift],
                "i64",
            ) if isinstance(wide, Apply) and wide.name == "arith.extsi":
                x, signs = wide.operands[0], self._signs_of(wide, bias)
            case _:
                return None
        up, down = (
            Known(dict.fromkeys(signs, np.array(is_negative))).values(bias)
            for is_negative in (False, True)
        )
        found = (self._known.values(multiplier), up, down, self._known.values(shift))
        tables = [table for table in found if table is not None]
        if element_in(x) != "i32" or len(tables) < len(found) or not are_few(*tables):
            return None
        rescaling = _Rescaling(x, *tables[:4], after=after)
        return rescaling if rescaling.is_in_range else None

    def _signs_of(self, x: Formula, within: Formula) -> list[Formula]:
        return [
            part
            for part in parts_in(within, without={x})
            if isinstance(part, Apply)
            and (part.name, part.properties) == ("arith.cmpi", IS_LESS)
            and part.operands[0] is x
            and self._known.number(part.operands[1]) == 0
        ]

    def _in_high_words(self, rescaling: _Rescaling | None, element: str) -> Formula | None:
        """
        Only the product and one addition need 64 bits. The bias, the rounding and the zero point
        are all in that addition, and what depends on the sign is added to the high word.
        """
        if (r := rescaling) is None:
            return None
        known, (base, offset) = self._known, self._offset(r.x)
        low, high = known.bounds(base)
        if not are_few(low, high, offset, r.multiplier, r.up, r.down, r.shift, *known.bounds(r.x)):
            return None
        r = r.flattened(*known.bounds(r.x))
        drop = r.down - r.up
        offset = np.where(r.multiplier | drop, offset, 0)
        ends = np.minimum(low, 0) + offset, np.maximum(high, 0) + offset
        if not lie_within(ends, 1 - 2**31, 2**31 - 1):
            base, offset, (low, high) = r.x, np.array(0), known.bounds(r.x)
        low, high = (np.where(r.multiplier, end, 0) for end in (low, high))
        # A larger x makes the shift, and each drop, reach the high word.
        more = max(32 - int(r.shift.min()), int((drop % (1 << 32)).any()), 0)
        shift, after = r.shift + more, r.after
        if more > 30 or shift.max() > 63 or ((drop << more) % (1 << 32)).any():
            return None
        reach = (np.maximum(-low, high) + np.abs(offset)) * np.abs(r.multiplier * 1.0)
        reach = (reach + np.maximum(np.abs(r.up * 1.0), np.abs(r.down * 1.0))) * 2.0**more
        if not lie_within((low, high), *limits_of(32 - more)) or reach.max() > 1.5 * 2**62:
            return None
        addend = offset * r.multiplier + r.up << more
        if (reach + abs(after) * 2.0**shift).max() <= 1.5 * 2**62:
            addend, after = addend + (np.int64(after) << shift), 0

        x = self(base)
        larger = operation("shli", x, Number(more, "i32")) if more else x
        # The shifts show LLVM that a narrow multiply will do.
        half, factor = Number(32, "i64"), self._table(r.multiplier, "i64")
        factor = operation("shrsi", operation("shli", factor, half), half)
        product = operation("muli", _to("i64", larger), factor)
        total = operation("addi", product, self._table(addend, "i64"))
        word = _to("i32", operation("shrui", total, half))
        if drop.any():
            is_negative = Apply("arith.cmpi", [x, self._table(-offset, "i32")], "i1", IS_LESS)
            sign, drop = Apply("arith.extsi", [is_negative], "i32"), drop << more >> 32
            if (drop != -1).any():
                sign = operation("andi", sign, self._table(drop, "i32"))
            word = operation("addi", word, sign)
        result = _to(element, operation("shrsi", word, self._table(shift - 32, "i32")))
        return operation("addi", result, Number(after, element)) if after else result

    def _rounded(self, formula: Apply) -> Formula | None:
        """A rescaling in f32, which can round, add its zero point and clamp as an integer."""
        match formula:
            case Apply(
                "arith.fptosi" | "arith.fptoui",
                [
                    Apply(
                        "arith.minnumf",
                        [Apply("arith.maxnumf", [steps, Number(least)]), Number(most)],
                        "f32",
                    )
                ],
                "i8" | "i16",
            ):
                zero = 0.0
            case _:
                return None
        match steps:
            case Apply("arith.addf", [x, Number(number)]):
                steps, zero = x, number
            case _:
                pass
        match steps:
            case Apply(
                "math.roundeven",
                [Apply("arith.mulf", [Apply("arith.sitofp", [x]), factor]) as real],
            ) if element_in(x) == "i32":
                (low, high), factors = self._known.bounds(x), self._known.values(factor)
            case _:
                return None
        numbers = np.array([zero, least, most])
        if factors is None or not are_few(low, high, factors) or not np.isfinite(factors).all():
            return None
        if (numbers != np.rint(numbers)).any() or np.abs(numbers).max() > 1 << 20:
            return None
        value = self(real)
        if (np.maximum(-low, high) * np.abs(factors)).max() > 1 << 21:
            value = operation("maxnumf", value, Number(-(2.0**21), "f32"))
            value = operation("minnumf", value, Number(2.0**21, "f32"))
        rounded = operation("addf", value, Number(_ROUNDER.item(), "f32"))
        bits = Apply("arith.bitcast", [rounded], "i32")
        code = operation("addi", bits, Number(int(zero) - int(_ROUNDER.view(np.int32)), "i32"))
        return _to(formula.element, clamped(code, least, most))


def _clamped_last(formula: Formula) -> Formula:
    match formula:
        case Apply(
            "arith.trunci",
            [Apply("arith.minsi", [Apply("arith.maxsi", [x, Number(least)]), Number(most)], "i32")],
            "i8",
        ) if -128 <= least <= most <= 127:
            return clamped(_to("i8", clamped(x, -128, 127)), least, most)
        case _:
            return formula


def _to(element: str, formula: Formula) -> Formula:
    if element == element_in(formula):
        return formula
    return Apply("arith.extsi" if element == "i64" else "arith.trunci", [formula], element)
