"""Checking the axes that an op names, and dropping, cutting or repeating along them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcast_to
from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.movement import reshape, sliced, static_size
from quantdialect.builder.shapes import DYNAMIC, format_shape, shape_of


def axis_of(axis: int, rank: int) -> int:
    """Counts an axis from the front, and refuses one that a tensor of this rank lacks."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> list[int]:
    return [axis_of(int(axis), rank) for axis in axes]


def permute(emit: Emitter, value: SSAValue, order: Sequence[int]) -> SSAValue:
    """Transposes by an order from a model, and refuses one that does not name each axis once."""
    if sorted(order) != list(range(rank := len(shape_of(value.type)))):
        raise ValueError(f"{list(order)} is not an order of {rank} axes")
    return emit.transpose(value, order)


def squeeze(emit: Emitter, value: SSAValue, axes: Iterable[int]) -> SSAValue:
    """Drops the given axes of size 1, or all such axes if none is given."""
    shape = shape_of(value.type)
    dropped = sorted({*axes_of(axes, len(shape))})
    dropped = dropped or [axis for axis, size in enumerate(shape) if static_size(size) == 1]
    if any(shape[axis] not in (1, DYNAMIC) for axis in dropped):
        raise ValueError(f"axes {dropped} of shape {format_shape(shape)} do not have size 1")
    value = emit.as_shape(value, [1 if a in dropped else size for a, size in enumerate(shape)])
    kept = [size for axis, size in enumerate(emit.sizes(value)) if axis not in dropped]
    return reshape(emit, value, kept)


def split(emit: Emitter, value: SSAValue, axis: int, lengths: Sequence[int]) -> list[SSAValue]:
    """Cuts a tensor into parts of these lengths along an axis."""
    size = static_size(shape_of(value.type)[axis])
    if sum(lengths) != size or min(lengths, default=0) < 0:
        raise ValueError(f"parts of {list(lengths)} do not make up an axis of size {size}")
    ends = pairwise(accumulate(lengths, initial=0))
    return [sliced(emit, value, {axis: range(start, stop)}) for start, stop in ends]


def unstack(emit: Emitter, value: SSAValue, axis: int) -> list[SSAValue]:
    """The tensor at each index of an axis."""
    ones = [1] * static_size(shape_of(value.type)[axis])
    return [squeeze(emit, part, [axis]) for part in split(emit, value, axis, ones)]


def tile(emit: Emitter, value: SSAValue, repeats: Sequence[Size]) -> SSAValue:
    """Repeats a whole tensor along each axis."""
    if len(repeats) != (rank := len(shape_of(value.type))):
        raise ValueError(f"it has {len(repeats)} repeats for {rank} axes")
    # Each repeated axis gets one before it, along which the whole of it is broadcast.
    pairs = zip(repeats, emit.sizes(value), strict=True)
    groups = [[size] if count == 1 else [count, size] for count, size in pairs]
    spread = emit.expand(value, [[*[1] * (len(group) - 1), group[-1]] for group in groups])
    repeated = broadcast_to(emit, spread, [size for group in groups for size in group])
    return emit.collapse(repeated, [len(group) for group in groups])
