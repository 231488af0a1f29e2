"""Tensors as flat memory, and the strides through which loops see them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
from xdsl.ir import SSAValue

from quantdialect.backends.iree.kernels.extents import (
    Count,
    Derived,
    Extent,
    are_fixed,
    divided,
    fixed,
    known_factor,
    typical,
)
from quantdialect.support.arrays import Array
from quantdialect.support.polynomials import product

DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f32": np.float32,
    "f64": np.float64,
}
"""The element types that kernels read and write. An `i1` takes a byte."""

CACHE_LINE_BYTES = 64

Loops = tuple[int, ...]
"""Several loops that count as one, the outermost first."""


def bits_of(element: str) -> int:
    return int(element[1:])


@dataclass(eq=False)
class KernelBuffer:
    element: str
    size: Extent
    value: SSAValue | None = None
    """The tensor in the function. What a kernel writes, or we pack, has none until dispatched."""
    constant: Array | None = None
    slack: int = 0
    """Elements after the end that may be read, and are then multiplied by zero."""
    nonzero: "View | None" = None
    """If it has fixed sizes and is padded with zeros, the rest."""


@dataclass(frozen=True)
class View:
    """Has an axis for each axis of a tensor, or for each loop of a kernel."""

    buffer: KernelBuffer
    shape: tuple[Extent, ...]
    strides: tuple[Extent, ...]
    offset: Extent = 0

    @staticmethod
    def whole(
        buffer: KernelBuffer, shape: Sequence[Extent], order: Sequence[int] | None = None
    ) -> "View":
        return View(buffer, tuple(shape), strides_of(shape, order))

    @staticmethod
    def of_array(values: Array, element: str) -> "View":
        flat = np.ascontiguousarray(values, DTYPES[element]).reshape(-1)
        return View.whole(KernelBuffer(element, flat.size, constant=flat), values.shape)

    def array(self) -> Array | None:
        """A constant's elements, with size 1 along the axes that do not move."""
        axes = zip(self.shape, self.strides, strict=True)
        shape, flat = [size if stride else 1 for size, stride in axes], self.buffer.constant
        if flat is None or not are_fixed(self.offset, *shape, *self.strides):
            return None
        strides = [fixed(stride) * flat.strides[0] for stride in self.strides]
        start = flat[fixed(self.offset) :]
        return np.lib.stride_tricks.as_strided(start, [*map(fixed, shape)], strides)

    @property
    def order(self) -> list[int]:
        """The axes as they lie in memory, the outermost first."""
        axes = range(len(self.shape))
        return sorted(axes, key=lambda axis: (self.shape[axis] != 1, -typical(self.strides[axis])))

    @property
    def is_plain(self) -> bool:
        """Whether it is all of its buffer, in the order that a tensor has."""
        expected = zip(self.shape, self.strides, strides_of(self.shape), strict=True)
        is_in_order = all(size == 1 or a == b for size, a, b in expected)
        return is_in_order and self.offset == 0 and product(self.shape) == self.buffer.size

    def indexed(self, indices: Array, sizes: Sequence[Extent]) -> "View":
        """The view from loops of these `sizes`. Axis `a` is at `sum(indices[a, l] * loop l)`."""
        strides: list[Extent] = (np.array(self.strides, object) @ indices).tolist()
        moving = (stride if size != 1 else 0 for stride, size in zip(strides, sizes, strict=True))
        return replace(self, shape=tuple(sizes), strides=tuple(moving))

    def transposed(self, order: Sequence[int]) -> "View":
        return self.indexed(
            np.eye(len(order), dtype=np.int64)[:, order], [self.shape[a] for a in order]
        )

    def sliced(
        self, starts: Sequence[Extent], sizes: Sequence[Extent], steps: Sequence[Extent]
    ) -> "View":
        skipped = sum(start * stride for start, stride in zip(starts, self.strides, strict=True))
        view = self.indexed(np.diag(np.array(steps, object)), sizes)
        return replace(view, offset=self.offset + skipped)

    def reshaped(self, shape: Sequence[Extent]) -> "View | None":
        """Views the same memory in another shape, or gives None if elements would have to move."""
        runs = self.runs(tuple(range(len(self.shape))))
        strides: list[Extent] = []
        left, stride = 1, 0
        for size in reversed(shape):
            if left == 1 and runs:
                left, stride = runs.pop()
            if (rest := divided(left, size)) is None:
                return None
            strides.insert(0, stride)
            left, stride = rest, stride * size
        is_used_up = left == 1 and not runs
        return replace(self, shape=tuple(shape), strides=tuple(strides)) if is_used_up else None

    def runs(self, axes: Loops) -> list[tuple[Extent, Extent]]:
        """The size and stride of each stretch of `axes` that is evenly spaced."""
        runs: list[tuple[Extent, Extent]] = []
        for axis in axes:
            size, stride = self.shape[axis], self.strides[axis]
            if runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size != 1:
                runs.append((size, stride))
        return runs


def strides_of(shape: Sequence[Extent], order: Sequence[int] | None = None) -> tuple[Extent, ...]:
    """Computes the strides of a tensor without gaps, whose axes lie in `order`."""
    strides: list[Extent] = [0] * len(shape)
    stride: Extent = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def power_of_two_in(size: int) -> int:
    """LLVM takes vectors of other lengths apart, lane by lane."""
    return 1 << size.bit_length() - 1


def lanes_for(length: Extent, most: int) -> int:
    """Lanes for a run. If it is dynamic, half as many are better than a tail."""
    if isinstance(length, int):
        return min(power_of_two_in(length), most)
    return most // 2 if math.gcd(known_factor(length), most) == most // 2 > 1 else most


@overload
def parts_of(size: int, most: int) -> int: ...
@overload
def parts_of(size: Count, most: Count) -> Count: ...
def parts_of(size: Count, most: Count) -> Count:
    """How many parts of at most `most` make up `size`."""
    if isinstance(size, int) and isinstance(most, int):
        return -(-size // most)
    if isinstance(size, Derived) or not isinstance(most, int):
        return Derived("arith.ceildivui", (size, most))
    return divided(size, most) or Derived("arith.divui", (size + (most - 1), most))


def even_part(size: Extent, most: int) -> int:
    """The smallest part that needs no more of them than parts of `most` do."""
    return parts_of(size, parts_of(size, most)) if isinstance(size, int) else most
