"""
Convolution and pooling, over any number of spatial axes.

A layout names each axis by a letter: N and C for an image's batch and channels, O and I for a
filter's output and input channels, and any others for the spatial axes, as in "NHWC" and "OHWI".
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from quantdialect.builder.emitter import Emitter, Indexed, Size, Table, static_shape, whole
from quantdialect.builder.movement import DynamicSizeError, slice_of, spread_out
from quantdialect.builder.reductions import Accumulator
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import DYNAMIC, element_of, format_shape, shape_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of

_Size = TypeVar("_Size", bound=Size)


@dataclass(frozen=True)
class WindowAxis:
    """How a window moves along one spatial axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    """Padding, which crops if it is negative."""
    after: int = 0
    input_dilation: int = 1
    """The distance between the input's elements, with padding between them."""

    def __post_init__(self) -> None:
        if min(self.size, self.stride, self.dilation, self.input_dilation) < 1:
            raise ValueError("a window's sizes, strides and dilations must be static and positive")

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, length: int) -> int:
        """The size of the result, for an input of a static or DYNAMIC `length`."""
        if length == DYNAMIC:
            return DYNAMIC
        padded = (length - 1) * self.input_dilation + 1 + self.before + self.after
        if padded < self.extent:
            raise ValueError(f"a window of {self.extent} does not fit an axis of size {length}")
        return (padded - self.extent) // self.stride + 1

    def with_same_padding(self, length: int, extra_before: bool = False) -> "WindowAxis":
        """Padded to give ceil(length / stride) positions. An odd one goes after the input."""
        if length == DYNAMIC and self.stride > 1:
            raise DynamicSizeError("its padding depends on a dynamic size")
        total = max(self.extent - 1 - (length - 1) % self.stride, 0)
        before = total - total // 2 if extra_before else total // 2
        return replace(self, before=before, after=total - before)

    def counts(self, length: int) -> Array:
        """How many of the input's elements the window covers at each position."""
        starts = np.arange(self.positions(length)) * self.stride - self.before
        first = np.maximum(-(starts // self.dilation), 0)
        end = np.minimum(-((starts - length) // self.dilation), self.size)
        return np.maximum(end - first, 0)


Window = Sequence[WindowAxis]
"""In the order of the image's spatial axes."""


def window_of(
    sizes: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    padding: Sequence[Sequence[int]] | None = None,
    input_dilations: Sequence[int] | None = None,
) -> list[WindowAxis]:
    """Gathers lists of attributes into a window. `padding` has (before, after) for each axis."""
    ones, rank = [1] * len(sizes), len(sizes)
    parts = strides or ones, dilations or ones, padding or [(0, 0)] * rank, input_dilations or ones
    if any(len(part) != rank for part in parts):
        raise ValueError(f"strides, dilations and padding must be given for {rank} spatial axes")
    return [
        WindowAxis(size, stride, dilation, before, after, spacing)
        for size, stride, dilation, (before, after), spacing in zip(sizes, *parts, strict=True)
    ]


def spatial_axes(layout: str) -> list[int]:
    return [axis for axis, letter in enumerate(layout) if letter not in "NC"]


def filter_window_sizes(shape: Sequence[int], layout: str, filter_layout: str) -> list[int]:
    """A filter's spatial sizes, in the order of the image's axes."""
    return [shape[filter_layout.index(layout[axis])] for axis in spatial_axes(layout)]


def convolution(
    emit: Emitter,
    image: SSAValue,
    filter: SSAValue,
    window: Window,
    layout: str,
    filter_layout: str,
    accumulator: Accumulator | None = None,
    *,
    groups: int = 1,
    padding_value: Operand = 0,
    grouped_axis: str = "O",
) -> SSAValue:
    """
    The result has the image's layout and the accumulator's type. The filter's `grouped_axis` holds
    the channels of all groups, and its other axis of channels those of one.
    """
    accumulator = accumulator or Accumulator.products(element_of(image.type))
    image, positions = padded_image(emit, image, window, layout, padding_value)
    taps = _by_letter(filter_layout, shape_of(filter.type))
    shape = _by_letter(layout, shape_of(image.type))
    is_valid = groups > 0 and DYNAMIC not in taps.values() and taps[grouped_axis] % groups == 0
    if not is_valid:
        raise ValueError(f"a filter of {filter.type} is dynamic, or has no {groups} groups")
    taps[grouped_axis] //= groups
    if shape["C"] not in (DYNAMIC, taps["I"] * groups):
        raise ValueError(f"{filter.type} in {groups} groups does not fit {shape['C']} channels")
    image = emit.as_shape(image, list((shape | {"C": taps["I"] * groups}).values()))

    # G is the group, and a lower-case letter the offset in the window along that axis.
    sizes: dict[str, Size] = {**_by_letter(layout, emit.sizes(image)), "G": groups}
    group = "G" if groups > 1 else ""
    image_axes = layout.replace("C", group + "I")
    filter_axes = filter_layout.replace(grouped_axis, group + grouped_axis)
    result_axes = layout.replace("C", group + "O")
    image = emit.expand(
        image, [[groups, taps["I"]] if group and a == "C" else [sizes[a]] for a in layout]
    )
    filter = emit.expand(
        filter, [[groups, n] if group and a == grouped_axis else [n] for a, n in taps.items()]
    )
    loops = result_axes + "".join(_offset(a, positions) for a in filter_axes if a not in "GO")
    inputs = [
        Indexed(image, _sliding(image_axes, loops, dict(zip(positions, window, strict=True)))),
        Indexed(filter, [loops.index(_offset(a, positions)) for a in filter_axes]),
    ]
    sizes |= {**positions, "O": taps["O"]}
    output = emit.filled([sizes[a] for a in result_axes], accumulator.start, accumulator.element)
    result = emit.loop(inputs, whole(output), accumulator.body, len(loops))
    return emit.collapse(result, [2 if group and a == "C" else 1 for a in layout])


def add_bias(
    emit: Emitter, total: SSAValue, bias: SSAValue | None, axis: int, element: Attribute
) -> SSAValue:
    """Adds a vector along `axis` in the sum's own type, and converts the result to `element`."""
    if bias is None and element_of(total.type) == element:
        return total
    if bias is not None:
        needed, given = shape_of(total.type)[axis], shape_of(bias.type)
        if len(given) != 1 or (given[0] != needed and DYNAMIC not in (given[0], needed)):
            raise ValueError(f"a bias of shape {format_shape(given)} does not fit {needed} outputs")

    def body(emit: Emitter, x: SSAValue, bias: SSAValue | None) -> SSAValue:
        return emit.convert(x if bias is None else emit.add(x, emit.convert(bias, x.type)), element)

    return emit.elementwise(total, element, body, bias and Indexed(bias, [axis]))


def pool(
    emit: Emitter,
    image: SSAValue,
    window: Window,
    layout: str,
    accumulator: Accumulator,
    padding_value: Operand | None = None,
) -> SSAValue:
    """Combines the elements of each window. Padding defaults to the accumulator's start."""
    padding_value = accumulator.start if padding_value is None else padding_value
    image, positions = padded_image(emit, image, window, layout, padding_value)
    loops = layout + "".join(positions).lower()
    # Only the shape of this operand matters: it gives the offsets their ranges.
    offsets = emit.empty([axis.size for axis in window], element_of(image.type))
    inputs = [
        Indexed(image, _sliding(layout, loops, dict(zip(positions, window, strict=True)))),
        Indexed(offsets, range(len(layout), len(loops))),
    ]
    sizes = [positions.get(letter) or emit.size(image, axis) for axis, letter in enumerate(layout)]

    def body(emit: Emitter, x: SSAValue, _: SSAValue, running: SSAValue) -> SSAValue:
        return accumulator.body(emit, x, running)

    output = emit.filled(sizes, accumulator.start, accumulator.element)
    return emit.loop(inputs, whole(output), body, len(loops))


def window_counts(shape: Sequence[int], window: Window, layout: str) -> Array:
    """How many elements that are not padding each window covers, as a table for `pool`'s result."""
    counts = np.ones([1] * len(layout), np.int64)
    for number, axis in zip(spatial_axes(layout), window, strict=True):
        if max(axis.before, axis.after) <= 0:
            counts = counts * axis.size
        elif shape[number] == DYNAMIC:
            raise DynamicSizeError("the sizes of its windows depend on a dynamic size")
        else:
            along_axis = [-1 if other == number else 1 for other in range(len(layout))]
            counts = counts * axis.counts(shape[number]).reshape(along_axis)
    return counts


def average_pool(
    emit: Emitter, image: SSAValue, window: Window, layout: str, counts: Array | None = None
) -> SSAValue:
    """Divides each window's sum of floats by `counts`, which default to `window_counts`."""
    element = element_of(image.type)
    accumulator = Accumulator.sum(element)
    total = pool(emit, image, window, layout, accumulator)
    counts = window_counts(shape_of(image.type), window, layout) if counts is None else counts
    divisors = Table(counts.astype(dtype_of(accumulator.element)), accumulator.element)

    def body(emit: Emitter, x: SSAValue, count: SSAValue) -> SSAValue:
        return emit.convert(emit.div(x, count), element)

    return emit.elementwise(total, element, body, divisors)


def _by_letter(layout: str, sizes: Sequence[_Size]) -> dict[str, _Size]:
    if len(layout) != len(sizes):
        raise ValueError(f"a tensor of rank {len(sizes)} cannot have the layout {layout}")
    return dict(zip(layout, sizes, strict=True))


def _offset(letter: str, spatial: Container[str]) -> str:
    return letter.lower() if letter in spatial else letter


def _sliding(axes: str, loops: str, window: Mapping[str, WindowAxis]) -> list[AffineExpr]:
    def loop(letter: str) -> AffineExpr:
        return AffineDimExpr(loops.index(letter))

    return [
        loop(a) * window[a].stride + loop(a.lower()) * window[a].dilation
        if a in window
        else loop(a)
        for a in axes
    ]


def padded_image(
    emit: Emitter, image: SSAValue, window: Window, layout: str, padding_value: Operand
) -> tuple[SSAValue, dict[str, Size]]:
    """The image, padded and cropped to what the windows read, and the count of their positions."""
    shape = _by_letter(layout, shape_of(image.type))
    if len(window) != len(spatial_axes(layout)):
        raise ValueError(f"a window of {len(window)} axes does not fit the layout {layout}")
    along = dict(zip(spatial_axes(layout), window, strict=True))
    rank = len(layout)
    spacing = [along[axis].input_dilation if axis in along else 1 for axis in range(rank)]
    image = spread_out(emit, image, spacing, padding_value)

    sizes, starts, before, after = emit.sizes(image), [0] * rank, [0] * rank, [0] * rank
    positions: dict[str, Size] = {}
    for number, axis in along.items():
        letter, size = layout[number], sizes[number]
        starts[number], before[number] = max(-axis.before, 0), max(axis.before, 0)
        if isinstance(size, SSAValue):
            beyond_first = emit.add(size, axis.before + axis.after - axis.extent + axis.stride)
            positions[letter] = emit.div(emit.max(beyond_first, 0), axis.stride)
            after[number] = max(axis.after, 0)
            if cropped := starts[number] + max(-axis.after, 0):
                sizes[number] = emit.sub(size, cropped)
            continue
        positions[letter] = count = axis.positions(shape[letter])
        read = (count - 1) * axis.stride + axis.extent
        starts[number], before[number] = min(starts[number], size), min(before[number], read)
        sizes[number] = kept = min(size - starts[number], read - before[number])
        after[number] = read - before[number] - kept
    if any(starts) or static_shape(sizes) != list(shape_of(image.type)) or _crops_after(window):
        image = slice_of(emit, image, starts, sizes)
    return emit.pad(image, before, after, padding_value), positions


def _crops_after(window: Window) -> bool:
    return any(axis.after < 0 for axis in window)
