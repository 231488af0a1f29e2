"""The casts, and the `qnn` ops other than products and windows."""

import math
from functools import partial
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, UniformQuantizedPerAxisType, qnn
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn.base import UNCLAMPED, RescalingOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.exporters.steps import INDEX, Step, Wire, constant
from quantdialect.exporters.tflite.clamps import clamped, is_delegated, with_activation
from quantdialect.exporters.tflite.movement import gathered
from quantdialect.exporters.tflite.operators import (
    OperatorsOfStep,
    OperatorWriter,
    Order,
    Placed,
    plain,
)
from quantdialect.exporters.tflite.shapes import along_rows, combined, reduced, with_last
from quantdialect.exporters.tflite.tensors import F32, I8, I32, U8, ElementFormat, lowest
from quantdialect.frontends.tflite.node import CLAMPS
from quantdialect.frontends.tflite.reader import FileTensor
from quantdialect.params import Storage
from quantdialect.params.functions import Function
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of
from quantdialect.support.runtime_registry import XNNPACK

_FLOATS = ElementFormat(F32)
_DELEGATED_FUNCTIONS = (Function.LOGISTIC, Function.TANH, Function.ELU, Function.LEAKY_RELU)


def _rounding_op(step: Step) -> RescalingOp:
    assert isinstance(step.op, RescalingOp)
    return step.op


def _operands(
    writer: OperatorWriter, step: Step, order: Order
) -> tuple[list[FileTensor], ElementFormat]:
    """Reads the inputs, and describes the result, all with one sign."""
    is_unsigned = writer.takes_unsigned(*step.inputs, step.result)
    inputs = [writer.read(x, order, writer.format(x, order, is_unsigned)) for x in step.inputs]
    return inputs, writer.format(step.result, order, is_unsigned)


def regridded(
    writer: OperatorWriter, step: Step, x: FileTensor, order: Order, has_delegate: bool = False
) -> Placed:
    """Ends a kernel whose result has a grid of its own, with a QUANTIZE if the step's differs."""
    y, own = step.result, ElementFormat.of(x)
    if writer.format(y, order, own.dtype == U8) != own:
        x = writer.add("QUANTIZE", [x], format=writer.format(y, order, writer.takes_unsigned(y)))
        has_delegate = True
    return Placed(clamped(writer, x, y, _rounding_op(step).clamp, has_delegate=has_delegate), order)


def _steps_of(bits: int, like: ElementFormat, zero: int) -> ElementFormat:
    """Describes steps of 2^-bits, from the code that is `zero` above the lowest."""
    return ElementFormat.of_codes(like.dtype, 2.0**-bits, lowest(like.dtype) + zero)


def _order_for_vectors(writer: OperatorWriter, x: Wire, is_by_place: bool) -> Order:
    """LiteRT's optimized QUANTIZE rounds in another way what is left after its whole vectors."""
    has_rest = writer.runtime.name == XNNPACK and is_by_place and np.prod(x.shape) % 16
    return plain(x) if has_rest else writer.order(x)


def _quantize(writer: OperatorWriter, step: Step) -> Placed:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, QuantizeCastOp)
    if not isinstance(y.quantized, UniformType):
        raise Unwritable(f"the format has no {y.quantized}")
    rounding = writer.runtime.quantize_rounding(y.quantized)
    steps = rounding, writer.runtime.quantize_kernel(y.quantized, y.shape), False
    is_single = op.precision is None or dtype_of(op.precision) == F32
    if (
        op.rounding_mode(),
        op.kernel and op.kernel.data,
        is_set(op.add_before_rounding),
    ) != steps or not is_single:
        writer.inexact(f"it does not round as the QUANTIZE of {writer.runtime.name} does")
    order = _order_for_vectors(writer, x, y.dtype.itemsize > 1)
    codes = writer.add("QUANTIZE", [writer.read(x, order)], format=writer.format(y, order))
    return Placed(clamped(writer, codes, y), order)


def dequantized(writer: OperatorWriter, x: Wire, order: Order) -> FileTensor:
    _, scale, zero_point = x.grids
    if x.values is not None and x.dtype.itemsize > 2:
        steps = (x.values.astype(np.int64) - zero_point).astype(F32)
        return writer.read(constant(steps * scale.astype(F32)), order)
    has_axis = isinstance(x.quantized, UniformQuantizedPerAxisType) and not writer.is_micro
    is_narrow = x.values is not None and x.grids.storage.bits <= 4 and not writer.is_micro
    has_axis &= x.values is not None and x.dtype == I8
    has_kernel = (scale.size == zero_point.size == 1 or has_axis) and x.dtype.itemsize <= 2
    if has_kernel and not is_narrow:
        return writer.add("DEQUANTIZE", [writer.read(x, order)], format=_FLOATS)
    # These steps take any scales, and round as DEQUANTIZE does.
    dtype = I8 if x.dtype == U8 else x.dtype
    shift = lowest(dtype) - lowest(x.dtype)
    if is_narrow and x.values is not None:
        shift = -8 if x.dtype == U8 else 0
        codes = writer.packed(writer.read(constant(x.values.astype(I8) + shift), order))
    else:
        codes = writer.read(x, order, ElementFormat(dtype))
    real = writer.add("CAST", [codes], format=_FLOATS)
    for kind, table in (("SUB", zero_point + shift), ("MUL", scale)):
        if table.any():
            table = table[(None,) * (len(order) - x.rank)].transpose(order)
            real = _by_blocks(writer, kind, real, table, _block_sizes(x, order))
    return real


def _block_sizes(x: Wire, order: Order) -> list[int]:
    blocks = x.quantized.blocks() if isinstance(x.quantized, UniformType) else {}
    return [blocks.get(axis - len(order) + x.rank, (1, 1))[1] for axis in order]


def _by_blocks(
    writer: OperatorWriter, kind: str, x: FileTensor, table: Array, sizes: list[int]
) -> FileTensor:
    """Combines floats with a table that repeats within blocks. One entry is stored for each."""
    blocks, entries = list[int](), list[int]()
    for length, stated, size in zip(x.shape, table.shape, sizes, strict=True):
        is_split = stated > 1 and size > 1
        blocks += [length // size, size] if is_split else [length]
        entries += [length // size, 1] if is_split else [stated]
    firsts = table[tuple(slice(None, None, size) for size in sizes)].reshape(entries)
    inputs = [writer.reshaped(x, blocks), writer.constant(firsts, _FLOATS)]
    return writer.reshaped(combined(writer, kind, inputs, _FLOATS), x.shape)


def _dequantize(writer: OperatorWriter, step: Step) -> Placed:
    if step.result.dtype != F32:
        raise Unwritable(f"DEQUANTIZE gives float32, and not {step.result.dtype}")
    order = writer.order(x := step.inputs[0])
    return Placed(dequantized(writer, x, order), order)


def _requantize(writer: OperatorWriter, step: Step) -> Placed:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.RequantizeOp)
    ratio = x.grids.scale / y.grids.scale
    is_in_range = x.dtype == y.dtype and bool(((ratio >= 2**-8) & (ratio <= 128)).all())
    order = _order_for_vectors(writer, x, not is_in_range)
    source, to = (writer.format(wire, order, writer.takes_unsigned(wire)) for wire in (x, y))
    is_last = not writer.graph.readers[y] and order == plain(y) and op.clamp == UNCLAMPED
    if source.dtype == I8 and y.grids.storage == Storage.integer(8, False) and is_last:
        to = writer.format(y, order, True)
    elif x in writer.graph.inputs.values() and x.dtype == U8 and to.dtype == I8:
        source = writer.format(x, order)
    codes, done = writer.read(x, order, source), UNCLAMPED
    is_relu = op.kernel == "relu" or not is_delegated(writer, to)
    is_relu &= source.dtype == to.dtype and (
        to.dtype.itemsize == 1 or not any(source.zero_points + to.zero_points)
    )
    is_relu &= not (writer.is_micro and to.dtype == U8)
    if op.kernel == "matmul" and not writer.is_micro:
        codes = _times_one(writer, codes, to)
    elif is_relu and op.clamp[0] == 0:
        is_six = op.clamp[1] == 6 and (source == to or not writer.is_micro)
        done = CLAMPS[kind := "RELU6" if is_six else "RELU"]
        codes = writer.add(kind, [codes], format=to)
    elif op.kernel and is_delegated(writer, to) and source != to:
        if op.clamp != (done := CLAMPS["RELU_N1_TO_1"]):
            writer.inexact("XNNPACK's QUANTIZE rounds in another way")
        is_exact = op.clamp == done
        codes = writer.add("RELU_N1_TO_1" if is_exact else "QUANTIZE", [codes], format=to)
        done = done if is_exact else UNCLAMPED
    elif source != to:
        codes = writer.add("QUANTIZE", [codes], format=to)
    return Placed(
        clamped(writer, codes, y, op.clamp, done, is_in_range and op.kernel is None), order
    )


def _times_one(writer: OperatorWriter, x: FileTensor, to: ElementFormat) -> FileTensor:
    """Rescales as LiteRT's FULLY_CONNECTED does, which its 16-bit ADD may do to an operand."""
    if x.type != "INT16":
        writer.inexact("it rounds as FULLY_CONNECTED does, but ends no such layer")
        return writer.add("QUANTIZE", [x], format=to)
    column = writer.reshaped(x, [math.prod(x.shape), 1])
    one = writer.constant([[1]], ElementFormat.of_codes(I8, 1))
    zero = writer.constant([0], ElementFormat.of_codes(INDEX, x.scales))
    return writer.reshaped(writer.add("FULLY_CONNECTED", [column, one, zero], format=to), x.shape)


def _arithmetic(kind: str, writer: OperatorWriter, step: Step, **options: Any) -> Placed:
    order = writer.common_order(step.inputs, step.result.rank)
    inputs, to = _operands(writer, step, order)
    if any(len(x.scales) > 1 for x in (*inputs, to)):
        raise Unwritable(f"{kind} takes one scale for each tensor")

    def layer(activation: int) -> FileTensor:
        return combined(writer, kind, inputs, to, FusedActivationFunction=activation, **options)

    # XNNPACK leaves the others to kernels that round a bound in another way.
    a, b = (x.scales[0] / to.scales[0] for x in inputs)
    least = a * b * to.scales[0] * 2**16 if kind == "MUL" else min(a, b) * 2**10
    has_delegate = kind != "DIV" and least >= 1 and (kind == "MUL" or max(a, b) < 256)
    clamp = _rounding_op(step).clamp
    return Placed(with_activation(writer, step.result, clamp, layer, has_delegate), order)


def _pairwise(kind: str, writer: OperatorWriter, step: Step) -> Placed:
    """Writes an operator that takes no fused activation."""
    order = writer.common_order(step.inputs, step.result.rank)
    result = combined(writer, kind, *_operands(writer, step, order))
    if isinstance(step.op, RescalingOp):
        result = clamped(writer, result, step.result, step.op.clamp)
    return Placed(result, order)


def _weighted_sum(writer: OperatorWriter, step: Step) -> Placed:
    op, order = step.op, writer.common_order(step.inputs, step.result.rank)
    assert isinstance(op, qnn.WeightedSumOp)
    total = writer.read(constant(op.offset, F32), order)
    for x, weight in zip(step.inputs, op.weights, strict=True):
        factors = [dequantized(writer, x, order), writer.read(constant(weight, F32), order)]
        total = combined(writer, "ADD", [combined(writer, "MUL", factors, _FLOATS), total], _FLOATS)
    codes = writer.add("QUANTIZE", [total], format=writer.format(step.result, order))
    return Placed(clamped(writer, codes, step.result, op.clamp), order)


def _activation(writer: OperatorWriter, step: Step) -> Placed:
    op, order = step.op, writer.order(step.inputs[0])
    assert isinstance(op, qnn.ActivationOp)
    (x,), to = _operands(writer, step, order)
    (function, alpha), own = op.activation, ElementFormat.of(x)
    if function in (Function.LOGISTIC, Function.TANH):
        if own.dtype.itemsize > 1:
            to = _steps_of(15, own, 2**15)
        elif function == Function.TANH:
            to = _steps_of(7, own, 128) if writer.is_micro else to
        elif (usual := _steps_of(8, own, 0)).scales != to.scales or writer.is_micro:
            if not writer.is_micro:
                writer.inexact("LiteRT's LOGISTIC gives only the scale 1/256")
            to = usual
    options: dict[Function, dict[str, Any]] = {
        Function.LEAKY_RELU: {"Alpha": alpha},
        Function.GELU_TANH: {"Approximate": True},
    }
    kind = "GELU" if function == Function.GELU_TANH else function.name
    result = writer.add(kind, [x], format=to, **options.get(function, {}))
    return regridded(writer, step, result, order, function in _DELEGATED_FUNCTIONS)


def _lookup(writer: OperatorWriter, step: Step) -> Placed:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.LookupOp)
    order = writer.order(x)
    codes = writer.read(x, order, writer.format(x, order, False))
    first = x.grids.storage.full_range[0] + lowest(I8) - lowest(x.dtype)
    places = writer.add("CAST", [codes], format=ElementFormat(I32))
    offset = writer.read(constant(-first, I32), order)
    places = combined(writer, "ADD", [places, offset], ElementFormat(I32))
    table = writer.read(constant(op.table, y.dtype), None, writer.format(y, order))
    return Placed(gathered(writer, table, places, 0), order)


def _along_axis(kind: str, writer: OperatorWriter, step: Step) -> Placed:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.SoftmaxOp | qnn.LogSoftmaxOp | qnn.L2NormalizeOp)
    order = with_last(writer, x, op.axis)
    own = writer.format(x, order, writer.takes_unsigned(x if kind == "L2_NORMALIZATION" else y))
    options: dict[str, Any] = {}
    if isinstance(op, qnn.SoftmaxOp):
        to, options = writer.format(y, order, own.dtype == U8), {"Beta": op.beta}
        if own.dtype.itemsize > 1:
            to = _steps_of(15, own, 2**15)
        elif writer.runtime.name != XNNPACK or (to.dtype == I8 and to.zero_points != (-128,)):
            to = _steps_of(8 * to.dtype.itemsize, to, 0)
        elif to.dtype == I8 and abs(to.scales[0] * 256 - 1) > 1e-3:
            to = _steps_of(8, to, 0)
        elif to.dtype == U8:
            # The kernel adds no zero point to unsigned codes.
            to = to._replace(zero_points=(0,))
    else:
        to = _steps_of(4, own, 255) if kind == "LOG_SOFTMAX" else _steps_of(7, own, 128)
    result = along_rows(writer, kind, writer.read(x, order, own), to, **options)
    return regridded(writer, step, result, order, kind == "SOFTMAX")


def _reduction(kind: str, writer: OperatorWriter, step: Step) -> Placed:
    op, (x,), y = step.op, step.inputs, step.result
    assert isinstance(op, qnn.MeanOp | qnn.SumOp | qnn.ReduceMaxOp)
    is_unsigned = writer.takes_unsigned(x, y)
    source, to = (writer.format(wire, plain(wire), is_unsigned) for wire in (x, y))
    if len(source.scales) > 1 and isinstance(op, qnn.ReduceMaxOp):
        source = to = ElementFormat(source.dtype)
    result, order = reduced(writer, kind, x, op.axes, is_set(op.keep_axes), (source, to))
    if isinstance(op, RescalingOp):
        result = clamped(writer, result, y, op.clamp, has_delegate=True)
    return Placed(result, order)


WRITERS: dict[str, OperatorsOfStep] = {
    QuantizeCastOp.name: _quantize,
    DequantizeCastOp.name: _dequantize,
    qnn.RequantizeOp.name: _requantize,
    qnn.AddOp.name: partial(_arithmetic, "ADD", PotScaleInt16=False),
    qnn.SubOp.name: partial(_arithmetic, "SUB", PotScaleInt16=False),
    qnn.MulOp.name: partial(_arithmetic, "MUL"),
    qnn.DivOp.name: partial(_arithmetic, "DIV"),
    qnn.SquaredDifferenceOp.name: partial(_pairwise, "SQUARED_DIFFERENCE"),
    qnn.PreluOp.name: partial(_pairwise, "PRELU"),
    qnn.MaximumOp.name: partial(_pairwise, "MAXIMUM"),
    qnn.MinimumOp.name: partial(_pairwise, "MINIMUM"),
    qnn.WeightedSumOp.name: _weighted_sum,
    qnn.ActivationOp.name: _activation,
    qnn.LookupOp.name: _lookup,
    qnn.SoftmaxOp.name: partial(_along_axis, "SOFTMAX"),
    qnn.LogSoftmaxOp.name: partial(_along_axis, "LOG_SOFTMAX"),
    qnn.L2NormalizeOp.name: partial(_along_axis, "L2_NORMALIZATION"),
    qnn.MeanOp.name: partial(_reduction, "MEAN"),
    qnn.SumOp.name: partial(_reduction, "SUM"),
    qnn.ReduceMaxOp.name: partial(_reduction, "REDUCE_MAX"),
}
