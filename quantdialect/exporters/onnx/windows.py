"""Windows as the attributes of Conv and of the poolings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.windows import WindowAxis, spatial_axes
from quantdialect.exporters.onnx.movement import padded
from quantdialect.exporters.onnx.nodes import NodeWriter, Order
from quantdialect.support.arrays import Array

_END = 2**63 - 1


def channels_first(layout: str) -> Order:
    if not 1 <= len(layout) - 2 <= 3:
        raise Unwritable(f"its window has {len(layout) - 2} axes, and not one to three")
    return (layout.index("N"), layout.index("C"), *spatial_axes(layout))


def window_attributes(window: Sequence[WindowAxis], has_kernel: bool = True) -> dict[str, Any]:
    """Leaves out the attributes that have their default."""
    attributes = {
        "kernel_shape": ([axis.size for axis in window] if has_kernel else [], None),
        "strides": ([axis.stride for axis in window], 1),
        "dilations": ([axis.dilation for axis in window], 1),
        "pads": ([axis.before for axis in window] + [axis.after for axis in window], 0),
    }
    return {name: each for name, (each, default) in attributes.items() if {*each} - {default}}


def plain_window(
    writer: NodeWriter,
    value: str,
    lengths: Sequence[int],
    window: Sequence[WindowAxis],
    filler: Array,
    pads_itself: bool = True,
) -> tuple[str, list[WindowAxis]]:
    """
    Spreads and crops an image whose spatial axes have those `lengths`, and gives the window that
    is left. Unless that `pads_itself`, the image is padded as well.
    """
    window, lengths = list(window), list(lengths)
    for number, moves in enumerate(window):
        if (gap := moves.input_dilation - 1) > 0:
            if DYNAMIC in lengths:
                raise Unwritable("it needs static sizes, which --shape gives")
            axis = number + 2
            view = writer.node("Unsqueeze", value, writer.lengths([axis + 1]))
            after = [gap * (each == axis + 1) for each in range(len(window) + 3)]
            view = padded(writer, view, filler.dtype, [0] * len(after), after, filler)
            lengths[number] *= gap + 1
            value = writer.node("Reshape", view, writer.lengths([0, 0, *lengths]))
            window[number] = replace(moves, input_dilation=1, after=moves.after - gap)
    kept = [replace(m, before=max(m.before, 0), after=max(m.after, 0)) for m in window]
    crops = kept != window
    if not pads_itself or crops:
        before, after = [0, 0, *(m.before for m in kept)], [0, 0, *(m.after for m in kept)]
        is_cut_off = any(
            length != DYNAMIC and min(m.before, m.after) <= -length
            for m, length in zip(window, lengths, strict=True)
        )
        if (not pads_itself or is_cut_off) and any(before + after):
            value = padded(writer, value, filler.dtype, before, after, filler)
            kept = [replace(moves, before=0, after=0) for moves in kept]
    if crops:
        starts = [max(-moves.before, 0) for moves in window]
        ends = [moves.after if moves.after < 0 else _END for moves in window]
        value = writer.node(
            "Slice", value, *map(writer.lengths, (starts, ends)), np.arange(len(window)) + 2
        )
    return value, kept


def pads_within_window(window: Sequence[WindowAxis]) -> bool:
    """Whether a pooling may do the padding itself."""
    return all(max(moves.before, moves.after) < moves.size for moves in window)
