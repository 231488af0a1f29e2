"""Reading a convolution's or a pooling's window from its loops and from what pads its input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.structured import LinearIndex, Structured, padding_of, plain_loop
from quantdialect.builder.values import defining_op, same_shaped_source
from quantdialect.builder.windows import WindowAxis
from quantdialect.support.elements import bit_width

SPATIAL_LETTERS = {1: "W", 2: "HW", 3: "DHW"}


class Slide(NamedTuple):
    """An index `position * stride + offset * dilation`, where position and offset are loops."""

    position: int
    stride: int
    offset: int | None = None
    """None if the window has one element along this axis."""
    dilation: int = 1


def sliding_axes(loop: Structured, operand: int) -> list[int]:
    """Finds the axes of an operand that are indexed by neither a loop of their own nor 0."""
    return [
        axis
        for axis, index in enumerate(loop.maps[operand].results)
        if plain_loop(index) is None and index != AffineConstantExpr(0)
    ]


def slides_of(loop: Structured, operand: int) -> dict[int, Slide]:
    """Reads how a window moves along each of an operand's `sliding_axes`."""
    indices, reductions = loop.coefficients(operand), loop.reductions
    return {axis: _slide(indices[axis], reductions) for axis in sliding_axes(loop, operand)}


def _slide(index: LinearIndex | None, reductions: Sequence[int]) -> Slide:
    steps = {loop: step for loop, step in enumerate(index.steps if index else ()) if step}
    positions = [(loop, step) for loop, step in steps.items() if loop not in reductions]
    offsets = [(loop, step) for loop, step in steps.items() if loop in reductions]
    if not index or index.start or len(positions) != 1 or len(offsets) > 1 or min(index.steps) < 0:
        raise Mismatch
    return Slide(*positions[0], *(offsets[0] if offsets else (None, 1)))


def pooling_layout(loop: Structured, operand: int, slides: Mapping[int, Slide]) -> str:
    """Finds the layout of an operand that the loop pools. The first axis without a window is N."""
    indices = loop.loops_of(operand)
    loops = [slides[axis].position if axis in slides else n for axis, n in enumerate(indices)]
    offsets = sorted(slide.offset for slide in slides.values() if slide.offset is not None)
    if (
        loops != loop.loops_of(-1)
        or offsets != loop.reductions
        or len(slides) not in SPATIAL_LETTERS
        or len(indices) != len(slides) + 2
    ):
        raise Mismatch
    spatial, others = iter(SPATIAL_LETTERS[len(slides)]), iter("NC")
    return "".join(next(spatial if axis in slides else others) for axis in range(len(indices)))


def reduced_axes(loop: Structured, operand: int) -> list[int]:
    """Finds the whole axes of an operand that the loop reduces, if it keeps the others in order."""
    loops = loop.loops_of(operand)
    kept = [each for each in loops if each not in loop.reductions]
    if kept != loop.loops_of(-1) or {*loops} != {*range(loop.loops)} or len(loops) != loop.loops:
        raise Mismatch
    return sorted(loops.index(each) for each in loop.reductions)


def bare_window(loop: Structured, slides: Mapping[int, Slide]) -> dict[int, WindowAxis]:
    """Gives the window along each axis of `slides`, over the image as the loop gets it."""
    sizes = {a: 1 if s.offset is None else loop.sizes[s.offset] for a, s in slides.items()}
    if min(sizes.values()) < 1:
        raise Mismatch
    return {axis: WindowAxis(sizes[axis], s.stride, s.dilation) for axis, s in slides.items()}


def window_over(
    loop: Structured, image: SSAValue, slides: Mapping[int, Slide], padding_code: int
) -> tuple[SSAValue, list[WindowAxis]] | None:
    """
    Finds the image before it was padded with that code, cropped or spread, and a window along the
    axes of `slides` that reads it as the loop does. None if one of those axes is dynamic.
    """
    window = bare_window(loop, slides)
    counts = {axis: loop.sizes[slide.position] for axis, slide in slides.items()}
    if any(DYNAMIC in (shape_of(image.type)[axis], counts[axis]) for axis in slides):
        return None
    if 0 in counts.values():
        raise Mismatch

    for step in (_before_padding, _before_cropping, _before_spreading):
        image = step(image, window, padding_code) or image
    for axis, moves in window.items():
        # A result may leave out positions that would fit.
        length = (shape_of(image.type)[axis] - 1) * moves.input_dilation + 1
        unread = length + moves.before + moves.after - moves.extent
        unread -= (counts[axis] - 1) * moves.stride
        if unread >= moves.stride:
            window[axis] = replace(moves, after=moves.after - unread)
    return image, list(window.values())


def _is_code(value: SSAValue, code: int) -> bool:
    """Whether every element is that code."""
    number, codes = splat_of(value), 1 << bit_width(element_of(value.type))
    return number is not None and (number.item() - code) % codes == 0


def _before_padding(image: SSAValue, window: dict[int, WindowAxis], code: int) -> SSAValue | None:
    pad = defining_op(image)
    if (
        not isinstance(pad, tensor.PadOp)
        or pad.low
        or pad.high
        or not _is_code(padding_of(pad), code)
    ):
        return None
    amounts = list(zip(pad.static_low.get_values(), pad.static_high.get_values(), strict=True))
    if any(any(pair) for axis, pair in enumerate(amounts) if axis not in window):
        return None
    for axis, moves in window.items():
        window[axis] = replace(moves, before=amounts[axis][0], after=amounts[axis][1])
    return pad.source


def _before_cropping(image: SSAValue, window: dict[int, WindowAxis], code: int) -> SSAValue | None:
    """Looks through a crop of the ends of axes that are not padded there."""
    crop = defining_op(image)
    if not isinstance(crop, tensor.ExtractSliceOp) or len(crop.operands) > 1:
        return None
    before, after = shape_of(crop.source.type), shape_of(image.type)
    is_corner = not any(crop.static_offsets.get_values()) and {
        *crop.static_strides.get_values()
    } == {1}
    if not is_corner or len(before) != len(after) or DYNAMIC in before:
        return None
    cut = [axis for axis in range(len(before)) if before[axis] != after[axis]]
    return crop.source if all(axis in window and not window[axis].after for axis in cut) else None


def _before_spreading(image: SSAValue, window: dict[int, WindowAxis], code: int) -> SSAValue | None:
    """Looks through the insertion by which a transposed convolution spreads its input."""
    insert = defining_op(image)
    if not isinstance(insert, tensor.InsertSliceOp) or insert.offsets or insert.strides:
        return None
    # A dynamic size, such as the batch, must be the very one that the zeros were made with.
    zeros = insert.dest
    while source := same_shaped_source(zeros):
        zeros = source
    made = empty.operands if isinstance(empty := defining_op(zeros), tensor.EmptyOp) else ()
    if tuple(insert.sizes) != tuple(made):
        return None
    strides, is_zeros = insert.static_strides.get_values(), _is_code(insert.dest, code)
    shape = shape_of(insert.source.type)
    spread = [(size - 1) * stride + 1 for size, stride in zip(shape, strides, strict=False)]
    is_spatial = all(stride == 1 or axis in window for axis, stride in enumerate(strides))
    if not is_zeros or not is_spatial or tuple(spread) != shape_of(image.type):
        return None
    for axis, moves in window.items():
        window[axis] = replace(moves, input_dilation=strides[axis])
    return insert.source
