"""Weights of up to four bits, dequantized by one shuffle of a register that has all 16 values."""

from typing import NamedTuple

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Evaluation, Place
from quantdialect.backends.iree.kernels.formulas import (
    Apply,
    Formula,
    Lookup,
    LoopIndex,
    Number,
    VectorLoad,
    element_in,
    parts_in,
)
from quantdialect.backends.iree.kernels.operations import Value

_VALUES = 16


class NibbleFunction(NamedTuple):
    """An f32 whose lanes differ only by the four low bits of `word`."""

    formula: Formula
    word: Formula
    code: Formula
    """The only reader of `word`, which masks it."""
    mask: int

    @staticmethod
    def of(formula: Formula, place: Place) -> "NibbleFunction | None":
        if element_in(formula) != "f32" or not place.lanes or place.lanes % _VALUES:
            return None
        for part in parts_in(formula):
            match part:
                case Apply("arith.andi", [word, Number(mask)], "i32") if 0 <= mask < _VALUES:
                    rest = [*parts_in(formula, without={part})]
                    if all(_is_uniform(other, place) for other in rest):
                        return NibbleFunction(formula, word, part, int(mask))
                case _:
                    pass
        return None

    def evaluate(self, code: Code, place: Place, shuffle: str) -> Value:
        """The table is the formula itself on every code, so the bits are the same."""
        codes = code.vector([number & self.mask for number in range(_VALUES)], "i32")
        table = Evaluation(code, place, given={self.code: codes})(self.formula)
        words = code.spread(Evaluation(code, place)(self.word), place.lanes)
        parts = [
            code.intrinsic(shuffle, [table, code.shuffle(words, range(n, n + _VALUES))], table)
            for n in range(0, place.lanes, _VALUES)
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [code.shuffle(low, range(2 * low.lanes), high) for low, high in pairs]
        return parts[0]


def _is_uniform(part: Formula, place: Place) -> bool:
    """Whether it adds nothing that differs between lanes, and is safe on codes that never occur."""
    if isinstance(part, VectorLoad | LoopIndex):
        return not place.lane_stride(part.view)
    is_division = isinstance(part, Apply) and part.name.endswith(
        ("divsi", "divui", "remsi", "remui")
    )
    return not isinstance(part, Lookup) and not is_division
