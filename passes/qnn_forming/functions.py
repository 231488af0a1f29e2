"""Recognizing a PReLU and a linear resize, for the runtimes that have kernels for them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import SSAValue

from quantdialect.builder.shapes import DYNAMIC, shape_of
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.params.functions import Coordinates, Resizing
from quantdialect.passes.qnn_forming.elementwise import prelu_operands, result_axes
from quantdialect.passes.qnn_forming.linear import Forming, Linear, Term, Unfusable
from quantdialect.support.elements import Array

_NO_PRELU = "it is no PReLU with a quantized slope"
_NO_RESIZE = "it is no linear resize"


def prelu_terms(value: SSAValue, forming: Forming) -> tuple[Term, Term]:
    """The input and the slope."""
    loop = (op := defining_op(value)) and Structured.of(op)
    if not loop or not isinstance(select := defining_op(loop.yielded[0]), arith.SelectOp):
        raise Unfusable(_NO_PRELU)

    def in_body(scalar: SSAValue) -> Linear:
        if scalar not in loop.body.args:
            return forming.sum(scalar)
        number = loop.body.args.index(scalar)
        axes = result_axes(loop, loop.maps[number])
        return forming.sum(loop.op.operands[number]).moved(axes, len(shape_of(value.type)))

    sides = prelu_operands(select, in_body) or ()
    terms = [side.plain_term for side in sides if side.plain_term and not side.is_clamped]
    if loop.reductions or len(terms) != 2:
        raise Unfusable(_NO_PRELU)
    return terms[0], terms[1]


class Resized(NamedTuple):
    input: Term
    sizes: dict[int, int]
    coordinates: Coordinates


def resized(linear: Linear) -> Resized:
    """A sum of gathered corners is a resize if it does to noise what one does."""
    is_finite = all(np.isfinite(term.scale).all() for term in linear.terms)
    if linear.offset.any() or len(linear.terms) < 2 or not is_finite:
        raise Unfusable(_NO_RESIZE)
    first = linear.terms[0]
    corners = [_gathered(term) for term in linear.terms]
    source, along = corners[0]
    shape = shape_of(source.type)
    probe_shape = [size if axis in along else 1 for axis, size in enumerate(shape)]
    is_alike = all(other is source and others.keys() == along.keys() for other, others in corners)
    has_one_zero = all(np.array_equal(term.zero_point, first.zero_point) for term in linear.terms)
    if not (is_alike and has_one_zero and along) or DYNAMIC in probe_shape:
        raise Unfusable(_NO_RESIZE)

    # The weights add up to one, which leaves the input's scale.
    scale = np.float32(np.median(sum(term.scale for term in linear.terms))).item()
    noise = np.random.default_rng(0).random(probe_shape)
    pairs = zip(linear.terms, corners, strict=True)
    actual = sum(term.scale * _taken(noise, indices) for term, (_, indices) in pairs)
    sizes = {axis: len(indices) for axis, indices in along.items()}
    for coordinates in Coordinates:
        expected = _interpolated(noise, sizes, coordinates)
        if np.allclose(actual, expected * scale, rtol=0, atol=1e-4 * abs(scale)):
            input = replace(first.on(source), scale=np.full([1] * first.rank, scale))
            return Resized(input, sizes, coordinates)
    raise Unfusable(_NO_RESIZE)


def _gathered(term: Term) -> tuple[SSAValue, dict[int, Array]]:
    """The tensor that a term's codes are taken from, and the indices along some of its axes."""
    op = defining_op(term.codes) if isinstance(term.codes, SSAValue) else None
    loop, axes = op and Structured.of(op), list(range(term.rank))
    if not loop or not isinstance(read := defining_op(loop.yielded[0]), tensor.ExtractOp):
        raise Unfusable(_NO_RESIZE)
    if not list(term.axes) == _loops(loop, -1) == axes or len(read.indices) != term.rank:
        raise Unfusable(_NO_RESIZE)
    indices: dict[int, Array] = {}
    for axis, index in enumerate(map(defining_op, read.indices)):
        if isinstance(index, linalg.IndexOp) and index.dim.value.data == axis:
            continue
        if not isinstance(index, arith.IndexCastOp) or index.input not in loop.body.args:
            raise Unfusable(_NO_RESIZE)
        number = loop.body.args.index(index.input)
        vector = constant_value(loop.op.operands[number])
        if vector is None or _loops(loop, number) != [axis]:
            raise Unfusable(_NO_RESIZE)
        indices[axis] = vector
    return read.tensor, indices


def _loops(loop: Structured, operand: int) -> Sequence[int | None]:
    return list(map(plain_loop, loop.maps[operand].results))


def _taken(values: Array, indices: dict[int, Array]) -> Array:
    for axis, vector in indices.items():
        values = values.take(vector, axis, mode="clip")
    return values


def _interpolated(values: Array, sizes: dict[int, int], coordinates: Coordinates) -> Array:
    for axis, size in sizes.items():
        places = Resizing(values.shape[axis], size, coordinates).places(np.float32)
        ends = (np.floor(places), np.ceil(places))
        below, above = (_taken(values, {axis: end.astype(np.int64)}) for end in ends)
        weight = (places % 1).reshape(-1, *[1] * (values.ndim - 1 - axis))
        values = below + (above - below) * weight
    return values
