"""Each `qnn` op on permuted operands. A rule gives None where the op must stay as it is."""

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ArrayAttr, StringAttr, f64
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.builder.emitter import Emitter, reassociation_of
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.builder.windows import spatial_axes
from quantdialect.dialect import QuantizeCastOp, StorageCastOp, qnn
from quantdialect.dialect.base import integer_attr, is_set
from quantdialect.dialect.casts import kernel_of, storage_of
from quantdialect.dialect.qnn.averages import TotalOp
from quantdialect.dialect.qnn.base import QnnOp, WindowOp, integer_array
from quantdialect.dialect.qnn.functions import RowOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.params.rounding import Kernel
from quantdialect.passes.channels_last.orders import (
    AxisOrder,
    Layouts,
    Permuted,
    is_ascending,
    moves_only_unit_axes,
    permuted_array,
    permuted_type,
    rebuilt,
)
from quantdialect.passes.qnn_lowering.operands import arithmetic_of
from quantdialect.support.arrays import Array
from quantdialect.support.elements import integers_of
from quantdialect.text.dense import dense_from_array


def window(emit: Emitter, op: WindowOp, layouts: Layouts) -> Permuted | None:
    """Emits a convolution or a pool with its channels last. Spatial axes keep their order."""
    spatial = "".join(op.layout[axis] for axis in spatial_axes(op.layout))
    wanted = {"layout": (op.layout, f"N{spatial}C")}
    if isinstance(op, qnn.ConvOp):
        wanted["filter_layout"] = op.filter_layout, f"O{spatial}I"
    if all(old == new for old, new in wanted.values()):
        return None
    orders = [tuple(map(old.index, new)) for old, new in wanted.values()]
    operands = [layouts.in_order(emit, *pair) for pair in zip(op.operands, orders, strict=False)]
    names = {name: StringAttr(new) for name, (_, new) in wanted.items()}
    return rebuilt(emit, op, [*operands, *op.operands[len(orders) :]], orders[0], **names)


def elementwise(emit: Emitter, op: Operation, layouts: Layouts) -> Permuted | None:
    """Permutes any op whose operands broadcast to its result, unless that changes its bits."""
    if _rounds_by_place(op) or (found := _permuted_operands(emit, op, layouts)) is None:
        return None
    return rebuilt(emit, op, *found)


def _rounds_by_place(op: Operation) -> bool:
    if isinstance(op, qnn.RequantizeOp) and op.kernel is None:
        return arithmetic_of(op).rounds_by_place(grids_of(op.input.type), grids_of(op.result.type))
    return isinstance(op, QuantizeCastOp) and kernel_of(op) == Kernel.RECIPROCAL_IN_EIGHTS


def add(emit: Emitter, op: qnn.AddOp, layouts: Layouts) -> Permuted | None:
    """Permutes an addition, if its kernel, which goes by shapes, keeps the addends' order."""
    if (found := _permuted_operands(emit, op, layouts)) is None:
        return None

    def is_exchanged(a: SSAValue, b: SSAValue) -> bool:
        return arithmetic_of(op).exchanges_addends(shape_of(a.type), shape_of(b.type))

    (a, b), order = found
    if is_exchanged(a, b) == is_exchanged(op.lhs, op.rhs):
        return rebuilt(emit, op, [a, b], order)
    if is_exchanged(b, a) != is_exchanged(op.lhs, op.rhs):
        return rebuilt(emit, op, [b, a], order)
    return None


def weighted_sum(emit: Emitter, op: qnn.WeightedSumOp, layouts: Layouts) -> Permuted | None:
    if (found := _permuted_operands(emit, op, layouts)) is None:
        return None
    operands, order = found

    def table(values: Array) -> Attribute:
        return dense_from_array(permuted_array(values, order) if values.ndim else values, f64)

    offset = {} if op.offset_attr is None else {"offset": table(op.offset)}
    return rebuilt(emit, op, operands, order, weights=ArrayAttr(map(table, op.weights)), **offset)


def along_axes(emit: Emitter, op: TotalOp | qnn.ReduceMaxOp, layouts: Layouts) -> Permuted | None:
    """Permutes a reduction along `axes`, which are dropped unless it has `keep_axes`."""
    if (known := layouts.permuted.get(op.input)) is None:
        return None
    value, order = known
    axes = integer_array(sorted(map(order.index, op.axes)))
    if not is_set(op.keep_axes):
        kept = [axis for axis in order if axis not in op.axes]
        order = tuple(map(sorted(kept).index, kept))
    element = element_of(permuted_type(op.result.type, order))
    if isinstance(op, qnn.ReduceMaxOp) and element != element_of(value.type):
        return None  # It cannot renumber the axis of a per-axis type.
    return rebuilt(emit, op, [value], order, axes=axes)


def take(emit: Emitter, op: qnn.TakeOp, layouts: Layouts) -> Permuted | None:
    if (known := layouts.permuted.get(op.input)) is None:
        return None
    vectors = {known.order.index(axis): vector for axis, vector in op.indices.items()}
    axes = sorted(vectors)
    indices = ArrayAttr([integer_array(vectors[axis]) for axis in axes])
    return rebuilt(emit, op, [known.value], known.order, axes=integer_array(axes), indices=indices)


def along_axis(emit: Emitter, op: RowOp, layouts: Layouts) -> Permuted | None:
    if (known := layouts.permuted.get(op.input)) is None:
        return None
    axis = integer_attr(known.order.index(op.axis))
    return rebuilt(emit, op, [known.value], known.order, axis=axis)


def resize(emit: Emitter, op: qnn.ResizeOp, layouts: Layouts) -> Permuted | None:
    """Permutes a resizing if its axes keep their order, since it rounds after each."""
    if (known := layouts.permuted.get(op.input)) is None:
        return None
    if not is_ascending(axes := [known.order.index(axis) for axis in integers_of(op.axes_attr)]):
        return None
    return rebuilt(emit, op, [known.value], known.order, axes=integer_array(axes))


def dense_layer(emit: Emitter, op: qnn.MatmulOp, layouts: Layouts) -> Permuted | None:
    """Reorders the constant weights of a product with a flattened image, and not the image."""
    flat = op.lhs
    while isinstance(flatten := defining_op(flat), StorageCastOp):
        flat = flatten.input
    if not isinstance(flatten, tensor.CollapseShapeOp) or flatten.src not in layouts.permuted:
        return None
    (image, order), shape = layouts.permuted[flatten.src], shape_of(flatten.src.type)
    groups, weights = reassociation_of(flatten), constant_codes(op.rhs)
    is_flatten = len(groups) == 2 and groups[0] == [0] and order[0] == 0
    if not is_flatten or DYNAMIC in shape[1:] or moves_only_unit_axes(shape, order):
        return None
    if weights is None or is_set(op.transpose_lhs):
        return None
    places = np.arange(np.prod(shape[1:])).reshape(1, *shape[1:]).transpose(order).ravel()
    weights = np.take(weights, places, op.summed_axes(1)[0])
    if element_of(image.type) != (code := element_of(storage_of(op.lhs.type))):
        image = emit.value(StorageCastOp(image, code))
    factors = (
        reshape(emit, image, [emit.size(image, 0), len(places)]),
        emit.tensor_constant(weights, element_of(storage_of(op.rhs.type))),
    )
    operands = [
        emit.value(StorageCastOp(emit.as_shape(codes, shape_of(old.type)), old.type))
        for codes, old in zip(factors, op.operands, strict=False)
    ]
    unchanged = tuple(range(len(shape_of(op.result.type))))
    return rebuilt(emit, op, [*operands, *op.operands[2:]], unchanged)


def tied_by_sums(module: Operation) -> set[Operation]:
    """
    The ops that keep their layout, since a transpose would part a product from what rescales it.
    The rescaling then knows less about the range of the sums, and may round differently.
    """
    tied = set[Operation]()
    pending: list[Operation] = [op for op in live_ops(module, QnnOp) if _mixes_layouts(op)]
    while pending:
        if (op := pending.pop()) not in tied:
            tied.add(op)
            pending += _products_read_by(op)
            if isinstance(op, ProductOp):
                pending += [u.operation for u in op.result.uses if isinstance(u.operation, QnnOp)]
    return {op for op in tied if not isinstance(op, qnn.MatmulOp)}


def _products_read_by(op: Operation) -> list[ProductOp]:
    return [owner for operand in op.operands if isinstance(owner := operand.owner, ProductOp)]


def _mixes_layouts(op: QnnOp) -> bool:
    """Whether the op and the products that it reads cannot all take one new order."""
    if not (products := _products_read_by(op)):
        return False
    fixed = [*products, op] if isinstance(op, WindowOp | ProductOp) else products
    names = {each.layout if isinstance(each, WindowOp) else "" for each in fixed}
    rank = len(shape_of(op.result.type))
    return len(names) > 1 or any(len(name) < rank for name in names)


def _permuted_operands(
    emit: Emitter, op: Operation, layouts: Layouts
) -> tuple[list[SSAValue], AxisOrder] | None:
    """All operands in the order of one that is permuted. Sums decide, if there are any."""
    sums = [x for x in op.operands if isinstance(element_of(x.type), qnn.AccumulatorType)]
    order = layouts.order_of(sums or op.operands, len(shape_of(op.results[0].type)))
    if order is None:
        return None
    return [layouts.in_order(emit, operand, order) for operand in op.operands], order
