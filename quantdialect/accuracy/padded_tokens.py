"""
Leaving the padding of a sentence out of its score.

What a transformer gives there is never read, and the least rounding can change it entirely.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from quantdialect.accuracy.judging import Part, Score
from quantdialect.support.arrays import Array

_MASK_NAME = "attention_mask"


class PaddedTokens:
    """The places where the present sample's input `attention_mask` is zero, if it has one."""

    def __init__(self, input_names: Sequence[str]):
        self._number = input_names.index(_MASK_NAME) if _MASK_NAME in input_names else None
        self._is_token: Array | None = None

    def note(self, arguments: Sequence[Array]) -> None:
        if self._number is not None:
            mask = arguments[self._number]
            # A mask that is added to the scores has its zeros at the tokens.
            self._is_token = mask == 1 if mask.any() and np.isin(mask, (0, 1)).all() else None

    def zeroed(self, results: Sequence[Array]) -> list[Array]:
        return list(map(self._zeroed, results))

    def _zeroed(self, result: Array) -> Array:
        kept = self._is_token
        if kept is None or result.ndim <= kept.ndim or result.shape[: kept.ndim] != kept.shape:
            return result
        result = result.copy()
        result[~kept] = 0
        return result


class TokenScore(Score):
    def __init__(self, parts: Iterable[Part], padding: PaddedTokens):
        super().__init__(parts)
        self._padding = padding

    def add_results(self, exact: Sequence[Array], actual: Sequence[Array]) -> None:
        super().add_results(self._padding.zeroed(exact), self._padding.zeroed(actual))
