"""The inputs that a pixel's sums read, gathered once for all its channels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from quantdialect.backends.c import integers
from quantdialect.backends.c.checks import TRUE
from quantdialect.backends.c.expressions import Counter, Expr, Literal, literal
from quantdialect.backends.c.indices import flatten, linear, quotient, remainder
from quantdialect.backends.c.integers import bounds_of, cast, is_cast, lies_within, span
from quantdialect.backends.c.memory import Load, Memory, assuming, load
from quantdialect.backends.c.tiles.cores import DotStep
from quantdialect.backends.c.tiles.products import (
    Place,
    Product,
    conjuncts,
    flat_stride,
    placed,
    size_of,
    strides_of,
)
from quantdialect.backends.c.tiles.writer import TileWriter
from quantdialect.support.arrays import Array, DType

_MAX_MOVES = 48
"""That are written out for a window without padding."""
_MAX_MOVES_IN_A_RUN = 16


@dataclass(frozen=True, eq=False)
class Windows:
    """The windows of a tile's pixels, as a step reads them. Each element is `input - offset`."""

    product: Product
    step: DotStep
    dtype: DType
    offset: int

    @staticmethod
    def of(product: Product, step: DotStep) -> "Windows | None":
        """Gives None if the inputs are too wide for the step."""
        low, high = span(product.input)
        for size in [step.input_bytes] if step.input_bytes else [1, 2]:
            if lies_within((low, high), bounds_of(size * 8)):
                return Windows(product, step, np.dtype(f"i{size}"), 0)
            if lies_within((low, high), (0, 255)):
                dtype, offset = (np.int8, 128) if step.input_bytes else (np.uint8, 0)
                return Windows(product, step, np.dtype(dtype), offset)
        return None

    @property
    def length(self) -> int:
        """The taps, and room to fill the last step, where the weights are 0."""
        taps = size_of(self.product.taps)
        return taps + -taps % self.step.depth

    @cached_property
    def bytes_read(self) -> Load | None:
        """The load that the input is, if it has bytes. They may be unsigned."""
        x = self.product.input
        node = x.operands[0] if is_cast(x) and x.dtype == np.uint8 else x
        is_plain = isinstance(node, Load) and all(isinstance(x, Literal) for x in node.operands[2:])
        return node if isinstance(node, Load) and is_plain and node.dtype == np.int8 else None

    @cached_property
    def pixel_stride(self) -> int | None:
        """From one window to the next, if the input has them as the step needs them."""
        product, node = self.product, self.bytes_read
        if node is None or node.condition or self.offset or self.dtype.itemsize > 1:
            return None
        if flat_stride(node.address, product.taps) != 1 or size_of(product.taps) < self.length:
            return None
        return flat_stride(node.address, product.pixels)

    def bytes_for(self, pixels: int) -> int:
        return 0 if self.pixel_stride is not None else pixels * self.length * self.dtype.itemsize

    def position(self, pixels: int, pixel: Expr, tap: Expr) -> Expr:
        depth = self.step.depth
        if self.step.load_two:
            parts = (
                (quotient(tap, depth), pixels * depth),
                (pixel, depth),
                (remainder(tap, depth), 1),
            )
            return linear(parts)
        stride = self.length if self.pixel_stride is None else self.pixel_stride
        return linear([(pixel, stride), (tap, 1)])

    @cached_property
    def _is_shuffled(self) -> bool:
        """Whether words are widened whole, which puts their even bytes before their odd ones."""
        has_words = self._run(self.product.guard)[1] % 4 == 0
        return self.dtype.itemsize > 1 and bool(self.step.moves) and has_words

    def in_order(self, weights: Array) -> Array:
        """Puts rows of weights in the order and at the length of a window."""
        if self._is_shuffled:
            return weights.reshape(-1, 2, 2).swapaxes(1, 2).reshape(weights.shape)
        spare = self.length - weights.shape[-1]
        return np.pad(weights, [(0, 0), (0, spare)]) if spare else weights

    def _run(self, guard: Expr | None) -> tuple[Sequence[Counter], int]:
        """The outer taps, and the number of bytes in a row that the others read."""
        taps, node = self.product.taps, self.bytes_read
        for count in range(len(taps) if node else 0):
            is_alike = guard is None or guard.free.isdisjoint(taps[count:])
            if node and is_alike and flat_stride(node.address, taps[count:]) == 1:
                return taps[:count], size_of(taps[count:])
        return taps, 1

    def gather(self, code: TileWriter, to: Memory, pixels: int, pixel: Expr, place: Place) -> None:
        """Writes one pixel's window."""
        guard, x = self.product.guard, self.product.input
        to = code.pointer(to, self.position(pixels, pixel, literal(0)), is_const=False)
        inside = None if guard is None else _everywhere(guard, self.product.taps)
        if guard is None or inside is None or (inside := placed(inside, place)).high == 0:
            return self._copy(code, to, pixels, place, x, guard)
        with code.block(f"if ({code.text(inside)})"):
            self._copy(code, to, pixels, place, assuming(x, guard, True), None)
        with code.block("else"):
            return self._copy(code, to, pixels, place, x, guard)

    def _copy(
        self, code: TileWriter, to: Memory, pixels: int, place: Place, x: Expr, guard: Expr | None
    ) -> None:
        outer, length = self._run(guard)
        widths = [*(self.step.moves if self.dtype.itemsize == 1 or self._is_shuffled else ()), 1]
        widest = max(width for width in widths if width <= length)
        unrolled = 1 if guard else _MAX_MOVES // -(-length // widest)
        first = dict.fromkeys(self.product.taps, literal(0))
        if guard is None and self.bytes_read and strides_of(self.bytes_read.address, outer):
            # Every tap is at a fixed distance from the first.
            start = placed(self.bytes_read.address, {**place, **first})
            source = code.pointer(self.bytes_read.memory, start), start
        else:
            source = None
        for tap in code.points(outer, unrolled):
            at = {**place, **first, **tap}
            number = linear([(flatten([tap[x] for x in outer], [x.extent for x in outer]), length)])
            run = _Run(self, code, to, pixels, number, length, widths)
            if self.bytes_read is None:
                run.put(literal(0), placed(x, at))
                continue
            address = placed(self.bytes_read.address, at)
            memory, start = source or (self.bytes_read.memory, literal(0))
            if guard is None:
                run.copy(memory, linear([(address, 1), (start, -1)]))
                continue
            with code.block(f"if ({code.text(placed(guard, at))})"):
                run.copy(memory, address)
            with code.block("else"):
                run.fill(cast(self.bytes_read.operands[2], x.dtype).low - self.offset)


@dataclass(frozen=True)
class _Run:
    """Taps that follow each other in the input."""

    windows: Windows
    code: TileWriter
    to: Memory
    pixels: int
    first: Expr
    length: int
    widths: Sequence[int]

    def _element(self, tap: Expr, further: int = 0) -> str:
        tap = linear([(self.first, 1), (tap, 1)], further)
        return self.code.element(self.to, self.windows.position(self.pixels, literal(0), tap))

    def _pieces(self) -> Iterator[tuple[Expr, int]]:
        most = self.widths[0] * _MAX_MOVES_IN_A_RUN
        spans = self.code.spans(self.length, most) if self.length > most else None
        for start, left in spans or [(literal(0), self.length)]:
            done = 0
            while done < left:
                width = next(width for width in self.widths if width <= left - done)
                yield linear([(start, 1)], done), width
                done += width

    def put(self, tap: Expr, value: Expr) -> None:
        value = integers.subtract(32, value, literal(self.windows.offset))
        text = self.code.text(cast(value, self.windows.dtype))
        self.code.line(f"{self._element(tap)} = {text};")

    def _move(self, template: str, tap: Expr, **operands: object) -> None:
        following = self._element(tap, self.windows.step.depth)
        self.code.line(template.format(to=self._element(tap), next=following, **operands))

    def copy(self, memory: Memory, address: Expr) -> None:
        dtype = self.windows.product.input.dtype
        for tap, width in self._pieces():
            at = linear([(address, 1), (tap, 1)])
            if width == 1:
                self.put(tap, cast(load(memory, at), dtype))
                continue
            move = self.windows.step.moves[width]
            is_converted = self.windows.offset or (
                self.windows.dtype.itemsize > 1 and dtype == np.uint8
            )
            template = move.copy_unsigned if is_converted else move.copy
            self._move(template, tap, source=self.code.element(memory, at))

    def fill(self, number: int) -> None:
        word = np.full(4, number, self.windows.dtype).view(np.int32)[0]
        for tap, width in self._pieces():
            if width == 1:
                self.code.line(f"{self._element(tap)} = {number};")
            else:
                template = self.windows.step.moves[width].fill
                self._move(template, tap, number=number, word=word)


def _everywhere(guard: Expr, taps: Sequence[Counter]) -> Expr | None:
    """Whether a guard holds at every tap, if the worst tap for each of its parts tells."""
    parts: list[Expr] = []
    for part in conjuncts(guard):
        if part.free.isdisjoint(taps):
            parts.append(part)
            continue
        sign = {"{0} >= {1}": -1, "{0} < {1}": 1}.get(part.template)
        strides = strides_of(part.operands[0], taps) if sign else None
        if sign is None or strides is None or not isinstance(part.operands[1], Literal):
            return None
        ends = zip(taps, strides, strict=True)
        parts.append(placed(part, {x: literal(x.high * (sign * by > 0)) for x, by in ends}))
    return reduce(integers.both, parts, TRUE)
