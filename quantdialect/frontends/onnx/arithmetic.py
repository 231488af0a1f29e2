"""Elementwise ops, matrix products and reductions."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr

from quantdialect.builder.emitter import Body, Emitter, Indexed, Size, whole
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.frontends.onnx.node import Converter, Node

Indices = list[int | AffineExpr]


def _broadcast(*shapes: Sequence[Size]) -> tuple[list[Size], list[Indices]]:
    """The common sizes, and how each shape is indexed. A dynamic size is never stretched."""
    rank = max(map(len, shapes))
    sizes: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if size != 1 and (sizes[axis] == 1 or isinstance(size, int)):
                sizes[axis] = size
    return sizes, [
        [
            AffineConstantExpr(0) if size == 1 and sizes[axis] != 1 else axis
            for axis, size in enumerate(shape, rank - len(shape))
        ]
        for shape in shapes
    ]


def broadcasting(emit: Emitter, body: Body, *values: SSAValue) -> SSAValue:
    sizes, indices = _broadcast(*map(emit.sizes, values))
    return emit.map(sizes, element_of(values[0].type), body, *map(Indexed, values, indices))


def sum_of_products(
    emit: Emitter, a: Indexed, b: Indexed, sizes: Sequence[Size], reductions: int
) -> SSAValue:
    """The loops are the result's axes, and then the reductions."""

    def body(emit: Emitter, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
        return emit.add(total, emit.mul(x, y))

    zeros = emit.filled(sizes, 0, element_of(a.value.type))
    return emit.loop([a, b], whole(zeros), body, len(sizes) + reductions)


def _binary(body: Body) -> Converter:
    return lambda node: broadcasting(node.emit, body, node.input(0), node.input(1))


def _relu(node: Node) -> SSAValue:
    return broadcasting(node.emit, lambda emit, x: emit.max(x, 0), node.input(0))


def _clip(node: Node) -> SSAValue:
    def bound(number: int, name: str) -> SSAValue | float | None:
        if not node.has(number):
            return node.attribute(name, None)
        if (constant := node.constant(number)) is not None:
            return constant.item()
        return node.emit.scalar(node.emit.collapse(node.input(number), []))

    low, high = bound(1, "min"), bound(2, "max")

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        x = x if low is None else emit.max(x, low, node.is_signed)
        return x if high is None else emit.min(x, high, node.is_signed)

    return broadcasting(node.emit, body, node.input(0))


def _matmul(node: Node) -> SSAValue:
    emit, a, b = node.emit, node.input(0), node.input(1)
    a_sizes, b_sizes = emit.sizes(a), emit.sizes(b)
    sizes, (a_indices, b_indices) = _broadcast(a_sizes[:-2], b_sizes[:-2])
    # A vector has no axis of rows or of columns.
    rows, columns = a_sizes[-2:-1], b_sizes[-1:] if len(b_sizes) > 1 else []
    inner = len(sizes) + len(rows) + len(columns)
    left = Indexed(a, [*a_indices, *[len(sizes)] * len(rows), inner])
    right = Indexed(b, [*b_indices, inner, *[inner - 1] * len(columns)])
    return sum_of_products(emit, left, right, [*sizes, *rows, *columns], 1)


def _gemm(node: Node) -> SSAValue:
    emit, alpha, beta = node.emit, node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    rank = len(shape_of(node.input(0).type))
    a_loops, b_loops = [*range(rank - 1), rank], [rank, rank - 1]
    for loops, flag in ((a_loops, "transA"), (b_loops, "transB")):
        if node.attribute(flag, 0):
            loops[-2:] = reversed(loops[-2:])
    a, b = Indexed(node.input(0), a_loops), Indexed(node.input(1), b_loops)
    if not is_float_type(element_of(a.value.type)) and (alpha % 1 or beta % 1):
        raise ValueError("it scales integers by a fraction")
    rows = [emit.size(a.value, a_loops.index(loop)) for loop in range(rank - 1)]
    product = sum_of_products(emit, a, b, [*rows, emit.size(b.value, b_loops.index(rank - 1))], 1)

    def body(emit: Emitter, x: SSAValue, bias: SSAValue | None = None) -> SSAValue:
        x = x if alpha == 1 else emit.mul(x, alpha)
        return x if bias is None else emit.add(x, bias if beta == 1 else emit.mul(bias, beta))

    if node.has(2) and beta:
        return broadcasting(emit, body, product, node.input(2))
    return product if alpha == 1 else broadcasting(emit, body, product)


def _reduce(
    emit: Emitter,
    value: SSAValue,
    axes: Sequence[int],
    start: float,
    combine: Callable[[Emitter, SSAValue, SSAValue], SSAValue],
) -> Indexed:
    """The result without `axes`, indexed by the axes of `value`."""
    rank = len(shape_of(value.type))
    kept = [axis for axis in range(rank) if axis not in axes]
    output = emit.filled([emit.size(value, axis) for axis in kept], start, element_of(value.type))
    total = emit.loop([whole(value)], Indexed(output, kept), lambda e, x, t: combine(e, t, x), rank)
    return Indexed(total, kept)


def _mean(node: Node, axes: Sequence[int], keeps_axes: bool) -> SSAValue:
    emit, value = node.emit, node.input(0)
    if not is_float_type(element := element_of(value.type)):
        raise ValueError("the mean of integers is not supported")
    sizes = emit.sizes(value)
    count = emit.size_product([sizes[axis] for axis in axes])
    if isinstance(count, SSAValue):
        count = emit.convert(emit.convert(count, i64), element)
    total = _reduce(emit, value, axes, 0, Emitter.add)
    if not keeps_axes:
        return broadcasting(emit, lambda emit, x: emit.div(x, count), total.value)
    sizes = [1 if axis in axes else size for axis, size in enumerate(sizes)]
    return emit.map(sizes, element, lambda emit, x: emit.div(x, count), total)


def _reduce_mean(node: Node) -> SSAValue:
    axes = node.constant(1) if node.has(1) else np.array(node.attribute("axes", list[int]()))
    if axes is None and shape_of(node.input(1).type) != (0,):
        raise ValueError("its axes are only known at run time")
    chosen = sorted({node.axis(axis) for axis in (() if axes is None else axes.tolist())})
    if not chosen and node.attribute("noop_with_empty_axes", 0):
        return node.input(0)
    every_axis = range(len(shape_of(node.input(0).type)))
    return _mean(node, chosen or every_axis, bool(node.attribute("keepdims", 1)))


def _global_average_pool(node: Node) -> SSAValue:
    return _mean(node, range(2, len(shape_of(node.input(0).type))), keeps_axes=True)


def _softmax(node: Node) -> SSAValue:
    emit, value = node.emit, node.input(0)
    if node.graph.opset >= 13:
        axes = [node.axis(node.attribute("axis", -1))]
    else:
        axes = range(node.axis(node.attribute("axis", 1)), len(shape_of(value.type)))

    def exponential(emit: Emitter, x: SSAValue, largest: SSAValue) -> SSAValue:
        return emit.apply(math_ops.ExpOp, emit.sub(x, largest))

    element, largest = element_of(value.type), _reduce(emit, value, axes, -math.inf, Emitter.max)
    powers = emit.elementwise(value, element, exponential, largest)
    return emit.elementwise(
        powers, element, Emitter.div, _reduce(emit, powers, axes, 0, Emitter.add)
    )


CONVERTERS: dict[str, Converter] = {
    "Add": _binary(Emitter.add),
    "Mul": _binary(Emitter.mul),
    "Relu": _relu,
    "Clip": _clip,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "ReduceMean": _reduce_mean,
    "GlobalAveragePool": _global_average_pool,
    "Softmax": _softmax,
}
