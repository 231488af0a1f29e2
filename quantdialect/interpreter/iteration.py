"""The iteration space of a `linalg` op, and its operands as views of that space."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import as_strided
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from quantdialect.builder.structured import linear_index, plain_loop
from quantdialect.support.arrays import Array
from quantdialect.support.elements import without_repeats

PIECE_ELEMENTS = 1 << 16
"""Small enough that a body's temporaries stay in the L2 cache."""

_BINARY = {
    AffineBinaryOpKind.Add: np.add,
    AffineBinaryOpKind.Mul: np.multiply,
    AffineBinaryOpKind.Mod: np.remainder,
    AffineBinaryOpKind.FloorDiv: np.floor_divide,
}


def loop_sizes(maps: Sequence[AffineMap], shapes: Sequence[Sequence[int]]) -> list[int]:
    sizes: dict[int, int] = {}
    for map, shape in zip(maps, shapes, strict=True):
        for index, size in zip(map.results, shape, strict=True):
            if (loop := plain_loop(index)) is not None and sizes.setdefault(loop, size) != size:
                raise ValueError(f"its operands have sizes {sizes[loop]} and {size} on one axis")
    ordered = [sizes[loop] for loop in range(maps[0].num_dims)]
    if 0 not in ordered:
        for map, shape in zip(maps, shapes, strict=True):
            for corner in ([0] * len(ordered), [size - 1 for size in ordered]):
                if not all(
                    0 <= i < size for i, size in zip(map.eval(corner, []), shape, strict=True)
                ):
                    raise ValueError(f"it reads outside an operand of shape {list(shape)}")
    return ordered


def loop_indices(sizes: Sequence[int], loop: int) -> Array:
    return np.arange(sizes[loop]).reshape([-1 if i == loop else 1 for i in range(len(sizes))])


def spread(values: Array, map: AffineMap, sizes: Sequence[int]) -> Array:
    """Views `values` with one axis for each loop, of size 1 where it does not vary."""
    indices = [linear for index in map.results if (linear := linear_index(index, len(sizes)))]
    if len(indices) < values.ndim:
        return values[tuple(_evaluate(index, sizes) for index in map.results)]
    axes = list(zip(indices, values.strides, strict=True))
    strides = [sum(index.steps[n] * stride for index, stride in axes) for n in range(len(sizes))]
    start = values[(*(slice(index.start, None) for index in indices), ...)]
    # as_strided cannot describe the dtypes of ml_dtypes, so it is given their bits.
    bits = as_strided(start.view(f"u{values.itemsize}"), sizes, strides)
    return without_repeats(bits.view(values.dtype))


def pieces(sizes: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Boxes of at most PIECE_ELEMENTS that cover the space, in row-major order."""
    room, steps = PIECE_ELEMENTS, [0] * len(sizes)
    for loop in reversed(range(len(sizes))):
        steps[loop] = max(min(sizes[loop], room), 1)
        room //= steps[loop]
    cuts = [
        [slice(start, start + step) for start in range(0, size, step)]
        for size, step in zip(sizes, steps, strict=True)
    ]
    return product(*cuts)


def piece_of(values: Array, piece: Sequence[slice]) -> Array:
    whole = slice(None)
    cuts = [whole if size == 1 else cut for size, cut in zip(values.shape, piece, strict=True)]
    return values[(*cuts, ...)]


def _evaluate(index: AffineExpr, sizes: Sequence[int]) -> Array:
    match index:
        case AffineDimExpr():
            return loop_indices(sizes, index.position)
        case AffineConstantExpr():
            return np.full([1] * len(sizes), index.value)
        case AffineBinaryOpExpr():
            lhs, rhs = _evaluate(index.lhs, sizes), _evaluate(index.rhs, sizes)
            return _BINARY[index.kind](lhs, rhs) if index.kind in _BINARY else -(-lhs // rhs)
        case _:
            raise ValueError("its indexing maps have symbols")
