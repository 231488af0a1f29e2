"""Reading a convolution's or a pooling's window from its loops and from what pads its input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr

from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.structured import Structured, padding_of, plain_loop
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.builder.windows import WindowAxis
from quantdialect.passes.qnn_forming.linear import Unfusable
from quantdialect.support.elements import bit_width, compact

SPATIAL_LETTERS = {1: "W", 2: "HW", 3: "DHW"}


class Slide(NamedTuple):
    """An index `position * stride + offset * dilation`, where those two are loops."""

    position: int
    stride: int
    offset: int | None = None
    dilation: int = 1

    @staticmethod
    def of(index: AffineExpr, reductions: Sequence[int]) -> "Slide":
        steps = _steps(index)
        positions = [loop for loop in steps if loop not in reductions]
        offsets = [loop for loop in steps if loop in reductions]
        if len(positions) != 1 or len(offsets) > 1 or min(steps.values()) < 1:
            raise Unfusable("it has an index that is no sliding window")
        slide = Slide(positions[0], steps[positions[0]])
        return slide._replace(offset=offsets[0], dilation=steps[offsets[0]]) if offsets else slide


def _steps(index: AffineExpr) -> dict[int, int]:
    """How far one step of each loop moves an index that starts at 0."""
    if (loop := plain_loop(index)) is not None:
        return {loop: 1}
    if isinstance(index, AffineBinaryOpExpr):
        if index.kind == AffineBinaryOpKind.Mul and isinstance(index.rhs, AffineConstantExpr):
            return {loop: step * index.rhs.value for loop, step in _steps(index.lhs).items()}
        if index.kind == AffineBinaryOpKind.Add:
            lhs, rhs = _steps(index.lhs), _steps(index.rhs)
            if not lhs.keys() & rhs.keys():
                return lhs | rhs
    raise Unfusable("it has an index that is no sliding window")


def loop_size(op: Structured, loop: int | None) -> int:
    """Static if any operand says so. No loop is one step."""
    sizes = [
        size
        for operand, map in zip(op.op.operands, op.maps, strict=True)
        for index, size in zip(map.results, shape_of(operand.type), strict=True)
        if plain_loop(index) == loop
    ]
    return 1 if loop is None else max(sizes, default=DYNAMIC)


def window_over(
    emit: Emitter, op: Structured, image: SSAValue, slides: dict[int, Slide], zero_point: int
) -> tuple[SSAValue, list[WindowAxis]]:
    """The image before it was padded, and a window along the axes of `slides` that reads it."""
    if any(loop_size(op, slide.offset) < 1 for slide in slides.values()):
        raise Unfusable("its window is dynamic or empty")
    window = {
        axis: WindowAxis(loop_size(op, slide.offset), slide.stride, slide.dilation)
        for axis, slide in slides.items()
    }
    counts = {axis: loop_size(op, slide.position) for axis, slide in slides.items()}
    if any(DYNAMIC in (shape_of(image.type)[axis], counts[axis]) for axis in slides):
        return _cropped(emit, op, image, slides, window), list(window.values())
    if 0 in counts.values():
        raise Unfusable("its result is empty")

    for step in (_before_padding, _before_cropping, _before_spreading):
        image = step(image, window, zero_point) or image
    for axis, moves in window.items():
        # A result may leave out positions that would fit.
        length = (shape_of(image.type)[axis] - 1) * moves.input_dilation + 1
        unread = length + moves.before + moves.after - moves.extent
        unread -= (counts[axis] - 1) * moves.stride
        if unread >= moves.stride:
            window[axis] = replace(moves, after=moves.after - unread)
    return image, list(window.values())


def _cropped(
    emit: Emitter,
    op: Structured,
    image: SSAValue,
    slides: dict[int, Slide],
    window: dict[int, WindowAxis],
) -> SSAValue:
    """What the op reads, since only the result's size says how many positions there are."""
    sizes: list[Size] = emit.sizes(image)
    loops = [plain_loop(index) for index in op.maps[-1].results]
    for axis, slide in slides.items():
        count = emit.index(emit.size(op.outputs[0], loops.index(slide.position)))
        read = emit.add(emit.mul(count, slide.stride), window[axis].extent - slide.stride)
        sizes[axis] = emit.clamp(read, 0, emit.index(sizes[axis]))
    return emit.corner(image, sizes)


def _is_code(value: SSAValue, code: int) -> bool:
    """Whether every element is that code."""
    constant, codes = constant_value(value), 1 << bit_width(element_of(value.type))
    if constant is None or (constant := compact(constant)).size != 1:
        return False
    return (constant.item() - code) % codes == 0


def _before_padding(image: SSAValue, window: dict[int, WindowAxis], zero: int) -> SSAValue | None:
    pad = defining_op(image)
    if (
        not isinstance(pad, tensor.PadOp)
        or pad.low
        or pad.high
        or not _is_code(padding_of(pad), zero)
    ):
        return None
    amounts = list(zip(pad.static_low.get_values(), pad.static_high.get_values(), strict=True))
    if any(any(pair) for axis, pair in enumerate(amounts) if axis not in window):
        return None
    for axis, moves in window.items():
        window[axis] = replace(moves, before=amounts[axis][0], after=amounts[axis][1])
    return pad.source


def _before_cropping(image: SSAValue, window: dict[int, WindowAxis], zero: int) -> SSAValue | None:
    """Only a crop of the end of an axis that is not padded there."""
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


def _before_spreading(image: SSAValue, window: dict[int, WindowAxis], zero: int) -> SSAValue | None:
    """A transposed convolution first puts its input's elements apart."""
    insert = defining_op(image)
    if not isinstance(insert, tensor.InsertSliceOp) or len(insert.operands) > 2:
        return None
    strides, is_zeros = insert.static_strides.get_values(), _is_code(insert.dest, zero)
    shape = shape_of(insert.source.type)
    spread = [(size - 1) * stride + 1 for size, stride in zip(shape, strides, strict=False)]
    is_spatial = all(stride == 1 or axis in window for axis, stride in enumerate(strides))
    if not is_zeros or not is_spatial or tuple(spread) != shape_of(image.type):
        return None
    for axis, moves in window.items():
        window[axis] = replace(moves, input_dilation=strides[axis])
    return insert.source
