"""Means, sums, extrema and their places, and the normalizations of a row."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1
from xdsl.ir import SSAValue

from quantdialect.builder.arithmetic import compare
from quantdialect.builder.axes import axis_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import (
    Accumulator,
    l2_normalize,
    mean,
    place_of,
    reduce,
    softmax,
    with_unit_axes,
)
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of
from quantdialect.dialect.qnn import L2NormalizeOp, LogSoftmaxOp, MeanOp, ReduceMaxOp, SumOp
from quantdialect.dialect.qnn.base import UNCLAMPED
from quantdialect.dialect.uniform import UniformQuantizedType
from quantdialect.frontends.tflite.elementwise import has_one_grid, last_axis
from quantdialect.frontends.tflite.late_operands import implied_reduced_axes
from quantdialect.frontends.tflite.node import (
    Converter,
    Node,
    bare,
    is_quantized,
    is_real,
    one_grid,
    stored_type,
)

_Reducer = Callable[[Node, Sequence[int], bool], SSAValue]
"""Takes the axes, and whether they stay with size 1."""

_LEAST_NORM = 1e-6


def _reduction(reducer: _Reducer, node: Node) -> SSAValue:
    if not node.is_constant(1):
        reduced = reducer(node, implied_reduced_axes(node), True)
        return reshape(node.emit, bare(node.emit, reduced), node.output.shape)
    # The kernels reduce a scalar along no axis, whichever are given.
    rank, given = len(node.shape(0)), node.integers(1, "axes")
    axes = sorted({axis_of(axis, rank) for axis in given}) if rank else []
    return reducer(node, axes, bool(node.option("KeepDims")))


def _accumulated(
    node: Node, axes: Sequence[int], keep_axes: bool, accumulator: Accumulator
) -> SSAValue:
    result = reduce(node.emit, node.codes(0), axes, accumulator).value
    return with_unit_axes(node.emit, result, axes) if keep_axes else result


def _mean(node: Node, axes: Sequence[int], keep_axes: bool) -> SSAValue:
    if is_real(x := node.input(0)):
        return mean(node.emit, x, axes, keep_axes)
    return node.checked(MeanOp(x, node.type, axes=axes, keep_axes=keep_axes, runtime=node.runtime))


def _sum(node: Node, axes: Sequence[int], keep_axes: bool) -> SSAValue:
    x = node.input(0)
    if (element := element_of(x.type)) == i1:
        return _extremum(True, node, axes, keep_axes)
    if not is_quantized(x):
        return _accumulated(node, axes, keep_axes, Accumulator.sum(element))
    return node.checked(SumOp(x, node.type, axes=axes, keep_axes=keep_axes, runtime=node.runtime))


def _best(node: Node, is_maximum: bool, limit: float) -> Accumulator:
    """Finds the greatest or least element. It passes over NaN, and floats start at `limit`."""
    element = element_of(node.codes(0).type)
    if element == i1:
        return Accumulator(
            i1, int(not is_maximum), Emitter.bit_or if is_maximum else Emitter.bit_and
        )
    if not is_float_type(element):
        pick = Accumulator.maximum if is_maximum else Accumulator.minimum
        return pick(element, node.tensor(0).type != "UINT8")

    def body(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
        return emit.apply(arith.MaxnumfOp if is_maximum else arith.MinnumfOp, best, x)

    return Accumulator(element, -limit if is_maximum else limit, body)


def _extremum(is_maximum: bool, node: Node, axes: Sequence[int], keep_axes: bool) -> SSAValue:
    if is_maximum and axes and has_one_grid(x := node.input(0)):
        return node.checked(ReduceMaxOp(x, axes=axes, keep_axes=keep_axes))
    is_unbounded = node.rules.keeps_infinite_extrema or not node.scope.is_named
    best = _best(node, is_maximum, np.inf if is_unbounded else np.finfo(np.float32).max.item())
    return _accumulated(node, axes, keep_axes, best)


def _place(is_maximum: bool, node: Node) -> SSAValue:
    """Finds the first place of the greatest or least element."""
    if node.output.type not in ("INT32", "INT64"):
        raise ValueError(f"its result must be INT32 or INT64, not {node.output.type}")
    if "INT64" in (node.tensor(1).type, node.output.type):
        node.borrow_kernel("int64 index in")
    if node.choice("OutputType", "TensorType") != node.output.type:
        node.not_in_litert("mismatched output type in")
    if np.prod(node.shape(1)) != 1 or not node.shape(0):
        raise ValueError("it needs one axis, and an input of rank 1 or more")
    return _reduction(partial(_place_along, is_maximum), node)


def _place_along(is_maximum: bool, node: Node, axes: Sequence[int], _: bool) -> SSAValue:
    emit, codes, index = node.emit, node.codes(0), stored_type(node.output)
    # An axis that is known only at run time is not listed if its size is 1.
    if not axes:
        return emit.filled(node.output.shape, 0, index)
    (axis,) = axes
    if not node.shape(0)[axis]:
        raise ValueError("its axis is empty")

    def is_best(emit: Emitter, x: SSAValue, best: SSAValue) -> SSAValue:
        found = compare(emit, "eq", x, best)
        if is_float_type(x.type) and node.rules.keeps_leading_nan:
            is_first = emit.compare("eq", emit.loop_index(axis), 0)
            return emit.bit_or(found, emit.bit_and(is_first, emit.compare("uno", x, x)))
        return found

    def or_first(emit: Emitter, place: SSAValue) -> SSAValue:
        return emit.select(emit.compare("sge", place, node.shape(0)[axis]), 0, place)

    best = reduce(emit, codes, axes, _best(node, is_maximum, np.inf))
    places = place_of(emit, codes, axis, best, is_best, index)
    return emit.elementwise(places, index, or_first) if is_real(codes) else places


def _log_softmax(node: Node) -> SSAValue:
    x, axis = node.input(0), last_axis(node)
    if is_real(x):
        return softmax(node.emit, x, [axis], is_log=True)
    return node.checked(LogSoftmaxOp(x, node.type, runtime=node.runtime))


def _l2_normalization(node: Node) -> SSAValue:
    x, axis = node.input(0), last_axis(node)
    if node.clamp != UNCLAMPED:
        raise ValueError("neither runtime fuses an activation into it")
    if axis > 3:
        node.borrow_kernel("rank above 4 in")
    if is_real(x):
        return l2_normalize(node.emit, x, axis, _LEAST_NORM)
    # TFLite Micro gives this grid, whatever the file says.
    storage = one_grid(node.type).storage
    type = UniformQuantizedType(storage, f32, 1 / 128, storage.min + 128)
    return node.checked(L2NormalizeOp(x, type, runtime=node.runtime))


PLACES: dict[str, Converter] = {"ARG_MAX": partial(_place, True), "ARG_MIN": partial(_place, False)}
CONVERTERS: dict[str, Converter] = {
    "MEAN": partial(_reduction, _mean),
    "SUM": partial(_reduction, _sum),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_ANY"), partial(_reduction, partial(_extremum, True))),
    **dict.fromkeys(("REDUCE_MIN", "REDUCE_ALL"), partial(_reduction, partial(_extremum, False))),
    **PLACES,
    "LOG_SOFTMAX": _log_softmax,
    "L2_NORMALIZATION": _l2_normalization,
}
