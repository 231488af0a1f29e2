"""Fetching memory that a kernel reads or writes in an order which the processor cannot foresee."""

from collections.abc import Sequence

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Place
from quantdialect.backends.iree.kernels.extents import typical
from quantdialect.backends.iree.kernels.memory import CACHE_LINE_BYTES, Loops, View, bits_of
from quantdialect.backends.iree.kernels.operations import Index

_CACHED_ELEMENTS, _PREFETCH_BYTES = 1 << 14, 4096


def is_large(view: View) -> bool:
    return typical(view.buffer.size) > _CACHED_ELEMENTS


def _elements_in(view: View, size: int) -> int:
    return size * 8 // max(8, bits_of(view.buffer.element))


def fetch_run(code: Code, view: View, start: Index, length: int) -> None:
    """A line that it shares with the run before may be left out."""
    for last in range(length - 1, -1, -_elements_in(view, CACHE_LINE_BYTES)):
        code.prefetch(view.buffer, start + last)


def is_streamed(view: View, tiled: Loops) -> bool:
    """Whether it is too large for the cache, and each tile has a part of its own."""
    return is_large(view) and any(view.strides[loop] for loop in tiled)


class Prefetcher:
    """
    Fetches an operand in the order of memory. A tile reads several short rows side by side, which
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
                at = offset * self._rows + start * (1 - self._rows)
                length = self._rows * place.lanes if place.lane_stride(view) == 1 else 1
                fetch_run(self._code, view, at + _elements_in(view, _PREFETCH_BYTES), length)
