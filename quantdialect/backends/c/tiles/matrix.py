"""Tiles of pixels by channels, for sums whose channels share a window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from quantdialect.backends.c import integers
from quantdialect.backends.c.expressions import INT32, Counter, Expr, Variable, limits, literal
from quantdialect.backends.c.indices import flatten, linear, unflatten
from quantdialect.backends.c.integers import cast, lies_within, span
from quantdialect.backends.c.memory import Buffer, Memory
from quantdialect.backends.c.rescaling import table
from quantdialect.backends.c.tiles.cores import Core, DotStep
from quantdialect.backends.c.tiles.dots import DotLoops, Panel
from quantdialect.backends.c.tiles.products import (
    Place,
    Product,
    flat_stride,
    placed,
    size_of,
    values_of,
)
from quantdialect.backends.c.tiles.results import Results, Total, new_lane
from quantdialect.backends.c.tiles.vectors import FOUR_LANES, vector
from quantdialect.backends.c.tiles.weights import Weights, packed
from quantdialect.backends.c.tiles.windows import Windows
from quantdialect.backends.c.tiles.writer import TileWriter
from quantdialect.support.arrays import Array, DType

_INT8: DType = np.dtype(np.int8)
_WINDOW_BYTES = 512, 5120
"""The windows may take as much as the layer's input and result, within these limits."""


@dataclass(frozen=True, eq=False)
class MatrixKernel:
    product: Product
    core: Core
    windows: Windows
    weights: Weights
    pixels: int
    channels: int

    @staticmethod
    def of(product: Product, core: Core, limit: float = math.inf) -> "MatrixKernel | None":
        """
        The step and the tile with the fewest instructions, of those whose windows fit. Its scratch
        never has more bytes than `limit`.
        """
        kernels = [
            MatrixKernel(product, core, windows, weights, pixels, channels)
            for step in core.steps
            if (windows := Windows.of(product, step)) and (weights := Weights.of(product, step))
            for pixels, channels in step.tiles
            if pixels <= size_of(product.pixels)
        ]
        layer, (least, most) = product.layer, _WINDOW_BYTES
        room = min(max(sum(x.bytes for x in (layer.target, *layer.sources)), least), most)
        kernels = [each for each in kernels if lies_within(each.sum_bounds, limits(INT32))]
        kernels = [each for each in kernels if not each.scratch or each.scratch.bytes <= limit]
        return min(kernels, key=lambda x: (max(x._window_bytes, room), x._cost), default=None)

    @property
    def step(self) -> DotStep:
        return self.windows.step

    @cached_property
    def _own_channels(self) -> list[Counter]:
        """Those that share a window. The tile runs along the last."""
        return [loop for loop in self.product.channels if loop not in self.product.groups]

    @property
    def _run_length(self) -> int:
        return size_of(self._own_channels[-1:])

    @property
    def _window_bytes(self) -> int:
        return self.windows.bytes_for(self.pixels)

    @property
    def _cost(self) -> float:
        def tiles(extent: int, size: int) -> list[tuple[int, int]]:
            return [(size, extent // size), (extent % size, extent % size > 0)]

        pixels = size_of(self.product.pixels)
        steps = sum(
            self.step.instructions(height, width) * rows * columns
            for height, rows in tiles(pixels, self.pixels)
            for width, columns in tiles(self._run_length, self.channels)
        )
        gathering = pixels * bool(self._window_bytes) * 2 / max(self.step.moves, default=1)
        return steps * self.windows.length / self.step.depth + gathering * self.windows.length

    @property
    def sum_bounds(self) -> tuple[int, int]:
        """Of the products of a window and stored weights, and of every partial sum of them."""
        low, high = (end - self.windows.offset for end in span(self.product.input))
        reach = max(-low, high) * max(*map(abs, span(self.weights.stored)), 1) * self.windows.length
        return -reach, reach

    @cached_property
    def scratch(self) -> Buffer | None:
        words = -(-self._window_bytes // 4)
        return Buffer(INT32, words, limits(INT32)) if words else None

    def write(self, code: TileWriter, results: Results) -> None:
        _Tiles(self, code, results).write()

    def rows(self) -> Array:
        """The stored weights, as (runs, channels in a run, taps in the order of a window)."""
        loops = [*self.product.groups, *self._own_channels, *self.product.taps]
        rows = values_of(self.weights.stored, loops).reshape(-1, size_of(self.product.taps))
        return self.windows.in_order(rows).reshape(-1, self._run_length, self.windows.length)


class _Tiles:
    def __init__(self, kernel: MatrixKernel, code: TileWriter, results: Results):
        self._kernel, self._code, self._results = kernel, code, results
        product, step = self._product, self._step = kernel.product, kernel.step
        self._channels = [x for x in product.channels if x not in product.groups]
        self._dots = DotLoops(code, kernel.windows, kernel.sum_bounds)
        self._start = product.total.starts[0]
        self._correction: Expr = literal(0)
        self._packed = None
        if step.input_bytes:
            rows, loops = kernel.rows(), [*product.groups, *self._channels]
            self._packed = packed(rows, step, kernel.channels)
            if offset := kernel.windows.offset:
                address = flatten(loops, [loop.extent for loop in loops])
                self._correction = table(rows.sum(2, np.int64).ravel() * offset, address)

    def write(self) -> None:
        code, product, kernel = self._code, self._product, self._kernel
        for outer in self._results.passes():
            for first, count in code.spans(size_of(product.pixels), kernel.pixels):
                for group in code.points(product.groups):
                    self._write_pixels({**outer, **group}, first, count)

    def _pixel(self, outer: Place, number: Expr) -> Place:
        loops = self._product.pixels
        indices = unflatten(number, [loop.extent for loop in loops])
        return {**outer, **dict(zip(loops, indices, strict=True))}

    def _write_pixels(self, outer: Place, first: Expr, count: int) -> None:
        code, kernel, windows = self._code, self._kernel, self._kernel.windows
        places = [self._pixel(outer, linear([(first, 1)], number)) for number in range(count)]
        if kernel.scratch is None:
            assert windows.bytes_read is not None
            at = {**places[0], **dict.fromkeys(self._product.taps, literal(0))}
            start = placed(windows.bytes_read.address, at)
            inputs = code.pointer(windows.bytes_read.memory, start, windows.dtype)
        else:
            inputs = code.pointer(kernel.scratch, literal(0), windows.dtype, is_const=False)
            with code.counting(count) as pixel:
                place = self._pixel(outer, linear([(first, 1), (pixel, 1)]))
                windows.gather(code, inputs, count, pixel, place)
        window_sums = self._window_sums(inputs, count)
        block = math.lcm(kernel.channels, kernel.core.lanes)
        for run in code.points(self._channels[:-1]):
            for start, width in code.spans(size_of(self._channels[-1:]), block):
                pixels = [{**place, **run} for place in places]
                self._write_block(inputs, pixels, window_sums, start, width)

    def _window_sums(self, inputs: Memory, count: int) -> list[Expr]:
        """What the weights' offset is multiplied by: the sum of each pixel's inputs."""
        kernel, step, windows = self._kernel, self._step, self._kernel.windows
        if span(kernel.weights.offset) == (0, 0):
            return [literal(0)] * count
        taps = size_of(self._product.taps)
        ones = packed(windows.in_order(np.ones((1, taps), np.int8))[None], step, step.channels)
        panel = Panel(ones, literal(0), _INT8, 0, step.depth * step.channels)
        sums = self._dots.multiply(inputs, panel, [[literal(0)]] * count)
        return [integers.add(32, row[0], literal(windows.offset * taps)) for row in sums]

    def _at(self, place: Place, channel: Expr) -> Place:
        return {**place, **dict.fromkeys(self._channels[-1:], channel)}

    def _write_block(
        self,
        inputs: Memory,
        pixels: Sequence[Place],
        windows: Sequence[Expr],
        first: Expr,
        width: int,
    ) -> None:
        """Computes some channels of each pixel, in as many tiles as fill the vectors."""
        kernel, lanes = self._kernel, self._kernel.core.lanes
        channels = [linear([(first, 1)], number) for number in range(width)]
        low, high = kernel.sum_bounds
        start_bounds = self._start.low + low, self._start.high + high
        is_early = lanes == 1 and lies_within(start_bounds, limits(INT32))
        early, late = (self._start, literal(0)) if is_early else (literal(0), self._start)
        sums: list[list[Expr]] = [[] for _ in pixels]
        for number in range(0, width, kernel.channels):
            tile = channels[number : number + kernel.channels]
            starts = [[placed(early, self._at(place, x)) for x in tile] for place in pixels]
            panel = self._panel(self._at(pixels[0], tile[0]), len(tile))
            for row, more in zip(sums, self._dots.multiply(inputs, panel, starts), strict=True):
                row += more

        def total(place: Place, stored: Expr, window: Expr) -> Expr:
            offsets = integers.multiply(32, placed(kernel.weights.offset, place), window)
            parts = stored, placed(late, place), placed(self._correction, place), offsets
            whole = reduce(lambda a, b: integers.add(32, a, b), parts)
            return cast(whole, INT32, span(self._product.total))

        in_vectors = width // lanes * lanes if lanes > 1 else 0
        for number in range(0, in_vectors, lanes):
            lane, channel = new_lane(lanes, channels[number])
            totals: list[Total] = []
            for place, row, window in zip(pixels, sums, windows, strict=True):
                at, stored = self._at(place, channel), Variable("", (), INT32, low, high)
                made = vector(FOUR_LANES, *row[number : number + lanes])
                totals.append(Total(at, total(at, stored, window), {stored: made}))
            self._results.finish(totals, lane)
        for number in range(in_vectors, width):
            places = [self._at(place, channels[number]) for place in pixels]
            rows = zip(places, sums, windows, strict=True)
            self._results.finish([Total(at, total(at, row[number], x)) for at, row, x in rows])

    def _panel(self, place: Place, width: int) -> Panel:
        step, product, stored = self._step, self._product, self._kernel.weights.stored
        if self._packed is None:
            first = placed(stored.address, {**place, **dict.fromkeys(product.taps, literal(0))})
            along = (
                flat_stride(stored.address, x) or 0 for x in (self._channels[-1:], product.taps)
            )
            return Panel(stored.memory, first, stored.dtype, *along)
        loops = [*product.groups, *self._channels]
        shape = [loop.extent for loop in loops]
        if self._channels:
            shape[-1] += -shape[-1] % step.channels
        scale = 1 if self._channels else step.channels
        row = flatten([place[loop] for loop in loops], shape)
        first = linear([(row, self._kernel.windows.length * scale)])
        stride = step.depth * (width + -width % step.channels)
        return Panel(self._packed, first, _INT8, step.depth * step.channels, stride)
