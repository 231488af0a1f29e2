"""Elementwise ops: add, subtract, multiply, relu, clip, transpose and broadcast."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap

from quantdialect.analysis.functions import prelu_operands
from quantdialect.analysis.reductions import picks_greater
from quantdialect.builder.broadcasting import broadcasting
from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.formulas import FormulaEmitter
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.builder.values import constant_value, defining_op
from quantdialect.dialect.base import ARITHMETIC_TYPES
from quantdialect.dialect.qnn import MulOp
from quantdialect.dialect.qnn.base import Rescaling
from quantdialect.params.floats import round_to
from quantdialect.passes.qnn_forming.common_grid import on_one_grid
from quantdialect.passes.qnn_forming.sums import (
    AffineSum,
    Candidate,
    FormingState,
    ScaledTensor,
    Unfusable,
)
from quantdialect.passes.qnn_forming.terms import (
    as_codes,
    single_term,
    sum_type_bits,
    sums_term,
    typed,
    unstretched,
)
from quantdialect.passes.qnn_lowering.operands import each
from quantdialect.semantics.codes import Codes
from quantdialect.semantics.runtimes.own import product, product_range
from quantdialect.support.elements import dtype_of

SumOf = Callable[[SSAValue], AffineSum]
"""The sum that a value is. Raises Unfusable if it is none."""


def result_axes(op: Structured, map: AffineMap) -> list[int | None]:
    """Maps each axis of an operand to the axis of the result that indexes it, or to None for 0."""
    axis_of: Mapping[int | None, int] = {
        plain_loop(index): axis for axis, index in enumerate(op.maps[-1].results)
    }
    if None in axis_of or any(
        plain_loop(index) is None and index != AffineConstantExpr(0) for index in map.results
    ):
        raise Unfusable("its indexing is not a permutation or a broadcast")
    return [axis_of.get(plain_loop(index)) for index in map.results]


def fuse_elementwise(emit: Emitter, op: Structured, forming: FormingState) -> AffineSum:
    rank, sizes = len(op.maps[-1].results), emit.sizes(op.outputs[0])
    known: dict[SSAValue, AffineSum] = {}

    def outside(value: SSAValue, axes: Sequence[int | None]) -> AffineSum:
        linear = forming.sum(value)
        return replace(linear, terms=tuple(_boxed(emit, t) for t in linear.terms)).moved(axes, rank)

    for argument, operand, map in zip(op.body.args, op.op.operands, op.maps, strict=True):
        if argument.first_use is not None:
            known[argument] = outside(operand, result_axes(op, map))

    def in_body(value: SSAValue) -> AffineSum:
        if value in known:
            return known[value]
        if isinstance(source := defining_op(value), tensor.ExtractOp) and not source.indices:
            return outside(source.tensor, [])
        if value not in forming.sums and constant_value(value) is None:
            raise Unfusable("it uses a float that is only known at run time")
        return outside(value, [])

    for inner in list(op.body.ops)[:-1]:
        if not isinstance(inner, arith.ConstantOp | arith.CmpfOp) and inner.results:
            known[inner.results[0]] = fuse_arithmetic(emit, inner, in_body, sizes, forming)
    return in_body(op.yielded[0])


def _boxed(emit: Emitter, term: ScaledTensor) -> ScaledTensor:
    """Emits a scalar's codes as a tensor of rank 0."""
    codes = term.codes
    if not isinstance(codes, SSAValue) or is_tensor(codes.type):
        return term
    return term.on(emit.value(tensor.FromElementsOp(codes, result_type=TensorType(codes.type, []))))


def fuse_arithmetic(
    emit: Emitter, op: Operation, lookup: SumOf, sizes: Sequence[Size], forming: FormingState
) -> AffineSum:
    name, is_maximum = op.name.removeprefix("arith."), picks_greater(op)
    if name in ("extf", "truncf"):
        return _converted(lookup(op.operands[0]), op)
    if prelu := prelu_sums(op, lookup):
        return prelu_as_sum(emit, *prelu, sizes)
    if name == "negf":
        return lookup(op.operands[0]).times(np.array(-1.0))
    if is_maximum is None and name not in ("addf", "subf", "mulf", "divf"):
        raise Unfusable(f"'{op.name}' has no integer form")
    a, b = map(lookup, op.operands[-2:])
    if name in ("addf", "subf"):
        return a.plus(b if name == "addf" else b.times(np.array(-1.0)))
    if name == "divf":
        if b.terms or not b.offset.all():
            raise Unfusable("it divides by something other than a non-zero constant")
        return a.times(1 / b.offset.astype(np.float64))
    if name == "mulf" and a.terms and b.terms:
        return _product(emit, a, b, sizes)
    a, b = (a, b) if a.terms and a.scalar is None else (b, a)
    if is_maximum is None:
        return a.times(b.offset) if a.terms or not b.terms else b.times(a.offset)
    if (bound := b.scalar) is None:
        return _extremum_of_two(emit, [a, b], sizes, forming, is_maximum)
    if np.isnan(bound):
        raise Unfusable("it compares with NaN")
    return a.clamped(low=bound) if is_maximum else a.clamped(high=bound)


def _converted(linear: AffineSum, op: Operation) -> AffineSum:
    """Looks through a widening, and through a rounding back to the terms' expressed type."""
    element = element_of(op.results[0].type)
    if isinstance(op, arith.ExtFOp):
        return linear
    if not linear.terms and element in ARITHMETIC_TYPES:
        return AffineSum.of_constant(round_to(linear.offset, dtype_of(element)))
    if not linear.terms or any(term.expressed != element for term in linear.terms):
        raise Unfusable(f"it rounds to {element} on the way")
    return linear


def prelu_sums(select: Operation | None, lookup: SumOf) -> tuple[AffineSum, AffineSum] | None:
    """Reads the x and the slope of `x < 0 ? x * slope : x`."""
    if (operands := prelu_operands(select)) is None:
        return None
    x, slope, bound = operands
    return (lookup(x), lookup(slope)) if lookup(bound).scalar == 0 else None


def prelu_as_sum(emit: Emitter, x: AffineSum, slope: AffineSum, sizes: Sequence[Size]) -> AffineSum:
    """Writes a PReLU as the sum x * slope + max(x, 0) * (1 - slope)."""
    varying, slopes = slope.without_constant_terms()
    if varying or slope.is_clamped:
        raise Unfusable("its slope is not constant")
    positive = AffineSum.of(single_term(emit, x.clamped(low=0), sizes))
    return x.times(slopes).plus(positive.times(1 - slopes))


def _extremum_of_two(
    emit: Emitter,
    sides: list[AffineSum],
    sizes: Sequence[Size],
    forming: FormingState,
    is_maximum: bool,
) -> AffineSum:
    grid, (a, b) = on_one_grid(emit, forming, sides, [sizes, sizes])
    pick = Emitter.max if is_maximum else Emitter.min

    def body(emit: Emitter, x: SSAValue, y: SSAValue) -> SSAValue:
        return pick(emit, x, y, grid.storage.is_signed)

    if is_tensor(a.type) and is_tensor(b.type):
        return AffineSum.of(grid.on(broadcasting(emit, body, a, b)))
    return AffineSum.of(grid.on(body(emit, emit.scalar(a), emit.scalar(b))))


def _product(emit: Emitter, left: AffineSum, right: AffineSum, sizes: Sequence[Size]) -> AffineSum:
    a, b = single_term(emit, left, sizes), single_term(emit, right, sizes)
    bounds = product_range(a.centered_range, b.centered_range)
    sum_type_bits(*bounds)
    factors = [as_codes(term, unstretched(emit, term)) for term in (a, b)]

    def exact(emit: FormulaEmitter, x: Codes, y: Codes) -> SSAValue:
        return product(emit, x, y).value

    codes = each(emit, exact, *factors, shapes=[sizes])
    term = sums_term(codes, a, bounds, a.scale * b.scale)

    def multiply(emit: Emitter, type: Attribute, options: Rescaling) -> MulOp:
        return MulOp(typed(emit, a), typed(emit, b), type, **options)

    origins = (Candidate(term.scale, multiply),) if a.is_plain and b.is_plain else ()
    return AffineSum.of(replace(term, origins=origins))
