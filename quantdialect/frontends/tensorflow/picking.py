"""TensorFlow's ops that pick elements: slices, splits, gathers and resizes."""

from typing import NamedTuple

import numpy as np
from xdsl.dialects import cf
from xdsl.dialects.builtin import f32, i64
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder.axes import axis_of, split, tile, unstack
from quantdialect.builder.emitter import Emitter, Size, Table, whole
from quantdialect.builder.movement import (
    DynamicSizeError,
    gather,
    regrouped,
    slice_of,
    sliced,
    static_size,
)
from quantdialect.builder.reductions import assert_of_all
from quantdialect.builder.resizing import resize_nearest
from quantdialect.builder.shapes import element_of, format_shape, merge_shapes, shape_of
from quantdialect.frontends.mlir.importers import Importers, attribute, ranked_operand
from quantdialect.frontends.tensorflow.sizes import (
    constant_axis,
    constant_integers,
    known_sizes,
    listed_sizes,
    vector,
)
from quantdialect.frontends.tensorflow.unsigned import is_signed
from quantdialect.params.functions import Coordinates, Resizing
from quantdialect.support.elements import is_integer

_MAX_RESIZED = 2**16


class _Cut(NamedTuple):
    """A slice of one axis, as in Python."""

    start: Size | None = None
    stop: Size | None = None
    step: int = 1


def _require(emit: Emitter, relation: str, a: Size, b: Size, complaint: str) -> None:
    """Refuses sizes unless `a` is `lt` or `le` `b`: now if both are static, or at run time."""
    if not isinstance(a, int) or not isinstance(b, int):
        emit.insert(cf.AssertOp(emit.compare(f"s{relation}", emit.index(a), b), complaint))
    elif a > b or (a == b and relation == "lt"):
        raise ValueError(complaint)


def _from_front(emit: Emitter, index: Size, size: Size) -> Size:
    if not isinstance(index, int):
        return emit.select(emit.compare("slt", index, 0), emit.add(index, size), index)
    if index >= 0:
        return index
    return index + size if isinstance(size, int) else emit.add(size, index)


def _plus(emit: Emitter, a: Size, b: Size) -> Size:
    return a + b if isinstance(a, int) and isinstance(b, int) else emit.add(emit.index(a), b)


def _dynamic_part(emit: Emitter, cut: _Cut, size: Size) -> tuple[Size, Size]:
    """The start and the length of a cut that is not known before the model runs."""
    if cut.step < 0:
        raise DynamicSizeError("it slices backwards by a dynamic size")

    def within(index: Size) -> SSAValue:
        return emit.clamp(emit.index(_from_front(emit, index, size)), 0, size)

    start = 0 if cut.start in (None, 0) else within(cut.start)
    stop = emit.index(size) if cut.stop is None else within(cut.stop)
    length = stop if start == 0 else emit.max(emit.sub(stop, start), 0)
    return start, length if cut.step == 1 else emit.div(emit.add(length, cut.step - 1), cut.step)


def _cuts(emit: Emitter, op: Operation, rank: int) -> list[_Cut | Size | None]:
    """Reads NumPy's subscripts: a cut or an index for each axis, and None for a new one."""
    begins, ends = known_sizes(emit, op, 1, "begin"), known_sizes(emit, op, 2, "end")
    steps: list[int] = constant_integers(op, 3, "strides").ravel().tolist()

    def masked(name: str) -> set[int]:
        return {n for n in range(len(steps)) if attribute(op, f"{name}_mask", 0) >> n & 1}

    ellipses = masked("ellipsis")
    new_axes, indices = masked("new_axis") - ellipses, masked("shrink_axis")
    unnamed = rank - (len(steps) - len(ellipses) - len(new_axes))
    if unnamed < 0 or len(ellipses) > 1 or 0 in steps or not len(begins) == len(ends) == len(steps):
        raise ValueError(f"its begin, end, strides and masks do not fit {rank} axes")
    cuts: list[_Cut | Size | None] = []
    for entry, (begin, end, step) in enumerate(zip(begins, ends, steps, strict=True)):
        if entry in ellipses:
            cuts += [_Cut()] * unnamed
        elif entry in new_axes:
            cuts.append(None)
        elif entry in indices:
            cuts.append(begin)
        else:
            start = None if entry in masked("begin") else begin
            cuts.append(_Cut(start, None if entry in masked("end") else end, step))
    return cuts if ellipses else [*cuts, *[_Cut()] * unnamed]


def _static_range(cut: _Cut, size: Size) -> range | None:
    start, stop, step = cut
    if isinstance(size, int) and isinstance(start, int | None) and isinstance(stop, int | None):
        return range(size)[start:stop:step]
    return None


def _strided_slice(emit: Emitter, op: Operation) -> SSAValue:
    value = ranked_operand(emit, op, 0)
    sizes = emit.sizes(value)
    cuts, listed = _cuts(emit, op, len(sizes)), listed_sizes(emit, op, 0)
    match cuts:
        case [int(index)] if listed is not None:
            return vector(emit, op, [listed[axis_of(index, len(listed))]], is_scalar=True)
        case [_Cut() as cut] if listed and (kept := _static_range(cut, len(listed))) is not None:
            return vector(emit, op, [listed[index] for index in kept])
        case _:
            pass
    starts: list[Size] = [0] * len(sizes)
    lengths, steps, shape = list(sizes), [1] * len(sizes), list[Size]()
    ranges: dict[int, range] = {}
    axes = iter(range(len(sizes)))
    for cut in cuts:
        if cut is None:
            shape.append(1)
            continue
        size = sizes[axis := next(axes)]
        if not isinstance(cut, _Cut):
            starts[axis], lengths[axis] = _from_front(emit, cut, size), 1
            _require(emit, "le", 0, starts[axis], complaint := "an index is outside its axis")
            _require(emit, "lt", starts[axis], size, complaint)
        elif (indices := _static_range(cut, size)) is not None:
            ranges[axis] = indices
            shape.append(len(indices))
        else:
            if cut not in (_Cut(), _Cut(0)):
                (starts[axis], lengths[axis]), steps[axis] = (
                    _dynamic_part(emit, cut, size),
                    cut.step,
                )
            shape.append(lengths[axis])
    if lengths != sizes:
        value = slice_of(emit, value, starts, lengths, steps)
    value = sliced(emit, value, ranges)
    before = [len(ranges[axis]) if axis in ranges else n for axis, n in enumerate(lengths)]
    return value if before == shape else regrouped(emit, value, before, shape)


def _slice(emit: Emitter, op: Operation) -> SSAValue:
    value = ranked_operand(emit, op, 0)
    sizes = emit.sizes(value)
    starts, lengths = known_sizes(emit, op, 1, "begin"), known_sizes(emit, op, 2, "size")
    if not len(starts) == len(lengths) == len(sizes):
        raise ValueError(f"it needs a begin and a size for each of {len(sizes)} axes")
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        if (start, lengths[axis]) == (0, -1):
            lengths[axis] = size
            continue
        if lengths[axis] == -1:
            lengths[axis] = _plus(
                emit, size, -start if isinstance(start, int) else emit.mul(start, -1)
            )
        for low, high in (0, start), (0, lengths[axis]), (_plus(emit, start, lengths[axis]), size):
            _require(emit, "le", low, high, f"a slice leaves axis {axis}")
    if (listed := listed_sizes(emit, op, 0)) and [*map(type, (*starts, *lengths))] == [int, int]:
        return vector(emit, op, listed[static_size(starts[0]) :][: static_size(lengths[0])])
    return slice_of(emit, value, starts, lengths)


def _split(emit: Emitter, op: Operation) -> list[SSAValue]:
    value, count = ranked_operand(emit, op, 1), len(op.results)
    axis = constant_axis(op, 0, value)
    return split(emit, value, axis, [static_size(shape_of(value.type)[axis]) // count] * count)


def _split_by_lengths(emit: Emitter, op: Operation) -> list[SSAValue]:
    value, lengths = ranked_operand(emit, op, 0), constant_integers(op, 1, "sizes").ravel()
    axis = constant_axis(op, 2, value)
    rest = static_size(shape_of(value.type)[axis]) - lengths.sum() - 1
    return split(emit, value, axis, np.where(lengths == -1, rest, lengths).tolist())


def _unpack(emit: Emitter, op: Operation) -> list[SSAValue]:
    if listed := listed_sizes(emit, op, 0):
        return [vector(emit, op, [size], is_scalar=True) for size in listed]
    value = ranked_operand(emit, op, 0)
    return unstack(emit, value, axis_of(attribute(op, "axis", 0), len(shape_of(value.type))))


def _tile(emit: Emitter, op: Operation) -> SSAValue:
    repeats = known_sizes(emit, op, 1, "number of repeats")
    if any(isinstance(count, int) and count < 0 for count in repeats):
        raise ValueError("its numbers of repeats must not be negative")
    return tile(emit, ranked_operand(emit, op, 0), repeats)


def _gather(emit: Emitter, op: Operation) -> SSAValue:
    """An index outside its axis stops the call, as it does on TensorFlow's CPU."""
    value, indices = ranked_operand(emit, op, 0), ranked_operand(emit, op, 1)
    shape, own = shape_of(value.type), shape_of(indices.type)
    axis, batch_axes = constant_axis(op, 2, value), attribute(op, "batch_dims", 0)
    batch_axes += len(own) * (batch_axes < 0)
    if not is_integer(element_of(indices.type)):
        raise ValueError(f"its indices must be integers, not {indices.type}")
    is_shared = merge_shapes(shape[:batch_axes], own[:batch_axes]) is not None
    if not 0 <= batch_axes <= min(axis, len(own)) or not is_shared:
        shapes = f"{format_shape(shape)} and {format_shape(own)}"
        raise ValueError(f"shapes {shapes} do not share {batch_axes} axes before axis {axis}")
    size, known = emit.size(value, axis), computed_constant(indices)
    complaint = "an index of a GatherV2 is outside its axis"
    if known is None:
        # Read as unsigned, a negative index is too large.
        limit = emit.convert(emit.operand(size, i64), i64)
        assert_of_all(
            emit, indices, lambda e, i: e.compare("ult", e.convert(i, i64), limit), complaint
        )
    elif known.size:
        _require(emit, "le", 0, int(known.min()), complaint)
        _require(emit, "lt", int(known.max()), size, complaint)
    if known is not None and known.ndim < 2 and (listed := listed_sizes(emit, op, 0)):
        return vector(emit, op, [listed[index] for index in known.flat], known.ndim == 0)
    return gather(emit, value, indices, axis, batch_axes)


def _resizings(emit: Emitter, op: Operation, image: SSAValue) -> dict[int, Resizing]:
    shape, sizes = shape_of(image.type), known_sizes(emit, op, 1, "size")
    if (len(shape), len(sizes)) != (4, 2):
        raise ValueError(
            f"it needs an image of 4 axes and 2 sizes, not {image.type} and {len(sizes)}"
        )
    lengths = [static_size(size) for size in (*shape[1:3], *sizes)]
    if not all(0 < length <= _MAX_RESIZED for length in lengths):
        raise ValueError(
            f"it cannot resize {lengths[:2]} to {lengths[2:]}: sizes go from 1 to 2^16"
        )
    match attribute(op, "align_corners", False), attribute(op, "half_pixel_centers", False):
        case True, True:
            raise ValueError("it cannot have both align_corners and half_pixel_centers")
        case True, _:
            coordinates = Coordinates.ALIGN_CORNERS
        case _, is_centered:
            coordinates = Coordinates.HALF_PIXEL if is_centered else Coordinates.ASYMMETRIC
    return {axis: Resizing(lengths[axis - 1], lengths[axis + 1], coordinates) for axis in (1, 2)}


def _resize_nearest(emit: Emitter, op: Operation) -> SSAValue:
    image, is_centered = ranked_operand(emit, op, 0), attribute(op, "half_pixel_centers", False)
    resizings = _resizings(emit, op, image).items()
    return resize_nearest(
        emit, image, {axis: each.nearest(is_centered) for axis, each in resizings}
    )


def _resize_bilinear(emit: Emitter, op: Operation) -> SSAValue:
    """Takes TensorFlow's steps, since a fake-quant behind it meets many ties."""
    image = ranked_operand(emit, op, 0)
    rows, columns = (each.places(np.float32) for each in _resizings(emit, op, image).values())
    first, *others = (
        resize_nearest(emit, image, {1: row(rows), 2: column(columns)})
        for row in (np.floor, np.ceil)
        for column in (np.floor, np.ceil)
    )

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        a, b, c, d, down, across = (emit.convert(x, f32, is_signed(op, "input")) for x in scalars)

        def between(start: SSAValue, end: SSAValue, share: SSAValue) -> SSAValue:
            return emit.add(start, emit.mul(emit.sub(end, start), share))

        return between(between(a, b, across), between(c, d, across), down)

    shares = (rows % 1).reshape(1, -1, 1, 1), (columns % 1).reshape(1, 1, -1, 1)
    return emit.elementwise(first, f32, body, *map(whole, others), *(Table(s, f32) for s in shares))


IMPORTERS: Importers = {
    "tf.StridedSlice": (4, _strided_slice),
    "tf.Slice": (3, _slice),
    "tf.Split": (2, _split),
    "tf.SplitV": (3, _split_by_lengths),
    "tf.Unpack": (1, _unpack),
    "tf.Tile": (2, _tile),
    "tf.GatherV2": (3, _gather),
    "tf.ResizeNearestNeighbor": (2, _resize_nearest),
    "tf.ResizeBilinear": (2, _resize_bilinear),
}
