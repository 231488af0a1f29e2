"""Tensors, types and ops with their axes in another order."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from quantdialect.analysis.constants import constant_codes
from quantdialect.analysis.moves import Move, Movement
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import element_of, is_static, is_tensor, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect import (
    DequantizeCastOp,
    QuantizeCastOp,
    StorageCastOp,
    UniformQuantizedPerAxisType,
    UniformQuantizedSubChannelType,
)
from quantdialect.dialect.qnn import AccumulatorType
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.dialect.uniform import uniform_type
from quantdialect.rewriting.casts import codes_of, repeated
from quantdialect.support.arrays import Array

AxisOrder = tuple[int, ...]
"""For each new axis, the old one, as in `np.transpose`. NCHW to NHWC is (0, 2, 3, 1)."""

_Item = TypeVar("_Item")


class Permuted(NamedTuple):
    """A tensor in another order: `value` is that tensor, transposed by `order`."""

    value: SSAValue
    order: AxisOrder


def reordered(items: Sequence[_Item], order: AxisOrder) -> list[_Item]:
    return [items[axis] for axis in order]


def inverse(order: AxisOrder) -> AxisOrder:
    return tuple(map(order.index, range(len(order))))


def is_ascending(axes: Sequence[int]) -> bool:
    return list(axes) == sorted(axes)


def moves_only_unit_axes(shape: Sequence[int], order: AxisOrder) -> bool:
    return is_ascending([axis for axis in order if shape[axis] != 1])


def permuted_array(values: Array, order: AxisOrder) -> Array:
    """Transposes an array. One of a lower rank first gets leading axes, as in broadcasting."""
    return values.reshape((1,) * (len(order) - values.ndim) + values.shape).transpose(order)


def permuted_type(type: Attribute, order: AxisOrder) -> Attribute:
    """The type of a tensor after `permuted_array`. Scales follow their axes."""
    element, added = element_of(type), len(order) - len(shape_of(type))
    match element:
        case UniformQuantizedPerAxisType():
            axis = order.index(element.quantized_dimension + added)
            tables = element.scale_array, element.zero_point_array
            element = uniform_type(element.storage, element.expressed_type, *tables, axis)
        case UniformQuantizedSubChannelType():
            element = UniformQuantizedSubChannelType(
                element.storage,
                element.expressed_type,
                permuted_array(element.held_scales, order),
                permuted_array(element.zero_point_array, order),
                sorted((order.index(a + added), size) for a, size in element.block_sizes.items()),
            )
        case AccumulatorType():
            storage, scales = element.storage, permuted_array(grids_of(type).scale, order)
            element = AccumulatorType(storage.bits, scales, (storage.min, storage.max))
        case _:
            pass
    return TensorType(element, reordered((1,) * added + shape_of(type), order))


def transposed(emit: Emitter, value: SSAValue, order: AxisOrder) -> SSAValue:
    """Emits `permuted_array` of a tensor in the cheapest way. A constant stays a constant."""
    added, op = len(order) - len(shape_of(value.type)), defining_op(value)
    if not added and is_ascending(order):
        return value
    element = element_of(permuted_type(value.type, order))
    if isinstance(op, QuantizeCastOp | DequantizeCastOp) and constant_codes(op.input) is not None:
        return repeated(emit, op, [transposed(emit, op.input, order)], element)
    if isinstance(element, StoredType):
        # Stock xDSL reads no `linalg` op on quantized types.
        return emit.value(StorageCastOp(transposed(emit, codes_of(emit, value), order), element))
    if (values := constant_value(value)) is not None:
        result = emit.tensor_constant(permuted_array(values, order), element)
        return emit.as_type(result, permuted_type(value.type, order))
    sizes = [*[1] * added, *emit.sizes(value)]
    if isinstance(op, tensor.EmptyOp):
        return emit.empty(reordered(sizes, order), element)
    if (move := Move.of(op)) and move.kind is Movement.COPY and not is_tensor(move.sources[0].type):
        return emit.filled(reordered(sizes, order), move.sources[0], element)
    if moves_only_unit_axes((1,) * added + shape_of(value.type), order):
        return reshape(emit, _before_reshapes(value), reordered(sizes, order))
    return emit.transpose(reshape(emit, value, sizes) if added else value, order)


def _before_reshapes(value: SSAValue) -> SSAValue:
    """The same elements in an earlier static shape, so that reshapes do not pile up."""
    while isinstance(op := defining_op(value), tensor.ExpandShapeOp | tensor.CollapseShapeOp):
        if not is_static(op.src.type) or constant_codes(op.src) is not None:
            break
        value = op.src
    return value


def rebuilt(
    emit: Emitter,
    op: Operation,
    operands: Sequence[SSAValue],
    order: AxisOrder,
    **properties: Attribute,
) -> Permuted:
    """Emits `op` again with its result in `order`, and with these operands and properties."""
    copy = op.create(
        operands=operands,
        result_types=[permuted_type(op.results[0].type, order)],
        properties=op.properties | properties,
        attributes=op.attributes,
        regions=[region.clone() for region in op.regions],
    )
    return Permuted(emit.value(copy), order)


class Layouts:
    """The other orders in which the tensors of a module are at hand."""

    def __init__(self) -> None:
        self.permuted: dict[SSAValue, Permuted] = {}
        """The tensors that are now computed in another order, and only then transposed."""
        self._transposes: dict[tuple[SSAValue, AxisOrder, Block], SSAValue] = {}

    def order_of(self, values: Sequence[SSAValue], rank: int) -> AxisOrder | None:
        """The order of the first of `values` that has this rank and is computed in another."""
        orders = (self.permuted[value].order for value in values if value in self.permuted)
        return next((order for order in orders if len(order) == rank), None)

    def in_order(self, emit: Emitter, value: SSAValue, order: AxisOrder) -> SSAValue:
        """Gives `transposed`, but two transposes cancel, and none is emitted twice in a block."""
        shape = shape_of(value.type)
        if len(shape) < len(order) and all(size == 1 for size in shape):
            return value
        if (known := self.permuted.get(value)) and len(shape) == len(order):
            value, order = known.value, tuple(map(known.order.index, order))
        if (key := (value, order, emit.point.block)) not in self._transposes:
            self._transposes[key] = transposed(emit, value, order)
        return self._transposes[key]
