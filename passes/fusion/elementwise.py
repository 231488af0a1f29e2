"""Elementwise ops: add, subtract, multiply, relu, clip, transpose and broadcast."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap

from quantdialect.builder.emitter import Emitter, Size
from quantdialect.builder.rewriting import constant_value, defining_op
from quantdialect.builder.structured import Structured, plain_loop
from quantdialect.passes.fusion.linear import Linear, Term, Unfusable, integer_type
from quantdialect.passes.fusion.terms import single_term

Lookup = Callable[[SSAValue], Linear]
"""The sum that a value is. Raises Unfusable if it is none."""


def result_axes(op: Structured, map: AffineMap) -> list[int | None]:
    """For each axis of an operand, the axis of the result that indexes it, or None for index 0."""
    axis_of: Mapping[int | None, int] = {
        plain_loop(index): axis for axis, index in enumerate(op.maps[-1].results)
    }
    if None in axis_of or any(
        plain_loop(index) is None and index != AffineConstantExpr(0) for index in map.results
    ):
        raise Unfusable("its indexing is not a permutation or a broadcast")
    return [axis_of.get(plain_loop(index)) for index in map.results]


def fuse_elementwise(emit: Emitter, op: Structured, lookup: Lookup) -> Linear:
    rank, sizes = len(op.maps[-1].results), emit.sizes(op.outputs[0])
    known: dict[SSAValue, Linear] = {}
    for argument, operand, map in zip(op.body.args, op.op.operands, op.maps, strict=True):
        if argument.first_use is not None:
            known[argument] = lookup(operand).moved(result_axes(op, map), rank)

    def in_body(value: SSAValue) -> Linear:
        if value in known:
            return known[value]
        if isinstance(source := defining_op(value), tensor.ExtractOp) and not source.indices:
            return lookup(source.tensor).moved([], rank)
        if (constant := constant_value(value)) is None:
            raise Unfusable("it uses a float that is only known at run time")
        return Linear.of_constant(constant.reshape([1] * rank))

    for inner in list(op.body.ops)[:-1]:
        if not isinstance(inner, arith.ConstantOp | arith.CmpfOp):
            known[inner.results[0]] = fuse_arithmetic(emit, inner, in_body, sizes)
    return in_body(op.yielded[0])


def fuse_arithmetic(emit: Emitter, op: Operation, lookup: Lookup, sizes: Sequence[Size]) -> Linear:
    name = _extremum(op) if isinstance(op, arith.SelectOp) else op.name.removeprefix("arith.")
    if name == "negf":
        return lookup(op.operands[0]).times(np.array(-1.0))
    if name not in ("addf", "subf", "mulf", "divf", "maximumf", "maxnumf", "minimumf", "minnumf"):
        raise Unfusable(f"'{op.name}' has no integer form")
    a, b = map(lookup, op.operands[-2:])
    if name in ("addf", "subf"):
        return a.plus(b if name == "addf" else b.times(np.array(-1.0)))
    if name == "divf":
        if b.terms or not b.offset.all():
            raise Unfusable("it divides by something other than a non-zero constant")
        return a.times(1 / b.offset.astype(np.float64))
    a, b = (a, b) if a.terms and a.scalar is None else (b, a)
    if name == "mulf":
        return _product(emit, a, b, sizes) if b.terms else a.times(b.offset)
    if (bound := b.scalar) is None or np.isnan(bound):
        raise Unfusable("it compares with something other than one constant")
    return a.clamped(low=bound) if name.startswith("max") else a.clamped(high=bound)


def _extremum(select: arith.SelectOp) -> str:
    """Other producers write relu and clip as a comparison and a select."""
    compare = defining_op(select.cond)
    if isinstance(compare, arith.CmpfOp) and {*compare.operands} == {select.lhs, select.rhs}:
        relation = arith.CMPF_COMPARISON_OPERATIONS[compare.predicate.value.data][1:]
        if relation in ("gt", "ge", "lt", "le"):
            picks_greater = relation.startswith("g") == (compare.lhs is select.lhs)
            return "maximumf" if picks_greater else "minimumf"
    return "select"


def product_range(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    corners = [x * y for x, y in product(a, b)]
    return min(corners), max(corners)


def _product(emit: Emitter, left: Linear, right: Linear, sizes: Sequence[Size]) -> Linear:
    a, b = single_term(emit, left, sizes), single_term(emit, right, sizes)
    low, high = product_range(a.centered_range, b.centered_range)
    type = integer_type(low, high, at_least=32)

    def body(emit: Emitter, x: SSAValue, x0: SSAValue | None, y: SSAValue, y0: SSAValue | None):
        return emit.mul(a.centered(emit, x, x0, type), b.centered(emit, y, y0, type))

    codes = emit.map(sizes, type, body, *a.operands(type), *b.operands(type))
    zero_point = np.zeros([1] * a.rank, int)
    return Linear.of(
        Term(codes, tuple(range(a.rank)), True, low, high, zero_point, a.scale * b.scale)
    )
