"""
3x3 convolution as Winograd's F(2x2, 3x3): 16 products for 2x2 outputs, in the place of 36.

With the filter's transform doubled every step is on integers, and gives four times the sum.
"""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from quantdialect.backends.iree.kernels.code import Code
from quantdialect.backends.iree.kernels.evaluation import Place
from quantdialect.backends.iree.kernels.extents import (
    Extent,
    are_fixed,
    divided,
    fixed,
    known_factor,
)
from quantdialect.backends.iree.kernels.kernel import VectorKernel
from quantdialect.backends.iree.kernels.margins import Margins
from quantdialect.backends.iree.kernels.memory import (
    KernelBuffer,
    Loops,
    View,
    parts_of,
    power_of_two_in,
)
from quantdialect.backends.iree.kernels.operations import Index, Value
from quantdialect.backends.iree.kernels.products import Products
from quantdialect.backends.iree.kernels.tiles import panels
from quantdialect.support.arrays import Array
from quantdialect.support.polynomials import product

_FILTER_TRANSFORM = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], np.int16)
_POINTS = 16
_GAP = 32
"""Between patches, which would otherwise fall in the same sets of the cache."""
_MIN_CHANNELS = 16
_MIN_PATCHES = 36
"""With fewer, reading the larger weights costs more than the products save."""


@dataclass(frozen=True)
class Patches:
    """The 4x4 windows of an input, two apart."""

    x: View
    is_signed: bool
    batch: Loops
    image: Loops
    taps: Loops
    channel: int

    @staticmethod
    def of(
        x: View, is_signed: bool, weights: Array, rows: Loops, reduced: Loops
    ) -> "Patches | None":
        """Plans the patches of a 3x3 convolution, or gives None unless that is exact and faster."""
        if len(rows) < 2 or len(reduced) != 3 or weights.itemsize != 1:
            return None
        image, taps, channel = rows[-2:], reduced[:2], reduced[2]
        patches = Patches(x, is_signed, rows[:-2], image, taps, channel)
        slides = all(x.strides[a] == x.strides[b] for a, b in zip(image, taps, strict=True))
        if not slides or any(x.shape[tap] != 3 for tap in taps) or x.strides[channel] != 1:
            return None
        if patches.channels % 2 or patches.channels < _MIN_CHANNELS:
            return None
        if (
            not are_fixed(*(x.shape[n] for n in image))
            or known_factor(patches.count) < _MIN_PATCHES
        ):
            return None
        largest = 255 * int(np.abs(weights.astype(np.int16)).sum(reduced, np.int64).max())
        return patches if 4 * largest < 2**31 else None

    @property
    def channels(self) -> int:
        return fixed(self.x.shape[self.channel])

    @property
    def count(self) -> Extent:
        in_an_image = math.prod(parts_of(fixed(self.x.shape[loop]), 2) for loop in self.image)
        return in_an_image * product(self.x.shape[loop] for loop in self.batch)

    @property
    def stride(self) -> int:
        """The distance from one transformed patch to the next."""
        return _POINTS * self.channels + _GAP

    def corner(self, code: Code, place: Place, patch: Index) -> Place:
        outer = self.count
        for loop in reversed(self.image):
            size = fixed(self.x.shape[loop])
            outer = divided(outer, parts_of(size, 2)) or 0
            patch, part = code.split(patch, outer, parts_of(size, 2))
            place = place.at((loop,), code.tile_start(part, 2, size))
        return place.at(self.batch, patch)


def _along_both_axes(
    transform: Callable[[Sequence[Value]], list[Value]], rows: Sequence[Sequence[Value]]
) -> list[Value]:
    columns = [transform(column) for column in zip(*map(transform, rows), strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


def _input_transform(code: Code, line: Sequence[Value]) -> list[Value]:
    a, b, c, d = line
    add, sub = partial(code.apply, "arith.addi"), partial(code.apply, "arith.subi")
    return [sub(a, c), add(b, c), sub(c, b), sub(b, d)]


def _output_transform(code: Code, line: Sequence[Value]) -> list[Value]:
    a, b, c, d = line
    add, sub = partial(code.apply, "arith.addi"), partial(code.apply, "arith.subi")
    return [add(add(a, b), c), sub(sub(b, c), d)]


@dataclass(eq=False)
class TransformedInput(VectorKernel):
    patches: Patches
    result: KernelBuffer

    @property
    def kind(self) -> str:
        return "patches"

    def keep_only(self, needed: Set[KernelBuffer]) -> list[KernelBuffer]:
        return [self.result] if self.result in needed else []

    def write_loops(self, code: Code) -> None:
        patches, x = self.patches, self.patches.x
        lanes = min(power_of_two_in(patches.channels), 2 * self.processor.lanes)
        down, across = (x.strides[tap] for tap in patches.taps)
        with (
            code.shared_loop(patches.count, 16) as patch,
            code.loop(parts_of(patches.channels, lanes)) as part,
        ):
            channel = code.tile_start(part, lanes, patches.channels)
            corner = patches.corner(code, Place(), patch).offset(code, x) + channel

            def load(row: int, column: int) -> Value:
                codes = code.load(x.buffer, corner + (row * down + column * across), lanes)
                return code.extend(codes, "i16", patches.is_signed)

            window = [[load(row, column) for column in range(4)] for row in range(4)]
            points = _along_both_axes(partial(_input_transform, code), window)
            for number, point in enumerate(points):
                offset = patch * patches.stride + channel + number * patches.channels
                code.store(point, self.result, offset)


@dataclass(eq=False)
class Winograd(Products):
    """A row of the tile is a patch, and each of its 16 points has a sum over the channels."""

    patches: Patches
    transformed: KernelBuffer

    @property
    def kind(self) -> str:
        return "winograd"

    @property
    def row_count(self) -> Extent:
        return self.patches.count

    @cached_property
    def margins(self) -> Margins | None:
        return None

    def write_loops(self, code: Code) -> None:
        patches, tile, weights = self.patches, self.tile, self._transformed_weights()
        area = tile.rows * tile.columns
        sums = code.scratch("i32", _POINTS * area)
        with self.turns(code, self.transformed) as turn:
            rows = [turn.first_row + row for row in range(tile.rows)]
            if left := code.left(turn.first_row, tile.rows, patches.count):
                # Rows past a dynamic end repeat the last one, and are not finished.
                rows = [code.least(row, patches.count - 1) for row in rows]
            with code.loop(_POINTS) as point:
                inputs = [row * patches.stride + point * patches.channels for row in rows]
                runs = [(patches.channels, 1)]
                totals = self.sums(code, turn, self.transformed, inputs, runs, weights, point)
                for number, total in enumerate(value for row in totals for value in row):
                    code.store(total, sums, point * area + number * tile.lanes)
            with code.loop(left or tile.rows) as row:
                corner = patches.corner(code, turn.place, turn.first_row + row)
                self._finish_patch(code, corner, sums, row * tile.columns)

    def _transformed_weights(self) -> View:
        filters = self.weights_by_column().astype(np.int16).reshape(-1, 3, 3, self.patches.channels)
        halfway = np.einsum("ai,nijc->najc", _FILTER_TRANSFORM, filters)
        points = np.einsum("bj,najc->nabc", _FILTER_TRANSFORM, halfway)
        points = points.reshape(1, len(filters), _POINTS, -1)
        return View.of_array(panels(points, self.tile, self.step.depth), "i16")

    def _finish_patch(self, code: Code, corner: Place, sums: KernelBuffer, row: Index) -> None:
        tile = self.tile
        outputs = code.scratch("i32", 4 * tile.columns)
        with code.loop(tile.vectors) as vector:
            at = row + vector * tile.lanes
            points = [
                code.load(sums, at + number * tile.rows * tile.columns, tile.lanes)
                for number in range(_POINTS)
            ]
            lines = [points[start : start + 4] for start in range(0, _POINTS, 4)]
            for number, value in enumerate(
                _along_both_axes(partial(_output_transform, code), lines)
            ):
                total = code.apply("arith.shrsi", value, code.constant(2, "i32"))
                code.store(total, outputs, vector * tile.lanes + number * tile.columns)
        down, across = self.patches.image
        with code.loop(2) as y, code.loop(2) as x:
            place = corner.at((down,), y).at((across,), x)
            self.finish_from(code, place, outputs, (y * 2 + x) * tile.columns)
