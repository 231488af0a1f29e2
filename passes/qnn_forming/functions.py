"""Recognizing a PReLU and a linear resize."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import SSAValue

from quantdialect.analysis.functions import WeightedGather, linear_resizing
from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.moves import Move
from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op
from quantdialect.params.functions import Coordinates
from quantdialect.passes.qnn_forming.elementwise import prelu_sums, result_axes
from quantdialect.passes.qnn_forming.sums import AffineSum, FormingState, ScaledTensor
from quantdialect.support.arrays import Array


def prelu_terms(value: SSAValue, forming: FormingState) -> tuple[ScaledTensor, ScaledTensor]:
    """Reads the input and the quantized slope of the PReLU loop that makes `value`."""
    loop = (op := defining_op(value)) and Structured.of(op)
    if not loop or not isinstance(select := defining_op(loop.yielded[0]), arith.SelectOp):
        raise Mismatch

    def in_body(scalar: SSAValue) -> AffineSum:
        if scalar not in loop.body.args:
            return forming.sum(scalar)
        number = loop.body.args.index(scalar)
        axes = result_axes(loop, loop.maps[number])
        return forming.sum(loop.op.operands[number]).moved(axes, len(shape_of(value.type)))

    sides = prelu_sums(select, in_body) or ()
    terms = [side.plain_term for side in sides if side.plain_term and not side.is_clamped]
    if loop.reductions or len(terms) != 2:
        raise Mismatch
    return terms[0], terms[1]


class Resized(NamedTuple):
    input: ScaledTensor
    sizes: dict[int, int]
    coordinates: Coordinates


def resized(linear: AffineSum) -> Resized:
    """Reads a sum of gathered corners as a linear resize."""
    is_finite = all(np.isfinite(term.scale).all() for term in linear.terms)
    if linear.offset.any() or len(linear.terms) < 2 or not is_finite:
        raise Mismatch
    first, corners = linear.terms[0], [_gathered(term) for term in linear.terms]
    source, along = corners[0]
    shape = shape_of(source.type)
    is_alike = all(other is source and others.keys() == along.keys() for other, others in corners)
    has_one_zero = all(np.array_equal(term.zero_point, first.zero_point) for term in linear.terms)
    # The weights add up to one, which leaves the input's scale.
    scale = np.float32(np.median(sum(term.scale for term in linear.terms))).item()
    if not (is_alike and has_one_zero and along and scale) or DYNAMIC in (shape[a] for a in along):
        raise Mismatch
    pairs = zip(linear.terms, corners, strict=True)
    taps = [WeightedGather(indices, term.scale / scale) for term, (_, indices) in pairs]
    if (coordinates := linear_resizing(shape, taps)) is None:
        raise Mismatch
    input = replace(first.on(source), scale=np.full([1] * first.rank, scale))
    return Resized(input, {axis: len(vector) for axis, vector in along.items()}, coordinates)


def _gathered(term: ScaledTensor) -> tuple[SSAValue, dict[int, Array]]:
    """Finds the tensor that a term's codes are gathered from, and the indices along its axes."""
    move = Move.of(defining_op(term.codes)) if isinstance(term.codes, SSAValue) else None
    indices = move.constant_indices() if move else None
    if move is None or indices is None or term.axes != tuple(range(term.rank)):
        raise Mismatch
    return move.sources[0], indices
