"""Reductions, running sums and softmax."""

from collections.abc import Callable, Sequence
from functools import partial

from onnx import TensorProto
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import f64, i64
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.arithmetic import compare
from quantdialect.builder.broadcasting import broadcasting, converted, mapped
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.reductions import (
    Accumulator,
    cumulative_sum,
    mean,
    place_of,
    promoted,
    reduce,
    softmax,
    with_unit_axes,
)
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import DYNAMIC
from quantdialect.frontends.onnx.integer_sums import integer_mean, integer_sum, nearest_integer
from quantdialect.frontends.onnx.node import Converter, Node, Result
from quantdialect.frontends.onnx.tensors import Computed

_MAX_DYNAMIC_SUMS = 2**16
"""A CumSum has a step for each bit of its length."""

Reducer = Callable[[Node, Sequence[int]], SSAValue]
"""Gives the result without the axes, perhaps in a wider type."""

Accumulation = Callable[[Emitter, SSAValue, SSAValue], SSAValue]
"""Gives the next running result from the last and an element."""


def _chosen_axes(node: Node) -> Sequence[int]:
    axes = sorted({node.axis(axis) for axis in node.integers(1, "axes") or ()})
    return axes if node.attribute("noop_with_empty_axes", 0) or axes else range(node.rank)


def _shaped(node: Node, reduced: SSAValue, axes: Sequence[int]) -> SSAValue:
    return with_unit_axes(node.emit, reduced, axes) if node.attribute("keepdims", 1) else reduced


def _reducing(
    reduction: Reducer, axes_of: Callable[[Node], Sequence[int]] = _chosen_axes
) -> Converter:
    def convert(node: Node) -> SSAValue:
        axes = axes_of(node)
        result = converted(node.emit, reduction(node, axes), node.element(), node.is_signed)
        return _shaped(node, result, axes)

    return convert


def _largest(node: Node, axes: Sequence[int]) -> SSAValue:
    accumulator = Accumulator.maximum(node.element(), node.is_signed)
    return reduce(node.emit, node.input(0), axes, accumulator).value


def _smallest(node: Node, axes: Sequence[int]) -> SSAValue:
    accumulator = Accumulator.minimum(node.element(), node.is_signed)
    return reduce(node.emit, node.input(0), axes, accumulator).value


def _real_type(node: Node) -> Attribute:
    return promoted(node.element()) if is_float_type(node.element()) else f64


def _folded(
    node: Node, axes: Sequence[int], type: Attribute, start: int, step: Accumulation
) -> SSAValue:
    def body(emit: Emitter, x: SSAValue, so_far: SSAValue) -> SSAValue:
        return step(emit, so_far, emit.convert(x, type, node.is_signed))

    return reduce(node.emit, node.input(0), axes, Accumulator(type, start, body)).value


def _saturated(node: Node, real: SSAValue, *exact: SSAValue) -> SSAValue:
    """The result of a reduction that was computed in `_real_type`."""
    if is_float_type(element := node.element()):
        return real

    def body(emit: Emitter, real: SSAValue, exact: SSAValue | None = None) -> SSAValue:
        return nearest_integer(emit, real, element, node.is_signed, exact)

    return broadcasting(node.emit, body, real, *exact, element=element)


def _exact(start: int, step: Accumulation) -> Reducer:
    """Integers that wrap give any result that fits, and reals tell whether it does."""

    def reduction(node: Node, axes: Sequence[int]) -> SSAValue:
        real = _folded(node, axes, _real_type(node), start, step)
        if is_float_type(node.element()):
            return real
        return _saturated(node, real, _folded(node, axes, node.element(), start, step))

    return reduction


def _function_of_sum(function: type[Operation], step: Accumulation) -> Reducer:
    def reduction(node: Node, axes: Sequence[int]) -> SSAValue:
        total = _folded(node, axes, _real_type(node), 0, step)
        return _saturated(node, mapped(node.emit, total, lambda emit, x: emit.apply(function, x)))

    return reduction


def _sum(node: Node, axes: Sequence[int], of_magnitudes: bool = False) -> SSAValue:
    if not is_float_type(node.element()):
        return integer_sum(node, axes, of_magnitudes)
    return _folded(
        node, axes, _real_type(node), 0, _add_magnitude if of_magnitudes else Emitter.add
    )


def _add_magnitude(emit: Emitter, total: SSAValue, x: SSAValue) -> SSAValue:
    return emit.add(total, emit.apply(math_ops.AbsFOp, x))


def _add_square(emit: Emitter, total: SSAValue, x: SSAValue) -> SSAValue:
    return emit.add(total, emit.mul(x, x))


def _log_sum_exp(node: Node, axes: Sequence[int]) -> SSAValue:
    emit, wide = node.emit, _real_type(node)
    value = converted(emit, node.input(0), wide, node.is_signed)
    largest = reduce(emit, value, axes, Accumulator.maximum(wide))

    def shift(emit: Emitter, largest: SSAValue) -> SSAValue:
        is_finite = emit.compare("oeq", emit.sub(largest, largest), 0)
        return emit.select(is_finite, largest, emit.constant(0, wide))

    def power(emit: Emitter, x: SSAValue, largest: SSAValue) -> SSAValue:
        return emit.apply(math_ops.ExpOp, emit.sub(x, shift(emit, largest)))

    def logarithm(emit: Emitter, total: SSAValue, largest: SSAValue) -> SSAValue:
        return emit.add(emit.apply(math_ops.LogOp, total), shift(emit, largest))

    total = reduce(emit, emit.elementwise(value, wide, power, largest), axes, Accumulator.sum(wide))
    return _saturated(node, broadcasting(emit, logarithm, total.value, largest.value))


def _mean(node: Node, axes: Sequence[int]) -> Result:
    keeps_axes = bool(node.attribute("keepdims", 1))
    if not axes:
        return node.tensor(0)
    if not is_float_type(node.element()):
        return _shaped(node, integer_mean(node, axes), axes)
    if any(node.shape()[axis] == 0 for axis in axes):
        # The standard leaves the mean of nothing open, and ONNX Runtime gives 0.
        return _shaped(node, converted(node.emit, _sum(node, axes), node.element()), axes)
    return mean(node.emit, node.input(0), axes, keeps_axes)


def _place_of(extremum: Reducer) -> Converter:
    def convert(node: Node) -> Result:
        emit, axis = node.emit, node.axis(node.attribute("axis", 0))
        kept = [other for other in range(node.rank) if other != axis]
        if node.shape()[axis] == 0:
            raise ValueError("its axis is empty")

        def is_best(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
            found = compare(emit, "eq", x, best)
            return emit.bit_or(found, emit.compare("uno", x, x)) if is_float_type(x.type) else found

        best = Indexed(extremum(node, [axis]), kept)
        is_last = bool(node.attribute("select_last_index", 0))
        places = place_of(emit, node.input(0), axis, best, is_best, i64, is_last)
        return Computed(_shaped(node, places, [axis]), TensorProto.INT64)

    return convert


def _cumulative_sum(node: Node) -> SSAValue:
    axis = node.axis(node.known(1, "axis").item())
    is_exclusive, is_reversed = (bool(node.attribute(name, 0)) for name in ("exclusive", "reverse"))
    if node.shape()[axis] == DYNAMIC:
        node.sizes.require_at_most(node.length(axis), _MAX_DYNAMIC_SUMS, "its axis is too long")
    return cumulative_sum(
        node.emit, node.input(0), axis, is_exclusive, is_reversed, _MAX_DYNAMIC_SUMS
    )


def softmax_axes(node: Node) -> Sequence[int]:
    if node.opset >= 13:
        return [node.axis(node.attribute("axis", -1))]
    return range(node.axis(node.attribute("axis", 1)), node.rank)


def _spatial_axes(node: Node) -> Sequence[int]:
    return range(2, node.rank)


CONVERTERS: dict[str, Converter] = {
    "ReduceMax": _reducing(_largest),
    "ReduceMin": _reducing(_smallest),
    "ReduceProd": _reducing(_exact(1, Emitter.mul)),
    "ReduceSum": _reducing(_sum),
    "ReduceSumSquare": _reducing(_exact(0, _add_square)),
    "ReduceL1": _reducing(partial(_sum, of_magnitudes=True)),
    "ReduceL2": _reducing(_function_of_sum(math_ops.SqrtOp, _add_square)),
    "ReduceLogSum": _reducing(_function_of_sum(math_ops.LogOp, Emitter.add)),
    "ReduceLogSumExp": _reducing(_log_sum_exp),
    "ReduceMean": lambda node: _mean(node, _chosen_axes(node)),
    "GlobalAveragePool": lambda node: _mean(node, _spatial_axes(node)),
    "GlobalMaxPool": _reducing(_largest, _spatial_axes),
    "ArgMax": _place_of(_largest),
    "ArgMin": _place_of(_smallest),
    "CumSum": _cumulative_sum,
    "Softmax": lambda node: softmax(node.emit, node.input(0), softmax_axes(node)),
    "LogSoftmax": lambda node: softmax(node.emit, node.input(0), softmax_axes(node), is_log=True),
}
