"""
QLinearConv, QLinearMatMul and QGemm. They become `qnn` ops if types can hold their scales and zero
points, and otherwise loops with the same arithmetic.
"""

from dataclasses import replace

import numpy as np
from onnx import TensorProto
from xdsl.dialects.builtin import f32, i8
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.dialect import qnn
from quantdialect.dialect.binding import mark_inexact
from quantdialect.dialect.qnn.base import window_options
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.onnx.grids import codes_from, optional_grid, runtime_of, typed
from quantdialect.frontends.onnx.integers import (
    IntegerOperand,
    conv_sums,
    matmul_sums,
    rescaled_here,
)
from quantdialect.frontends.onnx.microsoft import microsoft_ops
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.quantization import storage_of_data_type
from quantdialect.frontends.onnx.tensors import Computed, Constant, Tensor
from quantdialect.frontends.onnx.windows import layouts, sliding_window
from quantdialect.semantics import affine
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.semantics.runtimes.arithmetic import product_problem
from quantdialect.semantics.runtimes.onnxruntime import rescale


def _conv(node: Node) -> Tensor:
    window, (layout, filter_layout) = sliding_window(node, node.shape(3)[2:]), layouts(node.rank)
    x, w, y = optional_grid(node, 0, 1), optional_grid(node, 3, 4, 0), optional_grid(node, 7, 6)
    bias = _bias(node, 8)
    if x and w and y:
        sums = qnn.ConvOp(
            typed(node, 0, x),
            typed(node, 3, w),
            bias,
            layout=layout,
            filter_layout=filter_layout,
            **window_options(window),
            groups=node.attribute("group", 1),
        )
        return _requantized(node, sums, y, "conv")
    image, filter = IntegerOperand.of(node, 0, 2, -1), IntegerOperand.of(node, 3, 5, -node.rank)
    # In the result, channels lie one axis further back than in the filter.
    channels = replace(filter, axis=1 - node.rank)
    scales = image.aligned(node.emit, node.tensor(1)), channels.aligned(node.emit, node.tensor(4))
    bias = bias and channels.aligned(node.emit, node.tensor(8))
    return _rescaled(node, conv_sums(node, image, filter), bias, scales, 6)


def _product(node: Node, bias: SSAValue | None, result: int, alpha: float = 1) -> Tensor:
    """
    Emits a rescaled matrix product. `result` is the number of the input that holds the result's
    scale.
    """
    flips = [bool(node.attribute(name, 0)) for name in ("transA", "transB")]
    columns = max(len(node.shape(3)) - 1 - flips[1], 0)
    a, b = optional_grid(node, 0, 1), optional_grid(node, 3, 4, columns)
    y = node.has(result) and optional_grid(node, result + 1, result)
    if a and b and y and alpha > 0 and DYNAMIC not in node.shape(3):
        # ONNX Runtime folds alpha into the first scale.
        scale = np.float32(alpha) * a.scale_array.astype(np.float32)
        a = uniform_type(a.storage, f32, scale, a.zero_point_array, None)
        operands = typed(node, 0, a), typed(node, 3, b)
        sums = qnn.MatmulOp(*operands, bias, transpose_lhs=flips[0], transpose_rhs=flips[1])
        kernel = "matmul" if node.tensor(3).is_constant else "batch_matmul"
        return _requantized(node, sums, y, kernel)
    factors = IntegerOperand.of(node, 0, 2, -2), IntegerOperand.of(node, 3, 5, -1)
    lhs, rhs = (
        replace(factor, codes=_transposed(node.emit, factor.codes)) if flip else factor
        for factor, flip in zip(factors, flips, strict=True)
    )
    scales = lhs.aligned(node.emit, node.tensor(1)), rhs.aligned(node.emit, node.tensor(4))
    return _rescaled(node, matmul_sums(node.emit, lhs, rhs), bias, scales, result, alpha)


def _gemm(node: Node) -> Tensor:
    if len(node.shape(0)) != 2 or len(node.shape(3)) != 2:
        raise ValueError("it needs two matrices")
    return _product(node, _bias(node, 6), 7, node.attribute("alpha", 1.0))


def _bias(node: Node, number: int) -> SSAValue | None:
    if node.has(number) and node.data_type(number) != TensorProto.INT32:
        raise ValueError("its bias must be int32")
    return node.input(number) if node.has(number) else None


def _transposed(emit: Emitter, matrix: Tensor) -> Tensor:
    if (values := matrix.array()) is not None:
        return Constant(values.T)
    return Computed(emit.transpose(matrix.value(emit), [1, 0]), matrix.data_type)


def _requantized(node: Node, sums: Operation, type: UniformType, kernel: str) -> Tensor:
    sums.verify_()
    runtime = runtime_of(node)
    op = qnn.RequantizeOp(node.emit.value(sums), type, kernel=kernel, runtime=runtime)
    if problem := product_problem(runtime_named(runtime), op):
        mark_inexact(op, problem, runtime)
    return codes_from(node, op)


def _rescaled(
    node: Node,
    sums: SSAValue,
    bias: SSAValue | None,
    scales: tuple[SSAValue, SSAValue],
    result: int,
    alpha: float = 1,
) -> Tensor:
    """
    Rescales sums. Without a scale for the result, which only QGemm may leave out, the result is
    real.
    """
    emit = node.emit
    if bias is not None:
        sums = broadcasting(emit, Emitter.add, sums, bias)

    def unit(emit: Emitter, a: SSAValue, b: SSAValue) -> SSAValue:
        return emit.mul(emit.mul(emit.convert(a, f32), alpha), emit.convert(b, f32))

    def real(emit: Emitter, total: SSAValue, unit: SSAValue) -> SSAValue:
        return emit.mul(emit.convert(total, f32), unit)

    units = broadcasting(emit, unit, *scales, element=f32)
    if not node.has(result):
        return Computed(rescaled_here(broadcasting(emit, real, sums, units, element=f32)))
    storage = storage_of_data_type(node.data_type(result + 1))

    def code(
        emit: Emitter, total: SSAValue, unit: SSAValue, scale: SSAValue, zero: SSAValue
    ) -> SSAValue:
        ratio = emit.div(unit, emit.convert(scale, f32))
        zero = emit.convert(zero, f32, storage.is_signed)
        return affine.saturate(emit, rescale(emit, emit.convert(total, f32), ratio, zero), storage)

    grid = [reshape(emit, node.input(number), []) for number in (result, result + 1)]
    codes = broadcasting(emit, code, sums, units, *grid, element=i8)
    return Computed(rescaled_here(codes), node.data_type(result + 1))


CONVERTERS: dict[str, Converter] = {
    "QLinearConv": _conv,
    "QLinearMatMul": lambda node: _product(node, None, 6),
    **microsoft_ops({"QGemm": _gemm}),
}
