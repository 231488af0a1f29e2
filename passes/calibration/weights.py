"""The grids and codes of constant weights."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import AnyFloat

from quantdialect.dialect import UniformQuantizedSubChannelType
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.params import Storage
from quantdialect.params.floats import F32, limits, round_to
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of

_SMALLEST_BLOCK = 8
_STRETCHES = {4: np.linspace(0.7, 1.03, 12), 8: np.linspace(0.96, 1.04, 9), 16: np.ones(1)}
"""The ranges that are tried, as multiples of that from the least weight to the greatest."""
_WEIGHTS_AT_ONCE = 1 << 16
"""So that the search's temporaries stay in the cache."""


class Weights(NamedTuple):
    type: UniformType
    codes: Array
    restored: Array


def per_channel(
    values: Array, bits: int, expressed: AnyFloat, axis: int | None, smallest_scales: Array
) -> Weights:
    """Quantizes symmetrically, as kernels need, with a scale for each index of `axis`, if any."""
    full = Storage.signed(bits)
    storage = full.narrowed(-full.max, full.max)
    rows = values.reshape(1, -1) if axis is None else np.moveaxis(values, axis, 0)
    shape, rows = rows.shape, rows.reshape(len(rows), -1)
    reach = np.abs(rows).max(axis=1, keepdims=True)
    grids = _search(rows, -reach, reach, storage, expressed, smallest_scales.reshape(-1, 1))
    type = uniform_type(storage, expressed, grids.scales.ravel(), 0, axis)

    def in_place(part: Array) -> Array:
        return np.moveaxis(part.reshape(shape), 0, axis or 0).reshape(values.shape)

    codes = grids.codes(rows)
    return Weights(type, in_place(codes), in_place(grids.restored(codes)))


def block_length(length: int, wanted: int) -> int | None:
    """The longest block that divides an axis, if that is long enough to be worth a scale."""
    longest = max(size for size in range(1, min(wanted, length) + 1) if length % size == 0)
    return longest if longest >= min(wanted, _SMALLEST_BLOCK) else None


def in_blocks(values: Array, bits: int, expressed: AnyFloat, axis: int, length: int) -> Weights:
    """Quantizes with a scale and a zero point for each `length` weights along `axis`."""
    storage, moved = Storage.signed(bits), np.moveaxis(values, axis, -1)
    rows = moved.reshape(-1, length)
    lows, highs = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    grids = _search(rows, lows, highs, storage, expressed, np.zeros(1))

    def in_place(part: Array) -> Array:
        return np.moveaxis(part.reshape(*moved.shape[:-1], -1), -1, axis)

    blocks = {other: 1 for other, size in enumerate(values.shape) if size > 1} | {axis: length}
    parameters = in_place(grids.scales), in_place(grids.zero_points).astype(np.int64)
    type = UniformQuantizedSubChannelType(storage, expressed, *parameters, sorted(blocks.items()))
    codes = grids.codes(rows)
    return Weights(type, in_place(codes), in_place(grids.restored(codes)))


class _Grids(NamedTuple):
    """A scale and a zero point for each row of a matrix."""

    storage: Storage
    scales: Array
    zero_points: Array

    def codes(self, rows: Array) -> Array:
        codes = np.rint(rows / self.scales) + self.zero_points
        return np.clip(codes, self.storage.min, self.storage.max, out=codes)

    def restored(self, codes: Array) -> Array:
        return (codes - self.zero_points) * self.scales


def _search(
    rows: Array, lows: Array, highs: Array, storage: Storage, expressed: AnyFloat, floor: Array
) -> _Grids:
    """Finds each row's grid with the least squared error."""
    dtype = dtype_of(expressed)
    steps = (highs - lows) / (storage.max - storage.min)
    # Any scale holds a row of zeros, and a small one leaves its bias precise.
    steps = np.where(steps > 0, steps, (steps.max() or 1) / 256)
    floor = np.maximum(floor, max(limits(dtype).smallest, limits(F32).smallest_normal))
    floor = np.broadcast_to(floor, steps.shape)
    middle = (storage.min + storage.max) / 2

    def stretched(stretch: Array | float, part: slice) -> _Grids:
        scales = round_to(np.maximum(steps[part] * stretch, floor[part]), dtype).astype(rows.dtype)
        zero_points = np.rint(middle - (lows[part] + highs[part]) / 2 / scales)
        return _Grids(storage, scales, np.clip(zero_points, storage.min, storage.max))

    def errors(grids: _Grids, part: slice) -> Array:
        differences = (grids.restored(grids.codes(rows[part])) - rows[part]) / steps[part]
        return np.einsum("ij,ij->i", differences, differences)

    stretches, count = _STRETCHES[storage.bits], max(_WEIGHTS_AT_ONCE // rows.shape[1], 1)
    best = [
        np.argmin([errors(stretched(stretch, part), part) for stretch in stretches], axis=0)
        for part in (slice(start, start + count) for start in range(0, len(rows), count))
    ]
    return stretched(stretches[np.concatenate(best), None], slice(None))
