"""
The `qnn` ops other than products. Each that rounds is a float node between casts, of which the
session makes an integer kernel if it has one.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.dialect import UniformQuantizedType, qnn
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.exporters.onnx.floats import elementwise, max_pool, reduction
from quantdialect.exporters.onnx.grids import (
    cast_operands,
    dequantized,
    dequantizer,
    held_type,
    kernel,
    quantized,
    spelled_out,
)
from quantdialect.exporters.onnx.movement import shape_of_result
from quantdialect.exporters.onnx.nodes import (
    F32,
    I8,
    I32,
    U8,
    Held,
    NodeWriter,
    Order,
    StepWriter,
    plain,
)
from quantdialect.exporters.onnx.windows import (
    channels_first,
    pads_within_window,
    plain_window,
    window_attributes,
)
from quantdialect.exporters.steps import Step, Wire, constant
from quantdialect.params.functions import PARTIAL_FUNCTIONS, Function
from quantdialect.semantics.runtimes.onnxruntime import OnnxRuntime
from quantdialect.support.arrays import DType
from quantdialect.support.runtime_registry import ONNXRUNTIME

_FUNCTIONS = {
    **{each: each.title() for each in ("tanh", "abs", "elu", "exp", "gelu", "log", "sqrt")},
    Function.LOGISTIC: "Sigmoid",
    Function.HARD_SWISH: "HardSwish",
    Function.LEAKY_RELU: "LeakyRelu",
    Function.GELU_TANH: "Gelu",
    Function.RSQRT: "Sqrt",
}


def _rounding_op(step: Step) -> RescalingOp:
    assert isinstance(step.op, RescalingOp)
    return step.op


def _sign_for_ties(step: Step, x: Wire) -> DType:
    """Some kernels add a zero point before they round, so that int8 codes must stay int8."""
    return x.dtype if _rounding_op(step).runtime == ONNXRUNTIME else held_type(x)


def _ended(writer: NodeWriter, step: Step, real: str, order: Order) -> Held:
    return quantized(writer, real, step.result, order, _rounding_op(step).clamp)


def _ended_with_its_sign(writer: NodeWriter, step: Step, real: str, order: Order) -> Held:
    y = step.result
    codes = quantized(writer, real, y, order, _rounding_op(step).clamp, _sign_for_ties(step, y))
    return _as_held(writer, y, codes)


def _as_held(writer: NodeWriter, y: Wire, codes: Held) -> Held:
    """Makes int8 codes uint8, or else the session would, and so break up the groups around them."""
    if codes.dtype == held_type(y) or not writer.graph.readers[y]:
        return codes
    return Held(writer.flipped(codes.name, codes.dtype, U8), U8, codes.order)


def _binary(kind: str, writer: NodeWriter, step: Step) -> Held:
    (a, b), y = step.inputs, step.result
    order = writer.common_order(step.inputs, y.rank)
    is_ordered = kind == "Add" and _rounding_op(step).runtime == ONNXRUNTIME
    if is_ordered and math.prod(y.shape) != 1 and OnnxRuntime().exchanges_addends(a.shape, b.shape):
        a, b = b, a
    other = dequantized(writer, b, order, _sign_for_ties(step, b))
    if not isinstance(a.quantized, UniformQuantizedType):
        return _ended(writer, step, writer.node(kind, dequantized(writer, a, order), other), order)
    codes = writer.read(a, order, dtype := _sign_for_ties(step, a))
    # The kernel exchanges its inputs if the first is repeated along the innermost axis, and the
    # session chooses which that is.
    if is_ordered and (1,) * (y.rank - a.rank) + a.shape != y.shape:
        sizes = writer.node("Shape", writer.read(b, order, _sign_for_ties(step, b)))
        shape = sizes if DYNAMIC in y.shape else writer.lengths([y.shape[n] for n in order])
        codes = writer.node("Expand", codes, shape)
    is_bound = _rounding_op(step).runtime == ONNXRUNTIME
    if is_bound and dtype == I8 and any(x.values is not None for x in (a, b)):
        # `x64quantprecision` makes a dequantized constant uint8, which no kernel takes with int8.
        grids = [cast_operands(x, order, I8, None)[:2] for x in (a, b, y)]
        inputs = codes, *grids[0], writer.read(b, order), *grids[1], *grids[2]
        return _as_held(
            writer, y, Held(writer.node(f"com.microsoft.QLinear{kind}", *inputs), I8, order)
        )
    real = kernel(writer, kind, codes, dequantizer(writer, a, dtype), other)
    return _ended_with_its_sign(writer, step, real, order)


def _weighted_sum(writer: NodeWriter, step: Step) -> Held:
    op, order = step.op, writer.common_order(step.inputs, step.result.rank)
    assert isinstance(op, qnn.WeightedSumOp)
    total = writer.read(constant(op.offset, F32), order)
    for x, weight in zip(step.inputs, op.weights, strict=True):
        real = spelled_out(
            writer, x, order if x.rank == len(order) or x.values is not None else plain(x)
        )
        term = writer.node("Mul", real, writer.read(constant(weight, F32), order))
        total = writer.node("Add", term, total)
    return _ended(writer, step, total, order)


def _activation(writer: NodeWriter, step: Step) -> Held:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.ActivationOp)
    order, (function, alpha) = writer.held(x).order, op.activation
    attributes = {
        Function.LEAKY_RELU: {"alpha": alpha},
        Function.GELU_TANH: {"approximate": "tanh"},
    }.get(function, {})
    if function in PARTIAL_FUNCTIONS:
        real = writer.node(_FUNCTIONS[function], writer.node("Relu", dequantized(writer, x, order)))
        real = writer.node("Reciprocal", real) if function == Function.RSQRT else real
    else:
        codes = writer.read(x, order, held_type(x))
        real = kernel(writer, _FUNCTIONS[function], codes, dequantizer(writer, x), **attributes)
    return _ended(writer, step, real, order)


def _squared_difference(writer: NodeWriter, step: Step) -> Held:
    order = writer.common_order(step.inputs, step.result.rank)
    difference = writer.node("Sub", *(dequantized(writer, x, order) for x in step.inputs))
    return _ended(writer, step, writer.node("Mul", difference, difference), order)


def _along_rows(kind: str, writer: NodeWriter, step: Step) -> Held:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.LogSoftmaxOp | qnn.L2NormalizeOp)
    return _ended(writer, step, writer.node(kind, dequantized(writer, x), axis=op.axis), plain(x))


def _total(kind: str, writer: NodeWriter, step: Step) -> Held:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.MeanOp | qnn.SumOp)
    inputs = dequantized(writer, x), writer.lengths(op.axes)
    real = writer.node(kind, *inputs, keepdims=int(is_set(op.keep_axes)), noop_with_empty_axes=1)
    return _ended(writer, step, real, plain(step.result))


def _prelu(writer: NodeWriter, step: Step) -> Held:
    order = writer.common_order(step.inputs, step.result.rank)
    x, slope = (dequantized(writer, each, order) for each in step.inputs)
    return _ended(writer, step, writer.node("PRelu", x, slope), order)


def _lookup(writer: NodeWriter, step: Step) -> Held:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.LookupOp)
    _, dtype, order = writer.held(x)
    lowest = x.grids.storage.full_range[0] + (128 if dtype != x.dtype else 0)
    # A negative index counts from the end.
    entries = np.roll(op.table, lowest) if lowest <= 0 else np.pad(op.table, (lowest, 0))
    table = writer.read(constant(entries, y.dtype), None, held_type(y))
    # The session convolves with the channels last, and drops transpositions that cancel.
    inner = (order[0], *order[2:], order[1]) if x.made_by(qnn.ConvOp.name) else order
    # Gather copies each entry by a call, which takes several times as long.
    codes = writer.node("Reshape", writer.read(x, inner, dtype), writer.lengths([-1]))
    value = writer.node("GatherElements", table, writer.cast(codes, dtype, I32))
    shape = shape_of_result(writer, [(x, axis) for axis in inner])
    value = writer.node("Reshape", value, shape, allowzero=1)
    if inner != order:
        value = writer.node("Transpose", value, perm=[*map(inner.index, order)])
    return Held(value, held_type(y), order)


def _softmax(writer: NodeWriter, step: Step) -> Held:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.SoftmaxOp)
    order, dequantize = writer.held(x).order, dequantizer(writer, x, None, x.grids.scale * op.beta)
    codes, axis = writer.read(x, order, held_type(x)), order.index(op.axis % x.rank)
    return _ended(writer, step, kernel(writer, "Softmax", codes, dequantize, axis=axis), order)


def _resize(writer: NodeWriter, step: Step) -> Held:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.ResizeOp)
    axes = list(op.resizings)
    kept = [axis for axis in plain(x) if axis not in axes]
    real, sizes = spelled_out(writer, x, (*kept, *axes)), [y.shape[axis] for axis in axes]
    # The runtime interpolates along two or three axes that come after two others.
    units = [1] if len(axes) == 1 else []
    if not (is_image := len(kept) == 2 and not units):
        shape = [1, -1, *units, *(x.shape[axis] for axis in axes)]
        real = writer.node("Reshape", real, writer.lengths(shape))
    outer = writer.node("Shape", real, end=2)
    if is_image and DYNAMIC not in x.shape:
        shape = writer.lengths([*(x.shape[axis] for axis in kept), *sizes])
    else:
        shape = writer.node("Concat", outer, writer.lengths([*units, *sizes]), axis=0)
    mode = {"mode": "linear", "coordinate_transformation_mode": op.coordinates_attr.data}
    real = writer.node("Resize", real, None, None, shape, **mode)
    if not is_image:
        shape = shape_of_result(writer, [*((x, axis) for axis in kept), *sizes])
        real = writer.node("Reshape", real, shape)
    return _ended(writer, step, real, (*kept, *axes))


def _average_pool(writer: NodeWriter, step: Step) -> Held:
    op, (x,) = step.op, step.inputs
    assert isinstance(op, qnn.AveragePoolOp)
    order, dtype, counts = (
        channels_first(op.layout),
        _sign_for_ties(step, x),
        is_set(op.counts_padding),
    )
    if any(axis.dilation > 1 for axis in op.window):
        raise Unwritable("ONNX Runtime's average of codes takes no dilations")
    if not (counts or pads_within_window(op.window)):
        raise Unwritable("its padding is as wide as its window")
    codes, window = plain_window(
        writer,
        writer.read(x, order, dtype),
        [x.shape[axis] for axis in order[2:]],
        op.window,
        cast_operands(x, order, dtype, None).zero_point,
        pads_within_window(op.window),
    )
    attributes = window_attributes(window) | ({"count_include_pad": 1} if counts else {})
    real = kernel(writer, "AveragePool", codes, dequantizer(writer, x, dtype), **attributes)
    return _ended_with_its_sign(writer, step, real, order)


def _mean(writer: NodeWriter, step: Step) -> Held:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.MeanOp)
    axes, keeps, dtype = sorted(op.axes), is_set(op.keep_axes), held_type(x)
    kept = [axis for axis in plain(x) if axis not in axes]
    if not all(isinstance(wire.quantized, UniformQuantizedType) for wire in (x, y)):
        return _total("ReduceMean", writer, step)
    # Only GlobalAveragePool has a kernel.
    codes, is_image = writer.read(x, (*kept, *axes), dtype), len(kept) == 2 and bool(axes)
    if not is_image:
        count = math.prod(x.shape[axis] for axis in axes)
        codes = writer.node("Reshape", codes, writer.lengths([1, -1, count, 1]))
    real = kernel(writer, "GlobalAveragePool", codes, dequantizer(writer, x))
    if is_image and keeps:
        return _ended(writer, step, real, (*kept, *axes))
    means = quantized(writer, real, replace(y, shape=()), (), op.clamp)
    sizes = [(x, axis) if axis in kept else 1 for axis in (plain(x) if keeps else kept)]
    value = writer.node("Reshape", means.name, shape_of_result(writer, sizes))
    return Held(value, means.dtype, plain(y))


def _max_pool(writer: NodeWriter, step: Step) -> Held:
    op = step.op
    assert isinstance(op, qnn.MaxPoolOp)
    return max_pool(writer, step.inputs[0], channels_first(op.layout), op.window)


def _reduce_max(writer: NodeWriter, step: Step) -> Held:
    op = step.op
    assert isinstance(op, qnn.ReduceMaxOp)
    return reduction(writer, "ReduceMax", step.inputs[0], op.axes, is_set(op.keep_axes))


WRITERS: dict[str, StepWriter] = {
    qnn.AddOp.name: partial(_binary, "Add"),
    qnn.SubOp.name: partial(_binary, "Sub"),
    qnn.MulOp.name: partial(_binary, "Mul"),
    qnn.DivOp.name: partial(_binary, "Div"),
    qnn.SquaredDifferenceOp.name: _squared_difference,
    qnn.SumOp.name: partial(_total, "ReduceSum"),
    qnn.LogSoftmaxOp.name: partial(_along_rows, "LogSoftmax"),
    qnn.L2NormalizeOp.name: partial(_along_rows, "LpNormalization"),
    qnn.WeightedSumOp.name: _weighted_sum,
    qnn.ActivationOp.name: _activation,
    qnn.PreluOp.name: _prelu,
    qnn.LookupOp.name: _lookup,
    qnn.SoftmaxOp.name: _softmax,
    qnn.ResizeOp.name: _resize,
    qnn.AveragePoolOp.name: _average_pool,
    qnn.MeanOp.name: _mean,
    qnn.MaxPoolOp.name: _max_pool,
    qnn.ReduceMaxOp.name: _reduce_max,
    qnn.MaximumOp.name: partial(elementwise, "Max"),
    qnn.MinimumOp.name: partial(elementwise, "Min"),
}
