"""Ops that repeat, mirror, overwrite or regroup codes, and those that fill a tensor."""

from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from quantdialect.builder.axes import axes_of
from quantdialect.builder.broadcasting import broadcast_to, broadcasting
from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.movement import overwritten, pad_with_own, sliced
from quantdialect.builder.shapes import broadcast_shape, element_of, shape_of
from quantdialect.builder.space import (
    Margins,
    batch_to_space,
    depth_to_space,
    space_to_batch,
    space_to_depth,
)
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.tflite.late_operands import (
    clamped_starts,
    late_mirror_pad,
    numbers_of,
    require_each,
    require_sizes,
)
from quantdialect.frontends.tflite.node import Converter, Node, one_grid
from quantdialect.frontends.tflite.reader import check_shape


def _asked_shape(node: Node, number: int, like: int) -> list[int]:
    """The shape that an operand gives. At run time, it must be the file's."""
    node.input(number, rank=1)
    if node.is_constant(number):
        shape = node.integers(number, "shape")
    else:
        require_sizes(node, number, "shape", shape := node.declared_shape(like))
    if node.tensor(number).data is None:
        node.borrow_kernel("run-time shape in")
    check_shape(shape)
    return shape


def _broadcast_to(node: Node) -> SSAValue:
    own, shape = node.shape(0), _asked_shape(node, 1, like=0)
    is_written = node.tensor(1).data is not None and len(own) == len(shape)
    if is_written and node.has_new_static_batch(0) and shape[0] == node.tensor(0).shape[0]:
        node.follows_batch()
        shape[0] = own[0]
    if list(broadcast_shape(own, shape)) != shape:
        raise ValueError(f"shape {list(own)} does not broadcast to {shape}")
    return broadcast_to(node.emit, node.codes(0), shape)


def _broadcast_args(node: Node) -> SSAValue:
    if node.tensor(1).type != node.output.type:
        raise ValueError("its shapes must both be INT32, or both INT64")
    emit, shapes = node.emit, [node.codes(number, rank=1) for number in (0, 1)]
    rank = max(node.shape(0) + node.shape(1))
    lhs, rhs = (emit.pad(each, [rank - shape_of(each.type)[0]], [0], 1) for each in shapes)

    def size(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
        return emit.select(emit.compare("eq", a, 1), b, a)

    def gap(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
        return emit.sub(size(emit, a, b), size(emit, b, a))

    if node.is_constant(0) and node.is_constant(1):
        broadcast_shape(node.integers(0, "shape"), node.integers(1, "shape"))
    else:
        gaps = broadcasting(emit, gap, lhs, rhs)
        require_each(node, gaps, lambda emit, x: emit.compare("eq", x, 0), "its shapes differ")
    return broadcasting(emit, size, lhs, rhs)


def _fill(node: Node) -> SSAValue:
    return broadcast_to(node.emit, node.codes(1, rank=0), _asked_shape(node, 0, like=1))


def _zeros_like(node: Node) -> SSAValue:
    """The kernel writes the code 0, whatever the zero point."""
    zero = _zero_code(node)
    code = zero if zero and node.mends("with a zero point") else 0
    return node.emit.filled(node.shape(0), code, element_of(node.codes(0).type))


def _zero_code(node: Node) -> int:
    return one_grid(node.type).zero_point if isinstance(node.type, UniformType) else 0


def _mirror_pad(node: Node) -> SSAValue:
    shape, mode = node.shape(0), node.choice("Mode", "MirrorPadMode")
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise ValueError(f"its mode is {mode}, not REFLECT or SYMMETRIC")
    skipped = int(mode == "REFLECT")
    if not node.is_constant(1):
        return late_mirror_pad(node, skipped)
    amounts = node.integers(1, "paddings", 2 * len(shape))
    before, after = amounts[::2], amounts[1::2]
    for length, *ends in zip(shape, before, after, strict=True):
        if not 0 <= min(ends) <= max(ends) <= max(length - skipped, 0):
            raise ValueError(f"it cannot mirror {ends} elements of an axis of size {length}")
    check_shape([sum(sizes) for sizes in zip(shape, before, after, strict=True)])
    codes = node.codes(0)
    return pad_with_own(node.emit, codes, before, after, "reflect" if skipped else "symmetric")


def _reverse(node: Node) -> SSAValue:
    shape = node.shape(0)
    axes = sorted(axes_of(node.integers(1, "axes"), len(shape)))
    if len({*axes}) != len(axes):
        raise ValueError(f"its axes {axes} repeat")
    if axes and axes[-1] - axes[0] >= len(axes):
        node.lacks_kernel("gap between the axes of")
    if 0 in axes:
        node.works_along_first_axis()
    return sliced(node.emit, node.codes(0), {axis: range(shape[axis])[::-1] for axis in axes})


def _dynamic_update_slice(node: Node) -> SSAValue:
    """By the op's definition, a start that would put the update outside is clamped."""
    shape, sizes = node.shape(0), node.shape(1)
    if node.tensor(1).type != node.tensor(0).type:
        raise ValueError(f"it takes {node.tensor(0).type}, unlike its update")
    if len(sizes) != len(shape) or any(a > b for a, b in zip(sizes, shape, strict=True)):
        raise ValueError(f"an update of shape {list(sizes)} does not fit {list(shape)}")
    if sizes[:1] != shape[:1]:
        node.works_along_first_axis()
    if node.is_constant(2):
        asked = zip(node.integers(2, "start", len(shape)), sizes, shape, strict=True)
        starts: list[Size] = [min(max(start, 0), length - size) for start, size, length in asked]
    else:
        starts = clamped_starts(node.emit, numbers_of(node, 2, "start", len(shape)), sizes, shape)
    if 0 in sizes or sizes == shape:
        return node.codes(int(sizes == shape))
    return overwritten(node.emit, node.codes(0), node.codes(1), starts)


def _blocks(node: Node) -> tuple[list[int], Margins]:
    if (rank := len(node.shape(0))) not in (3, 4):
        raise ValueError(f"its input must have rank 3 or 4, not {rank}")
    margins = node.integers(2, "margins", 2 * (rank - 2))
    blocks = node.integers(1, "block shape", rank - 2)
    return blocks, [margins[start : start + 2] for start in range(0, len(margins), 2)]


def _space_to_batch(node: Node) -> SSAValue:
    blocks, pads = _blocks(node)
    if (filler := _zero_code(node)) and any(map(any, pads)):
        # That kernel never sets its padding value, which is 0 in an arena that starts as zeros.
        node.borrow_kernel("defined padding for a zero point in")
    return space_to_batch(node.emit, node.codes(0), blocks, pads, filler)


def _batch_to_space(node: Node) -> SSAValue:
    return batch_to_space(node.emit, node.codes(0), *_blocks(node))


def _in_squares(move: Callable[[Emitter, SSAValue, int], SSAValue], node: Node) -> SSAValue:
    return move(node.emit, node.codes(0, rank=4), node.option("BlockSize"))


CONVERTERS: dict[str, Converter] = {
    "BROADCAST_TO": _broadcast_to,
    "BROADCAST_ARGS": _broadcast_args,
    "FILL": _fill,
    "ZEROS_LIKE": _zeros_like,
    "MIRROR_PAD": _mirror_pad,
    "REVERSE_V2": _reverse,
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "SPACE_TO_DEPTH": partial(_in_squares, space_to_depth),
    "DEPTH_TO_SPACE": partial(_in_squares, depth_to_space),
}
