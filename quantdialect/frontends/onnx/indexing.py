"""Ops that pick elements by their indices: slices, gathers, scatters, padding and triangles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, i32, i64
from xdsl.ir import SSAValue

from quantdialect.builder.axes import squeeze, unstack
from quantdialect.builder.emitter import Emitter, Indexed, Size, whole
from quantdialect.builder.movement import (
    DynamicSizeError,
    bounded_index,
    gather,
    gather_nd,
    lookup,
    pad_with_own,
    reshape,
    slice_of,
    sliced,
    static_size,
)
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import DYNAMIC, format_shape, merge_shapes, shape_of
from quantdialect.builder.size_arithmetic import SizeArithmetic
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.support.arrays import Array
from quantdialect.support.polynomials import Formula

_TO_THE_END = 2**31 - 1
"""Exporters write this, or more, for a slice that has no end."""


Span = tuple[Formula, Formula, int]
"""The first index, the number of indices, and a positive step."""


def cut(node: Node, spans: Mapping[int, Span], value: SSAValue | None = None) -> SSAValue:
    """Slices the first input, or else `value`, along some axes."""
    value = value or node.input(0)
    sizes = node.emit.sizes(value)
    starts, strides = list[Size]([0] * len(sizes)), [1] * len(sizes)
    for axis, (start, count, step) in spans.items():
        starts[axis], sizes[axis] = node.sizes.size(start), node.sizes.size(count)
        strides[axis] = step
    return slice_of(node.emit, value, starts, sizes, strides) if spans else value


def _slice(node: Node) -> SSAValue:
    starts, ends = node.lengths(1, "starts") or [], node.lengths(2, "ends") or []
    axes = node.axes(node.integers(3, "axes") or range(len(starts)))
    steps = node.integers(4, "steps") or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ValueError("its starts, ends, axes and steps differ in length, or a step is 0")
    ranges, spans = dict[int, range](), dict[int, Span]()
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = node.shape()[axis]
        if (start, step) == (0, 1) and isinstance(end, int) and end >= _TO_THE_END:
            continue
        if isinstance(start, int) and isinstance(end, int) and size != DYNAMIC:
            # Going backwards, ONNX moves a start before the first element onto it, and ONNX
            # Runtime takes the largest int32 and int64 for no end, as it does going forwards.
            stop = None if step < 0 and end in (_TO_THE_END, 2**63 - 1) else end
            ranges[axis] = range(size)[max(start, -size) : stop : step]
        else:
            spans[axis] = _span(node.sizes, node.length(axis), start, end, step)
    return cut(node, spans, sliced(node.emit, node.input(0), ranges))


def _span(sizes: SizeArithmetic, size: Formula, start: Formula, end: Formula, step: int) -> Span:
    if not 0 < step < _TO_THE_END:
        raise DynamicSizeError("it steps backwards, or too far, where a size is dynamic")
    if {start, end} & {1, -1}:
        # So the first element, or the last, has a static size of 1 and can be broadcast.
        sizes.require_at_most(1, size, "it cuts an element off an empty axis")

    def place(index: Formula) -> Formula:
        if isinstance(index, int) and abs(index) >= _TO_THE_END:
            return size if index > 0 else 0
        is_from_end = sizes.is_less(index, 0)
        from_start = sizes.minimum(index, size) if is_from_end != 1 else 0
        from_end = sizes.maximum(index + size, 0) if is_from_end != 0 else 0
        return from_start + is_from_end * (from_end - from_start)

    first = place(start)
    return first, sizes.quotient(sizes.maximum(place(end) - first, 0) + step - 1, step), step


def _check_indices(node: Node, number: int, size: Formula) -> None:
    complaint = f"an index is outside an axis of size {node.sizes.text(size)}"
    limit, indices = node.sizes.size(size), node.tensor(number)
    if not isinstance(limit, int) and (known := indices.array()) is not None:
        reach = max(int(known.max()) + 1, -int(known.min())) if known.size else 0
        node.sizes.require_at_most(reach, size, "an index is outside its axis")
        return

    def is_inside(emit: Emitter, index: SSAValue) -> SSAValue:
        if isinstance(limit, int):
            low, high = -limit, limit
        else:
            index = emit.convert(index, IndexType())
            low, high = node.sizes.size(-size), limit
        return emit.bit_and(emit.compare("sge", index, low), emit.compare("slt", index, high))

    node.require(number, is_inside, complaint)


def _gather(node: Node) -> SSAValue:
    axis = node.axis(node.attribute("axis", 0))
    _check_indices(node, 1, size := node.length(axis))
    if node.shape(1) or (index := node.constant(1)) is None:
        return gather(node.emit, node.input(0), node.input(1), axis)
    start = int(index) + size if index < 0 else int(index)
    row = node.input(0) if node.shape()[axis] == 1 else cut(node, {axis: (start, 1, 1)})
    return squeeze(node.emit, row, [axis])


def _misfit(node: Node) -> str:
    return f"indices of shape {format_shape(node.shape(1))} do not fit {format_shape(node.shape())}"


def _check_elements(node: Node, axis: int) -> None:
    """Checks that the indices of GatherElements or ScatterElements fit the data."""
    if len(node.shape(1)) != node.rank:
        raise ValueError(_misfit(node))
    for other in range(node.rank):
        if other != axis:
            node.sizes.require_at_most(node.length(other, 1), node.length(other), _misfit(node))
    _check_indices(node, 1, node.length(axis))


def _gather_elements(node: Node) -> SSAValue:
    axis, indices = node.axis(node.attribute("axis", 0)), node.input(1)
    _check_elements(node, axis)
    size = node.emit.size(node.input(0), axis)

    def place(emit: Emitter, index: SSAValue) -> list[SSAValue]:
        chosen = bounded_index(emit, index, size)
        return [chosen if loop == axis else emit.loop_index(loop) for loop in range(node.rank)]

    return lookup(node.emit, node.input(0), node.emit.sizes(indices), place, whole(indices))


def _coordinates(node: Node, batch_axes: int) -> Node:
    """A node with one input for each axis that the last axis of the indices addresses."""
    own = node.shape(1)
    count = static_size(own[-1]) if own else 0
    if not (0 <= batch_axes < len(own) and 0 < count <= node.rank - batch_axes):
        raise ValueError(_misfit(node))
    for axis in range(batch_axes):
        node.sizes.require_equal(node.length(axis, 1), node.length(axis), _misfit(node))

    def columns(node: Node) -> list[SSAValue]:
        return unstack(node.emit, node.input(0), node.rank - 1)

    coordinates = node.on(*node.on(node.tensor(1)).evaluate(columns))
    for number in range(count):
        _check_indices(coordinates, number, node.length(batch_axes + number))
    return coordinates


def _gather_nd(node: Node) -> SSAValue:
    batch_axes = node.attribute("batch_dims", 0)
    columns = _coordinates(node, batch_axes).all_inputs()
    return gather_nd(node.emit, node.input(0), columns, batch_axes)


def _scatter(node: Node, places: tuple[Array, ...]) -> SSAValue:
    """Emits a scatter to constant places along the leading axes, as a gather and a choice."""
    if node.attribute("reduction", "none") != "none":
        raise ValueError("a scatter with a reduction is not supported")
    emit, value, count = node.emit, node.input(0), places[0].size
    leading = [static_size(size) for size in node.shape()[: len(places)]]
    needed = (*places[0].shape, *node.shape()[len(places) :])
    if merge_shapes(needed, node.shape(2)) is None:
        shapes = format_shape(node.shape(2)), format_shape(needed)
        raise ValueError(f"its updates have the shape {shapes[0]}, but need {shapes[1]}")
    if not count:
        return value
    sources = np.full(leading, -1, np.int32)
    sources[places] = np.arange(count).reshape(places[0].shape)
    table = emit.tensor_constant(sources, i32)
    updates = reshape(emit, node.input(2), [count, *emit.sizes(value)[len(places) :]])

    def body(emit: Emitter, old: SSAValue, new: SSAValue, source: SSAValue) -> SSAValue:
        return emit.select(emit.compare("sge", source, 0), new, old)

    new = gather(emit, updates, table, 0)
    return emit.elementwise(value, node.element(), body, whole(new), whole(table))


def _scatter_nd(node: Node) -> SSAValue:
    coordinates = _coordinates(node, 0)
    count = len(coordinates.inputs)
    return _scatter(node, tuple(coordinates.known(n, "indices") for n in range(count)))


def _scatter_elements(node: Node) -> SSAValue:
    axis, indices = node.axis(node.attribute("axis", 0)), node.known(1, "indices")
    _check_elements(node, axis)
    places: list[Any] = list(np.indices(indices.shape))
    places[axis] = indices
    return _scatter(node, tuple(places))


def _pad(node: Node) -> SSAValue:
    emit, amounts = node.emit, node.lengths(1, "pads") or []
    listed = node.integers(3, "axes")
    axes = node.axes(range(node.rank) if listed is None else listed)
    if len(amounts) != 2 * len(axes):
        raise ValueError(f"it has {len(amounts)} pads for {len(axes)} axes")
    if len(pads := [amount for amount in amounts if isinstance(amount, int)]) < len(amounts):
        return _pad_by_sizes(node, axes, amounts)
    before, after, kept = [0] * node.rank, [0] * node.rank, dict[int, range]()
    for axis, low, high in zip(axes, pads, pads[len(axes) :], strict=False):
        before[axis], after[axis] = max(low, 0), max(high, 0)
        if min(low, high) < 0:
            size = static_size(node.shape()[axis])
            if (length := low + size + high) < 0:
                raise ValueError(f"pads of {low} and {high} remove more than an axis of {size}")
            kept[axis] = range(max(-low, 0), size + min(high, 0))
            before[axis] = min(before[axis], length)
            after[axis] = length - before[axis] - len(kept[axis])
    value = sliced(emit, node.input(0), kept)
    mode: Any = node.attribute("mode", "constant")
    if mode == "constant":
        filler = _filler(node)
        if 0 in shape_of(value.type):
            sizes = map(
                sum, zip(before, map(static_size, shape_of(value.type)), after, strict=True)
            )
            return emit.filled(list(sizes), filler, node.element())
        return emit.pad(value, before, after, filler)
    if mode not in ("edge", "reflect", "wrap"):
        raise ValueError(f"mode {mode!r} is not supported")
    return pad_with_own(emit, value, before, after, mode)


def _filler(node: Node) -> Operand:
    is_given = node.has(2) and 0 not in node.shape(2)
    return node.scalar(2) if is_given else node.attribute("value", 0.0)


def _pad_by_sizes(node: Node, axes: Sequence[int], amounts: Sequence[Formula]) -> SSAValue:
    node.choice("mode", "constant", ["constant"])
    for amount in amounts:
        node.sizes.require_at_most(0, amount, "it crops by a dynamic amount")
    before, after = (
        [
            node.sizes.size(half[axes.index(axis)]) if axis in axes else 0
            for axis in range(node.rank)
        ]
        for half in (amounts[: len(axes)], amounts[len(axes) :])
    )
    return node.emit.pad(node.input(0), before, after, _filler(node))


def _one_hot(node: Node) -> SSAValue:
    emit, depth = node.emit, int(node.known(1, "depth").item())
    axis = node.axis(node.attribute("axis", -1), node.rank + 1)
    if depth < 1:
        raise ValueError(f"its depth is {depth}")
    values = node.vector(2, 2)
    off, on = (emit.scalar(values, emit.index(number)) for number in range(2))

    def body(emit: Emitter, index: SSAValue) -> SSAValue:
        index = emit.convert(index, i64, node.is_signed)
        distance = emit.sub(emit.convert(emit.loop_index(axis), i64), index)
        is_on = emit.bit_or(emit.compare("eq", distance, 0), emit.compare("eq", distance, depth))
        return emit.select(is_on, on, off)

    sizes = emit.sizes(node.input(0))
    indices = Indexed(node.input(0), [loop for loop in range(node.rank + 1) if loop != axis])
    return emit.map([*sizes[:axis], depth, *sizes[axis:]], node.element(2), body, indices)


def _triangle(node: Node) -> SSAValue:
    if node.rank < 2:
        raise ValueError("its input must have at least two axes")
    offset = node.scalar(1) if node.has(1) else 0

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        row, column = (emit.convert(emit.loop_index(node.rank - n), i64) for n in (2, 1))
        relation = "sge" if node.attribute("upper", 1) else "sle"
        is_kept = emit.compare(relation, emit.sub(column, row), offset)
        return emit.select(is_kept, x, emit.constant(0, x.type))

    return node.emit.elementwise(node.input(0), node.element(), body)


CONVERTERS: dict[str, Converter] = {
    "Slice": _slice,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "ScatterND": _scatter_nd,
    "ScatterElements": _scatter_elements,
    "Pad": _pad,
    "OneHot": _one_hot,
    "Trilu": _triangle,
}
