"""What the recurrent layers share: checked operands, state, and their products and activations."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from xdsl.dialects.builtin import NameLoc, NoneAttr, StringAttr, f32
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import mapped
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import element_of, format_shape
from quantdialect.dialect import DequantizeCastOp, UniformQuantizedType
from quantdialect.dialect.base import flag
from quantdialect.dialect.qnn import MatmulOp
from quantdialect.frontends.tflite.hybrid import HybridLayer
from quantdialect.frontends.tflite.node import (
    CLAMPS,
    Node,
    bare,
    element_type,
    is_real,
    retyped,
)
from quantdialect.frontends.tflite.reader import FileTensor, quoted
from quantdialect.params.functions import Activation, Function
from quantdialect.semantics.functions import real_activation
from quantdialect.support.diagnostics import location_name


def operand(
    node: Node,
    number: int,
    role: str,
    shape: Sequence[int],
    types: Sequence[str],
    seen_as: Sequence[int] | None = None,
) -> SSAValue:
    """
    Reads weights or a bias, which must have this shape and one of these types. The result has the
    shape `seen_as`, and no zero point, since the kernels read none.
    """
    if not node.has(number):
        raise ValueError(f"it lacks its {role}")
    tensor, value = node.tensor(number), node.input(number)
    if tensor.type not in types or node.shape(number) != tuple(shape):
        needed = f"{' or '.join(types)} {format_shape(shape)}"
        given = f"{tensor.type} {format_shape(node.shape(number))}"
        raise ValueError(f"its {role} must be {needed}, but {quoted(tensor)} is {given}")
    codes, seen_as = bare(node.emit, value), seen_as or shape
    if tensor.data is not None and seen_as != shape:
        codes = node.emit.tensor_constant(tensor.data.reshape(seen_as), element_of(codes.type))
    codes = reshape(node.emit, codes, seen_as)
    if tensor.type not in ("INT8", "INT16"):
        return codes
    return retyped(node.emit, codes, regridded(grid_of(tensor), zero_point=0))


def state(node: Node, number: int, role: str, shape: Sequence[int], type: str) -> SSAValue:
    """Reads a variable's codes or floats, in `shape`."""
    tensor = node.tensor(number)
    if not tensor.is_variable:
        raise ValueError(f"its {role} must be a variable, which {quoted(tensor)} is not")
    if tensor.type != type or math.prod(tensor.shape) != math.prod(shape):
        given = f"{tensor.type} {format_shape(tensor.shape)}"
        raise ValueError(
            f"its {role} must be {math.prod(shape)} values of {type} for a batch of {shape[0]}, "
            f"but {quoted(tensor)} is {given}"
        )
    return reshape(node.emit, node.codes(number), shape)


def keep(node: Node, number: int, codes: SSAValue) -> None:
    """Makes `codes` the next value of a variable."""
    node.assign(number, reshape(node.emit, codes, node.tensor(number).shape))


def part(node: Node, name: str) -> Node:
    """Gives a node whose ops are named `LAYER/name`, so that reports tell the steps apart."""
    path = StringAttr(f"{location_name(node.emit.location)}/{name}")
    return replace(node, emit=Emitter(node.emit.point, NameLoc(path, NoneAttr())))


def grid_of(tensor: FileTensor) -> UniformQuantizedType:
    if not isinstance(type := element_type(tensor), UniformQuantizedType):
        raise ValueError(f"tensor {quoted(tensor)} must have one scale, not {tensor.scales.size}")
    return type


def regridded(
    grid: UniformQuantizedType, scale: float | None = None, zero_point: int | None = None
) -> UniformQuantizedType:
    zero_point = grid.zero_point if zero_point is None else zero_point
    return UniformQuantizedType(grid.storage, f32, scale or grid.scale, zero_point)


def real_product(node: Node, rows: SSAValue, weights: SSAValue, number: int) -> SSAValue:
    """Multiplies rows of floats by the rows of input `number`, which are floats or codes."""
    if is_real(weights):
        return matmul(node.emit, rows, weights, transpose_rhs=True)
    # A hybrid layer takes its weights for its second input.
    node = replace(node, operator=replace(node.operator, inputs=[None, node.tensor(number)]))
    layer = HybridLayer(node, weights, 0, not node.option("AsymmetricQuantizeInputs"))
    return layer.apply(rows, [1], partial(MatmulOp, transpose_rhs=True))


def as_floats(node: Node, weights: SSAValue) -> SSAValue:
    """Dequantizes the weights that a hybrid layer applies to its state element by element."""
    if is_real(weights):
        return weights
    cast = DequantizeCastOp(weights)
    cast.keeps_floats = flag(True)
    return node.checked(cast)


def activation_of(node: Node) -> str:
    return node.choice("FusedActivationFunction", "ActivationFunctionType")


def activated(node: Node, value: SSAValue, name: str) -> SSAValue:
    """Applies an activation to floats. `name` is the schema's, or LOGISTIC."""
    if name in CLAMPS:
        return node.clamped(value, CLAMPS[name])
    if name not in ("TANH", "LOGISTIC"):
        raise ValueError(f"its activation {name} is not supported")
    return mapped(node.emit, value, partial(real_activation, activation=Activation(Function[name])))
