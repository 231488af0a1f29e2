"""Putting images and their windows into the form that TOSA's ops take."""

import math
from dataclasses import replace

import numpy as np
from xdsl.ir import Attribute, SSAValue

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.windows import Window, WindowAxis, spatial_axes
from quantdialect.dialect.qnn.base import integer_array
from quantdialect.passes.tosa_conversion.tensors import MAX_WINDOW, TosaEmitter, sizes_of


def image_order(layout: str) -> list[int]:
    """The batch, the spatial axes and the channels."""
    return [layout.index("N"), *spatial_axes(layout), layout.index("C")]


def planar(window: Window) -> list[WindowAxis]:
    """TOSA has no windows of fewer than two axes."""
    return [*[WindowAxis(1)] * (2 - len(window)), *window]


def as_planes(emit: TosaEmitter, x: SSAValue, order: list[int]) -> SSAValue:
    """Transposes an image or a filter, and gives it at least two spatial axes."""
    first, *rest = sizes_of(x := emit.transpose(x, order))
    return emit.reshape(x, [first, *[1] * (3 - len(rest)), *rest])


def from_planes(emit: TosaEmitter, x: SSAValue, order: list[int]) -> SSAValue:
    """Undoes `as_planes`."""
    first, *rest = sizes_of(x)
    x = emit.reshape(x, [first, *rest[len(rest) + 1 - len(order) :]])
    return emit.transpose(x, np.argsort(order).tolist())


def positions_of(x: SSAValue, window: Window) -> list[int]:
    return [axis.positions(size) for axis, size in zip(window, sizes_of(x)[1:-1], strict=True)]


def is_within_level(window: Window) -> bool:
    return all(
        max(axis.size * axis.dilation, axis.stride, axis.before, axis.after) <= MAX_WINDOW
        for axis in window
    )


def spread_out(emit: TosaEmitter, x: SSAValue, window: Window, filler: int) -> SSAValue:
    """Applies the window's input dilations."""
    for axis, moves in enumerate(window, 1):
        if (step := moves.input_dilation) > 1:
            shape = sizes_of(x)
            x = emit.reshape(x, [math.prod(shape[: axis + 1]), 1, math.prod(shape[axis + 1 :])])
            x = emit.pad(x, [0, 0, 0], [0, step - 1, 0], filler)
            shape[axis] *= step
            x = emit.reshape(x, shape)
            shape[axis] -= step - 1
            x = emit.slice(x, [0] * len(shape), shape)
    return x


def without_padding(
    emit: TosaEmitter, x: SSAValue, window: Window, filler: int
) -> tuple[SSAValue, Window]:
    """Moves the padding that an image has been given with `filler` into the window."""
    padded = emit.paddings.get(x)
    if padded is None or padded.filler != filler or padded.amounts[[0, -1]].any():
        return x, window
    wider = [
        replace(axis, before=axis.before + before, after=axis.after + after)
        for axis, (before, after) in zip(window, padded.amounts[1:-1].tolist(), strict=True)
    ]
    return (padded.source, wider) if is_within_level(wider) else (x, window)


def fitted(
    emit: TosaEmitter, x: SSAValue, window: Window, filler: int, pads_itself: bool = True
) -> tuple[SSAValue, dict[str, Attribute]]:
    """
    Crops an image so that the last window ends with the padding, as TOSA requires. Gives the op's
    `pad` and `stride` too. Unless the op `pads_itself`, the image is padded here.
    """
    outer, inner = list[tuple[int, int]](), list[WindowAxis]()
    for moves, size in zip(window, sizes_of(x)[1:-1], strict=True):
        moves = replace(moves, input_dilation=1)
        after = (moves.positions(size) - 1) * moves.stride + moves.extent - size - moves.before
        crops = min(moves.before, 0), min(after, 0)
        outer.append(crops if pads_itself and size + sum(crops) > 0 else (moves.before, after))
        inner.append(replace(moves, before=moves.before - outer[-1][0], after=after - outer[-1][1]))
    if not is_within_level(inner):
        raise Unwritable(f"its window is beyond the {MAX_WINDOW} elements of TOSA's level 8K")
    before, after = ([0, *side, 0] for side in zip(*outer, strict=True))
    return emit.pad(x, before, after, filler), {
        "pad": integer_array(amount for axis in inner for amount in (axis.before, axis.after)),
        "stride": integer_array(axis.stride for axis in inner),
    }
