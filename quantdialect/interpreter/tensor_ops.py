"""The `tensor` dialect on NumPy. An array is changed in place only where the caller says so."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import DenseArrayBase
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.emitter import reassociation_of
from quantdialect.builder.missing_ops import NumElementsOp, ShapeOfOp, UnrankedReshapeOp
from quantdialect.builder.shapes import (
    DYNAMIC,
    element_of,
    is_unranked,
    merge_shapes,
    shape_of,
    without_unit_axes,
)
from quantdialect.builder.structured import padding_of
from quantdialect.interpreter.body import Values
from quantdialect.interpreter.functions import check_inside, element_at
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of


def run_tensor_op(op: Operation, values: Values, in_place: bool = False) -> Array | None:
    """The result of `op`, or None if it is not known here. `in_place` is for `insert_slice`."""
    operands = [values[operand] for operand in op.operands]

    def sizes(
        static: DenseArrayBase[Any] | Sequence[int], dynamic: Sequence[SSAValue]
    ) -> list[int]:
        given = (int(values[size]) for size in dynamic)
        stated = static.get_values() if isinstance(static, DenseArrayBase) else static
        return [next(given) if size == DYNAMIC else int(size) for size in stated]

    def window(op: tensor.ExtractSliceOp | tensor.InsertSliceOp, shape: Sequence[int]):
        starts, counts = sizes(op.static_offsets, op.offsets), sizes(op.static_sizes, op.sizes)
        steps = sizes(op.static_strides, op.strides)
        cuts = [slice(a, a + n * s, s) for a, n, s in zip(starts, counts, steps, strict=True)]
        if [len(range(size)[cut]) for size, cut in zip(shape, cuts, strict=True)] != counts:
            raise ValueError(f"its slice does not lie inside a tensor of shape {list(shape)}")
        return tuple(cuts)

    match op:
        case tensor.CastOp():
            type, shape = op.dest.type, operands[0].shape
            if not is_unranked(type) and merge_shapes(shape_of(type), shape) is None:
                raise ValueError(f"it needs a {type}, but has a tensor of shape {list(shape)}")
            return operands[0]
        case tensor.DimOp():
            return np.array(operands[0].shape[int(operands[1])], np.int64)
        case tensor.EmptyOp():
            zero = np.zeros((), dtype_of(element_of(op.tensor.type)))
            return np.broadcast_to(zero, sizes(shape_of(op.tensor.type), op.dynamic_sizes))
        case tensor.SplatOp():
            return np.broadcast_to(operands[0], sizes(shape_of(op.result.type), op.dynamicSizes))
        case tensor.FromElementsOp():
            return np.stack(operands).reshape(shape_of(op.result.type))
        case tensor.ExtractOp():
            return element_at(*operands)
        case tensor.InsertOp():
            check_inside(*operands[1:])
            result = np.array(operands[1])
            result[tuple(operands[2:])] = operands[0]
            return result
        case tensor.ExpandShapeOp():
            return operands[0].reshape(sizes(op.static_output_shape, op.dynamic_output_shape))
        case tensor.CollapseShapeOp():
            shape = operands[0].shape
            groups = reassociation_of(op)
            return operands[0].reshape(
                [math.prod(shape[axis] for axis in group) for group in groups]
            )
        case ShapeOfOp():
            return np.array(operands[0].shape, np.int64)
        case NumElementsOp():
            return np.asarray(operands[0].prod())
        case tensor.ReshapeOp() | UnrankedReshapeOp():
            return operands[0].reshape(operands[1].tolist())
        case tensor.ConcatOp():
            return np.concatenate(operands, op.dim.value.data)
        case tensor.ExtractSliceOp():
            part = operands[0][window(op, operands[0].shape)]
            return part.reshape(without_unit_axes(part.shape, shape_of(op.result.type)))
        case tensor.InsertSliceOp():
            result = operands[1] if in_place else np.array(operands[1])
            part = result[(*window(op, result.shape), ...)]
            part[...] = operands[0].reshape(part.shape)
            return result
        case tensor.PadOp():
            low, high = sizes(op.static_low, op.low), sizes(op.static_high, op.high)
            inner = [slice(a, a + size) for a, size in zip(low, operands[0].shape, strict=True)]
            shape = [cut.stop + after for cut, after in zip(inner, high, strict=True)]
            result = np.full(shape, values[padding_of(op)], operands[0].dtype)
            result[tuple(inner)] = operands[0]
            return result
        case _:
            return None
