"""
A clamped function of one or two bytes, such as a residual add, as `(A * a + B * b + C) >> s`.

TFLite's add rescales three times. Its 65,536 results are computed here, and the shorter form is
taken only if it gives every one of them.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from quantdialect.backends.iree.kernels.formulas import (
    EXTENSIONS,
    Apply,
    Formula,
    Number,
    clamped,
    element_in,
    operation,
    parts_in,
)
from quantdialect.backends.iree.kernels.known import Known
from quantdialect.support.arrays import Array

_FINE_BITS = (0, 3, 8)
"""Of the factors, beyond those that fit a word. They cost a second sum."""
_NUDGES = (0, -1, 1, -2, 2)


def as_plane(clamp: Apply, known: Known, shorter: Callable[[Formula], Formula]) -> Formula | None:
    match clamp:
        case Apply("arith.minsi", [Apply("arith.maxsi", [x, Number(least)]), Number(most)], "i32"):
            codes = _codes_in(x)
        case _:
            return None
    parts = [*parts_in(x, without=codes)]
    if not 1 <= len(codes) <= 2 or not any(element_in(part) == "i64" for part in parts):
        return None
    if any(known.number(part) is None for part in parts if not isinstance(part, Apply)):
        return None
    grids = np.ix_(*(np.arange(256) - 128 * (code.name == "arith.extsi") for code in codes))
    scalars = {part: np.array(known.number(part)) for part in parts if not isinstance(part, Apply)}
    table = Known({**scalars, **dict(zip(codes, grids, strict=True))})
    if (results := table.values(x)) is None:
        return None
    slopes = _slopes(codes, parts, table)
    reach = max(np.abs(results).max(), 255 * np.abs(slopes).sum()) + 2
    if (shift := 31 - int(reach).bit_length()) < 8:
        return None
    for fine in _FINE_BITS:
        if found := _fit(grids, results, int(least), int(most), slopes, shift + fine):
            terms = [*map(shorter, codes)]
            total = _sum(terms, [number >> fine for number in found])
            if fine:
                rest = _sum(terms, [number % (1 << fine) for number in found])
                total = operation("addi", total, operation("shrsi", rest, Number(fine, "i32")))
            return clamped(operation("shrsi", total, Number(shift, "i32")), least, most)
    return None


def _codes_in(formula: Formula) -> list[Apply]:
    """The extended bytes that are nearest to the result."""
    codes = {
        part: None
        for part in parts_in(formula)
        if isinstance(part, Apply) and part.name in EXTENSIONS and part.element == "i32"
        if element_in(part.operands[0]) == "i8"
    }
    parts = [part for part in parts_in(formula, without=codes) if isinstance(part, Apply)]
    operands = {operand for part in parts for operand in part.operands}
    return [code for code in codes if code in operands]


def _slopes(codes: Sequence[Formula], parts: Sequence[Formula], table: Known) -> Array:
    """A guess at how the last part grows with each code, if nothing were rounded."""
    flat = np.zeros(len(codes))
    slopes: dict[Formula, Array] = dict(zip(codes, np.eye(len(codes)), strict=True))
    for part in parts:
        match part:
            case Apply("arith.addi", [a, b]):
                slopes[part] = slopes[a] + slopes[b]
            case Apply("arith.subi", [a, b]):
                slopes[part] = slopes[a] - slopes[b]
            case Apply("arith.muli", [a, b]):
                slopes[part] = slopes[a] * (table.number(b) or 0)
            case Apply("arith.shli" | "arith.shrsi" as name, [a, b]):
                bits = (table.number(b) or 0) % 64
                slopes[part] = np.ldexp(slopes[a], bits if name == "arith.shli" else -bits)
            case Apply("arith.extsi" | "arith.trunci", [a]):
                slopes[part] = slopes[a]
            case _:
                slopes[part] = flat
    return slopes[parts[-1]]


def _fit(
    grids: Sequence[Array], results: Array, least: int, most: int, slopes: Array, shift: int
) -> list[int] | None:
    """A factor for each code, and then the addend."""
    # Beyond the clamp a result need only stay beyond it, and not stray so far as to wrap.
    floors = np.where(results <= least, results - 1, np.minimum(results, most))
    ceilings = np.where(results >= most, results + 1, np.maximum(results, least))
    floors = np.maximum(floors, results - 1) << shift
    ceilings = (np.minimum(ceilings, results + 1) + 1 << shift) - 1
    nearest = np.rint(np.ldexp(slopes, shift)).astype(np.int64)
    for nudges in itertools.product(_NUDGES, repeat=len(grids)):
        factors = nearest + nudges
        plane = sum(factor * grid for factor, grid in zip(factors, grids, strict=True))
        if (addend := (floors - plane).max()) <= (ceilings - plane).min():
            return [*factors.tolist(), int(addend)]
    return None


def _sum(terms: Sequence[Formula], numbers: Sequence[int]) -> Formula:
    """It may wrap on the way."""
    *factors, addend = (Number(int(np.int64(n).astype(np.int32)), "i32") for n in numbers)
    products = map(partial(operation, "muli"), terms, factors)
    return reduce(partial(operation, "addi"), products, addend)
