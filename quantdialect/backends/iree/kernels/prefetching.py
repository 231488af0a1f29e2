"""Fetching the weights of a `rows` kernel before it needs them."""

from collections.abc import Sequence

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Place
from quantdialect.backends.iree.kernels.extents import (
    fixed,
)
from quantdialect.backends.iree.kernels.memory import (
    Loops,
    View,
    bits_of,
)
from quantdialect.backends.iree.kernels.operations import Index

_CACHED_ELEMENTS, _PREFETCH_BYTES = 1 << 14, 4096


def is_streamed(view: View, tiled: Loops) -> bool:
    """Whether it is weights that are too large for the cache, and that each tile has its own of."""
    is_large = view.buffer.constant is not None and fixed(view.buffer.size) > _CACHED_ELEMENTS
    return is_large and any(view.strides[loop] for loop in tiled)


class Prefetcher:
    """
    Fetches weights in the order of memory. A tile reads several short rows side by side, which
    the processor's own prefetcher does not follow.
    """

    def __init__(self, code: Code, views: Sequence[View], start: Place, rows: int):
        self._code, self._rows = code, rows
        self._starts = [(view, start.offset(code, view)) for view in views]
        self._fetched: set[tuple[View, Index]] = set()

    def fetch(self, place: Place) -> None:
        for view, start in self._starts:
            if (view, offset := place.offset(self._code, view)) not in self._fetched:
                self._fetched.add((view, offset))
                distance = _PREFETCH_BYTES * 8 // max(8, bits_of(view.buffer.element))
                at = offset * self._rows + start * (1 - self._rows)
                self._code.prefetch(view.buffer, at + distance)
