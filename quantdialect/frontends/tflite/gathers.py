"""Ops that pick elements by indices. An index outside its axis stops the call."""

import math

import numpy as np
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue

from quantdialect.builder.axes import axis_of, unstack
from quantdialect.builder.broadcasting import converted
from quantdialect.builder.emitter import Emitter, Table, whole
from quantdialect.builder.movement import gather, gather_nd
from quantdialect.builder.shapes import Shape, shape_of
from quantdialect.frontends.tflite.blockwise import real_weights
from quantdialect.frontends.tflite.late_operands import require_each
from quantdialect.frontends.tflite.node import Converter, Node
from quantdialect.frontends.tflite.reader import check_shape
from quantdialect.support.elements import bit_width


def _indices(node: Node, number: int) -> SSAValue:
    if (type := node.tensor(number).type) not in ("INT16", "INT32", "INT64"):
        raise ValueError(f"its indices must be INT16, INT32 or INT64, not {type}")
    if type != "INT32":
        node.borrow_kernel(f"{type.lower()} index in")
    return node.codes(number)


def _require_inside(node: Node, number: int, columns: list[SSAValue], sizes: Shape) -> None:
    """Checks an operand's indices, one column for each of `sizes`: now if they are known."""
    known = node.scope.known(node.emit, node.tensor(number))
    if 0 in node.shape(number):
        return
    for place, (column, size) in enumerate(zip(columns, sizes, strict=True)):
        complaint = f"an index is outside an axis of size {size}"
        if known is not None or not size:
            values = np.array(0) if known is None else known.reshape(-1, len(sizes))[:, place]
            if not 0 <= int(values.min()) <= int(values.max()) < size:
                raise ValueError(complaint)
            continue

        def is_inside(emit: Emitter, index: SSAValue, size: int = size) -> SSAValue:
            # Read as unsigned, a negative index is too large.
            wide = index if bit_width(index.type) >= 32 else emit.convert(index, i32)
            return emit.compare("ult", wide, size)

        require_each(node, column, is_inside, complaint)


def _gather(node: Node) -> SSAValue:
    shape, own, indices = node.shape(0), node.shape(1), _indices(node, 1)
    axis, batch_axes = axis_of(node.option("Axis"), len(shape)), node.option("BatchDims")
    batch_axes += len(own) * (batch_axes < 0)
    if not 0 <= batch_axes <= min(axis, len(own)) or shape[:batch_axes] != own[:batch_axes]:
        shapes = f"{list(shape)} and {list(own)}"
        raise ValueError(f"shapes {shapes} do not share {batch_axes} axes before axis {axis}")
    check_shape([*shape[:axis], *own[batch_axes:], *shape[axis + 1 :]])
    if axis == 0:
        node.works_along_first_axis()
    _require_inside(node, 1, [indices], shape[axis : axis + 1])
    return gather(node.emit, node.codes(0), indices, axis, batch_axes)


def _gather_nd(node: Node) -> SSAValue:
    shape, own, indices = node.shape(0), node.shape(1), _indices(node, 1)
    if not own or not 0 < own[-1] <= len(shape):
        raise ValueError(f"indices of shape {list(own)} do not fit {list(shape)}")
    check_shape([*own[:-1], *shape[own[-1] :]])
    node.works_along_first_axis()
    columns = unstack(node.emit, indices, len(own) - 1)
    _require_inside(node, 1, columns, shape[: own[-1]])
    return gather_nd(node.emit, node.codes(0), columns)


def _embedding_lookup(node: Node) -> SSAValue:
    emit, table, indices = node.emit, node.tensor(1), node.codes(0, rank=1)
    if table.blocks:
        node.borrow_kernel("blockwise")
    rows = real_weights(node, 1) if table.blocks else node.codes(1)
    if node.tensor(0).type != "INT32" or len(shape := shape_of(rows.type)) < 2:
        raise ValueError("it needs INT32 indices, and a table of rank 2 or more")
    check_shape([*node.shape(0), *shape[1:]])
    if not table.blocks and node.has_new_batch(1):
        node.mixes_samples()
    _require_inside(node, 0, [indices], shape[:1])
    picked = gather(emit, rows, indices, 0)
    if table.type == "INT4" and not table.blocks and math.prod(shape[1:]) % 2:
        # LiteRT starts each row on a whole byte.
        node.lacks_kernel("odd int4 row in")
    if table.type == node.output.type and table.scales.size > 1:
        node.not_in_litert("per-channel integer")
    if table.type == node.output.type and not table.blocks:
        return picked
    if node.output.type == "FLOAT16":
        node.borrow_kernel("f16 result of")
    reals = picked if table.blocks else _scaled(node, picked, indices)
    return converted(emit, reals, node.type)


def _scaled(node: Node, codes: SSAValue, indices: SSAValue) -> SSAValue:
    """The real values of rows of a table. The kernels read any codes as signed."""
    emit, table = node.emit, node.tensor(1)
    if not table.scales.size or table.zero_points.any():
        raise ValueError("its result is floats, so its table needs scales and the zero point 0")
    if table.scales.size > 1 and table.axis:
        raise ValueError(f"its table's scales must lie along axis 0, not {table.axis}")
    if table.scales.size > 1:
        # TFLite Micro takes the first scale for every row.
        node.borrow_kernel("per-channel")
        scales = whole(gather(emit, emit.tensor_constant(table.scales, f32), indices, 0))
    else:
        scales = Table(table.scales, f32)

    def body(emit: Emitter, code: SSAValue, scale: SSAValue) -> SSAValue:
        return emit.mul(emit.convert(code, f32), scale)

    return emit.elementwise(codes, f32, body, scales)


CONVERTERS: dict[str, Converter] = {
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "EMBEDDING_LOOKUP": _embedding_lookup,
}
