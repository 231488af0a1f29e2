"""Moving blocks of an image between its spatial axes and its batch or its channels."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape, sliced, static_size
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import format_shape, shape_of

Margins = Sequence[Sequence[int]]
"""What is added or cut at the two ends of each spatial axis."""


def space_to_batch(
    emit: Emitter, value: SSAValue, blocks: Sequence[int], pads: Margins, filler: Operand
) -> SSAValue:
    """
    Pads the axes after the first, and makes a sample of each place within a block. TensorFlow
    writes a dilated convolution as a plain one between this and its inverse.
    """
    _check_margins(value, blocks, pads)
    count, rank = len(blocks), len(shape_of(value.type))
    before, after = zip([0, 0], *pads, *[[0, 0]] * (rank - count - 1), strict=True)
    value = emit.pad(value, before, after, filler)
    batch, *sizes = emit.sizes(value)
    steps = [_steps(static_size(n), block) for n, block in zip(sizes, blocks, strict=False)]
    split = [size for pair in zip(steps, blocks, strict=True) for size in pair]
    value = reshape(emit, value, [batch, *split, *sizes[count:]])
    end = 2 * count + 1
    order = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank + count)]
    return reshape(emit, emit.transpose(value, order), [-1, *steps, *sizes[count:]])


def batch_to_space(
    emit: Emitter, value: SSAValue, blocks: Sequence[int], crops: Margins
) -> SSAValue:
    """The inverse of `space_to_batch`."""
    _check_margins(value, blocks, crops)
    count, (_, *sizes) = len(blocks), emit.sizes(value)
    lengths = [static_size(n) * block for n, block in zip(sizes, blocks, strict=False)]
    if any(sum(ends) > length for ends, length in zip(crops, lengths, strict=True)):
        raise ValueError(f"its crops {list(crops)} remove more than the sizes {lengths}")
    value = reshape(emit, value, [*blocks, -1, *sizes])
    spatial = [axis for number in range(count) for axis in (count + 1 + number, number)]
    others = range(2 * count + 1, count + 1 + len(sizes))
    value = emit.transpose(value, [count, *spatial, *others])
    value = reshape(emit, value, [emit.size(value, 0), *lengths, *sizes[count:]])
    kept = [range(first, n - last) for n, (first, last) in zip(lengths, crops, strict=True)]
    return sliced(emit, value, dict(enumerate(kept, 1)))


def space_to_depth(emit: Emitter, image: SSAValue, block: int) -> SSAValue:
    """Makes one pixel of each square of a static NHWC image."""
    batch, height, width, channels = shape_of(image.type)
    rows, columns = _steps(height, block), _steps(width, block)
    squares = reshape(emit, image, [batch, rows, block, columns, block * channels])
    pixels = emit.transpose(squares, [0, 1, 3, 2, 4])
    return reshape(emit, pixels, [batch, rows, columns, block * block * channels])


def depth_to_space(emit: Emitter, image: SSAValue, block: int) -> SSAValue:
    """The inverse of `space_to_depth`."""
    batch, rows, columns, depth = shape_of(image.type)
    channels = _steps(depth, block * abs(block))
    pixels = reshape(emit, image, [batch, rows, columns, block, block * channels])
    squares = emit.transpose(pixels, [0, 1, 3, 2, 4])
    return reshape(emit, squares, [batch, rows * block, columns * block, channels])


def _steps(length: int, block: int) -> int:
    if block < 1 or length % block:
        raise ValueError(f"an axis of size {length} does not split into blocks of {block}")
    return length // block


def _check_margins(value: SSAValue, blocks: Sequence[int], margins: Margins) -> None:
    shape = shape_of(value.type)
    fits = len(margins) == len(blocks) < len(shape) and min(blocks, default=1) > 0
    if not fits or any(len(ends) != 2 or min(ends) < 0 for ends in margins):
        raise ValueError(f"its block shape or its margins do not fit {format_shape(shape)}")
