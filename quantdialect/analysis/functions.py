"""Recognizing clamps, PReLUs, named activations and linear resizing."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.constants import splat_of
from quantdialect.analysis.dataflow import before_conversion, operand_behind
from quantdialect.analysis.reductions import picks_greater
from quantdialect.builder.shapes import Shape
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op
from quantdialect.params.functions import (
    COMMON_FUNCTIONS,
    PARTIAL_FUNCTIONS,
    Activation,
    Coordinates,
    Function,
    Resizing,
)
from quantdialect.support.arrays import Array

_WEIGHT_ERROR = 1e-4
"""Producers compute a resize's weights in f32, each in an order of its own."""


class Clamp(NamedTuple):
    source: SSAValue
    low: float = -math.inf
    high: float = math.inf


def clamp_of(value: SSAValue) -> Clamp:
    """Finds the constant bounds that the producer of `value` applies last, and to what."""
    op = defining_op(value)
    loop = op and Structured.of(op)
    is_in_body = loop is not None and not loop.reductions and len(loop.outputs) == 1
    clamp = Clamp(loop.yielded[0] if loop and is_in_body else value)
    while step := _clamp_step(before_conversion(clamp.source)):
        clamp = Clamp(step.source, max(clamp.low, step.low), min(clamp.high, step.high))
        if not is_in_body:
            break
    return clamp._replace(source=operand_behind(before_conversion(clamp.source)) or clamp.source)


def _clamp_step(scalar: SSAValue) -> Clamp | None:
    op = defining_op(scalar)
    if op is None or (is_maximum := picks_greater(op)) is None:
        return None
    for source, other in (op.operands[-2:], op.operands[-2:][::-1]):
        if (bound := splat_of(other)) is not None:
            return (
                Clamp(source, low=float(bound)) if is_maximum else Clamp(source, high=float(bound))
            )
    return None


def prelu_operands(select: Operation | None) -> tuple[SSAValue, SSAValue, SSAValue] | None:
    """Reads the scalars `x`, `slope` and `bound` of `x < bound ? x * slope : x`."""
    if not isinstance(select, arith.SelectOp):
        return None
    compare, multiply = defining_op(select.cond), defining_op(select.lhs)
    if not isinstance(compare, arith.CmpfOp) or not isinstance(multiply, arith.MulfOp):
        return None
    relation = arith.CMPF_COMPARISON_OPERATIONS[compare.predicate.value.data][1:]
    slopes = [factor for factor in multiply.operands if factor is not select.rhs]
    if relation not in ("lt", "le") or compare.lhs is not select.rhs or len(slopes) != 1:
        return None
    return select.rhs, slopes[0], compare.rhs


def activation_through(
    x: Array,
    y: Array,
    tolerance: float,
    slopes: Iterable[float] = (),
    functions: Iterable[Function] = COMMON_FUNCTIONS,
) -> Activation | None:
    """
    Finds the one of `functions` that takes each `x` to its `y`, or a leaky ReLU with one of
    `slopes`. A function is known by its values, since producers spell each in several ways.
    """
    candidates = [Activation(name) for name in functions if name != Function.LEAKY_RELU]
    candidates += [Activation(Function.LEAKY_RELU, each) for each in slopes if each not in (0, 1)]
    candidates.sort(key=lambda candidate: candidate.function not in COMMON_FUNCTIONS)
    y = y.astype(np.float64)

    def fits(candidate: Activation) -> bool:
        values = candidate.of(x)
        if candidate.function in PARTIAL_FUNCTIONS:
            values = np.where(x < 0, np.nan, values)
        values = np.where(values > np.finfo(np.float32).max, np.inf, values)
        return np.allclose(y, values, 1e-6, tolerance, equal_nan=True)

    return next(filter(fits, candidates), None)


class WeightedGather(NamedTuple):
    """A tensor's elements, gathered by a vector of indices for each of some axes, and weighted."""

    indices: Mapping[int, Array]
    weights: Array


def linear_resizing(shape: Shape, taps: Sequence[WeightedGather]) -> Coordinates | None:
    """Finds the coordinates of the linear resize that weights each element as `taps` do."""
    for coordinates in Coordinates:
        corners = _corners(shape, {a: len(v) for a, v in taps[0].indices.items()}, coordinates)
        if all(
            (np.abs(_weight_at(place, taps) - _weight_at(place, corners)) <= _WEIGHT_ERROR).all()
            for place in (*taps, *corners)
        ):
            return coordinates
    return None


def _corners(
    shape: Shape, sizes: Mapping[int, int], coordinates: Coordinates
) -> list[WeightedGather]:
    taps = [WeightedGather({}, np.ones([1] * len(shape)))]
    for axis, size in sizes.items():
        places = Resizing(shape[axis], size, coordinates).places(np.float32)
        share = _along(places % 1, axis, len(shape))
        taps = [
            WeightedGather(
                {**tap.indices, axis: np.clip(end, 0, shape[axis] - 1)}, tap.weights * weights
            )
            for tap in taps
            for end, weights in ((np.floor(places), 1 - share), (np.ceil(places), share))
        ]
    return taps


def _weight_at(place: WeightedGather, taps: Sequence[WeightedGather]) -> Array:
    """Adds up, for each result, the weights that `taps` give to the element that `place` reads."""
    total = np.zeros(())
    for indices, weights in taps:
        for axis, vector in indices.items():
            weights = weights * _along(vector == place.indices[axis], axis, weights.ndim)
        total = total + weights
    return total


def _along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape(-1, *[1] * (rank - 1 - axis))
