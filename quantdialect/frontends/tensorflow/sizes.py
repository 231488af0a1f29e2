"""
The integers that make up axes and shapes. With a dynamic batch, a graph computes them from Shape.
Such a vector is a `tensor.from_elements`, so that each size can be followed back to its tensor.
"""

from functools import partial

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import computed_constant
from quantdialect.builder.axes import axis_of
from quantdialect.builder.broadcasting import broadcast_to
from quantdialect.builder.emitter import Emitter, Size, static_shape
from quantdialect.builder.shapes import element_of, format_shape, merge_shapes, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.frontends.mlir.importers import Importers, Unsupported, attribute, ranked_operand
from quantdialect.support.arrays import Array
from quantdialect.support.elements import is_integer

_MAX_RANGE = 2**16


def constant_integers(op: Operation, number: int, role: str) -> Array:
    if (values := computed_constant(op.operands[number])) is None:
        raise Unsupported(f"its {role} must be constant")
    if values.dtype.kind != "i":
        raise ValueError(f"its {role} must be integers, not {op.operands[number].type}")
    return values


def constant_axis(op: Operation, number: int, value: SSAValue) -> int:
    return axis_of(constant_integers(op, number, "axis").item(), len(shape_of(value.type)))


def sizes_in(emit: Emitter, op: Operation, number: int) -> list[Size] | None:
    """The elements of an operand, if it is a constant vector of integers or comes from shapes."""
    value = ranked_operand(emit, op, number)
    if not is_integer(element_of(value.type)) or len(shape_of(value.type)) > 1:
        return None
    if (values := computed_constant(value)) is not None:
        return values.ravel().tolist()
    if not isinstance(vector := defining_op(value), tensor.FromElementsOp):
        return None
    return [_size_in(emit, scalar) for scalar in vector.operands]


def known_sizes(emit: Emitter, op: Operation, number: int, role: str) -> list[Size]:
    if (sizes := sizes_in(emit, op, number)) is None:
        raise Unsupported(f"its {role} is neither constant nor taken from other shapes")
    return sizes


def is_listed(value: SSAValue) -> bool:
    return isinstance(defining_op(value), tensor.FromElementsOp)


def listed_sizes(emit: Emitter, op: Operation, number: int) -> list[Size] | None:
    """The elements of an operand that comes from shapes."""
    return sizes_in(emit, op, number) if is_listed(ranked_operand(emit, op, number)) else None


def _size_in(emit: Emitter, scalar: SSAValue) -> Size:
    if (constant := constant_value(scalar)) is not None:
        return int(constant)
    cast = defining_op(scalar)
    return cast.input if isinstance(cast, arith.IndexCastOp) else emit.convert(scalar, IndexType())


def origin_of(size: Size) -> Size | tuple[SSAValue, int]:
    """The tensor and the axis that a size was read off, or else the size itself."""
    dim = None if isinstance(size, int) else defining_op(size)
    if isinstance(dim, tensor.DimOp) and (axis := constant_value(dim.index)) is not None:
        return dim.source, int(axis)
    return size


def vector(emit: Emitter, op: Operation, sizes: list[Size], is_scalar: bool = False) -> SSAValue:
    """Sizes in the type of the op's result."""
    element = element_of(op.results[0].type)
    scalars = [emit.convert(emit.operand(size, element), element) for size in sizes]
    type = TensorType(element, [] if is_scalar else [len(sizes)])
    return emit.value(tensor.FromElementsOp.create(operands=scalars, result_types=[type]))


def _range(emit: Emitter, op: Operation) -> SSAValue:
    """Lists the axes of the Transpose around a Softmax, or the positions of a text's tokens."""
    bounds = [size for number in range(3) for size in sizes_in(emit, op, number) or ()]
    element = element_of(op.results[0].type)
    match bounds:
        case [int(start), int(stop), int(step)] if len(range(start, stop, step)) <= _MAX_RANGE:
            return emit.tensor_constant(np.arange(start, stop, step), element)
        case [int(start), SSAValue() as stop, 1]:

            def number(emit: Emitter) -> SSAValue:
                return emit.convert(emit.add(emit.loop_index(0), start), element)

            is_size = not start and isinstance(defining_op(stop), tensor.DimOp)
            count = stop if is_size else emit.max(emit.sub(stop, start), 0)
            return emit.map([count], element, number)
        case _:
            raise Unsupported(
                f"it is imported only for up to {_MAX_RANGE} constant integers, or up to a size"
            )


def _shape(emit: Emitter, op: Operation) -> SSAValue:
    return vector(emit, op, emit.sizes(ranked_operand(emit, op, 0)))


def _product(emit: Emitter, op: Operation) -> SSAValue:
    """Multiplies sizes, as a dense layer does to make a matrix of its input."""
    sizes = sizes_in(emit, op, 0)
    if sizes is None or constant_integers(op, 1, "axes").ravel().tolist() not in ([0], [-1]):
        raise Unsupported("it is imported only for the sizes of a shape")
    return vector(emit, op, [emit.size_product(sizes)], not attribute(op, "keep_dims", False))


def _fill(emit: Emitter, op: Operation) -> SSAValue:
    sizes, filler = known_sizes(emit, op, 0, "shape"), ranked_operand(emit, op, 1)
    if shape_of(filler.type) or any(isinstance(size, int) and size < 0 for size in sizes):
        raise ValueError("it needs sizes that are not negative, and one value")
    constant = constant_value(filler)
    number = emit.scalar(filler) if constant is None else constant.item()
    return emit.filled(sizes, number, element_of(filler.type))


def _filled_like(emit: Emitter, op: Operation, number: int) -> SSAValue:
    value = ranked_operand(emit, op, 0)
    return emit.filled(emit.sizes(value), number, element_of(value.type))


def _broadcast_to(emit: Emitter, op: Operation) -> SSAValue:
    value, sizes = ranked_operand(emit, op, 0), known_sizes(emit, op, 1, "shape")
    result = broadcast_to(emit, value, sizes)
    if merge_shapes(shape_of(result.type), shape := static_shape(sizes)) is None:
        raise ValueError(f"{value.type} cannot be broadcast to {format_shape(shape)}")
    return result


IMPORTERS: Importers = {
    "tf.Range": (3, _range),
    "tf.Shape": (1, _shape),
    "tf.Prod": (2, _product),
    "tf.Fill": (2, _fill),
    "tf.ZerosLike": (1, partial(_filled_like, number=0)),
    "tf.OnesLike": (1, partial(_filled_like, number=1)),
    "tf.BroadcastTo": (2, _broadcast_to),
}
