"""A dense layer whose input is quantized at run time, as a `qnn.matmul` and one scaling."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp, f32, i8, i32
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import read_codes, splat_of
from quantdialect.analysis.reductions import Product, reduction_of
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.builder.values import live_ops
from quantdialect.dialect import DequantizeCastOp, DequantizeOp
from quantdialect.dialect.qnn import MatmulOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.rewriting.casts import as_whole_numbers, codes_of
from quantdialect.rewriting.dynamic import dense_channel_axis

_LONGEST_SUM = 2**31 // (255 * 128)


def form_dynamic_products(module: ModuleOp) -> None:
    """Forms each product of bytes on one run-time grid with constant symmetric int8 weights."""
    for x in live_ops(module, DequantizeOp):
        if x.sorted_axes or x.storage.bits != 8 or x.expressed_type != f32:
            continue
        for user in dict.fromkeys(use.operation for use in x.result.uses):
            product = reduction_of(user)
            if isinstance(product, Product) and user.operands[product.lhs] is x.result:
                _form(user, product, x)


def _form(op: Operation, product: Product, x: DequantizeOp) -> None:
    weights, axis = op.operands[product.rhs].owner, dense_channel_axis(product)
    if axis is None or not isinstance(weights, DequantizeCastOp) or weights.attributes:
        return
    type, codes = element_of(weights.input.type), read_codes(weights.input)
    if codes is None or not isinstance(type, UniformType) or type.zero_point_array.any():
        return
    is_int8 = type.storage_type == i8 and type.is_signed and type.expressed_type == f32
    has_channels = type.blocks() in ({}, {axis: (codes.shape[axis], 1)})
    if not (is_int8 and has_channels and element_of(op.results[0].type) == f32):
        return
    if codes.shape[1 - axis] > _LONGEST_SUM:
        return

    emit, is_signed = Emitter.before(op), x.storage.is_signed
    lhs = as_whole_numbers(emit, x.input, is_signed)
    rhs = as_whole_numbers(emit, codes_of(emit, weights.input))
    sums = codes_of(emit, emit.value(MatmulOp(lhs, rhs, transpose_rhs=axis == 0)))

    def centered(emit: Emitter, total: SSAValue, zero: SSAValue, column: SSAValue) -> SSAValue:
        return emit.sub(total, emit.mul(emit.convert(zero, i32, is_signed), column))

    def real(emit: Emitter, total: SSAValue, *scales: SSAValue) -> SSAValue:
        return emit.mul(emit.convert(total, f32), emit.mul(*scales))

    columns = emit.tensor_constant(codes.sum(1 - axis, np.int32), i32)
    scales = emit.tensor_constant(type.scale_array.ravel().astype(np.float32), f32)
    sums = broadcasting(emit, centered, sums, x.zero_point, columns)
    result = broadcasting(emit, real, sums, x.scale, scales, element=f32)
    if splat_of(start := product.loop.outputs[0]) != 0:
        result = broadcasting(emit, Emitter.add, emit.as_shape(result, shape_of(start.type)), start)
    replace(op, emit.as_type(result, op.results[0].type))
