"""What each `qnn` op means in real numbers, whatever arithmetic it names."""

from collections.abc import Callable

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import IndexType, f32, i32
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.activations import clamping
from quantdialect.builder.arithmetic import squared_difference
from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.matmul import matmul
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import (
    Accumulator,
    l2_normalize,
    mean,
    reduce,
    softmax,
    with_unit_axes,
)
from quantdialect.builder.resizing import resize_linear
from quantdialect.builder.shapes import DYNAMIC, element_of, is_tensor, shape_of
from quantdialect.builder.values import live_ops
from quantdialect.builder.windows import average_pool, convolution
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, qnn
from quantdialect.dialect.base import is_set
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.types import StoredType
from quantdialect.dialect.uniform import UniformType
from quantdialect.params.functions import PARTIAL_FUNCTIONS
from quantdialect.params.rounding import Kernel
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.rewriting.casts import codes_of
from quantdialect.semantics.functions import real_activation, real_prelu
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import blame


def expand_qnn_ops(root: Operation) -> None:
    """
    Turns each op that rounds into floats between casts. Maxima, gathers and sums that are used as
    codes stay: they are no quantizers, and their loops can carry fractions of codes.
    """
    for op in live_ops(root, (RescalingOp, qnn.LookupOp)):
        emit = Emitter.before(op)
        with blame(op, "cannot be measured"):
            value = _meaning(emit, op)
            if isinstance(op, RescalingOp) and (op.min or op.max):
                value = _each(emit, clamping(*op.clamp), value)
            value = converted(emit, value, uniform_element(op.result).expressed_type)
            codes = emit.value(_cast_like(op, value))
        replace(op, emit.as_type(codes, op.result.type))


def _cast_like(op: RescalingOp | qnn.LookupOp, value: SSAValue) -> QuantizeCastOp:
    type = element_of(op.result.type)
    if not isinstance(op, RescalingOp):
        return QuantizeCastOp(value, type)
    kernel = Kernel.QONNX if is_set(op.add_before_rounding) else None
    return QuantizeCastOp(value, type, rounding=op.rounding, kernel=kernel)


def _meaning(emit: Emitter, op: Operation) -> SSAValue:
    factors = op.operands[:2] if isinstance(op, ProductOp) else op.operands
    return _MEANINGS[type(op)](emit, op, *(_real(emit, operand) for operand in factors))


def _real(emit: Emitter, value: SSAValue) -> SSAValue:
    if isinstance(element_of(value.type), UniformType):
        # Stored weights keep their own name.
        emit = (
            Emitter(emit.point, value.owner.location)
            if isinstance(value.owner, Operation)
            else emit
        )
        return converted(emit, emit.value(DequantizeCastOp(value)), f32)
    if isinstance(value.owner, ProductOp):
        return _meaning(Emitter.before(value.owner), value.owner)
    sums = converted(emit, codes_of(emit, value), f32)
    return _with_table(emit, Emitter.mul, sums, grids_of(value.type).scale)


def _each(emit: Emitter, body: Body, *values: SSAValue) -> SSAValue:
    return broadcasting(emit, body, *values) if is_tensor(values[0].type) else body(emit, *values)


def _with_table(emit: Emitter, body: Body, value: SSAValue, table: Array) -> SSAValue:
    def with_number(emit: Emitter, x: SSAValue) -> SSAValue:
        return body(emit, x, table.item())

    if table.size == 1 and table.ndim <= len(emit.sizes(value)):
        return _each(emit, with_number, value)
    return broadcasting(emit, body, value, emit.tensor_constant(table, f32))


def _with_bias(emit: Emitter, op: ProductOp, sums: SSAValue) -> SSAValue:
    """
    Adds a product's bias. The bias's codes are in the unit of the sums, whatever its own type says.
    """
    if len(op.operands) < 3:
        return sums
    bias, element = op.operands[2], element_of(op.operands[2].type)
    is_typed = isinstance(element, StoredType)
    codes = codes_of(emit, bias) if is_typed else bias
    codes = converted(emit, codes, f32, not is_typed or element.is_signed)
    shape = op.bias_shape(shape_of(codes.type))
    codes = reshape(emit, codes, [-1 if size == DYNAMIC else size for size in shape])
    real = _with_table(emit, Emitter.mul, codes, grids_of(op.result.type).scale)
    return broadcasting(emit, Emitter.add, sums, real)


def _conv(emit: Emitter, op: qnn.ConvOp, image: SSAValue, filter: SSAValue) -> SSAValue:
    sums = convolution(
        emit, image, filter, op.window, op.layout, op.filter_layout, groups=op.groups
    )
    return _with_bias(emit, op, sums)


def _matmul(emit: Emitter, op: qnn.MatmulOp, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    left, right = is_set(op.transpose_lhs), is_set(op.transpose_rhs)
    return _with_bias(emit, op, matmul(emit, lhs, rhs, transpose_lhs=left, transpose_rhs=right))


def _weighted_sum(emit: Emitter, op: qnn.WeightedSumOp, *inputs: SSAValue) -> SSAValue:
    pairs = zip(inputs, op.weights, strict=True)
    total, *rest = (_with_table(emit, Emitter.mul, x, weights) for x, weights in pairs)
    for term in rest:
        total = _each(emit, Emitter.add, total, term)
    return _with_table(emit, Emitter.add, total, op.offset)


def _lookup(emit: Emitter, op: qnn.LookupOp, value: SSAValue) -> SSAValue:
    """
    Emits a table's function on floats. The table says nothing of what lies between two codes, so
    that is a straight line.
    """
    before, after = grids_of(op.input.type), grids_of(op.result.type)
    reals = (op.table.astype(np.int64) - after.zero_point.item()) * after.scale.item()
    starts, rises = (
        emit.tensor_constant(t, f32) for t in (reals, np.diff(reals, append=reals[-1]))
    )
    lowest, _ = before.storage.full_range

    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        place = emit.add(emit.div(x, before.scale.item()), before.zero_point.item() - lowest)
        place = emit.clamp(place, 0, len(reals) - 1)
        whole = emit.apply(math_ops.FloorOp, place)
        index = emit.convert(emit.convert(whole, i32), IndexType())
        rise = emit.mul(emit.sub(place, whole), emit.scalar(rises, index))
        return emit.add(emit.scalar(starts, index), rise)

    return _each(emit, body, value)


def _softmax(emit: Emitter, op: qnn.SoftmaxOp, x: SSAValue) -> SSAValue:
    x = x if op.beta == 1 else _with_table(emit, Emitter.mul, x, np.array(op.beta))
    return softmax(emit, x, [op.axis])


def _resize(emit: Emitter, op: qnn.ResizeOp, x: SSAValue) -> SSAValue:
    return resize_linear(emit, x, {axis: r.places(np.float64) for axis, r in op.resizings.items()})


def _activation(emit: Emitter, op: qnn.ActivationOp, value: SSAValue) -> SSAValue:
    def body(emit: Emitter, x: SSAValue) -> SSAValue:
        x = emit.max(x, 0) if op.activation.function in PARTIAL_FUNCTIONS else x
        return real_activation(emit, x, op.activation)

    return _each(emit, body, value)


def _average_pool(emit: Emitter, op: qnn.AveragePoolOp, x: SSAValue) -> SSAValue:
    return average_pool(emit, x, op.window, op.layout, op.counts)


def _mean(emit: Emitter, op: qnn.MeanOp, x: SSAValue) -> SSAValue:
    return mean(emit, x, op.axes, is_set(op.keep_axes))


def _sum(emit: Emitter, op: qnn.SumOp, x: SSAValue) -> SSAValue:
    total = reduce(emit, x, op.axes, Accumulator.sum(f32)).value
    return with_unit_axes(emit, total, op.axes) if is_set(op.keep_axes) else total


def _log_softmax(emit: Emitter, op: qnn.LogSoftmaxOp, x: SSAValue) -> SSAValue:
    return softmax(emit, x, [op.axis], is_log=True)


def _l2_normalize(emit: Emitter, op: qnn.L2NormalizeOp, x: SSAValue) -> SSAValue:
    return l2_normalize(emit, x, op.axis, np.finfo(np.float32).tiny.item())


def _elementwise(body: Body) -> Callable[..., SSAValue]:
    def meaning(emit: Emitter, _: Operation, *values: SSAValue) -> SSAValue:
        return _each(emit, body, *values)

    return meaning


def _same(emit: Emitter, op: Operation, value: SSAValue) -> SSAValue:
    return value


_MEANINGS: dict[type[Operation], Callable[..., SSAValue]] = {
    qnn.ConvOp: _conv,
    qnn.MatmulOp: _matmul,
    qnn.RequantizeOp: _same,
    qnn.AddOp: _elementwise(Emitter.add),
    qnn.SubOp: _elementwise(Emitter.sub),
    qnn.MulOp: _elementwise(Emitter.mul),
    qnn.DivOp: _elementwise(Emitter.div),
    qnn.SquaredDifferenceOp: _elementwise(squared_difference),
    qnn.PreluOp: _elementwise(real_prelu),
    qnn.WeightedSumOp: _weighted_sum,
    qnn.LookupOp: _lookup,
    qnn.ActivationOp: _activation,
    qnn.AveragePoolOp: _average_pool,
    qnn.MeanOp: _mean,
    qnn.SumOp: _sum,
    qnn.SoftmaxOp: _softmax,
    qnn.LogSoftmaxOp: _log_softmax,
    qnn.L2NormalizeOp: _l2_normalize,
    qnn.ResizeOp: _resize,
}
"""Each takes an emitter, the op and its operands as f32, and gives the result before any clamp."""
