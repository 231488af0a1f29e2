"""Convolution and pooling."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from xdsl.ir import SSAValue

from quantdialect.builder.movement import DynamicSizeError, static_size
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.builder.windows import (
    WindowAxis,
    add_bias,
    average_pool,
    convolution,
    pool,
    window_counts,
    window_of,
)
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.transposed_convolution import flipped, transposed_window
from quantdialect.support.arrays import Array

_SPATIAL_LETTERS = "TUVXYZDHW"


def layouts(rank: int) -> tuple[str, str]:
    """Names the layouts of an image and of a convolution's filter."""
    if not 2 < rank <= 2 + len(_SPATIAL_LETTERS):
        raise ValueError(f"a tensor of rank {rank} is not a batch of images")
    spatial = _SPATIAL_LETTERS[2 - rank :]
    return f"NC{spatial}", f"OI{spatial}"


def _stated_window(node: Node, kernel: Sequence[int]) -> list[WindowAxis]:
    rank = len(kernel)
    pads = node.attribute("pads", [0] * 2 * rank)
    if rank != node.rank - 2 or len(pads) != 2 * rank:
        raise ValueError(f"its window or its pads do not fit a tensor of rank {node.rank}")
    if (stated := node.attribute("kernel_shape", list(kernel))) != list(kernel):
        raise ValueError(f"its kernel_shape is {stated}, but its filter's is {list(kernel)}")
    if (mode := _auto_pad(node)) not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"auto_pad cannot be {mode!r}")
    padding = None if mode == "VALID" else list(zip(pads[:rank], pads[rank:], strict=True))
    strides, dilations = node.attributes.get("strides"), node.attributes.get("dilations")
    return window_of(kernel, strides, dilations, padding)


def _auto_pad(node: Node) -> str:
    return node.attribute("auto_pad", "") or "NOTSET"


def _padded_window(node: Node, kernel: Sequence[int]) -> list[WindowAxis]:
    window, mode = _stated_window(node, kernel), _auto_pad(node)
    if not mode.startswith("SAME"):
        return window
    lengths = list(zip(window, node.shape()[2:], strict=True))
    for axis, length in lengths:
        # ONNX Runtime splits what the last window leaves over, as if it were negative padding.
        left_over = (length - 1) % axis.stride - (axis.extent - 1)
        if length != DYNAMIC and left_over > (2 if mode == "SAME_LOWER" else 1):
            raise ValueError(_disputed(mode, "a stride so far above the window's size"))
    return [axis.with_same_padding(n, extra_before=mode == "SAME_LOWER") for axis, n in lengths]


def _disputed(mode: str, what: str) -> str:
    return f"the standard and ONNX Runtime differ on {mode} with {what}; give its pads instead"


def sliding_window(node: Node, kernel: Sequence[int]) -> list[WindowAxis]:
    """Reads the window from a node's strides, dilations, pads, auto_pad and ceil_mode."""
    window = _padded_window(node, kernel)
    if node.attribute("ceil_mode", 0) and not _auto_pad(node).startswith("SAME"):
        window = list(map(_rounded_up, window, node.shape()[2:]))
    for number, axis in enumerate(window, 2):
        if node.shape()[number] == DYNAMIC:
            # The loops would give an empty result, where ONNX Runtime fails or has one position.
            with suppress(DynamicSizeError):
                padded = node.length(number) + axis.before + axis.after
                node.sizes.require_at_most(axis.extent, padded, "its window does not fit")
    return window


def _rounded_up(axis: WindowAxis, length: int) -> WindowAxis:
    if axis.stride == 1 and axis.after < axis.extent:
        return axis
    inside = static_size(length) + axis.before
    steps = -(-(inside + axis.after - axis.extent) // axis.stride)
    # A window that would start in the padding after the input does not count.
    if steps * axis.stride >= inside:
        steps -= 1
    return replace(axis, after=max(steps * axis.stride + axis.extent - inside, 0))


def _average_counts(node: Node, window: Sequence[WindowAxis]) -> Array:
    """What AveragePool divides by. The padding that ceil_mode adds never counts."""
    layout, _ = layouts(node.rank)
    shape = list(node.shape())
    if node.attribute("count_include_pad", 0):
        stated = _padded_window(node, [axis.size for axis in window])
        for number, axis in enumerate(stated, 2):
            if shape[number] != DYNAMIC:
                shape[number] += axis.before + axis.after
        window = [
            replace(axis, before=0, after=axis.after - own.after)
            for axis, own in zip(window, stated, strict=True)
        ]
    return window_counts(shape, window, layout)


def _with_bias(node: Node, total: SSAValue) -> SSAValue:
    return add_bias(node.emit, total, node.input(2) if node.has(2) else None, 1, node.element())


def _conv(node: Node) -> SSAValue:
    window, groups = sliding_window(node, node.shape(1)[2:]), node.attribute("group", 1)
    operands = node.input(0), node.input(1)
    total = convolution(node.emit, *operands, window, *layouts(node.rank), groups=groups)
    return _with_bias(node, total)


def _conv_transpose(node: Node) -> SSAValue:
    stated, mode = _stated_window(node, node.shape(1)[2:]), _auto_pad(node)
    extras = node.attribute("output_padding", [0] * len(stated))
    wanted = node.attribute("output_shape", list[int]())[-len(stated) :]
    if len(extras) != len(stated) or len(wanted) not in (0, len(stated)):
        raise ValueError(f"its output_padding or output_shape does not have {len(stated)} axes")
    window: list[WindowAxis] = []
    for number, (axis, extra) in enumerate(zip(stated, extras, strict=True)):
        before, after = axis.before, axis.after
        if wanted or mode.startswith("SAME"):
            cut = axis.extent + extra - axis.stride
            if wanted:
                cut += static_size(node.shape()[2 + number]) * axis.stride - wanted[number]
            before = max(cut // 2 if mode == "SAME_UPPER" else cut - cut // 2, 0)
            after = cut - before if wanted else max(cut - before, 0)
        window.append(transposed_window(replace(axis, before=before, after=after), extra))
    layout, _ = layouts(node.rank)
    total = convolution(
        node.emit,
        node.input(0),
        flipped(node.emit, node.input(1), range(2, len(node.shape(1)))),
        window,
        layout,
        f"IO{layout[2:]}",
        groups=node.attribute("group", 1),
        grouped_axis="I",
    )
    return _with_bias(node, total)


def _pool_window(node: Node) -> list[WindowAxis]:
    window, mode = sliding_window(node, node.attributes["kernel_shape"]), _auto_pad(node)
    if mode.startswith("SAME") and any(axis.extent != axis.size for axis in window):
        raise ValueError(_disputed(mode, "dilations"))
    return window


def _max_pool(node: Node) -> SSAValue:
    window = _pool_window(node)
    largest = Accumulator.maximum(node.element(), node.is_signed)
    return pool(node.emit, node.input(0), window, layouts(node.rank)[0], largest)


def _average_pool(node: Node) -> SSAValue:
    window = _pool_window(node)
    counts = _average_counts(node, window)
    return average_pool(node.emit, node.input(0), window, layouts(node.rank)[0], counts)


CONVERTERS: dict[str, Converter] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
}
