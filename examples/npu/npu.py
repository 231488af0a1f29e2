"""
A back end for an imaginary chip that has one instruction: a channels-last int8 convolution.

    pip install examples/npu
    xdsl-opt model.mlir -p form-qnn-ops,convert-qnn-to-npu,quant-to-arith

An ONNX model also needs `convert-qnn-to-channels-last`, after `form-qnn-ops`. To run or link the
result, add `convert-npu-to-calls`: `simulator.py` and `driver.c` define the function that it calls.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    TensorType,
    i8,
    i32,
    i64,
)
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.traits import SymbolTable
from xdsl.universe import Universe

from quantdialect import StorageCastOp, UniformQuantizedType, read_codes
from quantdialect.dialect import qnn


@irdl_op_definition
class NpuConvOp(IRDLOperation):
    """`start + sum(input * weights)` in i32. The chip knows nothing of scales or zero points."""

    name = "npu.conv"

    input = operand_def(TensorType.constr(i8))
    result = result_def(TensorType.constr(i32))

    weights = prop_def(DenseIntOrFPElementsAttr)
    """In the order output channel, row, column, input channel."""
    start = prop_def(DenseIntOrFPElementsAttr)
    strides = prop_def(DenseArrayBase)
    padding = prop_def(DenseArrayBase)
    padding_code = prop_def(IntegerAttr)


def dense(values: np.ndarray, element: IntegerType) -> DenseIntOrFPElementsAttr:
    type = TensorType(element, values.shape)
    return DenseIntOrFPElementsAttr.from_list(type, values.ravel().tolist())


def as_int8(type: UniformQuantizedType) -> UniformQuantizedType:
    """The same real numbers in signed codes: a uint8 code and its zero point are 128 less."""
    zero_point = type.zero_point_array.flat[0].item() - (0 if type.is_signed else 128)
    return UniformQuantizedType(i8, type.expressed_type, type.scale_array.flat[0], zero_point)


def fits_the_chip(op: qnn.ConvOp) -> bool:
    input, filter, sums = (value.type.element_type for value in (op.input, op.filter, op.result))
    return (
        (op.layout, op.groups) == ("NHWC", 1)
        and input.storage.name in ("i8", "u8")
        and (filter.storage.name, sums.storage.name) == ("i8", "i32")
        and -128 <= as_int8(input).zero_point <= 127
        and not filter.zero_point_array.any()
        and all(read_codes(operand) is not None for operand in op.operands[1:])
        and all(axis.dilation == axis.input_dilation == 1 for axis in op.window)
        and all(min(axis.before, axis.after) >= 0 for axis in op.window)
    )


class TakeOverConv(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: qnn.ConvOp, rewriter: PatternRewriter, /) -> None:
        if not fits_the_chip(op):
            return
        weights = read_codes(op.filter).transpose([op.filter_layout.index(a) for a in "OHWI"])
        input, type = op.input, op.input.type.element_type
        zero_point = as_int8(type).zero_point
        if not type.is_signed:
            # A table rounds nothing, so it suits any runtime that the module is bound to.
            input = rewriter.insert(qnn.LookupOp(input, np.arange(-128, 128), as_int8(type))).result
        bias = 0 if op.bias is None else read_codes(op.bias)
        # sum((x - zero_point) * w) is sum(x * w) - zero_point * sum(w).
        start = bias - zero_point * weights.sum(axis=(1, 2, 3), dtype=np.int64)
        padding = [amount for axis in op.window for amount in (axis.before, axis.after)]

        codes = StorageCastOp(input)
        conv = NpuConvOp(
            operands=[codes],
            result_types=[TensorType(i32, op.result.type.get_shape())],
            properties={
                "weights": dense(weights, i8),
                "start": dense(start, i32),
                "strides": DenseArrayBase.from_list(i64, [axis.stride for axis in op.window]),
                "padding": DenseArrayBase.from_list(i64, padding),
                "padding_code": IntegerAttr(zero_point, i8),
            },
        )
        conv.location = op.location
        # The sums get their scales back, so the `qnn.requantize` after them stays as it is.
        rewriter.replace(op, [codes, conv, StorageCastOp(conv, op.result.type)])


@dataclass(frozen=True)
class ConvertQnnToNpuPass(ModulePass):
    """Give the chip each convolution that it can run."""

    name = "convert-qnn-to-npu"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(TakeOverConv()).rewrite_module(op)


def any_size(element: IntegerType, rank: int) -> TensorType:
    return TensorType(element, [DYNAMIC_INDEX] * rank)


# The input, weights, start, strides, padding and padding code. With open sizes, one function
# serves every layer.
DRIVER_INPUTS = [
    *(any_size(i8, 4), any_size(i8, 4), any_size(i32, 1)),
    *(TensorType(i32, [2]), TensorType(i32, [4]), i8),
]
DRIVER_SUMS = any_size(i32, 4)


class CallTheDriver(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: NpuConvOp, rewriter: PatternRewriter, /) -> None:
        window = [dense(np.array(part.get_values()), i32) for part in (op.strides, op.padding)]
        settings = [op.weights, op.start, *window, op.padding_code]
        values = [op.input, *(rewriter.insert(arith.ConstantOp(each)).result for each in settings)]
        arguments = [
            value if value.type == type else rewriter.insert(tensor.CastOp(value, type))
            for value, type in zip(values, DRIVER_INPUTS, strict=True)
        ]
        call = func.CallOp("npu_conv", arguments, [DRIVER_SUMS])
        call.location = op.location
        rewriter.replace(op, [call, tensor.CastOp(call, op.result.type)])


@dataclass(frozen=True)
class ConvertNpuToCallsPass(ModulePass):
    """Replace the chip's instruction by a call to its driver, `@npu_conv`."""

    name = "convert-npu-to-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(CallTheDriver()).rewrite_module(op)
        driver = func.FuncOp.external("npu_conv", DRIVER_INPUTS, [DRIVER_SUMS])
        SymbolTable.insert_or_update(op, driver)


Npu = Dialect("npu", [NpuConvOp])

UNIVERSE = Universe(
    all_dialects={"npu": lambda: Npu},
    all_passes={
        ConvertQnnToNpuPass.name: lambda: ConvertQnnToNpuPass,
        ConvertNpuToCallsPass.name: lambda: ConvertNpuToCallsPass,
    },
)
