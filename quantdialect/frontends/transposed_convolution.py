"""A transposed convolution is a plain one with the flipped filter, over an input with gaps."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import sliced
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.builder.windows import WindowAxis
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.uniform import UniformType


def transposed_window(forward: WindowAxis, extra: int) -> WindowAxis:
    """The window that takes `forward`'s result back to its input, with `extra` more at the end."""
    reach = forward.extent - 1
    before, after = reach - forward.before, reach - forward.after + extra
    return WindowAxis(forward.size, 1, forward.dilation, before, after, forward.stride)


def flipped(emit: Emitter, filter: SSAValue, axes: Sequence[int]) -> SSAValue:
    """Reverses a filter along some axes. Constant weights stay constants, also behind casts."""
    shape, op = shape_of(filter.type), defining_op(filter)
    if (values := constant_value(filter)) is not None:
        return emit.tensor_constant(np.flip(values, tuple(axes)), element_of(filter.type))
    if isinstance(op, linalg.TransposeOp):
        order = op.permutation.get_values()
        return emit.transpose(flipped(emit, op.inputs[0], [order[axis] for axis in axes]), order)
    casts: list[Operation] = []
    while isinstance(op, DequantizeCastOp | QuantizeCastOp | StorageCastOp):
        casts.append(op)
        op = defining_op(op.input)
    elements = [element_of(type) for cast in casts for type in cast.result_types]
    if not casts or any(_varies_along(element, axes) for element in elements):
        return sliced(emit, filter, {axis: range(shape[axis])[::-1] for axis in axes})
    value = flipped(emit, casts[-1].operands[0], axes)
    for cast in reversed(casts):
        value = emit.value(cast.clone({cast.operands[0]: value}))
    return value


def _varies_along(element: Attribute, axes: Sequence[int]) -> bool:
    return isinstance(element, UniformType) and any(axis in element.blocks() for axis in axes)
