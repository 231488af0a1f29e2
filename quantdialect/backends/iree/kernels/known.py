"""What is known of a formula while compiling: its values, or else bounds on them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.arith import CMPI_COMPARISON_OPERATIONS

from quantdialect.backends.iree.kernels.formulas import (
    Apply,
    Formula,
    Number,
    Total,
    VectorLoad,
    element_in,
    parts_in,
)
from quantdialect.backends.iree.kernels.memory import DTYPES, bits_of
from quantdialect.support.arrays import Array

Bounds = tuple[Array, Array]

IS_LESS, IS_GREATER = (
    f"<{{predicate = {CMPI_COMPARISON_OPERATIONS.index(name)} : i64}}>" for name in ("slt", "sgt")
)
_MAX_VALUES = 1 << 16
_MONOTONIC: dict[str, Callable[..., Any]] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.extsi": np.asarray,
    "arith.trunci": np.asarray,
}
"""In each operand, so their extremes are at the corners."""
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **_MONOTONIC,
    "arith.select": np.where,
    f"arith.cmpi{IS_LESS}": np.less,
    f"arith.cmpi{IS_GREATER}": np.greater,
}


class Known:
    """Its arrays broadcast to the kernel's loops. Integers are signed, and held in 64 bits."""

    def __init__(self, assumed: Mapping[Formula, Array] | None = None):
        self._values: dict[Formula, Array | None] = {**(assumed or {})}
        self._bounds: dict[Formula, Bounds] = {}

    def values(self, formula: Formula) -> Array | None:
        for part in parts_in(formula, without=self._values):
            self._values[part] = self._evaluated(part)
        return self._values[formula]

    def number(self, formula: Formula) -> int | None:
        """The value of an integer that is the same everywhere."""
        values = self.values(formula)
        return None if values is None or values.size != 1 else values.item()

    def bounds(self, formula: Formula) -> Bounds:
        """Of an integer of up to 32 bits."""
        for part in parts_in(formula, without=self._bounds):
            self._bounds[part] = self._bounded(part)
        return self._bounds[formula]

    def _evaluated(self, formula: Formula) -> Array | None:
        match formula:
            case Number(number, element) if element in DTYPES:
                return _widened(np.array(number))
            case VectorLoad(view):
                values = view.array()
                return None if values is None or values.size > _MAX_VALUES else _widened(values)
            case Apply(name, operands, element, properties) if name + properties in _OPERATIONS:
                arrays = [a for operand in operands if (a := self._values[operand]) is not None]
                if len(arrays) < len(operands) or element_in(operands[-1]) == "i1":
                    return None
                if not are_few(*arrays) or element not in (*DTYPES, "i1"):
                    return None
                values = np.asarray(_OPERATIONS[name + properties](*arrays))
                return values & 1 if element == "i1" else _widened(values.astype(DTYPES[element]))
            case _:
                return None

    def _bounded(self, formula: Formula) -> Bounds:
        if not _is_word(formula):
            return _around_zero(2**63 - 1)
        if (values := self.values(formula)) is not None:
            return values, values
        bits = bits_of(element_in(formula))
        match formula:
            case Total(reach=int(reach)):
                low, high = _around_zero(reach)
            case Apply("arith.extui", [x]):
                low, high = np.array(0), np.array((1 << bits_of(element_in(x))) - 1)
            case Apply(name, operands) if name in _MONOTONIC and all(map(_is_word, operands)):
                first, *others = (self._bounds[operand] for operand in operands)
                is_shift = name in ("arith.shli", "arith.shrsi")
                if is_shift and not lie_within(others[0], 0, bits - 1):
                    return limits_of(bits)
                if not are_few(*first, *(end for other in others for end in other)):
                    return limits_of(bits)
                corners = [_MONOTONIC[name](a, b) for a in first for x in others for b in x]
                corners = np.broadcast_arrays(*(corners or first))
                low, high = np.min(corners, 0), np.max(corners, 0)
            case _:
                return limits_of(bits)
        least, most = limits_of(bits)
        wraps = (low < least) | (high > most)
        return np.where(wraps, least, low), np.where(wraps, most, high)


def limits_of(bits: int) -> Bounds:
    return np.array(-1 << bits - 1), np.array((1 << bits - 1) - 1)


def lie_within(bounds: Bounds, least: ArrayLike, most: ArrayLike) -> bool:
    return bool((bounds[0] >= least).all() and (bounds[1] <= most).all())


def are_few(*arrays: Array) -> bool:
    """Whether a table of all their combinations is small."""
    return math.prod(np.broadcast_shapes(*(array.shape for array in arrays))) <= _MAX_VALUES


def _around_zero(reach: int) -> Bounds:
    return np.array(-reach), np.array(reach)


def _is_word(formula: Formula) -> bool:
    return element_in(formula) in ("i8", "i16", "i32")


def _widened(values: Array) -> Array:
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
