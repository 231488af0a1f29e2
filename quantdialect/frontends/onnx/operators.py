"""The QOperator form: ops on codes, which become `qnn` ops with ONNX Runtime's arithmetic."""

from dataclasses import replace
from functools import partial

import numpy as np
from xdsl.dialects.builtin import f32, i1, i8
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import concatenate, reshape, static_size
from quantdialect.builder.shapes import shape_of
from quantdialect.dialect import qnn
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.onnx.grids import codes_from, known_grid, runtime_of, typed
from quantdialect.frontends.onnx.microsoft import microsoft_ops
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.reductions import softmax_axes
from quantdialect.frontends.onnx.tensors import Computed, Constant, Tensor
from quantdialect.frontends.onnx.windows import layouts, sliding_window
from quantdialect.params import Rounding
from quantdialect.params.functions import Function
from quantdialect.semantics import affine
from quantdialect.semantics.affine import Grid
from quantdialect.semantics.runtimes import runtime_named


def _operand(node: Node, number: int) -> SSAValue:
    """The input with this number, in the type that the two after it describe."""
    return typed(node, number, known_grid(node, number, number + 1))


def _binary(kind: type[qnn.AddOp | qnn.MulOp], node: Node) -> Tensor:
    operands, type = (_operand(node, 0), _operand(node, 3)), known_grid(node, 0, 6)
    if node.data_type(0) != node.data_type(3):
        raise ValueError("its two inputs must have one type")
    return codes_from(node, kind(*operands, type, runtime=runtime_of(node)))


def _activation(function: Function, node: Node) -> Tensor:
    alpha = node.attribute("alpha", 0.01) if function == Function.LEAKY_RELU else None
    x, type = _operand(node, 0), known_grid(node, 0, 3)
    op = qnn.ActivationOp(x, type, function=function, alpha=alpha, runtime=runtime_of(node))
    return codes_from(node, op)


def _softmax(node: Node) -> Tensor:
    if not isinstance(opset := node.attributes.get("opset"), int):
        raise ValueError("its attribute opset is missing")
    emit, sizes = node.emit, node.emit.sizes(node.input(0))
    # Unlike Softmax's, its default axis is the last in every opset.
    axes = softmax_axes(replace(node, opset=opset, attributes={"axis": -1, **node.attributes}))
    rows = emit.collapse(
        node.input(0), [1] * axes[0] + [len(axes)] + [1] * (node.rank - 1 - axes[-1])
    )
    x = _operand(node.on(Computed(rows, node.data_type(0)), *node.inputs[1:]), 0)
    op = qnn.SoftmaxOp(x, known_grid(node, 0, 3), axis=axes[0], runtime=runtime_of(node))
    shares = codes_from(node, op).value(emit)
    return Computed(reshape(emit, shares, sizes) if len(axes) > 1 else shares, node.data_type(0))


def _image_layout(node: Node) -> str:
    layout, _ = layouts(node.rank)
    return f"N{layout[2:]}C" if node.attribute("channels_last", 0) else layout


def _global_average_pool(node: Node) -> Tensor:
    axes = [axis for axis, letter in enumerate(_image_layout(node)) if letter not in "NC"]
    for axis in axes:
        static_size(node.shape()[axis])
    x, type = _operand(node, 0), known_grid(node, 0, 3)
    return codes_from(
        node, qnn.MeanOp(x, type, axes=axes, keep_axes=True, runtime=runtime_of(node))
    )


def _average_pool(node: Node) -> Tensor:
    layout, kernel = _image_layout(node), node.attribute("kernel_shape", list[int]())
    lengths = [
        static_size(n) for n, letter in zip(node.shape(), layout, strict=True) if letter not in "NC"
    ]
    channels_first = Tensor(node.data_type(0), [1, 1, *lengths])
    window = sliding_window(node.on(channels_first), kernel)
    op = qnn.AveragePoolOp(
        _operand(node, 0),
        known_grid(node, 0, 3),
        window=kernel,
        layout=layout,
        strides=[axis.stride for axis in window],
        padding=[(axis.before, axis.after) for axis in window],
        counts_padding=bool(node.attribute("count_include_pad", 0)),
        runtime=runtime_of(node),
    )
    return codes_from(node, op)


def _on_grid(node: Node, number: int, type: UniformType) -> SSAValue:
    """An input's codes in another type, by a table of each code dequantized and quantized."""
    source = known_grid(node, number, number + 1)
    if source == type:
        return node.input(number)
    if source.storage != type.storage:
        raise ValueError("its inputs and its result must have one type")
    if not runtime_named(runtime := runtime_of(node)).onnx.concatenates_by_table:
        op = qnn.RequantizeOp(typed(node, number, source), type, runtime=runtime)
        return codes_from(node, op).value(node.emit)

    def grid(emit: Emitter, of: UniformType) -> Grid:
        scale, zero_point = (
            emit.constant(p.item(), f32) for p in (of.scale_array, of.zero_point_array)
        )
        return Grid(of.storage, f32, scale, zero_point)

    def body(emit: Emitter, code: SSAValue) -> SSAValue:
        real = affine.dequantize(emit, code, grid(emit, source), f32)
        return affine.quantize(emit, real, grid(emit, type), Rounding.NEAREST_EVEN, add_first=False)

    every_code = Constant(np.arange(source.storage_min, source.storage_max + 1).astype(np.int8))
    (table,) = node.on(every_code).evaluate(lambda n: n.emit.elementwise(n.input(0), i8, body))
    op = qnn.LookupOp(typed(node, number, source), table.signless_array(), type)
    return codes_from(node, op).value(node.emit)


def _concat(node: Node) -> Tensor:
    if len(node.inputs) < 5 or len(node.inputs) % 3 != 2 or "axis" not in node.attributes:
        raise ValueError("it needs an axis, and a scale and a zero point for each input")
    type = known_grid(node, 2, 0)
    parts = [_on_grid(node, number, type) for number in range(2, len(node.inputs), 3)]
    axis = node.axis(node.attributes["axis"], len(shape_of(parts[0].type)))
    return Computed(concatenate(node.emit, parts, axis), node.data_type(2))


def _where(node: Node) -> Tensor:
    if node.element(0) != i1:
        raise ValueError(f"its condition must be booleans, not {node.element(0)}")
    type = known_grid(node, 1, 7)
    choices = _on_grid(node, 1, type), _on_grid(node, 4, type)
    codes = broadcasting(node.emit, Emitter.select, node.input(0), *choices, element=i8)
    return Computed(codes, node.data_type(1))


_OPS: dict[str, Converter] = {
    "Add": partial(_binary, qnn.AddOp),
    "Mul": partial(_binary, qnn.MulOp),
    "Sigmoid": partial(_activation, Function.LOGISTIC),
    "LeakyRelu": partial(_activation, Function.LEAKY_RELU),
    "Softmax": _softmax,
    "AveragePool": _average_pool,
    "GlobalAveragePool": _global_average_pool,
    "Concat": _concat,
    "Where": _where,
}
CONVERTERS = microsoft_ops({f"QLinear{op}": converter for op, converter in _OPS.items()})
