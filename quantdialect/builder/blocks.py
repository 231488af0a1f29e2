"""Elementwise work with a parameter for each block of a tensor."""

from collections.abc import Callable, Mapping

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import i8
from xdsl.ir import SSAValue

from quantdialect.builder.emitter import Emitter, Indexed, Size
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import constant_value
from quantdialect.support.elements import Array

Split = Mapping[int, tuple[int, int]]
"""For each axis that is cut into blocks: how many, of what size."""


def in_blocks(
    emit: Emitter, value: SSAValue, split: Split, convert: Callable[[SSAValue, list[int]], SSAValue]
) -> SSAValue:
    """
    Gives `convert` a view in which each axis of blocks is split in two, which compiles to far
    faster code than a floordiv map, and the axis of that view at which each of `value`'s starts.
    """
    rank = len(shape_of(value.type))
    starts = [axis + sum(other < axis for other in split) for axis in range(rank)]
    if not split:
        return convert(value, starts)
    groups: list[list[Size]] = [
        list(split.get(axis, [size])) for axis, size in enumerate(emit.sizes(value))
    ]
    return emit.collapse(convert(emit.expand(value, groups), starts), list(map(len, groups)))


def times_signs(emit: Emitter, view: SSAValue, signs: Array, axes: list[int]) -> SSAValue:
    """`view` times a table of -1, 0 and 1 that `axes` index."""

    def body(emit: Emitter, x: SSAValue, sign: SSAValue) -> SSAValue:
        return emit.mul(x, emit.convert(sign, x.type))

    table = Indexed(emit.tensor_constant(signs, i8), axes)
    return emit.elementwise(view, element_of(view.type), body, table)


def signs_applied_to(matrix: SSAValue, axis: int, size: int) -> tuple[SSAValue, Array] | None:
    """The result and the table, if the matrix's only use is `times_signs` in such blocks."""
    expand = matrix.get_user_of_unique_use()
    if not isinstance(expand, tensor.ExpandShapeOp):
        return None
    shape, view = list(shape_of(matrix.type)), expand.results[0]
    shape[axis : axis + 1] = [shape[axis] // size, size]
    user = view.get_user_of_unique_use()
    loop = user and Structured.of(user)
    if not loop or shape_of(view.type) != tuple(shape) or len(loop.inputs) != 2:
        return None
    indices = [list(map(plain_loop, each.results)) for each in loop.maps]
    if indices != [[0, 1, 2], [other for other in range(3) if other != axis + 1], [0, 1, 2]]:
        return None
    x, sign, _ = loop.body.args
    if [op.name for op in loop.body.ops] != ["arith.sitofp", "arith.mulf", "linalg.yield"]:
        return None
    convert, multiply, end = loop.body.ops
    flow = [*convert.operands, *multiply.operands, *end.operands]
    if flow != [sign, x, *convert.results, *multiply.results] or loop.inputs[0] is not view:
        return None
    signs, collapse = constant_value(loop.inputs[1]), loop.op.results[0].get_user_of_unique_use()
    if signs is None or not isinstance(collapse, tensor.CollapseShapeOp):
        return None
    is_signs = collapse.result.type == matrix.type and signs.min() >= -1 and signs.max() <= 1
    return (collapse.result, np.asarray(signs)) if is_signs else None
