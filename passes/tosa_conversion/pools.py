"""Pools: TOSA's own where they are exact, and otherwise their parts."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.dialects.builtin import i8, i32
from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.rearrangements import Gather
from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.windows import spatial_axes
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn import AveragePoolOp, MaxPoolOp
from quantdialect.dialect.qnn.base import PoolOp, integer_array
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.passes.tosa_conversion.bounds import Bounds
from quantdialect.passes.tosa_conversion.layers import LayerReader
from quantdialect.passes.tosa_conversion.products import Bytes, bytes_of, convolve
from quantdialect.passes.tosa_conversion.tensors import sizes_of
from quantdialect.passes.tosa_conversion.terms import (
    Term,
    TermKind,
    apply,
    evaluate,
    parts_of,
    total,
)
from quantdialect.passes.tosa_conversion.windows import (
    as_planes,
    fitted,
    from_planes,
    image_order,
    is_within_level,
    planar,
    positions_of,
)
from quantdialect.support.arrays import Array

_MOST_CHECKED_SUMS = 2**22


def convert_max_pool(reader: LayerReader, op: MaxPoolOp) -> Term:
    storage = grids_of(op.input.type).storage
    offset = 0 if storage.is_signed else 1 << (storage.bits - 1)
    codes, lowest = reader.codes(op.input) - offset, storage.full_range[0] - offset
    if storage.bits > 8 or not _is_native(op):
        return _over_taps(reader, op, codes, lowest, partial(apply, TermKind.MAX)) + offset
    image = reader.select.whole(codes, shape_of(op.input.type), i8)
    pooled = _pool(reader, op, "max_pool2d", image, lowest, _pads_itself(op))
    return reader.select.term(pooled, Bounds.of(lowest, codes.high)) + offset


def convert_average_pool(reader: LayerReader, op: AveragePoolOp) -> Term:
    ops, result = reader.draft(op)
    shape, zero_point = shape_of(op.input.type), grids_of(op.input.type).zero_point
    codes = reader.codes(op.input)
    parts = bytes_of(reader, codes, zero_point, shape)
    size = math.prod(axis.size for axis in op.window)
    steps = codes - zero_point
    sums = _window_sums(reader, op, parts, steps).within(
        min(steps.low, 0) * size, max(steps.high, 0) * size
    )
    # The lowering adds up the codes as they are, unless their type does not hold the zero point.
    lowest, highest = grids_of(op.input.type).storage.full_range
    added = zero_point.item() * size if lowest <= zero_point.item() <= highest else 0
    summing = [each for each in ops if (loop := Structured.of(each)) and loop.reductions]
    mean = reader.read_draft(ops, result, {each.results[0]: sums + added for each in summing})
    if len(parts) == 1 and sums.tensor is not None and _is_native(op):
        return _as_average_pool(reader, op, parts[0], sums.tensor, mean) or mean
    return mean


def _window_sums(reader: LayerReader, op: PoolOp, parts: list[Bytes], steps: Term) -> Term:
    """Emits the sums of `steps`, which `parts` make up, by a convolution with ones."""
    emit, order, window = reader.emit, image_order(op.layout), planar(op.window)
    if len(window) > 2:
        return _over_taps(reader, op, steps, 0, Term.__add__)
    taps, channels = [axis.size for axis in window], shape_of(op.input.type)[order[-1]]
    ones = Bytes(emit.constant(np.broadcast_to(1, (channels, *taps, 1)), i8), 0, 0, 1)

    def sums(x: Bytes) -> Term:
        image = x._replace(codes=as_planes(emit, x.codes, order))
        tensor = from_planes(emit, convolve(emit, image, ones, np.array(0), window), order)
        reach = x.largest * math.prod(taps)
        if reach >= 2**31:
            raise Unwritable("its sums could overflow TOSA's 32 bits")
        return reader.select.term(tensor, Bounds.of(-reach, reach)) << x.shift

    return total([*map(sums, parts)])


def _as_average_pool(
    reader: LayerReader, op: AveragePoolOp, x: Bytes, sums: SSAValue, mean: Term
) -> Term | None:
    """
    Emits `tosa.avg_pool2d` if, with some zero points and a clamp, it gives what the formula `mean`
    does for every sum that a window can have.
    """
    storage, scale, zero_point = grids_of(op.result.type)
    pads_itself, offset = not is_set(op.counts_padding), 0 if storage.is_signed else 128
    is_uniform = scale.size == zero_point.size == 1 and storage.bits == 8
    is_of_sums = all(each.tensor in (None, sums) for each in parts_of(mean))
    is_quick = 256 * np.unique(op.counts).sum() <= _MOST_CHECKED_SUMS
    if not (is_uniform and is_of_sums and is_quick) or (pads_itself and not _pads_itself(op)):
        return None
    wanted = _every_mean(op, (mean - offset).wrapped(8), x.zero_point)
    low, high = int(min(map(np.min, wanted.values()))), int(max(map(np.max, wanted.values())))

    def is_exact(inner: int, outer: int) -> bool:
        for count, codes in wanted.items():
            means = _tosa_mean(_every_sum(count) - inner * count, count)
            if (np.clip(means + outer, low, high) != codes).any():
                return False
        return -128 <= outer < 128

    # TFLite averages the codes as they are, and so breaks ties as with zero points of 0.
    for zero_points in ((0, 0), (x.zero_point, zero_point.item() - offset)):
        if is_exact(*zero_points):
            operands = [reader.emit.number(each, x.codes) for each in zero_points]
            image = x.codes, x.zero_point, pads_itself
            pooled = _pool(reader, op, "avg_pool2d", *image, *operands, acc_type=i32)
            return reader.select.term(pooled, Bounds.of(-128, 127)).clamp(low, high) + offset
    return None


def _every_sum(count: int) -> Array:
    return np.arange(-128 * count, 127 * count + 1)


def _every_mean(op: AveragePoolOp, mean: Term, zero_point: int) -> dict[int, Array]:
    """Computes `mean`, a term of the centered sums, for `_every_sum` of each count of codes."""
    shape = shape_of(op.result.type)
    counts, places = np.unique(np.broadcast_to(op.counts, shape), return_index=True)

    def given(count: int, place: int, term: Term) -> Array:
        if term.constant is None:
            return _every_sum(count) - zero_point * count
        return np.asarray(np.broadcast_to(term.constant, shape).flat[place])

    pairs = zip(counts.tolist(), places.tolist(), strict=True)
    return {count: evaluate(mean, partial(given, count, place)) for count, place in pairs}


def _tosa_mean(totals: Array, count: int) -> Array:
    """Divides as the specification's `reciprocal_scale` and `apply_scale_32` do."""
    bits = (count - 1).bit_length()
    return (totals * ((((1 << 30) + 1) << bits) // count) + (1 << (29 + bits))) >> (30 + bits)


def _is_native(op: PoolOp) -> bool:
    is_dense = all(axis.dilation == 1 for axis in op.window)
    return len(op.window) <= 2 and is_dense and is_within_level(op.window)


def _pads_itself(op: PoolOp) -> bool:
    """TOSA's pools take no padding that is as long as the window."""
    return all(max(axis.before, axis.after) < axis.size for axis in op.window)


def _pool(
    reader: LayerReader,
    op: PoolOp,
    name: str,
    x: SSAValue,
    filler: int,
    pads_itself: bool,
    *operands: SSAValue,
    **properties: Attribute,
) -> SSAValue:
    emit, order, window = reader.emit, image_order(op.layout), planar(op.window)
    batch, *_, channels = sizes_of(x := as_planes(emit, x, order))
    shape = [batch, *positions_of(x, window), channels]
    x, placement = fitted(emit, x, window, filler, pads_itself)
    kernel = integer_array(axis.size for axis in window)
    pooled = emit.op(name, [x, *operands], shape, i8, kernel=kernel, **placement, **properties)
    return from_planes(emit, pooled, order)


def _over_taps(
    reader: LayerReader, op: PoolOp, x: Term, filler: int, combine: Callable[[Term, Term], Term]
) -> Term:
    """Combines a strided slice for each tap of the window, along one axis after the other."""
    shape = shape_of(op.input.type)
    for axis, moves in zip(spatial_axes(op.layout), op.window, strict=True):
        unit, count = np.arange(len(shape)) == axis, moves.positions(shape[axis])
        before, after = ((unit * amount).tolist() for amount in (moves.before, moves.after))
        x = reader.padded(x, shape, before, after, filler)
        padded = tuple(np.add(shape, unit * (moves.before + moves.after)).tolist())
        starts = np.arange(count) * moves.stride
        taps = [Gather(axis, starts + tap * moves.dilation) for tap in range(moves.size)]
        x = reduce(combine, [reader.rearranged(x, padded, [tap]) for tap in taps])
        shape = (*shape[:axis], count, *shape[axis + 1 :])
    return x
