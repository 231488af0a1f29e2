"""Arithmetic, activations, softmax and conversions."""

import math
from functools import partial

from xdsl.dialects.builtin import f32
from xdsl.ir import OpResult, SSAValue

from quantdialect.builder.arithmetic import magnitude
from quantdialect.builder.broadcasting import broadcasting, converted, mapped
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.reductions import softmax
from quantdialect.builder.shapes import element_of
from quantdialect.dialect import QuantizeCastOp, UniformQuantizedType
from quantdialect.dialect.base import flag
from quantdialect.dialect.qnn import (
    ActivationOp,
    AddOp,
    MaximumOp,
    MinimumOp,
    MulOp,
    PreluOp,
    RequantizeOp,
    SoftmaxOp,
    SubOp,
)
from quantdialect.dialect.qnn.base import UNCLAMPED
from quantdialect.dialect.qnn.elementwise import BinaryOp
from quantdialect.dialect.qnn.selections import ExtremumOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.tflite.node import (
    CLAMPS,
    Converter,
    Node,
    bare,
    is_quantized,
    is_real,
    one_grid,
    retyped,
)
from quantdialect.params import Rounding
from quantdialect.params.functions import Activation, Function
from quantdialect.semantics.functions import real_activation, real_prelu
from quantdialect.semantics.runtimes import runtime_named
from quantdialect.semantics.runtimes.tflite_activations import power_of_two


def activated(node: Node, codes: SSAValue) -> SSAValue:
    """The fused activation of a kernel that only picks codes or plain numbers."""
    value = retyped(node.emit, codes, node.type)
    if not is_quantized(value) or node.clamp == UNCLAMPED:
        return node.clamped(value)
    return requantized(node, value, "relu")


def requantized(node: Node, value: SSAValue, usual_kernel: str) -> SSAValue:
    """Emits an operator's last step, which applies its fused activation."""
    kernel = runtime_named(node.runtime).rescaling_kernel(node.operator, usual_kernel)
    return node.checked(RequantizeOp(value, node.type, kernel=kernel, **node.rescaling))


def binary(kind: type[BinaryOp], on_plain_numbers: Body, node: Node) -> SSAValue:
    """Emits `kind` for codes, and a loop for floats and wide integers."""
    lhs, rhs = node.broadcast_inputs()
    if not is_quantized(lhs):
        _check_same_type(lhs, rhs)
        if not is_real(lhs) and (kind is PreluOp or node.output.type not in ("INT32", "INT64")):
            raise ValueError(f"its {node.output.type} tensors have no scale")
        return node.clamped(broadcasting(node.emit, on_plain_numbers, lhs, rhs))
    if node.option("PotScaleInt16") and node.rules.shifts_int16_addends:
        lhs, rhs = _shifted_to_result(node, [lhs, rhs])
    return node.checked(kind(lhs, rhs, node.type, **node.rescaling))


def _shifted_to_result(node: Node, operands: list[SSAValue]) -> list[SSAValue]:
    """Rounds 16-bit addends first, as LiteRT does where all scales are powers of two."""
    result = one_grid(node.type)
    scales = [one_grid(element_of(operand.type)).scale for operand in operands]
    if node.output.type != "INT16" or None in map(power_of_two, (*scales, result.scale)):
        return operands

    def shifted(operand: SSAValue, scale: float) -> SSAValue:
        ratio = 2.0 ** round(math.log2(scale / result.scale))
        exact = UniformQuantizedType(result.storage, f32, result.scale * ratio)
        operand = retyped(node.emit, operand, exact)
        if ratio == 1:
            return operand
        # This kernel rounds once, with ties away from zero.
        return node.checked(RequantizeOp(operand, result, kernel="matmul", runtime=node.runtime))

    return list(map(shifted, operands, scales))


def _check_same_type(lhs: SSAValue, rhs: SSAValue) -> None:
    if element_of(lhs.type) != element_of(rhs.type):
        raise ValueError(f"its inputs are {lhs.type} and {rhs.type}, whose elements differ")


def has_one_grid(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), UniformQuantizedType)


def _extreme(kind: type[ExtremumOp], pick: Body, node: Node) -> SSAValue:
    """The kernels compare codes, whatever their scales."""
    inputs = node.broadcast_inputs()
    if isinstance(node.type, UniformQuantizedType):
        return node.checked(kind(*(retyped(node.emit, value, node.type) for value in inputs)))
    lhs, rhs = (bare(node.emit, value) for value in inputs)
    is_signed = node.output.type != "UINT8"
    _check_same_type(lhs, rhs)
    return broadcasting(node.emit, partial(pick, is_signed=is_signed), lhs, rhs)


def _relu(node: Node) -> SSAValue:
    kind, value, type = node.operator.kind, node.input(0), node.type
    if kind == "RELU_N1_TO_1":
        node.borrow_kernel("")
        if node.output.type == "INT16":
            node.lacks_kernel("int16")
    if is_real(value):
        return node.clamped(value, CLAMPS[kind])
    if kind == "RELU6" and node.rules.relu6_only_clamps:
        # This kernel only clamps, on the input's grid.
        type = element_of(value.type)
    op = RequantizeOp(value, type, kernel="relu", runtime=node.runtime, clamp=CLAMPS[kind])
    return node.checked(op)


def _fixed_grid(node: Node, bits: int, zero_point: int) -> UniformQuantizedType:
    """Steps of 2^-bits, which a kernel gives whatever the file says."""
    return UniformQuantizedType(one_grid(node.type).storage, f32, 2.0**-bits, zero_point)


def _activation(function: Function, node: Node) -> SSAValue:
    value, type = node.input(0), node.type
    alpha = float(node.option("Alpha")) if function == Function.LEAKY_RELU else None
    if function == Function.GELU and node.option("Approximate"):
        function = Function.GELU_TANH
    if function == Function.ABS and not is_quantized(value):
        return mapped(node.emit, value, magnitude)
    if is_real(value):
        formula = partial(real_activation, activation=Activation(function, alpha or 0.0))
        return node.emit.elementwise(value, element_of(value.type), formula)
    if function in (Function.LOGISTIC, Function.TANH):
        if node.output.type == "INT16":
            type = _fixed_grid(node, 15, 0)
        elif node.rules.fixes_activation_grids:
            type = _fixed_grid(node, *((8, -128) if function == Function.LOGISTIC else (7, 0)))
    op = ActivationOp(value, type, function=function, alpha=alpha, runtime=node.runtime)
    return node.checked(op)


def last_axis(node: Node) -> int:
    """Gives the axis of an operator that combines each row's elements."""
    if not (rank := len(node.shape(0))):
        raise ValueError("its input must have rank 1 or more")
    if rank == 1:
        node.works_along_first_axis()
    return rank - 1


def _softmax(node: Node) -> SSAValue:
    emit, value, beta = node.emit, node.input(0), float(node.option("Beta"))
    axis = last_axis(node)
    if is_real(value):
        if beta != 1:
            value = emit.elementwise(value, element_of(value.type), partial(Emitter.mul, b=beta))
        return softmax(emit, value, [axis])
    storage = one_grid(node.type).storage
    is_wide = node.tensor(0).type == "INT16"
    type = _fixed_grid(node, 15, 0) if is_wide else _fixed_grid(node, storage.bits, storage.min)
    if node.rules.reads_softmax_scale and not is_wide:
        # The kernel adds no zero point to unsigned codes.
        grid = one_grid(node.type)
        type = UniformQuantizedType(storage, f32, grid.scale, grid.zero_point * storage.is_signed)
    return node.checked(SoftmaxOp(value, type, beta=beta, runtime=node.runtime))


def _quantize(node: Node) -> SSAValue:
    value = node.input(0)
    if node.output.scales.size > 1:
        node.borrow_kernel("per-channel")
    if is_real(value):
        runtime, type, rounding = runtime_named(node.runtime), node.type, Rounding.NEAREST_AWAY
        kernel = None
        if isinstance(type, UniformType) and (
            kernel := runtime.quantize_kernel(type, node.shape(0))
        ):
            rounding = runtime.quantize_rounding(type)
        cast = QuantizeCastOp(value, type, rounding=rounding, kernel=kernel)
        # What a converter left in floats, the runtime computes in floats.
        cast.keeps_floats = flag(isinstance(value, OpResult))
        return node.checked(cast)
    return node.checked(RequantizeOp(value, node.type, runtime=node.runtime))


def _dequantize(node: Node) -> SSAValue:
    if not is_real(value := node.input(0)):
        if node.tensor(0).scales.size > 1:
            node.borrow_kernel("per-channel")
        return node.reals(value)
    node.borrow_kernel("f16")
    return converted(node.emit, value, f32)


UNARY: dict[str, Converter] = {
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), _relu),
    **{
        function.name: partial(_activation, function)
        for function in Function
        if function != Function.GELU_TANH
    },
    "QUANTIZE": _quantize,
    "DEQUANTIZE": _dequantize,
}
CONVERTERS: dict[str, Converter] = {
    "ADD": partial(binary, AddOp, Emitter.add),
    "SUB": partial(binary, SubOp, Emitter.sub),
    "MUL": partial(binary, MulOp, Emitter.mul),
    "PRELU": partial(binary, PreluOp, real_prelu),
    "MAXIMUM": partial(_extreme, MaximumOp, Emitter.max),
    "MINIMUM": partial(_extreme, MinimumOp, Emitter.min),
    "SOFTMAX": _softmax,
    **UNARY,
}
