"""ONNX Runtime's ops on weights in blocks. Each is a blocked DequantizeLinear and a float op."""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype
from xdsl.ir import SSAValue

from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import reshape, sliced
from quantdialect.builder.shapes import Shape, format_shape
from quantdialect.builder.windows import add_bias
from quantdialect.frontends.onnx import indexing
from quantdialect.frontends.onnx.microsoft import microsoft_ops
from quantdialect.frontends.onnx.node import Node, Result
from quantdialect.frontends.onnx.packed import Lanes
from quantdialect.frontends.onnx.quantization import dequantize
from quantdialect.frontends.onnx.tensors import Computed, Constant, Tensor
from quantdialect.support.elements import bit_width


def _positive(node: Node, name: str, default: int = 0) -> int:
    number = node.attribute(name, default)
    if number < 1:
        raise ValueError(f"its attribute {name} must be a positive integer")
    return number


def _reshaped(node: Node, number: int, shape: Shape) -> Tensor:
    if math.prod(node.shape(number)) != math.prod(shape):
        shapes = format_shape(node.shape(number)), format_shape(shape)
        raise ValueError(f"its input {number} has the shape {shapes[0]}, but needs {shapes[1]}")
    if (values := node.constant(number)) is not None:
        return Constant(values.reshape(shape))
    return Computed(reshape(node.emit, node.input(number), shape), node.data_type(number))


def _zero_points_of(codes: Lanes, node: Node, number: int, shape: Shape) -> Tensor:
    """
    Reads the zero points. They default to the middle code. If they are packed, each row is filled
    to whole bytes.
    """
    bits, (*rows, count) = bit_width(codes.element), shape or (1,)
    if not node.has(number):
        middle = np.array(1 << (bits - 1), tensor_dtype_to_np_dtype(codes.data_type))
        return Constant(np.broadcast_to(middle, shape))
    if node.data_type(number) != TensorProto.UINT8:
        return _reshaped(node, number, shape)
    lanes = Lanes(node.tensor(number), bits, [*rows, count + -count % (8 // bits)])
    return Constant(lanes.array()[..., :count])


def _dequantized(node: Node, axis: int, block: int, *inputs: Tensor | None) -> SSAValue:
    return dequantize(replace(node, inputs=inputs, attributes={"axis": axis, "block_size": block}))


def _matmul_n_bits(node: Node) -> SSAValue:
    emit, bits = node.emit, _positive(node, "bits", 4)
    length, rows, block = (_positive(node, name) for name in ("K", "N", "block_size"))
    if node.attribute("weight_prepacked", 0):
        raise ValueError("its weights are prepacked for one kind of processor")
    if node.has(4) and not np.array_equal(node.known(4, "g_idx"), np.arange(length) // block):
        raise ValueError("its g_idx puts rows into blocks out of order, which is not supported")
    if node.element(2) != node.element():
        raise ValueError(f"its scales are {node.element(2)}, but its input is {node.element()}")
    blocks = -(-length // block)
    codes = Lanes(node.tensor(1), bits, [rows, blocks * block])
    scales = _reshaped(node, 2, (rows, blocks))
    zero_points = _zero_points_of(codes, node, 3, (rows, blocks))
    weights = sliced(
        emit, _dequantized(node, 1, block, codes, scales, zero_points), {1: range(length)}
    )
    total = matmul(emit, node.input(0), weights, transpose_rhs=True)
    bias = _reshaped(node, 5, (rows,)).value(emit) if node.has(5) else None
    return add_bias(emit, total, bias, node.rank - 1, node.element())


def _gather_block_quantized(node: Node) -> Result | list[Tensor]:
    codes, zero_points = node.tensor(0), node.tensor(3) if node.has(3) else None
    axis = node.axis(node.attribute("quantize_axis", 1))
    block = node.attribute("block_size", 128) or node.shape()[axis]
    if codes.data_type == TensorProto.UINT8:
        bits, (*rows, length) = _positive(node, "bits", 4), node.shape()
        codes = Lanes(codes, bits, [*rows, length * 8 // bits])
        zero_points = _zero_points_of(codes, node, 3, node.shape(2))
    if node.data_type(1) not in (TensorProto.INT32, TensorProto.INT64):
        raise ValueError(f"its indices must be int32 or int64, not {node.element(1)}")
    table = Computed(_dequantized(node, axis, block, codes, node.tensor(2), zero_points))
    attributes = {"axis": node.attribute("gather_axis", 0)}
    gather = replace(node, inputs=[table, node.tensor(1)], attributes=attributes)
    return gather.convert(indexing.CONVERTERS["Gather"])


CONVERTERS = microsoft_ops(
    {"MatMulNBits": _matmul_n_bits, "GatherBlockQuantized": _gather_block_quantized}
)
